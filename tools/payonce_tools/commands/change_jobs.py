"""The commands that resume, retry, resolve, cancel or erase jobs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated

import typer
from msgspec.structs import replace
from typer import Option

from payonce_client import Client, Filters, Job, Unavailable
from payonce_tools.commands import bulk
from payonce_tools.commands.filters import connect_for, with_filters
from payonce_tools.commands.follow import follow
from payonce_tools.connection.api import CommandClient
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import cost, job_text, outdated, output
from payonce_tools.terminal.exits import Exit, Failure, misuse
from payonce_tools.terminal.options import JobId, Json, OneJob, Timeout, Wait, Yes, confirm

Attempt = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Act only if the job is at this attempt, so that a repeat does nothing."),
]
RepeatKey = Annotated[
    str | None,
    Option(
        "--key",
        metavar="KEY",
        help="Give the new attempt this idempotency key, so that a repeat starts no other.",
    ),
]


@with_filters
def resume(
    job_id: OneJob = None,
    *,
    filters: Filters,
    yes: Yes = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Poll `gave_up` jobs again, or fetch a saved file that has gone missing.

    The job is not paid for again.
    """
    client = connect_for(job_id, filters)
    if job_id is None:
        raise typer.Exit(bulk.act(client, "resume", filters, bulk.Options(yes, wait, timeout, as_json)))
    job = client.get(job_id)
    job = client.restore(job) if job.status == "succeeded" else client.resume(job)
    follow(client, job, wait=wait, timeout=timeout, as_json=as_json)


@with_filters
def retry(
    job_id: OneJob = None,
    *,
    filters: Filters,
    attempt: Attempt = None,
    key: RepeatKey = None,
    max_usd: cost.MaxUsd = None,
    yes: Yes = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Pay for another attempt at failed jobs."""
    client = connect_for(job_id, filters)
    if job_id is None:
        options = bulk.Options(yes, wait, timeout, as_json, attempt, key, max_usd)
        raise typer.Exit(bulk.act(client, "retry", filters, options))
    job = _as_seen(client, job_id, attempt)
    _hold_to(client, job, max_usd)
    with _safe_to_repeat(job):
        job = client.retry(job, key=key)
    follow(client, job, wait=wait, timeout=timeout, as_json=as_json)


@with_filters
def resolve(
    job_id: OneJob = None,
    *,
    filters: Filters,
    provider_job_id: Annotated[
        str | None,
        Option(
            metavar="ID",
            help="Link the job to this id, which you found at the provider. It is not paid for again.",
        ),
    ] = None,
    resubmit: Annotated[
        bool, Option("--resubmit", help="Send the job again, which may pay for it twice.")
    ] = False,
    accept: Annotated[
        bool,
        Option(
            "--accept",
            help="Accept a file that is in doubt as the result. A chain then pays for its later steps.",
        ),
    ] = False,
    abandon: Annotated[bool, Option("--abandon", help="Give the job up, and mark it failed.")] = False,
    unlink: Annotated[
        str | None, Option(metavar="ID", help="Undo a mistaken link to this id at the provider.")
    ] = None,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run", help="Show the job that --provider-job-id names at the provider, and link nothing."
        ),
    ] = False,
    attempt: Attempt = None,
    key: RepeatKey = None,
    max_usd: cost.MaxUsd = None,
    yes: Yes = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Decide what happens to an `unconfirmed` or `gave_up` job.

    This needs an admin. Filters can be used only with --resubmit, --accept or --abandon. The exit code
    reflects the job's status, except with --abandon, --unlink or --dry-run.
    """
    if sum(map(bool, (provider_job_id, resubmit, accept, abandon, unlink))) != 1:
        raise misuse("Give exactly one of --provider-job-id, --resubmit, --accept, --abandon and --unlink.")
    if dry_run and not provider_job_id:
        raise misuse("--dry-run goes only with --provider-job-id.")
    if accept and max_usd is not None:
        raise misuse("--max-usd cannot limit --accept, which lets a chain go on with its reserved steps.")
    if job_id is None and not (resubmit or accept or abandon):
        raise misuse("A provider's id belongs to one job, so give that job's id.")
    client = connect_for(job_id, filters)
    if job_id is None:
        options = bulk.Options(yes, wait, timeout, as_json, attempt, key, max_usd)
        action: bulk.Action = "resubmit" if resubmit else "accept" if accept else "abandon"
        raise typer.Exit(bulk.act(client, action, filters, options))
    job = _as_seen(client, job_id, attempt)
    if unlink:
        confirm(f"Take {unlink}, and any result that it gave, away from {job.id}?", yes=yes)
        job_text.print_job(client.unlink(job, unlink), as_json=as_json)
    elif abandon:
        job_text.print_job(client.resolve(job, abandon=True), as_json=as_json)
    elif provider_job_id and dry_run:
        preview = client.preview_link(job, provider_job_id)
        if as_json:
            output.print_json(preview)
        else:
            job_text.print_preview(preview, output.say)
    else:
        if provider_job_id:
            job = _link(client, job, provider_job_id, yes)
        elif accept:
            job = client.resolve(job, accept=True)
        else:
            _hold_to(client, job, max_usd)
            job = _resubmit(client, job, key, yes)
        follow(client, job, wait=wait, timeout=timeout, as_json=as_json)


def _link(client: Client, job: Job, provider_job_id: str, yes: bool) -> Job:
    if job.status == "unconfirmed":
        preview = client.preview_link(job, provider_job_id)
        job_text.print_preview(preview, output.note)
        # Linking costs nothing, so only a person at a terminal is asked, and a script needs no --yes.
        if preview.held_by is None and sys.stdin.isatty():
            confirm(f"Link it to {job.id}, and so give its result to {job.owner}?", yes=yes)
    return client.resolve(job, provider_job_id=provider_job_id)


def _resubmit(client: Client, job: Job, key: str | None, yes: bool) -> Job:
    for reported in job_text.reported_now(job):
        output.note(f"{job.provider} may have this job as {reported}.", "yellow")
    output.note(
        f"If {job.providers[0]} did take the earlier request, this job may be charged again.", "yellow"
    )
    confirm(f"The job is {job.status}. Resubmit it?", yes=yes)
    with _safe_to_repeat(job):
        return client.resolve(job, resubmit=True, key=key)


@contextmanager
def _safe_to_repeat(job: Job) -> Iterator[None]:
    """Tells the user how to repeat an interrupted attempt safely.

    Repeated as it is, the command would read the job afresh, and pay once more if the new attempt had failed.
    """
    hint = f"The attempt may have started. To repeat this without paying twice, add: --attempt {job.attempt}"
    try:
        yield
    except Unavailable as error:
        raise Failure(error.message, hint, code=error.code, exit=Exit.NO_ANSWER) from None
    except KeyboardInterrupt:
        raise Failure("Interrupted.", hint, code="interrupted", exit=Exit.INTERRUPTED) from None


@with_filters
def cancel(
    job_id: OneJob = None,
    *,
    filters: Filters,
    force: Annotated[
        bool, Option("--force", help="Cancel even where that could erase a result that has just finished.")
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Cancel jobs.

    It says whether each cancel was confirmed, only requested or refused, and exits 1 if one was refused.
    """
    client = connect_for(job_id, filters)
    if job_id is None:
        raise typer.Exit(bulk.cancel(client, filters, force=force, yes=yes, as_json=as_json))
    job = client.cancel(job_id, force=force)
    if as_json:
        output.print_json(job)
    else:
        reason = job.cancel_reason or f"The job is {job.status}."
        output.say(f"Cancel {job.cancel}. {reason}{' Add --force.' if job.cancel_needs_force else ''}")
    if job.cancel == "refused":
        raise typer.Exit(Exit.ERROR)


def delete(job_id: JobId, yes: Yes = False, as_json: Json = False) -> None:
    """Permanently erase an ended job's upload, request, output and files."""
    client = connect()
    confirm(f"Erase the upload, request, output and files of {job_id} for good?", yes=yes)
    job = client.delete(job_id)
    if as_json:
        output.print_json(job)
        return
    has_key = job.key != job.id  # An expired job has no key.
    output.say(f"Erased {job.id}.{' Its key stays spent.' if has_key else ''}")
    if job.uploads_in_use:
        output.say(
            f"Uploads that stay until the other jobs that use them go: {job.uploads_in_use}.", "yellow"
        )
    if job.steps_in_use:
        output.say(f"Steps that stay, since another chain uses them: {job.steps_in_use}.", "yellow")


def erase_user(
    visitor: Annotated[str | None, Option(metavar="ID", help="Erase this user of your app.")] = None,
    owner: Annotated[
        str | None,
        Option(metavar="NAME", help="Erase the end user with this owner, such as visitor:APP:ID or user:ID."),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Permanently erase a user's jobs, uploads and tokens, and their name in reports.

    It exits 5 while anything is left.
    """
    if (visitor is None) == (owner is None):
        raise misuse("Give either --visitor ID or --owner NAME.")
    client = connect()
    whose = owner or f"visitor:{client.me().owner}:{visitor}"
    confirm(f"Erase every job, upload and token of {whose} for good?", yes=yes)
    erasure = client.erase_user(visitor=visitor, owner=owner)
    if as_json:
        output.print_json(erasure)
    else:
        left = f"Nothing of {whose} is left." if erasure.done else "Run this again once these have ended:"
        output.say(f"Jobs erased: {erasure.erased_jobs:,}. {left}")
        for job in erasure.unfinished_jobs:
            output.say(f"  {job.id}  {job.status}")
        if erasure.uploads_in_use:
            output.say(
                f"  The jobs that still use their uploads, of which there are {erasure.uploads_in_use:,}."
            )
    if not erasure.done:
        raise typer.Exit(Exit.NO_ANSWER)


def _hold_to(client: CommandClient, job: Job, max_usd: Decimal | None) -> None:
    (plan,) = client.plans_of([job])
    outdated.warn_of_old_requests([plan] if plan.to_pay_again else [])
    # If the job is past the attempt that was seen, this is a repeat, which pays nothing.
    if max_usd is not None and job.attempt >= client.get(job).attempt:
        cost.hold_to(max_usd, cost.prices([plan.to_pay_again]))


def _as_seen(client: Client, job_id: str, attempt: int | None) -> Job:
    """Reads the job as being at --attempt, so that the API acts only if it still is."""
    job = client.get(job_id)
    return replace(job, attempt=attempt or job.attempt)
