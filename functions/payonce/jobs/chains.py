"""Carrying a chain on. It has no execution: each step has its own, and wakes the chain when it stops.

A step is made, or an earlier chain's is taken, in one write with the chain. So however often this is cut
off or raced, a chain has one job for each step, and no step is paid for that its chain does not know of.
"""

from payonce.core import redact, takes
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.outcomes import CancelReply
from payonce.core.rules import chains as rules
from payonce.core.rules import people, upkeep
from payonce.homes.retries import patiently
from payonce.jobs import actions, caps, chain_steps, executions, inputs, new_jobs
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services


def advance(svc: Services, chain: Job) -> Job:
    """Starts the chain's next steps. It stays due only if another process must start one."""
    if chain.attempt.cancel_requested and not chain.terminal:
        _stop_step(svc, chain, force=False)
    tries = patiently()
    while True:
        chain, steps = _follow(svc, chain)
        if not (chain.chain and chain.chain.advance_at is not None):
            return chain
        try:
            with caps.counting_caps(svc):
                linked = _start_step(svc, chain, [it for it in steps if it])
        except Rejected as error:
            reason = redact.message(error.message)
            linked = svc.jobs.change(chain, rules.fail_to_start, version=chain.version, reason=reason)
        if linked is chain:
            return chain
        if linked is None:
            next(tries)
        chain = linked or svc.jobs.require(chain.id)


def wake_chains(svc: Services, step: Job) -> list[Job]:
    """Makes each chain that uses this step due."""
    return [svc.jobs.change(it, rules.wake) for it in map(svc.jobs.get, step.step_of) if it and it.chain]


def refresh(svc: Services, chain: Job) -> Job:
    """Updates a chain's status from its steps, and starts nothing."""
    return _follow(svc, chain)[0] if chain.chain else chain


def stopped_step(svc: Services, job: Job, attempt: int | None) -> tuple[Job, int | None]:
    """Gives the job or step that a person's action is meant for, and the attempt there that they saw."""
    if not job.chain:
        return job, attempt
    steps = _steps_as_seen(svc, job, attempt)
    if job.status == "canceled" or job.erasure or (step := rules.current(job, steps)) is None:
        raise Rejected("wrong_status", f"The chain is {job.status}, and no step holds it up.", status=409)
    return step, step.attempt.number


def after_acting(svc: Services, job: Job, acted_on: Job) -> Job:
    """Wakes the chains of a step that was just acted on, so that the reply shows them going on."""
    for chain in wake_chains(svc, acted_on):
        refresh(svc, chain)
    return svc.jobs.require(job.id) if job.chain else acted_on


def pay_again(
    svc: Services, job: Job, *, attempt: int | None, key: str | None, resubmit: bool
) -> tuple[Job, bool]:
    """Retries or resubmits a job. For a chain, that is the step that stopped it and no other."""
    answered = any(people.has_answered(step, key, job.id) for step in steps_of(svc, job) if step)
    if answered or rules.has_restarted(job, key):
        return job, False
    if not job.chain:
        job, started = actions.pay_again(svc, job, attempt=attempt, key=key, resubmit=resubmit)
        return after_acting(svc, job, job), started
    if files := inputs.uploaded_again(svc, job):
        job = svc.jobs.change(job, upkeep.restore_inputs, inputs=files)
    if job.status != "failed" or resubmit or not job.request.order:
        return _pay_for_step(svc, job, attempt=attempt, key=key, resubmit=resubmit)
    # The later steps are reserved first, so that a cap refuses the whole retry and not its second half.
    _steps_as_seen(svc, job, attempt)
    with caps.counting_caps(svc):
        job = svc.jobs.change(job, rules.hold, held=new_jobs.reserve_the_rest(svc, job))
    try:
        return _pay_for_step(svc, job, attempt=attempt, key=key, resubmit=False)
    except Rejected:
        svc.jobs.change(refresh(svc, svc.jobs.require(job.id)), rules.let_go_if_ended)
        raise


def _pay_for_step(
    svc: Services, job: Job, *, attempt: int | None, key: str | None, resubmit: bool
) -> tuple[Job, bool]:
    assert job.chain
    if rules.awaits_retry(job) and not resubmit:
        step = rules.current(job, _steps_as_seen(svc, job, attempt))
        job, started = svc.jobs.try_change(job, rules.start_again, restarts=len(job.chain.restarts), key=key)
        if not (started and step and step.status == "failed"):
            return job, started
        attempt = step.attempt.number
    else:
        step, attempt = stopped_step(svc, job, attempt)
    if step.status == "failed" and not resubmit:
        for other in svc.jobs.get_many([it for it in step.step_of if it != job.id]):
            svc.jobs.change(refresh(svc, other), rules.leave_failed)
    step, started = actions.pay_again(svc, step, attempt=attempt, key=key, resubmit=resubmit, chain_id=job.id)
    return after_acting(svc, job, step), started


def cancel(svc: Services, job: Job, *, force: bool) -> tuple[Job, CancelReply]:
    """Cancels a job or a chain.

    No further step of a chain starts, whatever becomes of the one that is under way.
    """
    if not job.chain:
        return actions.cancel(svc, job, force=force)
    chain = svc.jobs.change(refresh(svc, job), rules.ask_cancel)
    reply = None if chain.terminal else _stop_step(svc, chain, force=force)
    chain = refresh(svc, chain)
    if chain.status == "canceled":
        return chain, CancelReply("confirmed")
    if chain.terminal:
        return chain, CancelReply("refused", f"The job has already {chain.status}.")
    why = f" {reply.reason}" if reply and reply.reason else ""
    reason = f"No further step will start, and one has not stopped.{why}"
    return chain, CancelReply("requested", reason, needs_force=bool(reply and reply.needs_force))


def _steps_as_seen(svc: Services, chain: Job, attempt: int | None) -> rules.Steps:
    steps = steps_of(svc, chain)
    people.require_attempt(rules.attempt_number(chain, steps), attempt)
    return steps


def _follow(svc: Services, chain: Job) -> tuple[Job, rules.Steps]:
    for _ in patiently():
        steps, version = steps_of(svc, chain), chain.version
        chain, changed = svc.jobs.try_change(chain, rules.follow, version=version, steps=steps)
        if changed or chain.version == version:
            break
    return chain, steps


def _start_step(svc: Services, chain: Job, done: list[Job]) -> Job | None:
    """Links the chain to its next step, and gives the chain as written.

    It gives the chain unchanged if another process must start that step, and None if it lost a race.
    """
    assert chain.chain
    order = svc.blobs.order_of(chain)
    pinned = order.steps[len(done)]
    provider = pinned.preset.provider
    # A provider that has been removed is not waited for, so that its step fails to start and says why.
    lacks_key = svc.config.find_provider(provider) is not None and not svc.home.may_call(provider)
    if lacks_key or not svc.home.may_send(chain.id):
        return chain
    chosen = takes.chosen_by_name(chain.chain.steps, chain.chain.steps[: len(done)])
    by_name = {name: done[at] for name, at in chosen.items()}
    work = chain_steps.work_for(svc, order, chain.request.inputs, pinned, by_name)
    lineage = chain.chain.steps[len(done)].lineage
    key, found = chain_steps.find(
        svc, chain.owner, order, pinned, work, lineage, chain.chain.job_ids, redo_at=chain.redone_at
    )
    linked, step = rules.link(
        chain, svc.clock.now(), found or new_jobs.new_step(svc, chain, key, pinned, work)
    )
    svc.home.take_on(step.id)
    if (written := svc.jobs.write_together((chain, linked), (found, step))) is None:
        return None
    if found is None:
        svc.count("Created")
        executions.start_soon(svc, written[1])
    return written[0]


def _stop_step(svc: Services, chain: Job, *, force: bool) -> CancelReply | None:
    """Cancels the chain's current step or takes, and gives the reply for one that has not stopped."""
    unended = [step for step in rules.pending(chain, steps_of(svc, chain)) if not step.terminal]
    # Unsent takes go first, or a slot that a cancel frees would start one of them.
    replies = [_stop(svc, chain, step, force=force) for step in sorted(unended, key=lambda it: not it.unsent)]
    return next((reply for reply in replies if reply and reply.outcome != "confirmed"), None)


def _stop(svc: Services, chain: Job, step: Job, *, force: bool) -> CancelReply | None:
    """Cancels the step, unless another chain still waits for it."""
    waiting = {it.id for it in svc.jobs.get_many(step.step_of) if rules.waits_for(it, step)}
    step = svc.jobs.change(step, rules.leave_if_shared, chain_id=chain.id, idle=set(step.step_of) - waiting)
    if chain.id not in step.step_of or (step.attempt.cancel_requested and not force):
        return None
    return actions.cancel(svc, step, force=force)[1]
