"""Values as the cells of a table, and tables as CSV files that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable
from decimal import Decimal

from payonce.sheets.cells import shielded
from payonce_tools.terminal import output

# Excel breaks a row whose cell is longer than 32,767 UTF-16 units.
CELL_CHARACTERS = 16_000


def cell_text(value: object) -> str:
    """Writes any JSON value for a table: text as it is, null as nothing, and the rest as JSON."""
    if isinstance(value, str | Decimal):
        return "\n".join(map(output.plain, str(value).split("\n")))
    return "" if value is None else output.plain_json(value)


def csv_cell(value: object, *, decimal_comma: bool = False) -> str:
    """Writes a value so that a spreadsheet reads a number as a number, and runs no text as a formula."""
    text = cell_text(value)
    if isinstance(value, int | float | Decimal):
        return text.replace(".", ",") if decimal_comma else text
    return shielded(text if len(text) <= CELL_CHARACTERS else text[:CELL_CHARACTERS] + "… (cut short)")


def csv_file(lines: Iterable[Iterable[object]], delimiter: str = ",") -> bytes:
    text = io.StringIO()
    # Every cell is quoted, since some programs split at any delimiter that they know.
    csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(lines)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return text.getvalue().encode("utf-8-sig", errors="replace")
