// What a request would cost, shown before anything is paid.

import { el } from "./dom.js";
import { dollars } from "./format.js";
import { isHandled } from "./messages.js";

const SOURCES = {
  config: "From this deployment's settings",
  provider: "From the provider's own prices",
  table: "From payonce's price list",
};

export const priceLine = (figure, hint) =>
  el("div.price", {}, el("strong", {}, figure), hint && el("span.hint", {}, hint));

/** The line for what a plan would pay. A token is shown no prices. */
export function billLine({ isOperator }, bill) {
  if (!isOperator) return null;
  if (!bill?.price.estimate_usd) return priceLine("Price unknown", "The provider may still charge for it");
  const { estimate_usd: usd, most_usd: most, source, as_of: asOf } = bill.price;
  const basis = [SOURCES[source], source !== "config" && asOf && `as of ${asOf.slice(0, 10)}`];
  const worst =
    most === null
      ? "A fallback of unknown price may run"
      : Number(most) > Number(usd) && `Up to ${dollars(most)} if it has to be sent again`;
  const hints = [worst, basis.filter(Boolean).join(", ")];
  return priceLine(`Estimated cost: ${dollars(usd)}`, hints.filter(Boolean).join(". "));
}

/** Gives the `line` for a new job with this request, and its figure as `usd`. */
export async function priceOf(session, request, signal) {
  try {
    const plan = await session.api.plan(request, { key: null, signal });
    const bill = plan.to_pay ?? { price: await estimateSoFar(session, request, signal) };
    return { line: billLine(session, bill), usd: bill.price.estimate_usd };
  } catch (error) {
    if (isHandled(error)) throw error;
    const why = error.status === 400 ? "It needs values that can be run" : "It could not be looked up";
    return { line: session.isOperator && priceLine("Price unknown", why) };
  }
}

/** A form that is not filled in yet has no plan. Its files are left out, since no price depends on them. */
async function estimateSoFar({ api }, { file, files, ...request }, signal) {
  const params = Object.entries(request.params ?? {}).filter(([, value]) => !(value instanceof Blob));
  const requests = [{ ...request, params: request.params && Object.fromEntries(params) }];
  return (await api.request("POST", "/v1/estimates", { requests }, { signal })).estimates[0];
}
