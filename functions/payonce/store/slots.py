"""A provider's slots: a set of job ids, changed in the same transaction as the job itself.

A set that large or that busy would be a hot item. So past 100 slots it takes no more, and shards count them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from payonce.config.model import Account
from payonce.core import shares
from payonce.core.job import Job
from payonce.homes.interfaces import AtMost, Condition, FewerThan, Is, Item, Key, Table, Update, Write
from payonce.store.shards import GUARDED_SECONDS, MARK, Shards, any_order, shard_key, summed


class NoSlot(Exception):
    pass


UNKNOWN = "unknown"  # the cause of a pause that `pause_after_unknown` made
MOST_IN_THE_SET = 100
_HELD = "held"
_FIRST_TRIAL_SECONDS = 300
_LAST_TRIAL_SECONDS = 2 * 3600
_NO_UNKNOWNS = dict.fromkeys(("unknowns", "unknown_at", "trials", "trial"))


class Slots(NamedTuple):
    holders: set[str]
    paused: str | None  # the provider's reason
    pause_cause: str | None
    sharded: bool
    unknowns: int
    # Of a pause for unknown outcomes: when one job may go all the same, how many have, and the last.
    trial_at: float | None = None
    trials: int | None = None
    trial: str | None = None


def slots_key(provider: str) -> Key:
    return Key(f"provider#{provider}", "slots")


def read(table: Table, provider: str, account: Account | None = None) -> Slots:
    item = table.get(slots_key(provider)) or {}
    unknowns, pause_after = item.get("unknowns", 0), account.pause_after_unknown if account else None
    holders = item.get("holders", set())
    seen = Slots(holders, item.get("paused"), item.get("pause_cause"), MARK in item, unknowns)
    if "paused" in item or not pause_after or unknowns < pause_after:
        return seen
    wait = min(_FIRST_TRIAL_SECONDS * 2 ** min(item.get("trials", 0), 10), _LAST_TRIAL_SECONDS)
    return seen._replace(
        paused=f"unknown_outcomes: The last {unknowns} submits got no clear answer.",
        pause_cause=UNKNOWN,
        trial_at=item["unknown_at"] + wait,
        trials=item.get("trials"),
        trial=item.get("trial"),
    )


def in_use(shards: Shards, provider: str, seen: Slots) -> int:
    counted = shards.read(slots_key(provider), 0).shards if seen.sharded else []
    return len(seen.holders) + summed(counted).get(_HELD, 0)


def free_shards(shards: Shards, provider: str, limit: int, max_age: float) -> dict[int, int]:
    """Those that had room when they were read, with how much, in any order."""
    ceilings, held = _ceilings(shards, provider, limit, max_age)
    return {it: ceilings[it] - held[it] for it in any_order() if held[it] < ceilings[it]}


def forget_unknowns(table: Table, provider: str) -> None:
    """A job was accepted. Outside its transaction, which would otherwise write this item for every job."""
    if read(table, provider).unknowns:
        table.write(Update(slots_key(provider), set=_NO_UNKNOWNS))


def unpause(table: Table, provider: str) -> None:
    table.write(Update(slots_key(provider), set={"paused": None, "pause_cause": None, **_NO_UNKNOWNS}))


def begin_trial(table: Table, provider: str, seen: Slots, job_id: str, now: float) -> None:
    """Raises ConditionFailed if another has begun since."""
    fields, unchanged = {"trial": job_id, "unknown_at": int(now)}, Is("trials", (seen.trials,))
    table.write(Update(slots_key(provider), set=fields, add={"trials": 1}, when=[unchanged]))


def writes(shards: Shards, before: Job | None, job: Job, account: Account, now: float) -> Iterator[Write]:
    if job.attempt.slot and not (before and before.attempt.slot):
        yield _take(shards, job, account.slots or 0)
    elif before and before.attempt.slot and not job.attempt.slot:
        key, shard, pause = slots_key(before.provider), before.attempt.slot_shard, _pause(before, job)
        if shard is not None:
            yield Update(shard_key(key, shard), add={_HELD: -1})
        # Together, so that the freed slot cannot go to the next job just to fail it too.
        if shard is None or pause:
            yield Update(key, set=pause, exclude={"holders": job.id})
    elif before and account.pause_after_unknown and _is_in_doubt(job) and not _is_in_doubt(before):
        yield Update(slots_key(job.provider), set={"unknown_at": int(now)}, add={"unknowns": 1})


def _take(shards: Shards, job: Job, limit: int) -> Write:
    key = slots_key(job.provider)
    if (shard := job.attempt.slot_shard) is None:
        room: list[Condition] = [Is("paused", (None,)), Is(MARK, (None,)), FewerThan("holders", limit)]
        return Update(key, include={"holders": job.id}, when=room, refusal=NoSlot())
    if (ceiling := _ceilings(shards, job.provider, limit, GUARDED_SECONDS)[0][shard]) < 1:
        raise NoSlot  # a condition holds for a counter that is not there yet
    return Update(shard_key(key, shard), add={_HELD: 1}, when=[AtMost(_HELD, ceiling - 1)], refusal=NoSlot())


def _ceilings(shards: Shards, provider: str, limit: int, max_age: float) -> tuple[list[int], list[int]]:
    reading = shards.read(slots_key(provider), max_age)
    held = [it.get(_HELD, 0) for it in reading.shards]
    return shares.ceilings(held, limit - len(reading.own.get("holders", ()))), held


def _pause(before: Job, job: Job) -> Item:
    if job.attempt.number == before.attempt.number:
        error, cause = job.error if job.attempt.pauses_provider else None, job.attempt.pause_cause
    else:  # it fell back, or was resubmitted
        cause = job.attempts[-1].pause_cause
        error = job.attempts[-1].error if cause else None
    return {"paused": f"{error.code}: {error.message}", "pause_cause": cause} if error else {}


def _is_in_doubt(job: Job) -> bool:
    return job.attempt.sent is not None and job.attempt.sent.doubt is not None
