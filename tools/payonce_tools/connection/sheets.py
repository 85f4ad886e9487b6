"""Which sheets `--batch` names. Its tag has only a file's name, and several sheets may have the same one."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import payonce_wire as wire
from payonce_tools.connection.place import Place
from payonce_tools.terminal.exits import misuse


class Sheets(NamedTuple):
    meant: list[wire.Batch]
    namesakes: list[wire.Batch]  # These have the same file name and so the same tag, in another folder.


def named(batches: Sequence[wire.Batch], given: str) -> Sheets:
    """Returns the batches that `given` names: every sheet of a bare file name, or the one at a path."""
    path = Path(given)
    same = [it for it in batches if ends_with(it.name, path.name)]
    if not same or not has_folder(given):
        return Sheets(same, [])
    here = Place(path, None, ()).location.name
    meant = [it for it in same if here in _spellings(it.name)]
    # A sheet that was run from S3 or from another machine is known only by the end of its path.
    if not meant and path.parent.parts:
        meant = [it for it in same if ends_with(it.name, path.as_posix())]
    if not meant:
        raise misuse(f"--batch {given} is none of these sheets: {listed(same)}.")
    return Sheets(meant, [it for it in same if it not in meant])


def has_folder(given: str) -> bool:
    return given.rstrip("/\\") != Path(given).name


def ends_with(name: str, path: str) -> bool:
    """Says whether a batch's name ends with this path."""
    return any(f"/{spelling}".endswith("/" + path.lstrip("/")) for spelling in _spellings(name))


def _spellings(name: str) -> tuple[str, str]:
    """Returns a batch's name with and without the tab that a workbook's has in brackets."""
    return name, name.rsplit(" (", 1)[0]


def listed(batches: Sequence[wire.Batch]) -> str:
    return ", ".join(sorted({it.name for it in batches}))
