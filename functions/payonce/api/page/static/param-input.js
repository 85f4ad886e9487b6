// The control for one of a preset's parameters. `read` gives a value of its type, or undefined for none.

import { el, field } from "./dom.js";
import { fileInput } from "./file-input.js";
import { sentenceCase } from "./format.js";

const ONE_LINE_CHARACTERS = 120;

/** `given.value` is what it starts with: null for empty, and undefined for the preset's default. */
export function paramInput(name, param, given) {
  const required = param.default === undefined && !param.optional;
  const title = param.label ?? sentenceCase(name);
  const label = param.optional ? `${title} (optional)` : title;
  const value = given.value === undefined ? param.default : given.value;
  if (param.type === "file") return fileInput(label, required, given);
  if (param.choices) return select(label, param, required, value, param.choices, String);
  if (param.type === "string") return text(label, param, required, value);
  if (param.type !== "boolean") return number(label, param, required, value);
  // A checkbox cannot say "not given".
  if (param.optional && param.default === undefined) {
    return select(label, param, false, value, [true, false], (it) => (it ? "Yes" : "No"));
  }
  const box = el("input", { type: "checkbox", checked: value === true });
  return { element: el("label.check", {}, box, label), read: () => box.checked };
}

function select(label, param, required, value, values, nameOf) {
  const chosen = values.includes(value) ? value : param.default;
  const control = el(
    "select",
    { required },
    param.default === undefined && el("option", { value: "" }, required ? "Choose…" : "Not set"),
    values.map((it, index) => el("option", { value: index, selected: it === chosen }, nameOf(it))),
  );
  return { element: field(label, control), read: () => values[control.value] };
}

function text(label, param, required, value) {
  const longest = param.max_length ?? (param.default?.length < 20 ? 0 : Infinity);
  // An <input> would drop the line breaks.
  const isOneLine = longest <= ONE_LINE_CHARACTERS && !value?.includes("\n");
  const control = el(isOneLine ? "input" : "textarea", { required, placeholder: param.default, dir: "auto" });
  control.value = value ?? "";

  // The length is checked here, since `maxlength` would silently cut pasted text short.
  function check() {
    const { length } = [...control.value.trim()];
    const tooLong =
      length > param.max_length && `This has ${length} characters; the limit is ${param.max_length}.`;
    const blank = required && control.value && length === 0 && "This has only spaces.";
    control.setCustomValidity(tooLong || blank || "");
  }

  control.addEventListener("input", check);
  check();
  return { element: field(label, control), read: () => control.value || undefined };
}

function number(label, { type, min, max, default: placeholder }, required, value) {
  const whole = type === "integer";
  // A browser counts its steps from `min`.
  const least = whole && min !== undefined ? Math.ceil(min) : min;
  const step = whole ? 1 : "any";
  const control = el("input", { type: "number", required, min: least, max, value, placeholder, step });
  const read = () => (control.value === "" ? undefined : control.valueAsNumber);
  return { element: field(label, control, range(min, max)), read };
}

function range(min, max) {
  if (min === undefined) return max === undefined ? null : `At most ${max}`;
  return max === undefined ? `At least ${min}` : `From ${min} to ${max}`;
}
