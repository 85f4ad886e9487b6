// The jobs that need a person: their count on every screen, and one view to settle them.

import { button, el, empty, fill, heading, refill, whileBusy } from "./dom.js";
import { costOf, count, dateTime, ownerName } from "./format.js";
import { actionBar } from "./job-actions.js";
import { fetchPage } from "./job-list.js";
import { describe, requestBody, summaryLine } from "./job-record.js";
import { isHandled, outcomeArea } from "./messages.js";
import { rowKey } from "./names.js";
import { keepFresh } from "./refresh.js";
import { badge, stateOf, stoppedStep } from "./statuses.js";
import { chainTakes } from "./tiles.js";

const PAGE_SIZE = 20;

export function watchAttention(session) {
  const { signal } = session;
  const mark = document.getElementById("attention-count");
  const refresh = keepFresh(20, signal, async () => {
    const { count: jobs, more } = await session.read("/v1/attention?with_visitors=true", signal);
    mark.hidden = jobs === 0;
    refill(mark, [jobs, more], () => [
      jobs > 99 ? "99+" : jobs,
      el("span.unseen", {}, jobs === 1 ? " job needs a person" : " jobs need a person"),
    ]);
  });
  for (const event of ["attention-changed", "hashchange"]) addEventListener(event, refresh, { signal });
  signal.addEventListener("abort", () => (mark.hidden = true));
  refresh();
}

export async function attentionView(session, { signal }) {
  const { api } = session;
  // A settled job keeps its card, so that the next one does not slide under the pointer.
  const cards = new Map();
  const [list, foot, lead] = [el("ul.stack"), el("div.part"), el("p.hint", { role: "status" })];
  const outcome = outcomeArea();
  let [wanted, hasMore] = [PAGE_SIZE, false];

  function sumUp() {
    const open = [...cards.values()].filter(({ job }) => job.needs_attention).length;
    const text = `${hasMore ? "More than " : ""}${count(open, "job")} ${open === 1 ? "needs" : "need"} a person.`;
    const said = open || hasMore ? text : cards.size > 0 ? "All are settled." : "";
    if (lead.textContent !== said) dispatchEvent(new Event("attention-changed"));
    lead.textContent = said;
    refill(foot, [cards.size === 0, hasMore], () => [
      cards.size === 0 &&
        empty(
          "done",
          "No job needs a person",
          el("p", {}, "A job comes here when its outcome is in doubt, or when it needs a pick."),
        ),
      hasMore && el("div.pager", {}, button("button", "Show more", showMore)),
    ]);
  }

  async function load() {
    const { jobs, cursor } = await fetchPage(
      api,
      { needs_attention: true, with_visitors: true, fold_steps: true },
      wanted,
      {
        signal,
      },
    );
    const listed = new Set(jobs.map(({ id }) => id));
    const others = [...cards.values()].filter(({ job }) => !listed.has(job.id) && !job.terminal);
    jobs.push(...(await Promise.all(others.map(({ job }) => api.get(job, { signal })))));
    hasMore = cursor !== null;
    for (const job of jobs) {
      if (!cards.has(job.id)) {
        cards.set(job.id, jobCard(session, job, sumUp, signal));
        list.append(cards.get(job.id).element);
      }
      cards.get(job.id).show(job);
    }
    sumUp();
  }

  function showMore() {
    wanted += PAGE_SIZE;
    return whileBusy(foot, () => load().catch((error) => outcome.fail(error)));
  }

  await load();
  keepFresh(10, signal, load);
  return el("div.stack", {}, el("header.lead", {}, heading("Attention"), lead), list, outcome.element, foot);
}

function jobCard(session, first, onChange, signal) {
  const { api } = session;
  const [status, about, summary] = [el("div.part"), el("p.hint"), el("div.part")];
  const outcome = outcomeArea();
  const actions = actionBar(session, outcome, update, signal);
  const asked = el("div.stack", {}, el("p.hint", {}, "Loading…"));
  const takes = first.steps?.some(({ take }) => take) && chainTakes(session, () => update(first.id), signal);

  async function update(changed) {
    const job = changed.id ? changed : await api.get(changed, { signal }).catch(isHandled);
    if (job.id) card.show(job);
    onChange();
  }

  // Lists have only a line of the request.
  async function ontoggle({ target }) {
    if (!target.open) return;
    try {
      const job = await api.get(first, { signal });
      fill(asked, job.request ? requestBody(job, session) : el("p.hint", {}, "It is no longer stored."));
    } catch (error) {
      outcome.fail(error);
      target.open = false;
    }
  }

  const title = el("a", { href: `#/jobs/${first.id}` }, summaryLine(first, session));
  const card = {
    job: first,
    element: el(
      "li.card.case",
      {},
      el("header.lead", {}, el("div.title", {}, el("h2", {}, title), status), about),
      summary,
      takes && takes.element,
      el("details", { ontoggle }, el("summary", {}, "The whole request"), asked),
      outcome.element,
      actions.element,
    ),
    show(job) {
      // A list can lag behind what an action has just answered.
      if (Date.parse(job.updated_at) < Date.parse(card.job.updated_at)) return;
      card.job = job;
      const facts = [
        rowKey(job),
        session.titleOf(job),
        ownerName(job.owner),
        dateTime(job.created_at),
        costOf(job),
      ];
      about.textContent = facts.filter(Boolean).join(" · ");
      refill(status, stateOf(job), () => badge(job));
      refill(summary, job.updated_at + job.status, () => [
        describe({ ...job, summary: null }, session),
        stoppedStep(job)?.job_id && el("a", { href: `#/jobs/${stoppedStep(job).job_id}` }, "Open that step"),
      ]);
      if (takes) takes.show(job);
      actions.show(job);
    },
  };
  return card;
}
