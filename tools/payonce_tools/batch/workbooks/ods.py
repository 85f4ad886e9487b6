"""OpenDocument spreadsheets, through odfdo. Each cell stores the text that it shows."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from odfdo import Document, Element

from payonce.sheets.model import MAX_COLUMNS
from payonce.sheets.text import trim
from payonce_tools.batch.workbooks import grid
from payonce_tools.batch.workbooks.grid import Cells, Merge, Tab

_ROW_HOLDERS = ("table:table-header-rows", "table:table-rows", "table:table-row-group")
_HIDING_STYLES = "office:automatic-styles/style:style[style:table-properties/@table:display='false']"
_SPACES = {"text:tab": "\t", "text:line-break": "\n"}
_NOT_THE_NUMBER = re.compile(r"#*|.*\dE[+-]\d+")
_OTHER_VALUES = ("string-value", "boolean-value", "date-value", "time-value")


def tabs(data: bytes) -> list[Tab]:
    document = Document(io.BytesIO(data))
    if not document.get_type().startswith("spreadsheet"):
        raise ValueError("another kind of document")
    tables = (it for it in document.body.children if it.tag == "table:table")
    hidden = {it.attributes.get("style:name") for it in document.content.root.get_elements(_HIDING_STYLES)}
    return [
        Tab(
            table.attributes.get("table:name", ""),
            table.attributes.get("table:style-name") in hidden,
            partial(_read, table),
        )
        for table in tables
    ]


def _read(table: Element) -> Iterator[Cells | Merge]:
    """Yields the filled rows. Empty repeats are only counted, since a sheet ends with a million of them."""
    number = 1
    for row in _rows(table):
        texts: dict[int, str] = {}
        column, characters = 1, 0
        for cell in row.children:
            repeats = _count(cell, "table:number-columns-repeated")
            if cell.tag == "table:table-cell" and trim(text := _text(cell)):
                texts |= dict.fromkeys(range(column, column + min(repeats, MAX_COLUMNS + 1)), text)
                grid.check_characters(characters := characters + len(text))
                if (spanned := _count(cell, "table:number-rows-spanned")) > 1:
                    yield Merge(column, number, number + spanned - 1)
            if len(texts) > MAX_COLUMNS:
                break
            column += repeats
        repeats = _count(row, "table:number-rows-repeated")
        hidden = row.attributes.get("table:visibility", "visible") != "visible"
        if texts:
            yield from (Cells(it, texts, hidden) for it in range(number, number + repeats))
        number += repeats


def _rows(holder: Element) -> Iterator[Element]:
    for child in holder.children:
        if child.tag == "table:table-row":
            yield child
        elif child.tag in _ROW_HOLDERS:
            yield from _rows(child)


def _count(element: Element, name: str) -> int:
    return max(int(element.attributes.get(name, 1)), 1)


def _text(cell: Element) -> str:
    given = cell.attributes
    paragraphs = [it for it in cell.children if it.tag in ("text:p", "text:h")]  # This leaves out comments.
    text, characters = [], 0
    for piece in (piece for it in paragraphs for piece in chain(["\n"], _pieces(it))):
        grid.check_characters(characters := characters + len(piece))
        text.append(piece)
    shown = "".join(text[1:])
    if given.get("calcext:value-type") == "error":
        return grid.failed(shown)
    if "office:value" in given:
        value = grid.DIGITS.create_decimal(repr(float(given["office:value"])))
        return grid.number(grid.plain(value) if _NOT_THE_NUMBER.fullmatch(shown) else shown, value)
    if "table:formula" in given and not paragraphs and "office:value-type" not in given:
        return grid.uncalculated()
    return shown or next(filter(None, (given.get(f"office:{it}") for it in _OTHER_VALUES)), "")


def _pieces(element: Element) -> Iterator[str]:
    """Yields an element's text. odfdo's own text would include the address of each link."""
    if element.tag == "text:s":
        grid.check_characters(count := _count(element, "text:c"))
        yield " " * count
    elif element.tag in _SPACES:
        yield _SPACES[element.tag]
    elif element.tag.startswith("text:"):
        yield element.text
        for child in element.children:
            yield from _pieces(child)
            yield child.tail or ""
