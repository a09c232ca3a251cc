// The rows of a result. A row's number opens it in full.
import { useMemo, useState } from "preact/hooks";
import { html } from "../core/html.js";
import { Dialog } from "../ui/dialog.js";
import { Table } from "../ui/table.js";

const MAX_COLUMNS = 100;
const MAX_CELL_CHARACTERS = 200;
const WIDTH = { least: 8, most: 48, padding: 4, sampledRows: 100 };
const NUMERIC = /^(BIGINT|INT|NUMBER|DECIMAL|DOUBLE|FLOAT|REAL)/;

const textOf = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));
const NULL = html`<i class="muted">NULL</i>`;

function brief(value) {
  const text = textOf(value);
  return text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}…` : text;
}

export function Grid({ label, result, rowClass, none = "No rows." }) {
  const [opened, setOpened] = useState(null);
  const columns = useMemo(() => columnsOf(result, setOpened), [result]);
  const minWidth = `calc(${columns.map((column) => column.width).join(" + ")})`;
  const hidden = result.columns.length - MAX_COLUMNS;
  const rest = {
    title: hidden > 0 && `${hidden} more columns: open a row`,
    cell: () => null,
    width: hidden > 0 ? "32ch" : null,
  };
  return html`
    <div class="grid">
      <${Table} ...${{ label, minWidth, rowClass, none }} columns=${[...columns, rest]} rows=${result.rows}
        rowHeight=${30} />
      ${opened !== null && html`<${Row} result=${result} index=${opened} onClose=${() => setOpened(null)} />`}
    </div>
  `;
}

function columnsOf({ columns, types, rows }, open) {
  const sample = rows.slice(0, WIDTH.sampledRows);
  const numbers = {
    title: "#",
    width: "7ch",
    class: "row-number",
    cell: (_, index) =>
      html`<button type="button" aria-label="Open row ${index + 1}" onClick=${() => open(index)}>${index + 1}</button>`,
  };
  const values = columns.slice(0, MAX_COLUMNS).map((name, place) => {
    const isNumeric = NUMERIC.test(types[place]);
    // A number is never cut short, so all its rows are measured.
    const lengths = (isNumeric ? rows : sample).map((row) => brief(row[place]).length);
    const longest = Math.max(WIDTH.least, name.length, types[place].length, ...lengths);
    return {
      title: html`<span title=${name}>${name}</span><small title=${types[place]}>${types[place]}</small>`,
      width: `${Math.min(longest, WIDTH.most) + WIDTH.padding}ch`,
      class: isNumeric ? "right" : "",
      cell: (row) => (row[place] === null ? NULL : brief(row[place])),
    };
  });
  return [numbers, ...values];
}

const Row = ({ result, index, onClose }) => html`
  <${Dialog} title="Row ${index + 1}" onClose=${onClose}>
    <dl class="facts row-values">
      ${result.rows[index].map(
        (value, place) =>
          html`<div><dt>${result.columns[place]}</dt><dd>${value === null ? NULL : textOf(value, 2)}</dd></div>`,
      )}
    </dl>
  <//>
`;
