import { ahead, count, matches, number } from "../core/format.js";
import { html } from "../core/html.js";
import { useLag } from "../core/live.js";
import { inLineage, link } from "../core/route.js";
import { Action } from "../ui/actions.js";
import { Icon } from "../ui/icons.js";
import {
  Ago,
  Awaited,
  Empty,
  Facts,
  filterOf,
  Filters,
  LinkButton,
  Notice,
  Outdated,
  Page,
  Search,
} from "../ui/parts.js";
import { isBad, Status } from "../ui/status.js";
import { FIRST_SINK } from "./examples.js";
import { lagOf, pendingOf } from "./streams.js";

const FILTERS = { All: () => true, Failing: isBad, Paused: (sink) => sink.status === "paused" };

export function Sinks({ name, options }) {
  const live = useLag();
  const sinks = live.data?.sinks;
  const page = (content) =>
    html`<${Page} title=${name || "Sinks"} parent=${name && "Sinks"}><${Outdated} live=${live} />${content}<//>`;
  if (!sinks) return page(html`<${Awaited} error=${live.error} />`);
  if (name) {
    const sink = sinks.find((it) => it.name === name);
    return page(
      sink
        ? html`<${Sink} sink=${sink} />`
        : html`<${Awaited} error=${{ code: "not_found", message: `There is no sink named ${name}.` }} />`,
    );
  }
  if (!sinks.length) {
    return page(
      html`<${Empty} icon="sink" title="No sinks yet" sql=${FIRST_SINK}>
        A sink sends every change of some tables to a webhook, Kafka, NATS or files.<//>`,
    );
  }
  const found = sinks.filter((sink) => matches(options.q, sink.name, sink.kind, sink.target, sink.tables));
  const shown = found.filter(filterOf(FILTERS, options.show));
  return page(html`
    <div class="toolbar">
      <${Search} label="Search sinks" value=${options.q} />
      <${Filters} filters=${FILTERS} items=${found} chosen=${options.show} />
    </div>
    ${shown.map((sink) => html`<${Sink} key=${sink.name} sink=${sink} />`)}
    ${!shown.length && html`<p class="none">No sink matches.</p>`}
  `);
}

function Sink({ sink }) {
  const isPaused = sink.status === "paused";
  const call = (verb) => ({ sql: `SELECT icewake.sink_${verb}(?)`, params: [sink.name], unavailable: sink.denied });
  const facts = {
    Target: sink.target && html`<code>${sink.target}</code>`,
    Tables: sink.tables,
    Lag: lagOf(sink),
    "Pending commits": pendingOf(sink),
    Delivered: count(sink.delivered, "change"),
    "Last delivery": sink.delivered_at ? html`<${Ago} moment=${sink.delivered_at} />` : "Never",
    Comment: sink.comment,
  };
  const retry =
    sink.failures > 0 &&
    `Failures in a row: ${number(sink.failures)}.${isPaused ? "" : ` It tries again ${ahead(sink.retry_at)}.`}`;
  return html`
    <section class="card sink-card" aria-label="Sink ${sink.name}">
      <header>
        <h2><a class="with-mark" href=${link("sinks", sink.name)}><${Icon} name="sink" /><span class="name">
          ${sink.name}</span></a></h2>
        <${Status} status=${sink.status} />
        <span class="tag">${sink.kind}</span>
          ${sink.format !== "icewake" && html`<span class="tag">${sink.format}</span>`}
        <div class="aside">
          <${LinkButton} icon="lineage" href=${inLineage("sink", sink.name)}>Lineage<//>
          ${sink.failures > 0 && !isPaused && html`<${Action} icon="retry" ...${call("resume")}>Try now<//>`}
          <${Action} key="toggle" icon=${isPaused ? "power" : "pause"} ...${call(isPaused ? "resume" : "pause")}>
            ${isPaused ? "Resume" : "Pause"}<//>
        </div>
      </header>
      ${
        sink.problem &&
        html`<${Notice} tone=${isBad(sink) ? "bad" : "warn"}><p>${sink.problem}</p>
        <span class="muted" aria-live="off">${retry}</span><//>`
      }
      <div class="padded in-a-row"><${Facts} facts=${facts} /></div>
      ${sink.denied && html`<footer class="muted">You cannot pause or resume it. ${sink.denied}</footer>`}
    </section>
  `;
}
