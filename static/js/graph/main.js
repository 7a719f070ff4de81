// The Visualization. The server folds, narrows and lays out the graph; this moves about in it.

import { keepDrawn, whenPresent } from "../charts/plot.js";
import { addressWith, go } from "../live/page.js";
import "../panel.js";
import { NODE_HEIGHT, downward, holds, matching, model } from "./model.js";
import { READABLE, describe, paint, showLinks } from "./paint.js";
import { View, scaleToFit } from "./view.js";

const [COMFORTABLE, CLOSE_UP] = [0.7, 0.9];
const SMALL_GRAPH = 100;
const parameters = () => new URLSearchParams(location.search);
const isNarrowed = () => Boolean(document.getElementById("narrowed"));
const shapeInUrl = () => String(["fold", "group", "ancestors", "descendants"].map((name) => parameters().getAll(name)));

whenPresent("graph-frame", (frame) => {
  const [canvas, box, note] = ["canvas", ".nodes", ".graph-note"].map((part) => frame.querySelector(part));
  const [search, tally] = ["q", "matches"].map((id) => document.getElementById(id));
  const links = new Map();
  let graph, drawnFrom, room, shape, chosenBefore, hovered, redraw;
  let matches = [];
  let matchShown = -1;
  const view = new View(frame, () => redraw?.());
  const middle = (node) => [node.x + graph.nodeWidth / 2, node.y + NODE_HEIGHT / 2];
  const closeUp = (node) => view.centre(...middle(node), Math.max(view.scale, CLOSE_UP));

  function draw(data, colours) {
    const reshaped = shape !== shapeInUrl();
    const resized = isNarrowed() && view.fitted && room?.width !== view.room.width;
    if (data !== drawnFrom || reshaped || resized) {
      [graph, drawnFrom, hovered] = [model(data), data, null];
      arrange(reshaped);
      if (resized) view.fit();
      matches = matching(graph.nodes, search.value);
    }
    const taskId = Number(document.getElementById("panel")?.dataset.task);
    const chosen = graph.nodes.find((node) => holds(node, taskId));
    place(chosen, reshaped);
    const scene = { graph, view, colours, chosen, urlOf: (node) => addressWith(changesFor(node)), found: new Set(matches), pointed: [hovered ?? chosen].filter(Boolean) };
    const { visible, crowded } = paint(canvas, scene);
    showLinks(box, links, visible, scene);
    note.textContent = view.scale < READABLE && hovered ? describe(hovered)
      : view.scale < READABLE ? `Click or zoom in to read the names${crowded ? " and see all edges" : ""}.`
      : crowded ? "There are too many edges to draw. Point at a task for its own." : "";
    tally.textContent = !search.value.trim() ? "" : matches.length ? `${matchShown % matches.length + 1 || 1} of ${matches.length.toLocaleString("en")}` : "No match";
  }

  // A task's ancestors or descendants are there to be read. If need be they run downward, in a frame as tall as the window.
  function arrange(reshaped) {
    if (reshaped) {
      frame.classList.remove("tall"); // to measure it at its usual height
      frame.classList.toggle("tall", isNarrowed() && scaleToFit(graph.size, view.room) < COMFORTABLE);
    }
    if (reshaped || view.fitted) room = view.room; // nothing moves under a reader who has zoomed in
    if (frame.classList.contains("tall")) {
      const rows = downward(graph, (size) => scaleToFit(size, room));
      if (scaleToFit(rows.size, room) > Math.max(scaleToFit(graph.size, room), READABLE)) rows.arrange();
      if (reshaped) frame.parentElement.scrollIntoView({ block: "nearest" });
    }
    view.size = graph.size;
  }

  // Another shape is shown whole, and a newly chosen task is brought into view. Otherwise the view stays.
  function place(chosen, reshaped) {
    if (reshaped || (view.fitted && chosen?.key === chosenBefore)) view.fit();
    // Names say more than the whole of a small graph does.
    if (reshaped && !isNarrowed() && view.scale < READABLE && graph.nodes.length <= SMALL_GRAPH) {
      const first = ["error", "running"].map((state) => graph.nodes.find((node) => node.state === state)).find(Boolean);
      view.centre(first ? middle(first)[0] : 0, first ? middle(first)[1] : graph.size.height / 2, COMFORTABLE);
      view.pan(Math.min(18 - view.x, 0), 0);
    }
    if (chosen && (reshaped ? !isNarrowed() : chosen.key !== chosenBefore)) {
      const [x, y] = middle(chosen).map((at, axis) => at * view.scale + (axis ? view.y : view.x));
      const margin = (graph.nodeWidth * view.scale) / 2;
      if (view.scale < COMFORTABLE && chosen.key !== chosenBefore) closeUp(chosen);
      else if (x < margin || x > frame.clientWidth - margin || y < 30 || y > frame.clientHeight - 20) view.centre(...middle(chosen));
      else view.fitted = false;
    }
    [shape, chosenBefore] = [shapeInUrl(), chosen?.key];
  }

  function changesFor(node) {
    if (!node.members) return { task: node.id };
    const exceptions = parameters().getAll("group");
    return { group: exceptions.includes(node.label) ? exceptions.filter((group) => group !== node.label) : [...exceptions, node.label] };
  }

  function nodeAt(event) {
    if (view.scale >= READABLE) return event.target.closest(".node")?.node;
    const [x, y] = view.under(event);
    const distance = (node) => Math.hypot(Math.max(Math.abs(middle(node)[0] - x) - graph.nodeWidth / 2, 0), middle(node)[1] - y);
    const nearest = graph.nodes.reduce((best, node) => (distance(node) < distance(best) ? node : best));
    return distance(nearest) < Math.max(8 / view.scale, NODE_HEIGHT / 2) ? nearest : null;
  }

  function showMatch(step) {
    matchShown = (Math.max(matchShown, step < 0 ? 0 : -1) + step + matches.length) % (matches.length || 1);
    const node = matches[matchShown];
    if (node && !(view.fitted && view.scale >= COMFORTABLE)) closeUp(node);
    redraw();
  }

  frame.addEventListener("click", (event) => {
    const node = nodeAt(event);
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (node) go(changesFor(node));
    else if (view.scale < READABLE) view.centre(...view.under(event), CLOSE_UP);
  });
  for (const type of ["pointermove", "pointerleave", "focusin"]) {
    frame.addEventListener(type, (event) => {
      const node = type === "focusin" ? event.target.node : type === "pointermove" && !event.buttons ? nodeAt(event) : null;
      if ((node ?? null) === hovered) return;
      hovered = node ?? null;
      redraw();
    });
  }
  search.addEventListener("input", () => {
    [matches, matchShown] = [matching(graph.nodes, search.value), -1];
    history.replaceState(history.state, "", addressWith({ find: search.value || null }));
    showMatch(1);
  });
  search.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key !== "Enter") return;
    if (matches.length === 1) go(changesFor(matches[0]));
    else showMatch(shiftKey ? -1 : 1);
  });
  document.getElementById("zoom-in").addEventListener("click", () => view.zoom(1.5));
  document.getElementById("zoom-out").addEventListener("click", () => view.zoom(1 / 1.5));
  document.getElementById("zoom-fit").addEventListener("click", () => view.fit());

  search.value = parameters().get("find") ?? "";
  ({ redraw } = keepDrawn(frame, "graph-data", draw));
  if (!chosenBefore && matches.length) showMatch(1);
});

for (const type of ["pointerdown", "keydown"]) {
  document.addEventListener(type, ({ target, key }) => {
    const menu = document.querySelector(".menu[open]");
    if (menu && (key ? key === "Escape" : !menu.contains(target))) menu.open = false;
  });
}
