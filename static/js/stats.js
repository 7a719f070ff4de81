// The trend chart of a scenario.

import { faded } from "./charts/colours.js";
import { Clock, duration, durationTicks, escaped } from "./charts/format.js";
import { plot, stacked, timeAxis, valueAxis, whenPresent } from "./charts/plot.js";

const REMARKS = { repeated_work: "Repeated work", waited: "Waited rather than worked" };

whenPresent("trend-chart", (element) => {
  const reset = document.getElementById("reset-zoom");
  let zoom = null;
  const zoomTo = async (range) => {
    [zoom, reset.hidden] = [range, !range];
    (await drawing)();
  };
  const drawing = plot(element, "trend-data", {
    figure: (data, colours) => figure(data, colours, element.clientWidth, zoom),
    zoomed: zoomTo,
    clicked: (run) => location.assign(`/runs/${run}/`),
  });
  reset.addEventListener("click", () => zoomTo(null));
});

function figure(data, colours, width, zoom) {
  const runs = data.runs.map(([id, key, state, at, seconds, busy, processing, remarks]) => ({ id, key, state, at, seconds, busy, processing, remarks }));
  const finished = runs.filter((run) => run.state === "finished");
  const clock = new Clock(0, data.zone);
  const margin = Math.max((runs.at(-1).at - runs[0].at) / 80, 60);
  const size = runs.length > 300 ? 3 : 6;
  const joined = !data.several_kinds; // a line through runs of different kinds would be a saw
  const about = (run) => [
    `<b>${escaped(run.key.slice(0, 100))}</b>, ${run.state}`, `Duration: ${duration(run.seconds)}`, `Busy time: ${duration(run.busy)}`,
    `Processing time: ${duration(run.processing)}`, ...run.remarks.map((remark) => REMARKS[remark]),
  ].join("<br>");
  const points = (name, shown, figure, more) => ({
    type: "scatter", name, x: shown.map((run) => run.at), y: shown.map((run) => run[figure]),
    customdata: shown.map((run) => run.id), hovertext: shown.map(about), hoverinfo: "text", ...more,
  });
  const lane = (axis, height, title, figure) => {
    const top = runs.reduce((most, run) => Math.max(most, run[figure]), 0.001) * 1.14;
    return { axis, height, title, ...valueAxis(top, colours, durationTicks(top, height / 40)) };
  };
  const traces = [
    points("busy", joined ? finished : finished.filter(({ id }) => id in data.line), "busy", { mode: "lines", hoverinfo: "skip", line: { width: 0 }, fill: "tozeroy", fillcolor: faded(colours.accent, 0.1) }),
    { type: "scatter", name: "trend", mode: "lines", hoverinfo: "skip", ...trendLine(finished, data), line: { color: colours.ink, width: 1.5, dash: "dash" } },
    points("duration", finished, "seconds", { mode: joined ? "lines+markers" : "markers", line: { color: faded(colours.accent, 0.5), width: 1 }, marker: { color: colours.accent, size } }),
    points("unfinished", runs.filter((run) => run.state !== "finished"), "seconds", { mode: "markers", marker: { color: colours.error, size: size + 2, symbol: "x" } }),
    points("remarked", runs.filter((run) => run.remarks.length), "seconds", { mode: "markers", marker: { color: colours.warning, size: size + 8, symbol: "circle-open", line: { width: 1.5 } } }),
    points("processing", finished, "processing", { yaxis: "y2", mode: joined ? "lines+markers" : "markers", line: { color: colours["series-1"], width: 1.2 }, marker: { size: 3 } }),
  ];
  const xaxis = timeAxis(clock, zoom ?? [runs[0].at - margin, runs.at(-1).at + margin], width, colours);
  const layout = stacked([lane("y", 220, "Duration", "seconds"), lane("y2", 90, "Processing time", "processing")], xaxis, 78, colours);
  layout.shapes = data.steps.map(([id, percent]) => {
    const { at } = runs.find((run) => run.id === id);
    const color = percent > 0 ? colours.error : colours.success;
    const label = { text: `${percent > 0 ? "+" : "−"}${Math.abs(percent).toFixed(0)}% `, textposition: "end", textangle: 0, xanchor: "right", yanchor: "top", font: { size: 12, color } };
    return { type: "line", x0: at, x1: at, yref: "y domain", y0: 0, y1: 1, line: { color, width: 1 }, label };
  });
  return { traces, layout };
}

// Broken at each step.
function trendLine(finished, { line, steps }) {
  const firsts = new Set(steps.map(([id]) => id));
  const points = finished.filter(({ id }) => id in line).flatMap(({ id, at }) => [...(firsts.has(id) ? [[null, null]] : []), [at, line[id]]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y) };
}
