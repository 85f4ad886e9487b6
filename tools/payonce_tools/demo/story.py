"""Runs two jobs through the real command line, kills one midway, and counts the providers' charges."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rich.filesize import decimal as file_size
from rich.text import Text

from payonce.config.load import parse_config, read_toml
from payonce.homes.embedded import folder as data_folder
from payonce.homes.embedded.secrets import variable
from payonce_tools.simulator import Delay, Simulator, simulator_for
from payonce_tools.terminal.exits import Failure
from payonce_tools.terminal.output import print_table, say, text

CONFIG = Path(__file__).with_name("payonce.toml")
PHOTO = Path(__file__).with_name("portrait.jpg")

_VIDEO = "submit --preset video -p 'prompt=A paper boat sails down a rainy street' --key boat"
_COLORS = f"submit --preset colors --file {PHOTO.name} --key portrait"
_TIMEOUT_SECONDS = 120


def run(folder: Path, simulators: Mapping[str, Simulator] | None = None) -> None:
    folder.mkdir(exist_ok=True)
    simulators = simulators or simulate()
    with ExitStack() as stack:
        for simulator in simulators.values():
            stack.enter_context(simulator)
        project = _Project(Path(stack.enter_context(tempfile.TemporaryDirectory())), simulators, stack)
        say("The real command line and data folder, with simulated providers.", "dim")
        say("Nothing leaves this machine.", "dim")

        _step("1. A video from Sume, and a kill at the worst moment")
        sume = simulators["sume"]
        sume.inject("submit", Delay(_TIMEOUT_SECONDS))
        first = project.start(_VIDEO)
        give_up_at = time.monotonic() + _TIMEOUT_SECONDS
        while not sume.ledger:
            if first.poll() is not None or time.monotonic() > give_up_at:
                raise Failure("The video's submit did not reach Sume.", *_kill_and_read_errors(first))
            time.sleep(0.01)
        first.kill()
        first.wait()
        say(f"   Sume has charged ${sume.ledger[0].usd}, and has not answered yet.")
        say(f"   kill -9 {first.pid}", "bold red")

        _step("2. The same command again, and beside it an analysis of NASA's portrait of Eileen Collins")
        commands = {"sume": project.start(_VIDEO), "selfie": project.start(_COLORS)}

        _step("3. The results")
        jobs = {name: project.finish(name, command, folder) for name, command in commands.items()}

        _step("4. The providers' own ledgers")
        _count_charges(simulators, jobs)


def simulate() -> dict[str, Simulator]:
    document = read_toml(CONFIG)
    # The simulator has no address until it starts.
    document["providers"]["selfie"]["base_url"] = "https://simulated.invalid"
    simulators = {
        name: simulator_for(name, provider.description, duration_seconds=1, one_origin=True)
        for name, provider in parse_config(document).providers.items()
    }
    for simulator in simulators.values():
        simulator.hint = 1
    return simulators


class _Project:
    """What `payonce init --local` makes, in a folder that goes when the demo ends."""

    def __init__(self, path: Path, simulators: Mapping[str, Simulator], stack: ExitStack) -> None:
        self._path = path
        self._stack = stack
        config = CONFIG.read_text(encoding="utf-8")
        # Neither a real key nor a real deployment is passed on.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.endswith(("_API_KEY", "PAYONCE_URL"))
        }
        for name, simulator in simulators.items():
            table = f"[providers.{name}]\n"
            config = config.replace(table, f'{table}base_url = "{simulator.base_url}"\n')
            self._environment[variable(name)] = simulator.api_key
        (path / "payonce.toml").write_text(config, encoding="utf-8")
        shutil.copy(PHOTO, path)
        data_folder.Folder(path / data_folder.NAME, create=True).close()

    def start(self, line: str) -> subprocess.Popen[str]:
        say(f"   $ payonce {line}")
        command = subprocess.Popen(
            [sys.executable, "-m", "payonce_tools.cli", *shlex.split(line), "--json"],
            cwd=self._path,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(command)
        self._stack.callback(command.kill)
        return command

    def finish(self, name: str, command: subprocess.Popen[str], folder: Path) -> dict[str, Any]:
        printed, said = command.communicate(timeout=_TIMEOUT_SECONDS)
        if command.returncode != 0:
            raise Failure(f"The {name} job did not succeed.", *said.splitlines())
        job: dict[str, Any] = json.loads(printed)
        paths = [
            Path(
                shutil.copyfile(self._path / file["bucket"] / file["key"], folder / f"{name}-{file['name']}")
            )
            for file in job["files"]
        ]
        if name == "selfie":
            paths.append(folder / "selfie-report.json")
            paths[-1].write_text(json.dumps(job["output"], indent=2) + "\n")
        for path in paths:
            say(Text.assemble(text(f"   {path} "), (f"({file_size(path.stat().st_size)})", "dim")))
        return job


def _step(title: str) -> None:
    say()
    say(title, "bold")


def _kill_and_read_errors(command: subprocess.Popen[str]) -> list[str]:
    command.kill()
    return command.communicate()[1].splitlines()


def _count_charges(simulators: Mapping[str, Simulator], jobs: dict[str, dict[str, Any]]) -> None:
    rows, wrong = [], []
    for name, job in jobs.items():
        simulator = simulators[name]
        charged = [charge.provider_job_id for charge in simulator.ledger]
        if charged != [job["provider_job_id"]]:
            wrong.append(f"{name} made {len(charged)} charges, for: {', '.join(charged) or 'nothing'}")
        count = text(len(charged), "bold green" if len(charged) == 1 else "bold red")
        rows.append((f"   {name}", len(simulator.received("submit")), count, " ".join(charged)))
    print_table(("   PROVIDER", "SUBMITS", "CHARGES", "FOR ITS JOB"), rows)
    say()
    if wrong:
        raise Failure("Each provider should have charged once, for the job that payonce holds.", *wrong)
    say("One charge each.", "bold green")
    say(
        "The job was on disk before it was sent, so the second run sent the same request and idempotency key."
    )
    say("Next, a real job on this machine: payonce init --local", "dim")
