// The server's drawing as nodes with places in pixels.

import { shortNames } from "../charts/names.js";

export const NODE_HEIGHT = 28;
const [CLOSEST_ROWS, WIDEST_ROWS] = [38, 76];
const GUTTER = 26;
const [FONT, PADDING, FOLDED_COUNT] = [13, 43, 26]; // as in graph.css
const DOWNWARD = { gutter: 10, row: 33, betweenLevels: 13, mostAcross: 12 };

export function model({ nodes: rows, x, y, levels, parents, path, routes, layers }) {
  const lengths = rows.map(([, label]) => label.length).sort((a, b) => a - b);
  const letters = lengths[Math.max(Math.floor(lengths.length * 0.9), Math.min(lengths.length, 60) - 1)];
  const padding = PADDING + (rows.some(([id]) => id === null) ? FOLDED_COUNT : 0);
  const nodeWidth = Math.min(Math.max(letters * 7.5 + padding, 120), 280);
  const column = nodeWidth + GUTTER;
  // A large, flat graph gets more room between its rows, where the frame has room to spare.
  const [across, down] = [x, y].map((places) => places.reduce((most, at) => Math.max(most, at), 0) + 1);
  const row = rows.length > 100 ? Math.min(Math.max((across * column) / down / 2.8, CLOSEST_ROWS), WIDEST_ROWS) : CLOSEST_ROWS;
  const nodes = rows.map(([id, label, state, detail, members], at) => ({
    id, label, state, detail, members, key: id ?? `group ${label}`, level: levels[at], x: x[at] * column, y: y[at] * row, children: [], routes: new Map(), onPath: false,
  }));
  nodes.forEach((node, at) => {
    node.parents = parents[at].map((parent) => nodes[parent]);
    for (const parent of node.parents) parent.children.push(node);
  });
  for (const [parent, child, bends] of routes) nodes[child].routes.set(nodes[parent], bends.map(([x, y]) => ({ x: x * column, y: y * row })));
  const steps = path.map((at) => nodes[at]);
  for (const node of steps) if (node) node.onPath = true;
  const furthest = (axis) => nodes.reduce((most, node) => Math.max(most, node[axis]), 0);
  return {
    nodes, nodeWidth, namesAt: namer(nodes, nodeWidth - padding),
    pathEdges: steps.slice(1).map((node, at) => [steps[at], node]).filter(([from, to]) => from && to && from !== to),
    layers: layers.map(([level, first, count]) => ({ level, count, x: first * column })),
    size: { width: furthest("x") + nodeWidth, height: Math.max(furthest("y"), ...routes.map(([, , bends]) => Math.max(...bends.map(([, y]) => y * row)))) + NODE_HEIGHT },
  };
}

// Above its natural size a node grows and its letters do not, so that zooming in shows more of a name.
function namer(nodes, room) {
  const labels = nodes.map((node) => node.label);
  const bold = new Set(nodes.filter((node) => node.onPath || node.members).map((node) => node.label));
  const known = {};
  return (scale) => {
    const zoom = Math.max(Math.floor(scale * 4) / 4, 1);
    return (known[zoom] ??= shortNames(labels, room * zoom, FONT, bold));
  };
}

// Names are wide, so a deep graph fits a screen better with its levels as rows, which wrap.
// Gives the size of the arrangement that `scaleOf` shows largest, and a way to move the nodes there.
export function downward(graph, scaleOf) {
  const { gutter, row, betweenLevels, mostAcross } = DOWNWARD;
  const column = graph.nodeWidth + gutter;
  const levels = [...Map.groupBy(graph.nodes.toSorted((a, b) => a.level - b.level || a.y - b.y), (node) => node.level).values()];
  const sizeWith = (across) => ({
    across,
    width: Math.min(across, Math.max(...levels.map((level) => level.length))) * column - gutter,
    height: levels.reduce((sum, level) => sum + Math.ceil(level.length / across) * row + betweenLevels, NODE_HEIGHT - row - betweenLevels),
  });
  const size = Array.from({ length: mostAcross }, (_, at) => sizeWith(at + 1)).reduce((best, it) => (scaleOf(it) >= scaleOf(best) ? it : best));

  function arrange() {
    let top = 0;
    for (const level of levels) {
      const perRow = Math.ceil(level.length / Math.ceil(level.length / size.across));
      for (let first = 0; first < level.length; first += perRow, top += row) {
        const line = level.slice(first, first + perRow);
        const left = (size.width + gutter - line.length * column) / 2;
        line.forEach((node, at) => Object.assign(node, { x: left + at * column, y: top }));
      }
      top += betweenLevels;
    }
    Object.assign(graph, { size, layers: [], isDownward: true });
  }

  return { size, arrange };
}

export function holds(node, taskId) {
  return node.id === taskId || Boolean(node.members?.some(([id]) => id === taskId));
}

export function matching(nodes, text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (label) => words.every((word) => label.toLowerCase().includes(word));
  const found = words.length ? nodes.filter((node) => fits(node.label) || node.members?.some(([, label]) => fits(label))) : [];
  const exact = (node) => node.label.toLowerCase() === text.trim().toLowerCase();
  return found.sort((a, b) => exact(b) - exact(a) || a.x - b.x || a.y - b.y);
}
