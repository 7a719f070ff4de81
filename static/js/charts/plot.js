// What every chart shares: its data from the page, Plotly on demand, and when to draw again.

import { pageColours } from "./colours.js";

const CONFIG = { displayModeBar: false, showSendToCloud: false, doubleClick: false, showTips: false };
let plotly;

// Calls `start` once for each element that has the id: a live page may gain or lose it.
export function whenPresent(id, start) {
  const started = new WeakSet();
  const look = () => {
    const element = document.getElementById(id);
    if (!element || started.has(element)) return;
    started.add(element);
    start(element);
  };
  document.addEventListener("refreshed", look);
  look();
}

// Runs `draw(data, colours)` now, and whenever the data, the theme or the width changes. Gives a way to ask for more.
export function keepDrawn(element, dataId, draw, release = () => {}) {
  const gone = new AbortController();
  const on = (target, type, listener, more) => target.addEventListener(type, listener, { signal: gone.signal, ...more });
  let text, data, frame, width;
  let colours = pageColours();
  let pressed = false;
  let owed = false;

  function now() {
    if (!element.isConnected) {
      gone.abort();
      resizing.disconnect();
      return release();
    }
    const latest = document.getElementById(dataId).textContent;
    if (latest !== text) data = JSON.parse((text = latest));
    width = element.clientWidth;
    return draw(data, colours);
  }

  function soon() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(now);
  }

  function recolour() {
    colours = pageColours();
    soon();
  }

  const resizing = new ResizeObserver(() => element.clientWidth !== width && soon());
  resizing.observe(element);
  // New data would break off a drag, so it waits for the release.
  on(document, "refreshed", () => (pressed ? (owed = true) : soon()));
  on(element, "pointerdown", () => (pressed = true));
  for (const type of ["pointerup", "pointercancel"]) {
    on(window, type, () => {
      if (owed) setTimeout(soon);
      pressed = owed = false;
    });
  }
  on(document, "themechange", recolour);
  on(matchMedia("(prefers-color-scheme: dark)"), "change", recolour);
  return { drawn: Promise.resolve(now()), redraw: soon, now };
}

// `figure(data, colours)` gives the traces and the layout. The rest is optional: `meanwhile` draws it until Plotly is there.
export async function plot(element, dataId, { figure, zoomed, clicked, meanwhile }) {
  let render = meanwhile;
  const draw = (data, colours) => {
    const { traces, layout } = figure(data, colours);
    return render(element, traces, { ...sharedLayout(colours, Boolean(zoomed)), width: element.clientWidth, ...layout }, CONFIG);
  };
  const start = () => keepDrawn(element, dataId, draw, () => window.Plotly?.purge(element));
  const early = meanwhile && !window.Plotly && start();
  const ready = loadPlotly().then(async () => {
    if (!element.isConnected) return () => {};
    element.replaceChildren();
    render = Plotly.react;
    const { drawn, redraw } = early ? { drawn: early.now(), redraw: early.redraw } : start();
    await drawn; // by now the element may have left the page, and lost its `on`
    element.on?.("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) zoomed?.([...element.layout.xaxis.range]);
    });
    element.on?.("plotly_click", ({ points }) => points[0].customdata && clicked?.(points[0].customdata));
    return redraw;
  });
  return early ? early.redraw : ready;
}

// After the next paint, so that the page does not wait for its 5 MB.
function loadPlotly() {
  const src = new URL("../../plotly/plotly.min.js", import.meta.url);
  const load = (onload, onerror) => document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  return (plotly ??= new Promise((done, failed) => requestAnimationFrame(() => setTimeout(load, 0, done, failed))));
}

function sharedLayout(colours, zooms) {
  return {
    paper_bgcolor: colours.card, plot_bgcolor: colours.card,
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colours.muted },
    hoverlabel: { bgcolor: colours.card, bordercolor: colours["line-strong"], align: "left", font: { size: 12, color: colours.ink } },
    showlegend: false, barmode: "overlay", hovermode: "closest",
    dragmode: zooms && !matchMedia("(pointer: coarse)").matches ? "zoom" : false,
  };
}

export function timeAxis(clock, range, width, colours) {
  return {
    range: [...range], ...clock.ticks(range, Math.max(width / 110, 3)),
    gridcolor: colours.line, zeroline: false, tickangle: 0, ticks: "outside", tickcolor: colours.line,
  };
}

export function valueAxis(top, colours, more) {
  return { range: [0, top], fixedrange: true, gridcolor: colours.line, zerolinecolor: colours["line-strong"], ...more };
}

// Stacks lanes of { axis, height, title, ...its axis } over one time axis. Gives their part of the layout.
export function stacked(lanes, xaxis, left, colours) {
  const [TITLE, AXIS] = [26, 28];
  const whole = lanes.reduce((sum, lane) => sum + TITLE + lane.height, 0);
  const layout = { height: whole + AXIS, margin: { l: left, r: 18, t: 0, b: AXIS }, xaxis: { ...xaxis, anchor: lanes.at(-1).axis }, annotations: [] };
  let top = 0;
  for (const { axis, height, title, ...settings } of lanes) {
    top += TITLE;
    const domain = [Math.max(1 - (top + height) / whole, 0), 1 - top / whole];
    layout[axis.replace("y", "yaxis")] = { ...settings, domain };
    layout.annotations.push({
      text: title, xref: "paper", yref: "paper", x: 0, y: domain[1], xanchor: "left", yanchor: "bottom", xshift: -2,
      showarrow: false, bgcolor: colours.card, font: { size: 12, color: colours.ink },
    });
    top += height;
  }
  return layout;
}
