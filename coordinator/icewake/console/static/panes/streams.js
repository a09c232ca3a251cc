// Streams, and the feeds, which are their like for many tables.
import { age, matches, number } from "../core/format.js";
import { html } from "../core/html.js";
import { useLag } from "../core/live.js";
import { pageOf } from "../core/route.js";
import { Icon } from "../ui/icons.js";
import { Awaited, Empty, filterOf, Filters, Name, Outdated, Page, Search } from "../ui/parts.js";
import { isBad, Mark, Status } from "../ui/status.js";
import { Table } from "../ui/table.js";
import { FIRST_STREAM } from "./examples.js";

const FILTERS = { All: () => true, Pending: (it) => it.status === "behind", Broken: isBad };

export const lagOf = ({ lag_seconds: seconds }) => (seconds === null ? "Unknown" : seconds ? age(seconds) : "None");
export const pendingOf = ({ pending_snapshots: commits }) => (commits === null ? "Unknown" : number(commits));

function columnsFor(longest) {
  const name = (it) => html`
    <a class="with-mark" href=${pageOf(it.kind, it.name)}>
      <${Icon} name=${it.kind} /><${Name} name=${it.name} />${it.kind === "feed" && html`<span class="tag">feed</span>`}
    </a>
  `;
  const meter = (it) =>
    it.lag_seconds > 0 &&
    html`<span class="meter"><i style=${{ width: `${(it.lag_seconds / longest) * 100}%` }} /></span>`;
  return [
    { title: "Stream", cell: name },
    { title: "State", width: "130px", class: "wide-only", cell: (it) => html`<${Status} status=${it.status} />` },
    { title: "State", width: "56px", class: "narrow-only", cell: (it) => html`<${Mark} status=${it.status} />` },
    {
      title: "Source",
      width: "22%",
      class: "wide-only",
      cell: (it) => (it.table ? html`<${Name} name=${it.table} />` : it.tables),
    },
    { title: "Pending commits", width: "140px", class: "right wide-only", cell: pendingOf },
    { title: "Lag", width: "108px", class: "right", cell: lagOf },
    { title: "", width: "14%", class: "widest-only", cell: meter },
  ];
}

export function Streams({ options }) {
  const live = useLag();
  if (!live.data) return html`<${Page} title="Streams"><${Awaited} error=${live.error} /><//>`;
  const all = ["stream", "feed"].flatMap((kind) => live.data[`${kind}s`].map((it) => ({ ...it, kind })));
  if (!all.length) {
    return html`
      <${Page} title="Streams">
        <${Empty} icon="stream" title="No streams yet" sql=${FIRST_STREAM}>
          A stream holds the rows of a table that have changed since it was last consumed.<//>
      <//>
    `;
  }
  const found = all.filter((it) => matches(options.q, it.name, it.table ?? it.tables));
  const columns = columnsFor(Math.max(...all.map((it) => it.lag_seconds)));
  return html`
    <${Page} title="Streams" fills>
      <${Outdated} live=${live} />
      <div class="toolbar">
        <${Search} label="Search streams" value=${options.q} />
        <${Filters} filters=${FILTERS} items=${found} chosen=${options.show} />
      </div>
      <div class="card shrinks">
        <${Table} label="Streams" columns=${columns} rows=${found.filter(filterOf(FILTERS, options.show))}
          keyOf=${(it) => it.kind + it.name} none="No stream matches." />
      </div>
    <//>
  `;
}
