"""The one reader of batch files. It checks the whole file, and refuses whatever it would have to guess."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from payonce.core import limits, tags
from payonce.core.presets import Param, Value
from payonce.sheets.cells import (
    ShownNumber,
    UnreadableCell,
    check_not_garbled,
    check_not_mangled,
    decimal_mark,
    read_value,
    unwrapped,
)
from payonce.sheets.columns import KEY, TAKE_COLUMN, Matcher, header_for, is_result_column, tag_name
from payonce.sheets.delimited import read_delimited
from payonce.sheets.json_rows import read_json
from payonce.sheets.model import Problem, RawTable, Record, Row, Sheet, SheetError, shown
from payonce.sheets.text import as_western, decode, normal, trim

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers", ".gsheet")

# A row's values are checked here so that the message can name a column. They must leave room for the rest
# of the request, which sheets/jobs.py measures exactly.
_VALUES_BYTES = limits.REQUEST_BYTES - limits.KB


def read_sheet(
    name: str,
    data: bytes,
    params: Mapping[str, Param],
    chosen: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Sheet:
    """Reads a sheet in one of the formats that both S3 and the command line take."""
    if (suffix := suffix_of(name)) not in SUFFIXES:
        raise wrong_format(suffix, SUFFIXES)
    check_size(len(data))
    matcher = Matcher(params, chosen)

    def table_of(text: str) -> RawTable:
        if suffix in (".csv", ".tsv"):
            return read_delimited(text, "\t" if suffix == ".tsv" else ",", matcher)
        return read_json(text, matcher, named_lines=suffix == ".jsonl")

    return sheet_of_text(data, encoding, table_of, matcher)


def suffix_of(name: str) -> str:
    return "." + name.lower().rpartition(".")[2]


def wrong_format(suffix: str, known: Sequence[str]) -> SheetError:
    message = f"a batch file's name must end in one of {', '.join(known)}"
    if suffix in WORKBOOK_SUFFIXES:
        message += "; in the spreadsheet's File menu, save, export or download the sheet as CSV (UTF-8)"
        message += (
            ", after deleting any hidden or filtered rows that should not run, since a CSV has them too"
        )
    return SheetError(Problem(message))


def check_size(size: int) -> None:
    if size > limits.BATCH_BYTES:
        raise SheetError(Problem(f"the file is larger than {limits.BATCH_BYTES // limits.MB} MB; split it"))


def sheet_of(table: RawTable, matcher: Matcher, how_read: str) -> Sheet:
    mark = _decimal_mark(table, matcher.params)
    rows = _rows(table, matcher.params, mark)
    if table.problems:
        raise SheetError(*sorted(table.problems, key=lambda problem: problem.row or 0))
    if not rows:
        raise SheetError(Problem("the file has no rows"))
    notes = (how_read, *table.notes, *_notes(table, mark))
    return Sheet(tuple(table.columns), rows, notes, table.delimiter, matcher.chosen)


def sheet_of_text(
    data: bytes, named_encoding: str | None, table_of: Callable[[str], RawTable], matcher: Matcher
) -> Sheet:
    """Reads a text file. One in another code page is read as Windows-1252 too, for sheets/aliases.py."""
    text, encoding = decode(data, named_encoding)
    sheet = sheet_of(table_of(text), matcher, f"Read as {encoding}.")
    if western_text := as_western(data, encoding):
        with suppress(SheetError):
            return _with_western_rows(sheet, table_of(western_text), matcher.params)
    return sheet


def _with_western_rows(sheet: Sheet, western: RawTable, params: Mapping[str, Param]) -> Sheet:
    rows = _rows(western, params, _decimal_mark(western, params), may_be_garbled=True)
    refused = {problem.row for problem in western.problems}
    sound = {row.number: row for row in rows if row.number not in refused}
    return replace(sheet, rows=tuple(replace(row, western=sound.get(row.number)) for row in sheet.rows))


def _rows(
    table: RawTable, params: Mapping[str, Param], mark: str | None, *, may_be_garbled: bool = False
) -> tuple[Row, ...]:
    take_column = header_for(TAKE_COLUMN, table.columns)
    return tuple(_row(record, table, params, mark, take_column, may_be_garbled) for record in table.records)


def _row(
    record: Record,
    table: RawTable,
    params: Mapping[str, Param],
    mark: str | None,
    take_column: str,
    may_be_garbled: bool,
) -> Row:
    """Reads one row's values, and adds whatever is wrong with them to `table.problems`."""

    def refuse(message: str, column: str | None = None) -> None:
        table.problems.append(Problem(message, record.number, column))

    given = {}
    for name, column in record.sources.items():
        cell = unwrapped(record.cells[column]) if table.from_spreadsheet else record.cells[column]
        if trim(cell):
            given[name] = cell

    key = None
    values: dict[str, Value] = {}
    for name, cell in given.items():
        try:
            if isinstance(cell, UnreadableCell):
                raise ValueError(cell.why)
            if table.from_spreadsheet:
                check_not_mangled(trim(record.cells[record.sources[name]]), params.get(name))
            if name in params:
                if not may_be_garbled:
                    check_not_garbled(cell)
                values[name] = read_value(cell, params[name], mark)
            elif len(key := normal(cell)) > limits.KEY_CHARACTERS:
                raise ValueError(f"must be at most {limits.KEY_CHARACTERS} characters")
        except ValueError as error:
            refuse(f"{shown(cell)} {error}", record.sources[name])

    missing = [name for name, param in params.items() if param.required and name not in given]
    for name in missing:
        refuse("needs a value", record.sources.get(name, name))
    if not given and not missing:
        refuse(f"gives no param; give it a `{KEY}` cell to run it on the defaults alone, or remove it")
    if len(msgspec.json.encode(values)) > _VALUES_BYTES:
        longest = max(values, key=lambda name: len(str(values[name])))
        refuse(
            f"makes the request larger than {limits.REQUEST_BYTES // limits.KB} KB", record.sources[longest]
        )

    # The order of the columns must not change the request.
    values = {name: values[name] for name in params if name in values}
    cells = {column: str(record.cells.get(column, "")) for column in table.columns}
    files = tuple(name for name in values if params[name].type == "file")
    tagged, take = _tags(record, table), _take(record, table, take_column)
    return Row(record.number, cells, key, values, files, record.sources, tagged, take)


def _take(record: Record, table: RawTable, column: str) -> int:
    """Reads the row's take. A results file states each row's, so running it again is still the same batch."""
    text = trim(record.cells.get(column, "")) or "1"
    if whole := re.fullmatch("([1-9][0-9]{0,4})(?:[.,]0)?", text):
        return int(whole[1])
    table.problems.append(Problem(f"{shown(text)} must be a whole number from 1", record.number, column))
    return 1


def _tags(record: Record, table: RawTable) -> dict[str, str]:
    found: dict[str, str] = {}
    for column, cell in record.cells.items():
        name = None if column in record.sources.values() else tag_name(column)
        if name and (value := normal(unwrapped(cell) if table.from_spreadsheet else cell)):
            twice = f"gives the tag {name} a second value" if found.get(name, value) != value else None
            if problem := twice or tags.value_problem(name, value):
                table.problems.append(Problem(problem, record.number, column))
            found[name] = value
    return found


def _decimal_mark(table: RawTable, params: Mapping[str, Param]) -> str | None:
    numeric = {name for name, param in params.items() if param.type in ("integer", "number")}
    cells = [
        trim(unwrapped(record.cells[column]))
        for record in table.records
        for name, column in record.sources.items()
        if name in numeric and not isinstance(record.cells[column], ShownNumber)
    ]
    return decimal_mark(cells, table.usual_decimal_mark)


def _notes(table: RawTable, mark: str | None) -> list[str]:
    notes = ["Numbers have a decimal comma."] if mark == "," else []
    used = {column for record in table.records for column in record.sources.values()}
    used.update(filter(is_result_column, table.columns))
    if ignored := [shown(column) for column in table.columns if not (column in used or tag_name(column))]:
        notes.append(f"Ignored columns, which are not params: {', '.join(ignored)}.")
    return notes
