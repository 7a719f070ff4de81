// The whole figure: the rows in view above the curves, on one time axis.
import { barTraces, failureTrace, pathTrace } from "./bars.js";
import { bandShapes, besideTrace, curveTraces, highest, limitShapes } from "../charts/curves.js";
import { escaped } from "../charts/format.js";
import { asText, shortNames } from "../charts/names.js";
import { timeAxis, valueAxis } from "../charts/plot.js";

export const ROW = 20;
const TOP = 16;
const GAP = 12;
const RUNNING = 92;
const WAITING = 44;
const AXIS = 26;
const DEADLINE_NAME = 190;

// Where each part begins, in pixels from the top.
export function geometry(rowsHigh, curve) {
  const running = TOP + rowsHigh * ROW + GAP;
  const waiting = curve.waiting.x.length ? running + RUNNING + GAP : null;
  const bottom = waiting ? waiting + WAITING : running + RUNNING;
  return { rows: TOP, rowsHigh, running, waiting, bottom, height: bottom + AXIS };
}

export function figure(data, view) {
  const { rows, curve, beside, colours, clock, range, width, places, compact } = view;
  const domain = (top, height) => [Math.max(1 - (top + height) / places.bottom, 0), 1 - top / places.bottom];
  const counts = (top, tickvals) => valueAxis(top, colours, { tickvals });
  const [most, mostWaiting] = [Math.max(highest(curve), ...(beside?.y ?? [])), Math.max(1, ...curve.waiting.y)];
  const layout = {
    height: places.height,
    margin: { l: 34, r: 16, t: 0, b: AXIS },
    xaxis: { ...timeAxis(clock, range, width, colours), anchor: places.waiting ? "y3" : "y2" },
    yaxis: { domain: domain(places.rows, places.rowsHigh * ROW), range: [(compact ? rows.length : places.rowsHigh) - 0.5, -0.5], visible: false, fixedrange: true },
    yaxis2: { domain: domain(places.running, RUNNING), ...counts(most * 1.24, [0, most]) },
    ...(places.waiting && { yaxis3: { domain: domain(places.waiting, WAITING), ...counts(mostWaiting * 1.1, [0, mostWaiting]) } }),
    shapes: [...bandShapes(data.bands, range, width - 50, colours), ...limitShapes(curve, colours), ...moments(data, range, colours)],
  };
  const traces = [
    ...barTraces(rows, { ...view, hasPath: data.path.length > 0 }),
    pathTrace(rows, data.path, colours),
    ...(compact ? [failureTrace(rows, view)] : []),
    ...curveTraces(curve, data.duration, colours),
    ...(beside ? [besideTrace(beside, colours)] : []),
  ];
  return { traces, layout };
}

// The present, where a prediction begins, and the deadlines.
function moments({ duration, predicts, deadlines }, [from, to], colours) {
  const names = shortNames(deadlines.map(([name]) => name), DEADLINE_NAME, 11);
  const marks = [...(predicts ? [["Now", duration, colours.ink]] : []), ...deadlines.map(([name, at]) => [`${asText(names.get(name))} due`, at, colours.error])];
  return marks.filter(([, at]) => at >= from && at <= to).map(([text, at, color]) => ({
    type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: { color, width: 1, dash: "dot" },
    label: { text: escaped(text), textposition: "end", textangle: 0, xanchor: at - from > (to - from) / 8 ? "right" : "left", yanchor: "top", padding: 2, font: { size: 11, color } },
  }));
}
