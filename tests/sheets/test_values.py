import pytest

from payonce.core import limits
from payonce.core.presets import Param
from tests.sheets.reading import read, refusal, values


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        *(("seed", cell, 1234567) for cell in ("1,234,567", "1.234.567", "1\u202f234\u202f567", "1'234'567")),
        *(("seconds", cell, 5) for cell in ("5.0", "5,00", "+5", "05", "5e0", "\uff15")),
        ("seed", "18446744073709551615", 2**64 - 1),
        *(("guidance", cell, 1234.5) for cell in ("1,234.5", "1.234,5", "1 234,50")),
        ("guidance", "1.125", 1.125),
        ("guidance", "0,125", 0.125),
        ("guidance", "\u22122.0", -2),
        *(("audio", cell, True) for cell in ("TRUE", "Yes", "1", "WAHR")),
        *(("audio", cell, False) for cell in ("False", "n", "0", "FAUX")),
        ("aspect_ratio", "tall ", "Tall"),
        ("image", ".\\shots\\old\\..\\a b.png", "shots/a b.png"),
    ],
)
def test_a_cell_becomes_a_value_of_its_type(column, cell, value):
    found = values(f'prompt,{column}\nrain,"{cell}"')[0][column]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("column", "cell", "why"),
    [
        ("guidance", "1,234", "could mean 1234 or 1.2340"),
        ("seed", "10.000", "could mean 10000 or 10;"),
        ("seed", "1.23457E+11", "rounded"),
        ("key", "1.23457E+11", "rounded"),
        ("key", "k" * 256, "at most 255"),
        *(("seconds", cell, "whole number") for cell in ("5.5", "5s", "1_0", "1,2,3")),
        ("seconds", "61", "at most 60"),
        *(("guidance", cell, "must be a number") for cell in ("inf", "1e999", "50%", "9" * 5000)),
        ("audio", "maybe", "true or false"),
        ("aspect_ratio", "square", "one of wide, Tall"),
        *(("image", cell, "missing value") for cell in ("#REF!", "#N/A", "NULL", "nan")),
        *(("image", cell, "garbled") for cell in ("caf\xc3\xa9.png", "caf\ufffd.png")),
        *(("image", cell, "garbled") for cell in ("SÃ£o Paulo", "A Â£10 note", "Itâ€™s late", "Z√ºrich")),
        *(("image", cell, "garbled") for cell in ("NÃ®mes", "BÃ»che", "ESPAÃ\u2018A", "CAFÃ‰", "NIKEÂ®")),
        *(
            ("image", cell, "inside the sheet's folder")
            for cell in (
                "../a",
                "a/../../b",
                "..\\a",
                "/a",
                "C:\\a",
                "./c:a",
                "\\\\host\\a",
                "~/a",
                "https://a.test",
            )
        ),
        *(("image", cell, "one file") for cell in ("a/..", "shots/", "a\nb")),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_cell_is_named_by_row_and_column(column, cell, why):
    [problem] = refusal(f'prompt,{column}\nsun,\nrain,"{cell}"').problems
    assert (problem.row, problem.column) == (3, column)
    assert why in problem.message


@pytest.mark.parametrize(
    "prompt", ["A sign that says “AMANHÃ”", "«IRMÃ»", "“MAÇÃ”", "CAFÉ•BAR", "AMANHÃ…", "The letter Ã in gold"]
)
def test_an_accented_capital_before_punctuation_is_not_taken_for_garbled_text(prompt):
    assert values(f"prompt\n{prompt}")[0]["prompt"] == prompt


def test_other_numbers_can_show_that_a_mark_is_decimal_but_never_that_it_is_thousands():
    assert values("prompt;guidance\na;1,125\nb;7,5")[0]["guidance"] == 1.125
    for rows in ("a;1,125", "a;1.125", "a;1.125\nb;7,5", "a;1,125\nb;7,5\nc;7.5"):
        assert "could mean 1125 or 1.1250" in str(refusal(f"prompt;guidance\n{rows}"))
    assert "could mean" in str(refusal('prompt,guidance\na,1.125\nb,"7,5"'))


def test_blank_cells_are_left_out_and_defaults_are_not_filled_in():
    assert values("prompt,seconds,audio\nrain, ,") == [{"prompt": "rain"}]


def test_text_that_was_shielded_from_a_spreadsheet_reads_as_itself():
    found = values("prompt\n=\"007\"\n'- a list\n'tis rain")
    assert [row["prompt"] for row in found] == ["007", "- a list", "'tis rain"]


def test_a_row_of_notes_alone_does_not_become_a_job_on_the_defaults():
    params = {"style": Param("string", default="plain")}
    assert "row 2: gives no param" in str(refusal("style,notes\n,check this", params=params))
    assert values("key,notes\nfirst,check this", params=params) == [{}]


def test_every_problem_is_kept_and_the_first_are_shown():
    error = refusal("prompt,seconds\n" + ",\x1b[2J\n" * 50)
    assert [problem.row for problem in error.problems] == sorted([*range(2, 52)] * 2)
    assert str(error).startswith("row 2, column 'seconds': '\\x1b[2J' must be a whole number\n")
    assert str(error).endswith("\nand 80 more")


@pytest.mark.parametrize(
    ("name", "head", "row"), [("a.csv", "prompt\n", "a\n"), ("a.jsonl", "", '{"prompt":"a"}\n')]
)
def test_the_row_limit_is_exact(name, head, row):
    assert len(read(head + row * limits.BATCH_ROWS, name).rows) == limits.BATCH_ROWS
    assert "more than 10,000 rows" in str(refusal(head + row * (limits.BATCH_ROWS + 1), name))


def test_a_row_must_fit_a_request_in_bytes():
    assert len(values("prompt\n" + "a" * 190_000)[0]["prompt"]) == 190_000
    assert "row 2, column 'prompt': makes the request larger" in str(refusal("prompt\n" + "猫" * 70_000))


def test_other_limits_are_named():
    assert "larger than 20 MB" in str(refusal(b"a" * (limits.BATCH_BYTES + 1)))
    assert "more than 256 columns" in str(refusal("prompt" + ",x" * 256 + "\na" + ",x" * 256))
    for cell in ("a", '"a"'):
        assert "more than 16,384 cells" in str(refusal(f"prompt,x\n{cell}" + "," * 20_000))
    assert "must end in" in str(refusal("prompt\nrain", "jobs.xlsx"))
