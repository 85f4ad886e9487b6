// The forms that come first: for a key, and for the id of the job that a token reads.

import { el, field, form, heading } from "./dom.js";
import { explain, outcomeArea } from "./messages.js";

export function signInView(signIn, problem) {
  const outcome = outcomeArea();
  const input = el("input", { type: "password", required: true, autocomplete: "off", spellcheck: "false" });
  if (problem) outcome.say("warn", problem);

  async function submit() {
    const key = input.value.trim();
    if (!/^[!-~]+$/.test(key)) return outcome.say("bad", "An API key has no spaces and no special letters.");
    outcome.clear();
    await signIn(key).catch((error) => outcome.say("bad", explain(error)));
  }

  return form(
    "form.card.sign-in",
    submit,
    heading("Sign in"),
    field("API key or token", input, "It stays in this tab, and is forgotten when you close it."),
    outcome.element,
    el("button.primary", {}, "Sign in"),
  );
}

/** What a token for one job sees when the address does not name that job. */
export function jobPickerView() {
  const id = el("input", { required: true, pattern: "\\s*job_[0-9a-f]{32}\\s*", placeholder: "job_…" });
  return form(
    "form.card.sign-in",
    () => (location.hash = `#/jobs/${id.value.trim()}`),
    heading("Open your job"),
    field("Job id", id, "This token reads one job."),
    el("button.primary", {}, "Open"),
  );
}
