"""What a command does with the job that it started or was given: wait, save its files, and report."""

from collections.abc import Sequence
from pathlib import Path

import typer
from msgspec.structs import asdict, replace

from payonce_client import Client, Job, ProviderPaused, WaitStopped
from payonce_client.downloads import safe_name
from payonce_client.waiting import JOB_GOES_ON
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import job_text, output, progress
from payonce_tools.terminal.exits import Exit, exit_for


def follow(
    client: Connection,
    job: Job,
    *,
    wait: bool,
    timeout: int | None,
    as_json: bool,
    directory: Path | None = None,
    pays: bool = True,
) -> None:
    """Prints the job and ends the command with its exit code, after any wait and download.

    `timeout` and `directory` each imply `wait`, and so does a job that needs this command to run. Without
    `pays`, the command only watches, and takes on no job to send.
    """
    # A step that was resumed or retried carries its chains on, and this command may be all that runs them.
    chains = [client.get(it) for it in job.step_of] if pays else []
    needed = pays and client.take_on([job, *chains])
    if job.active and (needed or wait or timeout is not None or directory is not None):
        job = replace(job, **asdict(_wait(client, job, timeout)))  # This keeps a submit's `created`.
    for chain in map(client.get, chains) if needed else ():
        ended = _wait(client, chain, timeout) if chain.active else chain
        output.note(f"Its chain, {ended.id}, is now {ended.status}.")
    # Each job gets a folder, since most jobs' files have the same names.
    saving = directory / folder_for(job) if directory and job.status == "succeeded" else None
    paths = save_files(client, job, saving) if saving else ()
    if saving and job.error:  # The download has fetched again what was gone.
        job = replace(job, error=None)
    job_text.print_job(job, as_json=as_json, saved=saving is not None)
    for path in paths:
        output.note(f"Saved {path}")
    if saving and not paths:
        output.note(job_text.no_files(job))
    raise typer.Exit(exit_for(job))


def folder_for(job: Job) -> Path:
    return Path(safe_name(job.id))


def save_files(
    client: Client, job: Job, directory: Path, *, overwrite: bool = False, unfinished: bool = False
) -> Sequence[Path]:
    with progress.transfer("Downloading") as on_progress:
        return client.download(
            job, directory, overwrite=overwrite, unfinished=unfinished, on_progress=on_progress
        )


def _wait(client: Connection, job: Job, timeout: int | None) -> Job:
    label = job.preset or job.provider
    client.check_can_wait(job)
    output.note(f"Waiting for {job.id}. Ctrl-C stops the wait, and cancels nothing.", "dim")

    def on_update(now: Job) -> None:
        bars.update(label, now)
        client.check_can_wait(now)

    try:
        with progress.JobBars() as bars:
            bars.update(label, job)
            return client.wait(job, timeout=timeout, on_update=on_update)
    except ProviderPaused as paused:
        return paused.job
    except WaitStopped as stopped:
        stopped.message = stopped.message.replace(JOB_GOES_ON, client.after_stopping)
        raise
    except KeyboardInterrupt:
        output.note(f"Stopped waiting. {client.after_stopping} To wait again:")
        output.note(f"  payonce watch {job.id}")
        raise typer.Exit(Exit.INTERRUPTED) from None
