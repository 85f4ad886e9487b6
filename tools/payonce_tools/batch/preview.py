"""What a batch says before it pays."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from payonce.core.presets import as_text
from payonce.core.wording import counted, row_numbers
from payonce.sheets.identity import is_repeat
from payonce.sheets.plan import DroppedRow, PlannedRow, RowsPlan
from payonce_client import Job
from payonce_tools.batch.plan import LocalPlan
from payonce_tools.connection import unsent
from payonce_tools.terminal import cost, outdated, output

_ROWS_BEFORE_PAYING = 30
_ROWS_NAMED = 3
_WAITING = "waiting for a pick"
_KINDS = (
    *("new", "to retry", "to redo", "to replace", "outdated"),
    *("unsent", _WAITING, "under way", "done", "failed", "canceled", "erased"),
)


def print_plan(
    plan: LocalPlan, jobs: Mapping[str, Job], where: str, others: Sequence[unsent.Group], *, every_row: bool
) -> None:
    batch = plan.batch
    due = [row for row in batch.rows if batch.bill(row) or batch.action(row) == "undecided"]
    if rows := batch.rows if every_row else due[:_ROWS_BEFORE_PAYING]:
        _print_rows(plan, rows, jobs)
        if left_out := len(batch.rows) - len(rows):
            output.say(f"And {counted(left_out, f'other {_unit(plan)}')}; --dry-run lists them all.", "dim")
        output.say()
    for note in plan.sheet.notes:
        output.say(note, "dim")
    for caution in cautions(plan, others):
        output.say(caution, "yellow")
    if source := cost.provenance(plan.costs):
        output.note(source, "dim")
    for name, part in plan.parts.items() if plan.compares else ():
        output.say(f"{name}: {_kinds(part.batch)}. {cost.sentence(plan.costs_of(name))}")
    output.say(summary(plan), "bold")
    if due:
        output.say(f"It pays {_providers(plan)} {where}.")


def summary(plan: LocalPlan) -> str:
    batch = plan.batch
    rows = max(len(part.sheet.rows) for part in plan.parts.values())
    what = counted(rows, "row") + f" with {len(plan.parts):,} presets" * plan.compares
    if len(batch.rows) > rows * len(plan.parts):
        what += f", {plan.takes:,} takes of each"
    dropped = f" {len(batch.dropped):,} dropped." if batch.dropped else ""
    steps = ""
    if (counts := step_counts(plan)) and batch.to_pay:
        steps = f" {counted(counts['to_pay'], 'step')} to pay for at {_providers(plan)}"
        steps += f", and {counts['reused']:,} reused."
    return f"{what}: {_kinds(batch)}.{dropped}{steps} {cost.sentence(plan.costs)}"


def step_counts(plan: LocalPlan) -> dict[str, int] | None:
    """Counts the steps to pay for and the steps that are reused, since they are done or under way already."""
    reused = sum(len(price.reused_steps) for price in plan.costs)
    has_steps = any(part.preset.steps for part in plan.parts.values())
    return {"to_pay": sum(it.jobs for it in plan.batch.bills), "reused": reused} if has_steps else None


def cautions(plan: LocalPlan, others: Sequence[unsent.Group]) -> Iterator[str]:
    """Yields the reasons why there may be more, or less, to pay for than the user expects."""
    batch = plan.batch
    if repeats := [row.row.number for row in batch.having("new") if is_repeat(row.key)]:
        numbers = row_numbers(repeats, _ROWS_NAMED)
        yield f"Repeats of another row: {numbers}. Each is paid for as a job of its own."
    if plan.rekeyed:
        yield _rekeyed(plan)
    yield from _outdated(batch)
    if batch.to_withdraw:
        yield f"To be withdrawn, unpaid: {dropped_work(batch.to_withdraw)}."
    if batch.staying:
        yield f"Still to be paid for: {dropped_work(batch.staying)}. --withdraw takes that back."
    if others:
        yield "You have other jobs that are not sent yet, and that are not in this price:"
        yield from unsent.lines(others)
    yield from cost.after_picks(batch.bills)
    if beyond := batch.beyond_the_caps():
        left_out = {row.key for row in beyond}
        fitting = [row for row in batch.to_pay if row.key not in left_out]
        price = cost.total(cost.prices(map(batch.bill, fitting)))
        yield (
            f"Today's caps have room for {len(fitting):,} of the {counted(len(batch.to_pay), _unit(plan))}"
            f" to pay for{f', at ${price}' if price and fitting else ''}. The rest are not started."
        )


def dropped_work(rows: Sequence[DroppedRow]) -> str:
    amount = cost.amount(row.plan.to_pay for row in rows)
    amount += " before any pick" * any(row.plan.needs_pick for row in rows)
    return f"the unsent work of {counted(len(rows), 'dropped row')}, at {amount}"


def redo_price(rows: Sequence[PlannedRow]) -> str:
    return cost.sentence(cost.prices(row.plan.to_pay_again for row in rows))


def question(plan: LocalPlan) -> str:
    usd, rows = cost.total(plan.costs), plan.batch.to_pay
    about = ", at an unknown cost," if usd is None else f", about ${usd},"
    if usd and (worst := cost.most(plan.costs)) != usd:
        about += f" or {f'up to ${worst}' if worst else 'more'} with fallbacks and resubmits,"
    what = counted(len(rows), "job")
    if steps := step_counts(plan):
        what = (
            f"{counted(steps['to_pay'], 'step')} of {counted(len(rows), 'job' if plan.compares else 'chain')}"
        )
        what += f" ({steps['reused']:,} reused)" if steps["reused"] else ""
    warning = f"{_rekeyed(plan)} " if plan.rekeyed else ""
    return f"{warning}Pay for {what}{about} at {_providers(plan)}?"


def why(batch: RowsPlan, row: PlannedRow) -> str | None:
    """Says why the row costs money, or would if it were redone."""
    if row.plan.changes and batch.action(row) != "existing":
        return "changed " + ", ".join(dict.fromkeys(change.field for change in row.plan.changes))
    reasons = {"retry": "failed", "existing": "not sent yet" if row.plan.to_pay else None}
    return row.why or reasons.get(batch.action(row))


def _print_rows(plan: LocalPlan, rows: Sequence[PlannedRow], jobs: Mapping[str, Job]) -> None:
    batch = plan.batch
    given = {name for row in batch.rows for name in row.row.values}
    given |= {name for row in rows for name in plan.defaults_of(row)}
    params = [name for name in plan.params if name in given]
    # A column is shown only if it tells the rows apart.
    is_shown = {
        "row": True,
        "job": True,
        "preset": plan.compares,
        "why": any(why(batch, row) not in (None, "new row") for row in rows),
        "key": any(row.row.key for row in batch.rows),
        "take": plan.takes > 1,
        "estimate": len({price.estimate_usd for price in plan.costs}) > 1,
        "reuses": any(price.reused_steps for price in plan.costs),
    }
    headers = [header for header, shown in is_shown.items() if shown]
    lines = (
        [*map(_facts(batch, row, jobs).get, headers), *map(_values(plan, row).get, params)] for row in rows
    )
    output.print_table([*headers, *params], lines, whole=(0, 1))


def _facts(batch: RowsPlan, row: PlannedRow, jobs: Mapping[str, Job]) -> dict[str, object]:
    action, bill = batch.action(row), batch.bill(row)
    state = {"undecided": "outdated", "keep": "kept"}.get(action, action)
    if action == "existing" and row.key in jobs:
        state = _kind(batch, row) if row.plan.state == "unsent" else jobs[row.key].status
    return {
        "row": row.row.number,
        "job": state,
        "preset": row.preset,
        "why": why(batch, row),
        "key": row.row.key,
        "take": row.row.take,
        "estimate": bill and cost.amount([bill], unknown="unknown"),
        "reuses": bill and ", ".join(dict.fromkeys(bill.price.reused_steps)),
    }


def _values(plan: LocalPlan, row: PlannedRow) -> dict[str, str]:
    values = {name: as_text(value) for name, value in row.row.values.items()}
    # An existing job keeps the defaults that it was made with.
    if plan.batch.action(row) in ("new", "replace", "redo"):
        values |= {name: f"{as_text(value)} (default)" for name, value in plan.defaults_of(row).items()}
    return values


def _outdated(batch: RowsPlan) -> Iterator[str]:
    if not (rows := batch.outdated):
        return
    numbers = row_numbers([row.row.number for row in rows], _ROWS_NAMED)
    yield f"Outdated, since something else would be sent now: {numbers}."
    yield from (f"  {line}" for line in outdated.changes(row.plan for row in rows))
    if undecided := batch.having("undecided"):
        yield f"  --keep accepts {len(undecided):,} of them, and --redo pays again. {redo_price(undecided)}"
    if failed := [row for row in rows if row.plan.state == "failed" and batch.action(row) == "existing"]:
        yield f"  --retry-failed redoes the {len(failed):,} that failed. {redo_price(failed)}"
    if waiting := [row for row in batch.having("redo") if row.plan.waits_for]:
        yield f"  {len(waiting):,} may be at the provider, and each is redone only once it has ended."


def _kinds(batch: RowsPlan) -> str:
    kinds = Counter(_kind(batch, row) for row in batch.rows)
    return ", ".join(f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind] or kind == "new")


def _kind(batch: RowsPlan, row: PlannedRow) -> str:
    action = batch.action(row)
    kinds = {"retry": "to retry", "redo": "to redo", "replace": "to replace", "undecided": "outdated"}
    is_waiting = row.plan.needs_pick and row.plan.state == "unsent" and not row.plan.to_pay
    return kinds.get(action, _WAITING if is_waiting else row.plan.state.replace("_", " "))


def _rekeyed(plan: LocalPlan) -> str:
    return (
        f"Paid for before, and new only because the `key` column was added, removed or renamed: "
        f"{counted(plan.rekeyed, 'row')}. Undo that to keep their jobs."
    )


def _unit(plan: LocalPlan) -> str:
    """Names what is counted. With several presets or takes, a row is more than one job."""
    return "job" if plan.compares or plan.takes > 1 else "row"


def _providers(plan: LocalPlan) -> str:
    return " and ".join(plan.providers)
