// A worker, so that the page stays fluid while it places thousands of nodes.
// It takes { size, edges }, where nodes are numbers and an edge is a pair. It gives each node's place and each edge's lanes.
import { Graph, layout } from "../vendor/dagre-3.1.5/dagre.esm.js";
import { GAP, NODE } from "./geometry.js";
import { inLayers } from "./layers.js";

// Past these dagre takes many seconds, and its recursion may overflow the stack.
const DAGRE_MAX_NODES = 150;
const DAGRE_MAX_EDGES = 300;
const PART_GAP = { x: 96, y: 40 };
const LEAST_COLUMN_HEIGHT = 1000;

onmessage = ({ data: { size, edges } }) => {
  const parts = connectedParts(size, edges).sort((a, b) => b.nodes.length - a.nodes.length);
  const drawings = parts.map((part) => {
    const fitsDagre = part.nodes.length <= DAGRE_MAX_NODES && part.edges.length <= DAGRE_MAX_EDGES;
    return { part, ...(part.edges.length && fitsDagre ? byDagre(part) : inLayers(part)) };
  });
  const extent = pack(drawings);
  const places = new Map(drawings.flatMap((it) => it.part.nodes.map((node, index) => [node, it.places[index]])));
  const lanes = new Map(drawings.flatMap((it) => it.part.edges.map((edge, index) => [edge, it.lanes[index]])));
  postMessage({ ...extent, places, lanes: edges.map((edge) => lanes.get(edge)) });
};

function connectedParts(size, edges) {
  const touching = Array.from({ length: size }, () => []);
  for (const edge of edges) for (const end of edge) touching[end].push(edge);
  const seen = new Set();
  return touching.flatMap((_, first) => {
    if (seen.has(first)) return [];
    const nodes = new Set([first]);
    for (const node of nodes) {
      seen.add(node);
      for (const edge of touching[node]) nodes.add(edge[0]).add(edge[1]);
    }
    const sorted = [...nodes].sort((a, b) => a - b);
    return { nodes: sorted, edges: sorted.flatMap((node) => touching[node].filter(([source]) => source === node)) };
  });
}

function byDagre({ nodes, edges }) {
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: GAP.x, nodesep: GAP.y, edgesep: GAP.y });
  for (const node of nodes) graph.setNode(`${node}`, { ...NODE });
  for (const [source, target] of edges) graph.setEdge(`${source}`, `${target}`, {});
  layout(graph);
  const corner = ({ x, y }) => ({ x: Math.round(x - NODE.width / 2), y: Math.round(y - NODE.height / 2) });
  // An edge has a point in each gap between ranks, and one in each rank that it crosses.
  const crossings = ({ points }) => points.slice(1, -1).filter((_, index) => index % 2);
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    places: nodes.map((node) => corner(graph.node(`${node}`))),
    lanes: edges.map(([source, target]) => crossings(graph.edge(`${source}`, `${target}`)).map(corner)),
  };
}

// Moves the drawings into columns that together have about the shape of a screen.
function pack(drawings) {
  const area = drawings.reduce((sum, it) => sum + (it.width + PART_GAP.x) * (it.height + PART_GAP.y), 0);
  const columnHeight = Math.max(Math.sqrt(area / 1.6), LEAST_COLUMN_HEIGHT);
  const extent = { width: 0, height: 0 };
  let [x, y] = [0, 0];
  for (const drawing of drawings) {
    if (y && y + drawing.height > columnHeight) [x, y] = [extent.width + PART_GAP.x, 0];
    for (const place of [...drawing.places, ...drawing.lanes.flat()])
      Object.assign(place, { x: place.x + x, y: place.y + y });
    extent.width = Math.max(extent.width, x + drawing.width);
    extent.height = Math.max(extent.height, y + drawing.height);
    y += drawing.height + PART_GAP.y;
  }
  return extent;
}
