// What each status is called, and what a job's present state means for the person looking at it.

import { el } from "./dom.js";
import { dateTime, sentenceCase } from "./format.js";

export const STATUSES = {
  queued: { label: "Queued", tone: "plain" },
  submitting: { label: "Submitting", tone: "info" },
  running: { label: "Running", tone: "info" },
  gave_up: { label: "Gave up", tone: "warn" },
  unconfirmed: { label: "Unconfirmed", tone: "warn" },
  succeeded: { label: "Succeeded", tone: "good" },
  failed: { label: "Failed", tone: "bad" },
  canceled: { label: "Canceled", tone: "plain" },
};

const SETTLED_BY = {
  server: "An admin can settle it.",
  end_user: "Whoever runs this service can settle it.",
};
const UNSAVED = ["save_failed", "download_refused", "result_too_large"];
// A token is not given an error's message, so these codes have words of their own.
const FOR_END_USERS = {
  abandoned: "Its outcome could not be learned, so it was closed.",
  no_result: "The service finished, but gave no result.",
  result_missing: "Its file is missing. Fetching it again costs nothing.",
  result_restoring: "Its file is being fetched again.",
  result_lost: "Its file is gone, and could not be fetched again.",
  result_erased: "Its last step was erased, and the result with it.",
  provider_busy: "The service was too busy to take it.",
  ...Object.fromEntries(
    [
      "internal_error",
      "no_provider_key",
      "unknown_provider",
      "insufficient_funds",
      "unauthorized",
      "401",
      "402",
    ].map((code) => [code, "The service could not run it. Your request was not the cause."]),
  ),
};

/** The label and tone of a job, an attempt or a step. Three of the labels have no status in the API. */
export function stateOf(job) {
  if (job.error?.code === "withdrawn") return { label: "Withdrawn", tone: "plain" };
  if (needsPick(job)) return { label: "Needs a pick", tone: "warn" };
  return waitingStep(job) ? { label: "Waiting", tone: "plain" } : STATUSES[job.status];
}

export const badge = (job) => el(`span.badge.${stateOf(job).tone}`, {}, stateOf(job).label);
export const needsPick = (job) => job.waiting_for === "pick";
export const isActive = (job) => !job.terminal && !job.needs_attention;

/** The first step that has not succeeded, or its takes. Once a step has a pick, its other takes do not count. */
function pendingSteps({ steps }) {
  const picked = new Set(steps?.filter((step) => step.picked).map(({ name }) => name));
  const open = steps?.filter(({ name, status }) => status !== "succeeded" && !picked.has(name)) ?? [];
  return open.filter(({ name }) => name === open[0].name);
}

/** The step that a running chain has not sent, while nothing of that chain is at a provider. */
function waitingStep(job) {
  const pending = job.status === "running" && !needsPick(job) ? pendingSteps(job) : [];
  if (pending.some(({ status }) => ["submitting", "running"].includes(status))) return null;
  return pending.find(({ status }) => [null, "queued"].includes(status)) ?? null;
}

/** The step at which a chain has come to a stop, if it has. */
export function stoppedStep(job) {
  if (isActive(job) || job.erased || !job.error) return null;
  const pending = pendingSteps(job);
  return pending.find(({ status }) => status === job.status) ?? pending[0] ?? null;
}

export function meaning(job, { role }) {
  if (job.erased) return "This job's upload, request and result were erased.";
  if (needsPick(job)) return "It waits for a person to pick a take. Nothing more is paid for until then.";
  if (stoppedStep(job)) return `The chain stopped at its step ${sentenceCase(stoppedStep(job).name)}.`;
  if (waitingStep(job))
    return `Its step ${sentenceCase(waitingStep(job).name)} is not sent yet. ${whyQueued(job)}`;
  if (job.error?.code === "withdrawn")
    return "This job was withdrawn, as when an edit replaces it. What had not been sent cost nothing.";
  switch (job.status) {
    case "queued":
      return `${whyQueued(job)} The provider does not have it yet.`;
    case "submitting":
      if (job.resubmit_at) {
        const again = `it is sent again after ${dateTime(job.resubmit_at)}, and may be charged again`;
        return `We cannot tell whether the provider took this job. Unless it is found there, ${again}.`;
      }
      return "The request is on its way to the provider.";
    case "running":
      return "You can leave this page. The job goes on without it.";
    case "gave_up":
      if (job.error?.code === "result_expired") return "The provider finished, but no longer has the result.";
      if (job.error?.code === "no_result") return "The provider finished, but gave no result.";
      if (job.error?.code === "result_in_doubt")
        return `The provider finished, but its file may not be the result. ${SETTLED_BY[role] ?? "Look at it, and accept it if it is."}`;
      if (UNSAVED.includes(job.error?.code))
        return "The provider finished, but the result could not be saved. Resuming costs nothing.";
      return "We stopped watching, but the provider may still finish. Resuming costs nothing.";
    case "unconfirmed":
      return `We cannot tell whether the provider took this job. ${SETTLED_BY[role] ?? ""}`.trim();
    case "succeeded":
      return job.error ? "This job succeeded, but its result is no longer stored." : "The result is saved.";
    case "failed":
      return "This job ended without a result.";
    default:
      return "This job was canceled.";
  }
}

function whyQueued(job) {
  if (job.blocker) return job.blocker.message;
  if (job.waiting_for === "provider") return "The provider cannot take it for now, and will be asked again.";
  return job.waiting_for === "slot" ? "Waiting for its turn." : "About to be sent.";
}

/** The words for the error of a job or an attempt, if this person is to see any. */
export function errorText({ error, status }, { isOperator }) {
  // A chain's error repeats its step's, which is shown with that step.
  if (error?.code === `step_${status}`) return null;
  if (error?.code === "withdrawn") return null;
  if (isOperator || !error) return error?.message;
  if (Object.hasOwn(FOR_END_USERS, error.code)) return FOR_END_USERS[error.code];
  return status === "failed" ? error.message : null;
}
