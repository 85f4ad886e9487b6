"""One sheet of a workbook: only the cells that hold something, within the limits of any batch file."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from payonce.core import limits
from payonce.sheets.cells import ShownNumber, UnreadableCell
from payonce.sheets.delimited import ROWS_SEARCHED
from payonce.sheets.model import Problem, SheetError, check_column_count, check_row_count
from payonce.sheets.split import Line
from payonce.sheets.text import trim

# A spreadsheet keeps 15 significant digits of a number.
DIGITS = Context(prec=15, rounding=ROUND_HALF_UP)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


class Cells(NamedTuple):
    number: int
    texts: dict[int, str]  # The keys are column numbers.
    hidden: bool


class Merge(NamedTuple):
    column: int
    first_row: int
    last_row: int


class Tab(NamedTuple):
    name: str
    hidden: bool
    read: Callable[[], Iterator[Cells | Merge]]


class TabGrid:
    def __init__(self, tab: Tab, *, only_the_top: bool = False) -> None:
        self._rows: dict[int, dict[int, str]] = {}
        self._columns: set[int] = set()
        self._characters = 0
        self._merges: list[Merge] = []
        self.hidden_rows: list[int] = []
        for found in tab.read():
            if isinstance(found, Merge):
                self._merges.append(found)
            elif texts := {column: text for column, text in found.texts.items() if trim(text)}:
                self._add(found.number, texts)
                self.hidden_rows += [found.number] * found.hidden
                if only_the_top and len(self._rows) == ROWS_SEARCHED:
                    break

    def fill_merges(self, below: int) -> bool:
        """Copies a cell that is merged down several rows into each of them.

        Returns False if there is none.
        """
        filled, reached = False, dict.fromkeys(self._columns, below)
        numbers = sorted(self._rows)
        for column, first, last in sorted(self._merges):
            if first > reached.get(column, first) and (text := self._rows.get(first, {}).get(column)):
                reached[column] = last
                for number in numbers[bisect(numbers, first) : bisect(numbers, last)]:
                    self._add(number, {column: text})
                    filled = True
        return filled

    def lines(self) -> list[Line]:
        columns = sorted(self._columns)
        return [Line(at, [row.get(it, "") for it in columns]) for at, row in sorted(self._rows.items())]

    def _add(self, number: int, texts: dict[int, str]) -> None:
        self._rows.setdefault(number, {}).update(texts)
        self._columns.update(texts)
        self._characters += sum(map(len, texts.values()))
        check_row_count(len(self._rows) - ROWS_SEARCHED)
        check_column_count(len(self._columns))
        check_characters(self._characters)


def check_characters(count: int) -> None:
    if count > limits.BATCH_BYTES:
        raise SheetError(Problem(f"the sheet has more than {limits.BATCH_BYTES // limits.MB} MB of text"))


def rounded(value: Decimal, places: int) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-places), context=_EXACT)


def plain(value: Decimal) -> str:
    return format(value.normalize(DIGITS), "f")


def number(text: str, value: Decimal) -> str:
    """Makes the cell that shows `value` as `text`. Its number is rounded alike: 7.5 shown as 8 is 8."""
    if value.adjusted() >= DIGITS.prec:
        why = "has more digits than a spreadsheet keeps; format the column as text and retype it"
        return unreadable(text, why)
    digits, percent = re.sub(r"\D", "", text).lstrip("0"), 2 * ("%" in text)
    choices = (rounded(value, places + percent) for places in range(DIGITS.prec))
    as_shown = (it for it in choices if "".join(map(str, it.as_tuple().digits)).lstrip("0") == digits)
    cell = ShownNumber(text)
    cell.number = plain(next(as_shown, value))
    return cell


def unreadable(text: str, why: str) -> str:
    cell = UnreadableCell(text)
    cell.why = why
    return cell


def failed(text: str) -> str:
    return unreadable(text or "#ERROR!", "is a failed formula; give a value or leave the cell empty")


def uncalculated() -> str:
    return unreadable(
        "=…", "is a formula with no saved value; open the workbook in a spreadsheet and save it"
    )
