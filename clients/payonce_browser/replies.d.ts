// Generated from clients/payonce_wire by `make format`. Do not edit it.

export type Status =
  "queued" | "submitting" | "running" | "gave_up" | "unconfirmed" | "succeeded" | "failed" | "canceled";

/** Jobs and dollars, as caps count them. In the room that caps leave, null stands for no limit. */
export interface Amount {
  jobs: number | null;
  usd: string | null;
}

/** Spend in three parts, which are never added into one figure. */
export interface Spend {
  /** This is what providers said that attempts cost. */
  stated_usd: string;
  /** This is the sum of the estimates of attempts that have no stated cost. */
  estimated_usd: string;
  /** This counts the attempts that have neither a stated cost nor an estimate. */
  unknown: number;
}

/** An earlier attempt at a job. */
export interface Attempt {
  attempt: number;
  status: Status;
  provider_job_id: string | null;
  error: JobError | null;
  cost_usd: string | null;
  ended_at: string;
  estimate_usd?: string;
  provider?: string;
}

/** One sheet with one preset. */
export interface Batch {
  id: string;
  /** The name says where the sheet is. */
  name: string;
  preset: string;
  rows: number;
  /** The batches of one sheet share this, whatever their presets. */
  sheet: string;
}

export interface Bill {
  price: Price;
  /** This counts the jobs or steps that the bill pays for. */
  jobs: number;
  /** This is what those jobs would reserve under the caps. */
  reserves: Amount;
  /**
   * The bill stops at a chain's next pick. This is the price of the steps after it, which the pick pays
   * for.
   */
  after_pick?: Price;
  /** This names the step whose pick the bill stops at. Send it with the request to be held to this bill. */
  pick_step?: string;
  /** A sheet's chain lists its steps, since another preset's chain for the same row may share some. */
  steps?: BilledStep[];
}

/** A step that a chain's bill pays for. */
export interface BilledStep {
  name: string;
  /** Two chains that would share the step have the same text here, and it is paid for once. */
  work: string;
  price: Price;
}

/** Why a job is not being sent. Only an API key sees it. */
export interface Blocker {
  cause: "busy" | "doubt" | "reads" | "funds" | "key" | "quota" | "rejected";
  /** This says what is wrong, and what to do about it. */
  message: string;
  provider_said: string;
  retry_at: string | null;
  /** If this is true, waiting is of no use until somebody has fixed the cause. */
  needs_person: boolean;
}

export interface CancelResult extends Job {
  cancel: "confirmed" | "requested" | "refused";
  cancel_reason: string | null;
  /** This is true if the cancel was refused only for lack of `force`. */
  cancel_needs_force: boolean;
}

/** One field that would be sent differently now. The values are shortened JSON, or null where absent. */
export interface Change {
  step: string | null;
  field: string;
  was: string | null;
  now: string | null;
}

/** An erased job, with counts of what was kept because another job or chain still uses it. */
export interface ErasedJob extends Job {
  uploads_in_use: number;
  steps_in_use: number;
}

/** How far erasing a user has come. */
export interface Erasure {
  /** Until this is true, erase the user again once the unfinished jobs have ended. */
  done: boolean;
  /** If this is true, there was too much for one call, so call again now. */
  more: boolean;
  erased_jobs: number;
  unfinished_jobs: UnfinishedJob[];
  /** This counts the uploads that a job still needs. */
  uploads_in_use: number;
}

/** A price before paying. Its amounts are null if any part is unknown, and for a token. */
export interface Price {
  estimate_usd: string | null;
  source: "config" | "provider" | "table" | null;
  as_of: string | null;
  /** This is the price with every fallback and resubmit that the config allows. */
  most_usd: string | null;
  /** The price leaves out these steps of a chain, which are paid for already. */
  reused_steps?: string[];
}

/** The job that already has a provider's id. */
export interface Holder {
  id: string;
  owner: string;
  key: string;
}

export interface Identity {
  role: "admin" | "server" | "end_user" | "job_reader";
  owner: string;
}

export interface InputFile {
  /** This is the name of the blank that the file fills. */
  name: string;
  bytes: number;
  kept: boolean;
  /** Only a file from the inbox or another job's result has a key. */
  key?: string;
  /** For another job's result, this is the `job:…` text that named it in the request. */
  source?: string;
  /** Only another job's result has a hash here. */
  sha256?: string;
}

/** A job, as the API, events and callbacks show it. Its costs are decimal text, and null for a token. */
export interface Job {
  id: string;
  key: string;
  owner: string;
  /** If the job is a visitor's, this is your id for that user. */
  visitor: string | null;
  tier: string | null;
  status: Status;
  terminal: boolean;
  /** A `gave_up` or `unconfirmed` job, or a chain that needs a pick, has not ended and waits for a person. */
  needs_attention: boolean;
  next_poll_after_seconds: number | null;
  /** The expected time left is known once enough jobs like this one have been timed. */
  eta_seconds: number | null;
  waiting_for: "slot" | "provider" | "pick" | null;
  blocker: Blocker | null;
  provider: string;
  endpoint: string | null;
  preset: string | null;
  /** This names the fallback preset, if one runs in place of `preset`. */
  fallback: string | null;
  /** At this time `on_unconfirmed` sends the job again, unless it has been found by then. */
  resubmit_at: string | null;
  /** Lists and lookups leave the request out, and it is null once the job is erased. */
  request?: AskedFor | null;
  /** This is one line of the request. */
  summary: string | null;
  /** These are the caller's names for the input files, by the blank that each fills. */
  file_names?: Record<string, string>;
  /** A sheet's `--name` gave the job's download this name, which has no ending. */
  download_name?: string | null;
  /** These are the values of the preset's `columns`. They are left out wherever the output is. */
  columns?: Record<string, unknown> | null;
  submission: Submission | null;
  tags: Record<string, string>;
  /** This is null unless the job is a chain. */
  steps: Step[] | null;
  /** This is true if a chain made the job. */
  is_step: boolean;
  /** These are the ids of the chains that use the job. */
  step_of: string[];
  provider_job_id: string | null;
  provider_status: string | null;
  /** Progress runs from 0 to 1, if the provider reports it. */
  progress: number | null;
  polls: number;
  /** Lists leave the output out, and so do lookups without `with_output`. */
  output?: unknown;
  files: JobFile[];
  error: JobError | null;
  /** This is the cost of the last attempt, or null if it is unknown. */
  cost_usd: string | null;
  estimate_usd: string | null;
  /** This is the cost of all attempts, or null if that of any is unknown. */
  total_cost_usd: string | null;
  spend: Spend | null;
  metadata: Record<string, unknown> | null;
  attempt: number;
  attempts: Attempt[];
  second_charges: SecondCharge[];
  reported_ids: ReportedId[];
  unlinked_ids: string[];
  can_link: boolean;
  can_unlink: boolean;
  /** This is true if a file has a `doubt`, and `resolve` with `accept` would take it for the result. */
  can_accept: boolean;
  /** This is true if the job is queued, or is unfinished at a provider that can cancel. */
  can_cancel: boolean;
  cancel_requested: boolean;
  erased: boolean;
  timeline: Moment[];
  created_at: string;
  updated_at: string;
}

export interface JobError {
  code: string;
  message: string;
}

export interface JobPage {
  /** A page may have few jobs or none, even though `next_cursor` leads to more. */
  jobs: Job[];
  next_cursor: string | null;
}

export interface Moment {
  at: string;
  status: Status;
  code: string | null;
}

export interface MonthlyCap {
  /** The owner is null for the deployment's cap. */
  owner: string | null;
  name: string;
  limit: string;
  used: string;
  /** This is true once 80% of the cap is used. */
  near: boolean;
}

/** What picking a take did, or in a dry run what it would do. */
export interface PickResult {
  take_id: string;
  /** This is the id of the take that was the step's pick until now. */
  replaces: string | null;
  /** This is null if the take is the pick already. */
  to_pay: Bill | null;
  /** These chains go on from the take. There is one, unless several share the step. */
  chains: Job[];
  /** Send this with a pick, so that it pays only for the steps that `to_pay` priced. */
  fingerprint: string;
}

/**
 * How a wanted job stands, and what is left to pay for. A field that would be false, empty or null is
 * left out, except `recorded`, which is left out when true.
 */
export interface Plan {
  state: "new" | "unsent" | "under_way" | "done" | "failed" | "canceled" | "erased";
  job_id?: string;
  /** The job's key differs from the wanted key once the job has been redone. */
  job_key?: string;
  /** This key is the same for every way of writing the request, such as with `like` or with its defaults. */
  content_key?: string;
  outdated?: boolean;
  /** This is true if a person has accepted the outdated job, which holds until the next edit. */
  kept?: boolean;
  /** This is true if the request would be refused when `if_outdated` is `refuse`. */
  must_choose?: boolean;
  /** Only an API key sees the changes. */
  changes?: Change[];
  /** This is what starting the job would go on to pay for, unless it is redone. */
  to_pay?: Bill;
  /** This is the bill for a redo if the job is outdated, and otherwise for a retry or a resubmit. */
  to_pay_again?: Bill;
  /** This is the id of a job that must end before another version can start. */
  waits_for?: string;
  /** Withdrawing the job's unsent work would free this much under today's caps. */
  holds?: Amount;
  /** This is true if the chain waits for a pick, or will. `to_pay` covers only what comes before it. */
  needs_pick?: boolean;
  /** This is false if starting the job would change something, even where that is free. */
  recorded?: boolean;
  /** These are the ids of the batches that want the job. */
  batches?: string[];
  /** This is true if batches wanted the job, and none does any more. */
  dropped?: boolean;
  lineage?: Record<string, string>;
  refusal?: Refusal;
}

/** What an id is at the provider. `state` is null if it could not be read, and `problem` says why. */
export interface LinkPreview {
  provider_job_id: string;
  held_by: Holder | null;
  reported_for_this_job: boolean;
  state: "running" | "succeeded" | "failed" | "canceled" | "expired" | null;
  problem: string | null;
  links: string[];
  /** This is the start of what the provider said, which often has the prompt and the time. */
  reply: string | null;
}

/** Why a new job or a redo would be refused. */
export interface Refusal {
  code: string;
  message: string;
}

export interface SpendReport {
  /** The month is null if filters chose the jobs, whatever their months. */
  month: string | null;
  by: string[];
  rows: ReportRow[];
  total: SpendTotal;
  caps: MonthlyCap[];
  next_cursor: string | null;
}

export interface ReportRow extends SpendTotal {
  group: Record<string, string | null>;
  /** The unsplit row holds spend from before each attempt had a record of its own. */
  unsplit: boolean;
}

export interface SpendTotal extends Spend {
  jobs: number;
  attempts: number;
}

/** An id that may be this job's at the provider, but is not confirmed. */
export interface ReportedId {
  attempt: number;
  provider_job_id: string;
  source: "webhook" | "list" | "reply";
}

/** What a job was asked to do: either `preset` and `params`, or `provider`, `endpoint` and `input`. */
export interface AskedFor {
  preset?: string;
  params?: Record<string, string | number | boolean>;
  provider?: string;
  endpoint?: string;
  /** An API key also sees a preset's input here, with its blanks filled in. */
  input?: Record<string, unknown>;
  /** This is the id of the job that the request started from. */
  like?: string;
  files: InputFile[];
}

export interface JobFile {
  name: string;
  bucket: string;
  key: string;
  content_type: string;
  bytes: number;
  sha256: string;
  /** The link is signed at this read, and works for up to an hour. Read the job again for a fresh one. */
  url: string | null;
  /** If the file may not be the result, this says why. */
  doubt?: string;
}

export interface SecondCharge {
  attempt: number;
  provider_job_id: string;
}

export interface StartedJob extends Job {
  /** This is true if something else would be sent for the request now, as after an edit to its preset. */
  outdated: boolean;
}

/** One step of a chain, or one of its takes. `job_id` and `status` are null until the chain reaches it. */
export interface Step {
  name: string;
  job_id: string | null;
  status: Status | null;
  preset: string;
  provider: string;
  /** This is true if an earlier chain paid for the step. */
  reused: boolean;
  lineage: string;
  /** A step with takes is listed once for each, under one name. They are numbered from 1. */
  take?: number;
  /** This is true of the take that the chain goes on from. */
  picked?: boolean;
  /** Only a take lists its files here, so that a person can compare them. */
  files?: JobFile[];
}

/** What to look for at the provider while a job is `unconfirmed`. */
export interface Submission {
  sent_at: string | null;
  /** Only an API key sees this. */
  idempotency_key: string | null;
}

export interface Token {
  token: string;
  expires_at: string;
  job_id: string | null;
  visitor: string | null;
  tier: string | null;
}

export interface UnfinishedJob {
  id: string;
  status: Status;
}
