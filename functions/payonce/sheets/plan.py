"""What running a sheet would do. S3 and the command line both plan here, and a plan changes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from msgspec import structs

import payonce_wire as wire
from payonce.core import money
from payonce.core.batches import BatchRecord, Location, RecordedRow
from payonce.core.plans import Wanted
from payonce.core.request import IfOutdated, JobRequest, upload_id_for
from payonce.sheets import aliases, edits, files
from payonce.sheets.jobs import (
    RowJob,
    SheetPreset,
    refusal_problem,
    refuse_if_any,
    row_jobs,
    with_take_filled_in,
)
from payonce.sheets.lineage import with_lineage
from payonce.sheets.model import Row

Action = Literal["new", "existing", "replace", "retry", "redo", "keep", "undecided"]
_TO_PAY_AGAIN = ("retry", "redo")


class Books(Protocol):
    """The deployment's records as one owner sees them, through the API or from inside."""

    def plans(self, wanted: Sequence[Wanted]) -> wire.PlanList: ...

    def read_batch(self, batch_id: str) -> BatchRecord | None: ...


class Files(NamedTuple):
    """What is known of the files that the rows name, by the path in the cell."""

    hashes: Mapping[str, str]
    gone: Mapping[str, str]  # This says why a `job:` file can start no new job.
    sizes: Mapping[str, int] = {}


class Choices(NamedTuple):
    outdated: Literal["keep", "redo"] | None = None
    retry_failed: bool = False
    # If true, the unsent work of dropped rows is withdrawn even where no row replaces them.
    withdraw: bool = False


class PlannedRow(RowJob, frozen=True):
    plan: wire.Plan
    why: str | None  # This says why the row costs money, and is set only if it is new.
    own_key: str  # This differs from `key` if the row has its job by an alias.


class DroppedRow(NamedTuple):
    record: RecordedRow
    plan: wire.Plan
    is_replaced: bool
    is_shared: bool  # If another batch wants the row's job, dropping the row leaves that job alone.

    @property
    def would_be_bought(self) -> bool:
        return self.plan.state == "unsent" and not self.is_shared


@dataclass(frozen=True)
class RowsPlan:
    """What a run would do with its rows, which may be of several presets."""

    rows: list[PlannedRow]
    dropped: list[DroppedRow]
    room: wire.Amount | None
    choices: Choices

    def action(self, row: PlannedRow) -> Action:
        plan, choices = row.plan, self.choices
        if plan.state == "new":
            return "new"
        if plan.state == "failed" and choices.retry_failed:
            return "redo" if plan.outdated else "retry"
        if not plan.outdated or plan.state in ("failed", "canceled"):
            return "existing"
        if not (plan.must_choose or plan.kept):
            return "replace"
        if choices.outdated == "redo":
            return "redo"
        return "existing" if plan.kept else "keep" if choices.outdated else "undecided"

    def bill(self, row: PlannedRow) -> wire.Bill | None:
        """Returns what the run can pay for this row, less the steps that it shares with an earlier row."""
        return self._bills_of_sharing_rows.get(row.key) or self._whole_bill(row)

    def _whole_bill(self, row: PlannedRow) -> wire.Bill | None:
        return row.plan.to_pay_again if self.action(row) in _TO_PAY_AGAIN else row.plan.to_pay

    @cached_property
    def _bills_of_sharing_rows(self) -> dict[str, wire.Bill]:
        counted, bills = set[str](), {}
        for row in self.rows:
            if bill := self._whole_bill(row):
                if shared := [step for step in bill.steps if step.work in counted]:
                    bills[row.key] = _without(bill, shared)
                counted.update(step.work for step in bill.steps)
        return bills

    def request(self, row: PlannedRow) -> JobRequest | None:
        """Returns the request to send, or None if the row is recorded as wanted or is only retried."""
        action = self.action(row)
        if action in ("existing", "undecided", "retry") and row.plan.recorded:
            return None
        choices: dict[Action, IfOutdated] = {"keep": "keep", "redo": "redo"}
        pick_step = bill.pick_step if (bill := self.bill(row)) else None
        return structs.replace(row.request, if_outdated=choices.get(action), pick_step=pick_step)

    def having(self, *actions: Action) -> list[PlannedRow]:
        return [row for row in self.rows if self.action(row) in actions]

    @property
    def to_pay(self) -> list[PlannedRow]:
        return [row for row in self.rows if self.bill(row)]

    @property
    def bills(self) -> list[wire.Bill]:
        return list(filter(None, map(self.bill, self.rows)))

    @property
    def outdated(self) -> list[PlannedRow]:
        """Lists the outdated rows, leaving out those that a person kept earlier unless they are now to be
        redone.
        """
        rows = (row for row in self.rows if row.plan.outdated and row.plan.state != "canceled")
        return [row for row in rows if not row.plan.kept or self.action(row) == "redo"]

    @property
    def to_withdraw(self) -> list[DroppedRow]:
        return [it for it in self.dropped if it.would_be_bought and (it.is_replaced or self.choices.withdraw)]

    @property
    def staying(self) -> list[DroppedRow]:
        """Lists the dropped rows whose unsent work will still be bought, since nobody has withdrawn it."""
        going = {row.record.key for row in self.to_withdraw}
        return [row for row in self.dropped if row.would_be_bought and row.record.key not in going]

    def refuse_what_cannot_start(self) -> None:
        """Raises SheetError with each row that the deployment would refuse."""
        starting = self.having("new", "replace", "redo")
        refusals = ((row.row, row.plan.refusal) for row in starting)
        refuse_if_any(refusal_problem(row, it.code, it.message) for row, it in refusals if it)

    def beyond_the_caps(self) -> list[PlannedRow]:
        """Lists the rows to pay for, from the first that today's caps have no room for, since a run stops
        there.
        """
        if self.room is None:
            return []
        left = Counter(_counted(self.room))
        replaced = self.having("replace", "redo")
        for plan in (*(it.plan for it in self.to_withdraw), *(it.plan for it in replaced)):
            left.update(_counted(plan.holds) if plan.holds else {})
        rows = [(row, bill) for row in self.rows if (bill := self.bill(row)) and bill.reserves.jobs]
        for place, (_, bill) in enumerate(rows):
            left.subtract(_counted(bill.reserves))
            if any(left[counter] < 0 for counter in _counted(self.room)):
                return [row for row, _ in rows[place:]]
        return []


@dataclass(frozen=True)
class SheetPlan(RowsPlan):
    """The plan for one batch: a sheet with one preset."""

    batch_id: str
    _record: BatchRecord

    @property
    def to_release(self) -> list[str]:
        """Lists the ids of the jobs that this batch no longer wants."""
        staying = {row.record.key for row in self.staying}
        rows = (it for it in self.dropped if it.record.key not in staying)
        return [it.plan.job_id for it in rows if it.plan.job_id and self.batch_id in it.plan.batches]

    @property
    def record(self) -> BatchRecord:
        return structs.replace(self._record, dropped=edits.newest(row.record for row in self.staying))

    def withdrawing_nothing(self) -> "SheetPlan":
        """Returns the plan with no dropped row counted as replaced, except a chain that needs a pick.

        That chain must still leave the batch, or one pick would carry on both it and its replacement.
        """
        rows = [row._replace(is_replaced=row.is_replaced and row.plan.needs_pick) for row in self.dropped]
        return replace(self, dropped=rows)


def together(plans: Sequence[SheetPlan]) -> RowsPlan:
    """Queues each row with every preset before the next row, so that a cap leaves something to compare."""
    rows = sorted((row for plan in plans for row in plan.rows), key=lambda it: (it.row.number, it.row.take))
    return RowsPlan(rows, [row for plan in plans for row in plan.dropped], plans[0].room, plans[0].choices)


def plan_sheet(
    books: Books,
    where: Location,
    preset: SheetPreset,
    rows: Sequence[Row],
    named: Files,
    tags: Mapping[str, str],
    choices: Choices,
) -> SheetPlan:
    batch_id = where.batch_id(preset.name)
    stored = books.read_batch(batch_id) or BatchRecord(where.name, preset.name)
    jobs = row_jobs(preset.name, rows, named.hashes, tags, preset.revisions)
    jobs = [structs.replace(job, request=structs.replace(job.request, batch=batch_id)) for job in jobs]
    jobs = [with_take_filled_in(job, preset) for job in jobs]
    own_keys = [job.key for job in jobs]
    known = aliases.in_cells(rows) | stored.aliases
    jobs = list(aliases.applied(jobs, known))
    first = books.plans([_wanted(job, named) for job in jobs])
    plans = dict(enumerate(first.plans))

    def plan_again(changed: Mapping[int, RowJob]) -> dict[int, wire.Plan]:
        wanted = [_wanted(job, named) for job in changed.values()]
        return dict(zip(changed, books.plans(wanted).plans if wanted else [], strict=True))

    # The guess of a code page can change as a sheet is edited, and version 0.1 always took Windows-1252. So a
    # row also goes by its key in that reading, and keeps its job, which is outdated if the text now differs.
    western = aliases.western_keys(jobs, preset, named.hashes)
    western = {place: key for place, key in western.items() if plans[place].state == "new"}
    taken, western_aliases = {job.key for job in jobs}, {}
    earlier = {it: structs.replace(jobs[it], key=known.get(key, key)) for it, key in western.items()}
    for place, plan in plan_again(earlier).items():
        if plan.state == "new":
            western_aliases[western[place]] = jobs[place].key
        elif earlier[place].key not in taken:
            jobs[place], plans[place] = earlier[place], plan
            taken.add(jobs[place].key)

    # A row that only spells out a default gets a new key, and yet keeps the job that it had before.
    gone = edits.dropped(stored, jobs)
    new = [place for place, plan in plans.items() if gone and plan.state == "new"]
    twins = edits.twins({place: edits.record_of(jobs[place], preset, named.hashes) for place in new}, gone)
    as_twins = {it: structs.replace(jobs[it], key=twins[it].key) for it in twins if not plans[it].refusal}
    for place, plan in plan_again(as_twins).items():
        if not plan.outdated and plan.state in ("unsent", "under_way", "done", "failed"):
            jobs[place], plans[place] = as_twins[place], plan

    if preset.depends_on:  # Which steps a chain would reuse depends on the labels that the other rows hold.
        labels = {jobs[place].key: plan.lineage for place, plan in plans.items()}
        jobs = with_lineage(jobs, named.hashes, preset.params, preset.depends_on, labels)
        plans |= plan_again(
            {it: jobs[it] for it, plan in plans.items() if plan.state == "new" or plan.outdated}
        )

    gone = edits.dropped(stored, jobs)
    records = tuple(edits.record_of(job, preset, named.hashes) for job in jobs)
    new_records = {place: records[place] for place, plan in plans.items() if plan.state == "new"}
    reasons = edits.reasons(new_records, gone, rows)
    refuse_if_any(files.problems([jobs[place].row for place in reasons], named.gone))
    in_use = {own: job.key for own, job in zip(own_keys, jobs, strict=True) if own != job.key}
    kept = dict(edits.newest((stored.aliases | western_aliases | in_use).items()))
    return SheetPlan(
        [
            PlannedRow(job.row, job.key, job.request, plans[place], reasons.get(place), own_keys[place])
            for place, job in enumerate(jobs)
        ],
        list(_dropped_rows(books, batch_id, stored, gone, records)),
        first.room,
        choices,
        batch_id,
        BatchRecord(where.name, preset.name, records, (), kept, stored.version, where.sheet_id),
    )


def _dropped_rows(
    books: Books, batch_id: str, stored: BatchRecord, gone: Sequence[RecordedRow], rows: Iterable[RecordedRow]
) -> Iterator[DroppedRow]:
    marks, reported = {mark for row in rows for mark in row.marks}, {row.key for row in stored.dropped}
    plans = books.plans([Wanted(row.key) for row in gone]).plans if gone else []
    for row, plan in zip(gone, plans, strict=True):
        if plan.state != "new" and (row.key not in reported or batch_id in plan.batches):
            yield DroppedRow(row, plan, not marks.isdisjoint(row.marks), bool(set(plan.batches) - {batch_id}))


def _wanted(job: RowJob, named: Files) -> Wanted:
    paths = (path for path in files.paths_of(job.row) if path in named.sizes)
    return Wanted(
        job.key, job.request, sizes={upload_id_for(named.hashes[it]): named.sizes[it] for it in paths}
    )


def _without(bill: wire.Bill, shared: Sequence[wire.BilledStep]) -> wire.Bill:
    """Takes shared steps off the bill's price.

    What the bill reserves stays the same, since each chain reserves a shared step until that step has its
    job.
    """
    own = [step.price for step in bill.steps if step not in shared]
    price = structs.replace(
        bill.price,
        estimate_usd=money.total(it.estimate_usd for it in own),
        most_usd=money.total(it.most_usd for it in own),
        reused_steps=(*bill.price.reused_steps, *(step.name for step in shared)),
    )
    return structs.replace(bill, price=price, jobs=len(own))


def _counted(amount: wire.Amount) -> dict[str, int]:
    both = {"jobs": amount.jobs, "micros": None if amount.usd is None else money.to_micros(amount.usd)}
    return {counter: it for counter, it in both.items() if it is not None}
