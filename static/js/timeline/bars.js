// The upper part of the chart: a row for each task, with its attempts, waits and slack.
import { faded, stateColour } from "../charts/colours.js";
import { duration, escaped } from "../charts/format.js";

const WORDS = { wait: "Waited", pause: "Paused between attempts", slack: "Slack", beside: "To compare with", resolved: "Resolved by hand", predicted_wait: "Predicted wait", predicted: "Predicted, on typical durations", error: "failed", sensor: "sensor waiting" };
const OFF_PATH = 0.38;

const wrapped = (text) => text.match(/.{1,70}/gu) ?? [];

function hoverText(row, [kind, start, end, number, message], clock) {
  const what = number ? `Attempt ${number}, ${WORDS[kind] ?? kind}` : WORDS[kind];
  const lines = [`${what}: ${duration(end - start)}`, `${clock.time(start)} to ${clock.time(end)}`];
  if (number && row.slack !== null) lines.push(row.step ? "On the critical path" : `Slack: ${duration(row.slack)}`);
  if (message) lines.push(...wrapped(message));
  return `<b>${wrapped(row.label).map(escaped).join("<br>")}</b><br>${lines.map(escaped).join("<br>")}`;
}

function style(kind, strong, colours, compact) {
  const opacity = strong ? 1 : OFF_PATH;
  if (kind === "beside") return { width: compact ? 0.5 : 0.16, offset: compact ? 0 : 0.3, marker: { color: faded(colours["series-3"], compact ? 0.55 : 0.9) } };
  if (kind === "slack") return { width: compact ? 0.8 : 0.4, marker: { color: faded(colours.accent, compact ? 0.45 : 0.1), line: { color: faded(colours.accent, 0.7), width: compact ? 0 : 1 } } };
  if (kind === "predicted") return { width: compact ? 0.9 : 0.66, marker: { color: faded(colours.running, strong ? 0.3 : 0.1), line: { color: faded(colours.running, opacity), width: compact ? 0 : 1 } } };
  if (["wait", "sensor", "pause", "predicted_wait"].includes(kind)) {
    const hatch = { pause: colours.error, predicted_wait: colours.running }[kind] ?? colours.waiting;
    if (compact) return { width: 0.8, marker: { color: faded(hatch, strong ? 0.7 : 0.14) } };
    const pattern = { shape: "/", size: 5, solidity: 0.35, fgcolor: hatch, fgopacity: opacity, bgcolor: "rgba(0,0,0,0)" };
    if (kind === "sensor") return { width: 0.66, marker: { pattern, line: { color: faded(hatch, opacity), width: 1 } } };
    return { width: strong ? 0.5 : 0.3, marker: { pattern } };
  }
  // The outline keeps the shortest attempts visible.
  const color = faded(stateColour(kind, colours), kind === "finished" ? opacity : Math.max(opacity, 0.75));
  return { width: compact ? 0.9 : 0.66, marker: { color, line: { color, width: compact && (strong || kind === "error") ? 2 : 1 } } };
}

// One trace for each look, however many bars there are.
export function barTraces(rows, { colours, clock, slack, compact, hasPath }) {
  const traces = new Map();
  rows.forEach((row, position) => {
    const lastEnd = row.bars.at(-1)?.[2];
    const bars = slack && row.slack > 0 ? [...row.bars, ["slack", lastEnd, lastEnd + row.slack]] : row.bars;
    for (const bar of bars) {
      const [kind, start, end] = bar;
      const strong = !hasPath || row.step > 0;
      const name = `${strong ? "path" : "other"} ${kind}`;
      if (!traces.has(name)) {
        const empty = { x: [], y: [], base: [], hovertext: [], customdata: [] };
        traces.set(name, { type: "bar", orientation: "h", name, hoverinfo: "text", ...empty, ...style(kind, strong, colours, compact) });
      }
      const trace = traces.get(name);
      trace.base.push(start);
      trace.x.push(Math.max(end - start, 1e-4));
      trace.y.push(position);
      trace.hovertext.push(hoverText(row, bar, clock));
      trace.customdata.push(row.id);
    }
  });
  const isFailure = (name) => name.endsWith("error"); // drawn last, so that nothing covers it
  return [...traces.keys()].sort().sort((a, b) => isFailure(a) - isFailure(b)).map((name) => traces.get(name));
}

// Among thousands of rows a bar is thinner than a pixel, so a failed task also gets a dot.
export function failureTrace(rows, { colours, clock }) {
  const failed = rows.flatMap((row, position) => {
    const bar = row.state === "error" && row.bars.findLast(([kind]) => kind === "error");
    return bar ? [{ row, position, bar }] : [];
  });
  return {
    type: "scatter", mode: "markers", name: "failed tasks", hoverinfo: "text", cliponaxis: false,
    x: failed.map(({ bar }) => bar[2]),
    y: failed.map(({ position }) => position),
    hovertext: failed.map(({ row, bar }) => hoverText(row, bar, clock)),
    customdata: failed.map(({ row }) => row.id),
    marker: { color: colours.error, size: 10, line: { color: colours.card, width: 1.5 } },
  };
}

// A thread from each step of the path to the next, where both are in view.
export function pathTrace(rows, path, colours) {
  const positions = new Map(rows.map((row, position) => [row.step, position]));
  const x = [];
  const y = [];
  for (const [step, position] of positions) {
    if (step && positions.has(step + 1)) {
      x.push(path[step - 1][1], path[step][0], null);
      y.push(position, positions.get(step + 1), null);
    }
  }
  return { type: "scatter", mode: "lines", name: "thread", x, y, hoverinfo: "skip", line: { color: faded(colours.ink, 0.6), width: 1 } };
}
