// The sheets that have been run. A sheet has a batch for each of its presets.

import { el, empty, heading, icon, refill } from "./dom.js";
import { count } from "./format.js";
import { keepFresh } from "./refresh.js";

/** A batch's name is its sheet's path, which may be long, so the folder is kept apart. */
export function sheetName({ name }) {
  const [, folder = "", file] = /^(.*[\\/])?(.+)$/s.exec(name);
  return { folder, file };
}

export const presetTitles = (session, batches) => batches.map((batch) => session.titleOf(batch)).join(", ");

export async function batchListView(session, { signal }) {
  const list = el("div.stack");

  function row([sheet, batches]) {
    const { folder, file } = sheetName(batches[0]);
    const jobs = batches.reduce((sum, { rows }) => sum + rows, 0);
    const about = [count(jobs, "job"), presetTitles(session, batches), folder].filter(Boolean).join(" · ");
    const text = el("span.lead", {}, el("strong", {}, el("bdi", {}, file)), el("span.hint", {}, about));
    return el("li", {}, el("a", { href: `#/batches/${sheet}` }, text, icon("next")));
  }

  async function load() {
    const { batches } = await session.read("/v1/batches", signal);
    batches.sort((a, b) => a.name.localeCompare(b.name) || a.preset.localeCompare(b.preset));
    const sheets = new Map();
    for (const batch of batches) sheets.set(batch.sheet, [...(sheets.get(batch.sheet) ?? []), batch]);
    refill(list, batches, () =>
      sheets.size > 0
        ? el("ul.card.jobs.sheets", {}, [...sheets].map(row))
        : empty(
            "grid",
            "No batches yet",
            el("p", {}, "A sheet appears here once you run it with ", el("code", {}, "payonce batch"), "."),
          ),
    );
  }

  await load();
  keepFresh(15, signal, load);
  return [heading("Batches"), list];
}
