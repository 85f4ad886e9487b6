// Who is signed in. The key lasts as long as the tab, and no longer.

import { Payonce } from "../v1/payonce.js";
import { onContact } from "./connection.js";

const API_URL = new URL(".", location.href).href;
const PREFIX = `payonce ${API_URL} `;

export async function openSession(key) {
  const api = new Payonce({ url: API_URL, token: key, onContact });
  const me = await api.me();
  const read = (path, signal) => api.request("GET", path, undefined, { signal });
  const catalog = me.role === "job_reader" ? { presets: [] } : await read("/v1/presets");
  const presetNamed = (name) => catalog.presets.find((it) => it.name === name);
  const ending = new AbortController();
  withStorage((storage) => storage.setItem(`${PREFIX}key`, key));
  return {
    api,
    read,
    catalog,
    presetNamed,
    ...me,
    // Others are an app's users, who are shown nothing of how the deployment works.
    isOperator: me.role === "admin" || me.role === "server",
    // The job that this user last started in this browser. If it cannot be read, it is still in the list.
    lastJob: me.role === "job_reader" ? null : await api.recover().catch(() => null),
    // This signal stops work that outlasts its view when the session ends.
    signal: ending.signal,
    end: () => ending.abort(),
    titleOf: (job) => presetNamed(job.preset)?.title ?? job.preset ?? `${job.provider} job`,
  };
}

export const savedKey = () => withStorage((storage) => storage.getItem(`${PREFIX}key`));
export const recall = (name) => withStorage((storage) => JSON.parse(storage.getItem(PREFIX + name)));
export const remember = (name, value) =>
  withStorage((storage) => storage.setItem(PREFIX + name, JSON.stringify(value)));

/** Removes everything that this tab keeps under a name with this start. */
export const forget = (start = "") =>
  withStorage((storage) => {
    for (const item of Object.keys(storage)) if (item.startsWith(PREFIX + start)) storage.removeItem(item);
  });

function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // Storage is blocked, so the key is asked for again after a reload.
  }
}
