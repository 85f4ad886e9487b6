"""The commands that read jobs, and change none."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from payonce_client import Filters, Job, JobPage, PayonceError
from payonce_tools.commands import bulk
from payonce_tools.commands.filters import connect_for, with_filters
from payonce_tools.commands.follow import folder_for, follow, save_files
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import job_text, output
from payonce_tools.terminal.exits import Failure, exit_for
from payonce_tools.terminal.options import JobId, Json, OneJob, Timeout


@with_filters
def list_jobs(
    *,
    filters: Filters,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="Show the job with this idempotency key.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="Show this many jobs.")] = 25,
    everything: Annotated[bool, Option("--all", help="Show every job.")] = False,
    cursor: Annotated[
        str | None, Option(metavar="TEXT", help="Continue from the `next_cursor` of an earlier list.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List or search jobs, newest first.

    The options from --search to --until are the filters, which several other commands also take.
    """
    filters["key"] = key
    client = connect()
    jobs: list[Job] = []
    while True:
        page = client.page(cursor=cursor, limit=100 if everything else limit - len(jobs), **filters)
        jobs += page.jobs
        cursor = page.next_cursor
        if cursor is None or (len(jobs) >= limit and not everything):
            break
    if as_json:
        output.print_json(JobPage(tuple(jobs), cursor))
    elif not jobs:
        output.note("No jobs.")
    else:
        job_text.print_jobs(jobs)
        if cursor:
            more = "There may be more" if any(filters.values()) else "There are more"
            output.note(f"{more}. Add --limit N or --all.", "dim")


def get(job_id: JobId, as_json: Json = False) -> None:
    """Show a job, with its request, cost, attempts and timeline."""
    job_text.print_job(connect().get(job_id), as_json=as_json, whole=True)


@with_filters
def watch(
    job_id: OneJob = None,
    *,
    filters: Filters,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Show the progress of jobs until each ends or needs a person."""
    client = connect_for(job_id, filters)
    if job_id is None:
        raise typer.Exit(bulk.watch(client, filters, timeout=timeout, as_json=as_json))
    follow(client, client.get(job_id), wait=True, timeout=timeout, as_json=as_json, pays=False)


def download(
    job_id: JobId,
    directory: Annotated[
        Path | None,
        Argument(metavar="DIR", file_okay=False, help="Save them in this folder instead of ./JOB_ID/."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace existing files whose content differs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Save a job's files, check their SHA-256, and print their paths.

    For a `gave_up` job, it saves what there is and exits 4.
    """
    client = connect()
    job = client.get(job_id)
    try:
        paths = save_files(client, job, directory or folder_for(job), overwrite=overwrite, unfinished=True)
    except PayonceError as error:
        if error.code != "file_exists":
            raise
        raise Failure(error.message, "Name another folder, or add --overwrite.", code=error.code) from None
    for file in job.files:
        if file.doubt:
            output.note(job_text.doubt(file), "yellow")
    if as_json:
        output.print_json({"files": [str(path) for path in paths]})
    elif paths:
        for path in paths:
            output.say(path)
    else:
        output.note(job_text.no_files(job))
    if job.status != "succeeded":
        output.note(f"The job is {job.status}, so this may not be its whole result.", "yellow")
        raise typer.Exit(exit_for(job))
