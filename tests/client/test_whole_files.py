"""Every file that the client and the commands write is whole or absent, and leaves nothing beside it."""

import errno
import os
import subprocess
import sys

import pytest

from payonce_client import whole_files

KILLED = """
import os, pathlib, sys
from payonce_client import whole_files
with whole_files.writing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"a part")
    file.flush()
    os._exit(9)
"""


def test_what_a_killed_writer_left_goes_at_the_next_write_and_nothing_else_does(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a.mp4"], check=False)
    assert [it.suffix for it in tmp_path.iterdir()] == [".part"]
    (tmp_path / "mine.part").write_bytes(b"mine")

    whole_files.write(tmp_path / "b.mp4", b"b")
    assert sorted(os.listdir(tmp_path)) == ["b.mp4", "mine.part"]


@pytest.mark.parametrize("so_far", [0, 100_000])
def test_a_file_that_is_still_being_written_is_left_alone(tmp_path, so_far):
    with whole_files.writing(tmp_path / "a") as file:
        file.write(bytes(so_far))
        whole_files._clear.cache_clear()
        whole_files.write(tmp_path / "b", b"b")
    assert (tmp_path / "a").read_bytes() == bytes(so_far)


def test_an_error_names_the_file_and_keeps_what_was_there(tmp_path):
    (tmp_path / "a").write_bytes(b"before")
    with pytest.raises(OSError, match=r"File too large: .*/a'"), whole_files.writing(tmp_path / "a"):
        raise OSError(errno.EFBIG, "File too large")
    assert [it.read_bytes() for it in tmp_path.iterdir()] == [b"before"]


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "other").write_bytes(b"kept")
    (tmp_path / "a").symlink_to(tmp_path / "other")
    whole_files.write(tmp_path / "a", b"new")
    assert (tmp_path / "other").read_bytes() == b"kept"
