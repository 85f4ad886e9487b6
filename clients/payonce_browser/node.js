// What a server needs beside payonce.js, which is kept small for phones. node.d.ts describes it.

import { Payonce as InABrowser, PayonceError } from "./payonce.js";

export { PayonceError, WaitStopped } from "./payonce.js";

const PIECE_BYTES = 65_536;
const JOBS_AT_ONCE = 100;

export class Payonce extends InABrowser {
  static post = post;

  async start(request, options) {
    const { key, again } = options ?? {};
    if (key !== undefined && (again || typeof key !== "string" || !key.trim())) {
      throw new TypeError("`key` is text that names one job, so it cannot be empty or go with `again`.");
    }
    return super.start(withBlobs(request), options);
  }

  async plan(request, options) {
    return super.plan(withBlobs(request), options);
  }

  // Only a server's own job can have been redone, and a lookup gives the first of its versions.
  async find(request, options) {
    const first = await super.find(withBlobs(request), options);
    const current = first && !request.visitor && (await this.plan(request, { ...options, key: first.key }));
    return current?.job_id && current.job_id !== first.id ? this.get(current.job_id, options) : first;
  }

  async batches(options) {
    return (await this.request("GET", "/v1/batches", undefined, options)).batches;
  }

  async withdraw(jobs, { batches, signal } = {}) {
    const [ids, withdrawn] = [Array.from(jobs, (job) => job.id ?? job), []];
    for (let start = 0; start < ids.length; start += JOBS_AT_ONCE) {
      const body = { jobs: ids.slice(start, start + JOBS_AT_ONCE), batches };
      withdrawn.push(...(await this.request("POST", "/v1/jobs/withdraw", body, { signal })).withdrawn);
    }
    return withdrawn;
  }

  async upload(source, options) {
    const file = blobOf(source);
    return super.upload(file.type ? file : new Blob([file], { type: await typeOf(file) }), options);
  }

  async list(query, options) {
    return super.list(aboutSomeone(query), options);
  }

  async spend(query, options) {
    return super.spend(aboutSomeone(query), options);
  }

  async eraseUser({ visitor, owner }, options) {
    let erasure;
    let count = 0;
    do {
      erasure = await this.request("POST", "/v1/users/erase", { visitor, owner }, options);
      count += erasure.erased_jobs;
    } while (erasure.more);
    return { ...erasure, erased_jobs: count };
  }

  createToken(about = {}, options) {
    return this.request("POST", "/v1/tokens", about, options);
  }

  async callbackSecret(options) {
    return (await this.request("GET", "/v1/callback-secret", undefined, options)).secret;
  }
}

// An empty `visitor` would be left out of the query, and the answer would then be about other users.
function aboutSomeone(query) {
  if (query && "visitor" in query && !query.visitor) throw new TypeError("`visitor` is empty.");
  return query;
}

const isFile = (value) => value instanceof Blob || value instanceof ArrayBuffer || ArrayBuffer.isView(value);

function blobOf(source) {
  if (!isFile(source)) throw new TypeError("A file is a Blob or bytes. For a path, use `fs.openAsBlob`.");
  return source instanceof Blob ? source : new Blob([source]);
}

function withBlobs({ file, params, files, ...rest }) {
  // As JSON a file would be `{}` or a list of numbers, and the job would be paid for with that.
  JSON.stringify(rest, function (name, value) {
    if (!isFile(this[name])) return value;
    throw new TypeError(`A file cannot stand in "${name}". Put it in \`files\`, and "{{its_name}}" here.`);
  });
  const entry = ([name, value]) => [name, isFile(value) ? blobOf(value) : value];
  const each = (values) => values && Object.fromEntries(Object.entries(values).map(entry));
  return { ...rest, file: file && blobOf(file), params: each(params), files: each(files) };
}

// In Node.js most files come with no type, so the type is found from how their bytes start.
const TYPES = Object.entries({
  "image/jpeg": /^\xff\xd8\xff/,
  "image/png": /^\x89PNG/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF.{4}WEBP/s,
  "image/avif": /^.{4}ftypavi/s,
  "image/heic": /^.{4}ftyphe/s,
  "image/heif": /^.{4}ftypm[is]f1/s,
  "audio/mp4": /^.{4}ftypM4A/s,
  "video/quicktime": /^.{4}ftypqt/s,
  "video/mp4": /^.{4}ftyp/s,
  "video/webm": /^\x1aE\xdf\xa3/,
  "audio/wav": /^RIFF.{4}WAVE/s,
  "audio/ogg": /^OggS/,
  "audio/mpeg": /^(ID3|\xff[\xe0-\xff])/,
});

async function typeOf(blob) {
  if (/\.jsonl$/i.test(blob.name)) return "application/jsonl";
  const start = String.fromCharCode(...new Uint8Array(await blob.slice(0, 16).arrayBuffer()));
  return TYPES.find(([, pattern]) => pattern.test(start))?.[0] ?? "application/octet-stream";
}

// The form is sent in pieces, so that a slow upload can be told from a stalled one. S3 requires its length.
async function post({ url, fields }, file, signal, extend, onUpload) {
  const form = new FormData();
  for (const field of Object.entries(fields)) form.append(...field);
  form.append("file", file, "file");
  const encoded = new Response(form);
  const bytes = new Uint8Array(await encoded.arrayBuffer());
  const headers = [...encoded.headers, ["Content-Length", `${bytes.length}`]];
  let sent = 0;
  const body = new ReadableStream({
    pull(stream) {
      extend();
      onUpload?.(Math.min(1, sent / bytes.length));
      if (sent < bytes.length) stream.enqueue(bytes.subarray(sent, (sent += PIECE_BYTES)));
      else stream.close();
    },
  });
  // Where it may have to follow a redirect, fetch reads ahead to keep a copy.
  const streaming = { duplex: "half", redirect: "error", window: null };
  const reply = await fetch(url, { method: "POST", headers, body, signal, ...streaming }).catch((cause) => {
    throw new PayonceError("network", "The server could not be reached.", { cause });
  });
  const { status } = reply;
  const reason = /<Message>(.*?)</.exec(await reply.text().catch(() => ""))?.[1] ?? status;
  if (!reply.ok) throw new PayonceError("upload_refused", `The upload was refused: ${reason}`, { status });
}
