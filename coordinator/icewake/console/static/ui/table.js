// A table of any length. Rows have one height, so only those in sight need to exist.
import { useRef, useState } from "preact/hooks";
import { html } from "../core/html.js";
import { useSize } from "../core/size.js";

const SPARE_ROWS = 12;

// A column is { title, cell(row, index), width, class }. Those of class "wide-only" go in a narrow window.
export function Table({ label, columns, rows, keyOf = (_, index) => index, rowHeight = 40, rowClass, minWidth, none }) {
  const scroller = useRef();
  const { height } = useSize(scroller);
  const [topRow, setTopRow] = useState(0);
  const inSight = Math.ceil(Math.max(height, 400) / rowHeight);
  const first = Math.max(Math.min(topRow, rows.length - inSight) - SPARE_ROWS, 0);
  const end = Math.min(first + inSight + 2 * SPARE_ROWS, rows.length);
  const gap = (key, size) =>
    size > 0 && html`<tr key=${key} aria-hidden="true" style=${{ height: `${size * rowHeight}px` }} />`;
  return html`
    <div class="table" ref=${scroller} onScroll=${(event) => setTopRow(Math.floor(event.target.scrollTop / rowHeight))}>
      <table aria-label=${label} aria-rowcount=${rows.length + 1} style=${{ "--row": `${rowHeight}px`, minWidth }}
        onKeyDown=${moveFocus}>
        <thead>
          <tr>${columns.map(
            (it) => html`<th scope="col" class=${it.class} style=${{ width: it.width }}>
            ${it.title}</th>`,
          )}</tr>
        </thead>
        <tbody>
          ${gap("above", first)}
          ${rows.slice(first, end).map(
            (row, offset) => html`
              <tr key=${keyOf(row, first + offset)} class=${rowClass?.(row)} aria-rowindex=${first + offset + 2}>
                ${columns.map((it) => html`<td class=${it.class}>${it.cell(row, first + offset)}</td>`)}
              </tr>
            `,
          )}
          ${gap("below", rows.length - end)}
        </tbody>
      </table>
      ${rows.length === 0 && html`<p class="none">${none}</p>`}
    </div>
  `;
}

function moveFocus(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const control = side && event.target.closest("tr")?.[side]?.querySelector("a, button");
  if (!control) return;
  event.preventDefault();
  control.focus();
}
