import unicodedata

import pytest

from payonce.sheets.model import SheetError
from payonce.sheets.reader import read_sheet
from tests.sheets.reading import PARAMS, read, refusal, values

CLEAN = 'prompt,seconds,guidance\n"a café, ""wide""\nshot",5,7.5\nrain,10,0.125\n'
JOBS = [
    {"prompt": 'a café, "wide"\nshot', "seconds": 5, "guidance": 7.5},
    {"prompt": "rain", "seconds": 10, "guidance": 0.125},
]
ENGLISH = [
    "A fox crossing a frozen river in the early light",
    "The camera rises slowly above a crowded night market",
    "An old fisherman mending his nets with steady hands",
    "Two children running through the sprinklers behind their house",
    "Steam curling from a cup of tea on the windowsill",
    "A train leaving the station while the snow is falling",
]
SAVED = {
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "crlf": CLEAN.replace("\n", "\r\n"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "header spelling": CLEAN.replace("prompt,seconds", " PROMPT\xa0, Seconds"),
    "label as header": CLEAN.replace("seconds", "Length"),
    "title": "Spring shoot, week 2\nOwner:,studio,\n\n" + CLEAN,
    "title that is a parameter": "Prompt\n" + CLEAN,
    "blank rows": CLEAN.replace("\nrain", '\n\n,,\n"","",""\n \nrain') + ",,\n",
    "joined files": CLEAN.replace("\nrain", "\n\ufeffprompt,seconds,guidance\nrain"),
    "padded": CLEAN.replace('\n"a', '\n  "a').replace('",5,', '"  , 5 , '),
    "trailing commas": CLEAN.replace("5\n", "5,\n"),
    "unnamed empty columns": CLEAN.replace("guidance", "guidance,,"),
    "semicolons": 'sep=;\nprompt;seconds;guidance\n"a café, ""wide""\nshot";5;7,5\nrain;10,0;0,125\n',
    "tabs, index": '\tguidance\tprompt\tseconds\n0\t7.5\t"a café, ""wide""\nshot"\t5\n1\t.125\train\t10',
}


@pytest.mark.parametrize("name", ["jobs.csv", "JOBS.TSV"])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_jobs(way, name):
    assert values(SAVED[way], name) == JOBS


def test_the_users_own_columns_and_row_numbers_come_back():
    sheet = read('Title\n\nKey;Prompt;Notes;Notes;;\nk1;"a\nb";é;2;3;\n\n; c ;;;;\n'.encode("cp1252"))
    assert sheet.columns == ("Key", "Prompt", "Notes", "Notes (column 4)", "(column 5)")
    assert [(row.number, row.key, list(row.cells.values())) for row in sheet.rows] == [
        (4, "k1", ["k1", "a\nb", "é", "2", "3"]),
        (6, None, ["", " c ", "", "", ""]),
    ]
    assert sheet.notes == (
        "Read as Windows-1252.",
        "Separated by semicolons.",
        "Skipped row 1, above the header: 'Title'.",
        "Ignored columns, which are not params: 'Notes', 'Notes (column 4)', '(column 5)'.",
    )


@pytest.mark.parametrize(
    "prompt",
    [
        *("a cat, sitting; calm | warm", '"Hello," she said', 'a 12" record', "a quick, prompt, kind reply"),
        *(
            "masterpiece, best quality,",
            "Total eclipse",
            "#sunset",
            "none",
            "key",
            "IRMÃ… 猫 👩‍🔬",
            "- a list",
        ),
    ],
)
def test_a_single_column_of_prompts_is_taken_as_written(prompt):
    assert values(f"prompt\n{prompt}\n\nrain\n{prompt}") == [
        {"prompt": text} for text in (prompt, "rain", prompt)
    ]


def test_tab_separated_text_needs_no_quoting():
    assert values('prompt\tseconds\n"Hi" she said, twice\t5', "a.tsv")[0]["prompt"] == '"Hi" she said, twice'


@pytest.mark.parametrize(
    "header", ["notes", "id", "name", "date", "status", "title", "Image notes", "prompt 2"]
)
def test_an_ordinary_extra_column_is_ignored(header):
    assert values(f"prompt,{header}\nrain,N/A") == [{"prompt": "rain"}]


@pytest.mark.parametrize("header", ["secnds", "second", "Seconds (s)", "aspect", "ratio", "sead", "imageUrl"])
def test_a_header_that_nearly_names_a_parameter_is_refused(header):
    [problem] = refusal(f"prompt,{header}\nrain,1").problems
    assert (problem.row, problem.column) == (1, header)
    assert "looks like the param" in problem.message


def test_an_empty_column_for_the_parameter_clears_a_lookalike():
    assert values("prompt,speed,seed\nrain,fast,") == [{"prompt": "rain"}]


@pytest.mark.parametrize(
    ("text", "row", "why"),
    [
        ("prompt,Prompt\na,b", 1, "keep one"),
        ("prompt,seconds,length\na,1,2", 1, "keep one"),
        ("seconds\n5", 1, "no column for prompt"),
        ("a cat\na dog", 1, "where a header should name"),
        ("Prompt\nprompt,notes\na,b", 1, "could each be the header"),
        ("prompt,notes\na cat, sitting,x", 2, "has 3 cells where the header has 2"),
        ("prompt,notes\nrain,x\na cat, sitting,", 3, "has 3 cells"),
        ("prompt,notes\na cat\nsitting,x", 2, "has 1 cell where"),
        ('prompt,seconds\nrain,5\n"a cat,5\nsun,5', 3, "quotes"),
        ('prompt\n"say \\"hi\\""', 2, "quotes"),
        ('prompt\n"a cat",5', 2, "quotes"),
        ("prompt,seconds\nrain,5\nsun,5\nTotal,10", 4, "totals row"),
        ("prompt,seconds\nrain,5\nSubtotal,5\nsun,5", 3, "totals row"),
        ("prompt,seconds\nrain,5\nsun,5\n,\nMade by the studio,", 5, "footer"),
        ("prompt\nrain\n(1 row)", 3, "footer"),
        ("prompt\n# outdoor shots\nrain", 2, "comment"),
        ("prompt\n------\nrain", 2, "ruled line"),
        ("```csv\nprompt\nrain\n```", 4, "code fence"),
        ("a cat,5\nprompt,seconds\nrain,5", 1, "header is below it"),
        ("prompt,image\nrain,a.png\nimage,prompt\nb.png,sun", 3, "different header"),
    ],
)
def test_a_layout_in_doubt_is_refused_with_its_row(text, row, why):
    [problem] = refusal(text).problems
    assert problem.row == row
    assert why in problem.message


@pytest.mark.parametrize(
    ("prompts", "saved_as", "named"),
    [
        (["夜明けの港、広角で撮影", "窓ガラスに降る雨"], "cp932", "CP932"),
        (["黎明时分的港口\uff0c广角镜头", "雨水打在玻璃窗上"], "gbk", "GB18030"),
        (["黎明時分的港口\uff0c廣角鏡頭", "雨水打在玻璃窗上"], "cp950", "Big5-HKSCS"),
        (["새벽의 항구, 넓은 화면", "유리창에 내리는 비"], "cp949", "CP949"),
        (["Гавань на рассвете, общий план", "Дождь на стекле"], "cp1251", "Windows-1251"),
        (["Port o świcie, szerokie ujęcie", "Mały pies biegnie przez łąkę"], "cp1250", "Windows-1250"),
        (["Un café près du port, à l\u2019aube", "La pluie sur la fenêtre"], "mac_roman", "Mac-Roman"),
        (["Un café près du port, à l\u2019aube", "La pluie sur la fenêtre"], "cp1252", "Windows-1252"),
        (ENGLISH * 1500 + ["A café"], "cp1252", "Windows-1252"),
        (ENGLISH * 1500 + ["A café"], "utf-8", "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sheet_is_read_in_the_code_page_that_it_was_saved_in(prompts, saved_as, named):
    data = "".join(f"{prompt};5\r\n" for prompt in prompts).encode(saved_as)
    data = b"prompt;seconds\r\n" + data

    for sheet in (read(data), read_sheet("a.csv", data, PARAMS, encoding=named)):
        assert [row.values["prompt"] for row in sheet.rows] == prompts
        assert sheet.notes[0] == f"Read as {named}."


@pytest.mark.parametrize("prompt", ["Tromsø aurora", "Città vecchia", "Déjà vu", "A naïve piñata", "£10"])
def test_one_western_row_among_english_ones_is_read_as_windows_1252(prompt):
    prompts = [*ENGLISH, prompt]

    assert values("\r\n".join(["prompt", *prompts]).encode("cp1252")) == [{"prompt": it} for it in prompts]


def test_a_named_encoding_decides():
    data = "prompt\nŁ10".encode("cp1250")

    assert read_sheet("a.csv", data, PARAMS, encoding="cp1250").rows[0].values == {"prompt": "Ł10"}
    for encoding, why in (
        ("utf-8", "line 2 is not valid utf-8"),
        ("hex", "not an encoding"),
        ("x", "not an"),
    ):
        with pytest.raises(SheetError, match=why):
            read_sheet("a.csv", data, PARAMS, encoding=encoding)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"prompt\ncaf\xc3\xa9\ncaf\xe9", "line 3 is not valid UTF-8"),
        ("prompt\nrain".encode("utf-16")[:-1], "line 2 is not valid UTF-16"),
        ("prompt\nStraße im Nebel\nGrüne Hügel\n".encode() + b"it\x92s late", "holds characters garbled"),
        (b"prompt\nra\0in", "line 2 holds a NUL"),
        (b"PK\x03\x04....", "workbook"),
        (b"", "no rows"),
        (b"prompt\n", "no rows"),
    ],
)
def test_bytes_that_are_no_sheet_are_refused(data, why):
    assert why in str(refusal(data))
