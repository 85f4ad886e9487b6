// Telling the user what happened, on the screen and through a screen reader.

import { el, fill, icon } from "./dom.js";
import { ownerName } from "./format.js";

// The server's messages for these codes name fields of the API, so the page has its own.
// Each code follows a race with an edit or another tab.
const REFUSALS = {
  outdated: "Its preset has just been edited. Start it again to see what changed.",
  not_ended: "An earlier job for this request may be at its provider. It can be redone once that has ended.",
  too_many_versions: "This request has been redone too often. Open its job, and use Run again.",
};

export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

/** `tone` is good, warn, bad or info. */
export const note = (tone, ...children) => el(`div.note.${tone}`, {}, children);

/** News of something that ended after its view was left. It stays until it is followed or closed. */
export function toast(tone, text, href, label) {
  const close = { type: "button", "aria-label": "Close this notice", onclick: clearToast };
  const link = el("a", { href, onclick: clearToast }, label);
  fill(
    document.getElementById("toast"),
    el(`div.notice.${tone}`, {}, el("p", {}, text, " ", link), el("button.quiet", close, icon("close"))),
  );
}

export const clearToast = () => fill(document.getElementById("toast"));

/** A live region for the outcome of what the user just did. A message lasts only while it is true. */
export function outcomeArea() {
  const element = el("div.outcome", { role: "alert" });
  let holds = null;
  return {
    element,
    clear: () => fill(element),
    /** `review` takes the message away once `whileTrue` is false of what the view then shows. */
    say(tone, text, { more, whileTrue = null } = {}) {
      holds = whileTrue;
      fill(element, note(tone, el("p", {}, text), more)).scrollIntoView({ block: "nearest" });
    },
    review(state) {
      if (holds && !holds(state)) fill(element);
    },
    fail(error, { owner, whileTrue } = {}) {
      if (isHandled(error)) return;
      this.say("bad", explain(error, owner), { whileTrue });
      const message = element.firstChild;
      if (error.status === 0) addEventListener("reconnected", () => message.remove(), { once: true });
    },
  };
}

/** True for a call that was dropped because its view was left, and for one that ends the session. */
export function isHandled(error) {
  if (error.status === 401) dispatchEvent(new Event("session-ended"));
  return error.status === 401 || error.name === "AbortError";
}

/** True if the server may have done what was asked, though the call failed. */
export const isUnanswered = (error) => error.status === 0 || error.status >= 500;

/** `owner` is given where the call was about someone else's job. */
export function explain(error, owner) {
  if (error.code === "network" || error.code === "timeout") return "The server could not be reached.";
  const text = Object.hasOwn(REFUSALS, error.code) ? REFUSALS[error.code] : error.message;
  // The server speaks of a cap as it would to the job's owner.
  return owner && error.code === "cap_reached"
    ? text.replace(/\byour\b/, () => `${ownerName(owner)}'s`)
    : text;
}
