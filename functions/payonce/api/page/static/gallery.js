// A tile for each result. A picture is fetched only when its tile is about to be seen.

import { el, fill, icon } from "./dom.js";
import { dateTime } from "./format.js";
import { summaryLine } from "./job-record.js";
import { IMAGES } from "./job-result.js";
import { versionOf } from "./names.js";
import { firstFrame } from "./poster.js";
import { LINK_AGE_MS } from "./refresh.js";

const POSTER_PIXELS = 480;
const POSTERS_KEPT = 100;
const AT_ONCE = 3;
// These are kept by the video's SHA-256, since its link differs at each read.
const posters = new Map();
const links = new Map();

/** A file's link differs at each read. This keeps to one while it works, so that the browser fetches it once. */
export function steadyUrl({ key, sha256, url }) {
  for (const [name, { at }] of links) {
    if (Date.now() - at < LINK_AGE_MS) break;
    links.delete(name);
  }
  if (!links.has(key + sha256)) links.set(key + sha256, { url, at: Date.now() });
  return links.get(key + sha256).url;
}

export const mainFile = (files) => files.find((file) => kindOf(file) !== "file") ?? files[0];

export function tileMaker(session, signal) {
  const picture = pictureMaker(signal);
  return (job) => {
    const about = [
      ...versionOf(job),
      dateTime(job.created_at),
      job.files.length > 1 && `${job.files.length} files`,
    ];
    return el(
      "a",
      { href: `#/jobs/${job.id}` },
      picture(mainFile(job.files)),
      el("strong", {}, summaryLine(job, session)[0]),
      el("span.hint", {}, about.filter(Boolean).join(" · ")),
    );
  };
}

export function pictureMaker(signal) {
  const [videos, waiting] = [new WeakMap(), []];
  let working = 0;

  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((it) => it.isIntersecting)) {
        observer.unobserve(target);
        waiting.push(target);
        work();
      }
    },
    { rootMargin: "300px" },
  );
  signal.addEventListener("abort", () => observer.disconnect());

  async function work() {
    if (working === AT_ONCE) return;
    working += 1;
    while (waiting.length > 0 && !signal.aborted) {
      const picture = waiting.shift();
      // A video that cannot be drawn keeps its icon, and is tried again in case the network was the cause.
      const later = () =>
        addEventListener("reconnected", () => observer.observe(picture), { once: true, signal });
      if (picture.isConnected) await drawPoster(picture, videos.get(picture), signal).catch(later);
    }
    working -= 1;
  }

  return (file) => {
    const kind = kindOf(file);
    const picture = el("span.picture", {}, icon(kind === "image" ? "file" : kind));
    if (kind === "image")
      fill(picture, el("img", { loading: "lazy", decoding: "async", src: steadyUrl(file), alt: "" }));
    if (kind === "play") {
      videos.set(picture, file);
      observer.observe(picture);
    }
    return picture;
  };
}

export function kindOf(file) {
  const type = file?.content_type ?? "";
  if (IMAGES.includes(type)) return "image";
  return type.startsWith("video/") ? "play" : type.startsWith("audio/") ? "audio" : "file";
}

async function drawPoster(picture, file, signal) {
  const poster = posters.get(file.sha256) ?? (await firstFrame(file, POSTER_PIXELS, signal));
  posters.set(file.sha256, poster);
  if (posters.size > POSTERS_KEPT) posters.delete(posters.keys().next().value);
  const { width, height } = poster.image;
  const canvas = el("canvas", { width, height });
  canvas.getContext("2d").drawImage(poster.image, 0, 0);
  const seconds = Math.max(1, Math.round(poster.seconds));
  const length = `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
  fill(picture, canvas, el("span.length", {}, icon("play"), length));
}
