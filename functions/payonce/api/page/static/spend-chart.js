// A month's spend as a column for each day. Unknown costs have no height, so they are marked below the axis.

import { el, fill } from "./dom.js";
import { count, dollars, utcDay } from "./format.js";

const NOTHING = { jobs: 0, attempts: 0, stated_usd: 0, estimated_usd: 0, unknown: 0 };

export function chart(month, rows) {
  const byDay = new Map(rows.map((row) => [row.group.day, row]));
  const length = new Date(Date.UTC(month.slice(0, 4), month.slice(5), 0)).getUTCDate();
  const days = Array.from({ length }, (_, index) => {
    const day = `${month}-${`${index + 1}`.padStart(2, "0")}`;
    return { ...NOTHING, ...byDay.get(day), day };
  });
  const most = Math.max(...days.map((it) => Number(it.stated_usd) + Number(it.estimated_usd)));
  const top = roundUp(most);

  function bar(kind, usd) {
    const element = Number(usd) > 0 && el(`span.${kind}`);
    if (element) element.style.height = `${(100 * usd) / top}%`;
    return element;
  }

  const columns = days.map((day, index) =>
    el(
      "div.day",
      {},
      el("div.bars", {}, bar("estimated", day.estimated_usd), bar("stated", day.stated_usd)),
      el("span.mark", {}, day.unknown > 0 && el("span.key.unknown")),
      el("span.date", {}, index % 7 === 0 && index + 1),
    ),
  );
  const readout = el("p.readout", { "aria-hidden": "true" });
  // A slider over the columns gives arrow keys, touch and a screen reader one way to read each day.
  const slider = el("input", {
    type: "range",
    min: 0,
    max: length - 1,
    "aria-label": "Day",
    oninput: () => choose(slider.valueAsNumber),
    onpointermove({ offsetX, buttons }) {
      if (!buttons)
        choose(Math.max(0, Math.min(length - 1, Math.floor((offsetX / slider.clientWidth) * length))));
    },
  });

  function choose(index) {
    const { day, stated_usd: stated, estimated_usd: estimated, unknown, attempts } = days[index];
    const parts = [
      Number(stated) > 0 && ["stated", `${dollars(stated)} stated`],
      Number(estimated) > 0 && ["estimated", `${dollars(estimated)} estimated`],
      unknown > 0 && ["unknown", `${count(unknown, "attempt")} unknown`],
    ].filter(Boolean);
    if (parts.length === 0) parts.push([null, attempts ? "Nothing was charged" : "No attempts"]);
    slider.value = index;
    slider.setAttribute("aria-valuetext", `${utcDay(day)}: ${parts.map(([, text]) => text).join(", ")}`);
    columns.forEach((column, at) => column.classList.toggle("chosen", at === index));
    fill(
      readout,
      el("strong", {}, utcDay(day)),
      parts.map(([kind, text]) => el("span", {}, kind && el(`span.key.${kind}`), text)),
    );
  }

  choose(
    Math.max(
      0,
      days.findLastIndex((it) => it.attempts > 0),
    ),
  );
  const scale = (most > 0 ? [top, top / 2, 0] : []).map((usd) =>
    el("span", {}, dollars(usd).replace(/\.00$/, "")),
  );
  return el(
    "section.card",
    {},
    el("div.title", {}, el("h2", {}, "By day"), el("span.hint", {}, "Days are in UTC")),
    el(
      "div.chart",
      {},
      el("div.scale", { "aria-hidden": "true" }, scale),
      el("div.plot", {}, el("div.days", { "aria-hidden": "true" }, columns), slider),
    ),
    readout,
    byDay.has(null) &&
      el("p.hint", {}, "Spend from before each attempt was recorded is in the totals, but on no day."),
  );
}

/** The next round number whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value - 1e-9);
}
