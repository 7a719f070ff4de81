// One task over its runs: when it started, and its wait, retries and work.

import { faded } from "./charts/colours.js";
import { duration, durationTicks, escaped } from "./charts/format.js";
import { plot, stacked, valueAxis, whenPresent } from "./charts/plot.js";

whenPresent("task-chart", (element) => {
  plot(element, "task-data", {
    figure: (data, colours) => figure(data, colours, element.clientWidth),
    clicked: (task) => location.assign(`../${task}/${location.search}`),
  });
});

function figure({ runs, task }, colours, width) {
  const about = (run) => [
    `<b>${escaped(run.key.slice(0, 100))}</b>, ${run.state}`,
    ...["start", "wait", "retry", "work"].filter((part) => run[part]).map((part) => `${part[0].toUpperCase()}${part.slice(1)}: ${duration(run[part])}`),
    ...(run.critical ? ["On the critical path"] : []),
  ].join("<br>");
  const each = { x: runs.map((_, at) => at), customdata: runs.map((run) => run.task_id), hovertext: runs.map(about), hoverinfo: "text" };
  const bars = (part, marker) => ({ type: "bar", name: part, ...each, y: runs.map((run) => run[part]), marker, width: Math.min(0.76, runs.length / 20) });
  const lane = (axis, height, title, values) => {
    const top = Math.max(0.001, ...values) * 1.08;
    return { axis, height, title, ...valueAxis(top, colours, durationTicks(top, height / 36)) };
  };
  const traces = [
    bars("work", { color: runs.map((run) => faded(colours.success, run.critical === false ? 0.38 : 1)) }),
    bars("retry", { color: colours.error }),
    bars("wait", { pattern: { shape: "/", size: 5, solidity: 0.35, fgcolor: colours.waiting, bgcolor: "rgba(0,0,0,0)" } }),
    { type: "scatter", name: "start", mode: "lines+markers", yaxis: "y2", ...each, y: runs.map((run) => run.start), line: { color: colours.accent, width: 1.2 }, marker: { size: 4 } },
  ];
  const every = Math.ceil(runs.length / Math.max(width / 110, 2));
  const tickvals = each.x.filter((at) => (runs.length - 1 - at) % every === Math.min(Math.floor(every / 2), runs.length - 1));
  const xaxis = { range: [-0.7, runs.length - 0.3], tickvals, ticktext: tickvals.map((at) => runs[at].date), tickangle: 0, fixedrange: true, showgrid: false, zeroline: false };
  const lanes = [
    lane("y", 190, "Work, retries and wait", runs.map((run) => run.wait + run.retry + run.work)),
    lane("y2", 84, "How far into the run it started", runs.map((run) => run.start)),
  ];
  const at = runs.findIndex((run) => run.task_id === task);
  const chosen = { type: "rect", x0: at - 0.5, x1: at + 0.5, yref: "paper", y0: 0, y1: 0.93, layer: "below", fillcolor: faded(colours.accent, 0.13), line: { width: 0 } };
  return { traces, layout: { ...stacked(lanes, xaxis, 78, colours), barmode: "stack", shapes: at < 0 ? [] : [chosen] } };
}
