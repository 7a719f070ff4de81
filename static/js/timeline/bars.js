// The upper part of the chart: a row for each task, with its attempts, waits and slack.
import { faded } from "../charts/colours.js";
import { duration, escaped } from "../charts/format.js";

const COLOURS = { finished: "success", warning: "warning", error: "error", running: "running", cancelled: "manual", resolved: "manual", unknown: "waiting" };
const WORDS = { wait: "Waited", pause: "Paused between attempts", slack: "Slack", beside: "To compare with", resolved: "Resolved by hand", predicted_wait: "Predicted wait", predicted: "Predicted, on typical durations", error: "failed" };
const OFF_PATH = 0.38;

function hoverText(row, [kind, start, end, number, message], clock) {
  const what = number ? `Attempt ${number}, ${WORDS[kind] ?? kind}` : WORDS[kind];
  const lines = [`${what}: ${duration(end - start)}`, `${clock.time(start)} to ${clock.time(end)}`];
  if (number && row.slack !== null) lines.push(row.step ? "On the critical path" : `Slack: ${duration(row.slack)}`);
  if (message) lines.push(...message.match(/.{1,70}/g) ?? []);
  return `<b>${escaped(row.label.slice(0, 100))}</b><br>${lines.map(escaped).join("<br>")}`;
}

function style(kind, strong, colours, compact) {
  const opacity = strong ? 1 : OFF_PATH;
  if (kind === "beside") return { width: compact ? 0.5 : 0.16, offset: compact ? 0 : 0.3, marker: { color: faded(colours["series-3"], compact ? 0.55 : 0.9) } };
  if (kind === "slack") return { width: compact ? 0.8 : 0.4, marker: { color: faded(colours.accent, compact ? 0.45 : 0.1), line: { color: faded(colours.accent, 0.7), width: compact ? 0 : 1 } } };
  if (kind === "predicted") return { width: compact ? 0.9 : 0.66, marker: { color: faded(colours.running, strong ? 0.3 : 0.1), line: { color: faded(colours.running, opacity), width: compact ? 0 : 1 } } };
  if (["wait", "pause", "predicted_wait"].includes(kind)) {
    const hatch = { wait: colours.waiting, pause: colours.error }[kind] ?? colours.running;
    if (compact) return { width: 0.8, marker: { color: faded(hatch, strong ? 0.7 : 0.14) } };
    const pattern = { shape: "/", size: 5, solidity: 0.35, fgcolor: hatch, fgopacity: opacity, bgcolor: "rgba(0,0,0,0)" };
    return { width: strong ? 0.5 : 0.3, marker: { pattern } };
  }
  // The outline keeps the shortest attempts visible.
  const color = faded(colours[COLOURS[kind]], kind === "finished" ? opacity : Math.max(opacity, 0.75));
  return { width: compact ? 0.9 : 0.66, marker: { color, line: { color, width: compact && strong ? 2 : 1 } } };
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
  return [...traces.keys()].sort().map((name) => traces.get(name));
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
