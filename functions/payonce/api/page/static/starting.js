// Starting a form's job. It goes on while other views are open, and stops at sign-out.

import { clearToast, explain, isHandled, isUnanswered, toast } from "./messages.js";
import { keepLooking } from "./refresh.js";
import { forgetSent, jobMadeBy, send } from "./sending.js";
import { decide } from "./start-questions.js";

const UNANSWERED =
  "No response came, so the job may have started. Starting it again unchanged cannot pay for it twice.";

/** `spellings` are one request as it was typed and as it is sent. `form` is as `decide` takes it. */
export async function startDraft(session, draft, spellings, form) {
  if (draft.start?.step) return;
  const [request, edits, from] = [spellings.at(-1), draft.edits, location.hash];
  const mine = (draft.lastStart = {});
  let [before, key] = [undefined, null];

  function report(start) {
    draft.start = start;
    draft.onStart?.();
  }

  const onUpload = (fraction) =>
    report(fraction < 1 ? { step: "Uploading…", fraction } : { step: "Starting…" });

  function onSend(sentKey) {
    key = sentKey;
    if (draft.edits === edits) draft.note({ isSent: true });
  }

  function arrive(job, isEarlier) {
    const isUntouched = draft.edits === edits;
    if (isUntouched) draft.clear();
    session.lastJob = job;
    const lostTags = Object.keys(request.tags ?? {}).filter((name) => job.tags[name] !== request.tags[name]);
    session.repeated = isEarlier ? { ...job, lostTags } : null;
    report(null);
    const href = `#/jobs/${job.id}`;
    if (draft.onStart && isUntouched) location.hash = href;
    else
      toast("good", isEarlier ? "You had asked for that before." : "Your job was accepted.", href, "Open it");
  }

  function stop(tone, text) {
    draft.note({ isSent: false });
    report({ tone, text });
    if (!draft.onStart) toast(tone, text, form.address, "Back to the form");
  }

  // This only looks for the job, since a start that was reported as failed must never be sent unasked.
  async function settle(failure) {
    const job = key && draft.lastStart === mine && (await jobMadeBy(session, { key, before }));
    if (draft.lastStart !== mine) return true;
    if (job) {
      forgetSent(session);
      arrive(job, false);
    } else if (draft.start === failure) stop("info", "The connection is back. That job was not started.");
    return Boolean(job) || !key;
  }

  clearToast();
  report({ step: "Starting…" });
  try {
    const choice = await decide(session, spellings, form);
    if (!choice) return report(null);
    if (choice.open) return arrive(choice.open, true);
    before = choice.before;
    const about = { before, from, isForm: true, like: form.source?.id };
    // A pick that somebody makes meanwhile would add steps that the bill left out.
    const asPriced = { ...request, pick_step: choice.bill?.pick_step ?? undefined };
    const job = await send(session, asPriced, { ...choice.options, onUpload, onSend }, about);
    arrive(job, job.id === before);
  } catch (error) {
    if (isHandled(error)) return report(null);
    if (!isUnanswered(error)) return stop("bad", `The job was not started. ${explain(error)}`);
    stop("warn", key ? UNANSWERED : `${explain(error)} The job was not started.`);
    const failure = draft.start;
    const look = () => keepLooking(session.signal, () => settle(failure));
    addEventListener("reconnected", look, { once: true, signal: session.signal });
  }
}
