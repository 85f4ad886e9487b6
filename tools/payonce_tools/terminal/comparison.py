"""How presets compare in cost, time and failures, for a batch's last lines and for an export."""

import statistics
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal

from payonce.sheets.cells import shielded
from payonce_client import Job
from payonce_tools.terminal import output, spend_text

HEADERS = ("Jobs", "Succeeded", "Failed", "Cost", "Median time")
# Excel breaks a row whose cell is longer than 32,767 UTF-16 units.
CELL_CHARACTERS = 16_000


def seconds(job: Job) -> float | None:
    """Measures an ended job's last attempt, from when it was sent. A chain is measured from its start."""
    if any(step.take for step in job.steps or ()):
        return None  # Most of such a chain's time is a person's, who had to pick.
    sent = [it for it in job.timeline if it.status == "submitting"][-1:]
    if job.status not in ("succeeded", "failed") or not (starts := job.timeline[:1] if job.steps else sent):
        return None
    start, end = (datetime.fromisoformat(moment.at) for moment in (starts[0], job.timeline[-1]))
    return (end - start).total_seconds()


def seconds_cell(job: Job) -> str:
    return "" if (took := seconds(job)) is None else f"{took:.1f}"


def figures(jobs: Sequence[Job], paid: Iterable[Job]) -> list[str]:
    """Gives a text for each of HEADERS. The cost is that of `paid`, and the time that of the successes."""
    succeeded = [job for job in jobs if job.status == "succeeded"]
    times = [took for job in succeeded if (took := seconds(job)) is not None]
    return [
        f"{len(jobs):,}",
        f"{len(succeeded):,}",
        f"{sum(job.status == 'failed' for job in jobs):,}",
        spend_text.phrase(spend_text.of_jobs(paid)),
        f"{statistics.median(times):,.1f} s" if times else "-",
    ]


def cell_text(value: object) -> str:
    """Writes any JSON value for a table: text as it is, null as nothing, and the rest as JSON."""
    if isinstance(value, str | Decimal):
        return "\n".join(map(output.plain, str(value).split("\n")))
    return "" if value is None else output.plain_json(value)


def csv_cell(value: object, *, decimal_comma: bool = False) -> str:
    """Writes a value so that a spreadsheet reads a number as a number, and runs no text as a formula."""
    text = cell_text(value)
    if isinstance(value, int | float | Decimal):
        return text.replace(".", ",") if decimal_comma else text
    return shielded(text if len(text) <= CELL_CHARACTERS else text[:CELL_CHARACTERS] + "… (cut short)")
