"""payonce on one machine, beside the vendors' own SDKs. Run: python -m bench.race [PART]…

The parts are `sdks`, `slots`, `kill` and `again`. ROWS in the environment sets the size of the last.
"""

import os
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bench.tables import print_table
from payonce.homes.embedded.folder import NAME, Folder
from payonce.homes.embedded.secrets import variable
from payonce.homes.embedded.width import NARROW, WIDE
from payonce_tools.simulator import Delay, Simulator
from payonce_tools.simulator.account import Route
from tests.harness import eventually
from tests.homes.project import Project
from tests.programs import ROOT

MODELS = {"replicate": "acme/painter", "fal": "fal-ai/flux/dev", "openai": "gpt-image-2.6-flare"}
PAYONCE = ("-m", "payonce_tools.cli")
BATCH = (*PAYONCE, "batch", "rows.csv", "--preset", "work", "--yes", "--download", "out")
# The aim is this share of the SDK's time, plus a second for each step.
AIM_RATIO = 1.15


class Race(NamedTuple):
    title: str
    vendor: str
    seconds: tuple[float, float]  # Each job takes a seeded random time in this range.
    rows: int = 1
    steps: int = 1


class Lap(NamedTuple):
    seconds: float
    status_reads: int


RACES = (
    Race("One 5 s image at Replicate", "replicate", (5, 5)),
    Race("A chain of three 5 s steps at Replicate", "replicate", (5, 5), steps=3),
    Race("60 rows of 6 to 10 s at fal", "fal", (6, 10), rows=60),
    Race("48 images of 10 s at OpenAI", "openai", (10, 10), rows=48),
)


def run(folder: Path, provider: Simulator, *arguments: str) -> None:
    """Runs Python with the simulator's key, and with no other key, URL or proxy of the user's."""
    environment = {
        "PYTHONPATH": str(ROOT),
        "HOME": str(folder),
        "PAYONCE_SAVER": "off",  # After a Ctrl-C, a saver would wait for a simulator that has gone.
        variable(provider.kind): provider.api_key,
    }
    command = [sys.executable, *arguments]
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if ended.returncode:
        raise RuntimeError(f"{arguments} exited with {ended.returncode}:\n{ended.stderr[-2000:]}")


@contextmanager
def new_project(provider: Simulator, work: Race, settings: str = "") -> Iterator[Path]:
    """Makes a folder with no history, whose config has only the provider's address and the presets."""
    model = MODELS[work.vendor]
    names_model = f'input.model = "{model}"' if work.vendor == "openai" else f'endpoint = "{model}"'
    config = f"""
        [providers.{work.vendor}]
        base_url = "{provider.base_url}"
        {settings}
        [presets.{"image" if work.steps > 1 else "work"}]
        provider = "{work.vendor}"
        {names_model}
        input.prompt = "{{{{prompt}}}}"
        params.prompt.type = "string"
    """
    if work.steps > 1:
        config += '[presets.work]\nparams.prompt.type = "string"\n'
        for step in range(work.steps):
            config += f"""
                [[presets.work.steps]]
                name = "step{step}"
                preset = "image"
                params.prompt = "{{{{prompt}}}}, step {step}"
            """
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "payonce.toml").write_text(config)
        (folder / "rows.csv").write_text("prompt\n" + "".join(f"row {row}\n" for row in range(work.rows)))
        Folder(folder / NAME, create=True).close()
        yield folder


def lap(provider: Simulator, work: Race, folder: Path, *arguments: str) -> Lap:
    """Times a command from its start until it has written its last file."""
    dice = random.Random(1)

    def time_the_job(route: Route) -> Delay | None:
        if route != "submit":
            return None
        provider.duration_seconds = dice.uniform(*work.seconds)
        # OpenAI's reply to the submit is the result, so that reply takes the job's whole time.
        return Delay(provider.duration_seconds) if work.vendor == "openai" else None

    provider.choose_fault = time_the_job
    charges, reads, started = len(provider.ledger), len(provider.received("poll")), time.time()
    run(folder, provider, *arguments)
    files = [path for path in (folder / "out").rglob("[!.]*") if path.is_file()]
    if (len(files), len(provider.ledger) - charges) != (work.rows, work.rows * work.steps):
        raise RuntimeError(f"{work.title}: {len(files)} files, for {len(provider.ledger) - charges} charges.")
    return Lap(max(path.stat().st_mtime for path in files) - started, len(provider.received("poll")) - reads)


def race(work: Race) -> list[object]:
    submit = (*PAYONCE, "submit", "--preset", "work", "-p", "prompt=a fox", "--download", "out")
    with Simulator(work.vendor, one_origin=True) as provider:
        with new_project(provider, work) as folder:
            ours = lap(provider, work, folder, *(BATCH if work.rows > 1 else submit))
        with TemporaryDirectory() as scratch:
            task = (work.vendor, provider.base_url, MODELS[work.vendor], str(work.rows), str(work.steps))
            theirs = lap(provider, work, Path(scratch), "-m", "bench.race.on_sdk", *task)
    return [
        work.title,
        *(f"{ours.seconds:.1f}", f"{theirs.seconds:.1f}", f"{ours.seconds / theirs.seconds:.2f}"),
        f"{AIM_RATIO * theirs.seconds + work.steps:.1f}",
        *(ours.status_reads, theirs.status_reads),
        f"{ours.status_reads / theirs.status_reads:.2f}" if theirs.status_reads else "",
    ]


def sdks() -> None:
    header = ["", "payonce s", "SDK s", "Ratio", "Aim s", "payonce's status reads", "The SDK's", "Ratio"]
    print_table("From the command to the last file", header, map(race, RACES))


def slots() -> None:
    work = Race("40 instant jobs", "replicate", (0, 0), rows=40)

    def row(settings: str) -> list[object]:
        with (
            Simulator(work.vendor, one_origin=True) as provider,
            new_project(provider, work, settings) as folder,
        ):
            return [settings or "No limit", f"{lap(provider, work, folder, *BATCH).seconds:.1f}"]

    print_table(work.title, ["", "Seconds"], map(row, ("", "max_in_flight = 2")))


def kill() -> None:
    line = "batch rows.csv --preset luma --yes"

    def row(moment: str, in_flight: int) -> list[object]:
        with TemporaryDirectory() as scratch, closing(Project(Path(scratch), "luma", seconds=0)) as project:
            (project.path / "rows.csv").write_text("prompt\n" + "".join(f"row {n}\n" for n in range(100)))
            project.provider.inject("submit", Delay(30), times=None)
            command = project.start(line)
            eventually(lambda: len(project.provider.ledger) >= in_flight)
            command.kill()
            command.wait()
            project.provider.clear_faults()
            project.run(line, 4)
            statuses = list(project.statuses().values())
            counts = statuses.count("unconfirmed"), statuses.count("succeeded")
            return [moment, *counts, len(project.provider.ledger)]

    print_table(
        "100 rows at a provider with no keys, killed while it is slow to answer, and run again",
        ["Killed", "Unconfirmed", "Succeeded", "Charges"],
        map(row, ("In the first second", "At full width"), (NARROW, WIDE)),
    )


def again() -> None:
    work = Race("A finished sheet, run again", "replicate", (0, 0), rows=int(os.environ.get("ROWS", 1000)))
    with Simulator(work.vendor, one_origin=True) as provider, new_project(provider, work) as folder:
        lap(provider, work, folder, *BATCH)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run(folder, provider, *BATCH)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        row = [f"{work.rows:,}", f"{seconds:.1f}", len(provider.ledger) - work.rows]
    print_table(work.title, ["Rows", "Processor seconds", "New charges"], [row])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sdks, slots, kill, again)}
    for name in sys.argv[1:] or parts:
        parts[name]()
