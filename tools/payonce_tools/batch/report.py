"""What a batch says about its plan and its run, for people or as JSON."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from payonce.core.presets import as_text
from payonce.sheets.identity import is_repeat
from payonce.sheets.jobs import RowJob
from payonce_client import Provider
from payonce_tools.batch.collect import Result
from payonce_tools.batch.plan import Plan
from payonce_tools.batch.run import Run
from payonce_tools.cli import cost, output, spend_text
from payonce_tools.cli.spend_text import counted

_ROWS_BEFORE_PAYING = 30
_ERRORS_SHOWN = 10
_ORDER = ("succeeded", "failed", "canceled", "gave_up", "unconfirmed", "running", "submitting", "queued")
_ROWS_NAMED = 3
_REMEDIES = {"gave_up": "resume", "unconfirmed": "resolve"}


def print_plan(plan: Plan, *, every_row: bool) -> None:
    rows = plan.rows if every_row else plan.to_pay[:_ROWS_BEFORE_PAYING]
    given = {name for row in plan.rows for name in row.row.values}
    names = [name for name, param in plan.params.items() if name in given or param.default is not None]
    takes = plan.takes > 1
    reuses = any(it.reused_steps for it in plan.costs)
    keyed = any(row.row.key for row in plan.rows)

    prices = {
        key: f"${it.estimate_usd}" if it.estimate_usd else "unknown" for key, it in plan.estimates.items()
    }
    priced = len(set(prices.values())) > 1  # or the total says it all

    def cells(row: RowJob) -> list[object]:
        action = plan.action(row)
        state = plan.existing[row.key].status if action == "existing" else action
        values = {name: as_text(it) for name, it in row.row.values.items()}
        if action == "new":  # a job that exists was given the defaults of its own day
            values |= {name: f"{as_text(it)} (default)" for name, it in plan.defaults_of(row).items()}
        reused = ", ".join(plan.estimates.get(row.key, cost.FREE).reused_steps) or None
        about = [*[row.row.key] * keyed, *[row.row.take] * takes, *[prices.get(row.key)] * priced]
        return [row.row.number, state, *about, *[reused] * reuses, *map(values.get, names)]

    if rows:
        headers = ["row", "job", *["key"] * keyed, *["take"] * takes, *["estimate"] * priced]
        headers += [*["reuses"] * reuses, *names]
        output.print_table(headers, map(cells, rows), whole=(0, 1))
        if left_out := len(plan.rows) - len(rows):
            output.say(f"And {counted(left_out, 'other row')}; --dry-run lists them all.", "dim")
        output.say()
    for note in plan.sheet.notes:
        output.say(note, "dim")
    for caution in cautions(plan):
        output.say(caution, "yellow")
    if source := cost.provenance(plan.costs):
        output.note(source, "dim")
    output.say(summary(plan), "bold")


def print_outcome(run: Run, providers: Sequence[Provider], results_path: Path | None) -> None:
    troubled = [
        row
        for row in run.plan.rows
        if row.key in run.troubles or (run.status(row) in ("failed", "succeeded") and run.error(row))
    ]
    for row in troubled[:_ERRORS_SHOWN]:
        if row.key in run.jobs:  # or it is the row that the run stopped at, which is said below
            output.note(f"{_place(row)}: {run.error(row)}", "red")
    if len(troubled) > _ERRORS_SHOWN:
        output.note(f"And {len(troubled) - _ERRORS_SHOWN:,} more.", "red")
    output.say(f"Started {counted(run.started, 'job')}. Now: {tally(run)}.", "bold")
    if spent := [job.spend for job in run.jobs.values() if job.spend]:
        so_far = " so far" if any(job.steps and not job.terminal for job in run.jobs.values()) else ""
        output.say(f"Cost of these jobs{so_far}: {spend_text.phrase(spend_text.total(spent))}.")
    if results_path:
        output.say(f"Results: {results_path}")
    for blocker in blockers(run, providers):
        output.note(blocker, "yellow")
    if run.statuses()["failed"]:
        output.note("To pay for another attempt at the failed rows, add --retry-failed.")
    if any(job.active for job in run.jobs.values()):
        flags = "--wait and without --retry-failed" if run.plan.retry_failed else "--wait"
        output.note(f"The jobs go on without this command. For their results, run it again with {flags}.")


def row_result(run: Run, row: RowJob, results: Mapping[str, Result]) -> dict[str, str | None]:
    job, result = run.jobs.get(row.key), results.get(row.key, Result([], ""))
    return {
        "status": run.status(row),
        "job_id": job.id if job else None,
        "cost_usd": (job.total_cost_usd if job.spend else job.cost_usd) if job else None,
        "files": "\n".join(result.files),
        "output": result.output,
        "error": run.error(row),
    }


def as_json(run: Run, results: Mapping[str, Result], results_path: Path | None) -> dict[str, Any]:
    """A dry run is a run that started nothing."""
    plan, stop = run.plan, run.stopped_by

    def row_json(row: RowJob) -> dict[str, Any]:
        given: dict[str, Any] = {"row": row.row.number, "key": row.row.key, "values": row.row.values}
        given |= {"take": row.row.take, "defaults": plan.defaults_of(row)}
        outcome = {name: it for name, it in row_result(run, row, results).items() if name != "output"}
        files = results[row.key].files if row.key in results else []
        estimate = plan.estimates.get(row.key, cost.FREE).estimate_usd
        return {**given, "action": plan.action(row), "estimate_usd": estimate, **outcome, "files": files}

    return {
        "file": str(plan.path),
        "preset": plan.preset.name,
        "notes": [*plan.sheet.notes, *cautions(plan)],
        "counts": {"rows": len(plan.rows), **{it: plan.count(it) for it in ("new", "retry", "existing")}},
        "estimate_usd": plan.estimate_usd,
        "providers": plan.preset.providers,
        "steps": {"to_pay": plan.steps_to_pay, "reused": plan.steps_reused} if plan.preset.steps else None,
        "started": run.started,
        "statuses": dict(run.statuses()),
        "stopped": stop and {"code": stop.code, "message": stop.message, "reset_at": stop.reset_at},
        "results_file": results_path and str(results_path),
        "rows": [row_json(row) for row in plan.rows],
    }


def summary(plan: Plan) -> str:
    parts = [f"{plan.count('new'):,} new"]
    if plan.retry_failed:
        parts.append(f"{plan.count('retry'):,} to retry")
    if existing := plan.count("existing"):
        parts.append(f"{existing:,} with a job already")
    what = counted(len(plan.sheet.rows), "row")
    if len(plan.rows) > len(plan.sheet.rows):
        what += f", {plan.takes:,} takes of each"
    steps = ""
    if plan.preset.steps and plan.to_pay:
        steps = f" {counted(plan.steps_to_pay, 'step')} to pay for at {_providers(plan)}"
        steps += f", and {plan.steps_reused:,} reused."
    return f"{what}: {', '.join(parts)}.{steps} {cost.sentence(plan.costs)}"


def cautions(plan: Plan) -> Iterator[str]:
    """Why there may be more to pay for than the user expects."""
    if repeats := sorted({it.row.number for it in plan.to_pay if is_repeat(it.key)}):
        named = ", ".join(map(str, repeats[:_ROWS_NAMED])) + (", ..." if repeats[_ROWS_NAMED:] else "")
        yield f"Repeats of another row: {len(repeats):,} (row {named}). Each is paid for as a job of its own."
    if plan.rekeyed:
        yield _rekeyed(plan)


def _rekeyed(plan: Plan) -> str:
    return (
        f"Paid for before, and new only because the key column was added, removed or renamed: "
        f"{counted(plan.rekeyed, 'row')}. Undo that to keep their jobs."
    )


def _providers(plan: Plan) -> str:
    return " and ".join(plan.preset.providers)


def _place(row: RowJob) -> str:
    return f"Row {row.row.number}" + (f", take {row.row.take}" if row.row.take > 1 else "")


def question(plan: Plan) -> str:
    about = ", at an unknown cost," if plan.estimate_usd is None else f", about ${plan.estimate_usd},"
    if plan.estimate_usd and (worst := cost.most(plan.costs)) != plan.estimate_usd:
        about += f" or {f'up to ${worst}' if worst else 'more'} with fallbacks and resubmits,"
    what = counted(len(plan.to_pay), "job")
    if plan.preset.steps:
        what = f"{counted(plan.steps_to_pay, 'step')} of {counted(len(plan.to_pay), 'chain')}"
        what += f" ({plan.steps_reused:,} reused)" if plan.steps_reused else ""
    warning = f"{_rekeyed(plan)} " if plan.rekeyed else ""
    return f"{warning}Pay for {what}{about} at {_providers(plan)}?"


def tally(run: Run) -> str:
    counts = run.statuses()
    statuses = [*(it for it in _ORDER if it in counts), *(it for it in counts if it not in _ORDER)]
    return ", ".join(f"{counts[status]:,} {status.replace('_', ' ')}" for status in statuses)


def blockers(run: Run, providers: Sequence[Provider]) -> Iterator[str]:
    queued = [job for job in run.jobs.values() if job.waiting_for]
    for provider in providers:
        name = provider.name
        reasons = {job.waiting_for for job in queued if job.providers[0] == name}
        if reasons and provider.paused:
            yield provider.paused_reason or f"{name} is paused ({provider.paused})"
            how = "To go on sooner," if provider.paused.startswith("unknown_outcomes") else "Mend that, then"
            yield f"{how} run: payonce continue {shlex.quote(name)}"
        elif "slot" in reasons and provider.max_in_flight:
            yield f"Queued jobs wait for a slot: {name} runs {provider.max_in_flight:,} at a time."
            # The other reasons say no more than that, and change with every job that ends.
            if "a person" in (provider.waiting_reason or ""):
                yield str(provider.waiting_reason)
        if "provider" in reasons:
            yield f"{name} is busy or out of reach; its queued jobs are sent again after a wait."
    yield from _needing_a_person(run)
    yield from _why_stopped(run)


def _why_stopped(run: Run) -> Iterator[str]:
    if error := run.stopped_by:
        yield f"Stopped starting jobs: {error.message}"
        when = "then, or once the cap is raised" if error.reset_at else "once that is mended"
        also = ", and another attempt at each that has failed by then" if run.plan.retry_failed else ""
        yield f"Run this again {when}. Only the rows that are left are paid for{also}."


def _needing_a_person(run: Run) -> Iterator[str]:
    rows = [row for row in run.plan.rows if run.status(row) in _REMEDIES]
    for row in rows[:_ROWS_NAMED]:
        job = run.jobs[row.key]
        yield f"{_place(row)} needs you ({job.status}): payonce {_REMEDIES[job.status]} {job.id}"
    if len(rows) > _ROWS_NAMED:
        yield f"And {len(rows) - _ROWS_NAMED:,} more: payonce list --status {run.status(rows[_ROWS_NAMED])}"
        yield f"`resolve` and `resume` take them all at once, with --batch {shlex.quote(run.plan.path.name)}"
