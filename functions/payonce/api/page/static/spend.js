// A month's spend: its totals and caps, a chart by day, and a report that can be saved as CSV.

import { address, card, el, empty, heading, icon, refill } from "./dom.js";
import { count, dollars, ownerName, percent, utcMonth } from "./format.js";
import { keepFresh } from "./refresh.js";
import { chart } from "./spend-chart.js";
import { amount, reportCard } from "./spend-report.js";

export async function spendView(session, { query, signal }) {
  const thisMonth = new Date().toISOString().slice(0, 7);
  const asked = /^2\d{3}-(0[1-9]|1[0-2])$/.test(query.get("month")) ? query.get("month") : null;
  const [top, months] = [el("div.part"), el("nav.months", { "aria-label": "Month" })];
  let [month, by] = [asked, query.get("by") ?? (session.role === "admin" ? "owner" : "provider")];
  const report = reportCard(session, by, signal, (chosen) => {
    by = chosen;
    history.replaceState(null, "", address("spend", { month: asked, by }));
    drawMonths();
  });

  function drawMonths() {
    function link(step, picture) {
      const date = new Date(`${month}-01`);
      date.setUTCMonth(date.getUTCMonth() + step);
      const other = date.toISOString().slice(0, 7);
      if (other > thisMonth) return el("span.button", { "aria-hidden": "true" }, icon(picture));
      return el(
        "a.button",
        { href: address("spend", { month: other, by }), "aria-label": utcMonth(other) },
        icon(picture),
      );
    }
    refill(months, [month, by], () => [link(-1, "back"), el("strong", {}, utcMonth(month)), link(1, "next")]);
  }

  let seen = null;
  async function load() {
    const days = await session.api.spend({ month: asked, by: ["day"], sent_only: true }, { signal });
    month = days.month;
    drawMonths();
    const isEmpty = days.rows.length === 0;
    report.element.hidden = isEmpty;
    refill(top, days, () => [
      isEmpty
        ? empty("done", `Nothing was spent in ${utcMonth(month)}`)
        : [totals(days.total), chart(month, days.rows)],
      days.caps.length > 0 && card("Monthly caps", days.caps.map(cap)),
    ]);
    // Reading a month is not free, so the report is read again only when the days have changed.
    if (seen !== JSON.stringify(days) && (await report.load(month))) seen = JSON.stringify(days);
  }

  await load();
  keepFresh(30, signal, load);
  return [el("div.title", {}, heading("Spend"), months), top, report.element];
}

function totals(sum) {
  const total = (kind, name, value, hint) =>
    el(
      "div.card",
      {},
      el("dt", {}, kind && el(`span.key.${kind}`), name),
      el("dd", {}, value),
      el("dd.hint", {}, hint),
    );
  return el(
    "dl.totals",
    {},
    total("stated", "Stated", amount(sum, "stated_usd"), "By providers"),
    total("estimated", "Estimated", amount(sum, "estimated_usd"), "Sent, and not stated"),
    total("unknown", "Unknown", sum.unknown ? count(sum.unknown, "attempt") : "None", "In neither sum"),
    total(null, "Jobs", sum.jobs.toLocaleString(), count(sum.attempts, "attempt")),
  );
}

function cap({ owner, name, limit, used, near }) {
  const shown = (value) => (name.startsWith("usd") ? dollars(value) : Number(value).toLocaleString());
  const share = Number(limit) > 0 ? used / limit : 1;
  const words = `${shown(used)} of ${shown(limit)}${name.startsWith("usd") ? ", estimates and queued jobs included" : " attempts"}`;
  return el(
    near ? "div.progress.near" : "div.progress",
    {},
    el(
      "div.title",
      {},
      el(
        "span",
        {},
        el("strong", {}, owner === null ? "The deployment" : ownerName(owner)),
        " ",
        el("span.hint", {}, words),
      ),
      el(near ? "span.badge.warn" : "span.hint", {}, `${percent(share)} used`),
    ),
    el("progress", { value: Math.min(1, share), "aria-hidden": "true" }),
  );
}
