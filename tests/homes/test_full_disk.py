"""Processes that start with no room on the disk."""

import resource
import subprocess
import sys

import pytest

SUBMIT = "submit --preset luma -p prompt=fox"


@pytest.fixture
def it(project):
    return project("luma", seconds=0)


def with_files_of_at_most(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_with_no_room_at_the_start_jobs_can_be_read_and_none_is_bought(it):
    it.run(f"{SUBMIT} --key a")
    full = with_files_of_at_most(4096)

    assert "succeeded" in it.run("list", **full).text
    assert not (it.data / "reserve").exists()
    assert "The disk is full" in it.run(f"{SUBMIT} --key b", 1, 5, **full).text
    assert len(it.provider.ledger) == 1


def test_a_database_that_was_opened_with_no_room_takes_writes_once_there_is_some(it):
    it.run("list")
    script = """
import pathlib, resource
from payonce.homes.embedded.database import Database
from payonce.homes.embedded.folder import Folder
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, -1))
database = Database(Folder(pathlib.Path(".payonce")))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
for number in range(100):  # more than the log has room for
    database.set("count", number)
print(database.setting("count"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=it.path) == b"99\n"


def test_with_no_room_two_reads_at_once_still_have_a_connection_each(it):
    it.run("list")
    script = """
import pathlib, resource
from payonce.homes.embedded.database import Database
from payonce.homes.embedded.folder import Folder
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, -1))
database = Database(Folder(pathlib.Path(".payonce")))
print(database.query(lambda one: database.query(lambda other: one is other)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=it.path) == b"False\n"
