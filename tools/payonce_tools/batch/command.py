"""The steps of `payonce batch`, in order."""

import time
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from msgspec.structs import replace

from payonce.sheets.model import SheetError
from payonce_client import Provider, Refused, Unavailable
from payonce_tools.batch import report, results
from payonce_tools.batch.collect import Collector
from payonce_tools.batch.folder import Folder
from payonce_tools.batch.names import Namer
from payonce_tools.batch.plan import Plan, Reading, make_plan
from payonce_tools.batch.run import Run
from payonce_tools.cli import cost, output, spend_text
from payonce_tools.cli.api import LONGEST_PAUSE_SECONDS, Poller, ends_the_wait
from payonce_tools.cli.connect import connect
from payonce_tools.cli.exits import Exit, Failure
from payonce_tools.cli.options import confirm
from payonce_tools.cli.progress import Meter

_NOTES_SHOWN = 6
_QUIET_RESULTS = 10
_AGAIN = "Run the same command to continue: no row is paid for twice."
_AGAIN_IF_IT_RUNS = "Run the same command to continue. If the server has stopped, that pays again."


def run_batch(
    path: Path,
    preset: str,
    *,
    reading: Reading,
    tags: dict[str, str],
    dry_run: bool,
    max_usd: Decimal | None,
    wait: bool,
    download: Path | None,
    name: str | None,
    yes: bool,
    retry_failed: bool,
    as_json: bool,
) -> Exit:
    client = connect(engine=not dry_run)
    client.again = "the same command again"
    try:
        plan = make_plan(client, path, preset, retry_failed=retry_failed, tags=tags, reading=reading)
    except SheetError as error:
        message = f"{path} cannot be run as it stands, and nothing was paid for."
        raise Failure(message, *str(error).split("\n"), code="invalid_sheet") from None
    namer = Namer(plan, name)
    run = Run(client, plan, dict(plan.existing))
    if not as_json:
        report.print_plan(plan, every_row=dry_run)
    cost.hold_to(max_usd, plan.costs)
    warning = any(client.warning_for(provider=it) for it in plan.preset.providers)
    if dry_run:
        if as_json:
            output.print_json(report.as_json(run, {}, None))
        return Exit.OK
    for provider in plan.preset.providers if plan.to_pay else ():
        client.check_can_pay(provider)
    _confirm(plan, yes=yes, as_json=as_json)
    if download:
        download.mkdir(parents=True, exist_ok=True)  # before paying, in case it cannot be made

    folder = Folder(download, f"{preset}/{path.stem}") if download else None
    collector = Collector(run, folder, namer)
    again = _AGAIN_IF_IT_RUNS if warning else _AGAIN
    if retry_failed:  # which would pay once more for a row whose new attempt has failed by then
        again = again.replace("the same command", "it without --retry-failed")
    wait = _carry_out(run, collector, wait=wait, again=again)
    results_path = None
    if wait:
        cells = [report.row_result(run, row, collector.results) for row in plan.rows]
        sheet = replace(plan.sheet, rows=tuple(row.row for row in plan.rows))
        results_path = results.save(path, results.render(sheet, plan.params, cells))
    if as_json:
        output.print_json(report.as_json(run, collector.results, results_path))
    else:
        is_held = any(job.waiting_for for job in run.jobs.values())
        report.print_outcome(run, client.providers() if is_held else (), results_path)
    for note in (notes := folder.notes() if folder else [])[:_NOTES_SHOWN]:
        output.note(note)
    if notes[_NOTES_SHOWN:]:
        output.note(f"And {len(notes) - _NOTES_SHOWN:,} more like that.")
    if run.started:
        spend_text.warn_of_near_caps(client)
    return _exit(run, waited=wait)


def _confirm(plan: Plan, *, yes: bool, as_json: bool) -> None:
    if plan.to_pay:
        if as_json and not yes:
            output.note(" ".join([*report.cautions(plan), report.summary(plan)]))
        confirm(report.question(plan), yes=yes)


def _carry_out(run: Run, collector: Collector, *, wait: bool, again: str) -> bool:
    """Whether it waited, which it also does unasked if the jobs need this command to run."""
    try:
        with Meter() as meter:
            run.client.take_on(run.jobs.values())
            run.start(meter)
            if wait := (needs_us := run.client.take_on(run.jobs.values())) or wait:
                run.client.check_can_wait(*run.jobs.values())
                if run.started and not (needs_us or run.stopped_by):
                    output.note("Every row is recorded, and its job goes on if this command stops.", "dim")
                collector.set_aside_stale()
                _watch(run, collector, meter)
            return wait
    except KeyboardInterrupt:
        message = f"Interrupted, with {report.tally(run)}."
        raise Failure(message, again, code="interrupted", exit=Exit.INTERRUPTED) from None
    except Unavailable as error:
        raise Failure(error.message, again, code=error.code, exit=Exit.NO_ANSWER) from None


def _watch(run: Run, collector: Collector, meter: Meter) -> None:
    """Until no job moves on without a person. Each result is collected as it comes."""
    poller, outage = Poller(run.client, run.jobs), 0
    providers: Sequence[Provider] = ()
    while True:
        try:
            seen = poller.round()
            if any(job.waiting_for for job in run.jobs.values()):
                providers = run.client.providers()
            _show(run, meter, providers)
            due = collector.due()
            # A few at a time go by unseen; a backlog gets a bar of its own.
            for row in meter.track("Collecting", due) if len(due) > _QUIET_RESULTS else due:
                collector.collect(row)
        except (Refused, Unavailable) as error:
            outage += 1
            if ends_the_wait(error, outage):
                raise
            _show(run, meter, providers, trouble=f"{error.message} Trying again; the jobs go on.")
            time.sleep(LONGEST_PAUSE_SECONDS)
            continue
        outage = 0
        if not any(job.active for job in run.jobs.values()):
            return
        if run.client.take_on(run.jobs.values()):  # `serve` may have stopped, and it may have had the key
            run.client.check_can_wait(*run.jobs.values())
        advice = min((job.next_poll_after_seconds or 1 for job in seen if job.active), default=1)
        time.sleep(min(advice, LONGEST_PAUSE_SECONDS))


def _show(run: Run, meter: Meter, providers: Sequence[Provider], trouble: str | None = None) -> None:
    done = sum(not job.active for job in run.jobs.values())
    blockers = [*report.blockers(run, providers), *([trouble] if trouble else [])]
    meter.show("Waiting", done, len(run.plan.rows), report.tally(run), blockers)


def _exit(run: Run, *, waited: bool) -> Exit:
    if run.stopped_by or run.troubles:
        return Exit.ERROR
    if waited and any(job.needs_attention for job in run.jobs.values()):
        return Exit.NEEDS_ATTENTION
    if waited and any(job.status != "succeeded" for job in run.jobs.values()):
        return Exit.JOB_FAILED
    return Exit.OK
