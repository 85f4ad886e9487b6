// Sending a request that can pay, and finding out what became of one whose answer was never shown.

import { isUnanswered } from "./messages.js";
import { forget, recall, remember } from "./session.js";

const nameFor = ({ owner }) => `sent ${JSON.stringify(owner)}`;

/**
 * Starts a job. `about` is stored until the response comes, so that a reload can find out what happened.
 * `about.before` is the id of the job that the key had already.
 */
export async function send(session, request, options, about) {
  function onSend(key) {
    remember(nameFor(session), { ...about, key });
    options.onSend?.(key);
  }
  try {
    const job = await session.api.start(request, { ...options, onSend, signal: session.signal });
    forgetSent(session);
    return job;
  } catch (error) {
    if (!isUnanswered(error) && error.name !== "AbortError") forgetSent(session);
    throw error;
  }
}

export const lastSent = (session) => recall(nameFor(session));
export const forgetSent = (session) => forget(nameFor(session));

/** The job that a request under this key has made, or null. This only looks. */
export async function jobMadeBy({ api, signal }, { key, before }) {
  const { plans } = await api.request("POST", "/v1/plans", { jobs: [{ key }] }, { signal });
  const [{ job_id: id }] = plans;
  return id && id !== before ? api.get(id, { signal }) : null;
}
