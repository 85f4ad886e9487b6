// The form for one job: a preset's values, or the changes to an earlier job, `source`.

import { address, el, field, fill, form } from "./dom.js";
import { fileInput } from "./file-input.js";
import { clearToast, isHandled, outcomeArea } from "./messages.js";
import { paramInput } from "./param-input.js";
import { priceLine, priceOf } from "./price.js";
import { keepFresh } from "./refresh.js";
import { startDraft } from "./starting.js";
import { tagsInput } from "./tags.js";

const TYPING_MS = 600;

export function jobForm(session, { preset, source, draft, signal }) {
  const bound = binder(session, source, draft);
  const fields = preset ? presetFields(bound, preset, source) : inputFields(bound, source, draft);
  const { batch, ...inherited } = source?.tags ?? {};
  const tags =
    session.isOperator &&
    tagsInput(draft.kept.values.tags ?? Object.entries(inherited), (it) => draft.set("tags", it));
  const outcome = outcomeArea();
  const price = el("div", { role: "status" }, session.isOperator && priceLine("Checking the price…"));
  const bar = el("progress", { "aria-label": "Upload" });
  const step = el("p.hint", { role: "status" });
  const sending = el("div.sending", { hidden: true }, bar, step);
  const here = address("new", source ? { like: source.id } : { preset: preset.name });

  function submit() {
    const chosen = tags ? tags.read() : {};
    const labels = tags && (source || Object.keys(chosen).length > 0) ? { tags: chosen } : {};
    const spellings = [fields.request((text) => text), fields.request((text) => text.trim())];
    if (JSON.stringify(spellings[0]) === JSON.stringify(spellings[1])) spellings.pop();
    return startDraft(
      session,
      draft,
      spellings.map((it) => ({ ...it, ...labels, file_names: fileNames(it) })),
      { address: here, source, shownUsd },
    );
  }

  function showStart() {
    const { start } = draft;
    sending.hidden = !start?.step;
    if (start?.fraction) bar.value = start.fraction;
    else bar.removeAttribute("value");
    if (step.textContent !== (start?.step ?? "")) step.textContent = start?.step ?? "";
    if (start?.text) outcome.say(start.tone, start.text);
    else outcome.clear();
  }

  let priced, timer, shownUsd;
  const pricing = () => {
    const request = fields.request((text) => text.trim());
    // A chain's steps are reused only for the same files, so another file may have another price.
    const named = (_, value) =>
      value instanceof File ? [value.name, value.size, value.lastModified] : value;
    return [request, JSON.stringify(request, named)];
  };

  async function showPrice() {
    const [request, asked] = pricing();
    priced = asked;
    const { line, usd } = request
      ? await priceOf(session, request, signal)
      : { line: priceLine("Price unknown") };
    if (priced !== asked) return;
    shownUsd = usd;
    if (line.textContent !== price.textContent) fill(price, line);
  }

  function onEdit() {
    if (draft.start?.tone === "bad" || draft.start?.tone === "info") draft.start = null;
    showStart();
    if (!session.isOperator || pricing()[1] === priced) return;
    priced = shownUsd = null;
    fill(price, priceLine("Checking the price…", "\u00a0"));
    clearTimeout(timer);
    timer = setTimeout(() => showPrice().catch(isHandled), TYPING_MS);
  }

  const element = form(
    "form.card",
    submit,
    el("h2", {}, session.titleOf(source ?? { preset: preset.name })),
    fields.elements,
    tags && tags.element,
    sending,
    outcome.element,
    el("div.submit", {}, price, el("button.primary", {}, "Start job")),
  );
  element.addEventListener("input", onEdit);
  draft.onStart = showStart;
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    if (draft.onStart === showStart) draft.onStart = null;
  });
  if (draft.start?.text) clearToast();
  showStart();
  if (session.isOperator) keepFresh(300, signal, showPrice)();
  return element;
}

/** A control that starts from the draft, or else from `source`, and keeps the draft up to date. */
function binder({ catalog }, source, draft) {
  return (name, param, build) => {
    // The slot is named with its type, so that what was typed follows a change of preset only where it fits.
    const slot = `${param.type} ${name}`;
    const typed = draft.kept.values[slot];
    const control = build({
      value: typed === undefined ? source?.request.params?.[name] : typed,
      file: draft.files.get(slot),
      lostName: typed,
      stored: source?.request.files.find((it) => it.name === name),
      catalog,
    });
    control.element.addEventListener("input", () => draft.set(slot, control.read()));
    return { ...control, name, param };
  };
}

function presetFields(bound, preset, source) {
  const before = source?.request.params ?? {};
  const file =
    preset.takes_file &&
    bound("file_url", { type: "file" }, (given) => fileInput("Photo or file", true, given));
  const params = Object.entries(preset.params).map(([name, param]) =>
    bound(name, param, (given) => paramInput(name, param, given)),
  );

  function request(tidy) {
    const given = {};
    for (const { name, param, read } of params) {
      const typed = read();
      const value = typeof typed === "string" && !param.choices ? tidy(typed) || undefined : typed;
      // A text box gives every line break as \n, which is no change of the person's.
      const shown = typeof before[name] === "string" ? before[name].replace(/\r\n?/g, "\n") : before[name];
      if (!source || param.type === "file") given[name] = value;
      else if (typed !== shown && value !== before[name]) given[name] = value ?? null;
    }
    const isChanged = Object.values(given).some((value) => value !== undefined);
    const start = source ? { like: source.id } : { preset: preset.name };
    return {
      ...start,
      params: source && !isChanged ? undefined : given,
      file: file ? file.read() : undefined,
    };
  }

  return { elements: [file && file.element, params.map(({ element }) => element)], request };
}

/** A job with no preset has the provider's own request body. `request` is null while that is not JSON. */
function inputFields(bound, source, draft) {
  const files = source.request.files.map(({ name }) =>
    bound(name, { type: "file" }, (given) => fileInput(name, true, given)),
  );
  const before = source.request.input ?? {};
  const control = el("textarea.code", { required: true, spellcheck: "false", autocapitalize: "off" });
  control.value = draft.kept.values.input ?? JSON.stringify(before, null, 2);
  control.addEventListener("input", () => draft.set("input", control.value));

  function request() {
    try {
      const after = JSON.parse(control.value);
      if (!isObject(after)) throw new SyntaxError("It must be an object.");
      control.setCustomValidity("");
      const chosen = files.filter(({ read }) => read()).map(({ name, read }) => [name, read()]);
      return {
        like: source.id,
        input: mergePatch(before, after),
        files: chosen.length > 0 ? Object.fromEntries(chosen) : undefined,
      };
    } catch (error) {
      control.setCustomValidity(`This is not a JSON object. ${error.message}`);
      return null;
    }
  }

  const hint = [`JSON, as ${source.provider} takes it`, source.endpoint].filter(Boolean).join(" at ");
  return { elements: [field("Input", control, hint), files.map(({ element }) => element)], request };
}

/** The JSON Merge Patch from one value to another, or undefined if they are equal. */
function mergePatch(before, after) {
  if (!isObject(before) || !isObject(after))
    return JSON.stringify(before) === JSON.stringify(after) ? undefined : (after ?? null);
  const own = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);
  const changes = Object.keys({ ...before, ...after })
    .map((name) => [name, mergePatch(own(before, name), own(after, name))])
    .filter(([, change]) => change !== undefined);
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

/** The chosen files' names, by the blank that each fills. They are no part of the idempotency key. */
function fileNames({ file, params, files }) {
  const chosen = Object.entries({ file_url: file, ...params, ...files }).filter(
    ([, value]) => value instanceof File,
  );
  return chosen.length > 0 ? Object.fromEntries(chosen.map(([blank, { name }]) => [blank, name])) : undefined;
}
