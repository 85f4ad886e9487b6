"""Copies a finished job's result to the user's bucket. Only then does the job read `succeeded`."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from functools import partial

from payonce.core import limits, redact
from payonce.core.errors import TransientError
from payonce.core.job import OUTPUT_FILE, Job, JobError, SavedFile
from payonce.core.outcomes import RemoteFile
from payonce.core.rules import watching
from payonce.jobs import events, result_files, watch
from payonce.jobs.pace import learn_from
from payonce.jobs.results import files_of, own_folder
from payonce.jobs.services import Services
from payonce.net.checked_file import TooLarge
from payonce.net.guard import AddressRefused
from payonce.net.parallel import as_finished

_RECORD_SECONDS = 15
_TOO_LARGE = "result_too_large"
_IN_DOUBT = "result_in_doubt"


class _InDoubt(Exception):
    """The provider keeps giving a file that may or may not be the result."""


def save(svc: Services, job: Job) -> Job:
    """Raises TransientError for whatever may pass. The job is never `failed` from here.

    A file that cannot be had holds up none of the others, which may be about to expire.
    """
    # After these errors another try would end the same way, so only a person asks for one.
    waits_for_a_person = job.status == "gave_up" and job.error and job.error.code in (_TOO_LARGE, _IN_DOUBT)
    if job.result.links is None or waits_for_a_person:
        return job
    result, folder = job.result_number, own_folder(svc, job) + job.subfolder
    remotes = svc.blobs.get(job.result.links, list[RemoteFile])
    earlier = files_of(svc, job) if job.result.files else _save_output(svc, job, folder, len(remotes))
    saved = {file.position: file for file in earlier}
    missing = [it for it in range(len(remotes)) if it not in saved or saved[it].tries]
    failures: list[Exception] = []
    if len(remotes) > limits.RESULT_FILES:
        why = f"the result has more than the limit of {limits.RESULT_FILES:,} files, which are in its output"
        missing, failures = [], [TooLarge(why)]
    fetcher, recorded_at = result_files.Fetcher(svc, job, folder, remotes), svc.clock.now()
    failed: dict[int, Exception] = {}

    def fetch(position: int) -> tuple[int, SavedFile | Exception]:
        try:
            return position, fetcher.fetch(position, saved.get(position))
        except (TransientError, AddressRefused, TooLarge) as error:
            return position, error

    with closing(as_finished(fetch, missing, svc.web.downloads_at_once)) as fetched:
        for count, (position, file) in enumerate(fetched, 1):
            if isinstance(file, Exception):
                failed[position] = file
            else:
                saved[position] = file
                if file.tries:
                    failed[position] = _set_aside(file, remotes[position])
            if count == len(missing):
                break
            # Progress is stored, so that a try that is cut off does not start again from the first file.
            if svc.clock.now() - recorded_at >= _RECORD_SECONDS:
                job = svc.jobs.change(job, _recording(svc, job, result, saved, complete=False))
                recorded_at = svc.clock.now()
            else:
                job = svc.jobs.require(job.id)
            if job.terminal or job.result_number != result:
                return job
    failures += (failed[position] for position in sorted(failed))
    if failures:
        job = svc.jobs.change(job, _recording(svc, job, result, saved, complete=False))
        if job.terminal or job.result_number != result:
            return job
        return svc.jobs.change(job, watching.record_unsavable, result=result, error=_lasting(failures))
    if job.attempt.cost_reads_left:
        job = watch.read_cost(svc, job)
    job, ended = events.end_and_announce(svc, job, _recording(svc, job, result, saved, complete=True))
    if ended:
        learn_from(svc, job, job.attempt.timing)
    return job


def _set_aside(file: SavedFile, remote: RemoteFile) -> Exception:
    if file.wrong or (remote.url and file.tries < result_files.TRIES_IN_DOUBT):
        return TransientError(f"The download of file {file.position + 1} was set aside: {file.doubt}.")
    return _InDoubt(f"{file.name} is kept, but may not be the result: {file.doubt}.")


def _save_output(svc: Services, job: Job, folder: str, position: int) -> list[SavedFile]:
    """Saves the output. It also becomes one of the job's files if it is too large to show."""
    if job.result.output is None:
        return []
    output, key = svc.blobs.read(job.result.output), folder + OUTPUT_FILE
    svc.blobs.put_json(key, output)
    if len(output) <= limits.INLINE_OUTPUT_BYTES:
        return []
    return [
        SavedFile(
            OUTPUT_FILE, key, "application/json", len(output), hashlib.sha256(output).hexdigest(), position
        )
    ]


def _recording(
    svc: Services, job: Job, result: int, saved: dict[int, SavedFile], *, complete: bool
) -> Callable[[Job, float], Job]:
    """Stores the list of files, and gives the rule that puts it in the job."""
    ordered = [saved[position] for position in sorted(saved)]
    files = svc.blobs.put(job.id, "files", ordered, as_record=any(file.tries for file in ordered))
    return partial(watching.record_files, result=result, files=files, complete=complete)


def _lasting(failures: list[Exception]) -> JobError:
    """Gives the reason why another try is of no use, or raises if it might be."""
    for failure in failures:
        if isinstance(failure, TransientError):
            raise failure
    for failure in failures:
        if isinstance(failure, TooLarge):
            return JobError(_TOO_LARGE, redact.message(f"A result file was not saved: {failure}"))
    for failure in failures:
        if isinstance(failure, AddressRefused):
            message = redact.message(f"A result file's address is not allowed: {failure}")
            return JobError("download_refused", message)
    return JobError(_IN_DOUBT, redact.message(str(failures[0])))
