// Choosing a file: checked against the deployment's limits before it is read, and previewed if it is a photo.

import { button, el, field, fill } from "./dom.js";
import { size } from "./format.js";

const PREVIEW_PIXELS = 640;
const JSON_LINES = "application/jsonl";

/** `file` was chosen before, `lostName` is one that a reload dropped, and `stored` is an earlier job's. */
export function fileInput(label, required, { catalog, file: chosen, lostName, stored }) {
  const { upload_content_types: types, upload_max_bytes: most } = catalog;
  const isRequired = stored ? !stored.kept : required;
  const accept = types.join(",").replace(JSON_LINES, ".jsonl");
  const input = el("input", { type: "file", accept });
  // Until the person says what takes its place, the job must not run with another file or with none.
  let isLost = Boolean(lostName && !chosen);
  const preview = el("div.preview", { role: "status" });

  function problemWith(file) {
    if (file.size === 0) return "This file is empty.";
    if (file.size > most) return `This file is ${size(file.size)}; the limit is ${size(most)}.`;
    return types.includes(typed(file).type)
      ? ""
      : `This kind of file cannot be uploaded. These can: ${types.join(", ")}.`;
  }

  function withoutFile() {
    if (isLost) return `A reload cannot keep a file. Choose ${lostName} again.`;
    if (stored?.kept) return `That job's file (${size(stored.bytes)}) is used, unless you choose another.`;
    return stored && "That job's file is no longer kept. Choose it again.";
  }

  function forgetLost() {
    isLost = false;
    input.dispatchEvent(new Event("input", { bubbles: true }));
    input.focus();
    show();
  }

  async function show() {
    const [file] = input.files;
    if (file) isLost = false;
    input.required = isRequired || isLost;
    const problem = file ? problemWith(file) : "";
    input.setCustomValidity(problem);
    fill(preview, problem ? el("p.problem", {}, problem) : null);
    const instead = stored?.kept ? "Use that job's file" : "Go without it";
    if (!file && withoutFile())
      fill(
        preview,
        el("p", {}, withoutFile()),
        isLost && !isRequired && button("button", instead, forgetLost),
      );
    const canvas = file && !problem && (await thumbnail(file));
    if (canvas && input.files[0] === file) fill(preview, canvas);
  }

  if (chosen) {
    const transfer = new DataTransfer();
    transfer.items.add(chosen);
    input.files = transfer.files;
  }
  input.addEventListener("change", show);
  show();

  const element = field(label, input, `Up to ${size(most)}`);
  element.append(preview);
  return { element, read: () => input.files[0] && typed(input.files[0]) };
}

/** Browsers know no type for JSON Lines. */
function typed(file) {
  const { name, lastModified } = file;
  return /\.jsonl$/i.test(name) ? new File([file], name, { type: JSON_LINES, lastModified }) : file;
}

/** Draws on a canvas, since an <img> would need `blob:` in the content security policy. */
async function thumbnail(file) {
  const bitmap = file.type.startsWith("image/") && (await createImageBitmap(file).catch(() => null));
  if (!bitmap) return null;
  const scale = Math.min(1, PREVIEW_PIXELS / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = el("canvas", { width, height, role: "img", "aria-label": `Preview of ${file.name}` });
  canvas.getContext("2d").drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas;
}
