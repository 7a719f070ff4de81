// The server's drawing as nodes with places in pixels.

export const NODE_HEIGHT = 28;
const [CLOSEST_ROWS, WIDEST_ROWS] = [38, 76];
const GUTTER = 26;

export function model({ nodes: rows, x, y, parents, path, routes, layers }) {
  const lengths = rows.map(([, label]) => label.length).sort((a, b) => a - b);
  const nodeWidth = Math.min(Math.max(lengths[Math.max(Math.floor(lengths.length * 0.9), Math.min(lengths.length, 60) - 1)] * 7 + 46, 120), 280);
  const column = nodeWidth + GUTTER;
  // A large, flat graph gets more room between its rows, where the frame has room to spare.
  const [across, down] = [x, y].map((places) => places.reduce((most, at) => Math.max(most, at), 0) + 1);
  const row = rows.length > 100 ? Math.min(Math.max((across * column) / down / 2.8, CLOSEST_ROWS), WIDEST_ROWS) : CLOSEST_ROWS;
  const nodes = rows.map(([id, label, state, detail, members], at) => ({
    id, label, state, detail, members, key: id ?? `group ${label}`, x: x[at] * column, y: y[at] * row, children: [], routes: new Map(), onPath: false,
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
    nodes, nodeWidth,
    pathEdges: steps.slice(1).map((node, at) => [steps[at], node]).filter(([from, to]) => from && to && from !== to),
    layers: layers.map(([level, first, count]) => ({ level, count, x: first * column })),
    size: { width: furthest("x") + nodeWidth, height: Math.max(furthest("y"), ...routes.map(([, , bends]) => Math.max(...bends.map(([, y]) => y * row)))) + NODE_HEIGHT },
  };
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
