"""Reads Excel's workbooks. This module alone uses openpyxl's internals, so its version is bounded."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from payonce_tools.batch.workbooks import grid, number_formats
from payonce_tools.batch.workbooks.grid import Cells, Merge, Tab

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


class _Parser(WorkSheetParser):
    """Parses a worksheet's cells in place of openpyxl's public readers.

    Those fill in every empty cell of a range, and hide a formula that has no value.
    """

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        cell["style_id"] = cell["style_id"] or 0  # Some programs write s="".
        if cell["value"] is None and cell["data_type"] == "n" and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = "f"
        return cell


def tabs(data: bytes) -> list[Tab]:
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    return [Tab(it.title, it.sheet_state != "visible", partial(_read, it)) for it in book.worksheets]


def _read(sheet: Any) -> Iterator[Cells | Merge]:
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, data_only=True)
        for number, cells in parser.parse():
            used = (it for it in cells if it["value"] is not None or it["data_type"] == "f")
            texts = {it["column"]: _text(ReadOnlyCell(sheet, **it), sheet.parent.epoch) for it in used}
            row = parser.row_dimensions.pop(str(number), {})
            hidden = row.get("hidden") in ("1", "true") or float(row.get("ht") or 1) == 0
            yield Cells(number, texts, hidden)
        merged: Any = parser.merged_cells
        yield from (Merge(it.min_col, it.min_row, it.max_row) for it in (merged.mergeCell if merged else ()))


def _text(cell: Any, epoch: Any) -> str:
    value = cell.value
    if cell.data_type == "f":
        return grid.uncalculated()
    if cell.data_type == "e":
        return grid.failed(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)).strip("\0"), value)
    serial = value if isinstance(value, int | float) else to_excel(value, epoch)  # type: ignore[no-untyped-call]
    try:
        code = cell.number_format
    except IndexError:  # A workbook need not have styles.
        code = "General"
    return number_formats.show(serial, code, epoch)
