// A graph to explore by mouse, touch or keyboard.
// A node is { id, kind, name, status, note }, and an edge { source, target, kind }. Those not in `lit`, if given, are dimmed.
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { html } from "../core/html.js";
import { Awaited, Button } from "../ui/parts.js";
import { useDrawing } from "./drawing.js";
import { boxOf, overlap } from "./geometry.js";
import { Scene, SELECTED_ID } from "./scene.js";
import { useViewport } from "./viewport.js";
import { neighbour } from "./walk.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_STEP = 1.3;
const PAN_PIXELS = 80;
const FAR_SCALE = 0.35;
const FEW_NODES = 60; // so few are drawn in full from any distance

export function Graph({ label, nodes, edges, selected, lit, onSelect, onOpen, wheelZooms, children }) {
  const frame = useRef();
  const drawing = useDrawing(nodes, edges);
  const viewport = useViewport(frame, wheelZooms);
  const { view, size } = viewport;
  const isReady = Boolean(drawing?.places && size.width);
  const place = drawing?.places?.get(selected);

  // A graph that grows under the user's eyes keeps its view.
  useLayoutEffect(() => void (isReady && viewport.fit(drawing)), [isReady]);
  useLayoutEffect(
    () => void (isReady && place && viewport.reveal(place, drawing)),
    [isReady, selected, place?.x, place?.y, size.width],
  );

  const bounds = widened(viewport.sight);
  const isFar = view.scale < FAR_SCALE && nodes.length > FEW_NODES;
  const scene = useMemo(
    () => isReady && html`<${Scene} ...${{ nodes, drawing, bounds, isFar, selected, lit }} />`,
    [isReady, nodes, drawing, ...Object.values(bounds), isFar, selected, lit],
  );

  function pick(event, act) {
    const point = isReady && viewport.clicked(event);
    if (!point) return;
    const spot = { left: point.x, right: point.x, top: point.y, bottom: point.y };
    act([...drawing.places].find(([, it]) => overlap(boxOf(it), spot))?.[0] ?? null);
  }

  const commands = {
    "+": () => viewport.zoom(ZOOM_STEP),
    "=": () => viewport.zoom(ZOOM_STEP),
    "-": () => viewport.zoom(1 / ZOOM_STEP),
    0: () => isReady && viewport.fit(drawing),
    Enter: () => selected && onOpen?.(selected),
    Escape: () => onSelect(null),
  };

  function onKeyDown(event) {
    const arrow = ARROWS[event.key];
    if (!isReady || event.ctrlKey || event.metaKey || event.altKey || !(arrow || commands[event.key])) return;
    event.preventDefault();
    if (!arrow) commands[event.key]();
    else if (event.shiftKey) viewport.pan(-arrow[0] * PAN_PIXELS, -arrow[1] * PAN_PIXELS);
    else onSelect(neighbour(drawing, selected, arrow) ?? selected);
  }

  return html`
    <div class="graph">
      <div
        class="graph-frame"
        ref=${frame}
        role="listbox"
        tabindex="0"
        aria-label=${label}
        aria-busy=${!isReady}
        aria-activedescendant=${place ? SELECTED_ID : null}
        onKeyDown=${onKeyDown}
        onClick=${(event) => pick(event, onSelect)}
        onDblClick=${(event) => pick(event, (id) => id && onOpen?.(id))}
        ...${viewport.handlers}
      >
        <div class="scene ${isFar ? "far" : ""}"
          style=${{ transform: `translate(${Math.round(view.x)}px, ${Math.round(view.y)}px) scale(${view.scale})` }}>
          ${scene}
        </div>
        ${!isReady && html`<${Awaited} error=${drawing?.error} />`}
      </div>
      ${children}
      <div class="graph-tools">
        <${Button} icon="minus" label="Zoom out" onClick=${commands["-"]} />
        <${Button} icon="plus" label="Zoom in" onClick=${commands["+"]} />
        <${Button} icon="fit" label="Fit to the window" onClick=${commands[0]} />
      </div>
    </div>
  `;
}

// Out to a coarse grid, so that most frames of a drag only move what is already drawn.
function widened({ left, top, right, bottom }) {
  const grid = 2 ** Math.ceil(Math.log2(Math.max(right - left, 1) / 4));
  const [down, up] = [Math.floor, Math.ceil].map((round) => (value) => round(value / grid) * grid);
  return { left: down(left), top: down(top), right: up(right), bottom: up(bottom) };
}
