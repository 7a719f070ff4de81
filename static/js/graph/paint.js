// Draws what is in view. Edges go on a canvas; nodes are links while they can be read, and blocks on it when not.

import { faded, stateColour } from "../charts/colours.js";
import { duration } from "../charts/format.js";
import { asNodes, asText } from "../charts/names.js";
import { NODE_HEIGHT } from "./model.js";

export const READABLE = 0.45;
const MOST_EDGES = 6000; // more at once are a grey wash, and slow
const MOST_NAMES = 80;
const SMALLEST_MARK = 7; // pixels

// Gives the nodes in view, and whether edges were left out.
export function paint(canvas, { graph, view, colours, found, chosen, pointed }) {
  const { clientWidth: width, clientHeight: height } = view.frame;
  const { nodeWidth } = graph;
  const { scale } = view;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.setTransform(scale * devicePixelRatio, 0, 0, scale * devicePixelRatio, view.x * devicePixelRatio, view.y * devicePixelRatio);
  const [left, top] = [-view.x / scale - nodeWidth, -view.y / scale - NODE_HEIGHT];
  const [right, bottom] = [(width - view.x) / scale, (height - view.y) / scale];
  const visible = graph.nodes.filter(({ x, y }) => x > left && x < right && y > top && y < bottom);

  function stroke(edges, colour, pixels) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: pixels / scale });
    for (const [from, to] of edges) {
      pen.setLineDash(to.level > from.level ? [] : [5, 5]);
      pen.beginPath();
      (graph.isDownward ? traceDown : traceAcross)(pen, from, to, nodeWidth, scale);
      pen.stroke();
    }
  }

  function fill(node, leastPixels) {
    const [wide, high] = [nodeWidth, NODE_HEIGHT].map((length) => Math.max(length, leastPixels / scale));
    const opacity = found.size && !found.has(node) ? 0.15 : node.onPath || node.state !== "finished" ? 1 : 0.5;
    pen.fillStyle = faded(stateColour(node.state, colours), opacity);
    pen.fillRect(node.x - (wide - nodeWidth) / 2, node.y - (high - NODE_HEIGHT) / 2, wide, high);
  }

  const edges = edgesOf(visible, MOST_EDGES);
  const crowded = edges.length > MOST_EDGES;
  if (!crowded) stroke(edges, faded(colours.waiting, edges.length > 300 ? 0.16 : 0.45), 1);
  const blocks = scale < READABLE ? visible : [];
  for (const node of blocks) fill(node, 1.5);
  stroke(graph.pathEdges, colours.accent, 2.4);
  stroke(edgesOf(pointed, MOST_EDGES), colours.ink, 1.3);
  // What needs a look is drawn over the rest, and stays large enough to be seen.
  for (const stands of [(node) => node.state === "running", (node) => found.has(node), (node) => node.state === "error"]) {
    for (const node of blocks.filter(stands)) fill(node, SMALLEST_MARK);
  }
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  if (scale < READABLE) paintNames(pen, visible, { graph, view, colours, found, chosen });
  paintLevels(pen, graph.layers, view, colours);
  return { visible: scale < READABLE ? [] : visible, crowded };
}

function traceAcross(pen, from, to, nodeWidth, scale) {
  let [x, y] = [from.x + nodeWidth, from.y + NODE_HEIGHT / 2];
  pen.moveTo(x, y);
  for (const stop of [...(to.routes.get(from) ?? []), to]) {
    const [x2, y2] = [stop.x, stop.y + NODE_HEIGHT / 2];
    const bend = x2 > x ? Math.min((x2 - x) / 2, 140) : 90;
    scale < 0.1 ? pen.lineTo(x2, y2) : pen.bezierCurveTo(x + bend, y, x2 - bend, y2, x2, y2);
    [x, y] = [x2 + nodeWidth, y2];
    if (stop !== to) pen.lineTo(x, y);
  }
}

function traceDown(pen, from, to, nodeWidth) {
  const [x, y, x2, y2] = [from.x + nodeWidth / 2, from.y + NODE_HEIGHT, to.x + nodeWidth / 2, to.y];
  pen.moveTo(x, y);
  pen.bezierCurveTo(x, (y + y2) / 2, x2, (y + y2) / 2, x2, y2);
}

// Stops as soon as there are too many.
function edgesOf(nodes, most) {
  const own = new Set(nodes);
  const edges = [];
  for (const node of nodes) {
    for (const parent of node.parents) edges.push([parent, node]);
    for (const child of node.children) if (!own.has(child)) edges.push([node, child]);
    if (edges.length > most) break;
  }
  return edges;
}

// From afar, the tasks that matter most are named, as many as there is room for.
function paintNames(pen, visible, { graph, view, colours, found, chosen }) {
  const rank = (node) => [node === chosen, found.has(node), node.state === "error", node.state === "running", node.onPath].indexOf(true);
  const wanted = visible.filter((node) => rank(node) >= 0).sort((a, b) => rank(a) - rank(b) || b.detail - a.detail);
  const taken = [];
  Object.assign(pen, { font: `11px ${getComputedStyle(document.body).fontFamily}`, lineWidth: 4, lineJoin: "round", strokeStyle: colours.card });
  pen.setLineDash([]);
  for (const node of wanted.slice(0, MOST_NAMES)) {
    const text = asText(graph.namesAt(view.scale).get(node.label));
    const { width } = pen.measureText(text);
    const x = Math.min(Math.max(view.x + (node.x + graph.nodeWidth / 2) * view.scale - width / 2, 4), view.frame.clientWidth - width - 4);
    const top = view.y + node.y * view.scale;
    const free = (y) => taken.every((other) => Math.abs(other.y - y) > 13 || x > other.x + other.width + 8 || other.x > x + width + 8);
    const y = [top - 5, top + NODE_HEIGHT * view.scale + 13].find(free);
    if (y === undefined) continue;
    taken.push({ x, y, width });
    pen.fillStyle = node.state === "error" ? colours.error : colours.ink;
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
}

function paintLevels(pen, layers, view, colours) {
  if (!layers.length) return;
  pen.fillStyle = faded(colours.card, 0.9);
  pen.fillRect(0, 0, view.frame.clientWidth, 24);
  Object.assign(pen, { fillStyle: colours.muted, font: `11px ${getComputedStyle(document.body).fontFamily}` });
  let free = -100;
  for (const { level, count, x } of layers) {
    const at = view.x + x * view.scale;
    if (at < free || at > view.frame.clientWidth) continue;
    const text = `Level ${level} · ${count.toLocaleString("en")} task${count === 1 ? "" : "s"}`;
    pen.fillText(text, at, 16);
    free = at + pen.measureText(text).width + 10;
  }
}

export function describe(node) {
  const detail = typeof node.detail === "number" ? duration(node.detail) : node.detail;
  return [node.members ? `Group ${node.label}` : node.label, node.state, detail, node.onPath && "on the critical path"].filter(Boolean).join(", ");
}

// The links that stay in view are kept, and with them the focus.
export function showLinks(box, links, nodes, { graph, view, found, chosen, urlOf }) {
  box.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  box.style.setProperty("--enlarged", Math.max(view.scale, 1));
  const wanted = new Set(nodes.map((node) => node.key));
  for (const [key, link] of links) if (!wanted.has(key) && links.delete(key)) link.remove();
  for (const node of nodes) {
    if (!links.has(node.key)) links.set(node.key, box.appendChild(newLink(node)));
    const link = Object.assign(links.get(node.key), { node, href: urlOf(node), title: describe(node), ariaLabel: describe(node) });
    const marks = { folded: node.members, "on-path": node.onPath, chosen: node === chosen, found: found.has(node), passed: found.size && !found.has(node) };
    link.className = ["node", node.state, ...Object.keys(marks).filter((mark) => marks[mark])].join(" ");
    link.style.cssText = `left:${node.x}px;top:${node.y}px;width:${graph.nodeWidth}px;height:${NODE_HEIGHT}px`;
    link.querySelector("use").setAttribute("href", `#i-${node.state}`);
    const name = graph.namesAt(view.scale).get(node.label);
    // Replacing the text under a pressed pointer would swallow its click.
    if (link.dataset.shown !== asText(name)) link.children[1].replaceChildren(...asNodes(name));
    link.dataset.shown = asText(name);
  }
}

function newLink(node) {
  const link = Object.assign(document.createElement("a"), { draggable: false, innerHTML: '<svg class="icon" aria-hidden="true"><use/></svg><span></span><small></small>' });
  if (node.id) link.id = `task-${node.id}`;
  link.children[2].textContent = node.members?.length ?? "";
  return link;
}
