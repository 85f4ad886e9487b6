"""Finds the jobs that are recorded and not yet sent, and says what they would cost."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import NamedTuple

import payonce_wire as wire
from payonce.core.wording import counted
from payonce_client import Job
from payonce_tools.connection.api import CommandClient
from payonce_tools.terminal import cost

_GROUPS_SHOWN = 8
# Only this many jobs are examined, so that a preview stays quick beside a busy app of the same owner.
_MOST_EXAMINED = 2000


class Group(NamedTuple):
    batch: str | None  # This is None for jobs that no batch wants.
    name: str | None
    plans: list[wire.Plan]

    @property
    def command(self) -> str:
        return f"payonce withdraw {self.batch or ''}".rstrip()

    @property
    def estimate_usd(self) -> str | None:
        return cost.total(cost.prices(plan.to_pay for plan in self.plans))

    def __str__(self) -> str:
        price = cost.amount(plan.to_pay for plan in self.plans)
        whose = f"of {self.name or self.batch}" if self.batch else "that no sheet holds"
        return f"{counted(len(self.plans), 'job')} {whose}, at {price}. To take them back: {self.command}"


def grouped(plans: Iterable[wire.Plan], names: Mapping[str, str]) -> list[Group]:
    """Groups unsent jobs by their first batch, so that each counts once.

    `names` gives the batches' names by id.
    """
    groups: dict[str | None, list[wire.Plan]] = {}
    for plan in plans:
        if plan.state == "unsent" and plan.to_pay:
            groups.setdefault(next(iter(plan.batches), None), []).append(plan)
    return [Group(batch, names.get(batch or ""), own) for batch, own in groups.items()]


def lines(groups: Sequence[Group]) -> Iterator[str]:
    yield from (f"  {group}" for group in groups[:_GROUPS_SHOWN])
    if rest := groups[_GROUPS_SHOWN:]:
        yield f"  And {counted(sum(len(it.plans) for it in rest), 'job')} of other sheets."


def besides(client: CommandClient, batch_ids: Set[str], job_ids: Collection[str | None]) -> list[Group]:
    """Returns the caller's unsent jobs outside these batches, which a renamed sheet may have left behind."""
    jobs = islice((job for job in candidates(client) if job.id not in job_ids), _MOST_EXAMINED)
    plans = [plan for plan in client.plans_of(jobs) if batch_ids.isdisjoint(plan.batches)]
    return grouped(plans, {batch.id: batch.label for batch in client.batches()} if plans else {})


def candidates(client: CommandClient) -> Iterator[Job]:
    """Yields the caller's jobs that may have unsent work. A chain is listed without its steps."""
    owner, chains = client.me().owner, set()
    for status in ("running", "gave_up", "unconfirmed"):
        for job in islice(client.list(owner=owner, status=status), 10 * _MOST_EXAMINED):
            if job.steps:
                chains.add(job.id)
                yield job
    yield from (job for job in client.list(owner=owner, status="queued") if chains.isdisjoint(job.step_of))
