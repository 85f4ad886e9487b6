import csv
import io
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from payonce.sheets.identity import row_keys
from payonce.sheets.model import SheetError
from tests.sheets.reading import read
from tests.sizes import size

seeded = settings(max_examples=size(200, sample=30))
jobs = st.fixed_dictionaries(
    {"prompt": st.text('ab é猫,;\t|"\n\\').map(lambda text: f"{text}z".strip())},
    optional={"seed": st.integers(), "guidance": st.floats(-1, 1), "audio": st.booleans()},
)


@seeded
@given(
    rows=st.lists(jobs, min_size=1, max_size=5),
    columns=st.permutations(["prompt", "seed", "guidance", "audio", "notes"]),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_writes_is_read_back_with_the_keys_of_json(
    rows, columns, delimiter, quoting, encoding
):
    file = io.StringIO()
    writer = csv.DictWriter(file, columns, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows(reversed(rows))
    from_csv = read(file.getvalue().encode(encoding)).rows
    from_json = read(json.dumps(rows), "jobs.json").rows
    assert [row.values for row in reversed(from_csv)] == [row.values for row in from_json] == rows
    assert set(row_keys("clip", from_csv, {})) == set(row_keys("clip", from_json, {}))
    assert len(set(row_keys("clip", from_csv, {}))) == len(rows)


PIECES = [b"prompt", b'"prompt":', b"seed", b"key", b"1.000", b'"a"', b"null", b"\xff\xfe", b"\xc3\xa9"]
PIECES += [bytes([byte]) for byte in b',;\t\n\n\r"{}[] 5\0\xe9']


@settings(seeded, max_examples=size(500, sample=60))
@given(
    st.sampled_from([b"", b"prompt\n", b"prompt,seed,\n", b'{"prompt":']),
    st.lists(st.sampled_from(PIECES), max_size=20),
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a.jsonl"]),
)
def test_any_bytes_give_whole_rows_or_a_sheet_error(start, pieces, name):
    with suppress(SheetError):
        sheet = read(start + b"".join(pieces), name)
        assert sheet.rows
        assert all(row.values["prompt"] and tuple(row.cells) == sheet.columns for row in sheet.rows)
