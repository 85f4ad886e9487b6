"""What only an older Python 3.11 would show, such as Debian 12's."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The lookahead skips a URL's list of delimiters, which only looks like such a group.
_GROUP_TAKEN_FOR_GOOD = re.compile(r"\)(?:[*+?]|\{[\d,]+\})\+(?!,;=)")


def test_only_an_atomic_group_has_a_possessive_quantifier():
    """Any other possessive group can match too much before Python 3.11.5.

    See https://github.com/python/cpython/issues/100061.
    """
    possessive = [
        line
        for folder in ("functions", "clients", "tools", "infra")
        for path in (ROOT / folder).rglob("*.py")
        for line in path.read_text(encoding="utf-8").splitlines()
        if _GROUP_TAKEN_FOR_GOOD.search(line)
    ]

    assert possessive
    assert [it for it in possessive if len(_GROUP_TAKEN_FOR_GOOD.findall(it)) > it.count("(?>")] == []
