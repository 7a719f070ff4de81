// The lower part of the chart: how many tasks ran and waited, with the limits and the findings.
import { faded } from "./colours.js";

function steps(name, points, yaxis, colour, end, fill = true) {
  const x = [0, ...points.x, end];
  const y = [0, ...points.y, 0];
  return {
    type: "scatter", mode: "lines", name, x, y, yaxis,
    line: { shape: "hv", color: colour, width: 1.2 },
    fill: fill ? "tozeroy" : "none",
    fillcolor: faded(colour, 0.18),
    hovertemplate: `%{y} ${name}<extra></extra>`,
  };
}

export function curveTraces(curve, end, colours) {
  const loads = curve.limits.filter((limit) => limit.used);
  return [
    steps("running", curve.running, "y2", colours.running, end),
    ...loads.map((load) => steps("of the load in use", load.used, "y2", colours.ink, end, false)),
    ...(curve.waiting.x.length ? [steps("ready but waiting", curve.waiting, "y3", colours.waiting, end)] : []),
  ];
}

export function highest(curve) {
  const loads = curve.limits.flatMap((limit) => [limit.value, ...(limit.used?.y ?? [])]);
  return Math.max(1, ...curve.running.y, ...loads);
}

export function limitShapes(curve, colours) {
  return curve.limits.map(({ lever, value, inferred }) => ({
    type: "line", xref: "paper", x0: 0, x1: 1, yref: "y2", y0: value, y1: value,
    line: { color: colours.ink, width: 1, dash: inferred ? "dot" : "dash" },
    label: { text: `${inferred ? "inferred " : ""}${lever} ${value}`, textposition: "end", yanchor: "bottom", padding: 2, font: { size: 11, color: colours.ink } },
  }));
}

export function bandShapes(bands, colours) {
  return bands.map(({ title, span: [from, to] }) => ({
    type: "rect", xref: "x", x0: from, x1: to, yref: "y2 domain", y0: 0, y1: 1,
    layer: "below", fillcolor: faded(colours.warning, 0.1), line: { color: colours.card, width: 1 },
    label: { text: title, textposition: "top left", padding: 2, font: { size: 11, color: colours.warning } },
  }));
}
