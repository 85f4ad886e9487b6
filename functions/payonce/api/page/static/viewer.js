// One row's results on the whole screen, side by side or one at a time. Swiping is the browser's own scrolling.

import { button, el, fill, icon, whileBusy } from "./dom.js";
import { mainFile, steadyUrl } from "./gallery.js";
import { media } from "./job-result.js";
import { outcomeArea } from "./messages.js";
import { absence, answerOf, caption, filesOf } from "./tiles.js";

/**
 * A row has a `title`, an `about` and `items`. `neighbour(row, step)` gives the row before or after, if any.
 * `afterPick(row, isPicked)` gives the row to show next, or null to close the viewer.
 */
export function openViewer(session, first, firstIndex, { neighbour, afterPick, onClose, signal }) {
  const [title, about] = [
    el("h2", { id: "viewer-title", tabindex: -1, dir: "auto" }),
    el("p.hint", { dir: "auto" }),
  ];
  const [strip, place] = [
    el("ul.strip", { tabindex: 0, "aria-label": "Results" }),
    el("span.hint", { role: "status" }),
  ];
  const outcome = outcomeArea();
  let [row, index, isTogether] = [first, firstIndex, matchMedia("(min-width: 48rem)").matches];

  const control = (picture, label, onclick) =>
    el("button", { type: "button", "aria-label": label, title: label, onclick }, icon(picture));
  const players = () => [...strip.querySelectorAll("video, audio")];
  const playAll = button("button", [icon("play"), "Play all"], () => {
    for (const player of players()) {
      player.currentTime = 0;
      player.play().catch(() => {}); // The player shows its own error.
    }
  });
  const layout = control("grid", "Side by side", () => {
    isTogether = !isTogether;
    goTo(index);
  });

  function show(latest, at) {
    row = { ...latest, items: latest.items.filter(({ isLater }) => !isLater) };
    fill(title, row.title);
    fill(about, row.about);
    const context = { session, outcome, signal, onPick };
    fill(
      strip,
      row.items.map((item, position) => {
        const [file, answer] = [mainFile(filesOf(item)), answerOf(item)];
        const shown = file && media({ ...file, url: steadyUrl(file), name: item.label }, 0);
        const text = answer && el("p.answer", { dir: "auto", tabindex: 0 }, answer);
        return el(
          item.take?.picked ? "li.picked" : "li",
          { onclick: () => mark(position) },
          el("div.stage", {}, shown, text, !shown && !text && (file ? icon("file") : absence(item, session))),
          el("div.caption", {}, caption(item, context)),
        );
      }),
    );
    strip.style.setProperty(
      "--across",
      row.items.length <= 3 ? row.items.length : Math.min(4, Math.ceil(row.items.length / 2)),
    );
    goTo(Math.min(at, row.items.length - 1));
    // The focus leaves the buttons, so that a second Enter does nothing to the next row.
    title.focus();
  }

  function mark(at) {
    index = at;
    [...strip.children].forEach((slide, position) => slide.classList.toggle("current", position === index));
    place.textContent = `${index + 1} of ${row.items.length}`;
    if (!isTogether) for (const player of players()) if (!player.closest(".current")) player.pause();
  }

  function goTo(at) {
    strip.classList.toggle("together", isTogether);
    layout.setAttribute("aria-pressed", isTogether);
    playAll.hidden = !isTogether || players().length < 2;
    mark(at);
    strip.children[index].scrollIntoView({ block: "nearest", inline: "start" });
  }

  const toRow = (step, at = index) =>
    whileBusy(dialog, async () => {
      try {
        outcome.clear();
        const next = await neighbour?.(row, step);
        if (next) show(next, at);
      } catch (error) {
        outcome.fail(error);
      }
    });

  function move(step) {
    if (row.items[index + step]) goTo(index + step);
    else toRow(step, step > 0 ? 0 : Infinity);
  }

  async function onPick(isPicked) {
    try {
      const next = await afterPick(row, isPicked);
      if (next) show(next, isPicked && next.place !== row.place ? 0 : index);
      else dialog.close();
    } catch (error) {
      outcome.fail(error);
    }
  }

  const pickCurrent = () => strip.children[index].querySelector(".pick")?.click();
  const KEYS = {
    ArrowLeft: () => move(-1),
    ArrowRight: () => move(1),
    ArrowUp: () => toRow(-1),
    ArrowDown: () => toRow(1),
    p: pickCurrent,
    P: pickCurrent,
  };

  function onkeydown(event) {
    const isOwn = !(
      event.altKey ||
      event.ctrlKey ||
      event.metaKey ||
      event.target.matches("video, audio, .answer")
    );
    if (!isOwn || !Object.hasOwn(KEYS, event.key)) return;
    event.preventDefault();
    KEYS[event.key]();
  }

  strip.addEventListener("scroll", () => {
    const at = Math.round(strip.scrollLeft / strip.clientWidth);
    if (!isTogether && at !== index && row.items[at]) mark(at);
  });
  const dialog = el(
    "dialog.viewer",
    { "aria-labelledby": "viewer-title", onkeydown },
    el(
      "div.head",
      {},
      el("div.lead", {}, title, about),
      playAll,
      layout,
      control("close", "Close", () => dialog.close()),
    ),
    outcome.element,
    strip,
    el(
      "div.foot",
      {},
      neighbour && control("up", "Previous row", () => toRow(-1)),
      control("back", "Previous result", () => move(-1)),
      place,
      control("next", "Next result", () => move(1)),
      neighbour && control("down", "Next row", () => toRow(1)),
    ),
  );
  dialog.addEventListener("close", () => {
    dialog.remove();
    if (!signal.aborted) onClose?.(row);
  });
  document.body.append(dialog);
  dialog.showModal();
  show(first, firstIndex);
}
