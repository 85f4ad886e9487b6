// The payonce browser client. payonce.d.ts describes each method.

const REQUEST_SECONDS = 30;
const POLL_SECONDS = 15;
const UPLOAD_SECONDS = 45;
const POLL_ERRORS = 5;
const RESEND_MS = 3600_000;
const ROUNDS = 10;

export class PayonceError extends Error {
  name = "PayonceError";
  constructor(code, message, details) {
    super(message);
    Object.assign(this, { code, status: 0 }, details);
  }
}

export class WaitStopped extends PayonceError {
  name = "WaitStopped";
}

export class Payonce {
  #url;
  #getToken;
  #storage;
  #onContact;
  #token;
  #me;
  #memory = {};

  // node.js replaces this, since Node.js has no XMLHttpRequest.
  static post = post;

  constructor({ url, token, storage, onContact }) {
    this.#url = `${url}`.replace(/\/+$/, "");
    this.#getToken = async () => (typeof token === "function" ? token() : token);
    this.#storage = storage;
    this.#onContact = onContact;
  }

  async run(request, options) {
    return this.wait(await this.start(request, options), options);
  }

  async start(request, { key: own, again, alongside, ifOutdated, onUpload, onSend, signal } = {}) {
    if (again && !again.key) throw new TypeError("`again` takes the job to run again.");
    await this.me({ signal });
    const { body, files, stem } = await prepare(request);
    // A key is the request's hash and a round, which "again" raises by one. Counting on from the job that
    // was seen makes a double tap on "again" one new job.
    const seen = again?.key.startsWith(stem) ? roundOf(again.key) : 0;
    const key = own ?? stem + Math.max(atRest(again) || alongside ? seen + 1 : seen, this.#stored(stem) ?? 1);
    body.if_outdated = ifOutdated ?? (own ? undefined : "refuse");
    // The key is noted now, or after a reload during the upload `recover` would give the previous job.
    if (files.length) this.#stored("last", { key });
    // Only a new job, a redo or a retry needs the files. Those of an erased job must not be stored anew.
    const [job] = files.length ? await this.#lookUp([key], signal, body.visitor) : [];
    const mayRunAgain = job?.status === "failed" || job?.error?.code === "withdrawn" || ifOutdated === "redo";
    if (!job || (mayRunAgain && !job.erased)) {
      for (const file of files) await this.upload(file, { onUpload, signal, visitor: body.visitor });
    }
    onSend?.(key);
    return this.#create({ key, request: body, at: Date.now() }, signal);
  }

  async plan(request, { key, signal } = {}) {
    await this.me({ signal });
    const { body, sizes, stem } = await prepare(request);
    if (key === undefined) key = stem + (this.#stored(stem) ?? 1);
    const jobs = [{ key, request: body, sizes }];
    return (await this.request("POST", "/v1/plans", { jobs }, { signal })).plans[0];
  }

  async find(request, { signal } = {}) {
    await this.me({ signal });
    const { stem } = await prepare(request);
    let latest = null;
    for (let done = 0; done <= Math.max(roundOf(latest?.key), this.#stored(stem) ?? 0); done += ROUNDS) {
      const keys = Array.from({ length: ROUNDS }, (_, index) => stem + (done + index + 1));
      const jobs = await this.#lookUp(keys, signal, request.visitor);
      latest = jobs.sort((a, b) => roundOf(a.key) - roundOf(b.key)).pop() ?? latest;
    }
    if (latest) this.#noteRound(latest.key);
    return latest;
  }

  async recover({ signal } = {}) {
    await this.me({ signal });
    const last = this.#stored("last");
    if (!last?.key) return null;
    if (last.request && Date.now() - last.at < RESEND_MS) return this.#create(last, signal);
    this.#stored("last", { key: last.key });
    const [job] = await this.#lookUp([last.key], signal);
    return job ? this.get(job, { signal }) : null;
  }

  async #lookUp(keys, signal, visitor) {
    return (await this.request("POST", "/v1/jobs/lookup", { keys, visitor }, { signal })).jobs;
  }

  // Call this only once the job exists, or the next `start` would pay for an "again" that never happened.
  #noteRound(key) {
    const stem = key.replace(/\d+$/, "");
    if (roundOf(key) > 1 || this.#stored(stem)) this.#stored(stem, roundOf(key));
  }

  async #create(start, signal) {
    const { key, request } = start;
    signal?.throwIfAborted();
    this.#stored("last", start);
    let job;
    try {
      job = await this.request("POST", "/v1/jobs", request, { key, signal });
      this.#noteRound(key);
      return job;
    } finally {
      // The caller has been told, so a later visit only looks for this job and never sends it.
      if (this.#stored("last")?.key === key) this.#stored("last", { key: job?.key ?? key });
    }
  }

  async upload(file, { onUpload, signal, visitor } = {}) {
    const about = { content_type: file.type, bytes: file.size, sha256: await sha256(file), visitor };
    return retrying(signal, async () => {
      const form = await within(REQUEST_SECONDS, signal, (stop) =>
        this.#call("POST", "/v1/uploads", about, stop),
      );
      if (!form.uploaded) {
        await within(UPLOAD_SECONDS, signal, (stop, extend) =>
          this.constructor.post(form, file, stop, extend, onUpload),
        );
      }
      onUpload?.(1);
      return form.upload_id;
    });
  }

  async wait(job, { onJob, signal, deadlineSeconds = 1800 } = {}) {
    const path = pathOf(job);
    const deadline = Date.now() + deadlineSeconds * 1000;
    let latest = job.id ? job : null;
    let pause = latest ? Math.min(3, job.next_poll_after_seconds ?? 3) : 0;
    let errors = 0;
    if (latest) onJob?.(latest);
    while (!atRest(latest)) {
      const left = (deadline - Date.now()) / 1000;
      if (pause) await untilWoken(signal, (stop) => sleep(left > 0 ? Math.min(pause, left) : pause, stop));
      // Only a poll that is sent after the deadline, with the page in view, may end the wait.
      const isLast = Date.now() >= deadline && !globalThis.document?.hidden;
      let polled;
      try {
        polled = await untilWoken(signal, (woken) =>
          within(POLL_SECONDS, woken, (stop) => this.#call("GET", path, undefined, stop)),
        );
      } catch (cause) {
        if (!isTransient(cause) && cause.status !== 429) throw cause;
        const isAway = globalThis.navigator?.onLine === false || globalThis.document?.hidden;
        if (!isAway && ++errors === POLL_ERRORS) throw stopped("unreachable", latest, cause);
        pause = isAway ? 10 : 2 ** (errors - 1);
        continue;
      }
      pause = polled ? Math.max(1, polled.next_poll_after_seconds ?? 3) : 0;
      if (!polled) continue;
      errors = 0;
      latest = polled;
      onJob?.(latest);
      if (isLast && !atRest(latest)) throw stopped("deadline", latest);
    }
    return latest;
  }

  async me({ signal } = {}) {
    const signIn = () => within(REQUEST_SECONDS, signal, (stop) => this.#signIn(stop));
    if (!this.#me) await retrying(signal, signIn);
    return this.#me;
  }

  get(job, options) {
    return this.request("GET", pathOf(job), undefined, options);
  }

  list(query, options) {
    return this.request("GET", `/v1/jobs?${search(query)}`, undefined, options);
  }

  async *jobs(query, options) {
    let cursor = query?.cursor;
    do {
      const page = await this.list({ ...query, cursor }, options);
      yield* page.jobs;
      cursor = page.next_cursor;
    } while (cursor);
  }

  async spend({ by = [], ...query } = {}, options) {
    const rows = new Map();
    let page, total;
    do {
      const path = `/v1/spend?${search({ ...query, by: `${by}`, cursor: page?.next_cursor })}`;
      page = await this.request("GET", path, undefined, options);
      query.month = page.month;
      total = added(page.total, total);
      for (const row of page.rows) {
        const group = JSON.stringify([row.group, row.unsplit], sorted);
        rows.set(group, added(row, rows.get(group)));
      }
    } while (page.next_cursor);
    return { ...page, rows: [...rows.values()], total };
  }

  async downloadUrl(job, { name }, options) {
    const path = `${pathOf(job)}/files/${encodeURIComponent(name)}`;
    return (await this.request("GET", path, undefined, options)).url;
  }

  resume(job) {
    return this.#change(job, "resume", undefined, (now) => now.status === "succeeded");
  }

  cancel(job, { force } = {}) {
    return this.request("POST", `${pathOf(job)}/cancel`, { force });
  }

  erase(job) {
    return this.request("DELETE", pathOf(job));
  }

  async retry(job, { key } = {}) {
    const attempt = attemptOf(job, "retry");
    return this.#change(job, "retry", { attempt }, (now) => now.attempt > attempt, key);
  }

  pick(take, { dryRun, ...shown } = {}) {
    return this.request("POST", `${pathOf(take.job_id ?? take)}/pick`, { ...shown, dry_run: dryRun });
  }

  async resolve(job, choice, { key } = {}) {
    const attempt = attemptOf(job, "resolve");
    const isDone = async (now) => {
      if (choice.resubmit) return now.attempt > attempt;
      // For a chain, the choice applies to the step that stopped it.
      const step = job.steps?.find((step) => step.job_id && step.status !== "succeeded");
      if (step) now = await this.get(step.job_id);
      if (choice.accept) return !atRest(now) || (now.terminal && now.files.some((file) => file.doubt));
      if (choice.abandon) return now.error?.code === "abandoned";
      return now.provider_job_id === choice.provider_job_id;
    };
    return this.#change(job, "resolve", { ...choice, attempt }, isDone, key);
  }

  async previewLink(job, id) {
    const body = { provider_job_id: id, dry_run: true };
    return (await this.request("POST", `${pathOf(job)}/resolve`, body)).preview;
  }

  unlink(job, id) {
    return this.request("POST", `${pathOf(job)}/resolve`, { unlink: id });
  }

  // After a lost reply or a double tap, the repeat may conflict with this very change, or be throttled.
  // Neither is an error if `isDone` finds that the change has taken effect.
  async #change(job, action, body, isDone, key) {
    try {
      return await this.request("POST", `${pathOf(job)}/${action}`, body, { key });
    } catch (error) {
      if (error.status !== 409 && error.status !== 429) throw error;
      const now = await this.get(job);
      if (await isDone(now)) return now;
      throw error;
    }
  }

  request(method, path, body, { key, signal } = {}) {
    return retrying(signal, () =>
      within(REQUEST_SECONDS, signal, (stop) => this.#call(method, path, body, stop, key)),
    );
  }

  async #call(method, path, body, signal, key) {
    const send = () => this.#fetch(this.#token, method, path, body, signal, key);
    if (this.#token) {
      try {
        return await send();
      } catch (error) {
        if (error.status !== 401) throw error;
      }
    }
    await this.#signIn(signal);
    return send();
  }

  async #signIn(signal) {
    const token = await this.#getToken().catch((cause) => {
      throw new PayonceError("no_token", "Could not get a token.", { cause });
    });
    const me = await this.#fetch(token, "GET", "/v1/me", undefined, signal);
    // Keys are per owner, so the same request under another owner would be a second charge.
    if (this.#me && me.owner !== this.#me.owner) {
      throw new PayonceError("user_changed", "The new token is another user's.", { status: 401 });
    }
    this.#me = me;
    this.#token = token;
  }

  async #fetch(token, method, path, body, signal, key) {
    const headers = new Headers({ Authorization: `Bearer ${token}`, "Content-Type": "application/json" });
    if (key) headers.set("Idempotency-Key", String.fromCharCode(...new TextEncoder().encode(key)));
    const sent = { method, headers, body: JSON.stringify(body), signal };
    const reply = await fetch(this.#url + path, sent).catch(() => null);
    const data = reply?.status === 204 ? {} : await reply?.json().catch(() => null);
    // A call that its caller dropped says nothing about the server.
    if (!signal.aborted || signal.reason?.code === "timeout") this.#onContact?.(!!data && reply.status < 500);
    if (reply?.ok && data) return data;
    if (!reply || reply.ok) throw unreachable();
    const { status } = reply;
    const { code = "http_error", detail = `The server answered ${status}.`, reset_at, job_id } = data ?? {};
    const message = reset_at ? detail.replace(reset_at, localTime(reset_at)) : detail;
    throw new PayonceError(code, message, { status, resetAt: reset_at, jobId: job_id });
  }

  // Returns a stored value, after storing any new one. Memory stands in where storage is blocked or full.
  #stored(name, value) {
    const item = `payonce ${this.#url} ${this.#me.owner} ${name}`;
    if (value) this.#memory[name] = value;
    try {
      const storage = this.#storage ?? window.localStorage;
      if (value) storage.setItem(item, JSON.stringify(value));
      return JSON.parse(storage.getItem(item)) ?? this.#memory[name];
    } catch {
      return this.#memory[name];
    }
  }
}

const pathOf = (job) => `/v1/jobs/${encodeURIComponent(job.id ?? job)}`;
// A redo's key is that of its first job, with `~` and a hash.
const roundOf = (key) => Number(/^web-\w{32}-(\d+)(~|$)/.exec(key)?.[1] ?? 0);
const localTime = (at) => new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
const atRest = (job) => job?.terminal || job?.needs_attention;
const unreachable = () => new PayonceError("network", "The server could not be reached.");
const isTransient = (error) => error instanceof PayonceError && (!error.status || error.status >= 500);
const stopped = (code, job, cause) =>
  new WaitStopped(code, `Stopped waiting (${code}). The job itself goes on.`, { job, cause });

function attemptOf({ attempt }, action) {
  if (!attempt) throw new TypeError(`\`${action}\` takes the job as you saw it, not its id.`);
  return attempt;
}

const sorted = (_, value) =>
  value && typeof value === "object" && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

// The key comes from the request itself, so tabs agree on it with no lock and no storage.
async function prepare({ file, ...body }) {
  const files = [];
  const sizes = {};
  async function idOf(blob) {
    const id = `upl_${await sha256(blob)}`;
    files.push(blob);
    sizes[id] = blob.size;
    return id;
  }
  if (file) body.upload_id = await idOf(file);
  for (const part of ["params", "files"]) {
    body[part] &&= { ...body[part] };
    for (const [name, value] of Object.entries(body[part] ?? {})) {
      if (value instanceof Blob) body[part][name] = await idOf(value);
    }
  }
  // These fields change nothing that is bought, so they must not change the key. Jobs are stored under keys
  // that include `visitor`, so it stays in, although the Python client leaves it out.
  const { tags, tier, file_names, download_name, pick_step, ...bought } = body;
  const hash = await sha256(new Blob([JSON.stringify(bought, sorted)]));
  return { body, files, sizes, stem: `web-${hash.slice(0, 32)}-` };
}

const hashes = new WeakMap();

async function sha256(blob) {
  if (!hashes.has(blob)) {
    const bytes = await blob.arrayBuffer();
    hashes.set(blob, (await crypto.subtle?.digest("SHA-256", bytes)) ?? ownSha256(bytes));
  }
  return Array.from(new Uint8Array(hashes.get(blob)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// This is FIPS 180-4, since a browser has no `crypto.subtle` on plain http, other than on localhost.
function ownSha256(bytes) {
  const primes = [];
  for (let number = 2; primes.length < 64; number++)
    if (primes.every((prime) => number % prime)) primes.push(number);
  const fractions = (root) => Int32Array.from(primes, (prime) => (root(prime) % 1) * 2 ** 32);
  const state = fractions(Math.sqrt).slice(0, 8);
  const constants = fractions(Math.cbrt);
  const words = new Int32Array(64);
  const turn = (word, bits) => (word >>> bits) | (word << (32 - bits));
  const padded = new Uint8Array(Math.ceil((bytes.byteLength + 9) / 64) * 64);
  const view = new DataView(padded.buffer);
  padded.set(new Uint8Array(bytes));
  padded[bytes.byteLength] = 128;
  view.setBigUint64(padded.length - 8, BigInt(bytes.byteLength * 8));
  for (let at = 0; at < padded.length; at += 64) {
    let [a, b, c, d, e, f, g, h] = state;
    for (let i = 0; i < 64; i++) {
      if (i < 16) words[i] = view.getInt32(at + i * 4);
      else {
        const x = words[i - 15];
        const y = words[i - 2];
        const mixed = (turn(x, 7) ^ turn(x, 18) ^ (x >>> 3)) + (turn(y, 17) ^ turn(y, 19) ^ (y >>> 10));
        words[i] = words[i - 16] + words[i - 7] + mixed;
      }
      const first =
        h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + constants[i] + words[i];
      const second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      [a, b, c, d, e, f, g, h] = [(first + second) | 0, a, b, c, (d + first) | 0, e, f, g];
    }
    [a, b, c, d, e, f, g, h].forEach((word, i) => (state[i] += word));
  }
  state.forEach((word, i) => view.setInt32(i * 4, word));
  return padded.slice(0, 32);
}

function search({ tags, ...query } = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value || value === false);
  for (const tag of Object.entries(tags ?? {})) pairs.push(["tag", tag.join(":")]);
  return new URLSearchParams(pairs);
}

function added(sum, other) {
  if (!other) return sum;
  for (const name of ["jobs", "attempts", "unknown"]) sum[name] += other[name];
  for (const name of ["stated_usd", "estimated_usd"]) {
    sum[name] = (Number(sum[name]) + Number(other[name])).toFixed(6).replace(/0{1,4}$/, "");
  }
  return sum;
}

// This uses XMLHttpRequest, since fetch reports no upload progress.
function post({ url, fields }, file, signal, extend, onUpload) {
  const body = new FormData();
  for (const field of Object.entries(fields)) body.append(...field);
  body.append("file", file, "file");
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    signal.onabort = () => xhr.abort();
    xhr.upload.onprogress = ({ loaded, total }) => {
      extend();
      onUpload?.(loaded / total);
    };
    xhr.onerror = () => reject(unreachable());
    xhr.onload = () => {
      const { status } = xhr;
      const reason = /<Message>(.*?)</.exec(xhr.responseText)?.[1] ?? status;
      if (status < 300) resolve();
      else reject(new PayonceError("upload_refused", `The upload was refused: ${reason}`, { status }));
    };
    xhr.open("POST", url);
    xhr.send(body);
  });
}

async function retrying(signal, attempt) {
  for (const pause of [1, 2]) {
    try {
      return await attempt();
    } catch (error) {
      if (!isTransient(error)) throw error;
    }
    await sleep(pause, signal);
  }
  return attempt();
}

// Runs `work` with a controller that follows `signal`, and rejects as soon as that is aborted.
async function stoppable(signal, work) {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const follow = () => controller.abort(signal.reason);
  signal?.addEventListener("abort", follow);
  try {
    return await new Promise((resolve, reject) => {
      controller.signal.addEventListener("abort", () => reject(controller.signal.reason));
      work(controller).then(resolve, reject);
    });
  } finally {
    signal?.removeEventListener("abort", follow);
    controller.abort();
  }
}

function sleep(seconds, signal) {
  let timer;
  const work = () => new Promise((resolve) => (timer = setTimeout(resolve, seconds * 1000)));
  return stoppable(signal, work).finally(() => clearTimeout(timer));
}

// Fails with a timeout after `seconds`. `work` may call its second argument to start that time afresh.
function within(seconds, signal, work) {
  let timer;
  return stoppable(signal, (controller) => {
    const expire = () => controller.abort(new PayonceError("timeout", `No response in ${seconds} s.`));
    const extend = () => {
      clearTimeout(timer);
      timer = setTimeout(expire, seconds * 1000);
    };
    extend();
    return work(controller.signal, extend);
  }).finally(() => clearTimeout(timer));
}

// Abandons `work` when the page comes back: a request from before a freeze may never be answered.
function untilWoken(signal, work) {
  return stoppable(signal, ({ signal }) => {
    const woken = new Promise((resolve) => {
      for (const event of ["visibilitychange", "pageshow", "online"]) {
        const wake = () => (event === "visibilitychange" && document.hidden) || resolve();
        globalThis.addEventListener?.(event, wake, { signal, capture: true });
      }
    });
    return Promise.race([woken, work(signal)]);
  });
}
