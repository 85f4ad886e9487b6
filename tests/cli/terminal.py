"""Runs the commands: in this process where that is enough, and in their own where it is not."""

import json
import os
import shlex
import subprocess
import sys

from typer.testing import CliRunner

from payonce_tools.cli.app import app
from tests.harness import eventually

PAYONCE = [sys.executable, "-m", "payonce_tools.cli"]


def run(line, stack=None, *, exits=0, **options):
    env = {"PAYONCE_URL": stack and stack.api_url, "PAYONCE_API_KEY": stack and stack.api_key}
    result = CliRunner().invoke(app, shlex.split(line), env=env, catch_exceptions=False, **options)
    assert result.exit_code == exits, result.output
    return result


def run_json(line, stack=None, **options):
    return json.loads(run(f"{line} --json", stack, **options).stdout)


def environment(stack=None, **more):
    """With none of this machine's keys."""
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    return kept | ({"PAYONCE_URL": stack.api_url, "PAYONCE_API_KEY": stack.api_key} if stack else {}) | more


class Process:
    def __init__(self, line, folder, env, stdin=subprocess.DEVNULL):
        self._log = folder / f"{id(self)}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*PAYONCE, *shlex.split(line)], cwd=folder, env=env, stdin=stdin, stdout=log, stderr=log
            )

    @property
    def text(self):
        return self._log.read_text()

    def until(self, check):
        def arrived():
            ended = self.process.poll() is not None
            found = check()
            assert found or not ended, self.text
            return found

        return eventually(arrived, seconds=180)

    def end(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        return self.process.wait(timeout=240)
