// A plain layout for graphs too large for dagre. Tall ranks are folded into columns, and long graphs into bands.
import { GAP, NODE } from "./geometry.js";

const STEP = { x: NODE.width + GAP.x, y: NODE.height + GAP.y };
const LEAST_BAND_COLUMNS = 24;

export function inLayers({ nodes, edges }) {
  const parents = new Map(nodes.map((node) => [node, []]));
  const children = new Map(nodes.map((node) => [node, []]));
  for (const [source, target] of edges) {
    parents.get(target).push(source);
    children.get(source).push(target);
  }
  const columnRows = Math.ceil(Math.sqrt(nodes.length * 2.5));
  const columns = ordered(ranked(nodes, parents, children), parents).flatMap((rank) => chunks(rank, columnRows));
  const bandColumns = Math.max(LEAST_BAND_COLUMNS, columnRows);
  const places = new Map();
  let top = 0;
  for (const band of chunks(columns, bandColumns)) {
    const rows = Math.max(...band.map((column) => column.length));
    band.forEach((column, x) => {
      const first = top + (rows - column.length) / 2;
      column.forEach((node, y) => places.set(node, { x: x * STEP.x, y: (first + y) * STEP.y }));
    });
    top += rows + 1;
  }
  return {
    width: Math.min(columns.length, bandColumns) * STEP.x - GAP.x,
    height: (top - 1) * STEP.y - GAP.y,
    places: nodes.map((node) => places.get(node)),
    lanes: edges.map(() => []),
  };
}

// Each node comes in the rank after its last parent. A cycle is entered at its first node.
function ranked(nodes, parents, children) {
  const awaited = new Map(nodes.map((node) => [node, parents.get(node).length]));
  const ranks = [];
  let ready = nodes.filter((node) => !awaited.get(node));
  while (awaited.size) {
    const rank = ready.length ? ready : [awaited.keys().next().value];
    for (const node of rank) awaited.delete(node);
    ready = [];
    for (const child of rank.flatMap((node) => children.get(node))) {
      if (awaited.has(child) && !awaited.set(child, awaited.get(child) - 1).get(child)) ready.push(child);
    }
    ranks.push(rank);
  }
  return ranks;
}

// Each node goes near the middle of its parents, so that few edges cross.
function ordered(ranks, parents) {
  const heights = new Map();
  const meanHeight = (others) => others.reduce((sum, it) => sum + (heights.get(it) ?? 0.5), 0) / (others.length || 1);
  return ranks.map((rank) => {
    const wishes = new Map(rank.map((node) => [node, meanHeight(parents.get(node))]));
    const sorted = rank.toSorted((a, b) => wishes.get(a) - wishes.get(b) || a - b);
    sorted.forEach((node, index) => heights.set(node, (index + 0.5) / rank.length));
    return sorted;
  });
}

const chunks = (items, size) =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, index) => items.slice(index * size, (index + 1) * size));
