"""The steps of `payonce export`, in order."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from payonce.core.tags import BATCH
from payonce.core.wording import counted
from payonce_client import Filters, Job, whole_files
from payonce_tools.connection import sheets
from payonce_tools.connection.connect import connect
from payonce_tools.connection.remote import Connection
from payonce_tools.export import contents, files, page, table
from payonce_tools.terminal import output, spend_text
from payonce_tools.terminal.exits import Exit, Failure
from payonce_tools.terminal.progress import Meter

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 8
_PROBLEMS_SHOWN = 10


def run_export(directory: Path, filters: Filters, sheet: str | None, *, as_json: bool) -> Exit:
    _check_is_free(directory)
    client = connect()
    with Meter() as meter:
        job_ids, positions = _of_sheet(client, filters, sheet) if sheet else (_ids(client, filters), None)
        jobs = sorted(_read(client, meter, job_ids), key=lambda job: job.created_at)
        if not jobs:
            raise Failure("No job matches these filters, so nothing was exported.", code="no_jobs")
        unread = {*contents.step_ids(jobs), *_earlier_steps(client, jobs)} - {job.id for job in jobs}
        jobs += _read(client, meter, sorted(unread))
        if positions is None:
            positions = contents.positions_of(client, jobs)
        sections = contents.sections_of(contents.entries_of(jobs, positions))
        entries = [entry for section in sections for row in section.rows for entry in row]
        downloads = files.downloads_of(entries)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / files.MARKER).touch()
        list(_each(meter, "Saving", lambda it: it.save(client, directory), list(downloads.values())))
    whole_files.write(directory / table.NAME, table.render(entries, downloads))
    whole_files.write(directory / page.NAME, page.IndexPage(directory, downloads).render(entries, sections))

    saved = {directory / it.path for it in downloads.values() if not it.problem}
    problems = [f"{it.job.id}: {it.problem}" for it in downloads.values() if it.problem]
    spent = spend_text.of_jobs(contents.paid_jobs(entries))
    if as_json:
        counts = {"jobs": len(entries), "files": len(saved)}
        output.print_json(
            {"page": str(directory / page.NAME), **counts, "spend": spent, "problems": problems}
        )
    else:
        what = f"{counted(len(entries), 'job')} and {counted(len(saved), 'file')}"
        output.say(f"Exported {what}. Cost of these jobs: {spend_text.phrase(spent)}.")
        output.say(f"Open {directory / page.NAME}")
    for problem in problems[:_PROBLEMS_SHOWN]:
        output.note(problem, "red")
    if unfinished := sum(not entry.job.terminal for entry in entries):
        output.note(
            f"Not finished yet: {counted(unfinished, 'job')}. Export again to add the results.", "yellow"
        )
    if others := sum(it.is_file() and it not in saved for it in (directory / files.FOLDER).rglob("[!.]*")):
        where = f"{directory / files.FOLDER} also has {counted(others, 'file')}"
        output.note(
            f"{where} that this export does not use. Check them before you send the folder.", "yellow"
        )
    return Exit.ERROR if problems else Exit.OK


def _check_is_free(directory: Path) -> None:
    if not (directory / files.MARKER).exists() and any(directory.glob("[!.]*")):
        message = f"{directory} has other files in it, and an export is a folder to send to someone."
        raise Failure(message, "Name a new folder, or an earlier export.", code="file_exists")


def _ids(client: Connection, filters: Filters) -> list[str]:
    return [job.id for job in client.list(**filters)][::-1]


def _of_sheet(client: Connection, filters: Filters, name: str) -> tuple[list[str], contents.Positions]:
    """Returns the ids of a sheet's jobs, and their positions in it.

    The tag finds the jobs that edits replaced, and the record finds those that another sheet paid for.
    """
    meant, namesakes = sheets.named(client.batches(), name)
    positions = dict(contents.held_by(client, meant))
    tagged = [] if namesakes else _ids(client, client.with_own_owner(filters))
    untagged = positions.keys() - set(tagged)
    others = filters | Filters(tags={k: v for k, v in (filters.get("tags") or {}).items() if k != BATCH})
    if untagged and any(others.values()):
        untagged.intersection_update(_ids(client, others))
    return [*tagged, *sorted(untagged)], positions


def _earlier_steps(client: Connection, jobs: Sequence[Job]) -> Iterator[str]:
    """Yields the ids of the steps after an earlier pick, which were paid for and are no longer listed."""
    chains = {job.id: job for job in jobs if any(step.picked for step in job.steps or ())}
    for preset in {step.preset for chain in chains.values() for step in chain.steps or ()}:
        listed = client.list(preset=preset, since=min(chain.created_at for chain in chains.values()))
        yield from (job.id for job in listed if not chains.keys().isdisjoint(job.step_of))


def _read(client: Connection, meter: Meter, job_ids: Sequence[str]) -> list[Job]:
    """Reads each job whole, since a list has no requests or outputs. One that has expired is left out."""
    return [job for job in _each(meter, "Reading", client.find, job_ids) if job]


def _each(meter: Meter, what: str, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        futures = [pool.submit(work, item) for item in items]
        try:
            yield from (future.result() for future in meter.track(what, futures))
        finally:
            pool.shutdown(cancel_futures=True)  # Otherwise Ctrl-C would wait for every item.
