"""The steps of `payonce batch`, in order."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path

import typer
from msgspec.structs import replace

from payonce.core.wording import counted
from payonce.sheets import aliases
from payonce.sheets.model import SheetError
from payonce.sheets.plan import Choices
from payonce_client import Job, Provider, Unavailable
from payonce_tools.batch import preview, report, results
from payonce_tools.batch.collect import Collector
from payonce_tools.batch.download_folder import TAKES, DownloadFolder
from payonce_tools.batch.download_names import Namer
from payonce_tools.batch.plan import LocalPlan, ReadOptions, make_plan
from payonce_tools.batch.run import Run
from payonce_tools.connection import unsent
from payonce_tools.connection.connect import connect
from payonce_tools.connection.remote import Connection
from payonce_tools.connection.waiting import Poller, WaitForMany
from payonce_tools.terminal import cost, job_text, outdated, output, spend_text
from payonce_tools.terminal.exits import Exit, Failure
from payonce_tools.terminal.options import confirm
from payonce_tools.terminal.progress import Meter

_NOTES_SHOWN = 6
_QUIET_RESULTS = 10
_AGAIN = "Run the same command to continue: no row is paid for twice."
_AGAIN_IF_IT_RUNS = "Run the same command to continue. If the server has stopped, that pays again."


def run_batch(
    path: Path,
    presets: Sequence[str],
    *,
    reading: ReadOptions,
    tags: dict[str, str],
    dry_run: bool,
    max_usd: Decimal | None,
    wait: bool,
    download: Path | None,
    name: str | None,
    yes: bool,
    choices: Choices,
    as_json: bool,
) -> Exit:
    client = connect(engine=not dry_run)
    client.again = "the same command again"
    with _explaining_problems(path):
        plan = make_plan(client, path, presets, choices=choices, tags=tags, reading=reading)
    namer = Namer(plan, name)
    run = Run.of(client, plan, with_output=not dry_run)
    earlier_ids = {job.id for job in run.jobs.values()} | {str(row.plan.job_id) for row in plan.batch.dropped}
    others = unsent.besides(client, {part.batch.batch_id for part in plan.parts.values()}, earlier_ids)
    client.point_out_another_home()
    if not as_json:
        preview.print_plan(plan, run.jobs, client.where, others, every_row=dry_run)
    kept = (row for row in plan.batch.having("existing", "keep", "retry") if row.key in run.jobs)
    for line in job_text.lost_tags((run.jobs[row.key], row.request.tags) for row in kept):
        output.note(line, "yellow")
    if not dry_run:
        with _explaining_problems(path):
            run.plan = plan = _with_answers(plan, yes=yes, as_json=as_json)
    cost.hold_to(max_usd, plan.costs)
    warning = any(client.warning_for(provider=it) for it in plan.providers)
    if dry_run:
        if as_json:
            output.print_json(report.as_json(run, others, {}, None))
        return Exit.OK
    if _pays(client, plan):
        for provider in plan.providers:
            client.check_can_pay(provider)
        if as_json:
            output.note(" ".join([*preview.cautions(plan, others), preview.summary(plan)]))
            output.note(f"It pays {client.where}.")
        confirm(preview.question(plan), yes=yes)
    if download:
        download.mkdir(parents=True, exist_ok=True)  # This comes before paying, in case it fails.

    folder = DownloadFolder(download, plan.place, earlier_ids) if download else None
    run.download_names = namer.for_jobs()
    takes = DownloadFolder(download / TAKES, plan.place, earlier_ids) if download else None
    collector = Collector(run, folder, takes, namer)
    again = _AGAIN_IF_IT_RUNS if warning else _AGAIN
    if choices.retry_failed:  # Repeating that flag would pay again for a row whose new attempt has failed.
        again = again.replace("the same command", "it without --retry-failed")
    wait = _carry_out(run, collector, wait=wait, again=again)
    results_path = _save_results(run, collector, earlier_ids) if wait else None
    if as_json:
        output.print_json(report.as_json(run, others, collector.results, results_path))
    else:
        is_held = any(job.waiting_for for job in run.jobs.values())
        report.print_outcome(run, client.providers() if is_held else (), results_path)
    for line in report.how_to_pick(run, takes.path if takes and wait else None):
        output.note(line, "yellow")
    if folder and takes:
        _print_notes([*folder.notes(), *takes.notes()])
    if run.started:
        spend_text.warn_of_near_caps(client)
    return _exit(run, waited=wait)


@contextmanager
def _explaining_problems(path: Path) -> Iterator[None]:
    try:
        yield
    except SheetError as error:
        message = f"{path} cannot be run as it stands, and nothing was paid for."
        raise Failure(message, *str(error).split("\n"), code="invalid_sheet") from None


def _with_answers(plan: LocalPlan, *, yes: bool, as_json: bool) -> LocalPlan:
    """Asks for the choices that only a person can make, and returns the plan with them.

    --yes answers neither.
    """
    batch, choices = plan.batch, plan.batch.choices
    if rows := batch.having("undecided"):
        what = f"{counted(len(rows), 'row')} would now send a different request."
        details = outdated.changes(row.plan for row in rows) if as_json else ()
        choices = choices._replace(outdated=outdated.ask(what, preview.redo_price(rows), details))
    if batch.staying and sys.stdin.isatty() and not yes:
        agrees = typer.confirm(f"Withdraw {preview.dropped_work(batch.staying)}?", default=None, err=True)
        choices = choices._replace(withdraw=agrees)
    plan = plan.choosing(choices)
    plan.batch.refuse_what_cannot_start()
    return plan


def _pays(client: Connection, plan: LocalPlan) -> bool:
    """Says whether this run causes a charge.

    A deployment that runs by itself sends its unsent jobs anyway, so those do not count.
    """
    batch = plan.batch
    return bool(batch.having("new", "replace", "retry", "redo") if client.runs_by_itself else batch.to_pay)


def _save_results(run: Run, collector: Collector, earlier_ids: Collection[str]) -> Path:
    plan = run.plan
    cells = [
        report.row_result(run, row, collector.results) | {"alias": aliases.cell(row.own_key, row.key)}
        for row in plan.rows
    ]
    sheet = replace(plan.sheet, rows=tuple(map(plan.row_as_read, plan.rows)))
    data = results.render(sheet, plan.params, cells, [run.columns(row) for row in plan.rows])
    return results.save(plan.place, data, partial(_is_of_this_batch, run, earlier_ids))


def _is_of_this_batch(run: Run, earlier_ids: Collection[str], job_id: str) -> bool:
    """Says whether a results file that names this job may be replaced.

    A job that is gone counts as ours, and one with no batch record is judged by its preset.
    """
    place = run.plan.place
    if job_id in earlier_ids or any(job.id == job_id for job in run.jobs.values()):
        return True
    if (job := run.client.find(job_id)) is None:
        return True
    batches = run.client.plans_of([job])[0].batches if place.tab else ()
    return job.preset in place.presets and (not batches or place.location.batch_id(job.preset) in batches)


def _carry_out(run: Run, collector: Collector, *, wait: bool, again: str) -> bool:
    """Starts the rows, and returns whether it waited.

    It also waits unasked if the jobs need this command to run.
    """
    try:
        with Meter() as meter:
            run.record()
            run.start(meter)
            needs_us = run.client.take_on(run.followed)
            if needs_us or wait:
                run.client.check_can_wait(*run.followed)
                if run.started and not (needs_us or run.stopped_by):
                    output.note("Every row is recorded, and its job goes on if this command stops.", "dim")
                collector.set_aside_stale()
                _watch(run, collector, meter)
            return needs_us or wait
    except KeyboardInterrupt:
        # No tally is shown. Statuses are not read while rows start, so a paid job could appear as queued.
        message = f"Interrupted, with at least {len(run.jobs):,} of {len(run.plan.rows):,} jobs started."
        raise Failure(message, again, code="interrupted", exit=Exit.INTERRUPTED) from None
    except Unavailable as error:
        raise Failure(error.message, again, code=error.code, exit=Exit.NO_ANSWER) from None


def _watch(run: Run, collector: Collector, meter: Meter) -> None:
    """Waits until no job would move on without a person, and collects each result as it comes."""
    poller = Poller(run.client, run.jobs, with_output=True)
    providers: Sequence[Provider] = ()

    def read_round() -> list[Job]:
        nonlocal providers
        run.redo_what_has_ended()
        seen = poller.round()
        if any(job.waiting_for for job in run.jobs.values()):
            providers = run.client.providers()
        _show(run, meter, providers)
        due = collector.due()
        # Only a backlog of results gets a progress bar of its own.
        for row in meter.track("Collecting", due) if len(due) > _QUIET_RESULTS else due:
            collector.collect(row)
        takes = collector.takes_due()
        for row, take in meter.track("Collecting takes", takes) if len(takes) > _QUIET_RESULTS else takes:
            collector.collect_take(row, take)
        return seen

    def show_outage(message: str) -> None:
        _show(run, meter, providers, trouble=f"{message} Trying again; the jobs go on.")

    def check_can_wait() -> None:
        # If `serve` has stopped meanwhile, this command must run the jobs, and it may lack the provider key.
        if run.client.take_on(run.followed):
            run.client.check_can_wait(*run.followed)

    wait = WaitForMany(
        read_round, lambda: run.followed, on_outage=show_outage, listening=run.client.listening
    )
    wait.run(check_can_wait)


def _show(run: Run, meter: Meter, providers: Sequence[Provider], trouble: str | None = None) -> None:
    done = sum(not job.active for job in run.jobs.values())
    blockers = [*report.blockers(run, providers), *([trouble] if trouble else [])]
    meter.show("Waiting", done, len(run.plan.rows), report.tally(run), blockers)


def _print_notes(notes: Sequence[str]) -> None:
    for note in notes[:_NOTES_SHOWN]:
        output.note(note)
    if len(notes) > _NOTES_SHOWN:
        output.note(f"And {len(notes) - _NOTES_SHOWN:,} more like that.")


def _exit(run: Run, *, waited: bool) -> Exit:
    if run.stopped_by or run.troubles:
        return Exit.ERROR
    if waited and any(job.needs_attention or job.blocked for job in run.jobs.values()):
        return Exit.NEEDS_ATTENTION
    if waited and any(job.status != "succeeded" for job in run.jobs.values()):
        return Exit.JOB_FAILED
    return Exit.OK
