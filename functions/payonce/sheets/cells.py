"""Turns a cell's text into a parameter's value, including numbers as people write them."""

import posixpath
import re
from collections.abc import Iterable
from decimal import Decimal

from payonce.core.presets import Param, Value
from payonce.core.request import RESULT_PREFIX
from payonce.sheets.text import normal, trim

# These include the words that spreadsheets in other languages save for a ticked box.
_TRUE = ("true", "yes", "y", "t", "on", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE = ("false", "no", "n", "f", "off", "0", "0.0", "falsch", "faux", "falso", "onwaar")

_PLACEHOLDER = re.compile(
    r"#(N/A|NV|(REF|VALUE|NUM|NULL|DIV/0|SPILL|CALC|ERROR|WERT|BEZUG)!|NAME\?)|#{4,}|NULL|null|NaN|nan|N/A|n/a|\\N"
)
_ROUNDED = re.compile(r"\d([.,]\d{1,14})?E\+(1[1-9]|[2-9]\d)")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')
# Spreadsheets in East Asia take the full-width signs too.
_FORMULA_SIGNS = tuple("=+@-\uff1d\uff0b\uff20\uff0d")
# ftfy takes the end of a word in capitals, such as “AMANHÃ”, or a lone Ã for one garbled letter.
_ONLY_LOOKS_GARBLED = re.compile(
    "(?<=[A-ZÀ-Þ])[Ã-Þ][\u2019\u201c\u201d\u2013\u2014»«…•®™](?![a-z])|(?<= )Ã(?= [^ ])"
)
_NOT_RELATIVE = re.compile(r"/|~/|[a-z]:|[a-z][a-z0-9+.-]*://", re.I)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LONGEST = 60
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.I | re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[., '])\d{3}((?P=group)\d{3})*)((?!(?P=group))[.,](?P<part>\d+))?",
    re.ASCII,
)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}", re.ASCII)
_DECIMAL_MARK = re.compile(r"[^.,]*([.,])\d+")
# This maps the signs and spaces of typeset numbers, and the full-width forms of East Asian keyboards.
_TYPOGRAPHY = str.maketrans("\u2212\xa0\u202f\u2009\u2019", "-   '") | {
    ord(character) + 0xFEE0: ord(character) for character in "0123456789.,+-"
}


def unwrapped(cell: str) -> str:
    """Removes the ="007" or '=text wrapping that keeps a spreadsheet from reading a number or a formula."""
    text = trim(cell)
    if found := _TEXT_FORMULA.fullmatch(text):
        return found[1]
    return text[1:] if text.startswith("'") and _needs_shield(text) else cell


def shielded(text: str) -> str:
    """Wraps text so that no spreadsheet runs it as a formula. `unwrapped` gives the text back."""
    if _needs_shield(trim(text)):
        return "'" + trim(text)
    return text.lstrip("\t\r\n")


def _needs_shield(text: str) -> bool:
    bare = text.lstrip("'")
    return bare.startswith(_FORMULA_SIGNS) or bool(_PLACEHOLDER.fullmatch(bare) or _ROUNDED.fullmatch(bare))


def check_not_mangled(text: str, param: Param | None) -> None:
    """Refuses what a spreadsheet or an export wrote in place of the user's value."""
    if param is not None and text in (param.choices or ()):
        return
    if _PLACEHOLDER.fullmatch(text):
        raise ValueError(
            "stands for a missing value or a failed formula; give a value or leave the cell empty"
        )
    if _ROUNDED.fullmatch(text) and (param is None or param.type != "number"):
        raise ValueError(
            "is a long number that a spreadsheet rounded; format the column as text and retype it"
        )


def check_not_garbled(cell: str) -> None:
    if not cell.isascii() and _is_garbled(normal(cell)):
        raise ValueError("holds characters garbled by a wrong encoding; retype them and save as UTF-8")


def read_value(cell: str, param: Param, decimal_mark: str | None) -> Value:
    text = normal(cell)
    if "\0" in text:  # JSON can spell a NUL, but a results file could not hold it.
        raise ValueError("holds a NUL character; remove it")
    value: Value | None
    if param.type == "file":
        # A path is not Unicode-normalised, since a file system may tell the forms apart.
        return _path(trim(cell))
    if param.type == "boolean":
        value = True if text.lower() in _TRUE else False if text.lower() in _FALSE else None
    elif param.type == "string":
        value = _choice(text, param)
    elif isinstance(cell, ShownNumber):
        value = _read_number(cell.number, mark=".", exact=True)
    else:
        # A whole number is never written with three decimal places, so for an integer param 5.000 is
        # ambiguous whatever the file's decimal mark.
        mark = decimal_mark if param.type == "number" else None
        value = _read_number(text, mark=mark, exact=isinstance(cell, JsonNumber))
    if problem := param.problem(value):
        raise ValueError(problem)
    assert value is not None  # No parameter accepts None.
    return value


def _choice(text: str, param: Param) -> Value:
    alike = [choice for choice in param.choices or () if normal(str(choice)).casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else text


def _path(text: str) -> str:
    if text.startswith(RESULT_PREFIX) and not _CONTROL.search(text):
        return text
    text = text.replace("\\", "/")
    path = posixpath.normpath(text)
    if _NOT_RELATIVE.match(text) or _NOT_RELATIVE.match(path) or path.partition("/")[0] == "..":
        raise ValueError("must be a relative path inside the sheet's folder")
    if path == "." or text.endswith("/") or _CONTROL.search(path):
        raise ValueError("must name one file")
    return path


class JsonNumber(str):
    """A number as it was spelt in JSON, where a dot is surely a decimal point."""


class ShownNumber(str):
    """A workbook's number as its cell shows it, such as 1,234 or 5 s."""

    number: str  # This is the same number in plain digits.


class UnreadableCell(str):
    """A workbook's cell that has no value to give. It matters only in a column that is used."""

    why: str


def decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """Returns the one decimal mark that a file's unambiguous numbers use, or the usual one if it has none."""
    marks = {
        found[1] for cell in cells if (found := _DECIMAL_MARK.fullmatch(cell)) and not _EITHER.fullmatch(cell)
    }
    if not marks:
        return usual
    return marks.pop() if len(marks) == 1 else None


def _read_number(text: str, *, mark: str | None, exact: bool) -> int | float | None:
    """Returns the number, or None. A whole number is always an int, so that 5 and 5.0 make one request."""
    text = text.translate(_TYPOGRAPHY)
    if len(text) > _LONGEST:
        return None
    if (either := _EITHER.fullmatch(text)) and not exact and either["mark"] != mark:
        thousands, fraction = text.replace(either["mark"], ""), text.replace(",", ".")
        # The suggested fraction must not have three decimal places, or it could be read as thousands again.
        clear = fraction.rstrip("0").rstrip(".") if fraction.endswith("0") else fraction + "0"
        raise ValueError(f"could mean {thousands} or {clear}; write one of those")
    if _PLAIN.fullmatch(text):
        number = Decimal(text.replace(",", "."))
    elif grouped := _GROUPED.fullmatch(text):
        number = Decimal(f"{grouped['whole'].replace(grouped['group'], '')}.{grouped['part'] or 0}")
    else:
        return None
    whole = number == number.to_integral_value() and number.adjusted() < _LONGEST
    return int(number) if whole else float(number)


def _is_garbled(text: str) -> bool:
    """Whether some program has opened this text in the wrong encoding, so that `é` became `Ã©`, say."""
    import ftfy  # ftfy is slow to import, and most calls of the API read no sheet.

    text = _ONLY_LOOKS_GARBLED.sub("", text)
    return "\ufffd" in text or ftfy.fix_encoding(text) != text
