// Building elements. Every string becomes a text node, so nothing that is shown can be markup.

/** `el("a.button", { href }, "Open")`. A function is a listener; false and null are left out. */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return element;
}

/** Fills `element` only when `state` has changed, so that a poll disturbs no focus, selection or video. */
export function refill(element, state, build) {
  const described = JSON.stringify(state);
  if (shown.get(element) === described) return;
  shown.set(element, described);
  const focused = element.contains(document.activeElement) && document.activeElement;
  fill(element, build());
  if (!focused) return;
  const nameOf = (control) => control.href ?? control.getAttribute("aria-label");
  const twin =
    nameOf(focused) &&
    [...element.querySelectorAll(focused.tagName)].find((it) => nameOf(it) === nameOf(focused));
  const nearby = element.closest("li")?.querySelector("a") ?? document.querySelector("h1");
  (twin || nearby).focus({ preventScroll: true });
}

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  return fill(svg, path);
}

/** A link to a view, with those of its values that are set. A list is given once for each item. */
export function address(view, values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((it) => [name, it]));
  const search = `${new URLSearchParams(pairs.filter(([, value]) => value))}`;
  return `#/${view}${search && "?"}${search}`;
}

export function saveAs(href, name) {
  el("a", { href, download: name, rel: "noreferrer" }).click();
}

export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return el(
    "div.field",
    {},
    el("label", { for: control.id }, label),
    control,
    hint && el("p.hint", { id: `${control.id}-hint` }, hint),
  );
}

export const figure = (name, value) => el("div", {}, el("dt", {}, name), el("dd", {}, value));
export const heading = (text) => el("h1", { tabindex: -1 }, text);
export const card = (title, ...children) => el("section.card", {}, el("h2", {}, title), children);
export const empty = (picture, title, ...more) =>
  el("div.card.empty", {}, icon(picture), el("strong", {}, title), more);
export const button = (selector, text, onclick) => el(selector, { type: "button", onclick }, text);

/** A form whose `onsubmit` runs once at a time. The button stays enabled, or it would lose the focus. */
export function form(selector, onsubmit, ...children) {
  const element = el(selector, {}, children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(element, onsubmit);
  });
  return element;
}

export async function whileBusy(element, work) {
  if (element.classList.contains("busy")) return;
  element.classList.add("busy");
  try {
    await work();
  } finally {
    element.classList.remove("busy");
  }
}

const ICONS = {
  back: "m15 5-7 7 7 7",
  next: "m9 5 7 7-7 7",
  up: "m5 15 7-7 7 7",
  down: "m5 9 7 7 7-7",
  close: "M7 7l10 10M17 7 7 17",
  download: "M12 4v11m-4.5-4.5L12 15l4.5-4.5M5 20h14",
  search: "M4 11a7 7 0 1 0 14 0 7 7 0 0 0-14 0m12 5 4 4",
  filter: "M4 7h16M7 12h10m-7 5h4",
  list: "M4 6h16M4 12h16M4 18h16",
  grid: "M4 4h6v6H4zm10 0h6v6h-6zM4 14h6v6H4zm10 0h6v6h-6z",
  play: "M8 5v14l11-7z",
  audio: "M4 10v4m4-7v10m4-13v16m4-12v8m4-5v2",
  file: "M6 3h8l4 4v14H6zm3 9h6m-6 4h6",
  done: "m5 12 5 5 9-10",
};

const shown = new WeakMap();
const isGiven = (value) => value !== false && value !== null && value !== undefined;
let fields = 0;
