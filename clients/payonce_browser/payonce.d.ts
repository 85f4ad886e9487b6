import type { CancelResult, ErasedJob, Identity, Job, JobPage, LinkPreview, Plan } from "./replies.js";
import type { PickResult, SpendReport, StartedJob, Status, Step } from "./replies.js";

export * from "./replies.js";

export type JobRequest<Data = Blob> = PresetRequest<Data> | LikeRequest<Data> | ProviderRequest<Data>;

/** Only an API key may name a provider. */
export interface ProviderRequest<Data = Blob> extends RequestExtras<Data> {
  provider: string;
  endpoint?: string;
  input: Record<string, unknown>;
  /** `{ photo }` fills `"{{photo}}"` in `input`. Text is an upload's id, or `job:<id>`. */
  files?: Record<string, Data | string>;
}

export interface PresetRequest<Data = Blob> extends RequestExtras<Data> {
  preset: string;
  /** A file is uploaded, for a parameter of type `file`. */
  params?: Record<string, string | number | boolean | Data>;
}

/** This starts a new job from another's request and files. In `params` or `input`, null removes a value. */
export interface LikeRequest<Data = Blob> extends RequestExtras<Data> {
  like: string;
  params?: Record<string, string | number | boolean | Data | null>;
  /** This changes the input of a job that has no preset. It needs an API key. */
  input?: Record<string, unknown>;
  /** These replace that job's files, by the names of the blanks in its `input`. */
  files?: Record<string, Data | string>;
}

export interface RequestExtras<Data = Blob> {
  /** The file is uploaded, and given to the preset as `{{file_url}}`. */
  file?: Data;
  /** An id that `upload` returned can stand in place of `file`. */
  upload_id?: string;
  /** Metadata is part of the request, so other metadata makes another job. */
  metadata?: Record<string, unknown>;
  /** Tags are no part of the request, so other tags give the same job, which keeps its first tags. */
  tags?: Record<string, string>;
  /** These name the files by their blanks, to find the job by. They are no part of the request either. */
  file_names?: Record<string, string>;

  // The rest need an API key.
  /** This names the user of yours who owns the job, and whose cap it counts against. */
  visitor?: string;
  /** This chooses the visitor's cap from `[caps.tiers]`. Another tier gives the same job. */
  tier?: string;
  callback_url?: string;
  max_polls?: number;
  deadline_seconds?: number;
}

export interface Abortable {
  /** Stops the call, which rejects with the signal's reason. It never cancels a job. */
  signal?: AbortSignal;
}

export interface UploadOptions extends Abortable {
  /** Reports each file's progress from 0 to 1. It starts over if the upload is tried again. */
  onUpload?: (fraction: number) => void;
}

export interface StartOptions extends UploadOptions {
  /** Your name for the job, which is charged at most once. By default it is made from the request. */
  key?: string;
  /** Give the job that this request gave before, to pay for a new one if that job has stopped. */
  again?: Job;
  /** With `again`, this pays for a new job even while the earlier one is unfinished. */
  alongside?: boolean;
  /**
   * For a job that would now be sent otherwise: accept it, pay for it anew, or reject with `outdated`.
   * The default is `refuse`, and `keep` with your own `key`. An end user's job is always kept.
   */
  ifOutdated?: "keep" | "redo" | "refuse";
  /** Called once the files are up, just before the request that can pay. Until then nothing has started. */
  onSend?: (key: string) => void;
}

export interface WaitOptions extends Abortable {
  /** Called with the job that was given, and after every poll. */
  onJob?: (job: Job) => void;
  /** The wait stops this many wall-clock seconds after the call. The default is 1800. */
  deadlineSeconds?: number;
}

export interface ListQuery {
  /** This matches words in the request, key, owner or tags, or the start of an id. */
  q?: string;
  preset?: string;
  provider?: string;
  /** A job must have all of these. */
  tags?: Record<string, string>;
  /** `since` and `until` each take a UTC day, which is included, or an RFC 3339 time. */
  since?: string;
  until?: string;
  needs_attention?: boolean;
  status?: Status;
  key?: string;
  owner?: string;
  /** This names one of your users, in place of `owner`. */
  visitor?: string;
  /** This lists your users' jobs as well as your own. */
  with_visitors?: boolean;
  /** A plan's content key finds the jobs that have that very request, under any key. */
  content_key?: string;
  /** This leaves out a step if its chain is listed. */
  fold_steps?: boolean;
  cursor?: string | null;
  limit?: number;
}

export interface SpendQuery extends Omit<ListQuery, "cursor" | "limit" | "fold_steps"> {
  /** A UTC month, such as `2026-12`. The default is this one, or all if a filter says more than whose jobs. */
  month?: string;
  by?: ("owner" | "provider" | "preset" | "day" | `tag:${string}`)[];
  /** Leaves out the attempts that are still queued. */
  sent_only?: boolean;
}

export type Resolution =
  { provider_job_id: string } | { resubmit: true } | { accept: true } | { abandon: true };

export interface Repeatable {
  /** Your name for the new attempt. A repeat with it starts no other, even with a job read since. */
  key?: string;
}

export interface Options {
  /** The API's address, without `/v1`. */
  url: string | URL;
  /**
   * A token, or on a server an API key.
   * A function is asked at first use and again after a 401. It must keep naming the same user.
   */
  token: string | (() => string | Promise<string>);
  /** Where the last start is kept. The default is `localStorage`, and in Node.js memory. */
  storage?: { getItem(key: string): string | null; setItem(key: string, value: string): void };
  /** Called after each try at the API, with false for no answer or a 5xx. For showing that you are offline. */
  onContact?: (reached: boolean) => void;
}

/** Make one client for each signed-in user. */
export class Payonce<Data = Blob> {
  constructor(options: Options);

  /** Starts the job, and then waits for it. */
  run(request: JobRequest<Data>, options?: StartOptions & WaitOptions): Promise<Job>;
  /** Uploads the files and starts the job. For one user, the same request is always the same job. */
  start(request: JobRequest<Data>, options?: StartOptions): Promise<StartedJob>;
  /** Says what `start` would find and pay for, and pays nothing. With `key: null` it plans a new job. */
  plan(request: JobRequest<Data>, options?: Abortable & { key?: string | null }): Promise<Plan>;
  /** Finds this request's latest job, without `output` or `request`. Nothing is uploaded or paid. */
  find(request: JobRequest<Data>, options?: Abortable): Promise<Job | null>;
  /**
   * Finds the job that this user last started in this browser, and completes a start that a reload cut off.
   */
  recover(options?: Abortable): Promise<Job | null>;
  /** Resolves when the job has ended, failure included, or needs attention. May reject with WaitStopped. */
  wait(job: Job | string, options?: WaitOptions): Promise<Job>;
  /** Sends a file straight to S3, unless the same bytes are there already, and gives its `upload_id`. */
  upload(file: Data, options?: UploadOptions & { visitor?: string }): Promise<string>;

  me(options?: Abortable): Promise<Identity>;
  get(job: Job | string, options?: Abortable): Promise<Job>;
  list(query?: ListQuery, options?: Abortable): Promise<JobPage>;
  /** Every job that matches, newest first. Pages are fetched as they are needed. */
  jobs(query?: ListQuery, options?: Abortable): AsyncGenerator<Job>;
  /** Returns a month's report, with its pages added up. */
  spend(query?: SpendQuery, options?: Abortable): Promise<SpendReport>;
  /** Returns a fresh link to one of the job's files, which a browser saves and does not show. */
  downloadUrl(job: Job | string, file: { name: string }, options?: Abortable): Promise<string>;
  /** Watches a `gave_up` job again. Nothing is paid. */
  resume(job: Job | string): Promise<Job>;
  /** `force` sends a cancel that would erase the result if the job has just finished. */
  cancel(job: Job | string, options?: { force?: boolean }): Promise<CancelResult>;
  /** Erases an ended job's upload, request, output and files. */
  erase(job: Job | string): Promise<ErasedJob>;
  /** Pays for one new attempt after the failed one that `job` shows, however often it is called. */
  retry(job: Job, options?: Repeatable): Promise<Job>;
  /**
   * Picks one of a step's takes, and pays for its chain's later steps. A repeat pays nothing.
   * If the step has another pick, `replaces` must be that take's id. A dry run gives it, the price,
   * and a `fingerprint` that holds the pick to the steps that were priced.
   */
  pick(
    take: Step | Job | string,
    options?: { replaces?: string | null; fingerprint?: string; dryRun?: boolean },
  ): Promise<PickResult>;
  /** Settles an `unconfirmed` job; admin keys only. A resubmit may be charged again. */
  resolve(job: Job, choice: Resolution, options?: Repeatable): Promise<Job>;
  /** What an id is at the job's provider, and which job holds it. Nothing changes; admin keys only. */
  previewLink(job: Job | string, providerJobId: string): Promise<LinkPreview>;
  /** Takes off an id that was linked by mistake, with its result; admin keys only. */
  unlink(job: Job | string, providerJobId: string): Promise<Job>;
  /** Calls any other route. The request is sent up to three times, so it must be safe to repeat. */
  request<Reply = unknown>(
    method: "GET" | "POST" | "DELETE",
    path: string,
    body?: unknown,
    options?: Abortable & { key?: string },
  ): Promise<Reply>;
}

export class PayonceError extends Error {
  /** The API's code, or `network`, `timeout`, `http_error`, `upload_refused`, `no_token`, `user_changed`. */
  code: string;
  /** The HTTP status; 0 when there was no reply. */
  status: number;
  /** When a cap resets. */
  resetAt?: string;
  /** The job that already has this key, or this provider's id. */
  jobId?: string;
}

/** The waiting stopped. The job did not: wait for it again. */
export class WaitStopped extends PayonceError {
  code: "deadline" | "unreachable";
  /** The job as it was last seen. */
  job: Job | null;
}
