import { useEffect } from "preact/hooks";
import { html } from "../core/html.js";
import { link } from "../core/route.js";
import { Dialog } from "../ui/dialog.js";
import { Facts } from "../ui/parts.js";

export function useShortcuts(panes, showHelp) {
  useEffect(() => {
    let previous;
    function onKey(event) {
      if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, dialog")) return;
      const pane = previous === "g" && panes.find((it) => it.key === event.key);
      previous = event.key;
      if (pane) location.hash = link(pane.id);
      else if (event.key === "?") showHelp();
      else if (event.key === "/") document.querySelector("input[type=search]")?.focus();
      else return;
      event.preventDefault();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}

const keys = (...names) => names.map((name) => html`<kbd>${name}</kbd> `);

export function Shortcuts({ panes, onClose }) {
  const facts = {
    ...Object.fromEntries(panes.map((pane) => [pane.title, keys("g", pane.key)])),
    Search: keys("/"),
    "Move in a table or graph": keys("←", "↑", "↓", "→"),
    "Pan a graph": keys("Shift", "arrows"),
    "Zoom, or fit": keys("+", "−", "0"),
    "Open the selection": keys("Enter"),
    "Run SQL": keys("Ctrl", "Enter"),
  };
  return html`<${Dialog} title="Keyboard shortcuts" onClose=${onClose}><${Facts} facts=${facts} /><//>`;
}
