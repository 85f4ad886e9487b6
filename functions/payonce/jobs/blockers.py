"""Why a job is not being sent, in words that say what to do about it."""

from collections.abc import Callable
from functools import cache, partial

import payonce_wire as wire
from payonce.core import limits, owners, pauses
from payonce.core.job import Job
from payonce.core.pauses import Trouble, Troubles
from payonce.core.rules import unattended
from payonce.jobs.services import Services
from payonce.store import troubles

ReadTroubles = Callable[[str], Troubles]

# Reads that have failed for less than this may be a passing outage, which is worth waiting through.
_PASSING_SECONDS = 120
_CAUSES_AND_FIXES = {
    "funds": ("the account there is out of funds", "Add funds there."),
    "key": (
        "its provider key is missing or was refused",
        "Set a working provider key: `payonce secrets set {}`.",
    ),
    "quota": ("its quota there is used up", "Raise the quota there, or use another model."),
    "doubt": ("its last submits got no clear response", ""),
    "reads": (
        "the jobs that it took cannot be read",
        "If that lasts, check the provider key with `payonce doctor`.",
    ),
}


def reader(svc: Services) -> ReadTroubles:
    """Reads each provider's troubles once, for all the jobs in one response."""
    return cache(partial(troubles.read, svc.table))


def blocker(svc: Services, job: Job, read: ReadTroubles) -> wire.Blocker | None:
    name, sent = job.provider, job.attempt.sent
    if job.attempt.waiting:
        held_by = pauses.pauses(read(name), job.attempt.line)
        return _paused(svc, job, max(held_by.values(), key=lambda it: it.trial_at)) if held_by else None
    retry_at = svc.clock.timestamp(job.watch.next_step_at) if job.watch.next_step_at else None
    if job.status == "queued" and job.error:
        message = f"{name} did not take this job, and will be asked again."
        return wire.Blocker("busy", message, job.error.message, retry_at, needs_person=False)
    if job.status == "submitting" and sent and sent.doubt:
        message = f"{name} gave no clear response, so it may have this job."
        return wire.Blocker("doubt", message, sent.doubt, retry_at, needs_person=False)
    return None


def why_paused(svc: Services, provider: str, pause: Trouble, *, name_model: bool = True) -> str:
    why, fix = _CAUSES_AND_FIXES[pause.cause]
    subject = provider
    if pause.cause == "quota":
        subject = f"{pause.model if pause.model and name_model else 'A model'} at {provider}"
    when = "as soon as one can go"
    if pause.trial_at > svc.clock.now():
        when = f"at {svc.clock.in_words(pause.trial_at)}"
    trial = f"One job will try it again {when}, and the rest follow if that works."
    return " ".join(filter(None, (f"{subject} is paused because {why}.", fix.format(provider), trial)))


def _paused(svc: Services, job: Job, pause: Trouble) -> wire.Blocker:
    # The provider's words were about one job and may quote it, so another owner gets only their code.
    may_read = owners.answers_for(job.owner) in (owners.ADMIN, pause.readers)
    own = job.error and job.error.message
    return wire.Blocker(
        pause.cause,
        why_paused(svc, job.provider, pause),
        pause.error.message if may_read else own or pause.error.code,
        svc.clock.timestamp(pause.trial_at),
        _needs_person(job, pause, svc.clock.now()),
    )


def _needs_person(job: Job, pause: Trouble, now: float) -> bool:
    """Whether the pause will hold the job until a person acts, with no trial or fallback about to come."""
    if pause.trial or pause.trial_at <= now:
        return False
    if unattended.may_fall_back(job) and not unattended.has_waited_enough(
        job, now - 2 * limits.SWEEP_SECONDS
    ):
        return False
    has_lasted = now - (pause.paused_at or now) >= _PASSING_SECONDS
    return pause.cause in pauses.REFUSALS or (pause.cause == "reads" and has_lasted)
