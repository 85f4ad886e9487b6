import shlex
import subprocess

import pytest

from tests.homes.commands import Command
from tests.stack.command_line import PAYONCE, environment


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spawn(tmp_path):
    """Starts commands in processes of their own. Each one's `text` has both its streams, in order."""
    started = []

    def start(line, env=None, **options):
        arguments = [*PAYONCE, *shlex.split(line)]
        started.append(
            Command(arguments, tmp_path, env or environment(), stderr=subprocess.STDOUT, **options)
        )
        return started[-1]

    yield start
    for command in started:
        command.kill()
        command.wait()
