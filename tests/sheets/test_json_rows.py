import pytest

from tests.sheets.reading import read, refusal, values

FIRST, SECOND = '{"prompt": "sun", "guidance": 1.125}', '{"Prompt": 7.50, "seconds": "5", "seed": null}'


@pytest.mark.parametrize("name", ["jobs.json", "jobs.jsonl"])
@pytest.mark.parametrize(
    "text",
    [
        f"[{FIRST},\n{SECOND}]",
        f"\ufeff{FIRST}\r\n\r\n{SECOND}\r\n",
        f"{FIRST},\n{SECOND},\n",
        f'{{\n"count": 2, "rows": [{FIRST}, {SECOND}]}}',
        f"{FIRST}\n{SECOND}".replace("{", "{\n"),
    ],
    ids=["list", "lines", "lines with commas", "wrapped", "indented objects"],
)
def test_each_layout_gives_the_same_jobs_under_either_name(text, name):
    assert values(text, name) == [{"prompt": "sun", "guidance": 1.125}, {"prompt": "7.50", "seconds": 5}]


def test_every_row_has_every_column_and_its_line_number():
    sheet = read('{"prompt": "sun", "key": 1}\n\n{"prompt": "NULL", "tags": {"a": [1.0, true]}}', "a.jsonl")
    assert sheet.columns == ("prompt", "key", "tags")
    assert [(row.number, row.key, list(row.cells.values())) for row in sheet.rows] == [
        (1, "1", ["sun", "1", ""]),
        (3, None, ["NULL", "", '{"a": [1.0, true]}']),
    ]


def test_a_json_number_is_never_in_doubt():
    assert values('{"prompt": "a", "seconds": 5.000}', "a.json") == [{"prompt": "a", "seconds": 5}]


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ('{"prompt": "a", "prompt": "b"}', "keep one"),
        ('{"prompt": "a", "secnds": 9}', "looks like the param seconds"),
        ('{"prompt": "a", "options": {"seconds": 9}}', "only at the top of a row"),
        ('{"prompt": ["a", "b"]}', "one value"),
        ('{"prompt": "\\ud83d"}', "surrogate"),
        ('{"prompt": "a", "guidance": NaN}', "must be a number"),
        ('{"prompt": "a", "seconds": true}', "whole number"),
        ('{"seconds": 5}', "needs a value"),
        ('"a cat"', 'an object, such as {"prompt": "..."}'),
    ],
)
def test_a_bad_row_is_named_by_its_place(row, why):
    good = '{"prompt": "sun", "seconds": 5}'
    for text, name in ((f"[{good}, {row}]", "a.json"), (f"{good}\n{row}", "a.jsonl")):
        [problem] = refusal(text, name).problems
        assert problem.row == 2
        assert why in problem.message


@pytest.mark.parametrize("shared", ['"seconds": 9', '"defaults": {"seconds": 9}'])
def test_a_value_beside_a_wrapped_list_is_not_silently_dropped(shared):
    assert refusal(f'{{{shared}, "rows": [{FIRST}]}}', "a.json").problems[0].row == 1


def test_every_broken_line_is_reported():
    error = refusal(f'{{"prompt": \n{FIRST}\n// note\n', "a.jsonl")
    assert [problem.row for problem in error.problems] == [1, 3]


def test_a_broken_document_is_reported_by_line():
    assert "not valid JSON at line 2" in str(refusal(f"[{FIRST},\n{SECOND}", "a.json"))
    assert "nested too deeply" in str(refusal("[" * 100_000, "a.json"))


def test_what_an_export_or_a_chat_leaves_in_json_lines_is_named():
    assert "holds a NUL" in str(refusal('{"prompt": "a kite\\u0000"}', "a.jsonl"))
    assert "code fences" in str(refusal('```json\n{"prompt": "a kite"}\n```', "a.jsonl"))
