// A text area with clear letters, over the same text in colour. So editing, undo and Tab are the browser's own.
import { useMemo } from "preact/hooks";
import { html } from "../core/html.js";
import { highlighted } from "./highlight.js";

// `fault` is the offset of an error, or null.
export function Editor({ input, sql, fault, onInput, onRun }) {
  const coloured = useMemo(() => highlighted(sql), [sql]);
  const numbers = sql.split("\n").map((_, index) => index + 1);
  function onKeyDown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    onRun();
  }
  return html`
    <div class="editor">
      <pre class="gutter" aria-hidden="true">${numbers.join("\n")}</pre>
      <div class="layers">
        ${fault !== null && html`<pre class="faults" aria-hidden="true">${sql.slice(0, fault)}<mark>${wordAt(sql, fault) || " "}</mark></pre>`}
        <pre aria-hidden="true">${coloured}${"\n"}</pre>
        <textarea
          ref=${input}
          aria-label="SQL"
          placeholder="SHOW TABLES"
          wrap="off"
          spellcheck=${false}
          autocapitalize="off"
          value=${sql}
          onInput=${(event) => onInput(event.target.value)}
          onKeyDown=${onKeyDown}
        />
      </div>
    </div>
  `;
}

export const wordAt = (sql, offset) => sql.slice(offset).match(/^(?:[\p{L}\d_$.]+|.?)/u)[0];

// The server counts lines and characters from 1, within the part that it was sent. JavaScript counts UTF-16 units.
export function offsetOf({ line, column }, sent) {
  const lines = sent.split("\n");
  const before = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
  return [...lines.slice(0, line - 1), before].join("\n").length;
}

export function placeOf(sql, offset) {
  const lines = sql.slice(0, offset).split("\n");
  return { line: lines.length, column: [...lines.at(-1)].length + 1 };
}
