"""Counts, short lists and shortened text, for sentences."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, items[:most])) + (", ..." if len(items) > most else "")


def row_numbers(numbers: Sequence[int], most: int = 5) -> str:
    """Counts the rows and names the first few, as in "2 (row 4, 7)"."""
    distinct = sorted(set(numbers))
    return f"{len(distinct):,} (row {first_few(distinct, most)})"


def shortened(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"
