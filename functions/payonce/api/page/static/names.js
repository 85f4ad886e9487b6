// What a job of a sheet is called, on the screen and as a download.

import { saveAs } from "./dom.js";

const STEM_CHARACTERS = 60;

const shortId = (job) => job.id.slice("job_".length, "job_".length + 12);
export const rowKey = (job) => (job.metadata?.row_key === undefined ? null : `${job.metadata.row_key}`);
const withoutEnding = (name) => name.replace(/(?<=.)\.\w+$/, "");

/** What tells a sheet's job from the other takes and versions of its row, which have the same summary. */
export function versionOf(job) {
  if (!job.tags.batch || job.is_step) return [];
  return [
    job.download_name ? stemOf(job) : [rowKey(job), shortId(job)].filter(Boolean).join(" · "),
    job.key.includes("~") && "Redo",
  ];
}

/** A sheet's `--name` is used as it is. Any other name has the job's id, so that no two are the same. */
function stemOf(job, step) {
  const [path] = Object.values(job.file_names ?? {});
  const text = rowKey(job) ?? (path ? withoutEnding(path.split("/").at(-1)) : (job.summary ?? ""));
  const words = text.split(" · ")[0].match(/[\p{L}\p{M}\p{N}_]+/gu) ?? ["job"];
  const label = [...words.join("-")].slice(0, STEM_CHARACTERS).join("");
  const stem = job.download_name ?? `${label}-${shortId(job)}`;
  const part = step && [step.name, step.take].filter(Boolean).join("-");
  if (stem.includes("{step}")) return stem.replaceAll("{step}", part ?? job.steps?.at(-1).name ?? "");
  return part ? `${stem}-${part}` : stem;
}

/** Saves a file of the job, or of one of its steps. The link is asked for now, since an earlier one may be old. */
export async function download(session, job, file, step) {
  const isOneOfSeveral = (step ?? job).files.length > 1;
  const stem = stemOf(job, step) + (isOneOfSeveral ? `-${withoutEnding(file.name)}` : "");
  const path = `/v1/jobs/${step?.job_id ?? job.id}/files/${encodeURIComponent(file.name)}`;
  saveAs((await session.read(`${path}?${new URLSearchParams({ stem })}`)).url, file.name);
}
