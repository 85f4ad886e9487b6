"""The embedded home: kills, processor time beside DBOS, memory, and how it scales.

python -m bench.embedded [kills] [dbos] [waiting] [scale]
"""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from bench.tables import print_table
from payonce.core import limits
from payonce.core.job import job_id
from payonce.homes.embedded.folder import Folder
from payonce.homes.interfaces import Put
from payonce.store.jobs import job_key
from payonce_client import Client
from payonce_tools.host.host import Host, open_home, read_config
from payonce_tools.simulator import Delay
from tests.harness import copies_of, eventually
from tests.homes.commands import Command
from tests.homes.kills import under_kills
from tests.homes.project import SERVERS_PYTHON, Project
from tests.programs import ROOT

_JOBS = 200
_IN_FLIGHT = 20


def kills(scratch: Path) -> None:
    run = partial(
        under_kills, jobs=_JOBS, kills=20, freezes=3, frozen_seconds=limits.CLAIM_LEASE_SECONDS + 10
    )
    with ThreadPoolExecutor() as pool:
        tallies = {kind: pool.submit(run, scratch / kind, kind) for kind in ("sume", "luma")}
    print_table(
        f"{_JOBS} jobs under 20 SIGKILLs, and 3 SIGSTOPs that outlast AWS's lease",
        ["Provider", "Charges", "Double charges", "Forgotten", "Results", "For a person", "of them paid"],
        ([kind, *tally.result()[:6]] for kind, tally in tallies.items()),
    )


def dbos(scratch: Path) -> None:
    rows = []
    contestants: dict[str, Callable[..., Command]] = {
        "DBOS, with requests.get and post": _on_dbos,
        "DBOS, with a tuned Session": lambda *arguments: _on_dbos(*arguments, "tuned"),
        "payonce": _on_payonce,
    }
    # The contestants take turns several times, since the same run's processor time varies by a third.
    runs = [
        {name: _timed_run(scratch / f"{name} {turn}", start) for name, start in contestants.items()}
        for turn in range(9)
    ]
    for name, start in contestants.items():
        seconds, polls = (statistics.median(run[name][it] for run in runs) for it in (0, 1))
        with closing(Project(scratch / f"{name}-killed", "luma")) as project:
            project.provider.inject("submit", Delay(60), times=None)
            doomed = start(project, _IN_FLIGHT)
            eventually(partial(len, project.provider.ledger))
            time.sleep(3)
            doomed.send_signal(signal.SIGKILL)
            in_flight = len(project.provider.ledger)
            project.provider.clear_faults()
            start(project, _IN_FLIGHT).ends()
            rows.append((name, 1000 * seconds / _JOBS, polls, in_flight, len(project.provider.ledger)))
    print_table(
        f"{_JOBS} jobs: a submit, three polls a second apart, a download; then {_IN_FLIGHT} under a kill",
        [
            "",
            "Processor ms a job",
            "payonce's share",
            "Polls a job",
            "Submits in flight at the kill",
            "Charges",
        ],
        ([name, f"{ms:.1f}", f"{rows[-1][1] / ms:.2f}", *rest] for name, ms, *rest in rows),
    )


def waiting(scratch: Path) -> None:
    rows = []
    for jobs in (100, 10_000):
        settings = "learn = false\nfirst_wait_seconds = 1500\nmin_interval_seconds = 1500"
        with closing(Project(scratch / str(jobs), "luma", settings=settings, seconds=3600)) as project:
            threads, peak = _on_payonce(project, jobs, "hold").ends().json
            rows.append((f"{len(project.provider.ledger):,}", threads, f"{peak / limits.MB:.0f}"))
    print_table("Jobs waiting at their provider", ["Jobs", "Threads", "Peak MB"], rows)


def scale(scratch: Path) -> None:
    with closing(_stored(scratch / "few", 1000)) as few, closing(_stored(scratch / "many", 100_000)) as many:
        operations = [_operations(few), _operations(many)]
        rows = []
        for name, repeats in (
            ("Start `serve`", 7),
            ("Get", 300),
            ("List a page", 100),
            ("`payonce list`", 7),
        ):
            # The two sizes take turns, so that the machine's load is the same for both.
            times = [[_timed(it[name]) for it in operations] for _ in range(repeats)]
            small, large = (1000 * statistics.median(column) for column in zip(*times, strict=True))
            rows.append((name, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"))
    print_table("Median ms, by jobs stored", ["", "1,000", "100,000", "Ratio"], rows)


def _timed_run(path: Path, start: Callable[..., Command]) -> tuple[float, float]:
    """Returns the processor seconds, and the polls for each job."""
    with closing(Project(path, "luma", settings="learn = false", seconds=3600)) as project:
        _finish_at_third_poll(project)
        seconds = start(project, _JOBS, "warm").ends().json
        return seconds, len(project.provider.received("poll")) / (_JOBS + 1)


def _on_dbos(project: Project, jobs: int, *more: str) -> Command:
    script = str(Path(__file__).with_name("on_dbos.py"))
    return Command(
        [str(SERVERS_PYTHON), script, project.provider.base_url, str(jobs), *more], project.path, os.environ
    )


def _on_payonce(project: Project, jobs: int, *more: str) -> Command:
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = project.environment | {"PYTHONPATH": os.pathsep.join(paths)}
    return Command(
        [sys.executable, "-m", "bench.embedded.on_payonce", str(jobs), *more], project.path, environment
    )


def _finish_at_third_poll(project: Project) -> None:
    """Ends each job at its third poll, so that both make the same calls however late their polls are."""
    provider, usual = project.provider, project.provider.dialect.poll
    polls: dict[str, int] = {}

    def poll(job: Any) -> Any:
        polls[job.id] = polls.get(job.id, 0) + 1
        if polls[job.id] == 3:
            provider.finish(job.id)
        return usual(job)

    setattr(provider.dialect, "poll", poll)  # noqa: B010


def _stored(path: Path, jobs: int) -> Project:
    """Makes a project with one real job, and copies of its record under other keys."""
    project = Project(path, "luma")
    first = project.run("submit --preset luma -p prompt=fox --key 0 --json").json["id"]
    config = read_config(path / "payonce.toml")
    with closing(open_home(Folder(project.data), config)) as home:
        store = Host(home, config, print).services.jobs
        copies = copies_of(store.require(first), range(1, jobs))
        home.table.write(*(Put(job_key(it.id), store.item_for(it)) for it in copies))
    return project


def _operations(project: Project) -> dict[str, Callable[[], object]]:
    outputs = project.serve()[1]
    client = Client(outputs["api_url"], outputs["api_key"])
    return {
        "Start `serve`": lambda: project.serve()[0].kill(),
        "Get": lambda: client.get(job_id("admin", "copy-500")),
        "List a page": lambda: client.page(limit=25),
        "`payonce list`": lambda: project.run("list"),
    }


def _timed(operation: Callable[[], object]) -> float:
    started = time.perf_counter()
    operation()
    return time.perf_counter() - started


if __name__ == "__main__":
    parts = {it.__name__: it for it in (kills, dbos, waiting, scale)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](Path(folder))
