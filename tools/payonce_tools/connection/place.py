"""Where a sheet is, which tells its batch and its downloads from those of another sheet with its name."""

import os
from pathlib import Path
from typing import NamedTuple

from payonce.core.batches import Location
from payonce.homes.embedded import folder


class Place(NamedTuple):
    path: Path
    tab: str | None
    presets: tuple[str, ...]  # The sheet is run with these.

    @property
    def location(self) -> Location:
        """Returns the sheet's project and name, which identify its batches.

        A project is known by its data folder, so moving or migrating the project keeps its batches. The name
        is the sheet's path inside its project, or its whole path if it is in none.
        """
        path, data = self._located()
        shown = (path.relative_to(data.parent) if data else path).as_posix()
        name = _printable(shown if self.tab is None else f"{shown} ({self.tab})")[-1000:]
        return Location(folder.deployment_of(data) if data else "", name)

    def seen_from(self, directory: Path) -> str:
        """Returns a name for the sheet that stays the same as long as it moves together with `directory`."""
        path = self._located()[0]
        same_drive = path.drive == directory.resolve().drive
        way = Path(os.path.relpath(path, directory.resolve())) if same_drive else path
        return _printable(f"{way.as_posix()}:{self.tab or ''}")

    def _located(self) -> tuple[Path, Path | None]:
        path = self.path.absolute().parent.resolve() / self.path.name
        return path, folder.find(path.parent)


def _printable(text: str) -> str:
    """Escapes the bytes of a file's name that are not valid Unicode."""
    return text.encode(errors="backslashreplace").decode()
