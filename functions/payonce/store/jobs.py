"""Job items. Every change is one conditional write, with whatever it implies for slots, spending and ids."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec

from msgspec.structs import replace

from payonce.config.model import Config
from payonce.core import limits
from payonce.core.clock import Clock
from payonce.core.errors import Rejected, TransientError
from payonce.core.job import AWAITS_PICK, Job
from payonce.core.rules.due import due_work
from payonce.core.rules.watching import is_no_news
from payonce.homes.interfaces import NEW, ConditionFailed, Delete, Home, Is, Item, Key, Put, Write
from payonce.homes.retries import patiently
from payonce.homes.schema import (
    FORMAT,
    HOUSEKEEPING_LANE,
    INDEXES,
    TTL_ATTRIBUTE,
    UNFINISHED_LANE,
    WORK,
    waiting_lane,
)
from payonce.homes.telemetry import logger
from payonce.store import expired, migrations, provider_ids, records, slots, uploads, usage
from payonce.store.shards import Collided, Shards, index_key

P = ParamSpec("P")
Rule = Callable[Concatenate[Job, float, P], Job]

_TRIES_AT_COUNTERS = 24
_TRIES_AT_READING = 3  # A few tries are enough, since boto3 has already retried each for seconds.
_ATTRIBUTES = {"pk", "sk", "format", "version", "write_id", "job", TTL_ATTRIBUTE}
_ATTRIBUTES |= {name for index in INDEXES for name in (index.partition, index.sort)}


def job_key(job_id: str) -> Key:
    return Key(f"job#{job_id}", "job")


def job_id_of(row: Item) -> str:
    """Reads the job's id from a row of an index, which holds only keys."""
    return str(row["pk"]).removeprefix("job#")


def not_found() -> Rejected:
    return Rejected("job_not_found", "There is no such job.", status=404)


class JobStore:
    def __init__(
        self, home: Home, shards: Shards, config: Config, clock: Clock, nudge: Callable[[str], None] | None
    ) -> None:
        self._home = home
        self._table = home.table
        self._shards = shards
        self._config = config
        self._clock = clock
        self._nudge = nudge

    def get(self, job_id: str) -> Job | None:
        item = self._table.get(job_key(job_id))
        return self._job(item) if item else None

    def require(self, job_id: str) -> Job:
        if (job := self.get(job_id)) is None:
            raise not_found()
        return job

    def get_many(self, job_ids: Sequence[str]) -> list[Job]:
        return [self._job(item) for item in self._table.get_many([job_key(it) for it in job_ids])]

    def insert(self, job: Job) -> tuple[Job, bool]:
        """Stores a new job. Gives the job that is now under its id, and whether that is the one given."""
        return self._write(None, job)

    def change(self, job: Job, rule: Rule[P], *args: P.args, **kwargs: P.kwargs) -> Job:
        return self.try_change(job, rule, *args, **kwargs)[0]

    def try_change(self, job: Job, rule: Rule[P], *args: P.args, **kwargs: P.kwargs) -> tuple[Job, bool]:
        """Applies the rule until its write holds.

        Gives the job as it then stands, and whether this call changed it.
        """
        for _ in patiently():
            changed = rule(job, self._clock.now(), *args, **kwargs)
            if changed == job:
                break
            job, written = self._write(job, changed)
            if written:
                return job, True
        return job, False

    def write_together(self, *changes: tuple[Job | None, Job]) -> list[Job] | None:
        """Writes each job in place of the one that was read.

        If any has changed since, it writes none and gives None.
        """
        now = self._clock.now()
        try:
            written = self._transact(changes, now, secrets.token_hex(6))
        except ConditionFailed:
            return None
        for (before, _), job in zip(changes, written, strict=True):
            self._report(before, job, now)
        return written

    def reschedule(self, job_ids: Sequence[str]) -> bool:
        """Works out again, by today's config, when each job's next chore is due.

        It also takes off any time to live, and says whether any item changed. The jobs' own records are left
        as they are.
        """
        items = self._table.get_many([job_key(job_id) for job_id in job_ids])
        jobs = [self._job(item) for item in items]
        changed = provider_ids.remove_expiry(self._table, jobs)
        for item, job in zip(items, jobs, strict=True):
            wanted = self.item_for(job)
            schedule = {name: wanted.get(name) for name in (WORK.partition, WORK.sort, TTL_ATTRIBUTE)}
            if any(item.get(name) != value for name, value in schedule.items()):
                changed = True
                with suppress(ConditionFailed):  # Whoever wrote the job meanwhile has scheduled it.
                    self._table.write(
                        Put(Key.of(item), item | schedule, when=[Is("version", (job.version,))])
                    )
        return changed

    def delete(self, job: Job) -> None:
        """Deletes the job, which frees its key and its providers' ids, unless it has changed meanwhile."""
        with suppress(ConditionFailed):
            self._table.write(
                Delete(job_key(job.id), when=[Is("version", (job.version,))]),
                *provider_ids.deletes(self._table, job),
                *([] if job.erasure else [expired.marker(job)]),
            )

    def _write(self, before: Job | None, job: Job) -> tuple[Job, bool]:
        # `write_id` tells our own write from another's when the table's reply is lost.
        now, write_id = self._clock.now(), secrets.token_hex(6)
        try:
            (job,) = self._transact([(before, job)], now, write_id)
        except provider_ids.ProviderJobTaken as taken:
            holder = provider_ids.holder(self._table, job.provider, taken.provider_job_id)
            raise provider_ids.ProviderJobTaken(taken.provider_job_id, holder) from None
        except (ConditionFailed, TransientError) as error:
            stored = self._table.get(job_key(job.id))
            if stored is None or stored["write_id"] != write_id:
                if not isinstance(error, ConditionFailed):
                    raise
                if stored is None:
                    raise not_found() from None
                return self._job(stored), False
            job = self._job(stored)
        self._report(before, job, now)
        return job, True

    def _transact(self, changes: Sequence[tuple[Job | None, Job]], now: float, write_id: str) -> list[Job]:
        """Writes the jobs in one transaction with their slots, ids, uploads and spend.

        Each try prepares the writes again, since it may have to pick other shards of a counter. Preparing
        reads the counters, and a burst can have those reads throttled until the counter is sharded, so it is
        retried too.
        """
        for job in (job for before, job in changes if before is None):
            migrations.check_not_awaited(self._table, self._home.results, job.id)
        failed_reads = 0
        for number in patiently(_TRIES_AT_COUNTERS):
            try:
                jobs, writes = self._prepare(changes, now, write_id)
            except TransientError:
                if (failed_reads := failed_reads + 1) == _TRIES_AT_READING:
                    raise
                continue
            try:
                self._table.write(*writes)
                break
            except usage.OtherDayMoved:
                continue
            except (Collided, usage.CapReached) as refusal:
                with suppress(TransientError):
                    self._before_next_try(refusal, number + 1)
        return jobs

    def _before_next_try(self, refusal: Collided | usage.CapReached, in_a_row: int) -> None:
        """Shards a counter that is too busy. Raises CapReached unless a stale reading may have caused it."""
        if isinstance(refusal, Collided):
            self._shards.after_collision(refusal, in_a_row)
        elif not self._shards.reconsider(refusal.counter):
            raise refusal

    def _prepare(
        self, changes: Sequence[tuple[Job | None, Job]], now: float, write_id: str
    ) -> tuple[list[Job], list[Write]]:
        # Most changes are polls that found nothing new. They imply no other write, and the next poll would
        # make up for a lost one.
        news = [(before, job) for before, job in changes if before is None or not is_no_news(before, job)]
        held = [write for before, job in news for write in self._holdings(before, job, now)]
        files = [write for before, job in news for write in uploads.writes(before, job, self._shards)]
        room = limits.TRANSACTION_ITEMS - len(changes) - len(held) - len(files)
        counted = usage.writes(self._shards, news, self._config.caps, room)
        jobs: list[Job] = []
        puts: list[Write] = []
        for before, job in changes:
            written = replace(
                job,
                version=job.version + 1,
                updated_at=now,
                has_records=job.has_records or any(blob.key for blob in job.blobs),
                sharded=job.sharded or usage.is_sharded(self._shards, job),
            )
            unmoved = NEW if before is None else Is("version", (before.version,))
            item = self.item_for(written) | {"write_id": write_id}
            jobs.append(written)
            puts.append(Put(job_key(job.id), item, durable=bool(news), when=[unmoved]))
        return jobs, [*puts, *held, *counted, *files]

    def _holdings(self, before: Job | None, job: Job, now: float) -> Iterator[Write]:
        yield from provider_ids.writes(before, replace(job, updated_at=now))
        yield from slots.writes(self._shards, before, job, self._config.account(job.provider))

    def item_for(self, job: Job) -> dict[str, Any]:
        policy = self._config.policy(job.provider)
        owed = due_work(job, policy).values()
        lane, lane_at = None, None
        if owed:
            lane, lane_at = HOUSEKEEPING_LANE if job.terminal else UNFINISHED_LANE, min(owed)
        elif job.attempt.waiting:
            lane, lane_at = waiting_lane(job.provider, job.attempt.line), job.attempt.queued_at
        # Statuses that need a person are not sharded, since few jobs have them and each list counts them.
        status = job.status if job.needs_attention else index_key(job.status, job)
        status = AWAITS_PICK if job.awaits_pick else status
        return {
            **(job.foreign.attributes if job.foreign else {}),
            "format": FORMAT,
            "kind": "job",
            "version": job.version,
            "status": status,
            "owner": job.owner,
            "owner_status": f"{job.owner}#{status}",
            "caller_key": job.key,
            "created_at": job.created_at,
            "lane": lane and index_key(lane, job),
            "lane_at": lane_at,
            "job": records.encode(job),
        }

    def _report(self, before: Job | None, job: Job, now: float) -> None:
        if before is None or before.status != job.status:
            details = {"provider_job_id": job.provider_job_id, "code": job.error.code if job.error else None}
            logger.info(f"Job is {job.status}", job_id=job.id, attempt=job.attempt.number, extra=details)
        if self._nudge and self._newly_owed(before, job, now):
            self._nudge(job.id)

    def _newly_owed(self, before: Job | None, job: Job, now: float) -> bool:
        """Whether this change left something that should not wait for the next sweep."""
        if before is None:
            return job.attempt.waiting or job.chain is not None
        old, new = before.attempt, job.attempt
        if (old.slot and not new.slot) or (new.waiting and not old.waiting):
            return True
        policy = self._config.policy(job.provider)
        due = [chore for chore, at in due_work(job, policy).items() if at <= now]
        earlier = due_work(before, policy) if due else {}
        return any(now < earlier.get(chore, float("inf")) for chore in due)

    def _job(self, item: Item) -> Job:
        job = records.decode(item["job"], {name: it for name, it in item.items() if name not in _ATTRIBUTES})
        if (claim := job.attempt.claim) and claim.until is None and not self._home.claim_is_held(claim.token):
            # The claim has lapsed. If its holder wrote an outcome since this read, any write that we base on
            # the read will be refused.
            return job.with_attempt(claim=replace(claim, until=0))
        return job
