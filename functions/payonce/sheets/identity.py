"""Each row's idempotency key. Any change to what this returns bills every user's old rows again."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal

from payonce.core.presets import Value
from payonce.core.sends import TYPOGRAPHY
from payonce.sheets.model import Row
from payonce.sheets.text import normal

_NUMERAL = re.compile(r"([+-]?)([0-9]+)(?:\.([0-9]+))?")


def row_keys(
    preset: str,
    rows: Iterable[Row],
    file_hashes: Mapping[str, str],
    revisions: Mapping[str, int] | None = None,
) -> list[str]:
    """Returns each row's key. `file_hashes` has the SHA-256, in hex, of every path that a row gives.

    `revisions` are by preset: this one's, and its steps'.
    """
    rows = list(rows)
    raised = {name: it for name, it in (revisions or {}).items() if it != 1}
    identities = [_identity(preset, row, file_hashes, raised) for row in rows]
    repeats: Counter[str] = Counter()
    keys = {}
    # "7" and "007" are repeats of each other, yet different requests: re-sorting must not swap their keys.
    for index in sorted(range(len(rows)), key=lambda index: _spelling(rows[index])):
        repeats[identities[index]] += 1
        keys[index] = f"row:{identities[index]}:{repeats[identities[index]]}"
    return [keys[index] for index in range(len(rows))]


def is_repeat(key: str) -> bool:
    """Whether another row of its sheet has the same `key` cell, take and values."""
    return not key.endswith(":1")


def canonical_values(row: Row, file_hashes: Mapping[str, str]) -> dict[str, object]:
    return {
        name: {"sha256": file_hashes[str(value)].lower()} if name in row.files else canonical(value)
        for name, value in row.values.items()
    }


def canonical_key(row: Row) -> str | None:
    return None if row.key is None else canonical(row.key)


def hash_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _identity(preset: str, row: Row, file_hashes: Mapping[str, str], raised: Mapping[str, int]) -> str:
    # Take 1 and revision 1 add nothing, so rows that were run before takes and revisions keep their keys.
    more = [row.take, raised] if row.take != 1 or raised else []
    return hash_of(preset, canonical_key(row), canonical_values(row, file_hashes), *more)


def canonical(value: Value) -> str:
    """Returns any value as text, without the differences that a spreadsheet makes: 007, 1.50, TRUE."""
    text = format(Decimal(repr(value)), "f") if isinstance(value, float) else normal(str(value))
    if text.lower() in ("true", "false"):
        return text.lower()
    if numeral := _NUMERAL.fullmatch(text):
        sign, whole, fraction = numeral.groups("")
        digits = f"{whole.lstrip('0') or 0}.{fraction}".rstrip("0").removesuffix(".")
        return f"-{digits}" if sign == "-" and digits != "0" else digits
    return text.translate(TYPOGRAPHY)


def _spelling(row: Row) -> list[tuple[int, str]]:
    """Sorts the shortest spelling first, so that the plain one keeps its key when another joins it."""
    given = [row.key or "", *(row.values[name] for name in sorted(row.values) if name not in row.files)]
    return [(len(text), text) for text in (normal(str(value)) for value in given)]
