"""A number as its Excel format shows it, in English. Fractions and exponents are shown as plain numbers."""

import re
from datetime import datetime, timedelta
from decimal import Decimal

from payonce_tools.batch.workbooks import grid

_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])*')
_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^]]*]|general|am/pm|y+|m+|d+|h+|s+(?:\.0+)?|[#0?.][#0?,.]*|e[+-]|.', re.I | re.S
)
_DATE_PART = re.compile(r"y+|m+|d+|h+|s+(\.0+)?|\[(h+|m+|s+)]", re.I)
_PLACES = re.compile(r"[#0?,.]*[#0?][#0?,.]*")
# Excel shows these formats as the reader's own country writes dates, so ISO order stands in for them.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def show(serial: float, code: str, epoch: datetime) -> str:
    value = grid.DIGITS.create_decimal(repr(serial))
    code = _LOCAL_DATES.get(code, code)
    sections = _SECTION.findall(code)[::2] or [""]
    which = 1 if value < 0 and sections[1:] else 2 if value == 0 and sections[2:] else 0
    tokens = _TOKEN.findall(sections[which])
    if any(map(_DATE_PART.fullmatch, tokens)):
        if {"g", "e", "b"} & {it.lower() for it in tokens}:  # These codes belong to other calendars.
            tokens = _TOKEN.findall("yyyy-mm-dd")
        try:
            return _date(serial, tokens, epoch)
        except OverflowError:
            return grid.unreadable("####", "is no date, though its cell is formatted as one")
    text = _digits(abs(value), tokens)
    if text is None or re.search(r"\[[<>=]", code):
        return grid.number(grid.plain(value), value)
    return grid.number("-" * (value < 0 and which == 0) + text.strip(), value)


def _literal(token: str) -> str:
    if token[0] == "[":  # Brackets hold a colour, or a locale that may have a currency.
        return token[2:-1].partition("-")[0] if token[1] == "$" else ""
    return token.strip('"') if token[0] == '"' else "" if token[0] in "_*" else token.removeprefix("\\")


def _digits(value: Decimal, tokens: list[str]) -> str | None:
    places = [it for it in tokens if _PLACES.fullmatch(it) or it.lower() in ("general", "@")]
    if len(places) != 1:
        return None
    digits = grid.plain(value)
    if _PLACES.fullmatch(pattern := places[0]):
        thousands = len(pattern) - len(pattern := pattern.rstrip(","))
        whole, _, part = pattern.partition(".")
        value = grid.rounded(value.scaleb(2 * tokens.count("%") - 3 * thousands), len(part))
        before, _, after = format(value, "f").partition(".")
        before = before.lstrip("0").zfill(whole.count("0"))
        before = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before) if "," in whole else before
        after = after.rstrip("0").ljust(part.count("0"), "0")
        digits = f"{before}.{after}".removesuffix(".") or "0"
    return "".join(digits if it == places[0] else _literal(it) for it in tokens)


def _date(serial: float, tokens: list[str], epoch: datetime) -> str:
    lowered = [it.lower() for it in tokens]
    parts = [(at, it.strip("[]")) for at, it in enumerate(lowered) if _DATE_PART.fullmatch(it)]
    seconds = round(serial * 86_400, max(it.count("0") for _, it in parts))
    # The 1900 calendar counts a 29 February that never was.
    moment = epoch + timedelta(days=epoch.year < 1900 and serial < 60, seconds=seconds)
    texts = [moment.strftime("%p") if it.lower() == "am/pm" else _literal(it) for it in tokens]
    kinds = ["", *(it[0] for _, it in parts), ""]
    for index, (at, part) in enumerate(parts):
        kind, width = part[0], len(part.partition(".")[0])
        if lowered[at][0] == "[":
            texts[at] = f"{int(seconds // _SECONDS[kind]):0{width}}"
        elif kind == "y":
            texts[at] = moment.strftime("%Y" if width > 2 else "%y")
        elif kind in "md" and width > 2:
            texts[at] = moment.strftime({"m": "%b %B", "d": "%a %A"}[kind].split()[width > 3])
        else:
            is_minute = kinds[index] == "h" or kinds[index + 2] == "s"
            hour = (moment.hour - 1) % 12 + 1 if "am/pm" in lowered else moment.hour
            month = moment.minute if is_minute else moment.month
            count = {"d": moment.day, "h": hour, "m": month, "s": moment.second}[kind]
            texts[at] = f"{count:0{min(width, 2)}}" + f".{moment.microsecond:06}"[: len(part) - width]
    return "".join(texts)
