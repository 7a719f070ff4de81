// How many tasks ran and waited, with the limits and the findings. They take the axes y2 and y3.

import { faded } from "./colours.js";

function steps(name, points, yaxis, colour, end, more) {
  return {
    type: "scatter", mode: "lines", name, yaxis,
    x: [points.x[0] ?? end, ...points.x, end],
    y: [0, ...points.y, points.y.at(-1) ?? 0],
    line: { shape: "hv", color: colour, width: 1.2 },
    fill: "tozeroy", fillcolor: faded(colour, 0.18),
    hovertemplate: `%{y} ${name}<extra></extra>`,
    ...more,
  };
}

// What is still running is counted up to the present, which is no reason to draw it falling to nothing.
function untilEnd({ x, y }, end) {
  return x.at(-1) >= end - 1e-3 ? { x: x.slice(0, -1), y: y.slice(0, -1) } : { x, y };
}

export function curveTraces({ running, waiting, limits, capacity }, end, colours) {
  const loads = limits.filter((limit) => limit.used);
  const dashed = { shape: "hv", color: colours.ink, width: 1, dash: "dash" };
  return [
    steps("running", untilEnd(running, end), "y2", colours.running, end),
    ...loads.map((load) => steps("of the load in use", untilEnd(load.used, end), "y2", colours.ink, end, { fill: "none" })),
    ...(capacity ? [{ ...steps("allowed by the limits", capacity, "y2", colours.ink, end), ...level(capacity, end), fill: "none", line: dashed }] : []),
    ...(waiting.x.length ? [steps("ready but waiting", untilEnd(waiting, end), "y3", colours.waiting, end)] : []),
  ];
}

export function besideTrace(running, colours) {
  return steps("running, to compare with", running, "y2", colours["series-3"], running.x.at(-1) ?? 0, { fill: "none" });
}

// A line with gaps: each value is drawn up to the next time, and nothing joins it to a gap.
function level({ x, y }, end) {
  return { x: x.flatMap((time, at) => [time, x[at + 1] ?? end]), y: y.flatMap((value) => [value, value]) };
}

export function highest({ running, limits, capacity }) {
  const loads = limits.flatMap((limit) => [limit.value, ...(limit.used?.y ?? [])]);
  return Math.max(1, ...running.y, ...loads, ...(capacity?.y ?? []));
}

export function limitShapes({ limits }, colours) {
  return limits.map(({ lever, value, inferred }) => ({
    type: "line", xref: "paper", x0: 0, x1: 1, yref: "y2", y0: value, y1: value,
    line: { color: colours.ink, width: 1, dash: inferred ? "dot" : "dash" },
    label: { text: `${inferred ? "inferred " : ""}${lever} ${value}`, textposition: "end", yanchor: "bottom", padding: 2, font: { size: 11, color: colours.ink } },
  }));
}

// A name is left out where it would run into the one before it.
export function bandShapes(bands, [left, right], width, colours) {
  const pixels = width / (right - left);
  let free = -Infinity;
  const inView = bands.filter(({ span: [from, to] }) => to > left && from < right);
  return inView.toSorted((a, b) => a.span[0] - b.span[0] || a.title.localeCompare(b.title)).map(({ title, span }) => {
    const [from, to] = [Math.max(span[0], left), Math.min(span[1], right)];
    const colour = title === "Overload" ? colours.error : colours.warning;
    const size = (title.length * 6.4 + 8) / pixels;
    const side = from >= free && from + size <= right ? "left" : to - size >= free ? "right" : null;
    if (title && side) free = side === "left" ? from + size : Math.max(to, free);
    return {
      type: "rect", xref: "x", x0: from, x1: to, yref: "y2 domain", y0: 0, y1: 1,
      layer: "below", fillcolor: faded(colour, 0.1), line: { color: colours.card, width: 1 },
      label: { text: side ? title : "", textposition: `top ${side ?? "left"}`, padding: 2, font: { size: 11, color: colour } },
    };
  });
}
