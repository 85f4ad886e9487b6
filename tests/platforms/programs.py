"""The programs that scripts/platform-tools.sh installs, and a way to run one as a server."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.infra.templates import ROOT

UV = Path(sys.executable).with_name("uv")
TOOLS = ROOT / ".tools/platforms"
# What main_jobs.py and the conftest.py above it need, besides payonce.
TEST_PACKAGES = ("pytest", "pytest-timeout", "pytest-xdist", "hypothesis")
MAIN_JOBS = ("-m", "pytest", "-p", "no:cacheprovider", "-q", "--tb=short", "tests/platforms/main_jobs.py")


def installed(path):
    assert (TOOLS / path).exists(), f"{path} is not installed. Run these tests with `make platforms`."
    return TOOLS / path


def free_ports(count):
    """They are below the range that Linux gives to other sockets, so none is taken before it is used."""
    found = []
    with ExitStack() as held:
        for port in range(10_000 + os.getpid() % 1000 * 20, 32_000):
            with suppress(OSError):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
                found.append(port)
            if len(found) == count:
                break
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(*command, **options):
    """Runs it in a process group of its own, so that whatever it starts ends with it."""
    with subprocess.Popen([str(it) for it in command], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
