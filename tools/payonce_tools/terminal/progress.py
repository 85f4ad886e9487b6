"""Shows progress as live bars on a terminal, and anywhere else as a line for each change."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self, TypeVar

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn
from rich.progress_bar import ProgressBar
from rich.table import Table

from payonce_client import Job
from payonce_tools.terminal import job_text, output

T = TypeVar("T")

_NEARLY_DONE = 0.99
_LOG_SECONDS = 30


def estimate(job: Job, *, running_seconds: float, since_read: float) -> tuple[float | None, float | None]:
    """Returns the share that is done and the seconds that are left. Either is None if it is not known."""
    if not job.active:
        return 1 if job.status == "succeeded" else job.progress or 0, None
    left = None if job.eta_seconds is None else max(1, job.eta_seconds - since_read)
    share = job.progress
    if not share and left is not None:
        share = running_seconds / (running_seconds + left)
    return None if share is None else min(share, _NEARLY_DONE), left


@dataclass
class _Bar:
    job: Job
    read_at: float = field(default_factory=time.monotonic)


class JobBars:
    """One bar for each label. Any thread may update one."""

    def __init__(self, console: Console = output.err, *, transient: bool = True) -> None:
        self._console = console
        self._bars: dict[str, _Bar] = {}
        self._live = Live(
            console=console, get_renderable=self._table, refresh_per_second=8, transient=transient
        )

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def update(self, label: str, job: Job) -> None:
        before, self._bars[label] = self._bars.get(label), _Bar(job)
        # A blocker that needs a person ends the wait, and the command then prints it.
        if job.blocker and not job.blocked and (before is None or _cause(before.job) != _cause(job)):
            self._console.print(output.text(f"{label}: {job.blocker}", "yellow"), soft_wrap=True)
        if not self._console.is_interactive and (before is None or _line(before.job) != _line(job)):
            self._console.print(output.text(f"{label}: {_line(job)}"), soft_wrap=True)

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for label, bar in self._bars.copy().items():
            job = bar.job
            began = next((it.at for it in reversed(job.timeline) if it.status == "running"), job.created_at)
            running = max(0, job_text.seconds_since(began))
            share, left = estimate(job, running_seconds=running, since_read=time.monotonic() - bar.read_at)
            details = [
                None if share is None else f"{share:.0%}",
                job_text.duration(job_text.seconds_since(job.created_at)) if job.active else None,
                None if left is None else f"about {job_text.duration(left)} left",
            ]
            drawn = ProgressBar(None if share is None else 1, share or 0, width=24, complete_style="cyan")
            summary = output.text(", ".join(filter(None, details)), "dim")
            table.add_row(output.text(label), drawn, job_text.state(job), summary)
        return table


def _cause(job: Job) -> str | None:
    return job.blocker.cause if job.blocker else None


def _line(job: Job) -> str:
    return job_text.state(job).plain + (f", {job.progress:.0%}" if job.active and job.progress else "")


class Meter:
    """One bar for many items, and under it what holds them up."""

    def __init__(self) -> None:
        self._live = Live(console=output.err, transient=True) if output.err.is_terminal else None
        self._logged: tuple[str, Sequence[str]] = ("", ())
        self._logged_at = 0.0

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def track(self, title: str, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self.show(title, done, len(items))
            yield item

    def show(self, title: str, done: int, total: int, detail: str = "", blockers: Sequence[str] = ()) -> None:
        tally = f"{done:,}/{total:,}  {detail}".rstrip()
        if self._live:
            line = Table.grid(padding=(0, 1))
            line.add_row(title, ProgressBar(total, done, width=24), output.text(tally))
            self._live.update(Group(line, *(output.text(it, "yellow") for it in blockers)))
        elif (title, blockers) != self._logged or time.monotonic() > self._logged_at + _LOG_SECONDS:
            output.note(f"{title} {tally}")
            for blocker in blockers:
                output.note(f"  {blocker}")
            self._logged, self._logged_at = (title, blockers), time.monotonic()


@contextmanager
def transfer(label: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a bar for an upload or a download, and gives the `on_progress` callback that moves it."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn())
    with Progress(*columns, console=output.err, transient=True, disable=not output.err.is_interactive) as bar:
        task = bar.add_task(output.plain(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
