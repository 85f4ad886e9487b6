"""Decodes a sheet's bytes, and gives a cell's text its one normal form."""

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
    "cp850": "CP850",
}
# chardet always names an encoding. Below this confidence, the file is in one that is not listed here.
_LEAST_CONFIDENCE = 0.01
# Version 0.1 read Windows-1252, and another reading would give its rows other keys. So where a few accented
# letters fit several code pages about equally, that one is taken. No option of chardet's prefers one.
_TIE_RATIO, _TIE_MARGIN = 0.45, 0.04
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# This is white space, and the invisible characters that come along when text is pasted.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
_ADVICE = "save the file as UTF-8, or name its encoding with --encoding"


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text, with \\n for every line end, and the name of its encoding."""
    if data.startswith(_WORKBOOKS):
        raise SheetError(Problem("this is a workbook or an archive, not text; export the sheet as CSV"))
    chosen = encoding or _likeliest_encoding(data.removesuffix(b"\x1a"))
    try:
        text = data.decode(chosen)
    except UnicodeDecodeError as error:
        raise _refusal(data[: error.start].decode(chosen, "replace"), f"is not valid {chosen}") from None
    except (LookupError, ValueError):
        message = f"--encoding has {shown(chosen)}, which is not an encoding such as UTF-8 or Windows-1251"
        raise SheetError(Problem(message)) from None
    if encoding is None and not chosen.startswith("UTF"):
        _check_not_mixed(data)
    if "\0" in text:
        raise _refusal(text[: text.index("\0")], "holds a NUL byte, so this is not plain text")
    # Ctrl-Z ends a file that was joined with `copy` on Windows.
    return _line_feeds(text).lstrip("\ufeff").removesuffix("\x1a"), chosen


def trim(text: str) -> str:
    return text.strip(_PADDING)


def normal(text: str) -> str:
    """Row keys are made from this, so it must never change."""
    return unicodedata.normalize("NFC", _line_feeds(trim(text)))


def _line_feeds(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _likeliest_encoding(data: bytes) -> str:
    """Returns UTF-8 if nothing is likely, since any other text then fails to decode and is refused."""
    import chardet  # It is slow to import, and most calls of the API read no sheet.

    ranked = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    best, confidence = ranked[0]["encoding"], ranked[0]["confidence"]
    western = next((found["confidence"] for found in ranked if found["encoding"] == "cp1252"), 0)
    if western >= max(confidence * _TIE_RATIO, confidence - _TIE_MARGIN):
        # A close call with the Mac or DOS code page goes either way as often, so the user decides.
        return "UTF-8" if best in ("mac-roman", "cp850") else "Windows-1252"
    return _ENCODINGS[best] if best and confidence >= _LEAST_CONFIDENCE else "UTF-8"


def _check_not_mixed(data: bytes) -> None:
    """Refuses a UTF-8 file joined to one in a code page, for which chardet would name one wrong encoding."""
    lines = {number: line for number, line in enumerate(data.splitlines(), 1) if not line.isascii()}
    others = [number for number, line in lines.items() if line.decode(errors="ignore").encode() != line]
    # A short line in an East Asian code page can be valid UTF-8 by chance, so a few prove nothing.
    if others and len(others) <= len(lines) * 2 / 3:
        raise SheetError(Problem(f"line {others[0]} is not valid UTF-8, though other text is; {_ADVICE}"))


def _refusal(before: str, what: str) -> SheetError:
    line = _line_feeds(before).count("\n") + 1
    return SheetError(Problem(f"line {line} {what}; {_ADVICE}"))
