"""A sheet run again and again, each run killed or frozen at a random moment, and the provider's count."""

import random
import signal
import time
from contextlib import closing
from pathlib import Path

from payonce_tools.simulator import Delay
from tests.harness import eventually
from tests.homes.commands import Command
from tests.homes.project import Project
from tests.tally import Tally, prompt, tally


def under_kills(
    path: Path,
    kind: str,
    *,
    jobs: int,
    kills: int,
    freezes: int,
    frozen_seconds: float,
    forked: bool = False,
) -> Tally:
    """Runs a batch again and again, killing or freezing it, and tallies the charges.

    A frozen run is woken only after the later ones have had the folder for `frozen_seconds`.
    """
    dice, line = random.Random(1), f"batch rows.csv --preset {kind} --yes"
    with closing(Project(path, kind, forked=forked)) as project:
        provider = project.provider
        # Replies come late, so that most kills land between a charge and its answer.
        provider.choose_fault = lambda route: Delay(dice.uniform(0, 0.3)) if route == "submit" else None
        (path / "rows.csv").write_text("prompt\n" + "\n".join(map(prompt, range(jobs))))
        signals = [signal.SIGKILL] * (kills - 1) + [signal.SIGSTOP] * freezes
        frozen: list[Command] = []
        for number in [*dice.sample(signals, len(signals)), signal.SIGKILL]:
            command = project.start(line)
            _let_it_work(project, command, requests=dice.randint(1, jobs // (kills + freezes)))
            command.send_signal(number)
            if number == signal.SIGSTOP:
                frozen.append(command)
                _freeze_outside_a_write(project, command)
        last = project.start(line)
        time.sleep(frozen_seconds)
        for command in frozen:
            command.send_signal(signal.SIGCONT)
        for command in (*frozen, last):
            command.ends(0, 4)

        rows = project.run(f"{line} --wait --json", 0, 4).json["rows"]
        stored = {job["id"]: job for job in project.run("list --all --json").json["jobs"]}
        by_prompt = {row["values"]["prompt"]: stored[row["job_id"]] for row in rows}
        if len(stored) != jobs or {job["status"] for job in stored.values()} - {"succeeded", "unconfirmed"}:
            raise RuntimeError("The run did not come to a clean rest.")
        saved = (project.data / job["files"][0]["key"] for job in stored.values() if job["files"])
        return tally(
            provider.ledger,
            known_ids={job["provider_job_id"] for job in stored.values()},
            results=sum(path.stat().st_size > 0 for path in saved),
            flagged={text for text, job in by_prompt.items() if job["needs_attention"]},
        )


def _let_it_work(project: Project, command: Command, requests: int) -> None:
    goal = len(project.provider.requests) + requests
    eventually(lambda: len(project.provider.requests) >= goal or command.poll() is not None)


def _has_stopped(command: Command) -> bool:
    """Says whether all of the command's threads have stopped.

    On a busy machine, a thread can start a write long after the signal was sent.
    """
    try:
        threads = [path.read_text() for path in Path(f"/proc/{command.pid}/task").glob("*/stat")]
    except OSError:  # A thread has just ended.
        return False
    return all(stat.rpartition(") ")[2][0] in "TZ" for stat in threads)


def _freeze_outside_a_write(project: Project, command: Command) -> None:
    """Moves the freeze out of any write, where it would only block every other run until it ended."""
    while eventually(lambda: _has_stopped(command)) and project.is_being_written():
        command.send_signal(signal.SIGCONT)
        time.sleep(0.002)
        command.send_signal(signal.SIGSTOP)
