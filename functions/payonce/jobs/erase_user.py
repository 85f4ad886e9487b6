"""Erasing all of one end user, a bounded amount to a call. What is left says where the next call starts.

Their jobs and their spend pass to an owner that stands for all erased users, so that keys stay spent and
totals stay true. Jobs go first: a cost that comes late is written under whoever then owns its job.
"""

from contextlib import suppress
from itertools import groupby, islice

from msgspec import Struct

import payonce_wire as wire
from payonce.core import owners
from payonce.core.job import Job
from payonce.core.rules import chains as chain_rules
from payonce.core.rules import people
from payonce.homes.interfaces import ConditionFailed
from payonce.jobs import chains, erase, inputs
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services
from payonce.store import expired, keys, listing, spend_records, uploads, usage

JOBS_A_CALL = 20
ITEMS_A_CALL = 100
_EXAMINED = 500


class _Erased(Struct):
    """What one call has done so far, from which its `wire.Erasure` is made."""

    more: bool = False
    erased_jobs: int = 0
    unfinished_jobs: list[wire.UnfinishedJob] = []
    uploads_in_use: int = 0

    def name(self, *jobs: Job) -> None:
        named = {it.id for it in self.unfinished_jobs}
        self.unfinished_jobs += [wire.UnfinishedJob(it.id, it.status) for it in jobs if it.id not in named]


def erase_user(svc: Services, owner: str) -> wire.Erasure:
    report = _Erased()
    # The tokens go first, so that they start no job during the erasure.
    report.more = not keys.delete_tokens(svc.table, owner, ITEMS_A_CALL)
    for part in (_jobs, _expired_jobs, _uploads, _spend):
        if not report.more:
            part(svc, owner, report)
    done = not (report.more or report.unfinished_jobs or report.uploads_in_use)
    # On one machine, this also empties the database's log, which still holds what was deleted.
    svc.home.results.delete([])
    return wire.Erasure(
        done, report.more, report.erased_jobs, tuple(report.unfinished_jobs), report.uploads_in_use
    )


def _jobs(svc: Services, owner: str, report: _Erased) -> None:
    rows = listing.newest_first(
        svc.shards, owner=owner, statuses=(), key=None, since=None, up_to=None, cursor=None, page_size=100
    )
    _erase_jobs(svc, owner, [row.job_id for row in islice(rows, _EXAMINED)], report)
    report.more |= report.erased_jobs > 0 and any(rows)


def _erase_jobs(svc: Services, owner: str, job_ids: list[str], report: _Erased) -> None:
    # The index may still list jobs that now have another owner. A chain is erased before its steps.
    jobs = sorted((it for it in svc.jobs.get_many(job_ids) if it.owner == owner), key=lambda it: not it.chain)
    for job in jobs:
        if report.erased_jobs >= JOBS_A_CALL:
            report.more = True
            return
        if not (job := _stopped(svc, job)).terminal:
            report.name(job)
        elif going := [it for it in svc.jobs.get_many(job.step_of) if not it.terminal]:
            report.name(*going)  # The chain's later steps may need this one's result.
        else:
            erase.erase_earlier_results(svc, job := erase.erase(svc, job))
            svc.jobs.change(job, people.disown)
            report.erased_jobs += 1


def _stopped(svc: Services, job: Job) -> Job:
    """Stops the job from sending or buying anything more. Work that is already paid for runs on."""
    if not job.chain:
        return svc.jobs.change(job, _send_no_more)
    chain = svc.jobs.change(chains.refresh(svc, job), chain_rules.ask_cancel)
    # A step may be too new for the index to list it, so the chain's pending steps are stopped here.
    for step in chain_rules.pending(chain, steps_of(svc, chain)):
        svc.jobs.change(step, _send_no_more)
    return chains.refresh(svc, chain)


def _send_no_more(job: Job, now: float) -> Job:
    """Cancels a job that is queued or being submitted, and leaves any other alone.

    A submit in flight may yet be refused or lost, and only a cancel keeps it from being sent again.
    """
    return people.ask_cancel(job, now, may_ask_provider=job.status == "submitting")


def _expired_jobs(svc: Services, owner: str, report: _Erased) -> None:
    listed = expired.ids_of(svc.table, owner)
    # If an expired job's key has a new job, the old files are erased along with that job.
    left = (it for it in listed if expired.outline(svc.table, it) and not svc.jobs.get(it))
    for job_id in left:
        if report.erased_jobs >= JOBS_A_CALL:
            report.more = True
            return
        erase.erase_expired(svc, job_id)
        report.erased_jobs += 1


def _uploads(svc: Services, owner: str, report: _Erased) -> None:
    versions = svc.home.inbox.versions(inputs.uploads_prefix(owner))
    deleted = 0
    for key, _ in islice(groupby(versions, key=lambda it: it.key), _EXAMINED):
        if deleted == JOBS_A_CALL:
            report.more = True
            return
        if uploads.in_use(svc.table, key):
            report.uploads_in_use += 1
        else:
            inputs.delete_if_unused(svc, key)
            deleted += 1


def _spend(svc: Services, owner: str, report: _Erased) -> None:
    """Hands the user's spend over, once no job is unfinished.

    Until then its cap must hold, and its cost is still to come.
    """
    if report.unfinished_jobs:
        return
    usage.forget_uploads(svc.table, owner, svc.clock.today())
    if not (days := usage.days_with_spend(svc.table, owner, svc.clock.today())):
        return
    # Each call does one month. Its counters go last, since they say which months have records.
    heir, month = owners.erased(owner), days[0][:7]
    records = list(islice(spend_records.read(svc.table, [month], owner), ITEMS_A_CALL))
    # A job may be too new for the index to list it, but its spend record names it.
    jobs = svc.jobs.get_many([it.job_id for it in records])
    if missed := [it.id for it in jobs if it.owner == owner]:
        _erase_jobs(svc, owner, missed, report)
        report.more = not report.unfinished_jobs
        return
    report.more = True
    # Of a job that expired under an earlier release, only its spend record is left to say whose it was.
    for job_id in {it.job_id for it in records} - {it.id for it in jobs}:
        erase.erase_expired(svc, job_id)
    with suppress(ConditionFailed):  # If something has changed meanwhile, the next call reads it again.
        for record in records:
            spend_records.hand_over(svc.table, record, heir)
        if len(records) < ITEMS_A_CALL:
            for day in (it for it in days if it.startswith(month)):
                usage.hand_over(svc.shards, owner, day, heir)
            report.more = not days[-1].startswith(month)
