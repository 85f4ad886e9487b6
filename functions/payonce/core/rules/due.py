"""What a job is owed outside its workflow, and when. The sweeper's index is derived from this alone."""

from typing import Literal, NamedTuple

from payonce.core import limits
from payonce.core.job import Job, ReportedId, Unlinked
from payonce.core.rules import ids

Chore = Literal[
    "move_out",
    "erase",
    "cancel",
    "webhook",
    "verify",
    "save",
    "restore",
    "check",
    "look",
    "free_slot",
    "tell",
    "advance",
    "announce",
    "cost",
    "inputs",
    "expire",
]

# These chores delete by the clock alone, and cannot be undone.
DELETING: tuple[Chore, ...] = ("inputs", "expire")

DAY = 86_400
_COST_READ_SECONDS = 60


class Policy(NamedTuple):
    """What payonce.toml says of a job's provider, as far as it decides when work is due."""

    attention_slot_seconds: int
    result_lifetime: int | None
    can_look_up: bool
    job_days: int | None  # With None, ended jobs are kept for good.


def due_work(job: Job, policy: Policy) -> dict[Chore, float]:
    """Gives each chore that the job is owed and its time, in the order in which they should be done."""
    owed: dict[Chore, float] = {}
    if moves := moves_due(job):
        owed["move_out"] = min(moves.values())
    if job.erasure == "pending":
        # The request for erasure does a first pass at once. This second pass comes after any Save that was
        # still writing.
        owed["erase"] = job.updated_at + limits.FUNCTION_SECONDS["save"]
    if job.attempt.cancel_at is not None and job.at_provider:
        owed["cancel"] = job.attempt.cancel_at
    if job.next_webhook:
        owed["webhook"] = job.updated_at
    if checks := checks_due(job, policy):
        owed["verify"] = min(checks.values())
    if job.result.save_at is not None:
        owed["save"] = job.result.save_at
    if job.result.restore_at is not None:
        owed["restore"] = job.result.restore_at
    if job.watch.check_at is not None:
        owed["check"] = job.watch.check_at
    if job.needs_attention and not job.chain:
        if (look_at := _next_look(job, policy)) is not None:
            owed["look"] = look_at
        if job.attempt.slot:
            owed["free_slot"] = job.status_at + policy.attention_slot_seconds
    if job.tell_at is not None:
        owed["tell"] = job.tell_at
    if job.chain and job.chain.advance_at is not None:
        owed["advance"] = job.chain.advance_at
    if job.notices:
        owed["announce"] = job.notices[0].at
    if job.terminal:
        if job.attempt.cost_reads_left:
            owed["cost"] = (job.attempt.looked_at or job.status_at) + _COST_READ_SECONDS
        if job.request.own_files and not job.request.inputs_gone:
            owed["inputs"] = (
                max(job.status_at, job.request.inputs_restored_at) + job.request.keep_inputs_hours * 3600
            )
        # A job expires only after its other chores, or nothing would be left to say what must be cleaned up.
        if not owed and policy.job_days is not None:
            owed["expire"] = max(job.status_at, job.linked_at or 0) + policy.job_days * DAY
    return owed


def moves_due(job: Job) -> dict[Unlinked, float]:
    """Gives the time at which each unlinked result's files must next be moved out of the job's folder.

    They are moved at once, and again after any Save that was still writing.
    """
    last_write = {it: it.at + limits.FUNCTION_SECONDS["save"] for it in job.unlinked}
    return {
        unlinked: unlinked.at if unlinked.moved_at is None else at
        for unlinked, at in last_write.items()
        if unlinked.moved_at is None or unlinked.moved_at < at
    }


def checks_due(job: Job, policy: Policy) -> dict[ReportedId, float]:
    return {
        reported: reported.checked_at
        + look_interval(reported.checked_at - reported.at, policy.result_lifetime)
        for reported in ids.to_verify(job)
        if reported.checked_at - reported.at < limits.LOOK_DAYS * DAY
    }


def look_interval(unwatched_for: float, lifetime: int | None) -> float:
    """Gives the time between reads of a job that nobody watches.

    On the first day it is short enough that no result can expire unseen, and then it grows.
    """
    interval = max(limits.SWEEP_SECONDS, unwatched_for / 10)
    if unwatched_for >= DAY:
        return interval
    # A look that is due still has to wait for the next sweep.
    return min(interval, 900, max(1, lifetime / 2 - limits.SWEEP_SECONDS) if lifetime else 900)


def _next_look(job: Job, policy: Policy) -> float | None:
    if job.status == "unconfirmed" and not (policy.can_look_up and job.attempt.sent):
        return None
    last = job.status_at if job.attempt.looked_at is None else job.attempt.looked_at
    if last - job.status_at >= limits.LOOK_DAYS * DAY:
        return None
    return last + look_interval(last - job.status_at, policy.result_lifetime)
