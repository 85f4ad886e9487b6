"""Dollars are decimal strings at the edges, and whole millionths wherever they are added up."""

import math
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

_MOST = 10**9  # More dollars than this could not be added up as millionths.


def to_micros(usd: Decimal | str) -> int:
    return math.ceil(Decimal(usd) * 1_000_000)


def to_usd(micros: int) -> str:
    whole, fraction = divmod(micros, 1_000_000)
    return f"{whole}.{f'{fraction:06d}'.rstrip('0'):0<2}"


def check_dollars(name: str, usd: Decimal | None) -> None:
    if usd is not None and amount(usd) is None:
        raise ValueError(f"`{name}` must be an amount of dollars, 0 or more")


def amount(value: object, most: int = _MOST) -> Decimal | None:
    """Reads a number or its text. Gives None if it is negative, or more than `most`."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        return None
    try:
        number = Decimal(str(value))
    except (InvalidOperation, ValueError):
        return None
    return number if number.is_finite() and 0 <= number <= most else None


def total(amounts: Iterable[str | None]) -> str | None:
    """Adds up amounts of dollars. The sum is unknown if any of them is."""
    parts = list(amounts)
    return None if None in parts else to_usd(sum(to_micros(part) for part in parts if part is not None))
