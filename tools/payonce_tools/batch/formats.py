"""Reads a file in any of the command line's formats, which are more than those that S3 takes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from payonce.core.presets import Param
from payonce.sheets import doubtful_rows, reader
from payonce.sheets.columns import KEY, Matcher, fold
from payonce.sheets.delimited import DELIMITERS, ROWS_SEARCHED, read_delimited
from payonce.sheets.model import Problem, RawTable, Record, Sheet, SheetError, check_row_count
from payonce.sheets.split import NO_DELIMITER, Line, split
from payonce.sheets.text import trim
from payonce_tools.batch.workbooks.book import read_workbook
from payonce_tools.terminal.exits import misuse
from payonce_tools.terminal.hidden_rows import HiddenRows

_WORKBOOKS = (".xlsx", ".xlsm", ".ods")
_SUFFIXES = (*_WORKBOOKS, ".txt", *reader.SUFFIXES)


def read(
    name: str,
    data: bytes,
    params: Mapping[str, Param],
    *,
    tab: str | None = None,
    columns: Sequence[str] = (),
    hidden_rows: HiddenRows | None = None,
    encoding: str | None = None,
) -> Sheet:
    """Reads the file by its suffix. Without `hidden_rows`, it asks about a workbook that has some."""
    suffix, chosen = reader.suffix_of(name), _chosen(columns, params)
    if suffix not in _SUFFIXES:
        raise reader.wrong_format(suffix, _SUFFIXES)
    if tab is not None and suffix not in _WORKBOOKS:
        raise misuse(f"--sheet is for a workbook, and {name} is not one.")
    if encoding is not None and suffix in _WORKBOOKS:
        raise misuse(f"--encoding is for text, and {name} is a workbook.")
    if suffix in reader.SUFFIXES:
        return reader.read_sheet(name, data, params, chosen, encoding)
    reader.check_size(len(data))
    matcher = Matcher(params, chosen)
    if suffix in _WORKBOOKS:
        return read_workbook(data, matcher, tab, hidden_rows)

    def table_of(text: str) -> RawTable:
        is_table = chosen or _has_header(text, matcher)
        return read_delimited(text, "\t", matcher) if is_table else _one_a_line(text, matcher)

    return reader.sheet_of_text(data, encoding, table_of, matcher)


def columns_for(pairs: Sequence[str], params: Mapping[str, Param], of_all: Mapping[str, Param]) -> list[str]:
    """Leaves out each --column that names a parameter of the other presets alone."""
    own, any_preset = Matcher(params), Matcher(of_all)
    given = {pair: pair.partition("=")[0] for pair in pairs}
    return [pair for pair in pairs if own.name_of(given[pair]) or not any_preset.name_of(given[pair])]


def _chosen(pairs: Sequence[str], params: Mapping[str, Param]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for pair in pairs:
        given, _, header = pair.partition("=")
        if not fold(header):
            raise misuse(f"--column takes PARAM=HEADER, not {pair!r}.")
        if (name := Matcher(params).name_of(given)) is None:
            raise misuse(f"--column names {given!r}, which is not one of: {', '.join([*params, KEY])}.")
        if name in chosen or fold(header) in map(fold, chosen.values()):
            raise misuse(f"--column {pair} repeats a param or a header.")
        chosen[name] = header
    return chosen


def _has_header(text: str, matcher: Matcher) -> bool:
    """Says whether a .txt file is a table, as Excel saves one, whose lines must not be taken for prompts."""
    for delimiter in DELIMITERS:
        with suppress(SheetError):
            for line in islice(split(text, delimiter), ROWS_SEARCHED if delimiter == "\t" else 1):
                prose = delimiter != "\t" and any(cell.startswith(" ") for cell in line.cells)
                named = len(matcher.names_in(line.cells))
                if len(line.filled) > 1 and named > prose:
                    return True
    return False


def _one_a_line(text: str, matcher: Matcher) -> RawTable:
    """Reads each line as one value, so that its quotes and commas stay part of the prompt."""
    names = matcher.required or ({"prompt"} & matcher.params.keys()) or matcher.params.keys()
    if len(names) != 1:
        needs = f"this preset takes {', '.join(it for it in matcher.params if it in names) or 'none'}"
        raise SheetError(Problem(f"a .txt file gives one value a line, and {needs}; use columns"))
    (name,) = names
    table = RawTable([name], delimiter=NO_DELIMITER, notes=[f"Each line is one {name}."])
    filled = (Line(number, [it]) for number, it in enumerate(text.split("\n"), 1) if trim(it))
    lines: list[Line] = []
    headers: list[Line] = []
    for line in filled:
        if matcher.name_of(line.cells[0]) == name:
            headers.append(line)
            table.notes.append(f"Skipped row {line.number}, which is a header.")
            continue
        check_row_count(len(lines) + 1)
        lines.append(line)
        if "\t" in trim(line.cells[0]):
            advice = f"if these are columns, add a header that names {name}"
            table.problems.append(Problem(f"has a tab; {advice}, and if not, remove it", line.number))
    doubts = doubtful_rows.among_lines(lines, headers, name, matcher) | doubtful_rows.among_rows(lines)
    table.problems += [Problem(why, number) for number, why in doubts.items()]
    table.records = [Record(line.number, {name: line.cells[0]}, {name: name}) for line in lines]
    return table
