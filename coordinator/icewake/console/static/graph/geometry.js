export const NODE = { width: 176, height: 52 };
export const GAP = { x: 40, y: 18 };

export const centreOf = ({ x, y }) => ({ x: x + NODE.width / 2, y: y + NODE.height / 2 });

export const boxOf = ({ x, y }) => ({ left: x, top: y, right: x + NODE.width, bottom: y + NODE.height });

export const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// A curve between two places, along the lanes that the layout kept free between them. Its head ends in an arrow.
export function curve(from, to, lanes) {
  const way = to.x > from.x ? 1 : -1;
  const half = (way * NODE.width) / 2;
  const stops = [from, ...lanes, to].map(centreOf);
  let line = `M${stops[0].x + half} ${stops[0].y}`;
  for (let index = 1; index < stops.length; index++) {
    const [last, next] = [stops[index - 1], stops[index]];
    const isEnd = index === stops.length - 1;
    const entry = next.x - half - (isEnd ? way * 6 : 0);
    const middle = (last.x + half + entry) / 2;
    line += `C${middle} ${last.y} ${middle} ${next.y} ${entry} ${next.y}${isEnd ? "" : `H${next.x + half}`}`;
  }
  const [xs, ys] = [stops.map((it) => it.x), stops.map((it) => it.y)];
  return {
    line,
    head: `M${xs.at(-1) - half} ${ys.at(-1)}l${-7 * way} -4v8z`,
    box: { left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys) - 4, bottom: Math.max(...ys) + 4 },
  };
}
