"""Processes that start with no room on the disk, or in a folder that they cannot write to."""

import ctypes
import resource
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from payonce.core.errors import Stalled
from payonce.homes.embedded.bucket import FolderBucket
from payonce.homes.embedded.database import uri_of
from payonce.homes.embedded.folder import Folder

SUBMIT = "submit --preset luma -p prompt=fox"


@pytest.fixture
def project(new_project):
    return new_project("luma", seconds=0)


def with_files_of_at_most(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_with_no_room_at_the_start_jobs_can_be_read_and_none_is_bought(project):
    project.run(f"{SUBMIT} --key a")
    full = with_files_of_at_most(4096)

    assert "succeeded" in project.run("list", **full).text
    assert not (project.data / "reserve").exists()
    assert "The disk is full" in project.run(f"{SUBMIT} --key b", 1, 5, **full).text
    assert len(project.provider.ledger) == 1


def test_a_database_that_was_opened_with_no_room_takes_writes_once_there_is_some(project):
    project.run("list")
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
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.path) == b"99\n"


def test_with_no_room_many_threads_can_still_read_at_once(project):
    project.run("list")
    script = """
import pathlib, resource
from concurrent.futures import ThreadPoolExecutor
from payonce.homes.embedded.database import Database
from payonce.homes.embedded.folder import Folder
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, -1))
database = Database(Folder(pathlib.Path(".payonce")))
sql = "SELECT ? FROM sqlite_master WHERE name = 'items'"
print(sum(ThreadPoolExecutor(8).map(lambda number: database.read(sql, number)[0][0], range(1000))))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.path) == b"499500\n"


def obeying_permissions():
    """Gives up root's right to write anywhere. For any other user the call fails, and is not needed."""
    drop_capability, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


def test_a_read_only_folder_can_be_read_and_says_why_it_buys_nothing(project):
    project.run(f"{SUBMIT} --key a")
    (job,) = (path.name for path in (project.data / "results").iterdir())
    for path in (project.data, *project.data.rglob("*")):
        path.chmod(0o500 if path.is_dir() else 0o400)
    read_only = {"preexec_fn": obeying_permissions}

    assert "succeeded" in project.run("list", **read_only).text
    project.run(f"download {job} out", **read_only)
    assert len(list((project.path / "out").iterdir())) == 1
    for line in (f"{SUBMIT} --key b", f"delete {job} --yes"):
        assert "is read-only" in project.run(line, 1, 5, **read_only).text
    assert len(project.provider.ledger) == 1


@pytest.mark.parametrize(
    ("path", "uri"), [(r"\\nas\work\a.db", "file:////nas/work/a.db"), (r"C:\a b.db", "file:///C:/a%20b.db")]
)
def test_sqlite_is_given_no_host_in_a_windows_path(path, uri):
    assert uri_of(PureWindowsPath(path)) == uri


def test_a_result_that_windows_will_not_delete_is_named(tmp_path, monkeypatch):
    bucket = FolderBucket(Folder(tmp_path / "data", create=True), str, str)
    bucket.write("results/a/video-1.mp4", [b"x"], "video/mp4")

    def in_use(*_, **__):
        raise PermissionError

    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", in_use)
        with pytest.raises(Stalled, match=r"video-1\.mp4 cannot be deleted\. If a program has it open"):
            bucket.delete(bucket.versions("results/a/"))
