"""Commands forked from a process that has done their imports, which are most of a short command's work.

Each is still a real process, with its own folder, environment, signals and exit. `python -m` on this module
is the process that they are forked from.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from tests.harness import eventually
from tests.homes.commands import Command
from tests.programs import ROOT

_IMPORTED = (
    *("payonce_tools.connection.embedded", "payonce_tools.host.files", "payonce.providers.files"),
    *(
        "payonce_tools.batch.command",
        "payonce.handlers.api",
        "payonce.handlers.reconcile",
        "payonce.handlers.submit",
    ),
    *("filelock", "filetype", "waitress.server"),
)
_one_at_a_time = threading.RLock()


class Forked(Command):
    """A command that starts by a fork. It must be a `python -m` or a `python -c`."""

    def launch(
        self, arguments: list[str], folder: Path, environment: Mapping[str, str], **streams: Any
    ) -> None:
        paths = [streams[it].name for it in ("stdin", "stdout", "stderr")]
        self.pid = _ask({"start": [arguments[1:], str(folder), dict(environment), paths]})
        self.returncode = None

    def poll(self) -> int | None:
        with _one_at_a_time:
            if self.returncode is None:
                self.returncode = _ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout: float | None = None) -> int | Any:
        eventually(lambda: self.poll() is not None, timeout or 600)
        return self.returncode


def import_ahead(module: str) -> None:
    """Imports one more module before forking, which a test's commands would otherwise each import."""
    _ask({"import": module})


@cache
def _parent() -> subprocess.Popen[str]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    parent = subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, **pipes)
    atexit.register(parent.communicate)
    return parent


def _ask(question: object) -> Any:
    with _one_at_a_time:
        print(json.dumps(question), file=_parent().stdin, flush=True)
        return json.loads(cast(IO[str], _parent().stdout).readline())


def _answer_until_forked() -> Any:
    """Answers the test's requests. It returns only in a forked child, with the command to run there."""
    answer: str | int | None
    for question in map(json.loads, sys.stdin):
        if "import" in question:
            answer = importlib.import_module(question["import"]).__name__
        elif "poll" in question:
            ended, status = os.waitpid(question["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif (answer := os.fork()) == 0:
            return question["start"]
        print(json.dumps(answer), flush=True)
    sys.exit()


def _become(arguments: list[str], folder: str, environment: dict[str, str], streams: list[str]) -> None:
    for number, path in enumerate(streams):
        with open(path, "ab" if number else "rb") as stream:
            os.dup2(stream.fileno(), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    flag, program, *sys.argv[1:] = arguments
    if flag == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})


def _prepare() -> None:
    from typer.testing import CliRunner

    from payonce_client.homes import Embedded
    from payonce_tools.cli.app import app
    from payonce_tools.connection import waiting

    CliRunner().invoke(app, ["--version"])  # Typer imports much of itself only once it reads arguments.
    for name in _IMPORTED:
        importlib.import_module(name)
    # With short pauses, a wait ends soon after its job.
    Embedded.longest_pause = waiting.LONGEST_PAUSE_SECONDS = 0.3  # type: ignore[assignment]


if __name__ == "__main__":
    gc.disable()
    _prepare()
    gc.freeze()
    gc.enable()
    _become(*_answer_until_forked())
