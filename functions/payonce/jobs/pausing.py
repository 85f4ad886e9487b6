"""Tells a provider's circuit breaker, in `core/pauses.py`, what its jobs meet there."""

from collections.abc import Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec

from payonce.core import pauses
from payonce.core.errors import Stalled, TransientError
from payonce.core.job import Job, JobError
from payonce.core.outcomes import Reading, RefusalKind, Refused, SlowDown, Unreadable
from payonce.core.pauses import Cause, Setback, Trouble, Troubles
from payonce.homes.telemetry import logger
from payonce.jobs.services import Services
from payonce.store import troubles

P = ParamSpec("P")

_ACCOUNT_CAUSES: dict[RefusalKind, Cause] = {"funds": "funds", "auth": "key"}


def holding(svc: Services, job: Job, seen: Troubles, model_scope: str) -> dict[str, Trouble]:
    """Gives the pauses that keep this job from being sent, and makes it their trial if one is due."""
    held_by = pauses.pauses(seen, model_scope)
    if held_by and pauses.is_trial_due(held_by, svc.clock.now()) and not pauses.last_tried(held_by, job):
        held_by = begin_trial(svc, job, model_scope)
    return {scope: pause for scope, pause in held_by.items() if pause.trial != job.id}


def begin_trial(svc: Services, job: Job, model_scope: str | None) -> dict[str, Trouble]:
    """Gives the pauses as they then stand, whose `trial` may be another job that came first."""
    after = _change(svc, job.provider, pauses.begin_trial, job=job, model_scope=model_scope)
    return pauses.pauses(after, model_scope)


def note_accepted(svc: Services, job: Job, sent_at: float, model_scope: str) -> None:
    with suppress(TransientError, Stalled):  # If this write fails, the next job that is accepted makes it.
        _change(svc, job.provider, pauses.record_accepted, sent_at=sent_at, model_scope=model_scope)


def note_doubt(svc: Services, job: Job, reason: str) -> None:
    _note(svc, job, Setback(pauses.SUBMITS, "doubt", JobError("unknown_outcomes", reason)))


def note_refused(svc: Services, job: Job, refusal: Refused, model: str | None) -> bool:
    """Records a refusal, and says whether it was stored. A provider that is only busy is in no trouble."""
    error = JobError(refusal.code, refusal.message)
    if refusal.kind == "quota":
        name = " ".join(filter(None, (job.attempt.endpoint, model))) or None
        return _note(svc, job, Setback(pauses.model_scope(job.attempt.endpoint, model), "quota", error, name))
    if cause := _ACCOUNT_CAUSES.get(refusal.kind):
        return _note(svc, job, Setback(pauses.SUBMITS, cause, error))
    return refusal.kind != "busy" and _note(svc, job, Setback(pauses.REJECTIONS, "rejected", error))


def note_read(svc: Services, job: Job, seen: Reading | SlowDown | Unreadable) -> None:
    """Notes a setback for the provider if a job's first read fails, and clears it once a read works.

    Jobs that cannot be read even once may be paid for in vain. `job` is as it was before the read.
    """
    is_first = job.attempt.polls == 0
    # A job that was taken over may have a mistyped id, and a stored reply is not read from the provider.
    if job.attempt.reservation is None or not job.attempt.handle or job.attempt.handle.reply:
        return
    if isinstance(seen, Unreadable) and seen.kind not in ("unknown_status", "no_result"):
        if is_first:
            _note(svc, job, Setback(pauses.READS, "reads", JobError("unreadable_jobs", seen.message)))
    elif not isinstance(seen, SlowDown) and (is_first or job.watch.failures):
        with suppress(TransientError, Stalled):  # If this write fails, the next job's first read makes it.
            _change(svc, job.provider, pauses.clear, scopes=[pauses.READS])


def end_all(svc: Services, provider: str) -> None:
    _change(svc, provider, pauses.clear)


def try_again_now(svc: Services, provider: str) -> None:
    """Brings the free trials forward, since a person may just have fixed the funds, key or quota."""
    after = _change(svc, provider, pauses.hasten_free_trials)
    if pauses.pauses(after) or pauses.model_scopes(after):
        svc.nudge("provider", provider)


def erase_words(svc: Services, job: Job) -> None:
    """Erases what the job's providers said of it in their troubles, since that may quote its prompt."""
    for provider in {job.provider, *(job.provider_of(past.number) for past in job.attempts)}:
        _change(svc, provider, pauses.erase_words, job_id=job.id)


def _note(svc: Services, job: Job, setback: Setback) -> bool:
    """Gives False rather than raise, since the job's own outcome must still be recorded."""
    limit = svc.config.account(job.provider).pause_after_unknown
    with suppress(TransientError, Stalled):
        _change(svc, job.provider, pauses.record_setback, job=job, setback=setback, limit=limit)
        return True
    return False


def _change(
    svc: Services,
    provider: str,
    rule: Callable[Concatenate[Troubles, float, P], Troubles],
    *args: P.args,
    **kwargs: P.kwargs,
) -> Troubles:
    before, after = troubles.change(
        svc.table, provider, lambda it: rule(it, svc.clock.now(), *args, **kwargs)
    )
    were, are = pauses.all_pauses(before), pauses.all_pauses(after)
    for scope, pause in are.items():
        if scope not in were or (were[scope].trial and not pause.trial):
            logger.warning("The provider is paused", provider=provider, cause=pause.cause)
            svc.count("ProviderPaused")
    if were.keys() - are.keys() and svc.nudges:
        svc.nudge("provider", provider)
    return after
