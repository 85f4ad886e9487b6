// One job, followed live.

import { WaitStopped } from "../v1/payonce.js";
import { button, el, fill, heading, icon, refill } from "./dom.js";
import { dateTime } from "./format.js";
import { actionBar } from "./job-actions.js";
import { attempts, describe, details, request, timeline } from "./job-record.js";
import { result } from "./job-result.js";
import { stepsCard } from "./job-steps.js";
import { announce, isHandled, note, outcomeArea } from "./messages.js";
import { versionOf } from "./names.js";
import { progressBar } from "./progress.js";
import { LINK_AGE_MS, keepFresh } from "./refresh.js";
import { badge, isActive, stateOf } from "./statuses.js";
import { tagChips } from "./tags.js";

// The server's own deadline ends the job's watch, and with it this wait.
const WAIT_SECONDS = 7 * 86_400;
const REPEATED = "You ran exactly this before, so this is that job. No second one was started.";

const lostTags = ({ lostTags: names }) =>
  names.length > 0 && el("p", {}, `A job keeps its first tags, so these were not set: ${names.join(", ")}.`);

export async function jobView(session, { id, signal }) {
  const { api } = session;
  const part = () => el("div.part");
  const [status, repeat, summary, stalled, outputs, asked, past, history, record] = Array.from(
    { length: 9 },
    part,
  );
  const outcome = outcomeArea();
  const progress = progressBar(signal, () => stalled.hasChildNodes());
  const actions = actionBar(session, outcome, follow, signal);
  const { repeated } = session;
  session.repeated = null;
  let job = await api.get(id, { signal });
  const steps =
    job.steps && stepsCard(session, job, () => api.get(id, { signal }).then(follow, isHandled), signal);
  let linksFrom = Date.now();
  let watch = new AbortController();
  signal.addEventListener("abort", () => watch.abort());

  function show(latest) {
    if (latest.status !== job.status || latest.needs_attention !== job.needs_attention)
      announce(`${session.titleOf(latest)}: ${stateOf(latest).label}`);
    if (latest.needs_attention !== job.needs_attention) dispatchEvent(new Event("attention-changed"));
    job = latest;
    const isRepeat = repeated?.id === job.id && repeated.attempt === job.attempt && !job.erased;
    const said = [job.status, job.waiting_for, job.cancel_requested, job.error, job.erased, job.reported_ids];
    refill(status, stateOf(job), () => badge(job));
    refill(repeat, isRepeat, () => isRepeat && note("info", el("p", {}, REPEATED), lostTags(repeated)));
    refill(
      summary,
      [said, job.steps?.map(({ status }) => status), job.resubmit_at, job.submission, job.blocker],
      () => describe(job, session),
    );
    refill(
      outputs,
      [job.status, job.erased, job.files.map(({ key }) => key), job.error?.code, linksFrom],
      () => {
        const content = result(job, session);
        return content && [el("h2.unseen", {}, "Result"), content];
      },
    );
    refill(asked, job.request, () => request(job, session));
    refill(past, job.attempts, () => attempts(job, session));
    refill(history, job.timeline, () => timeline(job, session));
    refill(record, [job.updated_at, job.polls, job.spend], () => details(job, session));
    steps?.show(job, linksFrom);
    progress.show(job);
    actions.show(job);
  }

  async function follow(latest) {
    if (signal.aborted) return;
    watch.abort();
    watch = new AbortController();
    fill(stalled);
    try {
      await api.wait(latest, { onJob: show, signal: watch.signal, deadlineSeconds: WAIT_SECONDS });
    } catch (error) {
      if (!(error instanceof WaitStopped)) return outcome.fail(error);
      const text = "This page has lost touch with the job, which does not need it to go on.";
      fill(
        stalled,
        note(
          "warn",
          el("p", {}, text),
          button("button", "Check again", () => follow(id)),
        ),
      );
      announce(text);
    }
  }

  // A stopped job can still change: the sweeper or someone else may act on it, and a cost can come late.
  keepFresh(15, signal, async () => {
    if (isActive(job) && !stalled.hasChildNodes()) return;
    const seen = job;
    const latest = await api.get(id, { signal });
    const isPlaying = [...outputs.querySelectorAll("video, audio")].some((media) => !media.paused);
    if (Date.now() - linksFrom > LINK_AGE_MS && !isPlaying) linksFrom = Date.now();
    if (job === seen) follow(latest);
  });

  follow(job);
  const state = el(
    "section.card",
    {},
    summary,
    outputs,
    progress.element,
    stalled,
    outcome.element,
    actions.element,
  );
  return [
    session.role !== "job_reader" &&
      el(
        "a.back",
        { href: session.lastList ?? "#/jobs" },
        icon("back"),
        session.lastList?.startsWith("#/batches") ? "Batch" : "Jobs",
      ),
    el("div.title.named", {}, heading(session.titleOf(job)), status),
    el(
      "div.chips.byline",
      {},
      el("time.hint", { datetime: job.created_at }, dateTime(job.created_at)),
      versionOf(job).map((text) => text && el("span.chip", {}, el("span", {}, text))),
      job.step_of.length > 0 &&
        session.role !== "job_reader" &&
        el("a.chip", { href: `#/jobs/${job.step_of.at(-1)}` }, "A step of a chain"),
      session.isOperator && tagChips(job.tags, { asLinks: true }),
    ),
    repeat,
    el(
      "div.columns.job",
      {},
      el("div.stack", {}, state, steps?.element),
      el("div.stack.side", {}, asked, record),
      el("div.stack", {}, past, history),
    ),
  ];
}
