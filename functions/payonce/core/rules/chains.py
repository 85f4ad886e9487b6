"""A chain pays for nothing itself. Its status follows its steps', and a step knows the chains that use it."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from payonce.core import takes
from payonce.core.errors import Rejected
from payonce.core.job import Chain, Job, JobError, Reservation, Status
from payonce.core.rules.people import check_attempts, key_hash
from payonce.core.rules.status import move

NOT_STARTED = "step_not_started"
_RETRIED = "step_retried"
_DROPPED = "row_dropped"
# Each chain's id is kept in the step's item, which must stay small.
MOST_CHAINS_PER_STEP = 1000
# The ids of the steps that earlier picks have left are kept in the chain's item, which must stay small too.
_MOST_STEPS_LEFT = 500
# If no take has succeeded, the chain shows one that may yet have a result, or else one that can be retried.
_TAKES_SHOWN_FIRST = ("unconfirmed", "gave_up", "failed", "canceled")

Steps = Sequence[Job | None]  # These are the steps that a chain has reached. One that has expired is None.


def pending(job: Job, steps: Steps) -> list[Job]:
    """Gives the step or the takes that the chain waits for, or that have stopped it."""
    planned = job.chain.steps if job.chain else ()
    for group in takes.groups(planned):
        own = [step for step in steps[group.start : group.stop] if step]
        # Once the chain has gone on from its pick, the other takes no longer concern it.
        if len(steps) <= group.stop and (active := [step for step in own if step.active]):
            return active
        if (at := takes.chosen(group, planned)) is not None:
            own = [step for step in steps[at : at + 1] if step]
        if own and all(step.status != "succeeded" for step in own):
            return own if own[0].active else sorted(own, key=lambda it: _TAKES_SHOWN_FIRST.index(it.status))
    return []


def current(job: Job, steps: Steps) -> Job | None:
    return next(iter(pending(job, steps)), None)


def picked_id(job: Job, group: range) -> str | None:
    """Gives the job that the chain's later steps use, of the step or the takes at these positions."""
    planned = _chain(job).steps
    return None if (at := takes.chosen(group, planned)) is None else planned[at].job_id


def result_id(job: Job) -> str | None:
    """Gives the job that holds the chain's result: its last step, or the pick among that step's takes."""
    planned = _chain(job).steps
    return picked_id(job, takes.group_at(planned, len(planned) - 1))


def unpicked(job: Job) -> range | None:
    return takes.unpicked(job.chain.steps, job.chain.steps) if job.chain else None


def attempt_number(job: Job, steps: Steps) -> int:
    """Counts the attempts at all steps, so that a chain's number guards a retry as a job's own does."""
    return 1 + len(_chain(job).restarts) + sum(it.attempt.number - 1 for it in steps if it)


def wake(job: Job, now: float) -> Job:
    """Makes the chain due.

    It always changes it, so that a write based on an older reading of the steps fails.
    """
    chain = _chain(job)
    return replace(job, chain=replace(chain, advance_at=chain.advance_at or now, wakes=chain.wakes + 1))


def follow(job: Job, now: float, *, version: int, steps: Steps) -> Job:
    """Gives the chain the status that its steps imply.

    `steps` were read after the chain had `version`, and it stays due only if its next step must be started.
    """
    if job.version != version:
        return job
    chain, held_by, to_pick = _chain(job), pending(job, steps), unpicked(job)
    if not follows_its_steps(job):
        return _rest(job)
    if None in steps:
        why = f"The record of step {chain.steps[steps.index(None)].name} has expired."
        return become(job, "failed", now, JobError("step_expired", why))
    if not (held_by or to_pick) and len(steps) == len(chain.steps):
        return become(job, "succeeded", now)
    if job.attempt.cancel_requested and all(it.terminal or job.id not in it.step_of for it in held_by):
        return become(job, "canceled", now)
    if not held_by and to_pick and len(steps) == to_pick.stop:
        return become(job, "running", now, awaits_pick=True)
    if not held_by or _has_takes_to_start(job, steps, held_by):
        job = become(job, "running", now)
        return replace(job, chain=replace(_chain(job), advance_at=chain.advance_at or now))
    if (step := held_by[0]).active:
        return become(job, "running", now)
    # The step's own message may quote a prompt, and erasing the step could not remove a copy of it here.
    at = f", at attempt {step.attempt.number}" if step.attempt.number > 1 else ""
    how = {"unconfirmed": "is unconfirmed", "gave_up": "gave up", "canceled": "was canceled"}
    why = f"Step {chain.steps[steps.index(step)].name} ({step.id}) {how.get(step.status, 'failed')}{at}."
    return become(job, step.status, now, JobError(f"step_{step.status}", why))


def _has_takes_to_start(job: Job, steps: Steps, held_by: Sequence[Job]) -> bool:
    """Whether the step that holds the chain up has takes that are still to be started.

    A step's takes run side by side, so none waits for the one before it.
    """
    group = takes.group_at(_chain(job).steps, steps.index(held_by[0]))
    return len(steps) < group.stop and not job.attempt.cancel_requested


def link(job: Job, now: float, step: Job) -> tuple[Job, Job]:
    """Makes this job the chain's next step, and gives both. They are written together or not at all."""
    if len(step.step_of) >= MOST_CHAINS_PER_STEP:
        message = f"{step.id} is a step of {MOST_CHAINS_PER_STEP:,} chains already. Erase some of them."
        raise Rejected("too_many_chains", message, status=409)
    steps, position = list(_chain(job).steps), len(_chain(job).job_ids)
    is_take = steps[position].take is not None
    steps[position] = replace(steps[position], job_id=step.id, picked_at=step.picked_at if is_take else None)
    # A step that has already stopped will not wake the chain, and another take may have to be started.
    advance_at = None if step.active and not is_take else now
    left = tuple(it for it in _chain(job).left if it != step.id)
    chain = replace(_chain(job), steps=tuple(steps), advance_at=advance_at, left=left)
    users = (*(it for it in step.step_of if it != job.id), job.id)
    # In the same write, a new step takes over the room that the chain held for it.
    return hold(replace(job, chain=chain), now, held=chain.held), replace(step, step_of=users, linked_at=now)


def takes_picks(job: Job) -> bool:
    """Whether a pick would carry the chain on, or run its later steps again if it has ended."""
    is_stopped = job.status == "canceled" or job.attempt.cancel_requested or job.batches == ()
    return job.chain is not None and job.chain.has_takes and bool(job.request.order) and not is_stopped


def pick(job: Job, now: float, *, take_id: str, picked_at: float) -> Job:
    """Has the chain go on from this take. It forgets its later steps, and finds again those that fit."""
    chain = _chain(job)
    group = takes.group_at(chain.steps, chain.job_ids.index(take_id))
    if len(left := (*chain.left, *chain.job_ids[group.stop :])) > _MOST_STEPS_LEFT:
        raise Rejected("too_many_picks", f"{job.id} has had too many picks. Start a new chain.", status=409)
    steps = (
        *chain.steps[: group.start],
        *(
            replace(step, picked_at=picked_at if step.job_id == take_id else None)
            for step in chain.steps[group.start : group.stop]
        ),
        *(replace(step, job_id=None, picked_at=None) for step in chain.steps[group.stop :]),
    )
    return wake(become(replace(job, chain=replace(chain, steps=steps, left=left)), "running", now), now)


def has_old_pick(job: Job, steps: Steps) -> bool:
    """Whether another take was picked while nobody wanted this chain, so that it stayed with the old one."""
    if not (job.chain and job.chain.has_takes) or job.status == "canceled" or job.erasure:
        return False
    planned = job.chain.steps
    return any(
        takes.chosen(group, steps) not in (None, takes.chosen(group, planned))
        for group in takes.groups(planned)
    )


def fail_to_start(job: Job, now: float, *, version: int, reason: str) -> Job:
    if job.version != version:
        return job
    name = _chain(job).steps[len(_chain(job).job_ids)].name
    return become(job, "failed", now, JobError(NOT_STARTED, f"Step {name} could not be started. {reason}"))


def leave_failed(job: Job, now: float) -> Job:
    """Keeps the chain failed while its step is retried for another chain, whose price alone was agreed to."""
    return _left(
        job,
        _RETRIED,
        "Another chain that shares this step was retried. To continue this chain, retry it too.",
    )


def leave_dropped(job: Job, now: float) -> Job:
    """Keeps a chain that no sheet wants from buying its later steps when a shared step is retried."""
    return _left(job, _DROPPED, "No sheet has this chain's row any more. To continue the chain, retry it.")


def _left(job: Job, code: str, why: str) -> Job:
    if job.error is None or job.error.code != "step_failed" or job.erasure:
        return job
    return replace(job, error=JobError(code, f"{job.error.message} {why}"))


def awaits_retry(job: Job) -> bool:
    """Whether the chain goes on only if it is retried itself, whatever becomes of its steps."""
    return job.error is not None and job.error.code in (NOT_STARTED, _RETRIED, _DROPPED) and not job.erasure


def follows_its_steps(job: Job) -> bool:
    return bool(job.request.order) and job.status not in ("canceled", "succeeded") and not awaits_retry(job)


def waits_for(job: Job, step: Job) -> bool:
    """Whether the chain would go on from this step, which a newer pick may have made it leave."""
    return follows_its_steps(job) and step.id in _chain(job).job_ids


def has_restarted(job: Job, key: str | None) -> bool:
    return key is not None and job.chain is not None and key_hash(key) in job.chain.restarts


def start_again(job: Job, now: float, *, restarts: int, key: str | None) -> Job:
    chain = _chain(job)
    if not awaits_retry(job) or len(chain.restarts) != restarts:
        return job
    check_attempts(restarts)
    chain = replace(chain, restarts=(*chain.restarts, key_hash(key)))
    return wake(move(replace(job, chain=chain), "running", now), now)


def ask_cancel(job: Job, now: float) -> Job:
    return job if job.terminal else wake(job.with_attempt(cancel_requested=True), now)


def rely_on(step: Job, now: float) -> Job:
    """Puts off the step's expiry."""
    return replace(step, linked_at=now)


def leave(step: Job, now: float, *, chain_id: str) -> Job:
    return replace(step, step_of=tuple(it for it in step.step_of if it != chain_id))


def leave_if_shared(step: Job, now: float, *, chain_id: str, idle: Collection[str]) -> Job:
    """Takes the chain off a step that another chain still waits for. `idle` are those that do not wait."""
    return leave(step, now, chain_id=chain_id) if set(step.step_of) - {chain_id, *idle} else step


def record_told(step: Job, now: float, *, version: int) -> Job:
    """Notes that the step's chains were woken, unless it has changed since, when they are woken once more."""
    return replace(step, tell_at=None) if step.version == version else step


def hold(job: Job, now: float, *, held: Mapping[str, Reservation]) -> Job:
    """Keeps room under the caps for those of these steps that the chain has not reached."""
    to_come = {takes.label(step) for step in _chain(job).steps if step.job_id is None}
    return replace(job, chain=replace(_chain(job), held={it: held[it] for it in held if it in to_come}))


def let_go_if_ended(job: Job, now: float) -> Job:
    return hold(job, now, held={}) if job.terminal else job


def become(
    job: Job, status: Status, now: float, error: JobError | None = None, *, awaits_pick: bool = False
) -> Job:
    """Sets the chain's status. If it has ended, the room that it held under the caps is given back."""
    if (job.status, job.error, job.awaits_pick) != (status, error, awaits_pick):
        job = move(replace(job, chain=replace(_chain(job), awaits_pick=awaits_pick)), status, now, error)
    return let_go_if_ended(_rest(job), now)


def _rest(job: Job) -> Job:
    return replace(job, chain=replace(_chain(job), advance_at=None))


def _chain(job: Job) -> Chain:
    assert job.chain
    return job.chain
