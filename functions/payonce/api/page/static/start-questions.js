// What Start does about a request: open the job that it has, ask first, or pay for a new one.

import { confirmAction } from "./confirm.js";
import { el } from "./dom.js";
import { earlierJobs } from "./earlier-jobs.js";
import { dateTime, sentenceCase } from "./format.js";
import { note } from "./messages.js";
import { billLine } from "./price.js";
import { recall, remember } from "./session.js";

const MOST_CHANGES = 5;

/**
 * Gives `open`, an earlier job; or `options` to start with, and the job that their key had `before`;
 * or null if the person went back. With `options` comes the `bill` that the person agreed to.
 * `shownUsd` is the price that the form shows, if it shows one.
 */
export async function decide(session, spellings, { source, shownUsd }) {
  const { fresh, own, best, anew } = await earlierJobs(session, spellings, source);
  const price = billLine(session, fresh.to_pay);
  const newJob = { options: anew, bill: fresh.to_pay };
  if (!best) {
    const usd = fresh.to_pay?.price.estimate_usd;
    const isDearer = shownUsd && fresh.to_pay && !(Number(usd ?? Infinity) <= Number(shownUsd));
    const question = { title: "Start at this price?", text: "The price has changed since it was shown." };
    return !isDearer || (await agrees(question, price)) ? newJob : null;
  }

  const job = await session.api.get(best.job_id, { signal: session.signal });
  const underOwnKey = (ifOutdated) => ({
    options: { key: own.content_key, ifOutdated },
    before: job.id,
    bill: ifOutdated === "redo" ? own.to_pay_again : own.to_pay,
  });
  if (best === own && own.must_choose) {
    const choice = await redoOrKeep(job, own, !own.waits_for, billLine(session, own.to_pay_again));
    return choice === "open" ? { open: job } : choice && underOwnKey(choice);
  }
  // The server replaces what has not been sent, unpaid.
  if (best === own && own.outdated && own.state === "unsent") return underOwnKey();

  // The server records a Keep only under the content key, so one for another key's job stays in this tab.
  const [kept, changes] = [`kept ${job.id}`, JSON.stringify(best.changes)];
  const isOpen =
    best !== own && best.changes?.length && best.state !== "canceled" && recall(kept) !== changes;
  if (isOpen) {
    const choice = await redoOrKeep(job, best, job.terminal, price);
    if (choice === "keep") remember(kept, changes);
    return choice === "redo" ? newJob : choice && { open: job };
  }

  // Its own page could offer nothing more for a job whose request or files have gone.
  if (!job.terminal || job.request?.files.every((file) => file.kept)) return { open: job };
  const gone = job.erased ? "that job was erased" : "that job's files are no longer kept";
  const text = `You ran exactly this before, and ${gone}. This starts a new job, and it is paid for.`;
  const details = [!job.erased && linkTo(job), price];
  return (await agrees({ title: "Run this again?", text }, details)) ? newJob : null;
}

const agrees = (question, details) => confirmAction({ ...question, details, yes: "Pay and run" });

const linkTo = (job) =>
  el("p.hint", {}, el("a", { href: `#/jobs/${job.id}` }, `Open the job of ${dateTime(job.created_at)}`));

/** Resolves to "redo", "keep", "open" where it is too soon to choose, or null. */
async function redoOrKeep(job, plan, canRedo, price) {
  const answer = await confirmAction({
    title: "That job is outdated",
    text: canRedo
      ? "You ran this before, and its preset has been edited since. Keep that job, or pay to redo it."
      : "You ran this before, and its preset has been edited since. It can be redone once it has ended.",
    details: [changeList(plan), linkTo(job), canRedo && price],
    other: canRedo && "Keep",
    yes: canRedo ? "Pay and redo" : "Open it",
  });
  if (!answer) return null;
  if (!canRedo) return "open";
  return answer === "Keep" ? "keep" : "redo";
}

/** Lists the fields that would be sent differently now. The server tells a token of none. */
export function changeList({ changes = [] }) {
  const value = (json) => (json === null ? "nothing" : el("code", {}, json));
  const rows = changes.slice(0, MOST_CHANGES).map(({ step, field, was, now }) => {
    const name = el("strong", {}, step ? `${sentenceCase(step)}: ${field}` : field);
    return el("p", {}, name, " was ", value(was), ", and is now ", value(now));
  });
  const more = changes.length > MOST_CHANGES && el("p.hint", {}, "There are more changes.");
  return rows.length > 0 && note("plain", rows, more);
}
