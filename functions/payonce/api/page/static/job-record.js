// What is on record about a job: its request, its cost, its timeline and its details.

import { address, card, el, fill } from "./dom.js";
import { costOf, count, dateTime, dollars, ownerName, sentenceCase, size, time } from "./format.js";
import { isHandled, note } from "./messages.js";
import { STATUSES, badge, errorText, meaning } from "./statuses.js";

const PREVIEW_CHARACTERS = 600;
const SHORT_CHARACTERS = 24;

export function describe(job, session) {
  const { isOperator } = session;
  const error = !job.erased && errorText(job, session);
  const speaksForItself = job.status === "succeeded" && !job.error && job.files.length > 0 && "output" in job;
  const tone = job.status === "succeeded" ? "warn" : STATUSES[job.status].tone;
  const isCanceling = job.cancel_requested && !job.terminal;
  return [
    !speaksForItself && el("p", {}, meaning(job, session)),
    job.blocker && note("warn", el("p", {}, `The provider's last response: ${job.blocker.provider_said}`)),
    isCanceling && note("info", el("p", {}, "A cancel is requested. The job may still finish.")),
    isOperator && job.submission
      ? matching(job)
      : error && note(tone, el("p", {}, error), isOperator && code(job.error.code)),
    isOperator &&
      job.reported_ids.map(({ attempt, provider_job_id: id }) =>
        note(
          "warn",
          el("p", {}, `The provider may have attempt ${attempt} as ${id}. That is not confirmed.`),
        ),
      ),
  ];
}

/** What a person needs to find an `unconfirmed` job in the provider's dashboard. */
function matching({ submission, provider, endpoint, summary, error, steps }) {
  const step = steps?.find((it) => it.status === "unconfirmed");
  const { sent_at: at, idempotency_key: key } = submission;
  const utc = at && `${new Date(at).toISOString().slice(0, 19).replace("T", " ")} UTC`;
  return note(
    "warn",
    el("strong", {}, `Look for it at ${step?.provider ?? provider}`),
    facts({
      Sent: at && [dateTime(at), " ", el("span.hint.whole", {}, `(${utc})`)],
      Endpoint: code(endpoint),
      Request: summary && el("bdi", {}, summary),
      "Idempotency key": code(key),
      // The message's first sentence is dropped, since it is already shown above this note.
      "Why in doubt": error?.message.replace(/^The provider may or may not have this job[^.]*\. /, ""),
    }),
  );
}

/** A job's line: its prompt, and after that its other values, more faintly. */
export function summaryLine(job, session) {
  const [lead, rest] = (job.summary || session.titleOf(job)).split(/ ·( [\w.-]*=.*)/s);
  return [el("bdi", {}, lead), rest && el("span.rest", {}, rest)];
}

export function request(job, session) {
  return job.request && card("Request", requestBody(job, session));
}

export function requestBody({ id, request: asked, preset, file_names: names }, session) {
  const { params, input, files, like } = asked;
  const declared = session.presetNamed(preset)?.params ?? {};
  const labelOf = (name) => (name === "file_url" ? "File" : (declared[name]?.label ?? sentenceCase(name)));
  const isFile = (name) => files.some((file) => file.name === name);
  const entries = preset
    ? Object.entries(params ?? {}).flatMap(([name, value]) => (isFile(name) ? [] : [[labelOf(name), value]]))
    : Object.entries(input ?? {});
  for (const file of files) {
    const about = [names?.[file.name] ?? file.key, size(file.bytes), !file.kept && "no longer kept"];
    entries.push([labelOf(file.name), about.filter(Boolean).join(" · ")]);
  }
  function inputPicture({ name }) {
    const place = el("div.part");
    const show = ({ url }) =>
      url && fill(place, el("img.proof", { src: url, alt: `Input: ${labelOf(name)}` }));
    session.read(`/v1/jobs/${id}/inputs/${encodeURIComponent(name)}`).then(show, isHandled);
    return place;
  }
  const values = entries.map(([name, value]) => {
    const text = typeof value === "boolean" && preset ? (value ? "Yes" : "No") : asText(value);
    const content = typeof value === "object" && value ? el("pre", {}, text) : text;
    const isLong = text.length > SHORT_CHARACTERS;
    return el(isLong ? "div.long" : "div", {}, el("dt", {}, name), el("dd", { dir: "auto" }, content));
  });
  const pictures = session.isOperator && files.filter(({ kept, key }) => kept && !key).map(inputPicture);
  const canOpen = like && session.role !== "job_reader";
  return [
    values.length > 0 ? el("dl.values", {}, values) : el("p.hint", {}, "It has no values of its own."),
    pictures,
    canOpen && el("p.hint", {}, "Made from ", el("a", { href: `#/jobs/${like}` }, "an earlier job"), "."),
    preset &&
      input &&
      el("details", {}, el("summary", {}, "The provider's input"), el("pre", {}, asText(input))),
  ];
}

export function timeline(job, { isOperator }) {
  const day = (moment) => new Date(moment).toDateString();
  const moments = job.timeline.map(({ at, status, code: cause }) =>
    el(
      `li.${STATUSES[status].tone}`,
      {},
      el("span", {}, STATUSES[status].label, " ", isOperator && code(cause)),
      el("time.hint", { datetime: at }, day(at) === day(job.created_at) ? time(at) : dateTime(at)),
    ),
  );
  return card("Timeline", el("ol.timeline", {}, moments));
}

export function attempts(job, session) {
  const earlier = job.attempts.map((past) => {
    const error = !job.erased && errorText(past, session);
    return el(
      "li",
      {},
      el("div.title", {}, el("strong", {}, `Attempt ${past.attempt}`), badge(past)),
      error && el("p", {}, error),
      facts({
        Cost: attemptCost(past),
        Ended: dateTime(past.ended_at),
        Provider: session.isOperator && past.provider !== job.provider && past.provider,
        "Provider's id": session.isOperator && code(past.provider_job_id),
      }),
    );
  });
  return earlier.length > 0 && card("Earlier attempts", el("ol.attempts", {}, earlier));
}

export function details(job, { isOperator, titleOf }) {
  const isRepeated = job.attempt > 1 && !job.steps;
  const providers = job.steps ? [...new Set(job.steps.map((step) => step.provider))] : [job.provider];
  const internals = {
    Provider: [...providers, job.provider_status].filter(Boolean).join(" · "),
    Endpoint: job.endpoint,
    Fallback: job.fallback && titleOf({ preset: job.fallback }),
    Polls: job.polls,
    Owner: el("a", { href: address("jobs", { owner: job.owner }) }, ownerName(job.owner)),
    Tier: job.tier,
    "Provider's id": code(job.provider_job_id),
    "Unlinked ids": code(job.unlinked_ids.join(", ")),
    "Idempotency key": code(job.key),
    Metadata: code(job.metadata && JSON.stringify(job.metadata)),
  };
  return card(
    "Details",
    isOperator &&
      job.second_charges.map(({ attempt, provider_job_id: id }) =>
        note(
          "warn",
          el("p", {}, `The provider also took attempt ${attempt}, as ${id}, and may charge for it.`),
        ),
      ),
    facts({
      Cost: job.spend && [
        el("strong", {}, costOf(job, "Unknown")),
        isRepeated && ` for ${count(job.attempt, "attempt")}`,
        job.steps?.some(({ status }) => status && status !== "queued") &&
          (job.status === "succeeded" ? " for all its steps" : " for its steps so far"),
      ],
      [`Attempt ${job.attempt}`]: job.spend && isRepeated && attemptCost(job),
      ...(isOperator && internals),
      "Job id": code(job.id),
    }),
  );
}

export const linkPreview = (found) =>
  facts({
    "Provider's id": code(found.provider_job_id),
    State: found.state ?? `Not known. ${found.problem}`,
    "Named for this job": found.reported_for_this_job ? "Yes, by the provider" : null,
    "Provider says": code(found.reply?.slice(0, PREVIEW_CHARACTERS)),
  });

function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return el(
    "dl.facts",
    {},
    known.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}

function attemptCost({ status, cost_usd: cost, estimate_usd: estimate }) {
  if (status === "queued") return "Not sent";
  if (cost !== null) return dollars(cost);
  return estimate ? `About ${dollars(estimate)}` : "Unknown";
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const code = (text) => (text ? el("code", {}, text) : null);
