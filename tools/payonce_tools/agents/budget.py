"""What --max-usd counts: a file with an entry for each job, written before the job is asked for.

A lock on the file makes checking and starting one step, among calls and among servers on this machine. Each
job also bears its entry as tags, from which a lost file is made again.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from payonce.core import money
from payonce_client import Client, Job, PayonceError, Plan, Refused, SubmittedJob, whole_files

NAME_TAG, _HELD_TAG = "mcp", "mcp_held_usd"
_LOCK_SECONDS = 30
_LATE_COST_SECONDS = 3600  # A provider that states a cost does so within this time of the job's end.


class _BudgetEntry(msgspec.Struct, omit_defaults=True):
    key: str
    micros: int  # Until the job has ended, this is the most that it can cost.
    estimate_micros: int
    created_at: str | None = None  # This is None until the job is known to exist.
    settled: bool = False


class AgentBudget:
    def __init__(self, client: Client, name: str, limit_micros: int, path: Path) -> None:
        self._client, self._name, self._limit, self._path = client, name, limit_micros, path
        self._recovered = False

    def state(self) -> dict[str, str]:
        with self._entries() as entries:
            used = self._used(entries)
        amounts = {"max_usd": self._limit, "used_usd": used, "left_usd": max(self._limit - used, 0)}
        return {name: money.to_usd(it) for name, it in amounts.items()}

    def spend(self, key: str, plan: Plan, submit: Callable[[dict[str, str]], SubmittedJob]) -> SubmittedJob:
        """Calls `submit` with tags for the job, if the budget has room for the most that it can cost.

        A key that already has its job needs no room, since it was counted when that job was made.
        """
        if plan.state != "new":
            return submit({})
        if plan.refusal:
            raise PayonceError(plan.refusal.code, plan.refusal.message)
        assert plan.to_pay
        estimate = plan.to_pay.price
        if estimate.most_usd is None or estimate.estimate_usd is None:
            raise PayonceError(
                "unknown_cost",
                "Its price is unknown, so it may be over the budget. Nothing was paid. "
                "A person can give the preset an estimate_usd in payonce.toml.",
            )
        with self._entries() as entries:
            used = self._used(entries)
            if self._client.lookup([key]):  # A call that held the lock before this one has made the job.
                return submit({})
            # An earlier call may have got no answer. Its request may still arrive, so it stays counted.
            in_doubt = next((it for it in entries if it.key == key and it.created_at is None), None)
            entry = in_doubt or _BudgetEntry(key, 0, money.to_micros(estimate.estimate_usd))
            most = max(entry.micros, money.to_micros(estimate.most_usd))
            if most > (left := self._limit - used + entry.micros):
                raise PayonceError(
                    "over_budget",
                    f"This could cost ${money.to_usd(most)}, and ${money.to_usd(max(left, 0))} is left of "
                    f"the ${money.to_usd(self._limit)} budget. Nothing was paid. Only a person can raise it.",
                )
            entry.micros = most
            if not in_doubt:
                entries.append(entry)
            self._write(entries)
            try:
                job = submit({_HELD_TAG: money.to_usd(most)})
            except Refused:
                # The client repeats a request by itself, and an earlier try may have made the job.
                if not (in_doubt or self._client.lookup([key])):
                    entries.remove(entry)
                raise
            entry.created_at = job.created_at
            return job

    def _recover(self, entries: list[_BudgetEntry]) -> None:
        """Counts the jobs of this budget's name that the file lacks, such as another machine's."""
        known = {(it.key, it.created_at) for it in entries}
        for job in self._client.list(owner=self._client.me().owner, tags={NAME_TAG: self._name}):
            held = money.amount(job.tags.get(_HELD_TAG, ""))
            is_new = known.isdisjoint({(job.key, job.created_at), (job.key, None)})
            # A step has its chain's tags, and must not count twice.
            if is_new and held is not None and not job.is_step:
                estimate = money.to_micros(job.estimate_usd or held)
                entries.append(_BudgetEntry(job.key, money.to_micros(held), estimate, job.created_at))
        self._recovered = True

    def _used(self, entries: list[_BudgetEntry]) -> int:
        if not (self._recovered and self._path.exists()):
            self._recover(entries)
        unsettled = [it for it in entries if not it.settled]
        jobs = self._client.lookup(it.key for it in unsettled)
        for entry in unsettled:
            if (job := jobs.get(entry.key)) and entry.created_at in (None, job.created_at):
                entry.created_at = job.created_at
                _count(entry, job)
            elif entry.created_at:  # The job's record has expired.
                entry.settled = True
        return sum(it.micros for it in entries)

    @contextmanager
    def _entries(self) -> Iterator[list[_BudgetEntry]]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock = FileLock(self._path.with_suffix(".lock")).acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise PayonceError("busy", "Other calls are using the budget. Call again.") from None
        with lock:
            stored = self._path.read_bytes() if self._path.exists() else None
            try:
                entries = msgspec.json.decode(b"[]" if stored is None else stored, type=list[_BudgetEntry])
            except msgspec.DecodeError:
                message = f"{self._path} is damaged. If a person deletes it, it is made again from the jobs."
                raise PayonceError("damaged_budget", message) from None
            try:
                yield entries
            finally:
                if msgspec.json.encode(entries) != stored:
                    self._write(entries)

    def _write(self, entries: list[_BudgetEntry]) -> None:
        whole_files.write(self._path, msgspec.json.encode(entries), mode=0o600)


def _count(entry: _BudgetEntry, job: Job) -> None:
    """Brings an entry up to date with what its job has cost."""
    assert job.spend
    so_far = money.to_micros(job.spend.stated_usd) + money.to_micros(job.spend.estimated_usd)
    if not job.terminal or job.spend.unknown:
        entry.micros = max(entry.micros, so_far)
    elif job.total_cost_usd is not None:
        entry.micros = so_far
    else:  # A provider's quote may be above the list price that `spend` counts.
        entry.micros = max(entry.estimate_micros, so_far) if so_far else 0
    # An entry is not settled at once, since a cost may be stated late and a person may retry the job.
    since = time.time() - datetime.fromisoformat(job.updated_at).timestamp()
    entry.settled = job.terminal and since > _LATE_COST_SECONDS
