"""The formats and flags that only the command line has."""

import datetime
import io
import json
import subprocess
import sys
import zipfile

import pytest

from payonce.core.presets import Param
from payonce.sheets.jobs import row_jobs
from payonce.sheets.model import SheetError
from payonce_tools.batch import formats, results
from payonce_tools.terminal.hidden_rows import HiddenRows
from tests.samples.workbooks import ods, ods_cell, ods_row, xlsx, zipped
from tests.sheets.reading import PARAMS


def read(data, name="a.xlsx", params=PARAMS, **options):
    return formats.read(name, data.encode() if isinstance(data, str) else data, params, **options)


def values(*arguments, **options):
    return [row.values for row in read(*arguments, **options).rows]


def refusal(*arguments, **options):
    with pytest.raises(SheetError) as refused:
        read(*arguments, **options)
    return str(refused.value)


def jobs(sheet):
    return [(it.key, it.request) for it in row_jobs("clip", sheet.rows, {})]


def test_a_sheet_gives_the_same_jobs_in_any_format_and_so_do_its_results():
    rows = [
        ["Shot list"],
        [],
        ["Key", None, "Prompt", "Length", "guidance", "seed", "audio"],
        [7, None, 'A "kite",\nat noon', 10, 1.234, 123456789012, True],
        ["b", None, "Café 猫", None, 0.5, None, None],
    ]
    text = "key,prompt,seconds,guidance,seed,audio\n"
    text += '7,"A ""kite"",\nat noon",10,1.234,123456789012,yes\nb,Café 猫,,0.5,,'

    for sheet in (read(xlsx(rows)), read(ods(rows), "a.ods"), read(ods(rows), "renamed.xlsx")):
        assert jobs(sheet) == jobs(read(text, "a.csv"))
        assert [row.number for row in sheet.rows] == [4, 5]
        written = results.render(sheet, PARAMS, [dict.fromkeys(results.FIELDS, "")] * 2)
        assert jobs(read(written, "a.results.csv")) == jobs(sheet)


SHOWN = [
    (0.1 + 0.2, "General", "0.3", 0.3),
    (7, "000", "007", 7),
    (7.5, "0", "8", 8),
    (1.1, "0.00", "1.10", 1.1),
    (1234, "#,##0", "1,234", 1234),
    (0.256, "0%", "26%", 0.26),
    (5, '0" s"', "5 s", 5),
    (-3.5, "[$€-407]#,##0.00;[Red](0.0)", "(3.5)", -3.5),
    (1234.5, '_("$"* #,##0.00_)', "$1,234.50", 1234.5),
    (12, "@", "12", 12),
    (1500, "0.00E+00", "1500", 1500),
    (datetime.date(2026, 3, 4), "mm-dd-yy", "2026-03-04", None),
    (datetime.date(2026, 3, 4), "d mmm yy", "4 Mar 26", None),
    (datetime.date(2026, 3, 4), '[$-411]ggge"年"m"月"d"日"', "2026-03-04", None),
    (datetime.time(16, 9), "h:mm", "16:09", None),
    (datetime.time(16, 9), "h:mm AM/PM", "4:09 PM", None),
    (datetime.time(0, 1, 2, 500_000), "mm:ss.0", "01:02.5", None),
    (datetime.timedelta(hours=30), "[h]:mm:ss", "30:00:00", None),
]


def test_values_are_as_excel_shows_them():
    rows = [[(value, code), None if number is None else (value, code)] for value, code, _, number in SHOWN]

    found = values(xlsx([["prompt", "guidance"], *rows]))

    assert [(it["prompt"], it.get("guidance")) for it in found] == [it[2:] for it in SHOWN]


@pytest.mark.parametrize("style", ["", "7"])
def test_a_number_whose_style_is_missing_is_plain(style):
    with zipfile.ZipFile(io.BytesIO(xlsx([["prompt"], [1.5]]))) as book:
        parts = {
            it: book.read(it).replace(b'r="A2"', f'r="A2" s="{style}"'.encode()) for it in book.namelist()
        }

    assert values(zipped(parts)) == [{"prompt": "1.5"}]


def test_an_ods_cell_is_its_shown_text_without_comments_or_addresses():
    link = 'a<text:s text:c="2"/><text:a xlink:href="https://example.com">fox</text:a> runs'
    comment = "<office:annotation><text:p>redo</text:p></office:annotation><text:p>"
    prompt = ods_cell("", link).replace("<text:p>", comment)
    rows = [["prompt", "guidance", "seed"], [prompt, ods_cell(7.46, "7,5"), ods_cell(1234, "1.234")]]

    assert values(ods(rows), "a.ods") == [{"prompt": "a  fox runs", "guidance": 7.5, "seed": 1234}]


@pytest.mark.parametrize(
    ("cell", "says"),
    [("=1+1", "no saved value"), ("#REF!", "failed formula"), (1234567890123456789, "more digits")],
)
def test_a_cell_with_no_sure_value_is_refused_only_where_it_is_used(cell, says):
    assert says in refusal(xlsx([["prompt", "seed"], ["a", cell]]))
    assert values(xlsx([["prompt", "notes"], ["a", cell]])) == [{"prompt": "a"}]


def test_a_merged_cell_counts_in_each_of_its_rows_and_hidden_rows_are_pointed_out():
    def edit(sheet):
        sheet.merge_cells("B2:B3")
        sheet.row_dimensions[4].hidden = True

    spanned = ods_cell(9, more='table:number-rows-spanned="2"')
    sheet = read(xlsx([["prompt", "seconds"], ["a", 9], ["b"], ["c"]], edit), hidden_rows=HiddenRows.RUN)
    other = read(ods([["prompt", "seconds"], ["a", spanned], ["b", "<table:covered-table-cell/>"], ["c"]]))

    assert [it.values.get("seconds") for it in (*sheet.rows, *other.rows)] == [9, 9, None] * 2
    assert "Hidden or filtered rows are run too: 1 (row 4)." in sheet.notes


def test_skipped_hidden_rows_are_not_checked_and_the_others_keep_their_keys():
    def edit(sheet):
        sheet.merge_cells("B2:B3")
        sheet.row_dimensions[2].hidden = True
        sheet.row_dimensions[4].height = 77  # This becomes 0 below, which openpyxl will not write.

    filtered = ods_row(["b", "soon"]).replace(
        "<table:table-row", '<table:table-row table:visibility="filter"'
    )
    header, visible = ["prompt", "seconds"], jobs(read("prompt,seconds\nc,9", "a.csv"))

    with zipfile.ZipFile(io.BytesIO(xlsx([header, ["a", 9], ["c"], ["Total", 9]], edit))) as book:
        parts = {name: book.read(name).replace(b'ht="77"', b'ht="0"') for name in book.namelist()}

    for data in (zipped(parts), ods([header, filtered, ["c", 9]])):
        assert jobs(read(data, hidden_rows=HiddenRows.SKIP)) == visible
    assert "every row is hidden" in refusal(ods([header, filtered]), hidden_rows=HiddenRows.SKIP)


@pytest.mark.parametrize(("answer", "prompts"), [("y", ["a", "b"]), ("\nn", ["b"])])
def test_a_person_is_asked_about_hidden_rows_and_must_answer(answer, prompts, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    data = xlsx([["prompt"], ["a"], ["b"]], lambda sheet: setattr(sheet.row_dimensions[2], "hidden", True))

    assert [row["prompt"] for row in values(data)] == prompts


def test_the_one_sheet_that_fits_is_read_and_of_two_the_user_chooses():
    def with_tabs(*names):
        def edit(sheet):
            for name in names:
                tab = sheet.parent.create_sheet(name)
                tab["A1"], tab["A2"] = "prompt", name
                tab.sheet_state = "hidden" if name == "Old" else "visible"

        return xlsx([["Read me"]], edit)

    assert values(with_tabs("Old", "Day 1")) == [{"prompt": "Day 1"}]
    two = with_tabs("Day 1", "Day 2")
    assert "'Day 1', 'Day 2'; choose one with --sheet" in refusal(two)
    assert values(two, tab="day 2") == [{"prompt": "Day 2"}]
    assert "no sheet 'Day 3'; it has 'Sheet', 'Day 1', 'Day 2'" in refusal(two, tab="Day 3")


def test_huge_empty_ranges_cost_nothing_and_huge_full_ones_are_refused():
    def far(sheet):
        sheet["XFD1048576"].number_format = "0"
        sheet.merged_cells.ranges.add(type(sheet.merged_cells)("B3:XFC1048575").ranges.pop())

    blank, wide = (ods_cell(it, more='table:number-columns-repeated="16384"') for it in (None, "x"))
    assert values(xlsx([["prompt"], ["a"]], far)) == [{"prompt": "a"}]
    assert len(values(ods([["prompt"], ods_row(["a", blank], 2), ods_row([blank], 10**9)]))) == 2
    assert "more than 10,000 rows" in refusal(ods([["prompt"], ods_row(["a"], 10**9)]))
    assert "more than 256 columns" in refusal(ods([["prompt"], [wide]]))
    assert "20 MB of text" in refusal(ods([["prompt"], ods_row(["a" * 10_000], 9_000)]))
    assert "20 MB of text" in refusal(ods([["prompt"], [ods_cell("", '<text:s text:c="9999999999"/>')]]))


def test_a_zip_bomb_and_a_damaged_or_locked_workbook_are_refused():
    bomb = zipped({"xl/sharedStrings.xml": bytes(size := 61 * 2**20)})
    understated = bomb.replace(size.to_bytes(4, "little"), (100).to_bytes(4, "little"))

    assert "unpacks to over 60 MB" in refusal(bomb)
    assert "(BadZipFile)" in refusal(understated)
    assert "is damaged" in refusal(xlsx([["prompt"], ["a"]])[:-200])
    assert refusal(b"") == "the file is empty"
    assert "name it .csv" in refusal("prompt\na")
    assert "password" in refusal(b"\xd0\xcf\x11\xe0" + bytes(600))
    assert "as CSV" in refusal(b"", "a.numbers")


def test_a_text_file_has_one_prompt_a_line_unless_it_has_a_header():
    lines = ["A kite over a dune, at noon", '"Rain", she said', "a quick, prompt, reply"]
    as_json = read(json.dumps([{"prompt": it} for it in lines]), "a.json")

    assert jobs(read("\r\n\r\n".join(lines).encode("utf-16"), "a.txt")) == jobs(as_json)
    assert jobs(read("\n".join(["Prompt", *lines]), "a.txt")) == jobs(as_json)
    assert values("Shots\nprompt\tseconds\nrain\t3", "a.txt") == [{"prompt": "rain", "seconds": 3}]
    assert "row 1: has a tab" in refusal("1\train", "a.txt")
    assert "row 1: '# day one' looks like a comment" in refusal("# day one\nrain", "a.txt")
    assert "takes a, b" in refusal("rain", "a.txt", dict.fromkeys("ab", Param("string")))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (
            "Shot 1:\nA kite over a dune\n\nShot 2:\nRain on a tin roof\n",
            "row 4: 'Shot 2:' looks like a heading",
        ),
        ("Scene 1\nA kite\nScene 2\nRain", "row 3: 'Scene 2' looks like a heading"),
        ("## Day one\nA kite", "row 1: '## Day one' looks like a heading"),
        ("Prompts\nA kite", "row 1: 'Prompts' looks like a heading"),
        ("Spring campaign\nPrompt\nA kite\nRain", "row 1: 'Spring campaign' is above the header in row 2"),
        ("Spring campaign\n\nA kite\nRain", "row 1: 'Spring campaign' looks like a title"),
        ("A kite\nSeconds: 5", "row 2: 'Seconds: 5' looks like a value for seconds"),
        ("A kite,\nat noon\n\nRain", "row 2: 'at noon' may continue the line above"),
    ],
)
def test_a_line_that_may_not_be_a_prompt_of_its_own_is_refused(text, says):
    assert says in refusal(text, "a.txt")


@pytest.mark.parametrize(
    "text",
    [
        "Shot 1: a kite\nShot 2: rain",
        "A kite\nRain\n\nSnow\nFog",
        "scene 1\nscene 2",
        "Q: why? A:\nQ: how? A:",
    ],
)
def test_lines_that_only_resemble_headings_are_prompts(text):
    assert [row["prompt"] for row in values(text, "a.txt")] == list(filter(None, text.split("\n")))


def test_a_heading_among_a_tables_rows_is_refused():
    assert "row 2: 'Day 1:' looks like a heading" in refusal("prompt,seconds\nDay 1:,\nrain,3", "a.csv")


@pytest.mark.parametrize(("count", "member"), [(300, {"caption": "x"}), (2, {"prompt": "x"}), (300, "x")])
def test_json_whose_rows_are_the_members_of_one_object_is_told_its_shape(count, member):
    said = refusal(json.dumps({f"kite {number}": member for number in range(count)}), "a.json")

    assert said == (
        f"the file is one object with {count} members, such as 'kite 0'; "
        'write a list with one object a row: [{"prompt": "..."}]'
    )


@pytest.mark.parametrize(
    ("name", "data", "header", "advice"),
    [
        ("a.csv", "Prompts,Category\na kite,Colors\n", "Prompts", "prompt=Prompts"),
        ("a.xlsx", xlsx([["Title"], ["Prompts", "Category"], ["a kite", "x"]]), "Prompts", "prompt=Prompts"),
        ("a.json", json.dumps([{"prompt_en": "a kite", "n": [1]}] * 946), "prompt_en", "prompt=prompt_en"),
        ("a.jsonl", '{"text": "a kite"}\n' * 946, "text", "prompt=HEADER"),
        ("a.csv", "key,Shot text\n1,a kite\n", "shot text", "prompt=HEADER"),
    ],
    ids=range(5),
)
def test_another_header_gets_one_message_with_the_flag_that_mends_it(name, data, header, advice):
    (message,) = refusal(data, name).splitlines()

    assert f"--column {advice}" in message
    assert "separated" not in message
    assert values(data, name, columns=[f"prompt={header}"])[0] == {"prompt": "a kite"}


def test_a_chosen_column_stands_over_the_parameters_own_and_must_be_there():
    text = "prompt,English,Shot\nun chat,a cat,s1"
    sheet = read(text, "a.csv", columns=["prompt=English", "key=Shot"])

    assert jobs(sheet) == jobs(read("key,prompt\ns1,a cat", "a.csv"))
    for name, data in (("a.csv", text), ("a.json", '{"prompt": "a"}')):
        assert "gives seconds the column 'Duration'" in refusal(data, name, columns=["seconds=Duration"])


def test_the_workbook_libraries_load_only_for_a_workbook():
    program = "import sys, payonce_tools.batch.command; print({'openpyxl', 'odfdo'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
