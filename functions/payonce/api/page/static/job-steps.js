// A chain's steps, each with its own result, or with why it stopped the chain.

import { el, refill } from "./dom.js";
import { costOf, sentenceCase } from "./format.js";
import { describe } from "./job-record.js";
import { result } from "./job-result.js";
import { isHandled, note } from "./messages.js";
import { download } from "./names.js";
import { badge, stoppedStep } from "./statuses.js";
import { chainTakes } from "./tiles.js";

/** `onChange` is called when the chain has to be read again. */
export function stepsCard(session, { steps }, onChange, signal) {
  const rows = steps.flatMap(({ name, take }, index) => {
    if (!take) return stepRow(session, index, signal);
    return take === 1 ? takesRow(session, name, onChange, signal) : [];
  });
  const list = el(
    "ol.steps",
    {},
    rows.map(({ element }) => element),
  );
  return {
    element: el("section.card", {}, el("h2", {}, "Steps"), list),
    show: (chain, linksFrom) => rows.forEach((row) => row.show(chain, linksFrom)),
  };
}

function takesRow(session, name, onChange, signal) {
  const [stop, takes] = [el("div.part"), chainTakes(session, onChange, signal)];
  function show(chain) {
    const problem = session.isOperator && stoppedStep(chain)?.name === name && chain.error.message;
    refill(stop, problem, () => problem && note("warn", el("p", {}, problem)));
    takes.show(chain, name);
  }
  return { element: el("li", {}, el("h3", {}, sentenceCase(name)), stop, takes.element), show };
}

function stepRow(session, index, signal) {
  const [head, body] = [el("div.title"), el("div.part")];
  // A token for one job cannot read that job's steps.
  const canRead = session.role !== "job_reader";
  let [chain, links, job, readFor] = [null, 0, null, null];

  function draw() {
    const step = chain.steps[index];
    const isStopping = stoppedStep(chain) === step;
    // The step's own job may have been read before the chain's latest status for it.
    const known = job?.status === step.status ? job : null;
    const about = [
      known && costOf(known),
      step.reused && "Reused from an earlier chain",
      isStopping && "Stopped the chain",
    ].filter(Boolean);
    const name = sentenceCase(step.name);
    const href = step.job_id && canRead && `#/jobs/${step.job_id}`;
    refill(head, [step, about], () => [
      el(
        "span",
        {},
        el("h3", {}, href ? el("a", { href }, name) : name),
        el("span.hint", {}, about.join(" · ")),
      ),
      step.status ? badge(step) : el("span.badge.plain", {}, step.job_id ? "Expired" : "Not started"),
    ]);
    const isShownAbove = chain.status === "succeeded" && index === chain.steps.length - 1 && !chain.erased;
    refill(
      body,
      [known?.status, known?.attempt, known?.erased, isStopping, isShownAbove, known && links],
      () => {
        if (!known) return null;
        if (isShownAbove) return el("p.hint", {}, "Its result is the chain's, above.");
        const save = (file) => download(session, chain, file, { ...step, files: known.files });
        return [(isStopping || known.erased) && describe(known, session), result(known, session, save)];
      },
    );
  }

  async function show(latest, linksFrom) {
    chain = latest;
    draw();
    const { job_id: id, status } = chain.steps[index];
    const wanted = JSON.stringify([id, status, chain.attempt, chain.erased, chain.spend, linksFrom]);
    if (!status || !canRead || wanted === readFor) return;
    readFor = wanted;
    try {
      const read = await session.api.get(id, { signal });
      if (readFor !== wanted) return;
      [job, links] = [read, linksFrom];
      draw();
    } catch (error) {
      if (!isHandled(error)) readFor = null; // The step is read again at the chain's next poll.
    }
  }

  return { element: el("li", {}, head, body), show };
}
