// What a person can do to a job, given its present state and their role.

import { confirmAction } from "./confirm.js";
import { address, button, el, refill, whileBusy } from "./dom.js";
import { count, dateTime, ownerName } from "./format.js";
import { linkPreview } from "./job-record.js";
import { isUnanswered, note } from "./messages.js";
import { rowKey } from "./names.js";
import { billLine, priceOf } from "./price.js";
import { keepLooking } from "./refresh.js";
import { forgetSent, send } from "./sending.js";
import { changeList } from "./start-questions.js";
import { needsPick, stoppedStep } from "./statuses.js";

const canRunAgain = (job, session) =>
  Boolean(job.request) &&
  (session.isOperator || !job.is_step) &&
  (job.preset ? Boolean(session.presetNamed(job.preset)) : session.isOperator);
const hasItsFiles = (job) => job.request?.files.every(({ kept }) => kept);
const MAY_BE_CHARGED = "The provider may have charged for the abandoned attempt. If so, you pay twice.";
const isInDoubt = (job) => job.needs_attention && !needsPick(job);
const isAdmin = ({ role }) => role === "admin";

// `confirm` is asked again whenever the job changes. `learn` fetches what the question needs.
// `rereads` is true where the question says something that may have stopped being true since the last poll.
// An action that pays has `made`, which finds out whether an unanswered call did.
const ACTIONS = [
  {
    label: "Accept result",
    when: (job, session) => isAdmin(session) && job.can_accept,
    confirm: (job) => ({
      title: "Accept this as the result?",
      text:
        job.steps || job.is_step
          ? "The step succeeds with its files as they are. Any later steps of its chain then run, and are paid for."
          : "The job succeeds with its files as they are. Nothing is paid.",
      yes: "Accept",
    }),
    run: ({ api }, job) => api.resolve(job, { accept: true }),
  },
  {
    label: "Resume",
    primary: true,
    when: (job) => job.status === "gave_up",
    run: ({ api }, job) => api.resume(job),
  },
  {
    label: "Fetch again",
    primary: true,
    when: (job) => ["result_missing", "result_lost"].includes(job.error?.code),
    run: ({ api }, job) => api.resume(job),
  },
  {
    label: "Retry",
    primary: true,
    when: (job) => job.status === "failed" && !job.erased && job.error?.code !== "step_expired",
    async learn(session, job) {
      const stepId = stoppedStep(job)?.job_id;
      const [known, failed] = await Promise.all([
        nextAttempt(session, job),
        stepId ? session.api.get(stepId) : job,
      ]);
      return { ...known, isAbandoned: failed.error?.code === "abandoned" };
    },
    confirm: (job, { details, isAbandoned }) => ({
      title: "Retry this job?",
      text: job.steps
        ? "This tries the step that stopped, and goes on from there. Those steps are paid for."
        : `Attempt ${job.attempt} ${isAbandoned ? "was abandoned" : "failed"}. This starts attempt ${job.attempt + 1}, and it is paid for.`,
      details: [isAbandoned && note("warn", el("p", {}, MAY_BE_CHARGED)), details],
      yes: "Pay and retry",
    }),
    run: ({ api }, job) => api.retry(job),
    made: newerAttempt,
  },
  {
    label: "Run again",
    when: (job, session) =>
      job.terminal && job.status !== "failed" && canRunAgain(job, session) && hasItsFiles(job),
    async learn(session, job) {
      const [request, { api, signal }] = [sameAgain(job), session];
      const [last, { line: price }, plan] = await Promise.all([
        api.find(request, { signal }),
        priceOf(session, request, signal),
        planOf(session, job),
      ]);
      return { last, price, edits: editsSince(session, plan, "The new job uses the preset as it is now.") };
    },
    confirm: (job, { last, price, edits }) => ({
      title: "Run this again?",
      text: job.steps
        ? "This does the last step again, and any other that has no result. Those steps are paid for."
        : `This starts ${last ? "one more" : "a new"} job, and it is paid for.`,
      details: [last && lastRun(last), edits, price],
      yes: "Pay and run",
    }),
    run: async (session, job, { last }) =>
      (session.lastJob = await send(
        session,
        sameAgain(job),
        { again: last ?? undefined, alongside: true },
        { from: location.hash },
      )),
    async made(session, job, { last }) {
      const latest = await session.api.find(sameAgain(job));
      if (latest?.id === last?.id) return false;
      forgetSent(session);
      return latest;
    },
  },
  {
    label: "Edit and run",
    when: (job, session) => !isInDoubt(job) && canRunAgain(job, session),
    href: (job) => address("new", { like: job.id }),
  },
  {
    label: "Link provider's job",
    primary: true,
    when: (job, session) => isAdmin(session) && job.can_link,
    confirm: () => ({
      title: "Link the provider's job",
      text: "If the provider's dashboard shows this job, give its id. It is followed at no new cost.",
      ask: "Provider's job id",
      yes: "Look it up",
    }),
    async run({ api }, job, { answer: id }) {
      const found = await api.previewLink(job, id);
      if (found.held_by && found.held_by.id !== job.id) throw new Error(heldBy(found));
      const agreed = await confirmAction({
        title: "Is this the job?",
        text: `Once it is linked, its result is shown to ${ownerName(job.owner)}.`,
        details: linkPreview(found),
        yes: "Link",
      });
      return agreed ? api.resolve(job, { provider_job_id: id }) : api.get(job);
    },
  },
  {
    label: "Unlink provider's job",
    when: (job, session) => isAdmin(session) && job.can_unlink,
    confirm: () => ({
      title: "Unlink the provider's job?",
      text: "Do this if it is another job's. Its result is taken away, and its id can be linked elsewhere.",
      yes: "Unlink",
      danger: true,
    }),
    run: ({ api }, job) => api.unlink(job, job.provider_job_id),
  },
  {
    label: "Resubmit",
    when: (job, session) => isAdmin(session) && job.status === "unconfirmed",
    learn: nextAttempt,
    confirm: (job, { details }) => ({
      title: "Send this job again?",
      text: "If the provider did take the last request, this job may be charged again. Check there first.",
      details,
      yes: "Resubmit",
      danger: true,
    }),
    run: ({ api }, job) => api.resolve(job, { resubmit: true }),
    made: newerAttempt,
  },
  {
    label: "Abandon",
    when: (job, session) => isAdmin(session) && isInDoubt(job),
    confirm: () => ({
      title: "Abandon this job?",
      text: "It is marked as failed and no longer followed. The provider may have charged for it.",
      yes: "Abandon",
      danger: true,
    }),
    run: ({ api }, job) => api.resolve(job, { abandon: true }),
  },
  {
    label: "Cancel job",
    when: (job) => job.can_cancel && !job.cancel_requested,
    rereads: (job) => job.status === "queued",
    confirm: (job) => ({
      title: "Cancel this job?",
      text: needsPick(job)
        ? "No further step starts, and its takes can no longer be picked. Canceling costs nothing."
        : job.status === "queued"
          ? "The provider does not have it yet, so canceling now costs nothing."
          : `${job.steps ? "No further step starts. " : ""}The provider may still charge for the work that it has done.`,
      yes: "Cancel job",
      danger: true,
    }),
    run: ({ api }, job) => api.cancel(job),
  },
  {
    // Even where the provider has no cancel, one stops `on_unconfirmed` from paying again.
    label: "Do not send again",
    when: (job) => Boolean(job.resubmit_at) && !job.can_cancel,
    run: async ({ api }, job) => api.get(await api.cancel(job)),
  },
  {
    label: "Erase",
    apart: true,
    when: (job) => job.terminal && !job.erased,
    confirm: (job) => ({
      title: "Erase this job?",
      text: `Its upload, request, output and files are deleted for good, except an upload that another job still uses.${job.steps ? " So are its steps', unless another chain uses them." : ""}`,
      yes: "Erase",
      danger: true,
    }),
    run: ({ api }, job) => api.erase(job),
  },
  {
    label: "Erase user",
    when: (job, session) => session.isOperator && (job.visitor || job.owner.startsWith("user:")),
    confirm: (job) => ({
      title: `Erase ${ownerName(job.owner)}?`,
      text: "All of their jobs, uploads and tokens are deleted for good. Their spend stays in the totals, without their name.",
      yes: "Erase this user",
      danger: true,
    }),
    run: (session, job) => eraseUser(session, job, job.owner),
  },
];

const FORCE_CANCEL = {
  label: "Cancel anyway",
  when: (job) => job.can_cancel,
  confirm: () => ({
    title: "Cancel anyway?",
    text: "If the job has just finished, the provider erases the result that you paid for.",
    yes: "Cancel anyway",
    danger: true,
  }),
  run: ({ api }, job) => api.cancel(job, { force: true }),
};

/** A sheet's job keeps its row's `key` cell and its batch tag, so that the new job is found with the old. */
function sameAgain(job) {
  const key = rowKey(job);
  return {
    like: job.id,
    ...(job.tags.batch && { tags: job.tags, metadata: key ? { row_key: key } : undefined }),
  };
}

async function eraseUser({ api }, job, user) {
  let erasure;
  do erasure = await api.request("POST", "/v1/users/erase", { owner: user });
  while (erasure.more);
  return { ...(await api.get(job)), erasure, user };
}

export async function planOf({ api, signal }, job) {
  return (await api.request("POST", "/v1/plans", { jobs: [{ job_id: job.id }] }, { signal })).plans[0];
}

async function nextAttempt(session, job) {
  const plan = await planOf(session, job);
  const edits = editsSince(session, plan, "This sends the old request. Edit and run sends the new one.");
  return { details: [edits, billLine(session, plan.to_pay_again)] };
}

export const editsSince = ({ isOperator }, plan, consequence) =>
  plan.outdated &&
  isOperator && [el("p", {}, `Its preset has been edited since. ${consequence}`), changeList(plan)];

async function newerAttempt({ api }, job) {
  const latest = await api.get(job);
  return latest.attempt > job.attempt && latest;
}

const heldBy = ({ held_by: { id, owner } }) =>
  `That id is held by ${id}, a job of ${ownerName(owner)}. If that is a mistake, unlink it there first.`;

const lastRun = (job) =>
  note(
    "info",
    el(
      "p",
      {},
      `You already ran it again on ${dateTime(job.created_at)}. `,
      el("a", { href: `#/jobs/${job.id}` }, "Open that job"),
    ),
  );

/** `onChange` gets the job as an action left it, or its id if it has to be read again. */
export function actionBar(session, outcome, onChange, signal) {
  const element = el("div.actions");
  let shown = null;
  let asking = null;
  let performed = 0;

  const applies = (action, job) => shown.attempt === job.attempt && action.when(shown, session);
  const asItIs = (job) => (now) => snapshotOf(now) === snapshotOf(job);

  async function ask(action, job, known) {
    if (!action.confirm) return true;
    const reread = async () => action.rereads?.(shown) && arrive(await session.api.get(job, { signal }));
    await reread();
    while (!signal.aborted && applies(action, job)) {
      asking = { action, job, known, dialog: confirmAction(action.confirm(shown, known)) };
      const answer = await asking.dialog.finally(() => (asking = null));
      const agreedTo = action.confirm(shown, known).text;
      if (answer) await reread();
      if (!answer || action.confirm(shown, known).text === agreedTo) return answer;
    }
    if (action.rereads && !signal.aborted) outcome.say("info", "The job has changed meanwhile.");
    return false;
  }

  // `job` is the one that the button was drawn for, so a retry names the attempt that the person saw.
  async function perform(action, job) {
    let known = {};
    try {
      known = (await action.learn?.(session, job)) ?? {};
      known.answer = await ask(action, job, known);
      if (!known.answer) return;
      performed += 1;
      outcome.clear();
      const changed = await action.run(session, job, known);
      arrive(changed);
      if (changed.cancel) reportCancel(changed);
      if (changed.erasure) reportErasure(changed);
    } catch (error) {
      if (known.answer && action.made && isUnanswered(error)) return findOut(action, job, known);
      const owner = job.owner === session.owner || action.label === "Run again" ? null : job.owner;
      // A conflict is news of a change that is not on the screen yet.
      outcome.fail(error, { owner, whileTrue: error.status === 409 ? null : asItIs(shown) });
      if (error.status && error.status !== 401) onChange(job.id);
    }
  }

  function arrive(job) {
    if (job.id === shown.id) onChange(job);
    else if (!signal.aborted) location.hash = `#/jobs/${job.id}`;
  }

  // The same button will soon pay for the attempt after this one, so say what became of this one.
  function findOut(action, job, known) {
    outcome.say("warn", "No response came, so it may have started. This page checks as soon as it can.");
    const message = outcome.element.firstChild;
    const mine = performed;
    keepLooking(signal, async () => {
      const made = await action.made(session, job, known);
      if (performed !== mine) return true;
      if (!made) {
        if (message.isConnected)
          outcome.say("info", "It did not start, and cost nothing.", { whileTrue: asItIs(job) });
        return false;
      }
      arrive(made);
      const text = `The response was lost, but ${made.steps ? "it" : `attempt ${made.attempt}`} did start.`;
      if (made.id === job.id) outcome.say("info", text, { whileTrue: (now) => now.attempt === made.attempt });
      return true;
    });
  }

  function reportCancel(job) {
    const whileTrue = asItIs(job);
    const sent = job.provider_job_id ? " The provider had the job, and may charge for its work." : "";
    if (job.cancel === "confirmed")
      return outcome.say("good", `The cancel is confirmed.${sent}`, { whileTrue });
    if (job.cancel === "requested" && !job.cancel_needs_force) return;
    if (!job.cancel_needs_force) {
      return outcome.say("warn", `Not canceled. ${job.cancel_reason ?? "The provider refused."}`, {
        whileTrue,
      });
    }
    const text = "Not canceled: at this provider, a cancel erases a result that has just finished.";
    outcome.say("warn", text, { more: control(FORCE_CANCEL, job), whileTrue: FORCE_CANCEL.when });
  }

  function reportErasure({ erasure, user }) {
    if (erasure.done) return outcome.say("good", "Nothing of that user is left.");
    const again = { label: "Erase the rest", run: (_, job) => eraseUser(session, job, user) };
    const left = erasure.unfinished_jobs.length
      ? `${count(erasure.unfinished_jobs.length, "job")} must end first`
      : "another job still uses an upload of theirs";
    outcome.say("warn", `Not all of ${ownerName(user)} is erased: ${left}.`, { more: control(again, shown) });
  }

  function control(action, job) {
    if (action.href) return el("a.button", { href: action.href(job) }, action.label);
    const kind = action.primary ? "button.primary" : action.apart ? "button.apart" : "button";
    return button(kind, action.label, () => whileBusy(element, () => perform(action, job)));
  }

  return {
    element,
    show(job) {
      shown = job;
      outcome.review(job);
      if (asking && applies(asking.action, asking.job)) {
        asking.dialog.reword(asking.action.confirm(job, asking.known).text);
      } else if (asking) {
        asking.dialog.close();
        const whileTrue = (now) => now.attempt === job.attempt;
        outcome.say("info", "That question was withdrawn, since the job changed meanwhile.", { whileTrue });
      }
      const offered = session.role === "job_reader" ? [] : ACTIONS.filter(({ when }) => when(job, session));
      const state = [job.attempt, job.provider_job_id, offered.map(({ label }) => label)];
      refill(element, state, () => offered.map((action) => control(action, job)));
    },
  };
}

const snapshotOf = (job) => `${job.status} ${job.attempt} ${job.erased}`;
