// Results and takes side by side. An item is a `job` with its `label`, and with a `take` if it is one of a chain's.

import { el, icon, refill, whileBusy } from "./dom.js";
import { costOf, sentenceCase } from "./format.js";
import { kindOf, mainFile, pictureMaker, steadyUrl } from "./gallery.js";
import { asText } from "./job-record.js";
import { outcomeArea } from "./messages.js";
import { download } from "./names.js";
import { canPick, pickTake, takeName } from "./pick.js";
import { badge, errorText } from "./statuses.js";
import { openViewer } from "./viewer.js";

const takeItems = (job, name) =>
  (job.steps ?? [])
    .filter((step) => step.take && (!name || step.name === name))
    .map((take) => ({ job, take, label: takeName(take) }));

/** A job's takes and then its result, unless the result is just the pick. `name` tells it from its neighbours. */
export function itemsOf(job, name) {
  const takes = job ? takeItems(job) : [];
  const last = job?.steps?.at(-1);
  // Until a chain's result is under way, the viewer and a phone's grid give all their room to its takes.
  const isLater = takes.length > 0 && !last.status && !job.error;
  const result = { job, isLater, label: takes.length > 0 ? sentenceCase(last.name) : "" };
  return [...takes, ...(last?.take ? [] : [result])].map((item) => ({
    ...item,
    label: [name, item.label].filter(Boolean).join(" · ") || "Result",
  }));
}

export const filesOf = ({ job, take }) => (take ?? job)?.files ?? [];
const idOf = ({ job, take }) => (take ? take.job_id : job?.id);

/** The preset's columns if it has any, or else the answer's text. */
export function answerOf({ job, take }) {
  if (take || job?.status !== "succeeded") return null;
  const columns = Object.entries(job.columns ?? {}).map(([name, value]) => `${name}: ${asText(value ?? "")}`);
  return columns.join("\n") || job.output?.text?.trim() || null;
}

/** What stands in the place of a result that is not there. */
export function absence({ job, take, isLater }, session) {
  if (isLater && job.waiting_for === "pick") return el("span.absent.hint", {}, "After the pick");
  const isStarted = take ? take.status : job;
  return el(
    "span.absent",
    {},
    isStarted ? badge(take ?? job) : el("span.badge.plain", {}, "Not started"),
    job &&
      !take &&
      el("span.hint", {}, job.erased ? "Erased" : (errorText(job, session) ?? job.error?.message)),
  );
}

/** An item's label, which opens its job, and its buttons. `onPick` is called after any try at a pick. */
export function caption(item, { session, outcome, signal, onPick }) {
  const { job, take, label } = item;
  const canOpen = idOf(item) && session.role !== "job_reader";
  const busy = (work) => (event) => whileBusy(event.currentTarget.closest("ul"), work);
  const pick = async () => onPick(await pickTake(session, job, take, outcome, signal));
  const save = (file) => download(session, job, file, take).catch((error) => outcome.fail(error));
  const [file, ...more] = filesOf(item);
  const saving = { "aria-label": `Download ${label}`, title: "Download" };
  return [
    el(
      "span.label",
      {},
      canOpen ? el("a", { href: `#/jobs/${idOf(item)}` }, label) : label,
      !take && file && el("span.hint", {}, costOf(job)),
    ),
    more.length > 0
      ? el("a.button.save", { href: `#/jobs/${idOf(item)}`, ...saving }, icon("download"), more.length + 1)
      : file &&
        el("button.save", { type: "button", ...saving, onclick: busy(() => save(file)) }, icon("download")),
    take?.picked && el("span.badge.good", {}, "Picked"),
    take &&
      canPick(session, job, take) &&
      el(
        job.waiting_for === "pick" ? "button.pick.primary" : "button.pick",
        { type: "button", "aria-label": `Pick ${label}`, onclick: busy(pick) },
        "Pick",
      ),
  ];
}

/** Tiles for the items that `show` is given. A poll redraws only the pictures and captions that have changed. */
export function tileRow(session, { signal, onPick, onOpen, picture = pictureMaker(signal) }) {
  const [list, outcome] = [el("ul.tiles"), outcomeArea()];
  const context = { session, outcome, signal, onPick };
  let [items, tiles] = [[], []];

  function face(item, index) {
    const [file, answer] = [mainFile(filesOf(item)), answerOf(item)];
    const onclick = () => onOpen(index - items.slice(0, index).filter(({ isLater }) => isLater).length);
    if (kindOf(file) === "audio")
      return el("audio", { src: steadyUrl(file), controls: true, preload: "none", "aria-label": item.label });
    if (answer && kindOf(file) === "file")
      return el("button.face.text", { type: "button", onclick }, el("span", { dir: "auto" }, answer));
    if (!file) return absence(item, session);
    return el(
      "button.face",
      { type: "button", onclick },
      el("span.unseen", {}, `View ${item.label} `),
      picture(file),
    );
  }

  function show(latest) {
    items = latest;
    refill(list, items.length, () => {
      tiles = items.map(() => el("li", {}, el("div.part"), el("div.caption")));
      return tiles;
    });
    list.style.setProperty("--tiles", items.length);
    items.forEach((item, index) => {
      const { job, take, label } = item;
      const [tile, links, answer] = [tiles[index], filesOf(item).map(steadyUrl), answerOf(item)];
      const state = [
        job?.id,
        job?.status,
        job?.waiting_for,
        job?.error,
        job?.erased,
        job?.steps?.map((it) => it.status),
      ];
      tile.classList.toggle("picked", Boolean(take?.picked));
      tile.classList.toggle("later", Boolean(item.isLater));
      refill(tile.firstChild, [label, links, answer, links.length === 0 && state], () => face(item, index));
      const picks = job?.steps?.map((it) => it.picked);
      refill(tile.lastChild, [label, state, picks, job?.spend, links.length], () => caption(item, context));
    });
  }

  return { element: el("div.tiled", {}, list, outcome.element), show };
}

/** The takes of one chain, outside a batch. `onChange` is called when the chain has to be read again. */
export function chainTakes(session, onChange, signal) {
  let row = null;
  async function afterPick(_, isPicked) {
    await onChange();
    return isPicked ? null : row;
  }
  const tiles = tileRow(session, {
    signal,
    onPick: () => onChange(),
    onOpen: (index) => openViewer(session, row, index, { afterPick, signal }),
  });
  return {
    element: tiles.element,
    show(chain, name) {
      row = { title: chain.summary ?? session.titleOf(chain), items: takeItems(chain, name) };
      tiles.show(row.items);
    },
  };
}
