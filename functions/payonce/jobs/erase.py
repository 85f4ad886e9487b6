"""Erasing what a job holds of its user, on request or when its time is up."""

from payonce.core.job import Job
from payonce.core.rules import chains, people, upkeep
from payonce.jobs import inputs, pausing
from payonce.jobs.chain_steps import steps_left, steps_of
from payonce.jobs.results import own_folder
from payonce.jobs.services import Services
from payonce.store import expired
from payonce.store.blobs import records_prefix, report_key, results_prefix


def erase(svc: Services, job: Job) -> Job:
    job = svc.jobs.change(job, people.begin_erasure, folder=own_folder(svc, job))
    for step in filter(None, (*steps_of(svc, job), *steps_left(svc, job))):
        _erase_step(svc, step, job.id)
    pausing.erase_words(svc, job)
    _delete(svc, records_prefix(job.id))
    _delete(svc, own_folder(svc, job))
    job = inputs.drop(svc, job)
    for key in (file.key for file in job.request.own_files if not file.is_upload):
        # A report is named after its file. While another version has that name, the report is that version's
        # and stays.
        if all(it.marks_deletion for it in svc.home.inbox.versions(key)):
            _delete(svc, report_key(key))
    return job


def finish(svc: Services, job: Job) -> Job:
    return svc.jobs.change(erase(svc, job), upkeep.finish_erasure)


def expire(svc: Services, job: Job) -> Job:
    """Deletes the job and its records. Result files are the user's, and stay until they are erased."""
    # A doctor's check that was cut short has left files that belong to nobody.
    if job.is_doctors and not job.erasure:
        job = finish(svc, job)
    version = job.version
    # A pick may be weeks away, and a chain cannot go on without its takes and the steps before them.
    if any(it.chain and it.chain.has_takes and not it.terminal for it in svc.jobs.get_many(job.step_of)):
        return svc.jobs.change(job, chains.rely_on)

    def forget_unless_moved(job: Job, now: float) -> Job:
        return upkeep.clear_content(job, now) if job.version == version else job

    # The job is changed first, so that nothing retries or reuses it while its records are being deleted.
    job, forgotten = svc.jobs.try_change(job, forget_unless_moved)
    if forgotten or job.version == version:
        if job.has_records:
            _delete(svc, records_prefix(job.id))
        svc.jobs.delete(job)
    return job


def erase_expired(svc: Services, job_id: str) -> None:
    """Deletes the result files of all expired jobs that had this id, and of their expired steps."""
    if svc.jobs.get(job_id) is None:
        for step_id in expired.step_ids(svc.table, job_id):
            erase_expired(svc, step_id)
        _delete(svc, results_prefix(job_id))
        expired.forget(svc.table, job_id)


def erase_earlier_results(svc: Services, job: Job) -> None:
    """Deletes what an expired job with the same key left, since those files have the same owner."""
    if expired.outline(svc.table, job.id) or job.erased_folder != results_prefix(job.id):
        _delete(svc, results_prefix(job.id))
        expired.forget(svc.table, job.id)


def _erase_step(svc: Services, step: Job, chain_id: str) -> None:
    """Erases a step of an erased chain, unless another chain uses it."""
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
