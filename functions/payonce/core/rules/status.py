"""The moves between statuses that the other rules are built from."""

import math

from msgspec.structs import replace

from payonce.core import limits, money
from payonce.core.job import ACTIVE, NEEDS_ATTENTION, Job, JobError, Moment, Notice, Status, Watch, digest
from payonce.core.outcomes import Handle

# An execution may be this overdue before the sweeper asks whether it is alive.
GRACE_SECONDS = 90
_LEAST_GRACE_SECONDS = 60
_TIMELINE_MOMENTS = 20


def move(job: Job, status: Status, now: float, error: JobError | None = None) -> Job:
    if job.is_doctors and status in NEEDS_ATTENTION:
        # Nothing was paid, so a person would have nothing to settle, and no list would show them the job.
        return end(job, "failed", now, error)
    moment = Moment(round(now, 3), status, error.code if error else None)
    if job.step_of and not (job.active and status in ACTIVE):
        job = replace(job, tell_at=now)
    job = replace(job, status=status, status_at=now, error=error, timeline=_trimmed((*job.timeline, moment)))
    if job.active:
        return job
    # The notice is written with the status, so that a crash cannot lose the duty to announce the change.
    notice = Notice("evt_" + digest(job.id, job.created_at, job.version)[:32], status, now)
    job = job.with_watch(check_at=None, next_step_at=None).with_attempt(looked_at=None)
    return replace(job, notices=(*job.notices, notice))


def _trimmed(timeline: tuple[Moment, ...]) -> tuple[Moment, ...]:
    """Drops the oldest moment, unless that is what shows that a person linked the present attempt's id."""
    if len(timeline) <= _TIMELINE_MOMENTS:
        return timeline
    oldest, *later = timeline
    if oldest.status == "unconfirmed" and all(it.status not in ("queued", "unconfirmed") for it in later):
        return (oldest, *later[1:])
    return tuple(later)


def end(job: Job, status: Status, now: float, error: JobError | None = None) -> Job:
    job = job.with_attempt(slot=False, waiting=False, claim=None, sent=None, cancel_at=None, plan=None)
    return settle(move(job.with_result(links=None, save_at=None), status, now, error))


def end_unpaid(job: Job, status: Status, now: float, error: JobError | None = None) -> Job:
    return end(job.with_attempt(cost_usd="0.00"), status, now, error)


def settle(job: Job) -> Job:
    """Swaps the reservation for the real cost, once. Where that is unknown, the estimate stands."""
    held = job.attempt.reservation
    if held is None or held.settled_micros is not None or job.attempt.cost_reads_left:
        return job
    micros = held.micros if job.attempt.cost_usd is None else money.to_micros(job.attempt.cost_usd)
    return job.with_attempt(reservation=replace(held, settled_micros=micros))


def execution_name(job: Job, watch: int) -> str:
    """Names the execution for one watch of the job.

    The name includes the job's time, since an expired key gives the same id again and Step Functions keeps a
    name for 90 days.
    """
    return f"{job.id}-{int(job.created_at * 1000):x}-{watch}"


def new_watch(job: Job, start_by: float) -> Job:
    """Gives the job to a new execution. The sweeper starts it at `start_by` if nobody has."""
    number = job.watch.number + 1
    return replace(job, watch=Watch(number=number, execution=execution_name(job, number), check_at=start_by))


def expect_step(job: Job, now: float, wait: int = 0) -> Job:
    """Records when the execution's next step is due, and when the sweeper should check that it came."""
    at = round(now + wait, 3)
    # Rounding to whole sweeps, and keeping a time that will do, spares most steps a write to the sweeper's
    # index.
    check_at: float = math.ceil((at + GRACE_SECONDS) / limits.SWEEP_SECONDS) * limits.SWEEP_SECONDS
    if job.watch.check_at and at + _LEAST_GRACE_SECONDS <= job.watch.check_at < check_at:
        check_at = job.watch.check_at
    return job.with_watch(wait_seconds=wait, next_step_at=at, check_at=check_at)


def line_up(job: Job, now: float, *, needs_slot: bool) -> Job:
    """Queues an attempt behind the others if its provider has slots, and otherwise for a new execution."""
    job = move(job, "queued", now).with_attempt(queued_at=now)
    if needs_slot:
        return job.with_attempt(waiting=True).with_watch(execution=None, check_at=None)
    return new_watch(job, now + GRACE_SECONDS)


def take_over(job: Job, now: float, handle: Handle) -> Job:
    """Starts to watch a job that was begun elsewhere, for which there is nothing to send."""
    job = move(job, "running", now).with_attempt(
        handle=handle, accepted_at=now, deadline_at=now + job.request.deadline_seconds
    )
    return new_watch(job, now + GRACE_SECONDS)
