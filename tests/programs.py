"""Runs other programs than payonce, such as git, npm and servers."""

import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def run(
    *command: object, cwd: Path, env: Mapping[str, str] | None = None, input: str = "", succeeds: bool = True
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [str(it) for it in command],
        cwd=cwd,
        env=env,
        input=input,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode == 0) == succeeds, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done


def commit_all(folder: Path) -> None:
    """Makes the folder a git repository with one commit."""
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), ("commit", "--message", "All")):
        run(*git, *command, cwd=folder)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(*command: object, **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """Runs a server in a process group of its own, so that whatever it starts ends with it."""
    with subprocess.Popen([str(it) for it in command], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
