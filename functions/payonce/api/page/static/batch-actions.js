// Canceling the rest of a sheet, and retrying its failed jobs. Each acts only on the jobs that its question counted.

import { readProgress } from "./batch-progress.js";
import { confirmAction } from "./confirm.js";
import { el } from "./dom.js";
import { count } from "./format.js";
import { explain, isHandled, isUnanswered, note } from "./messages.js";
import { billLine } from "./price.js";

const PER_REQUEST = 100;

const inGroups = (jobs) =>
  Array.from({ length: Math.ceil(jobs.length / PER_REQUEST) }, (_, at) =>
    jobs.slice(at * PER_REQUEST, (at + 1) * PER_REQUEST),
  );

export async function retryFailed(session, { sheet, outcome, signal }) {
  const { api } = session;
  const { jobs } = await readProgress(session, sheet, { signal, withJobs: true });
  const failed = [];
  for (const group of inGroups(jobs.filter(({ state }) => state === "failed"))) {
    const wanted = group.map(({ id }) => ({ job_id: id }));
    const { plans } = await api.request("POST", "/v1/plans", { jobs: wanted }, { signal });
    failed.push(
      ...group.map((job, at) => ({ ...job, plan: plans[at] })).filter(({ plan }) => plan.state === "failed"),
    );
  }
  if (failed.length === 0) return outcome.say("info", "No job is failed now.");
  const abandoned = failed.filter((job) => job.abandoned).length;
  const outdated = failed.filter(({ plan }) => plan.outdated).length;
  const agreed = await confirmAction({
    title: `Retry ${count(failed.length, "failed job")}?`,
    text: "Each gets one more attempt, which is paid for. A chain goes on from the step that stopped it.",
    details: [
      abandoned > 0 &&
        note(
          "warn",
          el(
            "p",
            {},
            `The provider may have charged for ${count(abandoned, "abandoned attempt")}. If so, you pay twice.`,
          ),
        ),
      outdated > 0 &&
        el(
          "p",
          {},
          `The preset of ${count(outdated, "job")} has been edited since. A retry sends the old request, and running the sheet again sends the new one.`,
        ),
      billLine(session, { price: totalPrice(failed.map(({ plan }) => plan.to_pay_again?.price)) }),
    ],
    yes: "Pay and retry",
  });
  if (!agreed) return;
  // A retry names the attempt that failed, so one that somebody else has made meanwhile is not made again.
  await each(failed, "Retried", { session, outcome }, (job) => api.retry(job));
}

/** The sum is unknown if any of its parts is. */
function totalPrice(prices) {
  const sum = (part) =>
    prices.every((price) => price?.[part])
      ? `${prices.reduce((usd, price) => usd + Number(price[part]), 0)}`
      : null;
  return { estimate_usd: sum("estimate_usd"), most_usd: sum("most_usd") };
}

export async function cancelRest(session, { sheet, batches, outcome, signal }) {
  const { api } = session;
  const { jobs } = await readProgress(session, sheet, { signal, withJobs: true });
  const open = jobs.filter(({ state }) => !["failed", "in_doubt"].includes(state));
  const [unsent, sent] = [true, false].map((wanted) => open.filter((job) => job.has_unsent_work === wanted));
  if (open.length === 0) return outcome.say("info", "No job is left to cancel.");
  const waiting = unsent.filter(({ state }) => state === "needs_pick").length;
  const answer = await confirmAction({
    title: "Cancel the rest?",
    text:
      unsent.length > 0
        ? `This takes back the unsent work of ${count(unsent.length, "job")}${waiting ? `, including ${waiting} waiting for a pick` : ""}. That costs nothing, and running the sheet again starts it. A chain's step that was already sent still finishes.`
        : "Everything has been sent.",
    details:
      sent.length > 0 &&
      el(
        "p",
        {},
        `The providers already have ${count(sent.length, "job")}, and may charge even if they stop. Running the sheet again does not restart a job that they stop.`,
      ),
    yes: unsent.length > 0 ? "Cancel unsent" : "Cancel all",
    other: unsent.length > 0 && sent.length > 0 && "Cancel all",
    danger: true,
  });
  if (!answer) return;
  let withdrawn = 0;
  for (const group of inGroups(unsent)) {
    outcome.say("info", `Canceling… ${withdrawn} of ${unsent.length}`);
    const body = { jobs: group.map(({ id }) => id), batches: batches.map(({ id }) => id) };
    await api
      .request("POST", "/v1/jobs/withdraw", body, { signal: session.signal })
      .then((done) => (withdrawn += done.withdrawn.length));
  }
  const rest =
    withdrawn < unsent.length ? " The others were sent meanwhile, or another sheet wants them." : "";
  const before =
    unsent.length > 0 ? `Canceled ${withdrawn} of ${count(unsent.length, "unsent job")}.${rest} ` : "";
  if (answer === true && unsent.length > 0) return outcome.say(rest ? "warn" : "good", before);
  await each(sent, `${before}Asked to stop`, { session, outcome }, async (job) => {
    const { cancel, cancel_reason: reason } = await api.cancel(job);
    if (cancel === "refused") throw new Error(reason);
  });
}

/** Acts on each job. It goes on past a refusal, and stops at an outage or a cap, which the rest would meet too. */
async function each(jobs, verb, { session, outcome }, act) {
  const problems = new Set();
  let done = 0;
  const tally = () => `${verb} ${done} of ${count(jobs.length, "job")}.`;
  for (const job of jobs) {
    if (session.signal.aborted) return;
    if (done % 20 === 0) outcome.say("info", tally());
    try {
      await act(job);
      done += 1;
    } catch (error) {
      if (isHandled(error)) return;
      problems.add(
        isUnanswered(error)
          ? "No response came for the next, so check its row before you try again."
          : explain(error),
      );
      if (isUnanswered(error) || error.status === 429) break;
    }
  }
  outcome.say(problems.size > 0 ? "warn" : "good", [tally(), ...[...problems].slice(0, 3)].join(" "));
}
