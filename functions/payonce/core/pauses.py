"""When a provider stops being sent jobs, and when one job may try it again: a circuit breaker.

Each kind of trouble is counted in a scope of its own, since each is cleared by different good news.
"""

from typing import NamedTuple

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import owners
from payonce.core.job import Job, JobError, Stored, digest

Cause = wire.PauseCause

# Troubles are counted by scope. Besides these three, each endpoint and model has a scope for its quota, from
# `model_scope`.
SUBMITS = "submits"
READS = "reads"
# This scope never pauses, since a rejected request is free and is usually itself at fault.
REJECTIONS = "rejections"
_MODEL = "model-"

REFUSALS: tuple[Cause, ...] = ("funds", "key", "quota")
# The waits between trials are longer where a trial costs money. After a refusal it is free, after a doubt it
# may be charged, and after failed reads it surely is.
_FIRST_AND_LONGEST_WAITS: dict[Cause, tuple[int, int]] = {
    **dict.fromkeys(REFUSALS, (30, 300)),
    "doubt": (60, 3600),
    "reads": (900, 6 * 3600),
}
_SOURCES_KEPT = 20


class Setback(NamedTuple):
    """What one job met at its provider."""

    scope: str
    cause: Cause
    error: JobError
    model: str | None = None


class Trouble(Stored, frozen=True):
    """The setbacks in one scope since its last good news."""

    cause: Cause
    error: JobError  # This is what the provider last said.
    job_id: str  # The error was about this job.
    readers: str  # Only admins and this owner's API keys may read the error.
    sources: tuple[str, ...]  # Each is the `source` of a job that met the trouble, the latest last.
    model: str | None = None
    paused_at: float | None = None
    trial_at: float = 0  # The next job may try the provider at this time.
    trials: int = 0
    trial: str | None = None  # This job is trying the provider now.


# The keys are scopes. A model's scope stays, as None, once it is clear, so that its line of jobs can still be
# found.
Troubles = dict[str, Trouble | None]


def model_scope(endpoint: str | None, model: str | None) -> str:
    return _MODEL + digest(endpoint, model)[:12]


def model_scopes(troubles: Troubles) -> list[str]:
    return [scope for scope in troubles if scope.startswith(_MODEL)]


def source(job: Job) -> str:
    """Names the source of a setback. An end user's jobs share one, so no user can pause an app alone."""
    return digest(job.owner if owners.is_end_user(job.owner) else job.id)[:12]


def pauses(troubles: Troubles, *model_scopes: str | None) -> dict[str, Trouble]:
    """Gives the pauses that hold every job, and those that hold the given models, by scope."""
    found = {scope: troubles.get(scope) for scope in (SUBMITS, READS, *model_scopes) if scope}
    return {scope: trouble for scope, trouble in found.items() if trouble and trouble.paused_at is not None}


def all_pauses(troubles: Troubles) -> dict[str, Trouble]:
    return pauses(troubles, *model_scopes(troubles))


def is_trial_due(held_by: dict[str, Trouble], now: float) -> bool:
    return all(pause.trial_at <= now for pause in held_by.values())


def last_tried(held_by: dict[str, Trouble], job: Job) -> int:
    """Ranks a job by how recently its source met the trouble. One that never has gets 0."""
    tried = source(job)
    return max((it.sources.index(tried) + 1 for it in held_by.values() if tried in it.sources), default=0)


def record_setback(troubles: Troubles, now: float, *, job: Job, setback: Setback, limit: int) -> Troubles:
    """Adds a setback to a provider's troubles, and starts a pause if one is called for.

    A refusal pauses at once. Doubts and failed reads pause when `limit` sources in a row have met them.
    """
    old = troubles.get(setback.scope)
    sources = _with_source(old.sources if old else (), job, limit)
    trouble = Trouble(
        setback.cause, setback.error, job.id, owners.answers_for(job.owner), sources, setback.model
    )
    if old and old.paused_at is not None:
        if old.trial != job.id and (old.cause in REFUSALS or setback.cause not in REFUSALS):
            return troubles  # The job was sent before the pause, so its setback tells nothing new.
        trouble = replace(trouble, paused_at=old.paused_at, trials=old.trials * (old.cause == setback.cause))
    elif setback.cause in REFUSALS or (len(sources) >= limit and setback.scope != REJECTIONS):
        trouble = replace(trouble, paused_at=now)
    elif old and setback.scope == REJECTIONS and len(old.sources) >= limit:
        return troubles  # This spares a write for each further job.
    if trouble.paused_at is not None:
        trouble = replace(trouble, trial_at=now + _wait(trouble))
    return {**troubles, setback.scope: trouble}


def begin_trial(troubles: Troubles, now: float, *, job: Job, model_scope: str | None) -> Troubles:
    """Lets this job try the paused provider, if a trial is due.

    The next trial is scheduled now, since this one may never report, as when its job is canceled.
    """
    held_by = pauses(troubles, model_scope)
    if not is_trial_due(held_by, now):
        return troubles
    tried = dict(troubles)
    for scope, pause in held_by.items():
        pause = replace(pause, trial=job.id, trials=pause.trials + 1)
        tried[scope] = replace(pause, trial_at=now + _wait(pause), sources=_with_source(pause.sources, job))
    return tried


def record_accepted(troubles: Troubles, now: float, *, sent_at: float, model_scope: str) -> Troubles:
    """Clears the troubles that an accepted request disproves.

    A request that was sent before a refusal says nothing of the funds, key or quota since, so that refusal
    stays.
    """

    def is_disproved(trouble: Trouble | None) -> bool:
        return trouble is not None and (trouble.cause not in REFUSALS or sent_at > (trouble.paused_at or 0))

    scopes = (SUBMITS, REJECTIONS, model_scope)
    return clear(troubles, now, scopes=[scope for scope in scopes if is_disproved(troubles.get(scope))])


def clear(troubles: Troubles, now: float, *, scopes: list[str] | None = None) -> Troubles:
    """Forgets the trouble in these scopes, or in all."""
    left = {scope: it for scope, it in troubles.items() if scopes is not None and scope not in scopes}
    return {**dict.fromkeys(model_scopes(troubles)), **left}


def hasten_free_trials(troubles: Troubles, now: float) -> Troubles:
    return {
        scope: replace(trouble, trial_at=min(trouble.trial_at, now))
        if trouble and trouble.cause in REFUSALS
        else trouble
        for scope, trouble in troubles.items()
    }


def erase_words(troubles: Troubles, now: float, *, job_id: str) -> Troubles:
    return {
        scope: replace(trouble, error=JobError(trouble.error.code, "Erased."))
        if trouble and trouble.job_id == job_id
        else trouble
        for scope, trouble in troubles.items()
    }


def _with_source(sources: tuple[str, ...], job: Job, at_least: int = 0) -> tuple[str, ...]:
    latest = source(job)
    return (*(it for it in sources if it != latest), latest)[-max(at_least, _SOURCES_KEPT) :]


def _wait(pause: Trouble) -> int:
    first, longest = _FIRST_AND_LONGEST_WAITS[pause.cause]
    return min(first << min(pause.trials, 10), longest)
