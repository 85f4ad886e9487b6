"""The data folder: its identity and format, its room on the disk, and the locks that show who is alive."""

import errno
import json
import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from payonce.core import limits
from payonce.core.errors import Rejected, Stalled

if TYPE_CHECKING:
    from filelock import BaseFileLock

NAME = ".payonce"
FORMAT = 1
DATABASE = "payonce.db"

# A process holds a lock for each of its roles. An engine polls and saves. A sender is a command that has jobs
# of its own.
LockRole = Literal["process", "engine", "sender"]

_IDENTITY = "folder.json"
_WHILE_SETTING_UP = {"locks", "tmp", ".gitignore", "setup.lock"}
# This space is freed when the disk fills, so that answers to submits already sent can still be stored.
_RESERVE_BYTES = limits.MB
# After a result did not fit, nothing more is bought for this long.
_FULL_SECONDS = 15
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CANNOT_WRITE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO, errno.EMFILE, errno.ENFILE)


def find(start: Path) -> Path | None:
    """Finds the data folder here, or in the nearest folder above."""
    return next((it / NAME for it in (start, *start.parents) if (it / NAME).is_dir()), None)


def deployment_of(data: Path) -> str:
    """Reads the name that a data folder keeps wherever it is moved, without opening anything else."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((data / _IDENTITY).read_bytes())["deployment"])
    return str(data)


def holds_other_things(path: Path) -> bool:
    names = {it.name for it in path.iterdir()} if path.is_dir() else set()
    return bool(names - _WHILE_SETTING_UP) and not names & {_IDENTITY, DATABASE}


class Folder:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path.absolute()
        self._reserve = self.path / "reserve"
        self._names: dict[str, str] = {}  # This has the process's name in each of its roles.
        self._held = ExitStack()
        self._guard = threading.Lock()
        self._full_until = 0.0
        if create and not (path / _IDENTITY).exists():
            self._create()
        identity = self._identity()
        self.deployment: str = identity["deployment"]
        self.secret: str = identity["secret"]  # This signs links and callbacks.

    @property
    def process(self) -> str:
        return self.become("process")

    def become(self, role: LockRole) -> str:
        """Returns this process's name in that role, and holds a lock on it that the system drops at exit."""
        with self._guard:
            if role not in self._names:
                name = f"{role}-{secrets.token_hex(8)}"
                self._held.enter_context(self._holding(name))
                self._names[role] = name
            return self._names[role]

    def close(self) -> None:
        with self._guard:
            self._held.close()

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        lock, holder = self._lock(name), os.getpid()
        with self.storing():
            lock.acquire()
        try:
            yield
        finally:
            if os.getpid() == holder:  # A fork of this process must not release the lock when it exits.
                lock.release()
                with suppress(OSError):
                    os.unlink(lock.lock_file)

    def alone(self) -> "BaseFileLock":
        """Keeps other processes waiting while this one sets the folder up."""
        return self._lock("../setup.lock")

    def is_own(self, name: str) -> bool:
        return name in self._names.values()

    def is_held(self, name: str) -> bool:
        """Whether the named process lives, even if suspended.

        No name is used twice, so a free one stays free.
        """
        if self.is_own(name):
            return True
        if self.is_read_only or not (self.path / "locks" / name).exists():
            return False
        lock = self._lock(name)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            return True
        lock.release()
        return False

    def has_another(self, role: LockRole) -> bool:
        names = (it.name for it in (self.path / "locks").glob(f"{role}-*"))
        return any(self.is_held(name) for name in names if name != self._names.get(role))

    def clear_leftovers(self) -> bool:
        """Deletes the locks and half-written files of dead processes, and says whether there were any."""
        found = False
        for path in (*(self.path / "tmp").iterdir(), *(self.path / "locks").iterdir()):
            with suppress(OSError):
                # A lock's file is made a moment before it is locked.
                is_new = path.parent.name == "locks" and abs(time.time() - path.stat().st_mtime) < 1
                if not (is_new or self.is_held(path.name.partition(".")[0])):
                    path.unlink(missing_ok=True)
                    found = True
        return found

    def write(self, path: Path, chunks: Iterable[bytes]) -> None:
        """Writes a file so that it is either whole and on the disk, or absent."""
        partial = self.path / "tmp" / f"{self.process}.{secrets.token_hex(8)}"
        try:
            with self.storing():
                _write(partial, path, chunks)
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise

    @contextmanager
    def storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in _CANNOT_WRITE:
                raise self.unwritable(str(error.strerror)) from None
            if error.errno not in _NO_ROOM:
                raise
            self.note_no_room()
            raise self.full() from None

    def note_no_room(self) -> None:
        self._full_until = time.monotonic() + _FULL_SECONDS

    @property
    def is_full(self) -> bool:
        return time.monotonic() < self._full_until

    @property
    def is_read_only(self) -> bool:
        return not all(os.access(it, os.W_OK) for it in (self.path, self.path / DATABASE) if it.exists())

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def unwritable(self, reason: str) -> Stalled:
        if self.is_read_only:
            return Stalled("storage", f"{self.path} is read-only. Its jobs can be read, and not changed.")
        return Stalled("storage", f"{self.path} cannot be written to ({reason}). Nothing is lost.")

    def full(self) -> Stalled:
        return Stalled("storage", "The disk is full. Nothing is lost: free some space, and work goes on.")

    def check_room(self) -> None:
        """Raises Stalled rather than take on work whose outcome could not be stored."""
        if self.is_full:
            raise self.full()
        if self.is_read_only:
            raise self.unwritable("it is read-only")
        if not self._reserve.exists():
            # The bytes are random, so that no disk can compress them.
            self.write(self._reserve, [os.urandom(_RESERVE_BYTES)])

    def free_reserve(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def _lock(self, name: str) -> "BaseFileLock":
        # filelock is slow to import, and a command that only reads seldom needs it.
        from filelock import FileLock

        # A soft lock would outlive its holder, and so could not show who is alive.
        return FileLock(self.path / "locks" / name, thread_local=False, fallback_to_soft=False)

    def _identity(self) -> dict[str, str]:
        try:
            identity = json.loads((self.path / _IDENTITY).read_bytes())
            is_newer = identity["format"] > FORMAT
            if not is_newer:
                return {name: str(identity[name]) for name in ("deployment", "secret")}
        except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
            message = (
                f"{self.path} is not a payonce data folder, or its {_IDENTITY} is damaged. "
                "Restore that file from a backup, or run `payonce init --local` if the folder is empty."
            )
            raise Rejected("not_a_data_folder", message) from None
        message = (
            f"{self.path} has format {identity['format']}, and this payonce reads up to {FORMAT}. "
            "Nothing in it was changed. Upgrade payonce."
        )
        raise Rejected("newer_data_folder", message)

    def _create(self) -> None:
        if self.path.is_file():
            raise Rejected("not_a_data_folder", f"{self.path} is a file, and not a folder.")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        others = {it.name for it in self.path.iterdir()} - _WHILE_SETTING_UP
        if others and not (self.path / _IDENTITY).exists():
            # A new identity over old jobs would change the keys that providers know them by.
            message = (
                f"{self.path} has files in it but no {_IDENTITY}. Name an empty folder, or restore that file."
            )
            raise Rejected("not_a_data_folder", message)
        self.path.chmod(0o700)
        for name in ("locks", "tmp"):
            (self.path / name).mkdir(exist_ok=True)
        with self.alone():
            if not (self.path / _IDENTITY).exists():
                identity = {
                    "format": FORMAT,
                    "deployment": f"local-{secrets.token_hex(16)}",
                    "secret": secrets.token_hex(32),
                }
                self.write(self.path / ".gitignore", [b"*\n"])
                self.write(self.path / _IDENTITY, [json.dumps(identity, indent=2).encode()])


def _write(partial: Path, path: Path, chunks: Iterable[bytes]) -> None:
    with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        for chunk in chunks:
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())
    changed = [path.parent]
    while not changed[-1].exists():
        changed.append(changed[-1].parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.replace(path)
    if os.name == "posix":  # A file's name is stored in its folder, which has to reach the disk too.
        for folder in changed:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
