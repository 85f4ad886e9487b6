"""A job's saved result: where it lies, and how `job:<id>[/<name>]` makes it another job's file, uncopied."""

from msgspec.structs import replace

from payonce.core import owners
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job, SavedFile
from payonce.core.request import RESULT_PREFIX
from payonce.core.rules import chains
from payonce.jobs.services import Services
from payonce.store.blobs import results_prefix

_CLOCK_SKEW_SECONDS = 5


def own_folder(svc: Services, job: Job) -> str:
    """Gives the folder of this job's files.

    A key that is used again after its job expired gives the same id, while the expired job's results are
    still in that id's folder. The new job then gets a folder inside it, so that it overwrites nothing.
    """
    if job.erased_folder:
        return job.erased_folder
    shared, created = results_prefix(job.id), svc.clock.date(job.created_at)
    inner = f"{shared}{created:%Y%m%dT%H%M%SZ}/"
    # A file's time changes when a data folder is copied, so the job's own record decides once it has files.
    if saved := files_of(svc, job):
        return inner if saved[0].key.startswith(inner) else shared
    began = created.timestamp() - _CLOCK_SKEW_SECONDS
    return inner if any(it.modified < began for it in svc.home.results.versions(shared)) else shared


def files_of(svc: Services, job: Job) -> list[SavedFile]:
    return svc.blobs.get(job.result.files, list[SavedFile]) if job.result.files else []


def holder_of_result(svc: Services, job: Job) -> Job:
    """Gives the job that has this job's files: a finished chain's last step, or else the job itself."""
    if job.chain and job.status == "succeeded" and not job.erasure:
        return svc.jobs.get(str(chains.result_id(job))) or job
    return job


def pin(svc: Services, owner: str, blank: str, reference: str, *, visitor: str | None = None) -> InputFile:
    """Finds the file that `job:…` names. `visitor` is set when a server asks on behalf of an end user."""
    job_id, slash, name = reference.removeprefix(RESULT_PREFIX).partition("/")
    source = svc.jobs.get(job_id) if job_id.isascii() and len(job_id) < 100 else None
    if source is None or not owners.may_start_from(owner, source.owner, through_server=bool(visitor)):
        raise Rejected("job_not_found", f"The file for {blank} names a job that does not exist.", status=404)
    return replace(file_of(svc, source, blank, name if slash else None)[1], source=reference)


def file_of(svc: Services, source: Job, blank: str, name: str | None = None) -> tuple[str, InputFile]:
    """Gives one of the job's files, and the full `job:<id>/<name>` that names it."""
    if source.status != "succeeded":
        message = f"{source.id} is {source.status}, so it has no file for {blank}."
        raise Rejected("no_result_file", message, status=409)
    holder = holder_of_result(svc, source)
    saved = files_of(svc, holder)
    if (file := next((it for it in saved if name in (None, it.name)), None)) is None:
        has = f"Its files are: {', '.join(it.name for it in saved[:20])}." if saved else "It has none."
        why = "It was erased." if holder.erasure else has
        raise Rejected("no_result_file", f"{source.id} has no such file for {blank}. {why}", status=409)
    return f"{RESULT_PREFIX}{source.id}/{file.name}", InputFile(blank, file.key, "", file.bytes, file.sha256)
