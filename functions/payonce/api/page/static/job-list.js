// Finding jobs, as a list or as a gallery of results. One page of them is drawn at a time.

import { address, el, empty, heading, icon, refill } from "./dom.js";
import { costOf, count, dateTime, ownerName } from "./format.js";
import { tileMaker } from "./gallery.js";
import { asQuery, filterBar, isFiltered, readFilters } from "./job-filters.js";
import { summaryLine } from "./job-record.js";
import { announce, outcomeArea } from "./messages.js";
import { versionOf } from "./names.js";
import { LINK_AGE_MS, keepFresh } from "./refresh.js";
import { recall, remember } from "./session.js";
import { badge, stateOf } from "./statuses.js";
import { tagChips } from "./tags.js";

const [ROWS, TILES] = [20, 24];

/** The server's pages may be short or empty, so this follows them until it has `size` jobs or the last. */
export async function fetchPage(api, query, size, { signal, onProgress, keep = () => true }) {
  const found = { jobs: [], cursor: query.cursor, calls: 0 };
  do {
    if (found.calls++ > 0) onProgress?.(found);
    const limit = Math.min(100, size - found.jobs.length);
    const page = await api.list({ ...query, cursor: found.cursor, limit }, { signal });
    found.jobs.push(...page.jobs.filter(keep));
    found.cursor = page.next_cursor;
  } while (found.cursor && found.jobs.length < size);
  return found;
}

export async function jobListView(session, { query, signal }) {
  const { api } = session;
  const view = query.get("view") === "gallery" ? "gallery" : null;
  const draw = view ? tileMaker(session, signal) : (job) => row(session, job);
  const [results, switcher] = [el("div.stack"), el("nav.segments", { "aria-label": "Layout" })];
  const outcome = outcomeArea();
  let [wanted, cursor] = [readFilters(query), query.get("cursor")];
  if (view) wanted.status = "";
  let [search, found, items, linksFrom] = [new AbortController(), null, new Map(), Date.now()];
  signal.addEventListener("abort", () => search.abort());

  const linkTo = (values) => address("jobs", { view, ...wanted, ...values });

  // An item that has not changed keeps its element, and so its picture.
  function show({ jobs, cursor: next }, isSearching = false) {
    const states = jobs.map((job) =>
      JSON.stringify([job.id, stateOf(job), job.spend, job.erased, linksFrom]),
    );
    results.classList.remove("outdated");
    refill(results, [wanted, states, next, isSearching], () => {
      items = new Map(
        states.map((state, index) => [state, items.get(state) ?? el("li", {}, draw(jobs[index]))]),
      );
      return [
        jobs.length > 0
          ? el(view ? "ul.gallery" : "ul.card.jobs", {}, [...items.values()])
          : !isSearching && nothing(),
        isSearching ? el("p.loading", {}, "Searching older jobs…") : pager(next),
      ];
    });
  }

  function nothing() {
    if (cursor) return empty("search", "There are no older jobs");
    if (isFiltered(wanted))
      return empty(
        "search",
        "No jobs match",
        el("a", { href: address("jobs", { view }) }, "Clear the search and filters"),
      );
    return empty(
      view ? "grid" : "list",
      view ? "No results yet" : "No jobs yet",
      el("a", { href: "#/new" }, "Start a job"),
    );
  }

  function pager(next) {
    const here = linkTo({ cursor });
    const link = (href, ...label) => el("a.button", { href }, label);
    // A cursor leads only to older jobs, so each page notes for the next one where it was reached from.
    if (next) remember(`newer ${linkTo({ cursor: next })}`, here);
    const newer = recall(`newer ${here}`);
    return el(
      "div.pager",
      {},
      cursor && newer !== linkTo() ? link(linkTo(), "Newest") : null,
      cursor && newer ? link(newer, icon("back"), "Newer") : null,
      next && link(linkTo({ cursor: next }), "Older", icon("next")),
    );
  }

  async function load(onProgress) {
    search.abort();
    const mine = (search = new AbortController());
    const asked = { ...asQuery(wanted), cursor, fold_steps: true, ...(view && { status: "succeeded" }) };
    if (!wanted.owner) asked.with_visitors = true;
    // The steps of an unfinished chain are no results yet, unless they are what was searched for.
    const wantsSteps = wanted.q || wanted.preset || wanted.provider;
    const keep = (job) => !view || !(job.erased || (job.is_step && !wantsSteps));
    const page = await fetchPage(api, asked, view ? TILES : ROWS, { signal: mine.signal, onProgress, keep });
    if (Date.now() - linksFrom > LINK_AGE_MS) linksFrom = Date.now();
    show((found = page));
    outcome.clear();
  }

  let isSearching = false;
  async function find(onProgress) {
    found = null;
    session.lastList = linkTo({ cursor });
    refill(switcher, wanted, () =>
      [
        [null, "list", "List"],
        ["gallery", "grid", "Gallery"],
      ].map(([name, picture, text]) =>
        el("a", { href: linkTo({ view: name }), "aria-current": name === view && "true" }, icon(picture), text),
      ),
    );
    const mine = (isSearching = {});
    try {
      await load((page) => {
        show(page, true);
        onProgress?.();
      });
    } catch (error) {
      if (error.name !== "AbortError") refill(results, null, () => null);
      outcome.fail(error);
    }
    if (isSearching === mine) isSearching = false;
  }

  // The results are replaced in place, so that the focus stays on the filter.
  async function filter(values) {
    [wanted, cursor] = [values, null];
    history.replaceState(null, "", linkTo());
    results.classList.add("outdated");
    await find();
    if (found && wanted === values) announce(`${count(items.size, "job")} shown`);
  }

  // A search that took many calls is not repeated every few seconds: only its unfinished jobs are read.
  async function refresh() {
    if (isSearching) return;
    if (!found || found.calls <= 2 || Date.now() - linksFrom > LINK_AGE_MS) return load();
    const before = found;
    const jobs = await Promise.all(before.jobs.map((job) => (job.terminal ? job : api.get(job, { signal }))));
    if (found === before) show((found = { ...before, jobs }));
  }

  await new Promise((firstPage) => find(firstPage).then(firstPage));
  keepFresh(view ? 15 : 5, signal, refresh);
  return [
    el("div.title", {}, heading("Jobs"), switcher),
    filterBar(session, wanted, { withStatus: !view, onChange: filter, signal }),
    outcome.element,
    results,
  ];
}

function row(session, job) {
  const title = session.titleOf(job);
  const about = [
    ...versionOf(job),
    job.summary && title,
    job.steps && count(new Set(job.steps.map(({ name }) => name)).size, "step"),
    job.is_step && "Step of a chain",
    job.erased && "Erased",
    (session.role === "admin" || job.owner !== session.owner) && ownerName(job.owner),
  ];
  return el(
    "a",
    { href: `#/jobs/${job.id}` },
    el("strong", {}, summaryLine(job, session)),
    badge(job),
    el(
      "span.about",
      {},
      el("span.hint", {}, about.filter(Boolean).join(" · ")),
      session.isOperator && tagChips(job.tags),
    ),
    el("time.hint", { datetime: job.created_at }, dateTime(job.created_at)),
    el("span.hint.cost", {}, costOf(job)),
  );
}
