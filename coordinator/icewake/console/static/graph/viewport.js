// Pan and zoom. A view is { x, y, scale }: where the graph's origin is on the screen, and how large it is drawn.
import { useEffect, useRef, useState } from "preact/hooks";
import { useSize } from "../core/size.js";
import { boxOf, centreOf } from "./geometry.js";

const MARGIN = 28;
const SCALES = { least: 0.01, readable: 0.6, close: 0.9, most: 2 };
const DRAG_PIXELS = 4;

export function useViewport(frame, wheelZooms) {
  const size = useSize(frame);
  const [view, setView] = useState({ x: 0, y: 0, scale: 1 });
  const gesture = useRef({ pointers: new Map(), travelled: 0 }).current;

  const pan = (dx, dy) => setView((old) => ({ ...old, x: old.x + dx, y: old.y + dy }));
  const zoom = (factor, at = { x: size.width / 2, y: size.height / 2 }) =>
    setView((old) => {
      const scale = Math.min(Math.max(old.scale * factor, SCALES.least), SCALES.most);
      return { scale, x: at.x - ((at.x - old.x) * scale) / old.scale, y: at.y - ((at.y - old.y) * scale) / old.scale };
    });
  const centred = ({ x, y }, scale) => ({ scale, x: size.width / 2 - x * scale, y: size.height / 2 - y * scale });

  function fit({ width, height }) {
    const scale = Math.min((size.width - 2 * MARGIN) / width, (size.height - 2 * MARGIN) / height, 1);
    setView(centred({ x: width / 2, y: height / 2 }, Math.max(scale, SCALES.least)));
  }

  // It moves only if the node cannot be read where it is.
  const reveal = (place, drawing) =>
    setView((old) => {
      const [box, sight] = [boxOf(place), sightOf(old, size)];
      const isInside =
        box.left >= sight.left && box.right <= sight.right && box.top >= sight.top && box.bottom <= sight.bottom;
      const isReadable = old.scale >= SCALES.readable;
      if (isReadable && isInside) return old;
      const scale = isReadable ? old.scale : SCALES.close;
      // As near the middle as leaves no room empty beyond the graph's edge.
      const within = (at, extent, room) => {
        const half = Math.min((room / 2 - MARGIN) / scale, extent / 2);
        return Math.min(Math.max(at, half), extent - half);
      };
      const { x, y } = centreOf(place);
      return centred({ x: within(x, drawing.width, size.width), y: within(y, drawing.height, size.height) }, scale);
    });

  function pointOf(event) {
    const { left, top } = frame.current.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  useEffect(() => {
    function onWheel(event) {
      if (!wheelZooms && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 20 : 1) * (event.ctrlKey ? 4 : 1); // a pinch comes with Ctrl
      zoom(Math.exp(-Math.min(Math.max(pixels, -150), 150) / 500), pointOf(event));
    }
    const element = frame.current;
    element.addEventListener("wheel", onWheel, { passive: false });
    return () => element.removeEventListener("wheel", onWheel);
  }, []);

  const release = (event) => gesture.pointers.delete(event.pointerId);
  const handlers = {
    onPointerDown(event) {
      if (event.button) return;
      gesture.travelled = 0;
      gesture.pointers.set(event.pointerId, pointOf(event));
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onPointerMove(event) {
      const from = gesture.pointers.get(event.pointerId);
      if (!from) return;
      const to = pointOf(event);
      const other = [...gesture.pointers.values()].find((it) => it !== from);
      gesture.pointers.set(event.pointerId, to);
      gesture.travelled += distance(from, to);
      if (other) zoom(distance(to, other) / (distance(from, other) || 1), other);
      else pan(to.x - from.x, to.y - from.y);
    },
    onPointerUp: release,
    onPointerCancel: release,
  };

  // The point of the graph that was clicked, or null if the click only ended a drag.
  function clicked(event) {
    const { x, y } = pointOf(event);
    return gesture.travelled > DRAG_PIXELS ? null : { x: (x - view.x) / view.scale, y: (y - view.y) / view.scale };
  }

  return { view, size, sight: sightOf(view, size), pan, zoom, fit, reveal, handlers, clicked };
}

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

const sightOf = ({ x, y, scale }, { width, height }) => ({
  left: -x / scale,
  top: -y / scale,
  right: (width - x) / scale,
  bottom: (height - y) / scale,
});
