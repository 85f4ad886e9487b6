// The search box and the filters. What is wanted lives in the address, so Back and links work.

import { el, field, fill, form, icon } from "./dom.js";
import { ownerName, ownerNamed, sentenceCase, utcDay } from "./format.js";
import { isHandled } from "./messages.js";
import { STATUSES } from "./statuses.js";
import { TAG_NAME } from "./tags.js";

const TYPING_MS = 300;
const NARROWING = ["preset", "provider", "owner", "key", "since", "until"];
const DATE = { type: "date", min: "2000-01-01", max: "9999-12-31" };
const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

export function readFilters(query) {
  const wanted = Object.fromEntries(
    ["q", "status", ...NARROWING].map((name) => [name, query.get(name) ?? ""]),
  );
  for (const name of ["since", "until"]) if (!isDay(wanted[name])) wanted[name] = "";
  return { ...wanted, tag: query.getAll("tag").filter((tag) => tag.includes(":")) };
}

export const isFiltered = (wanted) => Object.values(wanted).some((value) => value.length > 0);

/** Turns the filters into the API's query. Days are the reader's own, as are the times in the list. */
export function asQuery({ tag, since, until, ...rest }) {
  return {
    ...rest,
    tags: Object.fromEntries(tag.map((it) => it.split(/:(.*)/s, 2))),
    since: since && new Date(`${since}T00:00`).toISOString(),
    until: until && new Date(`${until}T23:59:59.999`).toISOString(),
  };
}

export function filterBar(session, first, { withStatus, onChange, signal }) {
  let wanted = first;
  let timer;
  signal.addEventListener("abort", () => clearTimeout(timer));
  const controls = {};
  const chips = el("div.chips");
  const howMany = el("span.count");

  function change(values) {
    clearTimeout(timer);
    const next = { ...wanted, q: controls.q.value.trim(), ...values };
    if (JSON.stringify(next) === JSON.stringify(wanted)) return;
    wanted = next;
    draw();
    onChange(wanted);
  }

  function control(name, tag, attributes, ...children) {
    function onchange({ target }) {
      const value = target.value.trim();
      // A date is changed by each digit, and its year passes through 0002 and 0020 on the way.
      if (target.validity.valid) change({ [name]: name === "owner" ? ownerNamed(value, session) : value });
    }
    return (controls[name] = el(tag, { onchange, autocapitalize: "off", ...attributes }, children));
  }

  const options = (all, pairs) => [["", all], ...pairs].map(([value, text]) => el("option", { value }, text));

  const providerOptions = (names) =>
    options(
      "Any",
      [...new Set(names)].filter(Boolean).map((name) => [name, name]),
    );

  async function listProviders() {
    const { providers } = await session.read("/v1/providers", signal);
    fill(controls.provider, providerOptions([...providers.map((it) => it.name), wanted.provider])).value =
      wanted.provider;
  }

  function addTag({ target }) {
    if (!target.value || !target.reportValidity()) return;
    const [name, value] = target.value.split(/:(.*)/s, 2).map((it) => it.trim());
    target.value = "";
    change({ tag: [...wanted.tag.filter((it) => !it.startsWith(`${name}:`)), `${name}:${value}`] });
  }

  function chip(name, text, without) {
    function onclick() {
      change(without);
      toggle.focus();
    }
    const label = el("span", {}, el("span.name", {}, `${name}: `), el("bdi", {}, text));
    return el(
      "button.chip",
      { type: "button", "aria-label": `Remove ${name}: ${text}`, onclick },
      label,
      icon("close"),
    );
  }

  function draw() {
    for (const [name, input] of Object.entries(controls)) {
      const value = name === "owner" ? ownerName(wanted.owner) : wanted[name];
      // Setting a date, even to the value that it has, throws away the digits that are being typed.
      if (name !== "q" && input.value !== value) input.value = value;
    }
    const words = {
      preset: (preset) => session.titleOf({ preset }),
      owner: ownerName,
      since: utcDay,
      until: utcDay,
    };
    fill(
      chips,
      NARROWING.map(
        (name) =>
          wanted[name] !== "" &&
          chip(sentenceCase(name), (words[name] ?? String)(wanted[name]), { [name]: "" }),
      ),
      wanted.tag.map((tag) =>
        chip(...tag.split(/:(.*)/s, 2), { tag: wanted.tag.filter((it) => it !== tag) }),
      ),
    );
    howMany.textContent = chips.children.length;
    howMany.hidden = chips.hidden = chips.children.length === 0;
  }

  const { presets } = session.catalog;
  const search = control("q", "input", {
    type: "search",
    value: wanted.q,
    "aria-label": "Search",
    placeholder: session.isOperator ? "Words, names or ids" : "Search your jobs",
    enterkeyhint: "search",
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(change, TYPING_MS);
    },
  });
  const statuses = Object.entries(STATUSES).map(([status, { label }]) => [status, label]);
  const tagBox = {
    pattern: `\\s*${TAG_NAME}\\s*:.*\\S.*`,
    placeholder: "name:value",
    title: "As in project:spring",
  };
  const panel = el(
    "div.card.panel",
    { id: "filters", hidden: true },
    field(
      "Preset",
      control(
        "preset",
        "select",
        {},
        options(
          "Any",
          presets.map((it) => [it.name, it.title ?? it.name]),
        ),
      ),
    ),
    session.isOperator && [
      field("Provider", control("provider", "select", {}, providerOptions([wanted.provider]))),
      field("Owner", control("owner", "input")),
      field("Tag", el("input", { ...tagBox, autocapitalize: "off", onchange: addTag })),
    ],
    field("Since", control("since", "input", DATE)),
    field("Until", control("until", "input", DATE)),
  );

  function onclick() {
    panel.hidden = !panel.hidden;
    if (!panel.hidden && session.isOperator) listProviders().catch(isHandled);
    toggle.setAttribute("aria-expanded", !panel.hidden);
  }

  const toggle = el(
    "button",
    { type: "button", "aria-expanded": "false", "aria-controls": "filters", onclick },
    icon("filter"),
    "Filters",
    howMany,
  );
  const status =
    withStatus && control("status", "select", { "aria-label": "Status" }, options("Any status", statuses));
  const element = form(
    "form.filters",
    () => change(),
    el("div.bar", {}, el("div.search", {}, icon("search"), search), status, toggle),
    panel,
    chips,
  );
  element.setAttribute("role", "search");
  draw();
  return element;
}
