// One stream or feed, with the rows that it holds.
import { useEffect } from "preact/hooks";
import { count, exactName, words } from "../core/format.js";
import { html } from "../core/html.js";
import { useLag, useLineage } from "../core/live.js";
import { inLineage, inWorksheet, pageOf } from "../core/route.js";
import { targetsOf } from "../graph/walk.js";
import { Grid } from "../sql/grid.js";
import { useStatement } from "../sql/statement.js";
import { Awaited, Button, Card, Facts, LinkButton, Name, Notice, Outdated, Page } from "../ui/parts.js";
import { isBad, Status } from "../ui/status.js";
import { lagOf, pendingOf } from "./streams.js";

const PREVIEW_ROWS = 100;
const READERS_SHOWN = 5;

export const StreamPage = ({ name }) =>
  html`<${Follower} key=${name} kind="stream" name=${name}
    sql="SELECT * FROM ${exactName(name)} LIMIT ${PREVIEW_ROWS};" />`;

export function FeedPage({ name }) {
  const sql = `SELECT * FROM icewake.feed_poll('${name}', max_rows => ${PREVIEW_ROWS}, images => TRUE, ack => FALSE);`;
  return html`<${Follower} key=${name} kind="feed" name=${name} sql=${sql} />`;
}

// Anyone can put a name in a link, so `sql` runs only once the server has listed that name.
function Follower({ kind, name, sql }) {
  const live = useLag();
  const it = live.data?.[`${kind}s`].find((each) => each.name === name);
  if (!it) {
    const error = live.data ? { code: "not_found", message: `There is no ${kind} named ${name}.` } : live.error;
    return html`<${Page} parent="Streams" title=${name}><${Awaited} error=${error} /><//>`;
  }
  const actions = html`
    <${LinkButton} icon="lineage" href=${inLineage(kind, name)}>Lineage<//>
    <${LinkButton} icon="worksheet" href=${inWorksheet(sql)}>Query<//>
  `;
  const facts = {
    Lag: lagOf(it),
    "Pending commits": pendingOf(it),
    Source: it.table ? html`<${Name} name=${it.table} />` : it.tables,
    "Read by": html`<${Readers} id="${kind}:${name}" />`,
    Mode: it.mode && words(it.mode),
    Key: it.key,
    Watermark: it.watermark && html`<code>${it.watermark}</code>`,
    Comment: it.comment,
  };
  return html`
    <${Page} parent="Streams" title=${name} badge=${html`<${Status} status=${it.status} />`} actions=${actions} fills>
      <${Outdated} live=${live} />
      ${it.problem && html`<${Notice} tone="bad">${it.problem}<//>`}
      <div class="card padded in-a-row"><${Facts} facts=${facts} /></div>
      ${!isBad(it) && html`<${Preview} sql=${sql} version="${it.watermark} ${it.status}" />`}
    <//>
  `;
}

function Readers({ id }) {
  const { data } = useLineage();
  if (!data) return "…";
  const ids = new Set(targetsOf(id, data.edges));
  const readers = data.nodes.filter((node) => ids.has(node.id));
  const shown = readers
    .slice(0, READERS_SHOWN)
    .map(({ kind, name }) => html`<a href=${pageOf(kind, name) ?? inLineage(kind, name)}>${name}</a> `);
  return readers.length
    ? [shown, readers.length > READERS_SHOWN && `and ${readers.length - READERS_SHOWN} more`]
    : "No task";
}

// Reading a delta can be costly, so it is read again only on request, or when it is consumed or stops being empty.
function Preview({ sql, version }) {
  const { outcome, run } = useStatement();
  useEffect(() => void run(sql), [version]);
  const result = outcome?.result;
  const size =
    result && (result.rows.length < PREVIEW_ROWS ? count(result.rows.length, "row") : `The first ${PREVIEW_ROWS} rows`);
  const action = result?.columns.findIndex((name) => name.toUpperCase() === "METADATA$ACTION");
  const rowClass = (row) => ({ INSERT: "inserted", DELETE: "deleted" })[row[action]];
  const aside = html`${size && `${size} · looking consumes nothing`}<${Button} icon="retry" onClick=${() => run(sql)}>
    Refresh<//>`;
  return html`
    <${Card} title="Pending rows" class="shrinks" aside=${aside}>
      ${
        result
          ? html`<${Grid} label="Pending rows" result=${result} rowClass=${rowClass} none="No rows are pending." />`
          : html`<${Awaited} error=${outcome?.error} />`
      }
    <//>
  `;
}
