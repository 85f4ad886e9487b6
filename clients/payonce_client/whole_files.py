"""Writes a file so that it is whole or absent, and clears away what a killed writer left."""

import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

_PARTIAL = re.compile(r"\.payonce-[0-9a-f]{16}\.part")
_JUST_MADE_SECONDS = 60

if sys.platform == "win32":

    def _lock(file: BinaryIO) -> None:
        """Does nothing. Windows needs no lock, since it refuses to delete a file that is open."""

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def writing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Opens a file that replaces `path` once it is whole.

    It never writes through a link, and a disk's errors name `path`.
    """
    clear_leftovers(path.parent)
    partial = path.with_name(f".payonce-{secrets.token_hex(8)}.part")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(OSError):  # Some disks have no locks, and on those no leftover is cleared either.
                _lock(file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":
                file.close()
            partial.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write(path: Path, data: bytes, mode: int = 0o666) -> None:
    with writing(path, mode) as file:
        file.write(data)


def clear_leftovers(folder: Path) -> None:
    # A folder is listed at most once a second, or a batch would list it for each of thousands of files.
    _clear(folder.absolute(), int(time.monotonic()))


@lru_cache(maxsize=16)
def _clear(folder: Path, second: int) -> None:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _PARTIAL.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError):
                    _remove_if_abandoned(Path(entry))


def _remove_if_abandoned(partial: Path) -> None:
    """Deletes a partial file unless it is locked. A writer holds a lock from its first byte until it dies."""
    found = partial.stat()
    if found.st_size or time.time() - found.st_mtime > _JUST_MADE_SECONDS:
        with partial.open("rb") as file:
            _lock(file)
        partial.unlink()
