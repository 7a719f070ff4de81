// The run page's timeline. Only the rows in view are drawn, so 10,000 tasks cost what 20 do.
import { pageColours } from "./colours.js";
import { ROW, figure, geometry } from "./figure.js";
import { Clock } from "./format.js";

const ROWS_IN_VIEW = 22;
const section = document.getElementById("timeline");
if (section) start();

async function start() {
  const data = JSON.parse(document.getElementById("timeline-data").textContent);
  const controls = document.getElementById("timeline-controls");
  const resetZoom = document.getElementById("reset-zoom");
  const [scroller, labels, chart] = ["scroll", "labels", "chart"].map((part) => section.querySelector(`.timeline-${part}`));
  const clock = new Clock(data.origin, data.zone);
  const whole = [0, Math.max(data.duration, 0.01) * 1.003];
  let range = zoomInAddress() ?? whole;
  let colours = pageColours();
  let view;
  let frame;

  function arrange() {
    const chosen = Object.fromEntries(new FormData(controls));
    const words = chosen.find.toLowerCase().split(/\s+/);
    const rows = data.rows.filter((row) => words.every((word) => row.label.toLowerCase().includes(word)));
    if (chosen.rows === "path") rows.sort((a, b) => rank(a) - rank(b));
    const curve = data.curves.find(({ title }) => title === chosen.curve) ?? data.curves[0];
    const places = geometry(Math.min(Math.max(rows.length, 2), ROWS_IN_VIEW), curve);
    const compact = chosen.rows === "all" && rows.length > ROWS_IN_VIEW;
    view = { all: rows, curve, places, compact, slack: Boolean(chosen.slack), clock };
    section.style.setProperty("--view", `${places.height}px`);
    section.style.setProperty("--extent", `${places.height + (compact ? 0 : Math.max(rows.length - ROWS_IN_VIEW, 0) * ROW)}px`);
  }

  function draw() {
    const first = view.compact ? 0 : Math.round(scroller.scrollTop / ROW);
    const rows = view.compact ? view.all : view.all.slice(first, first + ROWS_IN_VIEW);
    labels.replaceChildren(...rowLabels(rows, view));
    const count = view.all.length.toLocaleString("en");
    document.getElementById("rows-shown").textContent =
      rows.length < view.all.length ? `${first + 1}–${first + rows.length} of ${count} tasks; scroll for more` : rows.length ? "" : "No task matches";
    resetZoom.hidden = range === whole;
    return Plotly.react(chart, figure(data, { ...view, rows, range, colours, width: chart.clientWidth }));
  }

  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  function zoom(to) {
    range = to;
    remember(controls, range !== whole && range);
    redraw();
  }

  restore(controls);
  const longest = data.rows.reduce((most, row) => Math.max(most, row.label.length), 0);
  section.style.setProperty("--longest-label", `${longest + 4}ch`);
  arrange();
  await loadScript(section.dataset.plotly);
  chart.replaceChildren();
  await draw();

  chart.on("plotly_relayout", (change) => {
    if (!("xaxis.range[0]" in change || "xaxis.range[1]" in change)) return;
    zoom([...chart.layout.xaxis.range]);
  });
  chart.on("plotly_click", ({ points }) => points[0].customdata && location.assign(section.dataset.taskAddress + points[0].customdata));
  resetZoom.addEventListener("click", () => zoom(whole));
  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("input", ({ target }) => {
    remember(controls, range !== whole && range);
    arrange();
    if (["rows", "find"].includes(target.name)) scroller.scrollTop = 0;
    redraw();
  });
  const recolour = () => {
    colours = pageColours();
    redraw();
  };
  document.addEventListener("themechange", recolour);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", recolour);
  scroller.addEventListener("scroll", redraw);
  new ResizeObserver(() => chart.clientWidth !== chart.layout.width && redraw()).observe(chart);
  arrange();
  if (location.search || controls.elements.find.value) redraw();
}

// The path in its order, then what failed, then the rest.
function rank(row) {
  return row.step || (row.state === "error" ? 1e8 : 1e9);
}

function rowLabels(rows, { places, compact, curve }) {
  const at = (top, tag, text) => {
    const label = document.createElement(tag);
    label.style.top = `${top}px`;
    label.append(Object.assign(document.createElement("span"), { textContent: text }));
    return label;
  };
  const link = (row, position) => {
    const label = at(places.rows + position * ROW, "a", row.label);
    label.href = section.dataset.taskAddress + row.id;
    label.title = `${row.label} (${row.state})`;
    label.className = row.step ? `${row.state} on-path` : row.state;
    label.insertAdjacentHTML("afterbegin", `<svg class="icon" aria-hidden="true"><use href="#i-${row.state}"/></svg>`);
    return label;
  };
  return [
    ...(compact ? [at(places.rows, "p", `All ${rows.length.toLocaleString("en")} tasks, by start`)] : rows.map(link)),
    at(places.running + 12, "p", curve.title === "Whole run" ? "Tasks running" : `${curve.title}: tasks running`),
    ...(places.waiting ? [at(places.waiting, "p", "Ready but waiting")] : []),
  ];
}

// The address holds the view, so that it can be sent to a colleague.
function remember(controls, zoomed) {
  const address = new URL(location);
  for (const name of ["rows", "slack", "find", "curve", "zoom"]) address.searchParams.delete(name);
  if (zoomed) address.searchParams.set("zoom", zoomed.map((seconds) => seconds.toFixed(3)).join("_"));
  for (const [name, value] of new FormData(controls)) if (value) address.searchParams.set(name, value);
  history.replaceState(null, "", address);
}

function zoomInAddress() {
  const [from, to] = new URLSearchParams(location.search).get("zoom")?.split("_").map(Number) ?? [];
  return from < to && to - from < 1e9 && Math.abs(from) < 1e9 ? [from, to] : null;
}

function restore(controls) {
  for (const [name, value] of new URLSearchParams(location.search)) {
    const control = controls.elements.namedItem(name);
    if (control?.type === "checkbox") control.checked = true;
    else if (control) control.value = value;
  }
}

function loadScript(src) {
  return new Promise((onload, onerror) => document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })));
}
