// A finished job's files and output.

import { el, icon, whileBusy } from "./dom.js";
import { size } from "./format.js";
import { asText } from "./job-record.js";
import { note, outcomeArea } from "./messages.js";
import { download } from "./names.js";

export const IMAGES = ["image/png", "image/jpeg", "image/webp", "image/gif", "image/avif"];

/** The files and output of a job, or null if it has neither. */
export function result(job, session, save = (saved) => download(session, job, saved)) {
  const hasOutput = job.output !== null && job.output !== undefined;
  if (job.files.length === 0 && !hasOutput) return null;
  const files = job.files.map((saved, index) => file(job, saved, index, save));
  // When there is a file, the output is only the provider's metadata, which an end user does not need.
  const showsOutput = hasOutput && (session.isOperator || files.length === 0);
  const said = answer(job.output);
  return [said, files.length > 0 && el("div.files", {}, files), showsOutput && output(job, !said)];
}

/** A model's answer or a transcript, laid out if it is JSON. */
function answer(output) {
  if (typeof output?.text !== "string" || output.text.trim() === "") return null;
  return output.json ? el("pre.answer", {}, asText(output.json)) : el("p.answer", {}, output.text.trim());
}

function file(job, saved, index, save) {
  const outcome = outcomeArea();
  const caption = el("figcaption");

  function press() {
    outcome.clear();
    return save(saved).catch((error) => outcome.fail(error));
  }

  const link = el("a", { href: saved.url, target: "_blank", rel: "noreferrer" }, saved.name);
  const label = job.files.length > 1 && `Download ${saved.name}`;
  const onclick = () => whileBusy(caption, press);
  caption.append(
    el("span", {}, link, " ", el("span.hint.whole", {}, size(saved.bytes))),
    el("button.primary", { type: "button", "aria-label": label, onclick }, icon("download"), "Download"),
  );
  const doubt = saved.doubt && note("warn", el("p", {}, `This may not be the result: ${saved.doubt}.`));
  return el("figure", {}, doubt, media(saved, index), outcome.element, caption);
}

export function media({ content_type: type, url: src, name }, index) {
  if (IMAGES.includes(type)) return el("img", { loading: "lazy", src, alt: `The result, ${name}` });
  const player = { src, controls: true, preload: index < 4 ? "metadata" : "none", "aria-label": name };
  if (type.startsWith("video/")) return el("video", { ...player, playsinline: true });
  return type.startsWith("audio/") ? el("audio", player) : null;
}

function output({ output, files }, mayOpen) {
  const open = mayOpen && files.length === 0;
  return el("details", { open }, el("summary", {}, "Output"), el("pre", {}, asText(output)));
}
