// One sheet: its progress, and a grid of its rows against presets and takes. One page of rows is read at a time.

import { cancelRest, retryFailed } from "./batch-actions.js";
import { presetTitles, sheetName } from "./batch-list.js";
import {
  STATES,
  countOf,
  countUnfinished,
  figures,
  holdUps,
  presetTable,
  readProgress,
  rowsIn,
} from "./batch-progress.js";
import { address, button, el, empty, field, fill, form, heading, icon, refill, whileBusy } from "./dom.js";
import { count } from "./format.js";
import { pictureMaker } from "./gallery.js";
import { isHandled, outcomeArea } from "./messages.js";
import { rowKey } from "./names.js";
import { keepFresh } from "./refresh.js";
import { badge, stateOf } from "./statuses.js";
import { itemsOf, tileRow } from "./tiles.js";
import { openViewer } from "./viewer.js";

const PAGE_ROWS = 20;
const REFRESH_SECONDS = 5;
// Counting a large sheet reads all its jobs, so the next count waits this long for each further request it took.
const [RECOUNT_SECONDS, RECOUNT_IDLE_SECONDS] = [10, 60];

export async function batchView(session, { id: sheet, query, signal }) {
  const [summary, states, notes, actions] = [
    el("div.part"),
    el("div.chips.states"),
    el("div.part"),
    el("div.actions"),
  ];
  const [grid, pager] = [el("ol.grid"), el("div.pager")];
  const [outcome, gridOutcome, picture] = [outcomeArea(), outcomeArea(), pictureMaker(signal)];
  let [page, rows, lines] = [null, [], new Map()];
  let [progress, recountAt, counting] = [null, 0, null];
  // The rows of a filter are fixed when it is chosen, so that a row does not vanish under the finger that picks in it.
  let [filter, filtered, from] = [null, null, Math.max(0, Math.trunc(query.get("from")) || 0)];

  const length = () => filtered?.length ?? page?.row_count ?? Infinity;
  const placeAt = (position) => (filtered ? filtered[position] : position);
  const positionOf = ({ place }) => (filtered ? filtered.indexOf(place) : place);

  function readRows(places) {
    const search = new URLSearchParams(places.map((place) => ["place", place]));
    return session.read(`/v1/sheets/${encodeURIComponent(sheet)}?${search}`, signal);
  }

  let reads = 0;
  async function loadPage() {
    const mine = ++reads;
    const size = Math.max(0, Math.min(PAGE_ROWS, filtered ? length() - from : PAGE_ROWS));
    const latest = await readRows(Array.from({ length: size }, (_, offset) => placeAt(from + offset)));
    if (mine !== reads) return;
    page = latest;
    rows = page.rows.map((row) => described(session, row, page.batches));
    lines = new Map(rows.map(({ place }) => [place, lines.get(place) ?? line(place)]));
    refill(grid, [...lines.keys()], () =>
      rows.length > 0
        ? [...lines.values()].map(({ element }) => element)
        : el("li", {}, empty("search", "No rows here")),
    );
    for (const row of rows) lines.get(row.place).show(row);
    refill(pager, [from, rows.length, length()], pagerControls);
  }

  function line(place) {
    const head = el("header");
    const onOpen = (index) =>
      view(
        rows.find((row) => row.place === place),
        index,
      );
    const tiles = tileRow(session, { signal, picture, onOpen, onPick: () => reload().catch(isHandled) });
    return {
      element: el("li.card", {}, head, tiles.element),
      show({ title, about, jobs, items }) {
        const chain = jobs.length === 1 && items.some(({ take }) => take) && jobs[0];
        refill(head, [title, about, chain && [chain.id, stateOf(chain)]], () => [
          el(
            "h2",
            { dir: "auto" },
            jobs.length === 1 ? el("a", { href: `#/jobs/${jobs[0].id}` }, title) : title,
          ),
          chain && badge(chain),
          el("p.hint", { dir: "auto" }, about),
        ]);
        tiles.show(items);
      },
    };
  }

  async function turnTo(position) {
    from = Math.max(0, Math.min(position, length() - 1));
    remember();
    gridOutcome.clear();
    await loadPage().catch((error) => gridOutcome.fail(error));
  }

  function remember() {
    session.lastList = address(`batches/${sheet}`, { show: filter, from });
    history.replaceState(null, "", session.lastList);
  }

  function pagerControls() {
    if (rows.length >= length()) return null;
    const turn = (position) => turnTo(position).then(() => grid.scrollIntoView());
    const go = (label, picture, position, disabled) =>
      el(
        "button",
        { type: "button", "aria-label": label, disabled, onclick: () => turn(position) },
        icon(picture),
      );
    const input = el("input", { type: "number", min: 1, max: length(), required: true, value: from + 1 });
    const end = from + rows.length;
    return [
      go("Previous rows", "back", from - (end < length() ? rows.length : PAGE_ROWS), from === 0),
      form(
        "form.jump",
        () => turn(input.value - 1),
        field("From", input),
        el("span.hint", {}, `to ${end.toLocaleString()} of ${length().toLocaleString()}`),
      ),
      go("Next rows", "next", end, end >= length()),
    ];
  }

  function setFilter(state) {
    [filter, filtered] = [state, state && rowsIn(progress, state)];
    showProgress(progress);
  }

  function showProgress(latest) {
    progress = latest;
    const counts = Object.keys(STATES).map((state) => [state, countOf(progress, state)]);
    const presets = progress.presets.map((it) => [countOf(it, "succeeded"), countOf(it, "failed"), it.spend]);
    refill(summary, [counts, presets, progress.isWhole], () => [
      figures(progress),
      presetTable(session, progress),
    ]);
    if (!progress.isWhole) return;
    refill(notes, [counts, progress.blockers, progress.room], () => holdUps(progress));
    refill(states, [counts, filter], () =>
      counts.filter(([state, jobs]) => jobs > 0 || state === filter).map(chip),
    );
    const offered = [
      countOf(progress, "needs_pick") > 0 && ["button.primary", "Start picking", startPicking],
      countOf(progress, "failed") > 0 && ["button", "Retry the failed", retryFailed],
      countUnfinished(progress) > 0 && ["button.apart", "Cancel the rest", cancelRest],
    ].filter(Boolean);
    refill(actions, offered, () =>
      offered.map(([kind, label, action]) =>
        button(kind, label, () => whileBusy(actions, () => perform(action))),
      ),
    );
  }

  function chip([state, jobs]) {
    const { label, tone } = STATES[state];
    function onclick() {
      setFilter(state === filter ? null : state);
      turnTo(0);
    }
    const attributes = {
      type: "button",
      "aria-label": `${label} ${jobs.toLocaleString()}`,
      "aria-pressed": `${state === filter}`,
      onclick,
    };
    return el(`button.chip.${tone}`, attributes, label, " ", el("strong", {}, jobs.toLocaleString()));
  }

  async function recount() {
    const mine = (counting = {});
    try {
      const latest = await readProgress(session, sheet, {
        signal,
        onPart: progress?.isWhole ? null : showProgress,
      });
      if (counting !== mine) return;
      const seconds = countUnfinished(latest) > 0 ? RECOUNT_SECONDS : RECOUNT_IDLE_SECONDS;
      recountAt = Date.now() + (latest.requests - 1) * seconds * 1000;
      showProgress(latest);
    } finally {
      if (counting === mine) counting = null;
    }
  }

  const recountIfDue = () => !counting && Date.now() >= recountAt && recount().catch(isHandled);

  function reload() {
    if (progress?.requests === 1) recount().catch(isHandled);
    return loadPage();
  }

  async function perform(action) {
    outcome.clear();
    try {
      await action(session, { sheet, batches: page.batches, outcome, signal });
    } catch (error) {
      outcome.fail(error);
    }
    dispatchEvent(new Event("attention-changed"));
    if (action !== startPicking) await Promise.all([recount(), loadPage()]).catch(isHandled);
  }

  async function rowAt(place) {
    const [row] = (await readRows([place])).rows;
    return row && described(session, row, page.batches);
  }

  /** The counts may be old, so each candidate is read until one does wait. This goes round the sheet once. */
  async function nextToPick(after) {
    const places = progress ? rowsIn(progress, "needs_pick") : [];
    for (const place of [...places.filter((it) => it >= after), ...places.filter((it) => it < after)]) {
      const row = await rowAt(place);
      if (row?.jobs.some((job) => job.waiting_for === "pick")) return row;
    }
    return null;
  }

  async function startPicking() {
    const row = await nextToPick(0);
    if (row) view(row, 0);
    else await recount();
  }

  function view(first, index) {
    openViewer(session, first, index, {
      signal,
      neighbour(row, step) {
        const position = positionOf(row) + step;
        return position >= 0 && position < length() ? rowAt(placeAt(position)) : null;
      },
      afterPick(row, isPicked) {
        reload().catch(isHandled);
        const wasWaiting = row.jobs.some((job) => job.waiting_for === "pick");
        return isPicked && wasWaiting ? nextToPick(row.place) : rowAt(row.place);
      },
      async onClose(row) {
        if (!lines.has(row.place) && positionOf(row) >= 0) await turnTo(positionOf(row));
        if (row.place !== first.place) lines.get(row.place)?.element.scrollIntoView({ block: "center" });
      },
    });
  }

  if (Object.hasOwn(STATES, query.get("show"))) {
    await recount();
    setFilter(query.get("show"));
  }
  await loadPage();
  remember();
  if (!progress) {
    fill(summary, el("p.hint", {}, "Counting…"));
    recountIfDue();
  }
  keepFresh(REFRESH_SECONDS, signal, () => {
    recountIfDue();
    return loadPage();
  });
  const about = `${count(page.row_count, "row")} · ${presetTitles(session, page.batches)}`;
  return [
    el("a.back", { href: "#/batches" }, icon("back"), "Batches"),
    el("header.lead", {}, heading(sheetName(page.batches[0]).file), el("p.hint", {}, about)),
    el("section.card", { "aria-label": "Progress" }, summary, states, notes, outcome.element, actions),
    gridOutcome.element,
    grid,
    pager,
  ];
}

/** A row of the response, with the words and items that the grid and the viewer show. */
function described(session, { place, number, cells }, batches) {
  const jobs = cells.map(({ job }) => job).filter(Boolean);
  const named = jobs.find((job) => job.summary) ?? jobs[0];
  const [lead, ...rest] = named?.summary?.split(" · ") ?? [];
  const key = named && rowKey(named);
  const [path] = Object.values(named?.file_names ?? {});
  const hasTakes = cells.some(({ take }) => take > 1);
  const nameOf = (cell) =>
    [batches.length > 1 && session.titleOf(cell), hasTakes && `Take ${cell.take}`]
      .filter(Boolean)
      .join(" · ");
  return {
    place,
    jobs,
    // A summary has a file's name without its folder, and two folders may have files of the same name.
    title: key ?? (path?.endsWith(`/${lead}`) ? path : lead) ?? `Row ${number}`,
    about: [key && lead, ...rest].filter(Boolean).join(" · "),
    items: cells.flatMap((cell) => itemsOf(cell.job, nameOf(cell))),
  };
}
