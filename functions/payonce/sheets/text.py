"""Decodes a sheet's bytes, and gives a cell's text its one normal form."""

import codecs
import unicodedata

from payonce.sheets.model import Problem, SheetError, shown

# Spreadsheets save text in these encodings. Each maps chardet's name to the one that we show and take.
_ENCODINGS = {
    **dict.fromkeys(("ascii", "utf-8", "utf-8-sig"), "UTF-8"),
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16LE",
    "utf-16-be": "UTF-16BE",
    "utf-32": "UTF-32",
    **{f"cp{page}": f"Windows-{page}" for page in range(1250, 1258)},
    "cp874": "CP874",
    "cp932": "CP932",
    "cp949": "CP949",
    "gb18030": "GB18030",
    "big5hkscs": "Big5-HKSCS",
    "mac-roman": "Mac-Roman",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# This is white space, and the invisible characters that come along when text is pasted.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text, with \\n for every line end, and the name of its encoding."""
    if data.startswith(_WORKBOOKS):
        raise SheetError(Problem("this is a workbook or an archive, not text; export the sheet as CSV"))
    chosen = encoding or _detected_encoding(data.removesuffix(b"\x1a"))
    try:
        text = data.decode(chosen)
    except UnicodeDecodeError as error:
        raise _refusal(data[: error.start].decode(chosen, "replace"), f"is not valid {chosen}") from None
    except (LookupError, ValueError):
        message = f"--encoding has {shown(chosen)}, which is not an encoding such as UTF-8 or Windows-1251"
        raise SheetError(Problem(message)) from None
    if "\0" in text:
        raise _refusal(text[: text.index("\0")], "holds a NUL byte, so this is not plain text")
    return _tidied(text), chosen


def as_western(data: bytes, encoding: str) -> str | None:
    """Returns the text of a file in another code page as Windows-1252 gives it."""
    if codecs.lookup(encoding).name.startswith(("utf", "cp1252")):
        return None
    return _tidied(data.decode("cp1252", "replace"))


def trim(text: str) -> str:
    return text.strip(_PADDING)


def normal(text: str) -> str:
    """Trims text, and normalises its line ends and Unicode.

    Row keys are made from this, so it must never change.
    """
    return unicodedata.normalize("NFC", _line_feeds(trim(text)))


def _tidied(text: str) -> str:
    # Ctrl-Z ends a file that was joined with `copy` on Windows.
    return _line_feeds(text).lstrip("\ufeff").removesuffix("\x1a")


def _line_feeds(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _detected_encoding(data: bytes) -> str:
    import chardet  # chardet is slow to import, and most calls of the API read no sheet.

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    # chardet names no encoding for a binary file, which then fails to decode or has a NUL, and is refused.
    return _ENCODINGS[found["encoding"] or "utf-8"]


def _refusal(before: str, what: str) -> SheetError:
    line = _line_feeds(before).count("\n") + 1
    return SheetError(
        Problem(f"line {line} {what}; save the file as UTF-8, or name its encoding with --encoding")
    )
