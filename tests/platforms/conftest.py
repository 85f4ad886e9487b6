"""main_jobs.py loads this file too, on any system, so it imports nothing that only development has."""

import shutil
import sys

import pytest

from tests.platforms.programs import UV
from tests.programs import ROOT, commit_all, run


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """Makes a repository of the project's files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    ignored = [it.rstrip("/") for it in (ROOT / ".gitignore").read_text().split()]
    source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".git", *ignored))
    commit_all(source)
    return source


@pytest.fixture(scope="session")
def wheel(source):
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", source.parent / "dist", cwd=source)
    (built,) = source.parent.glob("dist/*.whl")
    return built
