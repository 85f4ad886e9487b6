"""The programs that scripts/platform-tools.sh installs."""

import os
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.programs import ROOT

UV = Path(sys.executable).with_name("uv")
TOOLS = ROOT / ".tools/platforms"
# main_jobs.py and the conftest.py above it need these packages, besides payonce.
TEST_PACKAGES = ("pytest", "pytest-timeout", "pytest-xdist", "hypothesis")
MAIN_JOBS = ("-m", "pytest", "-p", "no:cacheprovider", "-q", "--tb=short", "tests/platforms/main_jobs.py")


def installed(path):
    assert (TOOLS / path).exists(), f"{path} is not installed. Run these tests with `make platforms`."
    return TOOLS / path


def free_ports(count):
    """Returns ports below the range that Linux gives to other sockets, so none is taken before its use."""
    found = []
    with ExitStack() as held:
        for port in range(10_000 + os.getpid() % 1000 * 20, 32_000):
            with suppress(OSError):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
                found.append(port)
            if len(found) == count:
                break
    return found
