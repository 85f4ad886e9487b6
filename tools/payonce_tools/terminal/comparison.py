"""How presets compare in cost, time and failures, for a batch's last lines and for an export."""

import statistics
from collections.abc import Iterable, Sequence
from datetime import datetime

from payonce_client import Job
from payonce_tools.terminal import spend_text

HEADERS = ("Jobs", "Succeeded", "Failed", "Cost", "Median time")


def seconds(job: Job) -> float | None:
    """Measures an ended job's last attempt, from when it was sent. A chain is measured from its start."""
    if any(step.take for step in job.steps or ()):
        return None  # Most of such a chain's time is spent waiting for a person to pick.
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
