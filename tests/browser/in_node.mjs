// A server's use of the client. test_package.py runs this where the package is installed.
import assert from "node:assert/strict";
import { openAsBlob } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { Payonce } from "payonce-browser";

const { PAYONCE_URL: url, PAYONCE_API_KEY: token } = process.env;
const payonce = new Payonce({ url, token });
const bytes = await readFile("me.jpg");
const selfie = { preset: "colors", file: bytes, visitor: "alice", tier: "pro" };

const progress = [];
const job = await payonce.run(selfie, { onUpload: (fraction) => progress.push(fraction) });
assert.deepEqual([job.status, job.visitor, job.tier], ["succeeded", "alice", "pro"]);
assert.ok(progress.some((it) => it > 0 && it < 1) && progress.at(-1) === 1);
assert.equal((await (await fetch(job.files[0].url)).arrayBuffer()).byteLength, job.files[0].bytes);

// The same bytes in another form, from a process that remembers nothing, are the same job.
const asBlob = { ...selfie, file: await openAsBlob("me.jpg"), tier: undefined };
assert.equal((await new Payonce({ url, token }).start(asBlob)).id, job.id);
assert.equal((await payonce.find(selfie)).id, job.id);
const labels = { tags: { team: "a" }, file_names: { file_url: "me.jpg" }, download_name: "mine" };
assert.equal((await payonce.start({ ...selfie, ...labels })).id, job.id);

const direct = { provider: "selfie", input: { imageUrl: "{{photo}}" }, files: { photo: bytes } };
const named = await payonce.start(direct, { key: "commande-é-42" });
assert.equal(named.key, "commande-é-42");
await assert.rejects(payonce.start({ provider: "selfie", input: { imageUrl: bytes } }), /Put it in `files`/);
await assert.rejects(payonce.start({ ...selfie, file: "me.jpg" }), /openAsBlob/);
await assert.rejects(payonce.upload(Buffer.from("no picture")), { code: "unsupported_upload_type" });

assert.equal((await payonce.plan(asBlob)).job_id, job.id);
assert.equal((await payonce.plan(asBlob, { key: null })).state, "new");
assert.deepEqual([await payonce.batches(), await payonce.withdraw([job])], [[], []]);

const browser = new Payonce({ url, token: (await payonce.createToken({ visitor: "alice" })).token });
assert.equal((await browser.get(job)).id, job.id);
assert.equal((await payonce.list({ visitor: "alice" })).jobs.length, 1);
await assert.rejects(payonce.list({ visitor: undefined }), /is empty/);
assert.equal((await payonce.spend({ visitor: "alice" })).total.jobs, 1);
assert.match(await payonce.callbackSecret(), /^whsec_/);
assert.equal((await payonce.eraseUser({ visitor: "alice" })).done, true);
await payonce.wait(named);

// S3 refuses a form without a length, though the embedded home would take it.
const storage = createServer((request, reply) => {
  const status = request.headers["content-length"] > bytes.length ? 403 : 411;
  request.resume().on("end", () => reply.writeHead(status).end("<Message>Policy expired</Message>"));
});
await new Promise((resolve) => storage.listen(0, "127.0.0.1", resolve));
const form = { url: `http://127.0.0.1:${storage.address().port}`, fields: {} };
const refusal = { code: "upload_refused", status: 403, message: /Policy expired/ };
await assert.rejects(
  Payonce.post(form, new Blob([bytes]), undefined, () => {}),
  refusal,
);
storage.close();
