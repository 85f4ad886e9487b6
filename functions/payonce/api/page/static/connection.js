// Whether the server can be reached. While it cannot, every view says so and stops claiming to be live.

import { button, el, fill } from "./dom.js";
import { time } from "./format.js";

const PROBE_MS = 4000;
const banner = document.getElementById("connection");
let probe = null;
let timer = null;
let heardAt = Date.now();

export const isConnected = () => timer === null;

/** `ask` is any cheap call whose outcome reaches `onContact`. With null, nobody is signed in. */
export function watchConnection(ask) {
  probe = ask;
  onContact(true);
}

export function onContact(reached) {
  if (reached) heardAt = Date.now();
  if (reached === isConnected() || (!reached && !probe)) return;
  clearInterval(timer);
  timer = reached ? null : setInterval(() => document.hidden || check(), PROBE_MS);
  draw();
  dispatchEvent(new Event(reached ? "reconnected" : "disconnected"));
}

function draw() {
  if (isConnected()) return fill(banner);
  const cause = navigator.onLine ? "The server is not answering." : "You are offline.";
  const text = el("p", {}, el("strong", {}, cause), ` This is how things stood at ${time(heardAt)}.`);
  return fill(banner, el("div.notice.warn", {}, text, button("button.quiet", "Try now", check)));
}

const check = () => probe?.().catch(() => {});

/** A browser does not try again with a picture or a clip that the network has cut short. */
function reloadBrokenMedia() {
  for (const media of document.querySelectorAll(":is(main, dialog) :is(img, video, audio)")) {
    const isBroken = media.tagName === "IMG" ? media.complete && !media.naturalWidth : media.error;
    if (isBroken) media.setAttribute("src", media.src);
  }
}

for (const event of ["online", "reconnected"]) addEventListener(event, reloadBrokenMedia);
addEventListener("offline", () => {
  onContact(false);
  draw();
});
addEventListener("online", () => {
  draw();
  check();
});
