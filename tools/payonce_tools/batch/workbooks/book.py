"""Opens a workbook, picks its sheet, and hands that sheet's rows to the reader of all tables."""

import io
import warnings
import zipfile
from collections.abc import Sequence

from msgspec.structs import replace

from payonce.core import limits
from payonce.core.wording import row_numbers
from payonce.sheets.columns import Matcher, fold
from payonce.sheets.delimited import ROWS_SEARCHED, header_score, no_header, read_lines
from payonce.sheets.model import Problem, RawTable, Sheet, SheetError, shown
from payonce.sheets.reader import sheet_of
from payonce.sheets.split import Line
from payonce_tools.batch.workbooks.grid import Tab, TabGrid
from payonce_tools.terminal import hidden_rows
from payonce_tools.terminal.hidden_rows import HiddenRows

_UNPACKED_BYTES = 3 * limits.BATCH_BYTES
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"


def read_workbook(data: bytes, matcher: Matcher, wanted: str | None, hidden: HiddenRows | None) -> Sheet:
    if not data:
        raise SheetError(Problem("the file is empty"))
    try:
        with warnings.catch_warnings(action="ignore"):  # The libraries warn of what saving would lose.
            tab = _pick(_tabs(data), matcher, wanted)
            grid = TabGrid(tab)
    except SheetError:
        raise
    except Exception as error:  # A damaged file can make the libraries raise anything.
        why = (
            "has a password or is an .xls"
            if data.startswith(_OLD_OR_LOCKED)
            else "is damaged, has a password or is no workbook"
        )
        advice = "save it again as .xlsx or .ods, or if it is text, name it .csv"
        raise SheetError(Problem(f"the file {why} ({type(error).__name__}); {advice}")) from error
    if not (lines := grid.lines()):
        raise SheetError(Problem(f"the sheet {shown(tab.name)} has no rows"))
    header = _header(lines, matcher)
    if not any(header_score(header, matcher)):
        raise SheetError(no_header(lines[:ROWS_SEARCHED], header, matcher))
    table = RawTable(delimiter=",")
    if grid.fill_merges(below=header.number):
        table.notes.append("A cell that is merged down several rows counts in each.")
    read_lines(grid.lines(), header, matcher, table)
    if numbers := [number for number in grid.hidden_rows if number > header.number]:
        hidden = hidden or hidden_rows.ask(numbers)
        _settle_hidden_rows(table, numbers, hidden)
    sheet = sheet_of(table, matcher, f"Read the sheet {shown(tab.name)}.")
    return replace(sheet, tab=tab.name, hidden_rows=hidden)


def _settle_hidden_rows(table: RawTable, numbers: Sequence[int], choice: HiddenRows) -> None:
    """Notes the hidden rows, and drops them if asked.

    This comes after the table is read, or the gaps would make other rows look like footers.
    """
    outcome = "run too" if choice is HiddenRows.RUN else "left out"
    table.notes.append(f"Hidden or filtered rows are {outcome}: {row_numbers(numbers)}.")
    if choice is HiddenRows.SKIP:
        skipped = set(numbers)
        table.records = [record for record in table.records if record.number not in skipped]
        table.problems = [problem for problem in table.problems if problem.row not in skipped]
        if not (table.records or table.problems):
            raise SheetError(Problem("every row is hidden or filtered, so none is left to run"))


def _tabs(data: bytes) -> list[Tab]:
    """Tells the format by the file's content, since people rename files."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_unpacked_size(archive)
        is_ods = "content.xml" in archive.namelist()
    # Each library is slow to import, so only the one that this file needs is loaded.
    if is_ods:
        from payonce_tools.batch.workbooks import ods

        return ods.tabs(data)
    from payonce_tools.batch.workbooks import xlsx

    return xlsx.tabs(data)


def _check_unpacked_size(archive: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in archive.infolist()) > _UNPACKED_BYTES:
        advice = "copy the rows to a new workbook, or save the sheet as CSV"
        raise SheetError(Problem(f"the workbook unpacks to over {_UNPACKED_BYTES // limits.MB} MB; {advice}"))
    if any(it.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for it in archive.infolist()):
        raise zipfile.BadZipFile
    # testzip reads in small pieces, so a part that understates its size fails before it is unpacked whole.
    if archive.testzip() is not None:
        raise zipfile.BadZipFile


def _pick(tabs: Sequence[Tab], matcher: Matcher, wanted: str | None) -> Tab:
    if wanted is not None:
        named = [it for it in tabs if it.name == wanted] or [
            it for it in tabs if fold(it.name) == fold(wanted)
        ]
        if len(named) != 1:
            raise SheetError(Problem(f"the workbook has no sheet {shown(wanted)}; it has {_names(tabs)}"))
        return named[0]
    visible = [it for it in tabs if not it.hidden] or tabs
    if len(visible) == 1:
        return visible[0]
    filled = [(it, lines) for it in visible if (lines := TabGrid(it, only_the_top=True).lines())]
    fitting = [it for it, lines in filled if _fits(_header(lines, matcher), matcher)]
    choices = fitting or [it for it, _ in filled] or visible[:1]
    if len(choices) > 1:
        raise SheetError(Problem(f"the workbook has the sheets {_names(choices)}; choose one with --sheet"))
    return choices[0]


def _header(lines: Sequence[Line], matcher: Matcher) -> Line:
    """Picks the header row.

    Between rows that name as many parameters, the fuller one wins, since a title such as "Prompt" has fewer
    cells.
    """
    return max(lines[:ROWS_SEARCHED], key=lambda line: (header_score(line, matcher), len(line.filled)))


def _fits(header: Line, matcher: Matcher) -> bool:
    names = matcher.names_in(header.cells)
    return bool(names) and matcher.required <= names


def _names(tabs: Sequence[Tab]) -> str:
    return ", ".join(shown(it.name) for it in tabs[:30])
