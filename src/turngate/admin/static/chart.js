// Records over time, with ticks on both axes.

import { html } from "./view.js";
import { day, duration, hour, number } from "./words.js";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const TICK_STEPS = [10, 15, 30, 60, 180, 360, 720, 1440, 2880, 10080, 20160].map((minutes) => minutes * MINUTE);
const MAX_TICKS = 5;
const MAX_CUT = 3;

// A round top whose half is a whole number.
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(1, most)));
  return [1, 2, 3, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= most && top % 2 === 0);
}

// On round times of the reader's own clock.
function ticks(from, until) {
  const step = TICK_STEPS.find((one) => (until - from) / one <= MAX_TICKS) ?? Math.ceil((until - from) / MAX_TICKS / DAY) * DAY;
  const moment = new Date(from);
  moment.setHours(0, 0, 0, 0);
  const found = [];
  for (; moment < until; moment.setMinutes(moment.getMinutes() + step / MINUTE)) {
    if (moment >= from) found.push(moment.getTime());
  }
  return found.map((time) => ({ time, label: new Date(time).getHours() || new Date(time).getMinutes() ? hour(time) : day(time) }));
}

// A retry storm would flatten everything else, so a few bars that dwarf the rest are cut, and carry their number.
function tallestInScale(heights) {
  const sorted = heights.filter(Boolean).sort((a, b) => b - a);
  const giants = sorted.slice(0, MAX_CUT).findIndex((height, at) => height > 10 * sorted[at + 1] && sorted.length > 2 * (at + 2));
  return giants < 0 ? (sorted[0] ?? 0) : 1.5 * sorted[giants + 1];
}

export function Chart({ timeline: { spans, step_seconds: seconds }, marks = [] }) {
  const heights = spans.map((span) => span.refused + span.passed);
  const [most, top] = [Math.max(...heights), ceiling(tallestInScale(heights))];
  const from = Date.parse(spans[0].start);
  const until = from + spans.length * seconds * 1000;
  const left = (time) => ({ left: `${(100 * (time - from)) / (until - from)}%` });
  const part = (kind, at) => spans[at][kind] > 0 &&
    html`<span data-tone=${kind} style=${{ height: `${(100 * spans[at][kind]) / Math.max(top, heights[at])}%` }} />`;
  const told = ({ start, refused, passed, requests }) =>
    `${day(start)}, ${hour(start)}: ${number(refused)} rejected or refused, ${number(passed)} forwarded${requests ? `, of ${number(requests)} requests` : ""}`;
  return html`
    <div class="chart" role="img" aria-label="Records over time, at most ${number(most)} in ${duration(seconds)}">
      <div class="scale">${[top, top / 2, 0].map((value) => html`<span>${number(value)}</span>`)}</div>
      <div class="bars">
        ${spans.map((span, at) => html`<div key=${span.start} title=${told(span)} class=${heights[at] > top ? "cut" : null}>
          ${most > top && at === heights.indexOf(most) && html`<em>↑ ${number(most)}</em>`}${part("passed", at)}${part("refused", at)}
        </div>`)}
        ${marks.filter(({ time }) => time >= from).map(({ time, label }) => html`
          <i class="mark ${time > (from + until) / 2 ? "late" : ""}" style=${left(time)}>${label}</i>`)}
      </div>
      <div class="ticks">${ticks(from, until).map(({ time, label }) => html`<span key=${time} style=${left(time)}>${label}</span>`)}</div>
    </div>
    <div class="toolbar legend">
      <span class="key" data-tone="refused">rejected or refused</span><span class="key" data-tone="passed">forwarded</span>
      <span class="grow" /><span>Each bar is ${duration(seconds)}</span>
    </div>`;
}
