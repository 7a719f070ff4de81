// The Visualization. The server folds, narrows and lays out the graph; this moves about in it.

import { keepDrawn, whenPresent } from "../charts/plot.js";
import { addressWith, go } from "../live/page.js";
import "../panel.js";
import { NODE_HEIGHT, holds, matching, model } from "./model.js";
import { READABLE, describe, paint, showLinks } from "./paint.js";
import { View } from "./view.js";

const [COMFORTABLE, CLOSE_UP] = [0.7, 0.9];
const SMALL_GRAPH = 100;
const parameters = () => new URLSearchParams(location.search);
const shapeInAddress = () => String(["fold", "group", "ancestors", "descendants"].map((name) => parameters().getAll(name)));

whenPresent("graph-frame", (frame) => {
  const [canvas, box, note] = ["canvas", ".nodes", ".graph-note"].map((part) => frame.querySelector(part));
  const [search, tally] = ["q", "matches"].map((id) => document.getElementById(id));
  const links = new Map();
  let graph, drawnFrom, shape, chosenBefore, hovered, redraw;
  let matches = [];
  let matchShown = -1;
  const view = new View(frame, () => redraw?.());
  const middle = (node) => [node.x + graph.nodeWidth / 2, node.y + NODE_HEIGHT / 2];
  const closeUp = (node) => view.centre(...middle(node), Math.max(view.scale, CLOSE_UP));

  function draw(data, colours) {
    if (data !== drawnFrom) {
      [graph, drawnFrom, hovered] = [model(data), data, null];
      view.size = graph.size;
      matches = matching(graph.nodes, search.value);
    }
    const taskId = Number(document.getElementById("panel")?.dataset.task);
    const chosen = graph.nodes.find((node) => holds(node, taskId));
    place(chosen);
    const scene = { graph, view, colours, chosen, addressOf: (node) => addressWith(changesFor(node)), found: new Set(matches), pointed: [hovered ?? chosen].filter(Boolean) };
    const { visible, crowded } = paint(canvas, scene);
    showLinks(box, links, visible, scene);
    note.textContent = view.scale < READABLE && hovered ? describe(hovered)
      : view.scale < READABLE ? `Click or zoom in to read the names${crowded ? " and see all edges" : ""}.`
      : crowded ? "There are too many edges to draw. Point at a task for its own." : "";
    tally.textContent = !search.value.trim() ? "" : matches.length ? `${matchShown % matches.length + 1 || 1} of ${matches.length.toLocaleString("en")}` : "No match";
  }

  // Another shape is shown whole, and a newly chosen task is brought into view. Otherwise the view stays.
  function place(chosen) {
    const reshaped = shape !== shapeInAddress();
    if (reshaped || (view.fitted && chosen?.key === chosenBefore)) view.fit();
    // Names say more than the whole of a small graph does.
    if (reshaped && view.scale < READABLE && graph.nodes.length <= SMALL_GRAPH) {
      const first = ["error", "running"].map((state) => graph.nodes.find((node) => node.state === state)).find(Boolean);
      view.centre(first ? middle(first)[0] : 0, first ? middle(first)[1] : graph.size.height / 2, COMFORTABLE);
      view.pan(Math.min(18 - view.x, 0), 0);
    }
    if (chosen && (reshaped || chosen.key !== chosenBefore)) {
      const [x, y] = middle(chosen).map((at, axis) => at * view.scale + (axis ? view.y : view.x));
      const margin = (graph.nodeWidth * view.scale) / 2;
      if (view.scale < COMFORTABLE && chosen.key !== chosenBefore) closeUp(chosen);
      else if (x < margin || x > frame.clientWidth - margin || y < 30 || y > frame.clientHeight - 20) view.centre(...middle(chosen));
      else view.fitted = false;
    }
    [shape, chosenBefore] = [shapeInAddress(), chosen?.key];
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
    const address = new URL(location);
    search.value ? address.searchParams.set("find", search.value) : address.searchParams.delete("find");
    history.replaceState(history.state, "", address);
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
