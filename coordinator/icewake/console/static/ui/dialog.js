import { useLayoutEffect, useRef } from "preact/hooks";
import { html } from "../core/html.js";
import { Button } from "./parts.js";

// The browser keeps the focus inside it, closes it on Escape, and then gives the focus back.
export function Dialog({ title, onClose, confirm, onConfirm, children }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  const agree = () => {
    close();
    onConfirm();
  };
  return html`
    <dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
      <header><h2>${title}</h2><${Button} icon="close" label="Close" onClick=${close} /></header>
      <div class="dialog-body">${children}</div>
      ${
        confirm &&
        html`<footer><${Button} onClick=${close}>Back<//><${Button} primary onClick=${agree}>
        ${confirm}<//></footer>`
      }
    </dialog>
  `;
}
