// Shows the view that the address names: a tab such as #/jobs, or #/jobs/<id> or #/batches/<id>.

import { attentionView } from "./attention.js";
import { batchListView } from "./batch-list.js";
import { batchView } from "./batch.js";
import { closeDialogs } from "./confirm.js";
import { button, el, fill, heading } from "./dom.js";
import { jobListView } from "./job-list.js";
import { jobView } from "./job.js";
import { explain, isHandled, note } from "./messages.js";
import { newJobView } from "./new-job.js";
import { providersView } from "./providers.js";
import { jobPickerView } from "./sign-in.js";
import { spendView } from "./spend.js";

const VIEWS = {
  new: newJobView,
  jobs: jobListView,
  batches: batchListView,
  attention: attentionView,
  spend: spendView,
  providers: providersView,
};
const TABS = {
  admin: Object.keys(VIEWS),
  server: Object.keys(VIEWS),
  end_user: ["new", "jobs"],
  job_reader: [],
};

const main = document.getElementById("view");
let current = new AbortController();
// Where the list was scrolled to, for coming back from one of its jobs.
let place = {};
history.scrollRestoration = "manual";
main.addEventListener("click", () => {
  if (main.dataset.keepsPlace) place = { hash: location.hash, top: scrollY };
});

export async function showRoute(session) {
  const [path, search] = location.hash.slice(2).split("?");
  const [section, id] = path.split("/");
  const tabs = TABS[session.role];
  const tab = tabs.includes(section) ? section : tabs[0];
  const single = section === "jobs" ? jobView : tab === "batches" && batchView;
  const view = (id && single) || (VIEWS[tab] ?? jobPickerView);
  markTabs(tabs, tab);

  const signal = leave();
  fill(main, el("p.loading", {}, "Loading…"));
  let content;
  try {
    content = await view(session, { id, query: new URLSearchParams(search), signal });
  } catch (error) {
    if (isHandled(error)) return;
    content = failure(error, () => showRoute(session));
    if (error.status === 0) addEventListener("reconnected", () => showRoute(session), { once: true, signal });
  }
  if (signal.aborted) return;
  present(content);
  const isList = view === jobListView || view === batchView;
  if (isList && place.hash === location.hash) scrollTo(0, place.top);
  if (view !== jobView) place = {};
  if (isList) main.dataset.keepsPlace = true;
}

/** Shows something that is outside the routes. */
export function showAlone(content) {
  leave();
  markTabs([]);
  present(content);
}

/** Stops the polls and timers of the view on show, and gives the signal for the next. */
function leave() {
  closeDialogs();
  delete main.dataset.keepsPlace;
  current.abort();
  current = new AbortController();
  return current.signal;
}

function present(content) {
  const title = fill(main, content).querySelector("h1");
  document.title = `${title.textContent} · payonce`;
  scrollTo(0, 0);
  title.focus({ preventScroll: true });
}

function markTabs(tabs, currentTab) {
  const nav = document.getElementById("tabs");
  nav.hidden = tabs.length === 0;
  for (const link of nav.children) {
    link.hidden = !tabs.includes(link.dataset.tab);
    link.setAttribute("aria-current", link.dataset.tab === currentTab ? "page" : "false");
  }
}

export const failure = (error, retry) => [
  heading("That could not be loaded"),
  note("bad", el("p", {}, explain(error)), button("button", "Try again", retry)),
];
