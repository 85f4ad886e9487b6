"""Which sheets `--batch` names. Its tag has only a file's name, and several sheets may have the same one."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import payonce_wire as wire
from payonce_tools.terminal.exits import misuse


class Sheets(NamedTuple):
    meant: list[wire.Batch]
    namesakes: list[wire.Batch]  # These have the same file name and so the same tag, in another folder.


def named(batches: Sequence[wire.Batch], given: str) -> Sheets:
    """Returns the batches that `given` names.

    A folder in it chooses between sheets with the same file name, and is ignored if there is only one.
    """
    path = PurePath(given)
    same = [it for it in batches if ends_with(it.name, path.name)]
    if len({it.sheet for it in same}) < 2:
        return Sheets(same, [])
    return _chosen([it for it in same if ends_with(it.name, path.as_posix())], same, given)


def at_path(batches: Sequence[wire.Batch], given: str, location: str) -> Sheets:
    """Is like `named`, but never ignores a folder. `location` is the name that a batch at that path has."""
    path = PurePath(given)
    same = named(batches, path.name).meant
    if not same or given.rstrip("/") == path.name:
        return Sheets(same, [])
    meant = [it for it in same if location in _spellings(it.name)]
    if not meant and path.parent.parts:
        meant = [it for it in same if ends_with(it.name, path.as_posix())]
    return _chosen(meant, same, given)


def _chosen(meant: list[wire.Batch], same: Sequence[wire.Batch], given: str) -> Sheets:
    if not meant:
        raise misuse(f"--batch {given} is none of these sheets: {listed(same)}.")
    return Sheets(meant, [it for it in same if it not in meant])


def ends_with(name: str, path: str) -> bool:
    """Says whether a batch's name ends with this path."""
    return any(f"/{spelling}".endswith("/" + path.lstrip("/")) for spelling in _spellings(name))


def _spellings(name: str) -> tuple[str, str]:
    """Returns a batch's name with and without the tab that a workbook's has in brackets."""
    return name, name.rsplit(" (", 1)[0]


def listed(batches: Sequence[wire.Batch]) -> str:
    return ", ".join(sorted({it.name for it in batches}))
