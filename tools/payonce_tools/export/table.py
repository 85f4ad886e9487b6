"""jobs.csv, which has a line for each job of an export."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from payonce_client import Job
from payonce_tools.export.contents import Entry, values_of, without_links
from payonce_tools.export.files import ExportedFile
from payonce_tools.terminal import comparison, job_text
from payonce_tools.terminal.tables import csv_cell, csv_file

NAME = "jobs.csv"


def render(entries: Sequence[Entry], downloads: Mapping[str, ExportedFile]) -> bytes:
    # A step that several chains share has one line, with the first of them. A sheet's own rows come first.
    lines, jobs = dict[str, dict[str, object]](), dict[str, Job]()
    for entry in entries:
        for job in (job for job in (entry.job, *entry.steps) if job.id not in jobs):
            jobs[job.id], lines[job.id] = job, _line(entry, job, downloads)
    taken = set(next(iter(lines.values())))
    for kind, values in (
        ("param", values_of),
        ("output", lambda job: job.columns or {}),
        ("tag", lambda job: job.tags),
    ):
        for job_id, line in lines.items():
            for name, value in values(jobs[job_id]).items():
                line[f"{kind}:{name}" if kind == "tag" or name in taken else name] = value
        taken.update(*lines.values())
    headers = list(dict.fromkeys(name for line in lines.values() for name in line))
    table = (headers, *(map(line.get, headers) for line in lines.values()))
    return csv_file([without_links(csv_cell(cell)) for cell in cells] for cells in table)


def _line(entry: Entry, job: Job, downloads: Mapping[str, ExportedFile]) -> dict[str, object]:
    """Gives a job's fixed columns. A chain's line has no cost, so that it is not summed with its steps'."""
    own = [downloads[file.key] for file in job.files if file.key in downloads]
    spend, position = None if job.steps else job.spend, entry.position
    errors = [f"{job.error.code}: {job.error.message}" if job.error else None, *(it.problem for it in own)]
    return {
        "sheet": position and position.sheet,
        "row": position and position.row,
        "key": entry.row_key,
        "take": position and position.take,
        "step": None if job is entry.job else entry.role_of(job),
        "preset": job.preset,
        "provider": job.provider,
        "status": job_text.status_name(job),
        "stated_usd": spend and Decimal(spend.stated_usd),
        "estimated_usd": spend and Decimal(spend.estimated_usd),
        "unknown": spend and spend.unknown,
        "time_seconds": comparison.seconds(job),
        "files": "\n".join(it.path.as_posix() for it in own if not it.problem),
        # Beside an image or a video, the output is only the provider's own record of that file.
        "output": job.output if all(it.content_type.startswith("text/") for it in job.files) else None,
        "error": "\n".join(filter(None, errors)),
        "job_id": job.id,
        "step_of": "\n".join(job.step_of),
        "created_at": job.created_at,
        "summary": job.summary,
    }
