"""Sends a provider's waiting jobs on, oldest first, as far as its slots and pauses allow."""

import random
from collections.abc import Iterator
from itertools import islice

from payonce.core import pauses
from payonce.core.iterables import batched
from payonce.core.job import Job
from payonce.core.pauses import Trouble
from payonce.core.rules import submitting, unattended
from payonce.homes.retries import patiently
from payonce.homes.schema import WORK, waiting_lane
from payonce.jobs import executions, fallback, pausing
from payonce.jobs.services import Services
from payonce.store import listing, slots, troubles
from payonce.store.jobs import job_id_of
from payonce.store.shards import GUARDED_SECONDS, REFUSING_SECONDS, index_key

# There is an entry for each slot that seems free. It is the slot's shard, or None for the provider's own
# item.
FreeSlots = list[int | None]

_MOST_PER_CALL = 2000
_MOST_PER_JOB = 100  # A call that one job has caused fills at most this many of a sharded provider's slots.
_FALLBACKS_PER_CALL = 500
_READ_FOR_FALLBACKS_PER_SWEEP = 10_000
# The index may still list jobs that were admitted a moment ago.
_STALE_ROWS, _MOST_STALE_ROWS = 10, 200
# A live process sends a job well within this many seconds of giving it a slot.
_IDLE_SECONDS = 5
# Under load, a job that has waited less than this is being admitted by its own chore.
_NEWLY_WAITING_SECONDS = 2
# Under load, a job's chore admits more than one other job, so that the line catches up with any slot that was
# missed.
_PER_JOB_UNDER_LOAD = 2
_FRONT_OF_THE_LINE = 40
_TRIES_TO_SHARD = 24
_READ_FOR_A_TRIAL = 100
_READ_FOR_END_USERS = 500


def dispatch(svc: Services, provider: str, cause: Job | None = None, lane: str | None = None) -> None:
    """Admits waiting jobs.

    `cause` has just freed its slot, or has just begun to wait and may not be in the index yet.
    """
    seen = troubles.read(svc.table, provider)
    for scope, line in troubles.lines(provider, seen).items():
        held_by = pauses.pauses(seen, scope)
        if scope is None and not held_by:
            _serve_line(svc, provider, cause, [lane] if lane else None)
        elif _under_load(cause):
            continue  # Under load, a paused line and a model's own line are left to the sweeper.
        elif held_by:
            _serve_paused_line(svc, provider, scope, held_by, is_sweep=cause is None)
        else:
            _serve_line(svc, provider, None, svc.shards.index_keys(line))


def _serve_line(svc: Services, provider: str, cause: Job | None, lanes: list[str] | None) -> None:
    state, free = _free_slots(svc, provider, cause)
    if not free or not svc.home.may_call(provider):
        return
    if cause and _under_load(cause) and state and state.sharded:
        free = free[: 2 * _PER_JOB_UNDER_LOAD]  # Each slot that turns out to be taken costs a write.
        _fill(svc, state, free, _some_of_the_longest_waiting(svc, provider, cause), _PER_JOB_UNDER_LOAD)
        return
    wanted = min(len(free), _MOST_PER_CALL)
    ran_out = _fill(svc, state, free, _longest_waiting(svc, provider, cause, lanes, wanted), wanted)
    if ran_out and state and not state.sharded and slots.read(svc.table, provider).sharded:
        # The provider's slots were sharded meanwhile, which closed its own item, and the shards have room.
        _serve_line(svc, provider, cause, lanes)


def _serve_paused_line(
    svc: Services, provider: str, scope: str | None, held_by: dict[str, Trouble], *, is_sweep: bool
) -> None:
    lanes = svc.shards.index_keys(waiting_lane(provider, scope))
    _send_to_fallbacks(svc, provider, lanes, next(iter(held_by.values())), is_sweep=is_sweep)
    is_trial_due = pauses.is_trial_due(held_by, svc.clock.now()) and svc.home.may_call(provider)
    if is_sweep or is_trial_due:
        _fail_end_users_who_have_left(svc, provider, lanes)
    if not is_trial_due:
        return
    state, free = _free_slots(svc, provider, None)
    line = _longest_waiting(svc, provider, None, lanes, _READ_FOR_A_TRIAL) if free else ()
    # One job may itself be why the provider fails, so the trial goes to a job that has never tried it, or
    # else to the one that tried longest ago.
    job = min(islice(line, _READ_FOR_A_TRIAL), key=lambda it: pauses.last_tried(held_by, it), default=None)
    if job and all(pause.trial == job.id for pause in pausing.begin_trial(svc, job, scope).values()):
        _fill(svc, state, free, iter([job]), 1)


def _under_load(cause: Job | None) -> bool:
    """Whether the job that caused this dispatch was counted in shards, which only a burst brings about."""
    return cause is not None and cause.sharded


def _free_slots(svc: Services, provider: str, cause: Job | None) -> tuple[slots.Slots | None, FreeSlots]:
    """Gives the provider's slots as last read, or None if it has no limit, and those that seem free.

    If the provider's item has filled up and its limit is higher, this shards the item.
    """
    if (limit := svc.config.account(provider).max_in_flight) is None:
        return None, [None] * _MOST_PER_CALL
    state = slots.read(svc.table, provider)
    in_use, most = len(state.holders), min(limit, slots.MOST_IN_THE_SET) if svc.home.in_cloud else limit
    if not svc.home.in_cloud and in_use >= limit:
        in_use -= _take_back_idle_slots(svc, provider, state.holders)
    if limit > most and not state.sharded and (in_use >= most or _under_load(cause)):
        for _ in patiently(_TRIES_TO_SHARD):
            svc.shards.shard(slots.slots_key(provider))
            if (state := slots.read(svc.table, provider)).sharded:
                break
    if state.sharded:
        return state, _free_in_shards(svc, provider, limit, cause)
    return state, [None] * min(most - in_use, _MOST_PER_CALL)


def _free_in_shards(svc: Services, provider: str, limit: int, cause: Job | None) -> FreeSlots:
    max_ages = (GUARDED_SECONDS, REFUSING_SECONDS) if _under_load(cause) else (0,)
    room = next(filter(None, (slots.free_shards(svc.shards, provider, limit, it) for it in max_ages)), {})
    # The shards are taken in turns, so that neighbours in the list are different items.
    spread = (shard for nth in range(max(room.values(), default=0)) for shard in room if room[shard] > nth)
    just_freed = [cause.attempt.slot_shard] if cause and cause.attempt.slot_shard is not None else []
    return [*just_freed, *islice(spread, _MOST_PER_JOB if cause else _MOST_PER_CALL)]


def _take_back_idle_slots(svc: Services, provider: str, holders: set[str]) -> int:
    """Frees the slots of idle jobs that this process may not send, and returns how many it freed.

    A killed command leaves unsent or unanswered jobs in slots, which would block others for ever.
    """
    others = [it for it in holders if not svc.home.may_send(it)]
    waiting = map(job_id_of, svc.table.query_index(WORK, waiting_lane(provider), page_size=100))
    if not (others and any(map(svc.home.may_send, waiting))):
        return 0
    long_ago = svc.clock.now() - _IDLE_SECONDS
    idle = (job for job in svc.jobs.get_many(others) if (job.watch.next_step_at or job.updated_at) < long_ago)
    return sum(not svc.jobs.change(job, submitting.give_slot_back).attempt.slot for job in idle)


def _some_of_the_longest_waiting(svc: Services, provider: str, cause: Job) -> Iterator[Job]:
    """Picks at random among the oldest.

    If every chore went for the very first, they would keep losing to one another.
    """
    lane = waiting_lane(provider)
    # Reading the lane of the job that caused this call, and one other at random, keeps the lanes level.
    lanes = sorted({index_key(lane, cause), random.choice(svc.shards.index_keys(lane))})
    up_to = svc.clock.now() - _NEWLY_WAITING_SECONDS
    rows = listing.oldest_first(svc.table, WORK, lanes, page_size=_FRONT_OF_THE_LINE, up_to=up_to)
    if not (front := [job_id_of(it) for it in islice(rows, _FRONT_OF_THE_LINE)]):
        return iter([cause] if cause.attempt.waiting else [])
    chosen = random.sample(front, min(len(front), 1 if cause.attempt.waiting else 2 * _PER_JOB_UNDER_LOAD))
    return (it for it in map(svc.jobs.get, chosen) if it and it.attempt.waiting and it.provider == provider)


def _longest_waiting(
    svc: Services, provider: str, cause: Job | None, lanes: list[str] | None, wanted: int
) -> Iterator[Job]:
    lanes = lanes or svc.shards.index_keys(waiting_lane(provider))
    rows = listing.oldest_first(svc.table, WORK, lanes, page_size=wanted + _STALE_ROWS)
    # A slot would be wasted on a job that this process may not send.
    ids = filter(svc.home.may_send, map(job_id_of, rows))
    listed: set[str] = set()
    while len(listed) < wanted + _MOST_STALE_ROWS and (
        some := list(islice(ids, _STALE_ROWS if listed else 1))
    ):
        listed.update(some)
        yield from (it for it in svc.jobs.get_many(some) if it.attempt.waiting and it.provider == provider)
    is_in_line = cause and cause.attempt.waiting and not cause.attempt.line and svc.home.may_send(cause.id)
    if cause and is_in_line and cause.id not in listed and next(ids, None) is None:
        yield cause


def _fill(
    svc: Services, state: slots.Slots | None, free: FreeSlots, jobs: Iterator[Job], wanted: int
) -> bool:
    """Admits up to `wanted` of the jobs. True if the slots ran out before that, since others took them."""
    for job in jobs:
        wanted -= _admit(svc, job, free, take_slot=state is not None)
        if not (wanted and free):
            break
    return wanted > 0 and not free


def _admit(svc: Services, job: Job, free: FreeSlots, *, take_slot: bool) -> bool:
    """Admits one job, and removes from `free` the slot that it uses and any that turn out to be taken."""
    while free:
        try:
            job, admitted = svc.jobs.try_change(
                job, submitting.admit, provider=job.provider, take_slot=take_slot, shard=free[0]
            )
        except slots.NoSlot:
            taken = free[0]
            free[:] = [it for it in free if it != taken]
            if taken is not None and not free:
                svc.shards.reconsider(slots.slots_key(job.provider))
            continue
        if admitted:
            del free[0]
            executions.start_soon(svc, job)
        return admitted
    return False


def _send_to_fallbacks(
    svc: Services, provider: str, lanes: list[str], pause: Trouble, *, is_sweep: bool
) -> None:
    """Moves to their fallbacks the jobs that have waited long enough for a paused provider.

    A job keeps the fallback that it was made with, so today's config only decides how many jobs are examined.
    """
    is_likely = any(it.fallback and it.provider == provider for it in svc.config.presets.values())
    if not (is_likely or is_sweep):
        return
    why = fallback.because_paused(provider, pause)
    rows = listing.oldest_first(svc.table, WORK, lanes, page_size=_FALLBACKS_PER_CALL)
    most_read = _READ_FOR_FALLBACKS_PER_SWEEP if is_likely and is_sweep else _FALLBACKS_PER_CALL
    jobs = _read(svc, islice(filter(svc.home.may_send, map(job_id_of, rows)), most_read))
    due = (it for it in jobs if it.provider == provider and unattended.has_waited_enough(it, svc.clock.now()))
    for job in islice(due, _FALLBACKS_PER_CALL):
        if moved := fallback.fall_back(svc, job, why, unattended.has_waited_enough):
            executions.start_soon(svc, moved)
            if moved.attempt.waiting and moved.provider != provider:
                dispatch(svc, moved.provider, moved)


def _fail_end_users_who_have_left(svc: Services, provider: str, lanes: list[str]) -> None:
    """Fails the jobs of end users that have waited too long in a paused line.

    It starts from those that passed the limit last, since other owners' older jobs stay in the line.
    """
    patience = svc.config.account(provider).busy_limit_seconds
    for lane in lanes:
        rows = svc.table.query_index(
            WORK, lane, up_to=svc.clock.now() - patience, newest_first=True, page_size=_READ_FOR_END_USERS
        )
        for job in _read(svc, islice(map(job_id_of, rows), _READ_FOR_END_USERS)):
            svc.jobs.change(job, submitting.stop_waiting, patience=patience)


def _read(svc: Services, job_ids: Iterator[str]) -> Iterator[Job]:
    for some in batched(job_ids, 100):
        yield from svc.jobs.get_many(some)
