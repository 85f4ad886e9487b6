// How far a whole sheet has come, what it has cost, and what holds it up.

import { el, figure } from "./dom.js";
import { count, dollars, spent } from "./format.js";
import { note } from "./messages.js";

export const STATES = {
  succeeded: { label: "Succeeded", tone: "good" },
  running: { label: "Under way", tone: "info" },
  needs_pick: { label: "Needs a pick", tone: "warn" },
  in_doubt: { label: "In doubt", tone: "warn" },
  blocked: { label: "Held up", tone: "warn" },
  failed: { label: "Failed", tone: "bad" },
  needs_slot: { label: "Waiting for a slot", tone: "plain" },
  not_started: { label: "Not started", tone: "plain" },
  canceled: { label: "Canceled", tone: "plain" },
  erased: { label: "Erased", tone: "plain" },
};

/** The server counts a stretch of rows in each response. `onPart` gets the sum so far while more are to come. */
export async function readProgress(session, sheet, { signal, withJobs = false, onPart }) {
  const parts = [];
  for (let start = 0; ;) {
    const part = await session.read(
      `/v1/sheets/${sheet}/progress?start=${start}&with_jobs=${withJobs}`,
      signal,
    );
    parts.push(part);
    if ((start = part.next_start) === null) return sumOf(parts);
    onPart?.(sumOf(parts));
  }
}

function sumOf(parts) {
  const tallies = parts.flatMap(({ presets }) => presets);
  const names = [...new Set(tallies.map(({ preset }) => preset))];
  return {
    ...total(tallies),
    presets: names.map((preset) => ({ preset, ...total(tallies.filter((it) => it.preset === preset)) })),
    blockers: [...new Set(parts.flatMap(({ blockers }) => blockers))],
    jobs: parts.flatMap(({ jobs }) => jobs),
    room: parts.at(-1).room,
    isWhole: parts.at(-1).next_start === null,
    requests: parts.length,
  };
}

function total(tallies) {
  const shared = Object.assign({}, ...tallies.map((tally) => tally.shared_steps));
  const amounts = [...tallies.map((tally) => tally.spend), ...Object.values(shared)];
  const sum = (part) => amounts.reduce((sum, amount) => sum + Number(amount[part]), 0);
  const states = Object.keys(STATES).map((state) => [state, tallies.flatMap((it) => it.places[state] ?? [])]);
  return {
    places: Object.fromEntries(states),
    cells: states.reduce((cells, [, places]) => cells + places.length, 0),
    spend: { stated_usd: sum("stated_usd"), estimated_usd: sum("estimated_usd"), unknown: sum("unknown") },
  };
}

/** The places of the rows that have a cell in this state, in order. */
export const rowsIn = ({ places }, state) => [...new Set(places[state])].sort((a, b) => a - b);
export const countOf = ({ places }, ...states) =>
  states.reduce((sum, state) => sum + places[state].length, 0);
export const countUnfinished = (progress) =>
  countOf(progress, "running", "needs_slot", "blocked", "needs_pick");

export function figures(progress) {
  const { places, cells, spend, isWhole } = progress;
  const shares = Object.entries(STATES).map(([state, { tone }]) => {
    const share = el(`span.${tone}`);
    share.style.flexGrow = places[state].length;
    return share;
  });
  const done = `${places.succeeded.length.toLocaleString()} of ${cells.toLocaleString()}`;
  return [
    el(
      "dl.figures",
      {},
      figure("Succeeded", isWhole ? done : `${done} counted so far`),
      figure("Cost so far", isWhole ? spent(spend, "Unknown") : "Counting…"),
    ),
    el("p.hint", {}, "The cost leaves out jobs that an edit has replaced, which Spend counts."),
    el("div.shares", { "aria-hidden": "true" }, shares),
  ];
}

export function presetTable(session, { presets, isWhole }) {
  if (presets.length < 2 || !isWhole) return null;
  const heads = ["Preset", "Succeeded", "Failed", "Cost"].map((name) => el("th", { scope: "col" }, name));
  const rows = presets.map((tally) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, session.titleOf(tally)),
      [
        `${countOf(tally, "succeeded")} of ${tally.cells}`,
        `${countOf(tally, "failed")}`,
        spent(tally.spend, "Unknown"),
      ].map((text) => el("td", {}, text)),
    ),
  );
  return el("table.by-preset", {}, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, rows));
}

export function holdUps(progress) {
  const [inDoubt, needSlots, unstarted] = ["in_doubt", "needs_slot", "not_started"].map((state) =>
    countOf(progress, state),
  );
  const say = (tone, text, href, label) =>
    note(tone, el("p", {}, text, " ", href && el("a", { href }, label)));
  const { jobs = null, usd = null } = progress.room ?? {};
  const left = [jobs !== null && count(jobs, "job"), usd !== null && dollars(usd)]
    .filter(Boolean)
    .join(" and ");
  return [
    progress.blockers.map((message) => say("warn", message, "#/providers", "See the providers")),
    inDoubt > 0 &&
      say(
        "warn",
        `The outcome of ${count(inDoubt, "job")} is in doubt.`,
        "#/attention",
        "Settle in Attention",
      ),
    needSlots > 0 &&
      say(
        "plain",
        `All of a provider's slots are in use, which holds up ${count(needSlots, "job")}.`,
        "#/providers",
        "See the slots",
      ),
    unstarted > 0 &&
      say(
        "plain",
        `Run the sheet again to start the ${count(unstarted, "job")} that it lacks.${left && ` Your caps leave ${left} for today.`}`,
      ),
  ];
}
