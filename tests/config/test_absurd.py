"""Nesting and numbers beyond reason are mistakes like any other: named, short, and with no traceback."""

import json

import pytest

from payonce.config.load import load_config
from payonce.core.errors import ConfigError

PRESET = '[presets.a]\nprovider = "luma"\nendpoint = "generations"\n'
DIGITS = "9" * 5000


def with_id(expression):
    return f"[providers.luma.submit]\nid = {json.dumps(expression)}"


CASES = {
    "arrays": ("a = " + "[" * 5000 + "]" * 5000, "a value is nested"),
    "tables": ("a = " + "{a = " * 5000 + "1" + "}" * 5000, "a value is nested"),
    "fewer arrays": (PRESET + "input.a = " + "[" * 200 + "]" * 200, "presets.a.input.a: is nested"),
    "dotted key": (PRESET + "input." + "a." * 900 + "b = 1", "presets.a.input.a: is nested"),
    "header": ("[" + "a." * 500_000 + "b]", "a setting is nested"),
    "inline key": ("a = {" + '"a" . ' * 500_000 + "b = 1}", "a setting is nested"),
    "digits": (f"polling.max_polls = {DIGITS}", "thousands of digits"),
    "hex": (f"{PRESET}input.a = 0x{DIGITS}", "presets.a.input.a: the number is too large"),
    "long key": ("a" * 100_000 + " = 1", "unknown setting"),
    "long file": ("#" * 11_000_000, "over the limit of 10 MB"),
    "parentheses": (with_id("(" * 3000 + "a" + ")" * 3000), "submit.id: the expression is nested"),
    "brackets": (with_id("[" * 3000 + "a" + "]" * 3000), "submit.id: the expression is nested"),
    "chain": (with_id("a || " * 3000 + "a"), "submit.id: the expression is nested"),
    "literal": (with_id("`" + "[" * 5000 + "]" * 5000 + "`"), "submit.id: the expression is nested"),
    "shorter literal": (with_id("`" + "[" * 200 + "]" * 200 + "`"), "submit.id: the expression is nested"),
    "index": (with_id(f"a[{DIGITS}]"), "submit.id: the expression has a number"),
    "groups": (with_id(f"last_match(a, '{'(' * 3000}{')' * 3000}')"), "needs a regular expression"),
    "repeats": (with_id(f"last_match(a, 'a{{{'9' * 30}}}')"), "needs a regular expression"),
    "id groups": (f"providers.luma.id_pattern = '{'(' * 3000}{')' * 3000}'", "not a regular expression"),
    "id repeats": (f"providers.luma.id_pattern = 'a{{{'9' * 30}}}'", "not a regular expression"),
    "long expression": (with_id("a" * 100_000 + "["), "is not valid JMESPath"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_one_short_mistake(tmp_path, case):
    text, says = CASES[case]
    (tmp_path / "payonce.toml").write_text(text)
    with pytest.raises(ConfigError) as refused:
        load_config(tmp_path / "payonce.toml")

    (problem,) = refused.value.problems
    assert says in problem
    assert len(problem) < 1000
