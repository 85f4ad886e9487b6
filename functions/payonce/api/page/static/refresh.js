// Keeping a view current while someone is looking at it.

import { isHandled } from "./messages.js";

// Links to files last an hour.
export const LINK_AGE_MS = 45 * 60_000;
const [LOOK_SECONDS, MOST_LOOKS] = [5, 120];

/** Calls `load` every few seconds, and when the page or the network comes back. Gives a way to call it now. */
export function keepFresh(seconds, signal, load) {
  let loading = false;
  let isDue = false;
  async function refresh() {
    if (document.hidden || signal.aborted) return;
    isDue = loading;
    if (loading) return;
    loading = true;
    await load().catch(isHandled); // The connection banner reports a failure.
    loading = false;
    if (isDue) refresh();
  }
  if (signal.aborted) return refresh;
  const timer = setInterval(() => loading || refresh(), seconds * 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", refresh, { signal });
  addEventListener("reconnected", refresh, { signal });
  return refresh;
}

/** Keeps checking on a request that got no response, until `look` gives true for nothing more to learn. */
export function keepLooking(signal, look) {
  const done = new AbortController();
  signal.addEventListener("abort", () => done.abort());
  let looks = 0;
  keepFresh(LOOK_SECONDS, done.signal, async () => {
    if ((await look()) || ++looks === MOST_LOOKS) done.abort();
  })();
}
