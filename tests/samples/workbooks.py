"""Writes workbooks for the tests."""

import io
import zipfile
from xml.sax.saxutils import escape

_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)
_ODS = "application/vnd.oasis.opendocument.spreadsheet"


def xlsx(rows, edit=lambda sheet: None):
    """Returns an .xlsx file of these rows. A cell is a value, or a value and its number format."""
    import openpyxl  # This is slow to import.

    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, given in enumerate(row, 1):
            value, code = given if isinstance(given, tuple) else (given, "General")
            book.active.cell(number, column, value).number_format = code
    edit(book.active)
    book.save(file := io.BytesIO())
    return file.getvalue()


def ods(rows):
    """Returns an .ods file of these rows. A cell is a value or XML, and so is a row."""
    body = "".join(it if isinstance(it, str) else ods_row(it) for it in rows)
    content = (
        f'<office:document-content {_NAMESPACES} xmlns:xlink="http://www.w3.org/1999/xlink"><office:body>'
        f'<office:spreadsheet><table:table table:name="Shots">{body}</table:table></office:spreadsheet>'
        "</office:body></office:document-content>"
    )
    return zipped({"mimetype": _ODS, "content.xml": content})


def ods_row(cells, repeats=1):
    inside = "".join(it if str(it).startswith("<table:") else ods_cell(it) for it in cells)
    return f'<table:table-row table:number-rows-repeated="{repeats}">{inside}</table:table-row>'


def ods_cell(value, shown=None, more=""):
    if type(value) in (int, float):
        more += f' office:value-type="float" office:value="{value}"'
    lines = [] if value is None else (shown or escape(str(value))).split("\n")
    return f"<table:table-cell {more}>{''.join(f'<text:p>{it}</text:p>' for it in lines)}</table:table-cell>"


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return file.getvalue()
