"""The download folder. Its top holds the sheet as it now stands, and `earlier/` what the sheet has dropped.

No file is ever deleted or replaced. One is moved only if we saved it, and it still has the bytes we saved.
"""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from payonce_client import storage
from payonce_tools.connection.place import Place
from payonce_wire import short_id

EARLIER = "earlier"
TAKES = "takes"  # The takes of chains' steps go in this folder, which has its own log and its own `earlier/`.
LOG = ".payonce-downloads.jsonl"


class _Saved(msgspec.Struct, frozen=True):
    """A line of the download log.

    It is written before its file is, so it counts only if the file has those bytes.
    """

    name: str
    earlier: bool
    sheet: str
    job_id: str
    stem: str
    sha256: str
    # This is how the file stood when its bytes were last checked, so that a later run need not hash it.
    stamp: tuple[int, ...] = ()

    def path_in(self, directory: Path) -> Path:
        return directory / EARLIER / self.name if self.earlier else directory / self.name


class DownloadFolder:
    def __init__(self, path: Path, place: Place, job_ids: Collection[str]) -> None:
        """Reads the folder's log. `job_ids` are the jobs that the sheet's rows had when this run began."""
        self.path = path
        self._sheets = {preset: f"{preset}:{place.seen_from(path)}" for preset in place.presets}
        self._saved = {self._path_of(it): it for it in _read_log(path / LOG)}
        for preset, sheet in self._sheets.items():
            self._adopt(f"{preset}/{place.path.stem}", sheet, job_ids)
        self._aside = {(it.job_id, it.sha256): it for it in self._saved.values() if it.earlier}
        self._stems = {(saved.job_id, saved.stem) for saved in self._saved.values()}
        self._unlogged = [file.name for file in path.glob("*") if file not in self._saved]
        self._placed: set[str] = set()
        self._moved: list[Path] = []
        self._left: list[str] = []

    def is_saved_as(self, job_id: str, stem: str) -> bool:
        """Says whether this job's files were saved under this stem.

        The first release kept no log, but it put the job's id in every name.
        """
        if (job_id, stem) in self._stems:
            return True
        return stem.endswith(short_id(job_id)) and any(name.startswith(stem) for name in self._unlogged)

    def keep_only(self, stems: Mapping[str, str]) -> None:
        """Moves aside this sheet's other downloads.

        `stems` gives the file stem of each current job, by its id.
        """
        for path, saved in list(self._saved.items()):
            is_ours = saved.sheet in self._sheets.values()
            if saved.earlier or not is_ours or stems.get(saved.job_id) == saved.stem:
                continue
            try:
                if _holds(path, saved.sha256):
                    self._put_aside(path, saved)
                elif os.path.lexists(path):
                    self._left.append(f"{path} is no longer this sheet's. It stays, since it was edited.")
            except OSError as error:
                self._left.append(f"{path} is no longer this sheet's, but cannot be moved: {error.strerror}.")

    def place(self, name: str, job_id: str, stem: str, sha256: str, preset: str) -> Path:
        """Returns the path for these bytes. If they were set aside earlier, it moves them back."""
        path = next(
            candidate
            for candidate in _alternatives(self.path / name, job_id)
            if candidate.name.casefold() not in self._placed
            and (not os.path.lexists(candidate) or self.holds(candidate, sha256))
        )
        known = self._saved.get(path)
        stamp = known.stamp if known and known.sha256 == sha256 else ()
        self._log(_Saved(path.name, False, self._sheets[preset], job_id, stem, sha256, stamp))
        self._placed.add(path.name.casefold())
        if path.name != name:
            self._left.append(f"{self.path / name} is another file, so this one is {path.name}.")
        aside = self._aside.get((job_id, sha256))
        if aside and not os.path.lexists(path) and _holds(self._path_of(aside), sha256):
            self._path_of(aside).rename(path)
            with suppress(OSError):  # This removes the folder only if it is empty.
                (self.path / EARLIER).rmdir()
        return path

    def holds(self, path: Path, sha256: str) -> bool:
        """Says whether the file has these bytes. It is hashed only if it was touched since it was checked."""
        saved = self._saved.get(path)
        if saved and saved.sha256 == sha256 and saved.stamp and saved.stamp == _stamp(path):
            return True
        return _holds(path, sha256)

    def note_checked(self, path: Path) -> None:
        """Records that the file at a path from `place` has just been found to have its bytes."""
        with suppress(OSError):  # In a read-only folder, the next run hashes the file again.
            self._log(replace(self._saved[path], stamp=_stamp(path)))

    def notes(self) -> list[str]:
        moved = sum(map(os.path.lexists, self._moved))
        where = f"Files that are no longer this sheet's were moved to {self.path / EARLIER}: {moved:,}."
        return [*[where] * bool(moved), *self._left]

    def _adopt(self, name_alone: str, sheet: str, job_ids: Collection[str]) -> None:
        """Claims the downloads that version 0.1 logged under the sheet's name alone, if any is a row's."""
        named = [it for it in self._saved.values() if it.sheet == name_alone and not it.earlier]
        if any(saved.job_id in job_ids for saved in named):
            for saved in named:
                self._log(replace(saved, sheet=sheet))

    def _put_aside(self, path: Path, saved: _Saved) -> None:
        (self.path / EARLIER).mkdir(exist_ok=True)
        names = _alternatives(self.path / EARLIER / saved.name, saved.job_id)
        target = next(it for it in names if not os.path.lexists(it))
        self._log(moved := replace(saved, name=target.name, earlier=True))
        path.rename(target)
        self._aside[saved.job_id, saved.sha256] = moved
        self._moved.append(target)

    def _log(self, saved: _Saved) -> None:
        if self._saved.get(self._path_of(saved)) != saved:
            with (self.path / LOG).open("ab") as log:
                log.write(b"\n" + msgspec.json.encode(saved))  # The newline ends a line that was cut short.
            self._saved[self._path_of(saved)] = saved

    def _path_of(self, saved: _Saved) -> Path:
        return saved.path_in(self.path)


def saved_from(place: Place, directory: Path) -> Iterator[Path]:
    """Yields this sheet's downloads in `directory`, with any preset, and any that were set aside."""
    if log := list(_read_log(directory / LOG)):
        sheet = place.seen_from(directory)
        yield from (it.path_in(directory) for it in log if it.earlier or it.sheet.partition(":")[2] == sheet)


def jobs_of(file: Path, sha256: str) -> set[str]:
    """Returns the jobs that the folder's log has these bytes from. Among several, the file's name decides."""
    folders = [file.parent, *[file.parent.parent] * (file.parent.name == EARLIER)]
    latest = {it.path_in(folder): it for folder in folders for it in _read_log(folder / LOG)}
    same = {path: saved.job_id for path, saved in latest.items() if saved.sha256 == sha256}
    return {same[file]} if file in same else set(same.values())


def _read_log(path: Path) -> Iterator[_Saved]:
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):
            saved = msgspec.json.decode(line, type=_Saved)
            if Path(saved.name).name == saved.name and saved.job_id.isidentifier():
                yield saved


def _alternatives(path: Path, job_id: str) -> Iterator[Path]:
    yield path
    yield path.with_stem(f"{path.stem}-{short_id(job_id)}")
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{short_id(job_id)}-{number}")


def _stamp(path: Path) -> tuple[int, ...]:
    """Returns what changes when a file is edited.

    An editor can put a file's modification time back, but on Linux and macOS not its change time.
    """
    try:
        found = path.lstat()
    except OSError:
        return ()
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _holds(path: Path, sha256: str) -> bool:
    return path.is_file() and not path.is_symlink() and storage.sha256_of(path) == sha256
