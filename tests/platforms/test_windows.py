"""The main jobs under Windows' own build of Python, in Wine, from the wheel and in a virtual environment."""

import os
import subprocess

import pytest

from tests.platforms.programs import MAIN_JOBS, TEST_PACKAGES, UV, installed
from tests.programs import ROOT, run

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def wine(installs):
    python = installed("windows")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(installs),
        "LANG": "C.UTF-8",
        "WINEPREFIX": str(installs / "wine"),
        "WINEPATH": f"{python};{python / 'Library/bin'}",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",  # Wine would offer to download these.
    }
    yield lambda *command: run("wine", *command, cwd=ROOT, env=environment).stdout
    # This ends only the programs of this Wine prefix.
    subprocess.run(["wineserver", "--kill"], env=environment, check=False)


def test_the_main_jobs_run(wine, wheel, installs):
    venv = installs / "venv"
    wine(installed("windows/python.exe"), "-m", "venv", "--without-pip", f"Z:{venv}")
    python = venv / "Scripts/python.exe"
    platform, version = wine(python, "-c", "import sys; print(sys.platform, sys.winver)").split()
    assert platform == "win32"

    target = (
        "--target",
        venv / "Lib/site-packages",
        "--python-platform",
        "windows",
        "--python-version",
        version,
    )
    run(UV, "pip", "install", *target, "--constraint", "constraints.txt", wheel, *TEST_PACKAGES, cwd=ROOT)
    wine(python, *MAIN_JOBS, "-n", "3", "--timeout", "900")  # A program in Wine mostly waits for its server.
