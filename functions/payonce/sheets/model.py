"""What reading a batch file gives: a sheet, or every problem with it."""

from msgspec import Struct

from payonce.core import limits
from payonce.core.presets import Value
from payonce.core.wording import shortened

# Every row holds a cell for every column, so this bounds memory.
MAX_COLUMNS = 256
PROBLEMS_SHOWN = 20


class Row(Struct, frozen=True):
    # This is the spreadsheet's row, the line in JSON Lines or the place in a JSON list, counted from 1.
    number: int
    cells: dict[str, str]  # This is the user's own text, for every column of the sheet.
    key: str | None
    values: dict[str, Value]  # This has only what the row gives, with no blanks and no defaults.
    files: tuple[str, ...] = ()  # These are the parameters in `values` that are paths.
    sources: dict[str, str] = {}  # This maps each parameter to the column that gives it.
    tags: dict[str, str] = {}
    take: int = 1
    # If its file was read in another code page, this is the row as Windows-1252 gives it.
    western: "Row | None" = None


class Sheet(Struct, frozen=True):
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    notes: tuple[str, ...]
    delimiter: str | None = None  # This is None for JSON.
    chosen: dict[str, str] = {}  # This maps a parameter to the header that the user chose for it.
    tab: str | None = None  # This is the sheet's name in a workbook.
    hidden_rows: str | None = None  # This is what the user chose to do with a workbook's hidden rows.


class Problem(Struct, frozen=True):
    message: str
    row: int | None = None
    column: str | None = None

    def __str__(self) -> str:
        place = [] if self.row is None else [f"row {self.row}"]
        if self.column is not None:
            place.append(f"column {shown(self.column)}")
        return f"{', '.join(place)}: {self.message}" if place else self.message


class SheetError(Exception):
    """The file cannot be run as it stands. `problems` has them all; the message shows the first few."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:PROBLEMS_SHOWN]]
        if len(self.problems) > PROBLEMS_SHOWN:
            lines.append(f"and {len(self.problems) - PROBLEMS_SHOWN:,} more")
        return "\n".join(lines)


class Record(Struct, frozen=True):
    """A row as its format gave it, before any value is read."""

    number: int
    cells: dict[str, str]
    sources: dict[str, str]  # This maps each parameter, and "key", to the column that gives it.


class RawTable(Struct):
    """The records and problems that a format's reader has found, before any value is read."""

    columns: list[str] = []
    records: list[Record] = []
    notes: list[str] = []
    problems: list[Problem] = []
    delimiter: str | None = None
    usual_decimal_mark: str | None = None

    @property
    def from_spreadsheet(self) -> bool:
        return self.delimiter is not None


def check_row_count(count: int) -> None:
    if count > limits.BATCH_ROWS:
        raise SheetError(Problem(f"the file has more than {limits.BATCH_ROWS:,} rows; split it"))


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise SheetError(Problem(f"the file has more than {MAX_COLUMNS} columns; remove the unused ones"))


def shown(text: str) -> str:
    """Quotes the user's text for a message: short, with no control characters for a terminal to act on."""
    return repr(shortened(text, 40))
