// Every task, graph by graph.
import { useMemo } from "preact/hooks";
import { Recent } from "../charts/runs.js";
import { ahead, count, duration, matches, splitName } from "../core/format.js";
import { html } from "../core/html.js";
import { useOverview } from "../core/live.js";
import { link } from "../core/route.js";
import { Icon } from "../ui/icons.js";
import { Ago, Awaited, Empty, filterOf, Filters, Name, Page, Search } from "../ui/parts.js";
import { hasFailed, Status } from "../ui/status.js";
import { Table } from "../ui/table.js";
import { FIRST_PIPELINE } from "./examples.js";

const FILTERS = {
  All: () => true,
  Graphs: (task) => task.root === task.name,
  Running: (task) => task.status === "running" || task.status === "queued",
  Failed: hasFailed,
  Suspended: (task) => !task.is_started,
};

export function startOf(task) {
  if (task.is_finalizer) return "When its graph ends";
  if (task.after.length > 2) return `After ${count(task.after.length, "task")}`;
  if (task.after.length) return `After ${task.after.map((name) => splitName(name).last).join(", ")}`;
  if (task.schedule)
    return /^USING/i.test(task.schedule)
      ? task.schedule.replace(/^USING\s+CRON/i, "Cron")
      : `Every ${task.schedule.toLowerCase()}`;
  return task.is_triggered ? "On new data" : "By hand";
}

const nameCell = (task) => html`
  <a class="with-mark ${task.isNested ? "nested" : ""}" href=${link("tasks", task.name)}>
    <${Icon} name=${task.isNested ? "below" : "task"} /><${Name} name=${task.name} />
    ${task.graphSize > 1 && html`<span class="tag wide-only">${count(task.graphSize, "task")}</span>`}
  </a>
`;
const statusCell = (task) =>
  html`<${Status} status=${task.status} />
    ${!task.is_started && task.status === "failed" && html`<span class="muted"> suspended</span>`}`;

const COLUMNS = [
  { title: "Task", cell: nameCell },
  { title: "State", width: "clamp(130px, 15vw, 180px)", cell: statusCell },
  { title: "Starts", width: "20%", class: "wide-only muted", cell: startOf },
  {
    title: "Latest runs",
    width: "116px",
    class: "wide-only",
    cell: (task) => html`<${Recent} states=${task.recent} />`,
  },
  {
    title: "Last run",
    width: "110px",
    class: "right wide-only",
    cell: ({ last }) => last && html`<${Ago} moment=${last.ended_at} />`,
  },
  {
    title: "Took",
    width: "100px",
    class: "right widest-only muted",
    cell: ({ last }) => last?.seconds && duration(last.seconds),
  },
  {
    title: "Next run",
    width: "100px",
    class: "right widest-only muted",
    cell: (task) => task.next_at && ahead(task.next_at),
  },
];

export function Tasks({ options }) {
  const { data, error } = useOverview();
  const tasks = useMemo(() => data && byGraph(data.tasks), [data]);
  if (!data) return html`<${Page} title="Tasks"><${Awaited} error=${error} /><//>`;
  if (!tasks.length) {
    return html`
      <${Page} title="Tasks">
        <${Empty} icon="task" title="No tasks yet" sql=${FIRST_PIPELINE}>
          A task runs SQL on a schedule, on new data, or after other tasks.<//>
      <//>
    `;
  }
  const found = tasks.filter((task) => matches(options.q, task.name));
  const shown = found.filter(filterOf(FILTERS, options.show));
  const names = new Set(shown.map((task) => task.name));
  const rows = shown.map((task) => ({ ...task, isNested: task.root !== task.name && names.has(task.root) }));
  return html`
    <${Page} title="Tasks" fills>
      <div class="toolbar">
        <${Search} label="Search tasks" value=${options.q} />
        <${Filters} filters=${FILTERS} items=${found} chosen=${options.show} />
      </div>
      <div class="card shrinks">
        <${Table} label="Tasks" columns=${COLUMNS} rows=${rows} keyOf=${(task) => task.name} none="No task matches." />
      </div>
    <//>
  `;
}

// Each root, then the tasks below it, nearest first, and then its finalizer.
function byGraph(tasks) {
  const children = Map.groupBy(
    tasks.flatMap((task) => task.after.map((parent) => ({ parent, task }))),
    ({ parent }) => parent,
  );
  const graphs = Map.groupBy(tasks, (task) => task.root);
  return tasks.filter(FILTERS.Graphs).flatMap((root) => {
    const members = new Set([root]);
    for (const member of members) {
      for (const { task } of children.get(member.name) ?? []) if (task.root === root.name) members.add(task);
    }
    for (const task of graphs.get(root.name)) members.add(task);
    return [...members].map((task) => (task === root ? { ...task, graphSize: members.size } : task));
  });
}
