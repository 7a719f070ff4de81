// The parallelism chart: the runs, the tasks running and waiting, and resource use, on one time axis.

import { faded } from "./charts/colours.js";
import { bandShapes, curveTraces, highest, limitShapes } from "./charts/curves.js";
import { Clock, duration, escaped } from "./charts/format.js";
import { plot, stacked, timeAxis, valueAxis, whenPresent } from "./charts/plot.js";
import { go } from "./live/page.js";

const RUN_COLOURS = { finished: "success", running: "running", error: "error", cancelled: "manual", waiting: "waiting" };
const MOST_RUN_ROWS = 8;

whenPresent("parallelism-chart", (element) => {
  let origin;
  const moment = (offset) => new Date((origin + offset) * 1000).toISOString();
  plot(element, "parallelism-data", {
    figure(data, colours) {
      origin = data.origin;
      return figure(data, colours, element.clientWidth);
    },
    zoomed: ([from, to]) => to - from >= 0.01 && go({ from: moment(from), to: moment(to), hours: null }),
    clicked: (run) => go({ run, from: null, to: null, hours: null, part: null }),
  });
});

function figure(data, colours, width) {
  const { curves, range } = data;
  const clock = new Clock(data.origin, data.zone);
  const [most, mostWaiting] = [highest(curves), Math.max(1, ...curves.waiting.y)];
  const parts = [
    runsLane(data.runs ?? [], range, width, clock, colours),
    { lane: { axis: "y2", height: 140, title: "Tasks running", ...valueAxis(most * 1.2, colours, { tickvals: [0, Math.floor(most / 2), most] }) } },
    curves.waiting.x.length && { lane: { axis: "y3", height: 48, title: "Ready but waiting", ...valueAxis(mostWaiting * 1.1, colours, { tickvals: [0, mostWaiting] }) } },
    ...resourceLanes(data.resources, clock, colours),
  ].filter(Boolean);
  const layout = stacked(parts.map(({ lane }) => lane), timeAxis(clock, range, width, colours), 48, colours);
  layout.shapes = [...bandShapes(data.bands, range, width - 66, colours), ...limitShapes(curves, colours)];
  const timed = curveTraces(curves, data.until, colours).map((trace) => withTimes(trace, `%{y} ${trace.name}`, clock));
  return { traces: [...timed, ...parts.flatMap(({ traces }) => traces ?? [])], layout };
}

function withTimes(trace, words, clock) {
  return { ...trace, text: trace.x.map((offset) => clock.time(offset)), hovertemplate: `${words}<br>%{text}<extra></extra>` };
}

// Each run takes the first row that is free at its start.
function runsLane(runs, [from, to], width, clock, colours) {
  const ends = [];
  const rows = runs.map(([, , , , start, end]) => {
    const free = ends.findIndex((until) => until <= start);
    ends[free < 0 ? ends.length : free] = end;
    return free < 0 ? ends.length - 1 : free;
  });
  if (!runs.length) return null;
  const colour = runs.map(([, , , state]) => colours[RUN_COLOURS[state]]);
  const named = ends.length <= MOST_RUN_ROWS;
  const label = ([, scenario, , , start, end]) => {
    const room = Math.floor((((Math.min(end, to) - Math.max(start, from)) / (to - from)) * (width - 66) - 12) / 6.4);
    return escaped(scenario.length <= room ? scenario : room > 4 ? `${scenario.slice(0, room - 1)}…` : "");
  };
  const trace = {
    type: "bar", orientation: "h", name: "runs", yaxis: "y", width: 0.86, y: rows,
    base: runs.map((run) => Math.max(run[4], from)), x: runs.map((run) => run[5] - Math.max(run[4], from)), customdata: runs.map(([id]) => id),
    marker: { color: colour.map((it) => faded(it, 0.16)), line: { color: colour, width: 1 } },
    text: runs.map(label), constraintext: "none", textposition: named ? "inside" : "none", insidetextanchor: "start",
    textangle: 0, textfont: { color: colours.ink }, hoverinfo: "text",
    hovertext: runs.map(([, scenario, key, state, start, end]) =>
      `<b>${escaped(`${scenario} / ${key}`.slice(0, 100))}</b><br>${state}, ${duration(end - start)} from ${clock.time(start)}`),
  };
  const height = 22 * Math.min(ends.length, MOST_RUN_ROWS);
  return { lane: { axis: "y", height, title: "Runs", range: [ends.length - 0.5, -0.5], visible: false, fixedrange: true }, traces: [trace] };
}

// Series of one unit share a lane, whose title is their legend.
function resourceLanes(series, clock, colours) {
  const coloured = series.map((line, at) => ({ ...line, colour: colours[`series-${at + 1}`] }));
  return [...Map.groupBy(coloured, (line) => line.unit)].map(([unit, lines], at) => {
    const axis = `y${at + 4}`;
    const values = lines.flatMap((line) => line.y);
    const [low, high] = [Math.min(0, ...values), Math.max(unit === "%" ? 100 : 0, ...values) || 1];
    const legend = lines.map(({ name, source, colour }, position) => {
      const prefix = source === lines[position - 1]?.source ? "" : `${escaped(source.slice(0, 30))}:  `;
      return `${prefix}<span style="color:${colour}">━ ${escaped(name.slice(0, 30))}</span>`;
    });
    const title = legend.join("   ") + (unit && `  (${escaped(unit)})`);
    const traces = lines.map(({ name, x, y, colour }) => {
      const line = { type: "scatter", mode: x.length > 20 ? "lines" : "lines+markers", name: escaped(name), x, y, yaxis: axis, line: { color: colour, width: 1.4 }, marker: { size: 4 } };
      return withTimes(line, `${line.name}: %{y} ${escaped(unit)}`, clock);
    });
    return { lane: { axis, height: 64, title, ...valueAxis(high, colours, { range: [low, high * 1.05], nticks: 3, tickformat: high >= 1e4 ? "~s" : "" }) }, traces };
  });
}
