// The run page's timeline. Only the rows in view are drawn, so 10,000 tasks cost what 20 do.
import { Clock } from "../charts/format.js";
import { plot, whenPresent } from "../charts/plot.js";
import { morph } from "../live/morph.js";
import { ROW, figure, geometry } from "./figure.js";

const ROWS_IN_VIEW = 22;

whenPresent("timeline-rows", async (scroller) => {
  const [controls, resetZoom, tally] = ["timeline-controls", "reset-zoom", "rows-shown"].map((id) => document.getElementById(id));
  const [labels, chart] = ["labels", "chart"].map((part) => scroller.querySelector(`.timeline-${part}`));
  const taskAddress = scroller.dataset.taskAddress;
  let zoomed = zoomInAddress();
  let view;

  function arrange(data) {
    const chosen = Object.fromEntries(new FormData(controls));
    const words = chosen.find.toLowerCase().split(/\s+/);
    const rows = data.rows.filter((row) => words.every((word) => row.label.toLowerCase().includes(word)));
    if (chosen.rows === "path") rows.sort((a, b) => rank(a) - rank(b));
    const { title, lines: curve, beside } = data.curves.find(({ title }) => title === chosen.curve) ?? data.curves[0];
    const places = geometry(Math.min(Math.max(rows.length, 2), ROWS_IN_VIEW), curve);
    const compact = chosen.rows === "all" && rows.length > ROWS_IN_VIEW;
    const longest = data.rows.reduce((most, row) => Math.max(most, row.label.length), 0);
    scroller.style.setProperty("--longest-label", `${longest + 4}ch`);
    scroller.style.setProperty("--view", `${places.height}px`);
    scroller.style.setProperty("--extent", `${places.height + (compact ? 0 : Math.max(rows.length - ROWS_IN_VIEW, 0) * ROW)}px`);
    return { data, all: rows, title, curve, beside, places, compact, slack: Boolean(chosen.slack), clock: new Clock(data.origin, data.zone) };
  }

  function rowsInView(data, colours) {
    if (view?.data !== data) view = arrange(data);
    const first = view.compact ? 0 : Math.round(scroller.scrollTop / ROW);
    const rows = view.compact ? view.all : view.all.slice(first, first + ROWS_IN_VIEW);
    const fresh = labels.cloneNode();
    fresh.append(...rowLabels(rows, view, taskAddress));
    morph(labels, fresh);
    const count = view.all.length.toLocaleString("en");
    tally.textContent =
      rows.length < view.all.length ? `${first + 1}–${first + rows.length} of ${count} tasks; scroll for more` : rows.length ? "" : "No task matches";
    resetZoom.hidden = !zoomed;
    const nearDeadlines = data.deadlines.map(([, at]) => at).filter((at) => at < 1.4 * data.until);
    const range = zoomed ?? [0, Math.max(data.until, 0.01, ...nearDeadlines) * 1.003];
    return figure(data, { ...view, rows, range, colours, width: chart.clientWidth });
  }

  function zoom(to) {
    remember(controls, (zoomed = to));
    redraw();
  }

  restore(controls);
  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("input", () => remember(controls, zoomed));
  // Takes its height now, so that the page does not jump when Plotly has loaded.
  arrange(JSON.parse(document.getElementById("timeline-data").textContent));
  const redraw = await plot(chart, "timeline-data", { figure: rowsInView, zoomed: zoom, clicked: (id) => location.assign(taskAddress + id) });
  resetZoom.addEventListener("click", () => zoom(null));
  controls.addEventListener("input", ({ target }) => {
    view = null;
    if (["rows", "find"].includes(target.name)) scroller.scrollTop = 0;
    redraw();
  });
  scroller.addEventListener("scroll", redraw);
});

// The path in its order, then what failed, then the rest.
function rank(row) {
  return row.step || (row.state === "error" ? 1e8 : 1e9);
}

function rowLabels(rows, { places, compact, title }, taskAddress) {
  const at = (top, tag, text) => {
    const label = document.createElement(tag);
    label.style.top = `${top}px`;
    label.append(Object.assign(document.createElement("span"), { textContent: text }));
    return label;
  };
  const link = (row, position) => {
    const label = at(places.rows + position * ROW, "a", row.label);
    label.href = taskAddress + row.id;
    label.dataset.key = row.id;
    label.title = `${row.label} (${row.state})`;
    label.className = row.step ? `${row.state} on-path` : row.state;
    label.insertAdjacentHTML("afterbegin", `<svg class="icon" aria-hidden="true"><use href="#i-${row.state}"/></svg>`);
    return label;
  };
  return [
    ...(compact ? [at(places.rows, "p", `All ${rows.length.toLocaleString("en")} tasks, by start`)] : rows.map(link)),
    at(places.running + 12, "p", title === "Whole run" ? "Tasks running" : `${title}: tasks running`),
    ...(places.waiting ? [at(places.waiting, "p", "Ready but waiting")] : []),
  ];
}

// The address holds the view, so that it can be sent to a colleague.
function remember(controls, zoomed) {
  const address = new URL(location);
  for (const name of ["rows", "slack", "find", "curve", "zoom"]) address.searchParams.delete(name);
  if (zoomed) address.searchParams.set("zoom", zoomed.map((seconds) => seconds.toFixed(3)).join("_"));
  for (const [name, value] of new FormData(controls)) if (value) address.searchParams.set(name, value);
  history.replaceState(history.state, "", address);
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
