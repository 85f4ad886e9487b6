"""The results CSV, and the names of downloads."""

import csv
import io
import json

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from payonce.core.presets import Param
from payonce.sheets.jobs import row_jobs
from payonce.sheets.reader import SheetError, read_sheet
from payonce_tools.batch import results
from payonce_tools.batch.download_names import stem_for
from payonce_tools.connection.place import Place

PARAMS = {
    "prompt": Param("string", label="+ Words"),
    "strength": Param("number", optional=True),
    "status": Param("string", optional=True),
}
RESULT = dict.fromkeys(results.FIELDS, "") | {
    "status": "failed",
    "cost_usd": "0.40",
    "error": "=cmd|' /C calc'!A0",
}

TEXT = st.lists(
    st.sampled_from([*"=+-@'\" \t\r\n,;\uff1d\u200bé7a", "N/A", "#REF!", "1.23457E+11", "1,234"]), max_size=5
).map("".join)


def rendered(sheet):
    return results.render(sheet, PARAMS, [RESULT] * len(sheet.rows))


def cells(data, delimiter=","):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=delimiter))


def jobs(sheet):
    return [(job.key, job.request) for job in row_jobs("clip", sheet.rows, {})]


def assert_safe_and_the_same_batch(sheet):
    data = rendered(sheet)
    for cell in (cell for row in cells(data, ";" if sheet.delimiter == ";" else ",") for cell in row):
        assert not cell.startswith(("\t", "\r"))
        assert not cell.strip().startswith(("=", "+", "-", "@", "\uff1d"))
    again = read_sheet("shots.results.csv", data, PARAMS)
    assert jobs(again) == jobs(sheet)
    assert cells(rendered(again))[0] == cells(data)[0]


@given(
    st.lists(
        st.tuples(TEXT, TEXT, st.sampled_from(["", "-2", "7,5", "1,234", "0.125"]), TEXT),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([",", ";", "\t", "json"]),
)
@example([("k", "'=1+1", "", ""), ("=k", '="007"', "-2", "@x")], "json")
@example([("k", "N/A", "", ""), ("k", "1.23457E+11", "", "")], "json")
@example([("k", "a", "7,5", ""), ("k", "b", "-1,234", "")], ";")
@example([("k", "a", "7,5", ""), ("k", "b", "1,234", "")], "\t")
def test_no_cell_is_a_formula_and_the_results_are_the_same_batch(rows, form):
    header = ("key", "+ Words", "strength", "=notes")
    if form == "json":
        name, text = "a.json", json.dumps([dict(zip(header, row, strict=True)) for row in rows])
    else:
        written = io.StringIO()
        csv.writer(written, delimiter=form).writerows([header, *rows])
        name, text = "a.csv", written.getvalue()
    try:
        sheet = read_sheet(name, text.encode(), PARAMS)
    except SheetError:
        assume(False)

    assert_safe_and_the_same_batch(sheet)


def test_json_rows_that_spell_a_parameter_in_two_ways_get_one_column():
    sheet = read_sheet("a.jsonl", b'{"Prompt": "rain", "tags": [1]}\n{"prompt": "snow"}', PARAMS)

    assert [row[:2] for row in cells(rendered(sheet))] == [["Prompt", "tags"], ["rain", "[1]"], ["snow", ""]]
    assert_safe_and_the_same_batch(sheet)


@pytest.mark.parametrize(("delimiter", "cost"), [(",", "0.40"), (";", "0,40")])
def test_the_results_open_in_the_spreadsheet_that_saved_the_sheet(delimiter, cost):
    data = rendered(
        read_sheet("a.csv", f"prompt{delimiter}notes\ncafé{delimiter}ok".encode("cp1252"), PARAMS)
    )

    assert data.startswith(b"\xef\xbb\xbf")
    assert data.endswith(b"\r\n")
    assert cells(data, delimiter)[1][:5] == ["café", "ok", "failed", "", cost]


def save(sheet, data):
    return results.save(Place(sheet, None, ("clip",)), data, is_ours=lambda job_id: True)


def test_only_an_untouched_results_file_is_replaced(tmp_path):
    data = rendered(read_sheet("a.csv", b"prompt\nrain", PARAMS))
    sheet, first = tmp_path / "a.csv", tmp_path / "a.results.csv"
    sheet.write_bytes(data)
    assert save(sheet, data) == save(sheet, data) == first

    first.write_bytes(edited := data.replace(b'"', b""))
    assert save(sheet, data).name == "a.results-2.csv"
    assert first.read_bytes() == edited

    first.unlink()
    first.hardlink_to(sheet)
    assert save(sheet, data + b"more").name == "a.results-2.csv"
    assert save(first, data).name == "a.results.results.csv"
    assert sheet.read_bytes() == data


@pytest.mark.parametrize(
    ("row", "label"),
    [
        ({"key": "intro", "prompt": "rain"}, "intro"),
        ({"key": "../../etc/pass wd", "prompt": "rain"}, "etc-pass-wd"),
        ({"prompt": "Rain, on glass!"}, "Rain-on-glass"),
        ({"prompt": "雨" * 500}, "雨" * 20),
        ({"prompt": "?!"}, "row"),
    ],
)
def test_a_download_is_named_after_its_row_and_its_job(row, label):
    (job,) = row_jobs("clip", read_sheet("a.json", json.dumps(row).encode(), PARAMS).rows, {})

    assert stem_for(job, "job_0123456789abcdef") == f"{label}-0123456789ab"


def test_a_download_has_a_name_that_the_locale_can_spell(monkeypatch):
    (job,) = row_jobs("clip", read_sheet("a.csv", "prompt\ncafé au lait".encode(), PARAMS).rows, {})
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")

    assert stem_for(job, "job_0123456789abcdef") == "caf_-au-lait-0123456789ab"


def test_a_providers_control_characters_are_spelled_out():
    sheet = read_sheet("a.csv", b"prompt\nrain", PARAMS)
    data = results.render(sheet, PARAMS, [RESULT | {"error": "no\x1b[2J\x9b\r\u202e", "files": "a\nb"}])

    assert cells(data)[1][4:7] == ["a\nb", "", "no\\x1b[2J\\x9b\\r\\u202e"]


def test_a_link_in_the_results_files_place_is_kept(tmp_path):
    (tmp_path / "a.results.csv").symlink_to(tmp_path / "elsewhere")

    assert save(tmp_path / "a.csv", b"rows").name == "a.results-2.csv"
    assert not (tmp_path / "elsewhere").exists()


def test_a_results_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(OSError, match=r"gone/a\.results\.csv"):
        save(tmp_path / "gone" / "a.csv", b"rows")
