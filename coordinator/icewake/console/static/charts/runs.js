// Runs as marks: the latest few of a task, its history, and the timeline of one graph run.
import { dateAndTime, duration } from "../core/format.js";
import { html } from "../core/html.js";
import { now } from "../core/live.js";
import { link } from "../core/route.js";
import { Name } from "../ui/parts.js";
import { lookOf, Mark } from "../ui/status.js";
import { Table } from "../ui/table.js";

const RECENT_RUNS = 10;

export const secondsOf = (run) => (run.started_at === null ? null : (run.completed_at ?? now()) - run.started_at);

// Newest on the right. A failure is taller.
export function Recent({ states }) {
  const label = `Latest runs, newest first: ${states.map((state) => lookOf(state).label).join(", ") || "none"}`;
  return html`
    <span class="recent" role="img" aria-label=${label} title=${label}>
      ${Array.from({ length: RECENT_RUNS - states.length }, () => html`<i class="unused" />`)}
      ${states.toReversed().map((state) => html`<i class=${lookOf(state).tone} />`)}
    </span>
  `;
}

// A bar for each run, as tall as it took long. The table of runs does the same for the keyboard.
export function History({ runs, chosen, onChoose }) {
  const longest = Math.max(...runs.map(secondsOf), 0.001);
  return html`
    <div class="history" aria-hidden="true">
      <p class="muted wide-only"><b>Latest runs, by duration</b>The longest took ${duration(longest)}</p>
      ${runs.toReversed().map(
        (run) => html`
          <div
            key=${run.id}
            class=${run.graph_run === chosen ? "chosen" : ""}
            title="${lookOf(run.state).label}, ${dateAndTime(run.created_at)}${run.started_at ? `, ${duration(secondsOf(run))}` : ""}"
            onClick=${() => onChoose(run.graph_run)}
          >
            <i class=${lookOf(run.state).tone} style=${{ height: `${(secondsOf(run) / longest) * 100}%` }} />
          </div>
        `,
      )}
    </div>
  `;
}

export function Gantt({ runs, current }) {
  const start = Math.min(...runs.map((run) => run.created_at));
  const span = Math.max(...runs.map((run) => (run.completed_at ?? now()) - start), 0.01);
  const bar = (kind, from, to) =>
    html`<i class=${kind} style=${{ left: `${((from - start) / span) * 100}%`, width: `${((to - from) / span) * 100}%` }} />`;

  function track(run) {
    const end = run.completed_at ?? now();
    if (run.started_at === null && run.error_message) {
      return html`<span class="muted" title=${run.error_message}>${run.error_message}</span>`;
    }
    return html`
      <div class="track" title=${run.error_message}>
        ${bar("wait", run.created_at, run.started_at ?? end)} ${run.started_at && bar(lookOf(run.state).tone, run.started_at, end)}
      </div>
    `;
  }

  const task = (run) => html`
    <a class="with-mark" href=${link("tasks", run.task, { run: run.graph_run })}>
      <${Mark} status=${run.state} /><${Name} name=${run.task} />
        ${run.attempt > 1 && html`<span class="tag">try ${run.attempt}</span>`}
    </a>
  `;
  const axis = html`<div class="axis">
    ${["0", duration(span / 2), duration(span)].map((it) => html`<span>${it}</span>`)}</div>`;
  const columns = [
    { title: "Task", width: "clamp(170px, 26vw, 400px)", cell: task },
    { title: axis, cell: track },
    {
      title: "Took",
      width: "104px",
      class: "right wide-only",
      cell: (run) => run.started_at && duration(secondsOf(run)),
    },
  ];
  const rowClass = (run) => (run.task === current ? "chosen" : "");
  return html`<${Table} label="Runs of the graph run" columns=${columns} rows=${runs} keyOf=${(run) => run.id}
    rowHeight=${34} rowClass=${rowClass} />`;
}
