// Asks the worker for a layout, and again only when the graph changes its shape.
import { useEffect, useMemo, useState } from "preact/hooks";
import { curve } from "./geometry.js";

const WORKER_URL = new URL("layout.js", import.meta.url).href;
const policy = globalThis.trustedTypes?.createPolicy("layout", { createScriptURL: () => WORKER_URL });
let idleWorker = null;

// Gives { width, height, places by id, edges with their curves }, or { error }, or null until the first has come.
export function useDrawing(nodes, edges) {
  const shape = useMemo(() => JSON.stringify([nodes.map((node) => node.id), edges]), [nodes, edges]);
  const [drawing, setDrawing] = useState(null);
  useEffect(() => {
    const numbers = new Map(nodes.map((node, index) => [node.id, index]));
    let worker = idleWorker ?? new Worker(policy?.createScriptURL("") ?? WORKER_URL, { type: "module" });
    idleWorker = null;
    worker.onerror = () => setDrawing({ error: { message: "The graph could not be laid out. Reload the page." } });
    worker.onmessage = ({ data }) => {
      [idleWorker, worker] = [worker, null];
      const places = new Map(nodes.map((node, index) => [node.id, data.places.get(index)]));
      const curves = edges.map((it, index) => ({
        ...it,
        ...curve(places.get(it.source), places.get(it.target), data.lanes[index]),
      }));
      setDrawing({ width: data.width, height: data.height, places, edges: curves });
    };
    worker.postMessage({
      size: nodes.length,
      edges: edges.map((it) => [numbers.get(it.source), numbers.get(it.target)]),
    });
    return () => worker?.terminate();
  }, [shape]);
  return drawing;
}
