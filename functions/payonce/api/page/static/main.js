// Starts the page: signs in, picks up a job that a reload cut off, and follows the address.

import { watchAttention } from "./attention.js";
import { watchConnection } from "./connection.js";
import { draftFor, dropDrafts } from "./drafts.js";
import { clearToast, isHandled, toast } from "./messages.js";
import { watchPauses } from "./providers.js";
import { failure, showAlone, showRoute } from "./router.js";
import { forgetSent, jobMadeBy, lastSent } from "./sending.js";
import { forget, openSession, savedKey } from "./session.js";
import { signInView } from "./sign-in.js";
import { isActive } from "./statuses.js";

const ENDED = "The API key or token has expired or was revoked. Jobs that you started go on.";
let session = null;

async function signIn(key) {
  const opened = await openSession(key);
  const cutOff = await takeCutOffStart(opened);
  const lastJob = (opened.lastJob = cutOff?.job ?? opened.lastJob);
  const [view, search] = location.hash.split("?");
  const isIdle = ["", "#/new"].includes(view) && !draftFor(opened).isUnsent;
  const opensJob = cutOff
    ? cutOff.from === location.hash
    : lastJob && isActive(lastJob) && isIdle && !search?.includes("like=");
  if (opensJob) {
    history.pushState(null, "", `#/jobs/${lastJob.id}`);
  }
  setSession(opened);
  if (cutOff && !opensJob) toast("good", "Your job was accepted.", `#/jobs/${lastJob.id}`, "Open it");
  await showRoute(session);
}

/** A start whose answer was never shown, with its `job`, if it did make one. */
async function takeCutOffStart(opened) {
  const sent = lastSent(opened);
  const job = sent && (await jobMadeBy(opened, sent));
  forgetSent(opened);
  if (!job) return null;
  const draft = draftFor(opened, sent.like);
  if (sent.isForm && draft.kept.isSent) draft.clear();
  return { ...sent, job };
}

/** What was typed is kept, for when the same user signs in again. */
function endSession(problem) {
  forget("key");
  setSession(null);
  showAlone(signInView(signIn, problem));
}

function setSession(opened) {
  session?.end();
  session = opened;
  clearToast();
  watchConnection(opened && (() => opened.read("/v1/me", opened.signal).catch(isHandled)));
  if (session?.isOperator) {
    watchAttention(session);
    watchPauses(session);
  }
  document.getElementById("account").hidden = !session;
  document.getElementById("who").textContent = session?.isOperator ? session.owner : "";
}

async function start() {
  removeEventListener("online", start);
  const key = savedKey();
  if (!key) return endSession();
  try {
    await signIn(key);
  } catch (error) {
    if (error.status === 401) return endSession(ENDED);
    showAlone(failure(error, start));
    addEventListener("online", start);
  }
}

addEventListener("hashchange", () => session && showRoute(session));
addEventListener("session-ended", () => session && endSession(ENDED));
document.getElementById("sign-out").addEventListener("click", () => {
  history.replaceState(null, "", location.pathname);
  endSession();
  dropDrafts();
  forget();
});
start();
