"""What a batch says about its run, for people or as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from payonce.core import shell
from payonce.core.wording import counted
from payonce.sheets.files import paths_of
from payonce.sheets.jobs import RowJob
from payonce.sheets.plan import Action, PlannedRow
from payonce_client import Job, Provider
from payonce_tools.batch import preview
from payonce_tools.batch.collect import RowResult
from payonce_tools.batch.run import Run
from payonce_tools.connection import unsent
from payonce_tools.terminal import comparison, cost, job_text, output, spend_text

_ERRORS_SHOWN = 10
_ORDER = ("succeeded", "failed", "canceled", "gave_up", "unconfirmed", "running", "submitting", "queued")
_ROWS_NAMED = 3
_REMEDIES = {"gave_up": "resume", "unconfirmed": "resolve"}


def print_outcome(run: Run, providers: Sequence[Provider], results_path: Path | None) -> None:
    troubled = [
        row
        for row in run.plan.rows
        if row.key in run.troubles or (run.status(row) in ("failed", "succeeded") and run.error(row))
    ]
    for row in troubled[:_ERRORS_SHOWN]:
        # The row that the run stopped at is named below.
        if row.key in run.jobs or not run.stopped_by:
            output.note(f"{_place(run, row)}: {run.error(row)}", "red")
    if len(troubled) > _ERRORS_SHOWN:
        output.note(f"And {len(troubled) - _ERRORS_SHOWN:,} more.", "red")
    if run.withdrawn:
        output.say(f"Withdrew the unsent work of {counted(run.withdrawn, 'dropped row')}.")
    if run.plan.compares:
        _print_comparison(run)
    output.say(f"Started {counted(run.started, 'job')}. Now: {tally(run)}.", "bold")
    if paid := [job for job in _paid_jobs(run) if job.spend]:
        so_far = " so far" if any(job.steps and not job.terminal for job in run.jobs.values()) else ""
        unpaid = " That includes what is queued, and not paid yet." if run.statuses()["queued"] else ""
        output.say(f"Cost of these jobs{so_far}: {spend_text.phrase(spend_text.of_jobs(paid))}.{unpaid}")
        if run.plan.batch.dropped or run.plan.batch.having("redo"):
            output.note("That leaves out the jobs that edits have replaced, which `payonce usage` counts.")
    if results_path:
        output.say(f"Results: {results_path}")
    for blocker in blockers(run, providers):
        output.note(blocker, "yellow")
    if run.statuses()["failed"]:
        output.note("To pay for another attempt at the failed rows, add --retry-failed.")
    if run.awaited:
        output.note("To redo the rest once their jobs have ended, run this again with --redo and --wait.")
    if any(job.active and not job.blocked for job in run.jobs.values()):
        flags = "--wait and without --retry-failed" if run.plan.batch.choices.retry_failed else "--wait"
        output.note(f"The jobs go on without this command. For their results, run it again with {flags}.")


def how_to_pick(run: Run, takes_folder: Path | None) -> Iterator[str]:
    if not (rows := [row for row in run.plan.rows if run.status(row) == job_text.WAITING_FOR_PICK]):
        return
    yield f"Waiting for a pick: {counted(len(rows), 'row')}."
    steps = (step for row in rows for step in run.jobs[row.key].steps or () if step.take and step.job_id)
    if missing := [step for step in steps if step.status != "succeeded"]:
        yield f"Takes with no result: {len(missing):,}. To see why: payonce get {missing[0].job_id}"
    if takes_folder:
        yield f"Look at the takes in {takes_folder}, and name one for each row: payonce pick FILE..."
    else:
        yield "To save the takes, add --download DIR. Then name one for each row: payonce pick FILE..."
        yield f"A take's job id does too. To list a row's: payonce get {run.jobs[rows[0].key].id}"
    yield "Then run this command again for the results."


def row_result(run: Run, row: PlannedRow, results: Mapping[str, RowResult]) -> dict[str, str | None]:
    job, result = run.jobs.get(row.key), results.get(row.key, RowResult([], ""))
    return {
        "status": run.status(row),
        "job_id": job.id if job else None,
        "cost_usd": job.total_cost_usd if job else None,
        "files": "\n".join(result.files),
        "output": result.output,
        "error": run.error(row),
        "preset": row.preset,
        "estimate_usd": job.estimate_usd if job else cost.total(cost.prices([row.plan.to_pay])),
        "seconds": comparison.seconds_cell(job) if job else None,
    }


def as_json(
    run: Run, others: Sequence[unsent.Group], results: Mapping[str, RowResult], results_path: Path | None
) -> dict[str, Any]:
    """Describes a run as JSON. A dry run is described as a run that started nothing."""
    plan, batch, stop = run.plan, run.plan.batch, run.stopped_by

    def row_json(row: PlannedRow) -> dict[str, Any]:
        given: dict[str, Any] = {"row": row.row.number, "key": row.row.key, "values": row.row.values}
        given |= {"take": row.row.take, "defaults": plan.defaults_of(row)}
        planned = {"action": batch.action(row), "state": row.plan.state, "why": preview.why(batch, row)}
        planned |= {"estimate_usd": cost.total(cost.prices([batch.bill(row)]))}
        edits = {"outdated": row.plan.outdated, "changes": row.plan.changes}
        outcome = {name: it for name, it in row_result(run, row, results).items() if name != "output"}
        files = results[row.key].files if row.key in results else []
        job = run.jobs.get(row.key)
        measured = {"seconds": job and comparison.seconds(job), "columns": run.columns(row)}
        given["takes"] = [
            {
                "step": step.name,
                "take": step.take,
                "job_id": step.job_id,
                "status": step.status,
                "picked": step.picked,
            }
            for step in (job.steps if job else None) or ()
            if step.take
        ]
        # Here the estimate is the plan's, which is what this run can pay for the row.
        return {**given, **outcome, **planned, **edits, "files": files, **measured}

    paying = {action: len(batch.having(action)) for action in get_args(Action)}
    states = Counter(row.plan.state for row in batch.rows if row.plan.to_pay)
    presets = [
        {"preset": name, "batch": part.batch.batch_id, "estimate_usd": cost.total(plan.costs_of(name))}
        for name, part in plan.parts.items()
    ]
    return {
        "file": str(plan.path),
        **{name: None if plan.compares else presets[0][name] for name in ("preset", "batch")},
        "presets": presets,
        "where": run.client.where,
        "notes": [*plan.sheet.notes, *preview.cautions(plan, others)],
        "counts": {
            "rows": len(batch.rows),
            **{action: paying[action] for action in ("new", "retry", "redo")},
            "existing": len(batch.rows) - paying["new"] - paying["retry"] - paying["redo"],
            "outdated": len(batch.outdated),
            "unsent": states["unsent"],
            "dropped": len(batch.dropped),
        },
        "estimate_usd": cost.total(plan.costs),
        "rows_that_fit": len(batch.to_pay) - len(batch.beyond_the_caps()),
        "providers": plan.providers,
        "steps": preview.step_counts(plan),
        "other_unsent": [
            {
                "batch": group.batch,
                "name": group.name,
                "jobs": len(group.plans),
                "estimate_usd": group.estimate_usd,
            }
            for group in others
        ],
        "started": run.started,
        "withdrawn": run.withdrawn,
        "statuses": dict(run.statuses()),
        "stopped": stop and {"code": stop.code, "message": stop.message, "reset_at": stop.reset_at},
        "results_file": results_path and str(results_path),
        "rows": [row_json(row) for row in batch.rows],
    }


def _paid_jobs(run: Run) -> Iterator[Job]:
    """Yields jobs whose spend adds up to the run's. Chains that share a step give way to their steps."""
    uses = Counter(step.job_id for job in run.jobs.values() for step in job.steps or () if step.job_id)
    step_ids: set[str] = set()
    for job in run.jobs.values():
        own = [step.job_id for step in job.steps or () if step.job_id]
        if any(uses[step_id] > 1 for step_id in own):
            step_ids.update(own)
        else:
            yield job
    yield from filter(None, map(run.client.find, step_ids))  # A step may have expired before its chain.


def _print_comparison(run: Run) -> None:
    lines = []
    for name, part in run.plan.parts.items():
        jobs = [run.jobs[row.key] for row in part.batch.rows if row.key in run.jobs]
        lines.append([name, *comparison.figures(jobs, jobs)])
    output.print_table([header.upper() for header in ("Preset", *comparison.HEADERS)], lines)


def _place(run: Run, row: RowJob) -> str:
    # A folder's rows have no numbers that the user could look up.
    place = paths_of(row.row)[0] if run.plan.path.is_dir() else f"Row {row.row.number}"
    return place + f", {row.preset}" * run.plan.compares + f", take {row.row.take}" * (row.row.take > 1)


def tally(run: Run) -> str:
    counts = run.statuses()
    statuses = [*(it for it in _ORDER if it in counts), *(it for it in counts if it not in _ORDER)]
    return ", ".join(f"{counts[status]:,} {status.replace('_', ' ')}" for status in statuses)


def blockers(run: Run, providers: Sequence[Provider]) -> Iterator[str]:
    queued = [job for job in run.jobs.values() if job.waiting_for]
    for provider in providers:
        name = provider.name
        reasons = {job.waiting_for for job in queued if job.providers[0] == name}
        if "slot" in reasons and provider.max_in_flight:
            yield f"Queued jobs wait for a slot: {name} runs {provider.max_in_flight:,} at a time."
            # Any other reason repeats the line above, and changes with every job that ends.
            if "a person" in (provider.waiting_reason or ""):
                yield str(provider.waiting_reason)
    yield from job_text.blockers(run.jobs.values())
    yield from _needing_a_person(run)
    yield from _why_stopped(run)


def _why_stopped(run: Run) -> Iterator[str]:
    if error := run.stopped_by:
        yield f"Stopped starting jobs: {error.message}"
        when = "then, or once the cap is raised" if error.reset_at else "once that is fixed"
        also = (
            ", and another attempt at each that has failed by then"
            if run.plan.batch.choices.retry_failed
            else ""
        )
        yield f"Run this again {when}. Only the rows that are left are paid for{also}."


def _needing_a_person(run: Run) -> Iterator[str]:
    rows = [row for row in run.plan.rows if run.status(row) in _REMEDIES]
    for row in rows[:_ROWS_NAMED]:
        job = run.jobs[row.key]
        # `get` shows why a file is in doubt, and the choices.
        state, remedy = (
            ("a file is in doubt", "get") if job.can_accept else (job.status, _REMEDIES[job.status])
        )
        yield f"{_place(run, row)} needs you ({state}): payonce {remedy} {job.id}"
    if len(rows) > _ROWS_NAMED:
        yield f"And {len(rows) - _ROWS_NAMED:,} more: payonce list --status {run.status(rows[_ROWS_NAMED])}"
        yield f"`resolve` and `resume` take them all at once, with --batch {shell.quote(run.plan.path.name)}"
