// The run page's timeline. Only the rows in view are drawn, so 10,000 tasks cost what 20 do.
import { Clock } from "../charts/format.js";
import { asNodes, shortNames } from "../charts/names.js";
import { plot, whenPresent } from "../charts/plot.js";
import { sketch } from "../charts/sketch.js";
import { morph } from "../live/morph.js";
import { addressWith, content, refresh } from "../live/page.js";
import { ROW, figure, geometry } from "./figure.js";

const ROWS_IN_VIEW = 22;
const [LABEL_FONT, LABEL_INDENT] = [12, 34]; // as in run.css

whenPresent("timeline-rows", async (scroller) => {
  const [controls, resetZoom, tally] = ["timeline-controls", "reset-zoom", "rows-shown"].map((id) => document.getElementById(id));
  const [labels, chart] = ["labels", "chart"].map((part) => scroller.querySelector(`.timeline-${part}`));
  let zoomed = zoomInUrl();
  let view, named;
  let asking = false;

  function arrange(data) {
    const chosen = Object.fromEntries(new FormData(controls));
    const words = chosen.find.toLowerCase().split(/\s+/);
    const rows = data.rows.filter((row) => words.every((word) => row.label.toLowerCase().includes(word)));
    if (chosen.rows === "path") rows.sort((a, b) => rank(a) - rank(b));
    const { title, lines: curve, beside } = data.curves.find(({ title }) => title === chosen.curve) ?? data.curves[0];
    // A large run comes with only its first rows, which cannot answer a search.
    const known = data.first ? (chosen.find || chosen.rows === "all" ? 0 : data.first) : rows.length;
    const count = data.first ? data.total : rows.length;
    const places = geometry(Math.min(Math.max(count, 2), ROWS_IN_VIEW), curve);
    const compact = chosen.rows === "all" && known > ROWS_IN_VIEW;
    const longest = data.rows.reduce((most, row) => Math.max(most, row.label.length), 0);
    scroller.style.setProperty("--longest-label", `${longest + 4}ch`);
    scroller.style.setProperty("--view", `${places.height}px`);
    scroller.style.setProperty("--extent", `${places.height + (compact ? 0 : Math.max(count - ROWS_IN_VIEW, 0) * ROW)}px`);
    return { data, all: rows.slice(0, known), count, title, curve, beside, places, compact, slack: Boolean(chosen.slack), clock: new Clock(data.origin, data.zone) };
  }

  function namesOf(data) {
    const room = labels.clientWidth - LABEL_INDENT;
    if (named?.data !== data || named.room !== room) {
      const bold = new Set(data.rows.filter((row) => row.step).map((row) => row.label));
      named = { data, room, names: shortNames(data.rows.map((row) => row.label), room, LABEL_FONT, bold) };
    }
    return named.names;
  }

  function rowsInView(data, colours) {
    if (view?.data !== data) view = arrange(data);
    const first = view.compact ? 0 : Math.round(scroller.scrollTop / ROW);
    const rows = view.compact ? view.all : view.all.slice(first, first + ROWS_IN_VIEW);
    const fresh = labels.cloneNode();
    fresh.append(...rowLabels(rows, view, namesOf(data)));
    morph(labels, fresh);
    const lacking = view.all.length < view.count;
    if (lacking && first + 3 * ROWS_IN_VIEW > view.all.length) askForEveryRow();
    tally.textContent = tallyText(first, rows.length, view.count, lacking);
    resetZoom.hidden = !zoomed;
    const nearDeadlines = data.deadlines.map(([, at]) => at).filter((at) => at < 1.4 * data.until);
    const range = zoomed ?? [0, Math.max(data.until, 0.01, ...nearDeadlines) * 1.003];
    return figure(data, { ...view, rows, range, colours, width: chart.clientWidth });
  }

  async function askForEveryRow() {
    if (asking) return;
    asking = true;
    history.replaceState(history.state, "", addressWith({ every: 1 }));
    const outcome = await refresh(Number(content.dataset.asOf)).catch(() => "failed");
    setTimeout(() => {
      asking = false;
      if (outcome !== "gone") redraw();
    }, outcome === "shown" ? 0 : 2000);
  }

  function zoom(to) {
    remember(controls, (zoomed = to));
    redraw();
  }

  restore(controls);
  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("input", () => remember(controls, zoomed));
  const redraw = await plot(chart, "timeline-data", { figure: rowsInView, zoomed: zoom, clicked: (id) => location.assign(named.data.task_url + id), meanwhile: sketch });
  resetZoom.addEventListener("click", () => zoom(null));
  controls.addEventListener("input", ({ target }) => {
    view = null;
    if (["rows", "find"].includes(target.name)) scroller.scrollTop = 0;
    redraw();
  });
  scroller.addEventListener("scroll", redraw);
});

function tallyText(first, shown, count, lacking) {
  const all = count.toLocaleString("en");
  if (!shown) return lacking ? `Loading all ${all} tasks…` : "No task matches";
  const more = first + shown < count ? "; scroll for more" : "";
  return shown < count ? `${first + 1}–${first + shown} of ${all} tasks${more}` : "";
}

// The path in its order, then what failed, then the rest.
function rank(row) {
  return row.step || (row.state === "error" ? 1e8 : 1e9);
}

function rowLabels(rows, { data, places, compact, title }, names) {
  const at = (top, tag, ...text) => {
    const label = document.createElement(tag);
    label.style.top = `${top}px`;
    label.appendChild(document.createElement("span")).append(...text);
    return label;
  };
  const link = (row, top) => {
    const label = at(top, "a", ...asNodes(names.get(row.label)));
    label.href = data.task_url + row.id;
    label.dataset.key = row.id;
    label.title = `${row.label} (${row.state})`;
    label.className = row.step ? `${row.state} on-path` : row.state;
    label.insertAdjacentHTML("afterbegin", `<svg class="icon" aria-hidden="true"><use href="#i-${row.state}"/></svg>`);
    return label;
  };
  return [
    ...(compact ? [at(places.rows, "p", `All ${rows.length.toLocaleString("en")} tasks, by start`)] : []),
    ...(compact ? failedRows(rows, places).map(([row, top]) => link(row, top)) : rows.map((row, position) => link(row, places.rows + position * ROW))),
    at(places.running + 12, "p", title === "Whole run" ? "Tasks running" : `${title}: tasks running`),
    ...(places.waiting ? [at(places.waiting, "p", "Ready but waiting")] : []),
  ];
}

// Where all rows are squeezed into view, the failed ones are still named, as many as there is room for.
function failedRows(rows, places) {
  const found = [];
  let free = places.rows + 2 * ROW;
  rows.forEach((row, position) => {
    const wanted = places.rows + ((position + 0.5) / rows.length) * places.rowsHigh * ROW - ROW / 2;
    if (row.state !== "error" || wanted < free - 2.5 * ROW || free > places.running - ROW) return;
    found.push([row, Math.max(wanted, free)]);
    free = Math.max(wanted, free) + ROW;
  });
  return found;
}

// The URL holds the view, so that it can be sent to a colleague.
function remember(controls, zoomed) {
  const chosen = new FormData(controls);
  const settings = Object.fromEntries(["rows", "slack", "find", "curve"].map((name) => [name, chosen.get(name) || null]));
  const zoom = zoomed?.map((seconds) => seconds.toFixed(3)).join("_");
  history.replaceState(history.state, "", addressWith({ zoom, ...settings }));
}

function zoomInUrl() {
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
