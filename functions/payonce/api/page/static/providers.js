// Each provider's slots and queue, why its jobs wait, and continuing one that is paused.

import { isConnected } from "./connection.js";
import { address, button, el, figure, heading, refill, whileBusy } from "./dom.js";
import { note, outcomeArea } from "./messages.js";
import { keepFresh } from "./refresh.js";

/** Says on every screen which providers are paused. */
export function watchPauses(session) {
  const { signal } = session;
  const place = document.getElementById("pauses");
  function show(names) {
    const text = `Jobs wait, since ${names.join(" and ")} ${names.length === 1 ? "is" : "are"} paused. `;
    const link = el("a", { href: "#/providers" }, "See why");
    refill(place, names, () => names.length > 0 && note("warn", el("p", {}, text, link)));
  }
  const refresh = keepFresh(20, signal, async () => {
    const { providers } = await session.read("/v1/providers", signal);
    show(providers.filter(({ paused }) => paused).map(({ name }) => name));
  });
  for (const event of ["pauses-changed", "hashchange"]) addEventListener(event, refresh, { signal });
  signal.addEventListener("abort", () => show([]));
  refresh();
}

export async function providersView(session, { signal }) {
  const list = el("div.stack");
  const outcome = outcomeArea();
  let [providers, order] = [[], null];

  function show() {
    refill(list, [providers, isConnected()], () => providers.map(tile));
    outcome.review(providers);
  }

  async function load() {
    ({ providers } = await session.read("/v1/providers", signal));
    // Those in trouble come first, and then stay in place.
    order ??= providers.toSorted((a, b) => !a.paused - !b.paused || b.queued - a.queued).map((it) => it.name);
    providers.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
    show();
  }

  async function carryOn(name) {
    outcome.clear();
    try {
      await session.api.request("POST", `/v1/providers/${encodeURIComponent(name)}/continue`);
      const whileTrue = (now) => !now.find((it) => it.name === name)?.paused;
      outcome.say("good", `${name} is no longer paused.`, { whileTrue });
      dispatchEvent(new Event("pauses-changed"));
      await load();
    } catch (error) {
      outcome.fail(error);
    }
  }

  function tile(provider) {
    const { name, paused, queued, queued_more: more, max_in_flight: max, in_flight: used } = provider;
    const [tone, state] = conditionOf(provider);
    const queue = address("jobs", { provider: name, status: "queued" });
    const canContinue = paused && session.role === "admin";
    const carry = canContinue
      ? button("button.primary", `Continue ${name}`, () => whileBusy(list, () => carryOn(name)))
      : null;
    const slots = [`${used} of ${max}`, el("progress", { max, value: used, "aria-hidden": "true" })];
    return el(
      "section.card.provider",
      {},
      el("div.title", {}, el("h2", {}, name), el(`span.badge.${tone}`, {}, state)),
      el(
        "dl.figures",
        {},
        max === null ? figure("Slots", "No limit") : figure("Slots in use", slots),
        figure("Waiting", queued > 0 ? el("a", { href: queue }, queued.toLocaleString(), more && "+") : "0"),
      ),
      paused
        ? note("warn", el("p", {}, provider.paused_reason), carry)
        : provider.waiting_reason && note("plain", el("p", {}, provider.waiting_reason)),
      provider.refusing && note("warn", el("p", {}, provider.refusing)),
      provider.warning && note("warn", el("p", {}, provider.warning)),
    );
  }

  await load();
  keepFresh(5, signal, load);
  addEventListener("disconnected", show, { signal });
  return [heading("Providers"), outcome.element, list];
}

function conditionOf({ paused, refusing, max_in_flight: max, in_flight: used, queued }) {
  if (!isConnected()) return ["plain", "Not known"];
  if (paused) return ["warn", "Paused"];
  if (refusing) return ["warn", "Refusing jobs"];
  if (max !== null && used >= max) return ["info", "Full"];
  return queued > 0 ? ["info", "Jobs are waiting"] : ["good", "Taking jobs"];
}
