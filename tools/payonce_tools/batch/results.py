"""The results file: the user's own columns and ours, as a CSV that is itself the same batch."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from payonce.core.presets import Param
from payonce.sheets.cells import shielded, unwrapped
from payonce.sheets.columns import (
    ALIAS_COLUMN,
    RESULT_COLUMN_PREFIX,
    TAKE_COLUMN,
    Matcher,
    fold,
    is_result_column,
)
from payonce.sheets.model import Row, Sheet
from payonce_client import downloads, whole_files
from payonce_tools.connection.place import Place
from payonce_tools.terminal.tables import csv_cell, csv_file

FIELDS = ("status", "job_id", "cost_usd", "files", "output", "error", "preset", "estimate_usd", "seconds")
_NUMBERS = ("cost_usd", "estimate_usd", "seconds")
# Presets take turns from line to line, so these first lines of a results file show all of its presets.
_LINES_CHECKED = 20
COLUMNS = [RESULT_COLUMN_PREFIX + name for name in FIELDS]
# This matches our status, job and cost cells, which stand side by side in each line.
_JOB_CELL = re.compile(rb'"[a-z_]+"[,;]"(job_[0-9a-f]{32})"[,;]"[0-9.,]*"')
_QUOTED_HEADER = re.compile(rb'"payonce_output"[,;]"payonce_error"')


def render(
    sheet: Sheet,
    params: Mapping[str, Param],
    results: Sequence[Mapping[str, str | None]],
    outputs: Sequence[Mapping[str, object]] = (),
) -> bytes:
    """Writes the file. For each row, `results` has the FIELDS and `alias`, and `outputs` its `columns`."""
    # Where people save with semicolons, their spreadsheet opens nothing else, and wants decimal commas.
    semicolons = sheet.delimiter == ";"
    matcher, names = Matcher(params, sheet.chosen), list(dict.fromkeys(itertools.chain(*outputs)))
    columns = list(_own_columns(sheet, matcher, names))
    takes = any(row.take > 1 for row in sheet.rows)
    aliases = any(result.get("alias") for result in results)
    headers = [shielded(_text(sheet, header)) for header, _ in columns]
    output_headers = [_header_of(name, headers, matcher) for name in names]
    headers += [TAKE_COLUMN] * takes + [ALIAS_COLUMN] * aliases
    lines: list[Sequence[object]] = [[*headers, *COLUMNS, *output_headers]]
    for row, result, found in zip(sheet.rows, results, outputs or [{}] * len(results), strict=True):
        # The user's own cells stay as they are, since the rows' keys are made from them.
        own = [shielded(_cell(sheet, row, *column).replace("\0", "")) for column in columns]
        ours = [Decimal(cell) if (cell := result[name]) and name in _NUMBERS else cell for name in FIELDS]
        added = (csv_cell(it, decimal_comma=semicolons) for it in (*ours, *map(found.get, names)))
        lines.append([*own, *[row.take] * takes, *[result.get("alias") or ""] * aliases, *added])
    return csv_file(lines, ";" if semicolons else ",")


def _header_of(name: str, headers: Sequence[str], matcher: Matcher) -> str:
    """Prefixes a preset's column if the sheet has that header, or a later run would read it as a param."""
    resembled = set(matcher.resembled(name)) - matcher.names_in(headers)
    is_taken = fold(name) in map(fold, headers) or matcher.name_of(name) or resembled
    return f"{RESULT_COLUMN_PREFIX}output_{name}" if is_taken else name


def save(place: Place, data: bytes, is_ours: Callable[[str], bool]) -> Path:
    """Saves the file beside the sheet, so that the paths in its cells still lead to their files.

    Only this batch's earlier results file is ever replaced. `is_ours` says whether the job with this id is of
    this batch, and not of another preset or tab.
    """
    return next(path for path in _names(place, is_ours) if _put(data, path, place.path))


def _names(place: Place, is_ours: Callable[[str], bool]) -> Iterator[Path]:
    sheet = place.path
    stem = _cut(sheet.stem if sheet.suffix.lower() == ".csv" else sheet.name, 200)
    if not all(map(is_ours, _first_jobs(sheet.with_name(f"{stem}.results.csv")))):
        label = downloads.replace_symbols(" ".join(filter(None, (place.tab, *place.presets))), "_", keep="-")
        stem = _cut(stem, 150) + "." + _cut(label, 60)
    yield sheet.with_name(f"{stem}.results.csv")
    for number in itertools.count(2):
        yield sheet.with_name(f"{stem}.results-{number}.csv")


def _cut(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")


def _first_jobs(path: Path) -> list[str]:
    with suppress(OSError):
        cells = _JOB_CELL.finditer(path.read_bytes() if path.is_file() else b"")
        return [cell[1].decode() for cell in itertools.islice(cells, _LINES_CHECKED)]
    return []


def _put(data: bytes, path: Path, sheet_path: Path) -> bool:
    """Writes the file, or returns False if something that must be kept has this name."""
    if not os.path.lexists(path):
        whole_files.write(path, data)
        return True
    if path.is_symlink() or not path.is_file():
        return False
    try:
        if path.samefile(sheet_path) or not _is_as_we_wrote_it(path):
            return False
        whole_files.write(path, data)
    except PermissionError:  # Excel locks a file that it has open.
        return False
    return True


def _is_as_we_wrote_it(path: Path) -> bool:
    """Says whether nobody has saved over the file. A spreadsheet would have dropped our quotes."""
    with path.open("rb") as file:
        return _QUOTED_HEADER.search(file.read(256 * 1024)) is not None


def _own_columns(sheet: Sheet, matcher: Matcher, outputs: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Yields each of the user's headers, with the parameter that it gives, if any.

    Each parameter comes once, though JSON rows may spell it in several ways.
    """
    given, is_after_ours = set(), False
    for header in sheet.columns:
        name = matcher.name_of(header)
        is_after_ours |= fold(header) == fold(COLUMNS[0])
        if name is None:
            # A results file that is run as a sheet has its preset's columns written afresh.
            if not is_result_column(header) and not (is_after_ours and header in outputs):
                yield header, None
        elif name not in given:
            given.add(name)
            yield (header if shielded(header) == header else name), name


def _cell(sheet: Sheet, row: Row, header: str, name: str | None) -> str:
    value = row.values.get(name or "")
    # A number is written plainly, since text like 1,234 may read otherwise once the file's delimiter has
    # changed.
    if type(value) in (int, float) and sheet.delimiter != ";":
        return repr(value)
    return _text(sheet, row.cells.get(row.sources.get(name or "", header), ""))


def _text(sheet: Sheet, cell: str) -> str:
    return cell if sheet.delimiter is None else unwrapped(cell)
