"""Finds what is due outside the workflow, and does it."""

from collections.abc import Callable, Iterator
from itertools import islice

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from payonce.chores import dispatch, notices, retention
from payonce.core.errors import Stalled, TransientError
from payonce.core.iterables import batched
from payonce.core.job import Job
from payonce.core.rules import ids, upkeep, watching
from payonce.core.rules.chains import pending, record_told
from payonce.core.rules.due import DELETING, Chore, checks_due, due_work
from payonce.homes.interfaces import ChoreMessage
from payonce.homes.schema import HOUSEKEEPING_LANE, UNFINISHED_LANE, WORK, waiting_lane
from payonce.homes.telemetry import about_job, logger
from payonce.jobs import actions, chains, erase, inputs, linking, lost_files, lost_ids, save, watch
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.executions import ENDINGS
from payonce.jobs.services import Services
from payonce.store import slots, troubles
from payonce.store.jobs import job_id_of

# One chore can make another due: a webhook finds a result, which is saved, which is announced.
_MOST_CHORES = 16
# One sweep has time to queue this many chores. The rest are still due at the next sweep.
_MOST_PER_SWEEP = 10_000
_JOBS_PER_MESSAGE = 20
# A few lost sweeps in a row can outlast a result at its provider, and a chore queued twice does no harm.
_SWEEP_ATTEMPTS = 3
_AT_THE_PROVIDER: tuple[Chore, ...] = ("cancel", "webhook", "verify", "save", "restore", "look", "cost")


@retry(retry=retry_if_exception_type(TransientError), stop=stop_after_attempt(_SWEEP_ATTEMPTS), reraise=True)
def sweep(svc: Services) -> None:
    """Queues whatever is due. It reads an index, and nothing that is not due."""
    svc.queue_chores(islice(_due(svc), _MOST_PER_SWEEP))


def _due(svc: Services) -> Iterator[ChoreMessage]:
    if retention.is_due(svc):
        yield ChoreMessage("retention", "jobs")
    suffixes, settled = svc.shards.index_keys(""), svc.home.settled_time(svc.clock.now())
    for provider in svc.config.providers:
        yield from _waiting_at(svc, provider, suffixes)
    for lane in (it + suffix for it in (UNFINISHED_LANE, HOUSEKEEPING_LANE) for suffix in suffixes):
        rows = svc.table.query_index(WORK, lane, up_to=svc.clock.now(), page_size=1000)
        # Under load every job has housekeeping, and none is urgent, so a shard's is queued in groups.
        if lane.startswith(f"{HOUSEKEEPING_LANE}#"):
            for job_ids in batched(map(job_id_of, rows), _JOBS_PER_MESSAGE):
                yield ChoreMessage("jobs", " ".join(job_ids))
        for row in rows:
            kind, _, name = row["pk"].partition("#")
            if kind != "upload" or row[WORK.sort] <= settled:
                yield ChoreMessage(kind, name)


def _waiting_at(svc: Services, provider: str, suffixes: list[str]) -> Iterator[ChoreMessage]:
    """Asks for a dispatch if any job waits for the provider. `suffixes` name the index's shards."""
    lines = troubles.lines(provider, troubles.read(svc.table, provider)).values()
    lanes = (line + suffix for line in lines for suffix in suffixes)
    if waiting := [lane for lane in lanes if any(svc.table.query_index(WORK, lane, page_size=1))]:
        yield ChoreMessage("provider", provider)
    # One chore cannot fill this many slots, so each shard of the provider's own line gets a chore too.
    if (svc.config.account(provider).max_in_flight or 0) > slots.MOST_IN_THE_SET:
        own_shards = f"{waiting_lane(provider)}#"
        yield from (ChoreMessage("lane", lane) for lane in waiting if lane.startswith(own_shards))


def reconcile(svc: Services, kind: str, name: str) -> None:
    if kind == "provider":
        dispatch.dispatch(svc, name)
    elif kind == "lane":
        dispatch.dispatch(svc, name.split("#")[1], lane=name)
    elif kind == "upload":
        inputs.expire_upload(svc, name)
    elif kind == "retention":
        retention.apply(svc)
    elif kind == "jobs":
        _reconcile_each(svc, name.split())
    elif job := svc.jobs.get(name):
        about_job(job.id)
        _reconcile_job(svc, job)


def _reconcile_each(svc: Services, job_ids: list[str]) -> None:
    failures = []
    for job_id in job_ids:
        try:
            reconcile(svc, "job", job_id)
        except Exception as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _reconcile_job(svc: Services, job: Job) -> None:
    """Does each chore that is due for the job.

    A chore that fails is still due at the next sweep, and does not hold up the others.
    """
    failed: dict[Chore, Exception] = {}
    if not svc.home.in_cloud:
        job = svc.jobs.change(job, upkeep.forget_the_future)
    # These chores are left to another process, which has the provider's key or may pay for the job.
    left_to_others: tuple[Chore, ...] = () if svc.home.may_call(job.provider) else _AT_THE_PROVIDER
    has_slots = svc.config.account(job.provider).has_slots
    has_dispatched = job.chain is not None  # A chain has no slot to pass on, so it needs no dispatch.
    for _ in range(_MOST_CHORES):
        # The slot is passed on before a long save, since it is free once the provider is done.
        if not (has_dispatched or job.attempt.slot) and (job.attempt.waiting or has_slots):
            dispatch.dispatch(svc, job.provider, job)
            has_dispatched = True
        now = svc.clock.now()
        due = (
            chore
            for chore, at in due_work(job, svc.config.policy(job.provider)).items()
            if at <= now and chore not in (*failed, *left_to_others)
            if chore not in DELETING or at <= svc.home.settled_time(now)
        )
        if (chore := next(due, None)) is None:
            break
        try:
            job = _CHORES[chore](svc, job)
            if chore == "expire":
                break
            if chore == "advance":  # If the chain is still due, another process must start its next step.
                left_to_others = (*left_to_others, chore)
        except Stalled:
            raise
        except Exception as error:
            logger.exception("A chore failed", chore=chore)
            failed[chore] = error
            job = svc.jobs.require(job.id)
    for failure in failed.values():
        if not isinstance(failure, TransientError):
            raise failure


def _follow_webhook(svc: Services, job: Job) -> Job:
    webhook = job.next_webhook
    assert webhook
    if webhook.provider_job_id and ids.lacks_id(job, webhook.attempt):
        job = lost_ids.verify(svc, job, webhook.attempt, webhook.provider_job_id)
    # The webhook is taken off the job before the read, so that a webhook which comes meanwhile causes another
    # read.
    job, taken = svc.jobs.try_change(job, upkeep.take_webhook, webhook=webhook)
    return watch.look(svc, job, by_webhook=True) if taken and job.at_provider else job


def _verify(svc: Services, job: Job) -> Job:
    checks = checks_due(job, svc.config.policy(job.provider))
    reported = min(checks, key=checks.__getitem__)
    job = lost_ids.verify(svc, job, reported.attempt, reported.provider_job_id)
    return svc.jobs.change(job, ids.record_checked, reported=reported)


def _save(svc: Services, job: Job) -> Job:
    job = svc.jobs.change(job, upkeep.begin_save, lifetime=svc.config.policy(job.provider).result_lifetime)
    try:
        job = save.save(svc, job)
    except TransientError as error:
        logger.warning("Could not save the result yet", reason=str(error))
    return svc.jobs.change(job, upkeep.record_look)


def _check_execution(svc: Services, job: Job) -> Job:
    assert job.watch.execution
    status = svc.home.workflow.status(job.watch.execution)
    if status in ENDINGS:
        return svc.jobs.change(
            job, watching.execution_ended, execution=job.watch.execution, how=ENDINGS[status]
        )
    if status is None:
        svc.home.workflow.start(job.watch.execution, job.id)
    return svc.jobs.change(job, watching.execution_alive, execution=job.watch.execution)


def _look_again(svc: Services, job: Job) -> Job:
    if job.result.links is not None:
        return _save(svc, job)
    job = svc.jobs.change(job, upkeep.record_look)
    if job.status == "unconfirmed":
        return lost_ids.look_up(svc, job)
    return watch.look(svc, job) if job.at_provider else job


def _tell(svc: Services, step: Job) -> Job:
    woken = chains.wake_chains(svc, step)
    step = svc.jobs.change(step, record_told, version=step.version)
    # The chains' chores are done here, since the chores function sends itself no messages.
    for chain in woken:
        _reconcile_job(svc, chain)
    about_job(step.id)
    return svc.jobs.require(step.id)


def _advance(svc: Services, chain: Job) -> Job:
    chain = chains.advance(svc, chain)
    for step in (it for it in pending(chain, steps_of(svc, chain)) if it.attempt.waiting):
        dispatch.dispatch(svc, step.provider, step)
    return chain


_CHORES: dict[Chore, Callable[[Services, Job], Job]] = {
    "move_out": linking.move_out,
    "erase": erase.finish,
    "cancel": lambda svc, job: actions.pass_cancel_on(svc, job)[0],
    "webhook": _follow_webhook,
    "verify": _verify,
    "save": _save,
    "restore": lost_files.restore,
    "check": _check_execution,
    "look": _look_again,
    "free_slot": lambda svc, job: svc.jobs.change(job, upkeep.free_slot),
    "tell": _tell,
    "advance": _advance,
    "announce": notices.announce,
    "cost": watch.read_cost,
    "inputs": inputs.drop,
    "expire": erase.expire,
}
