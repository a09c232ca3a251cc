// Finding one's way in a graph.

// The node, all that feeds it, and all that it feeds.
export function lineOf(id, edges) {
  const reach = (from, to) => {
    const leaving = Map.groupBy(edges, (edge) => edge[from]);
    const found = new Set([id]);
    for (const node of found) for (const edge of leaving.get(node) ?? []) found.add(edge[to]);
    return found;
  };
  return new Set([...reach("source", "target"), ...reach("target", "source")]);
}

export const sourcesOf = (id, edges) => edges.filter((edge) => edge.target === id).map((edge) => edge.source);
export const targetsOf = (id, edges) => edges.filter((edge) => edge.source === id).map((edge) => edge.target);

// Where an arrow key leads. Left and right follow an edge if there is one.
export function neighbour({ places, edges }, id, [dx, dy]) {
  const here = places.get(id);
  if (!here) return [...places].sort(([, a], [, b]) => a.x - b.x || a.y - b.y)[0]?.[0];
  const joined = dx ? (dx > 0 ? targetsOf : sourcesOf)(id, edges) : [];
  const offset = (other) => ({ x: places.get(other).x - here.x, y: places.get(other).y - here.y });
  const isThatWay = (other) => offset(other).x * dx + offset(other).y * dy > 0;
  const cost = (other) => Math.abs(offset(other).x) * (dy ? 4 : 1) + Math.abs(offset(other).y);
  return (joined.length ? joined : [...places.keys()].filter(isThatWay)).sort((a, b) => cost(a) - cost(b))[0];
}
