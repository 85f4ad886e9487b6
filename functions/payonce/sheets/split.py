"""Splits delimited text into rows of cells.

The csv module will not do: its cell size limit is global and below ours, its strict mode refuses
`"Hello" she said` and a space after a closing quote, and its lenient mode silently drops quotes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from payonce.sheets.model import Problem, SheetError
from payonce.sheets.text import trim

# A one-column file is split on this, since decoding has made sure that no text holds a NUL.
NO_DELIMITER = "\0"

_WIDEST_SPREADSHEET = 16_384
_BAD_QUOTES = 'the quotes of this cell do not pair up; put it in quotes and write each quote inside as ""'


class Line(NamedTuple):
    number: int  # Rows are numbered as in a spreadsheet, where a quoted line break does not start one.
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if cell and (text := trim(cell))]


def split(text: str, delimiter: str) -> Iterator[Line]:
    """Yields every row that is not blank."""
    mark = re.escape(delimiter)
    # A group is atomic before `*+`, or Python before 3.11.5 keeps what its last, failed round had read.
    blank_lines = re.compile(rf'(?>(?>[ \t,;{mark}]++|""(?!"))*+\n)*+')
    cell_pattern = re.compile(rf' *+"((?>[^"]++|"")*+)" *+(?![^{mark}\n])|[^{mark}\n]*+')
    unquoted_line = re.compile(r'([^"\n]*+)(?:\n|\Z)')
    position = number = 0
    while position < len(text):
        start = _match(blank_lines, text, position).end()
        number += text.count("\n", position, start) + 1
        if unquoted := unquoted_line.match(text, start):
            cells, position = unquoted[1].split(delimiter, _WIDEST_SPREADSHEET), unquoted.end()
        else:
            cells, position = _cells(cell_pattern, text, start, number)
        if len(cells) > _WIDEST_SPREADSHEET:
            raise SheetError(Problem(f"has more than {_WIDEST_SPREADSHEET:,} cells", number))
        if any(map(trim, cells)):
            yield Line(number, cells)


def _cells(pattern: re.Pattern[str], text: str, position: int, number: int) -> tuple[list[str], int]:
    cells: list[str] = []
    while len(cells) <= _WIDEST_SPREADSHEET:
        found = _match(pattern, text, position)
        if found[1] is not None:
            cells.append(found[1].replace('""', '"'))
        elif _is_broken_quoting(found[0].strip(" ")):
            raise SheetError(Problem(_BAD_QUOTES, number, f"#{len(cells) + 1}"))
        else:
            cells.append(found[0])
        position = found.end() + 1
        if text[found.end() : position] in ("\n", ""):
            break
    return cells, position


def _is_broken_quoting(cell: str) -> bool:
    """Whether a cell looks like a failed attempt at CSV quoting.

    Text may open with a quotation, as long as that cannot be an attempt at quoting the cell.
    """
    if not cell.startswith('"'):
        return False
    return cell.count('"') % 2 == 1 or cell.endswith('"') or re.match(r'"[^"]*"[,;\t](?! )', cell) is not None


def _match(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    found = pattern.match(text, position)
    assert found is not None  # Both patterns match the empty string.
    return found
