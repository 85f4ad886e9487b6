"""A user's project on one machine: a data folder, simulated providers, and commands in real processes."""

import itertools
import json
import os
import shlex
import signal
import sqlite3
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from payonce.homes.embedded.folder import DATABASE, NAME, Folder
from payonce.homes.embedded.secrets import variable
from payonce_tools.host import savers
from payonce_tools.simulator import Simulator
from tests.harness import Harness, eventually
from tests.homes.commands import Command
from tests.homes.forks import Forked
from tests.programs import ROOT

SERVERS_PYTHON = ROOT / ".tools/servers/bin/python"
_ENDPOINTS = {"sume": "video-router/generate", "luma": "generations", "fal": "fal-ai/flux/dev"}


class Project(Harness):
    """A project folder with simulated providers, whose commands each run in a real process.

    Each provider has a preset of its own name, with a `prompt`. `settings` go under each provider.
    """

    def __init__(
        self, path: Path, *kinds: str, settings: str = "", seconds: float = 0.5, forked: bool = False
    ) -> None:
        self.path, self._forked = path, forked
        self.data = path / NAME
        self.simulators = {
            kind: Simulator(kind, duration_seconds=seconds, one_origin=True).start() for kind in kinds
        }
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.endswith(("_API_KEY", "PAYONCE_URL"))
        }
        self.environment[savers.SWITCH] = "off"
        self._commands: list[Command] = []
        config = "[polling]\nfirst_wait_seconds = 1\ninterval_seconds = 1\n"
        for name, simulator in self.simulators.items():
            simulator.hint, simulator.webhooks = 1, "off"
            self.environment[variable(name)] = simulator.api_key
            config += f"""
                [providers.{name}]
                base_url = "{simulator.base_url}"
                {settings}
                [presets.{name}]
                provider = "{name}"
                endpoint = "{_ENDPOINTS[name]}"
                input = {{ prompt = "{{{{prompt}}}}" }}
                params.prompt = {{ type = "string" }}
            """
        path.mkdir(exist_ok=True)
        (path / "payonce.toml").write_text(config)
        Folder(self.data, create=True).close()

    @property
    def paid_for(self) -> list[tuple[str, str]]:
        """Returns the model and the prompt of each charge."""
        return [(charge.body["model"], charge.body["prompt"]) for charge in self.ledger]

    def write(self, name: str, content: str | bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def edit(self, old: str, new: str, name: str = "payonce.toml") -> None:
        text = (self.path / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def files(self, folder: str) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in (self.path / folder).glob("[!.]*") if file.is_file()}

    def start(self, line: str, *, without: str = "", **options: Any) -> Command:
        environment = {name: value for name, value in self.environment.items() if name != without}
        arguments = [sys.executable, "-m", "payonce_tools.cli", *shlex.split(line)]
        self._commands.append(self.command(arguments, environment, **options))
        return self._commands[-1]

    def command(self, arguments: list[str], environment: Mapping[str, str], **options: Any) -> Command:
        kind = Forked if self._forked and "preexec_fn" not in options else Command
        return kind(arguments, self.path, environment, **options)

    def run(self, line: str, *codes: int, **options: Any) -> Command:
        return self.start(line, **options).ends(*codes)

    def serve(self, flags: str = "", **options: Any) -> tuple[Command, dict[str, str]]:
        outputs = self.path / f"outputs-{len(self._commands)}.json"
        command = self.start(f"serve --port 0 --outputs-file {outputs.name} {flags}", **options)
        command.until(outputs.exists)
        return command, json.loads(outputs.read_text())

    def stopped(self, line: str, at_submit: int = 1, by: int = signal.SIGINT) -> Command:
        """Runs the command, and signals it as that submit arrives. It may end first, with fewer."""
        started: list[Command] = []
        submits = itertools.count(1)

        def choose(route: str) -> None:
            if route == "submit" and next(submits) == at_submit:
                eventually(lambda: started)[0].send_signal(by)

        self.provider.choose_fault = choose
        started.append(self.start(line))
        started[0].wait()
        self.provider.choose_fault = lambda route: None
        return started[0]

    def serve_until_idle(self) -> Command:
        server, _ = self.serve()
        eventually(lambda: not {"queued", "submitting", "running"} & set(self.statuses().values()))
        server.send_signal(signal.SIGINT)
        return server.ends()

    def jobs(self) -> dict[str, Any]:
        return {job["id"]: job for job in self.run("list --all --json").json["jobs"]}

    def statuses(self) -> dict[str, str]:
        """Reads each key's status from the database, since a command is too slow to catch a passing one."""
        if not (self.data / DATABASE).exists():
            return {}
        with closing(sqlite3.connect(self.data / DATABASE, timeout=60)) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'items'").fetchall():
                return {}
            return dict(connection.execute("SELECT caller_key, status FROM items WHERE sk = 'job'"))

    def is_being_written(self) -> bool:
        time.sleep(0.05)  # A signal takes a moment to have its effect.
        with closing(sqlite3.connect(self.data / DATABASE, timeout=0.5)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def close(self) -> None:
        for command in self._commands:
            command.kill()
            command.wait()
        if self.environment[savers.SWITCH] != "off":
            savers.stop_all(Folder(self.data))
        for simulator in self.simulators.values():
            simulator.stop()
