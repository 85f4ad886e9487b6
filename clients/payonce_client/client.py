"""The blocking client, which has one method for each thing that the API does."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote

from msgspec.structs import asdict, replace

import payonce_wire as wire
from payonce_client import (
    downloads,
    homes,
    job_request,
    reports,
    sources,
    transport,
    uploads,
    waiting,
)
from payonce_client.errors import PayonceError, Refused, check_result
from payonce_client.job_request import AUTO, Auto, JobRequest
from payonce_client.storage import OnProgress
from payonce_wire import Job

T = TypeVar("T")
R = TypeVar("R")

_PAGE = 100
_ESTIMATES = 500
_RESTORE_SECONDS = 900


class Filters(TypedDict, total=False):
    q: str | None  # This matches words in the request, key, owner or tags, or the start of an id.
    status: str | None
    key: str | None
    owner: str | None
    visitor: str | None  # This names one of your users, in place of `owner`.
    with_visitors: bool | None  # This lists your users' jobs as well as your own.
    content_key: str | None  # A plan's content key finds the jobs that have that very request.
    preset: str | None
    provider: str | None
    tags: Mapping[str, str] | None
    since: date | str | None
    until: date | str | None
    needs_attention: bool | None


class SubmittedJob(wire.StartedJob, frozen=True, kw_only=True):
    created: bool = False  # This is false if the key already had the job, as the HTTP status says.


class Client:
    """Calls a payonce deployment. It is safe to share between threads.

    `url` and `token` default to PAYONCE_URL and PAYONCE_API_KEY. With no URL, payonce runs in this process,
    on `folder` or else on the .payonce folder here or above.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        self._own_home = homes.choose(url, token, folder)

    @property
    def url(self) -> str:
        return self._api.url

    def close(self) -> None:
        """Stops payonce, if it runs in this process. Leaving the program does too."""
        self._own_home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        *,
        key: str | Auto,
        timeout: float | None = 3600,
        on_update: Callable[[Job], None] | None = None,
        stop: threading.Event | None = None,
        **request: Unpack[JobRequest],
    ) -> SubmittedJob:
        """Submits, waits, and returns the job with its saved result. Any other ending raises NoResult."""
        job = self.submit(key=key, **request)
        return result_of(job, self.wait(job, timeout=timeout, on_update=on_update, stop=stop))

    def submit(self, *, key: str | Auto, **request: Unpack[JobRequest]) -> SubmittedJob:
        """Starts the job that `key` stands for, or gets it again. One key is charged at most once."""
        headers = None if key is AUTO else _key_header(key)  # A bad key is refused before any upload.
        self._check_file_params(request)
        body = job_request.body(request, partial(self.upload, visitor=request.get("visitor")))
        body = _with_choice(key, body)
        headers = headers or _key_header(job_request.auto_key(body))
        status, job = transport.repeat(
            lambda: self._api.once("POST", "/v1/jobs", SubmittedJob, body=body, headers=headers)
        )
        self._home_in_use.paid_for(job)
        return replace(job, created=status == 202)

    def key_for(self, **request: Unpack[JobRequest]) -> str:
        """Returns the key that AUTO stands for with this request. Nothing is sent."""
        return job_request.auto_key(job_request.body(request, job_request.id_unsent))

    def plan(self, *, key: str | Auto | None = None, **request: Unpack[JobRequest]) -> wire.Plan:
        """Says how this request stands, and what `submit` would pay for. Nothing is uploaded or paid."""
        body = _with_choice(key, job_request.body(request, job_request.id_unsent))
        wanted = {"key": job_request.auto_key(body) if key is AUTO else key, "request": body}
        return self._api.call("POST", "/v1/plans", wire.PlanList, body={"jobs": [wanted]}).plans[0]

    def batches(self) -> Sequence[wire.Batch]:
        """Lists your sheets, each with the preset that it was run with."""
        return self._api.call("GET", "/v1/batches", wire.BatchList).batches

    def withdraw(self, jobs: Iterable[Job | str], *, batches: Sequence[str] = ()) -> Sequence[str]:
        """Takes back unsent jobs and returns their ids.

        A job stays if a batch other than those in `batches` wants it.
        """

        def ask(ids: Sequence[str]) -> Sequence[str]:
            body = {"jobs": ids, "batches": batches}
            return self._api.call("POST", "/v1/jobs/withdraw", wire.Withdrawn, body=body).withdrawn

        return _in_parts(ask, [*map(_id_of, jobs)], _PAGE)

    def estimates(self, requests: Iterable[Mapping[str, Any]]) -> Sequence[wire.Estimate]:
        """Prices each request, given as `submit`'s arguments without `key`. Nothing is paid."""
        bodies = [job_request.body(request, job_request.id_unsent) for request in requests]
        return self._estimates("requests", bodies, _ESTIMATES)

    def retry_estimates(self, jobs: Iterable[Job | str]) -> Sequence[wire.Estimate]:
        """Prices one more attempt at each job."""
        return self._estimates("retries", [*map(_id_of, jobs)], _PAGE)

    def get(self, job: Job | str) -> Job:
        """Reads a job as it stands now. This never calls the provider."""
        return self._api.call("GET", _path(job), Job)

    def page(
        self, *, cursor: str | None = None, limit: int = _PAGE, **filters: Unpack[Filters]
    ) -> wire.JobPage:
        """Reads one page of jobs, which may be empty although `next_cursor` leads to more."""
        query = {**_query(filters), "cursor": cursor, "limit": min(limit, _PAGE)}
        return self._api.call("GET", "/v1/jobs", wire.JobPage, query=query)

    def list(self, **filters: Unpack[Filters]) -> Iterator[Job]:
        """Yields every job that matches, newest first, without `output` or `request`."""
        cursor = None
        while True:
            page = self.page(cursor=cursor, **filters)
            yield from page.jobs
            if (cursor := page.next_cursor) is None:
                return

    def attention(self) -> wire.Attention:
        """Counts the jobs that need a person."""
        return self._api.call("GET", "/v1/attention", wire.Attention)

    def lookup(
        self, keys: Iterable[str], *, visitor: str | None = None, with_output: bool = False
    ) -> dict[str, Job]:
        """Returns the job of each key that has one. Only `with_output` includes its `output`.

        The keys are yours, or the visitor's.
        """

        def ask(some: Sequence[str]) -> Sequence[Job]:
            body = {"keys": some, "visitor": visitor, "with_output": with_output or None}
            return self._api.call("POST", "/v1/jobs/lookup", wire.JobPage, body=body).jobs

        return {job.key: job for job in _in_parts(ask, [*dict.fromkeys(keys)], _PAGE)}

    def wait(
        self,
        job: Job | str,
        *,
        timeout: float | None = 3600,
        on_update: Callable[[Job], None] | None = None,
        stop: threading.Event | None = None,
    ) -> Job:
        """Returns the job once it has ended or needs attention, or raises WaitStopped before that.

        `timeout` is in wall-clock seconds, or None for no limit. Setting `stop` ends the wait.
        """
        return self._wait_for(job, timeout).block(on_update, stop or threading.Event())

    def resume(self, job: Job | str) -> Job:
        """Polls a `gave_up` job again. Nothing is paid."""
        return self._change(job, "resume", {}, done=lambda now: now.status == "succeeded")

    def restore(self, job: Job | str) -> Job:
        """Has any saved file that is gone fetched again, and waits for that. Nothing is paid.

        The job then has an `error` if a file is lost. `download` and `read` call this by themselves.
        """
        job = self.get(job)
        if job.status == "succeeded" and job.files:
            try:
                job = self.resume(job)
            except Refused as error:
                if error.status != 403:  # A token that may only read still gets fresh links.
                    raise
        deadline = time.monotonic() + _RESTORE_SECONDS
        while job.error and job.error.code == "result_restoring" and time.monotonic() < deadline:
            transport.stop_if_canceled()
            time.sleep(min(1, self._home_in_use.longest_pause))
            job = self.get(job)
        return job

    def retry(self, job: Job, *, key: str | None = None) -> Job:
        """Pays for one more attempt at a `failed` job. A repeat with this `job` or `key` starts no other."""
        body = {"attempt": job.attempt}
        return self._change(job, "retry", body, key=key, done=lambda now: now.attempt > job.attempt)

    def pick(
        self,
        take: Job | wire.Step | str,
        *,
        replaces: str | None = None,
        fingerprint: str | None = None,
        dry_run: bool = False,
    ) -> wire.Pick:
        """Picks one of a step's takes, and pays for its chain's later steps. A repeat pays nothing.

        If the step has another pick, `replaces` must be that take's id. A dry run gives it, the price,
        and a `fingerprint` that holds the pick to the steps that were priced.
        """
        path = _path(take.job_id or "" if isinstance(take, wire.Step) else take)
        body = {"replaces": replaces, "fingerprint": fingerprint, "dry_run": dry_run}
        picked = self._api.call("POST", f"{path}/pick", wire.Pick, body=body)
        for chain in () if dry_run else picked.chains:
            self._home_in_use.paid_for(chain)
        return picked

    def resolve(
        self,
        job: Job,
        *,
        provider_job_id: str | None = None,
        resubmit: bool = False,
        accept: bool = False,
        abandon: bool = False,
        key: str | None = None,
    ) -> Job:
        """Settles a job that needs attention. A resubmit may be charged again.

        `accept` takes the files that have a `doubt` for the result.
        """

        def done(now: Job) -> bool:
            if resubmit:
                return now.attempt > job.attempt
            if job.steps:  # For a chain, the choice applies to the step that stopped it.
                unfinished = (step.job_id for step in job.steps if step.job_id and step.status != "succeeded")
                now = next(map(self.get, unfinished), now)
            if accept:
                return now.status != "gave_up" and (now.active or any(it.doubt for it in now.files))
            if abandon:
                return now.error is not None and now.error.code == "abandoned"
            return now.provider_job_id == provider_job_id

        choice = {
            "provider_job_id": provider_job_id,
            "resubmit": resubmit,
            "accept": accept,
            "abandon": abandon,
        }
        return self._change(job, "resolve", {**choice, "attempt": job.attempt}, key=key, done=done)

    def preview_link(self, job: Job | str, provider_job_id: str) -> wire.Preview:
        """Says what that id is at the job's provider, and which job holds it. Nothing changes."""
        body = {"provider_job_id": provider_job_id, "dry_run": True}
        preview = self._api.call("POST", f"{_path(job)}/resolve", wire.ResolvedJob, body=body).preview
        assert preview, "a dry run always has a preview"
        return preview

    def unlink(self, job: Job | str, provider_job_id: str) -> Job:
        """Takes off an id that was linked by mistake, with its result. The job is `unconfirmed` again."""
        return self._api.call("POST", f"{_path(job)}/resolve", Job, body={"unlink": provider_job_id})

    def cancel(self, job: Job | str, *, force: bool = False) -> wire.CanceledJob:
        """Cancels a job.

        `cancel` on the returned job says whether that was confirmed, only requested, or refused.
        """
        return self._api.call("POST", f"{_path(job)}/cancel", wire.CanceledJob, body={"force": force})

    def delete(self, job: Job | str) -> wire.ErasedJob:
        """Erases an ended job's upload, request, output and files. Its key stays spent."""
        return self._api.call("DELETE", _path(job), wire.ErasedJob)

    def erase_user(self, *, visitor: str | None = None, owner: str | None = None) -> wire.Erasure:
        """Erases one user's jobs, uploads and tokens, and their name in reports.

        Check `done` on the result, since a job that has not ended must be erased later.
        """
        body, count = {"visitor": visitor, "owner": owner}, 0
        while True:
            erasure = self._api.call("POST", "/v1/users/erase", wire.Erasure, body=body)
            count += erasure.erased_jobs
            if not erasure.more:
                return replace(erasure, erased_jobs=count)

    def upload(
        self,
        path: sources.Source | str,
        *,
        content_type: str | None = None,
        visitor: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> str:
        """Uploads a file and returns its `upload_id`.

        The same bytes always get the same id, and are sent only once. For bytes with no `content_type`, the
        type is read from how they start. An open file is read from its start, and left where it was.
        """
        with sources.opened(path) as content:
            return uploads.upload(self._api, content, content_type, on_progress, visitor)

    def download(
        self,
        job: Job | str,
        directory: str | os.PathLike[str],
        *,
        prefix: str = "",
        overwrite: bool = False,
        unfinished: bool = False,
        on_progress: OnProgress | None = None,
    ) -> Sequence[Path]:
        """Saves each of a job's files as `prefix` and its name. A file that is already right is kept.

        A job that has not succeeded gives what it has only with `unfinished`, since that may be only a
        part of the result, or an error page.
        """
        job = self._with_files(job, unfinished=unfinished)
        paths = downloads.paths_for(job, Path(directory), prefix)
        for file, path in zip(job.files, paths, strict=True):
            downloads.download(
                file, path, reread=lambda: self.restore(job), overwrite=overwrite, on_progress=on_progress
            )
        return paths

    def read(self, job: Job | str, name: str | None = None) -> bytes:
        """Returns the bytes of a job's first file, or of the named one."""
        job = self._with_files(job)
        if (file := next((it for it in job.files if name in (None, it.name)), None)) is None:
            has = ", ".join(it.name for it in job.files) or "none"
            raise PayonceError("no_result", f"The job has no such file. Its files are: {has}.")
        return downloads.read(file, reread=lambda: self.restore(job))

    def me(self) -> wire.Identity:
        """Returns the owner and role of this API key or token."""
        return self._api.call("GET", "/v1/me", wire.Identity)

    def presets(self) -> wire.Presets:
        """Returns the presets that you may run, and the limits on uploads."""
        return self._api.call("GET", "/v1/presets", wire.Presets)

    def providers(self) -> Sequence[wire.Provider]:
        """Lists the providers, with their slots in use, their queues and any pause."""
        return self._api.call("GET", "/v1/providers", wire.ProviderList).providers

    def check_provider(self, name: str) -> wire.KeyCheck:
        """Has the deployment try its key at a provider, on a call that costs nothing."""
        return self._api.call("POST", f"/v1/providers/{_segment(name)}/check", wire.KeyCheck)

    def models(self, provider: str, query: str = "") -> wire.ModelList:
        """Searches a provider's own catalogue of models. Nothing is paid."""
        path = f"/v1/providers/{_segment(provider)}/models"
        return self._api.call("GET", path, wire.ModelList, query={"q": query or None})

    def model(self, provider: str, name: str) -> wire.ModelDetails:
        """Returns a model's input schema and prices, from its provider's catalogue."""
        path = f"/v1/providers/{_segment(provider)}/model"
        return self._api.call("GET", path, wire.ModelDetails, query={"model": name})

    def check_model(self, preset: str) -> wire.ModelCheck:
        """Checks a preset against what its provider's catalogue says of its model."""
        return self._api.call("GET", f"/v1/presets/{_segment(preset)}/model", wire.ModelCheck)

    def continue_provider(self, name: str) -> wire.Provider:
        """Lets a paused provider's waiting jobs go on."""
        return self._api.call("POST", f"/v1/providers/{_segment(name)}/continue", wire.Provider)

    def usage(self, *, days: int = 7) -> wire.Usage:
        """Returns recent spend by UTC day, owner and provider."""
        return self._api.call("GET", "/v1/usage", wire.Usage, query={"days": days})

    def spend(
        self,
        month: str | None = None,
        *,
        by: Sequence[str] = (),
        **filters: Unpack[Filters],
    ) -> wire.Report:
        """Reports spend by any of owner, provider, preset, day and "tag:NAME".

        Without a month such as "2026-12" it covers this one, or every month if a filter says more than whose
        the jobs are.
        """
        query: dict[str, object] = {"month": month, "by": by if isinstance(by, str) else ",".join(by)}
        query |= _query(filters)
        pages = [self._api.call("GET", "/v1/spend", wire.Report, query=query)]
        while cursor := pages[-1].next_cursor:
            query |= {"month": pages[0].month, "cursor": cursor}
            pages.append(self._api.call("GET", "/v1/spend", wire.Report, query=query))
        return reports.merged(pages)

    def caps(self, *, visitor: str | None = None, tier: str | None = None) -> Sequence[wire.MonthlyCap]:
        """Says how much of each monthly cap is used, of your own caps or of that visitor's."""
        query = {**_query({"visitor": visitor}), "tier": tier}
        return self._api.call("GET", "/v1/caps", wire.CapList, query=query).caps

    def create_token(
        self,
        *,
        job_id: str | None = None,
        visitor: str | None = None,
        tier: str | None = None,
        expires_in_seconds: int | None = None,
    ) -> wire.Token:
        """Mints a short-lived token with which a browser reads one job, or acts as one visitor."""
        body = {"job_id": job_id, "visitor": visitor, "tier": tier, "expires_in_seconds": expires_in_seconds}
        return self._api.call("POST", "/v1/tokens", wire.Token, body=body)

    def create_key(self, owner: str, *, label: str | None = None) -> wire.ApiKey:
        """Makes an API key.

        The call is never repeated, since a lost response would leave a key that nobody holds.
        """
        return self._api.once("POST", "/v1/keys", wire.ApiKey, body={"owner": owner, "label": label})[1]

    def list_keys(self) -> Sequence[wire.ApiKey]:
        """Lists the API keys, without their secrets."""
        return self._api.call("GET", "/v1/keys", wire.KeyList).keys

    def revoke_key(self, key_id: str, *, end_tokens: bool = True) -> None:
        """Revokes an API key. If `end_tokens` is false, the tokens that it minted work until they expire."""
        query = {"end_tokens": "true" if end_tokens else "false"}
        self._api.call("DELETE", f"/v1/keys/{_segment(key_id)}", NoneType, query=query)

    def callback_secret(self) -> str:
        """Returns the Standard Webhooks secret that signs your jobs' callbacks, and your visitors'."""
        return self._api.call("GET", "/v1/callback-secret", wire.CallbackSecret).secret

    @property
    def _home_in_use(self) -> homes.Home:
        return homes.stand_in or self._own_home

    @property
    def _api(self) -> transport.Api:
        return homes.api_of(self._own_home)

    def _wait_for(self, job: Job | str, timeout: float | None) -> waiting.Wait:
        def read(job_id: str) -> Job:
            now = self._api.once("GET", _path(job_id), Job, seconds=waiting.POLL_SECONDS)[1]
            self._home_in_use.waiting_for(now)
            return now

        home = self._home_in_use
        return waiting.Wait(job, read, timeout, longest_pause=home.longest_pause, listening=home.listening)

    def _with_files(self, job: Job | str, *, unfinished: bool = False) -> Job:
        if isinstance(job, str) or job.status != "succeeded":
            job = self.get(job)
        if job.status != "succeeded" and job.files and not unfinished:
            advice = "To save the files that it has, give `download` the argument unfinished=True."
            raise PayonceError("no_result", f"The job is {job.status}, so it has no result. {advice}")
        if (job.status != "succeeded" and not job.files) or job.erased:
            state = "was erased" if job.erased else f"is {job.status}"
            raise PayonceError("no_result", f"The job {state}, so it has no files.")
        if job.error and job.error.code == "result_erased":
            raise PayonceError("no_result", job.error.message)
        return job

    def _check_file_params(self, request: JobRequest) -> None:
        """Refuses a file that is given for a param of another type.

        The API would take the file's id for text, and a job would be paid for with that id as its prompt.
        """
        files = [name for name, it in (request.get("params") or {}).items() if job_request.is_file(it)]
        if not files:
            return
        preset, like = request.get("preset"), request.get("like")
        if like and not preset:
            # A request with `like` can be repeated even after the job that it names has gone.
            with suppress(Refused):
                preset = (like if isinstance(like, Job) else self.get(like)).preset
        declared = next((it.params for it in self.presets().presets if it.name == preset), {})
        for name in files:
            if name in declared and declared[name].type != "file":
                message = f"In params: {name} is given a file, and its type is {declared[name].type}."
                raise PayonceError("invalid_params", message)

    def _estimates(self, field: str, asked: Sequence[object], most: int) -> Sequence[wire.Estimate]:
        def ask(some: Sequence[object]) -> Sequence[wire.Estimate]:
            return self._api.call("POST", "/v1/estimates", wire.EstimateList, body={field: some}).estimates

        return tuple(_in_parts(ask, asked, most))

    def _change(
        self,
        job: Job | str,
        action: str,
        body: Mapping[str, object],
        *,
        done: Callable[[Job], bool],
        key: str | None = None,
    ) -> Job:
        """Posts an action on a job.

        After a lost response, the repeat may conflict with this very action, or be throttled. Neither is an
        error if `done` finds that the action has taken effect.
        """
        headers = None if key is None else _key_header(key)
        try:
            now = self._api.call("POST", f"{_path(job)}/{action}", Job, body=body, headers=headers)
        except Refused as error:
            if not (error.status in (409, 429) and done(now := self.get(job))):
                raise
        self._home_in_use.paid_for(now)
        return now


def result_of(submitted: SubmittedJob, ended: Job) -> SubmittedJob:
    """Returns the ended job with the submit's `created` and `outdated`, or raises if it has no result."""
    job = replace(submitted, **asdict(ended))
    check_result(job)
    return job


def _in_parts(ask: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T], most: int) -> list[R]:
    """Asks about `most` items at a time, and halves a part whose request or response is too large."""
    answers: list[R] = []
    for start in range(0, len(items), most):
        part = items[start : start + most]
        try:
            answers += ask(part)
        except Refused as error:
            if len(part) == 1 or not (error.status == 413 or error.code == "reply_too_large"):
                raise
            answers += _in_parts(ask, part, math.ceil(len(part) / 2))
    return answers


def _with_choice(key: str | Auto | None, body: dict[str, Any]) -> dict[str, Any]:
    """Makes AUTO refuse an outdated job by default, since that job is not what the request now means."""
    return {"if_outdated": "refuse", **body} if key is AUTO else body


def _query(filters: Filters) -> dict[str, object]:
    # A misspelt filter is a mistake in the program, so it fails before anything is sent.
    if unknown := filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"{min(unknown)!r} is not a filter. They are: {', '.join(Filters.__annotations__)}.")
    if filters.get("visitor") == "":
        raise PayonceError("invalid_request", "`visitor` is empty, which would give others' jobs.")
    query: dict[str, object] = {}
    for name, value in filters.items():
        if isinstance(value, Mapping):
            query["tag"] = [f"{tag}:{it}" for tag, it in value.items()]
        elif isinstance(value, date):
            query[name] = (value.astimezone() if isinstance(value, datetime) else value).isoformat()
        else:
            query[name] = str(value).lower() if isinstance(value, bool) else value
    return query


def _key_header(key: str) -> dict[str, bytes]:
    if not isinstance(key, str) or not key or key != key.strip() or not key.isprintable():
        message = "An idempotency key must be printable text that does not start or end with a space."
        raise Refused("invalid_idempotency_key", message, status=400)  # The API would refuse it too.
    return {"Idempotency-Key": key.encode()}


def _id_of(job: Job | str) -> str:
    return job if isinstance(job, str) else job.id


def _path(job: Job | str) -> str:
    return f"/v1/jobs/{_segment(_id_of(job))}"


def _segment(name: str) -> str:
    if not name.strip(". "):  # A URL would drop this segment, and so name another route.
        raise PayonceError("invalid_request", f"{name!r} is not an id or a name.")
    return quote(name, safe="", errors="replace")
