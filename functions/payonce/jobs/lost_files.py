"""A saved file that has been deleted is fetched again or reported lost. It is never paid for again."""

from collections.abc import Sequence

from payonce.core import inline_files, redact
from payonce.core.errors import Rejected, TransientError
from payonce.core.job import OUTPUT_FILE, RESULTS, Job, JobError, SavedFile
from payonce.core.outcomes import Reading, RemoteFile, Unreadable
from payonce.core.rules import results as rules
from payonce.jobs import result_files, watch
from payonce.jobs.results import files_of
from payonce.jobs.services import Services
from payonce.net.checked_file import CheckedFile, Damaged, TooLarge
from payonce.net.guard import AddressRefused
from payonce.net.web import LinkDead

_FILES_NAMED = 3


class _Lost(Exception):
    """A file could not be fetched again, and asking again at once would not bring it back."""


def missing(svc: Services, job: Job) -> list[SavedFile]:
    saved = files_of(svc, job) if job.status == "succeeded" else []
    return [file for file in saved if svc.home.results.head(file.key) is None]


def error_to_show(svc: Services, job: Job) -> JobError | None:
    """Gives the error to show if a saved file is gone.

    A disk is checked each time that the job is read. S3 charges for a check, so it is asked only once a file
    has been found missing.
    """
    result = job.result
    if svc.home.in_cloud and result.restore_at is None and result.lost is None:
        return None
    if not (files := missing(svc, job)):
        return None
    gone = f"The saved copy of {_names(files)} is gone"
    if result.restore_at is not None:
        return JobError("result_restoring", f"{gone}, and is being fetched again. Nothing is paid.")
    if result.lost:
        return JobError("result_lost", f"{gone}, and could not be fetched again: {result.lost}")
    return JobError("result_missing", f"{gone}. A download or a resume fetches it again, at no cost.")


def ask_for(svc: Services, job: Job) -> Job:
    svc.home.check_can_start(job.provider)
    return svc.jobs.change(job, rules.ask_restore)


def require_input(svc: Services, key: str) -> None:
    """Makes a job wait, or fail unpaid, when its input is another job's result and that file is gone."""
    source = svc.jobs.get(key.removeprefix(RESULTS).partition("/")[0])
    if source is None or all(file.key != key for file in files_of(svc, source)):
        return
    if source.result.lost:
        raise Rejected(
            "input_lost",
            f"Its input, a result of {source.id}, is gone and could not be fetched again. Put the file back "
            "and retry. To pay for a new one, erase that job and use a new idempotency key.",
        )
    if source.result.restore_at is None:
        ask_for(svc, source)
    raise TransientError(f"A result of {source.id} is gone, and is being fetched again.")


def restore(svc: Services, job: Job) -> Job:
    """Fetches missing files again. Only the same bytes will do, since other jobs know a file by its hash."""
    job = svc.jobs.change(job, rules.begin_restore)
    files, problems = missing(svc, job), list[Exception]()
    remotes: Sequence[RemoteFile] | None = None
    for file in files:
        try:
            if file.name == OUTPUT_FILE and job.result.output:
                svc.blobs.put_json(file.key, svc.blobs.read(job.result.output))
                continue
            remotes = _ask_provider(svc, job) if remotes is None else remotes
            _fetch(svc, job, file, remotes)
        except (_Lost, LinkDead, TransientError, AddressRefused, TooLarge) as error:
            problems.append(error)
            if remotes is None:
                break
    problem = redact.message(str(problems[0])) if problems else None
    may_pass = any(isinstance(error, TransientError) for error in problems)
    return svc.jobs.change(job, rules.record_restore, problem=problem, may_pass=may_pass)


def _ask_provider(svc: Services, job: Job) -> Sequence[RemoteFile]:
    assert job.attempt.handle
    reply = job.attempt.handle.reply
    if reply and svc.home.results.head(reply) is None:
        raise _Lost("the provider's stored response is gone too.")
    seen = watch.read(svc, job.provider, job.attempt.handle, job=job)
    if isinstance(seen, Reading):
        return seen.files
    if not isinstance(seen, Unreadable):
        raise TransientError("the provider is busy.")
    raise (TransientError if seen.kind == "transient" else _Lost)(seen.message)


def _fetch(svc: Services, job: Job, file: SavedFile, remotes: Sequence[RemoteFile]) -> None:
    if file.position >= len(remotes):
        raise _Lost("the provider no longer has it.")
    remote, results = remotes[file.position], svc.home.results
    try:
        if remote.url:
            with result_files.open_remote(svc, job, remote) as download:
                results.write(file.key, CheckedFile(download.chunks, None, file.sha256), file.content_type)
        else:
            chunks = inline_files.chunks_of(remote)
            results.write(file.key, CheckedFile(chunks, None, file.sha256), file.content_type)
    except Damaged:
        raise TransientError("the provider now gives another file.") from None


def _names(files: Sequence[SavedFile]) -> str:
    more = f" and {len(files) - _FILES_NAMED:,} more" if len(files) > _FILES_NAMED else ""
    return ", ".join(file.name for file in files[:_FILES_NAMED]) + more
