// Runs over time, as stacked bars. Failures are hatched and lie at the foot, where one among many still shows.
import { count, dateAndTime, number, timeOfDay } from "../core/format.js";
import { html } from "../core/html.js";

export const total = (counts) => counts.reduce((sum, it) => sum + it, 0);

export function ActivityChart({ activity: { start, step, succeeded, failed } }) {
  const most = niceCeiling(Math.max(...succeeded.map((it, index) => it + failed[index])));
  const part = (tone, runs) => runs > 0 && html`<i class=${tone} style=${{ height: `${(runs / most) * 100}%` }} />`;
  const label = `${count(total(succeeded), "run")} succeeded and ${number(total(failed))} failed since ${dateAndTime(start)}`;
  return html`
    <div class="activity" role="img" aria-label=${label}>
      <div class="scale">${[most, most / 2, 0].map((it) => html`<span>${number(it)}</span>`)}</div>
      <div class="bars">
        ${succeeded.map(
          (runs, index) => html`
            <div title="${dateAndTime(start + index * step)}: ${number(runs)} succeeded, ${number(failed[index])} failed">
              ${part("good", runs)}${part("bad", failed[index])}
            </div>
          `,
        )}
      </div>
      <div class="axis">${[0, 0.25, 0.5, 0.75, 1].map(
        (it) => html`<span>
        ${timeOfDay(start + it * step * succeeded.length)}</span>`,
      )}</div>
    </div>
  `;
}

// Even, so that the line halfway up is at a whole number.
function niceCeiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 8, 10].map((it) => it * unit).find((it) => it >= value);
}
