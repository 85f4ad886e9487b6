"""Reads a folder as a sheet, with a row for each file that the preset can be given."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from payonce.core import limits
from payonce.core.presets import FILE_URL, Param
from payonce.core.wording import counted, first_few
from payonce.sheets.model import Problem, Row, Sheet, SheetError
from payonce_tools.batch import download_folder
from payonce_tools.connection.place import Place
from payonce_tools.export.files import MARKER
from payonce_wire import media_types


def read(place: Place, params: Mapping[str, Param], uploadable: Collection[str], kind: str | None) -> Sheet:
    """Reads the files of one `kind`, which is the first half of a media type, such as `image`.

    Each path starts at the folder's parent, so that the results file there can be run as a sheet.
    """
    name, notes = _file_param(params), list[str]()
    types = {path: media_types.of_name(path.name) for path in _files_in(place, notes)}
    kinds = {path: it.partition("/")[0] for path, it in types.items() if it in uploadable}
    counts = Counter(kinds.values())
    found = " and ".join(counted(count, f"{it} file") for it, count in counts.most_common())
    if kind is None and len(counts) > 1:
        # A preset does not say which kind it takes, and a provider may charge for the wrong one.
        advice = f"say which to run, as with --kind {counts.most_common(1)[0][0]}"
        raise SheetError(Problem(f"the folder has {found}; {advice}"))
    taken = [path for path, it in kinds.items() if kind in (None, it)]
    if not taken:
        besides = f"; it has {found}" if found else " of a type in uploads.content_types"
        raise SheetError(Problem(f"the folder has no {f'{kind} ' if kind else ''}file{besides}"))
    if len(taken) > limits.BATCH_ROWS:
        raise SheetError(Problem(f"the folder has more than {limits.BATCH_ROWS:,} files; run its subfolders"))
    if others := Counter(path.suffix.lower() or "with no ending" for path in types.keys() - set(taken)):
        endings = first_few(sorted(others))
        notes.append(f"Left out {counted(others.total(), 'file')} of other types: {endings}.")
    column = "file" if name == FILE_URL else name
    paths = (path.relative_to(place.path.parent).as_posix() for path in taken)
    rows = (
        Row(number, {column: path}, None, {name: path}, (name,), {name: column})
        for number, path in enumerate(paths, 1)
    )
    return Sheet((column,), tuple(rows), ("Each file in the folder is a row.", *notes), ",")


def _file_param(params: Mapping[str, Param]) -> str:
    files = [name for name, param in params.items() if param.type == "file"]
    needed = [name for name, param in params.items() if param.required] or files
    if not files:
        raise SheetError(Problem("a folder gives each job a file, and this preset takes none"))
    if len(needed) > 1 or needed[0] not in files:
        advice = "give the others a default, or use a sheet"
        raise SheetError(
            Problem(f"a folder gives each job one file, and this preset takes {', '.join(needed)}; {advice}")
        )
    return needed[0]


def _files_in(place: Place, notes: list[str]) -> Iterator[Path]:
    """Yields the files in a fixed order, less hidden ones, exports and the folder's own downloads."""

    def refuse(error: OSError) -> None:
        raise SheetError(Problem(f"{error.filename} cannot be read: {error.strerror}"))

    saved: set[Path] = set()
    for top, folders, names in os.walk(place.path, onerror=refuse):
        saved.update(download_folder.saved_from(place, Path(top)))
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and not Path(top, name, MARKER).exists()
        )
        links = (path for name in folders if (path := Path(top, name)).is_symlink())
        notes += [f"Left out {path}, which is a link to a folder." for path in links]
        paths = (Path(top, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path not in saved)
