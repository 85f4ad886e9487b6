"""Erasing what a job holds of its user, on request or when its time is up."""

from payonce.core.job import Job
from payonce.core.rules import chains, people, upkeep
from payonce.jobs import inputs
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.results import own_folder
from payonce.jobs.services import Services
from payonce.store import uploads
from payonce.store.blobs import records_prefix, report_key


def erase(svc: Services, job: Job) -> Job:
    job = svc.jobs.change(job, people.begin_erasure, folder=own_folder(svc, job))
    for step in filter(None, steps_of(svc, job)):
        _erase_step(svc, step, job.id)
    _delete(svc, records_prefix(job.id))
    _delete(svc, own_folder(svc, job))
    job = inputs.drop(svc, job)
    for key in (file.key for file in job.request.uploads if not file.key.startswith(uploads.PREFIX)):
        # A report bears the file's name. While other bytes have that name, it is their report.
        if all(it.marks_deletion for it in svc.home.inbox.versions(key)):
            _delete(svc, report_key(key))
    return job


def finish(svc: Services, job: Job) -> Job:
    return svc.jobs.change(erase(svc, job), upkeep.finish_erasure)


def purge(svc: Services, job: Job) -> Job:
    """The item is about to expire, and its records go with it. Result files are the user's, and stay."""
    job = svc.jobs.change(job, upkeep.forget_blobs)
    if not job.terminal:
        return job
    _delete(svc, records_prefix(job.id))
    return svc.jobs.change(job, upkeep.record_purged)


def _erase_step(svc: Services, step: Job, chain_id: str) -> None:
    """Unless another chain uses it."""
    for user in step.step_of:
        if user == chain_id or svc.jobs.get(user) is None:
            step = svc.jobs.change(step, chains.leave, chain_id=user)
    folder = own_folder(svc, step)

    def if_unused(step: Job, now: float) -> Job:
        return people.begin_erasure(step, now, folder=folder) if step.terminal and not step.step_of else step

    if (step := svc.jobs.change(step, if_unused)).erasure == "pending":
        erase(svc, step)


def _delete(svc: Services, prefix: str) -> None:
    svc.home.results.delete(svc.home.results.versions(prefix))
