// Picking a take. The price is shown first, and so is any pick that this one would replace.

import { confirmAction } from "./confirm.js";
import { el } from "./dom.js";
import { count, dollars, sentenceCase } from "./format.js";
import { kindOf, steadyUrl } from "./gallery.js";
import { editsSince, planOf } from "./job-actions.js";
import { announce, isUnanswered, note } from "./messages.js";
import { billLine } from "./price.js";

const UNANSWERED = "No response came, so the pick may have been made. Picking it again cannot pay twice.";
const OVERTAKEN = "Somebody else has just picked another take. Their pick stands, and you paid nothing.";

export const takeName = ({ name, take }) => `${sentenceCase(name)} ${take}`;

export const canPick = (session, chain, take) =>
  session.role !== "job_reader" &&
  take.status === "succeeded" &&
  !take.picked &&
  !(chain.erased || chain.cancel_requested || chain.status === "canceled");

/** Resolves to true if the take is now the pick. Whatever went wrong is said in `outcome`. */
export async function pickTake(session, chain, take, outcome, signal) {
  let isAgreed = false;
  outcome.clear();
  try {
    const [shown, plan] = await Promise.all([
      session.api.pick(take, { dryRun: true }),
      planOf(session, chain),
    ]);
    if (!shown.to_pay) return true;
    isAgreed = !signal.aborted && (await confirmAction(question(session, chain, take, shown, plan)));
    if (!isAgreed) return false;
    // The server refuses this if the step's pick, or what follows it, is no longer what the question named.
    await session.api.pick(take, { replaces: shown.replaces, fingerprint: shown.fingerprint });
    announce(`${takeName(take)} is picked.`);
    return true;
  } catch (error) {
    if (error.code === "already_picked") outcome.say("warn", OVERTAKEN);
    else if (isAgreed && isUnanswered(error)) outcome.say("warn", UNANSWERED);
    else outcome.fail(error);
    return false;
  } finally {
    dispatchEvent(new Event("attention-changed"));
  }
}

function question(session, chain, take, { to_pay: bill, replaces, chains }, plan) {
  const old = replaces && chains.flatMap(({ steps }) => steps).find(({ job_id: id }) => id === replaces);
  const oldName = old ? takeName(old) : "another take";
  const wasSeen = chain.steps.some(({ job_id: id, picked }) => picked && id === replaces);
  const replaced = wasSeen ? `This replaces ${oldName}.` : `Somebody else has just picked ${oldName}.`;
  const still = take.files?.find((file) => kindOf(file) === "image");
  const later = bill.after_pick?.estimate_usd;
  return {
    title: replaces ? `Change the pick to ${takeName(take)}?` : `Pick ${takeName(take)}?`,
    text: bill.jobs > 0 ? `This pays for ${count(bill.jobs, "more step")}.` : "Nothing more is paid for.",
    details: [
      still && el("img.proof", { src: steadyUrl(still), alt: takeName(take) }),
      replaces && note("warn", el("p", {}, `${replaced} What was already sent for it stays paid for.`)),
      chains.length > 1 && el("p", {}, `${chains.length} chains share these takes, and all go on from it.`),
      editsSince(session, plan, "The later steps are sent as they were before the edit."),
      bill.jobs > 0 && billLine(session, bill),
      later && el("p.hint", {}, `The steps after the next pick will cost about ${dollars(later)} more.`),
    ],
    yes: `${bill.jobs > 0 ? "Pay and pick" : "Pick"}${replaces ? " instead" : ""}`,
  };
}
