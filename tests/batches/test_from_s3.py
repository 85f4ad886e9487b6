"""Sheets put in the inbox bucket."""

import unicodedata

import pytest

from tests.samples.sheets import ONE_SLOT, SHEET, STUDIO
from tests.world import World
from tests.world.world import configure

WITH_FILES = "prompt,image\nfirst,shots/a.png\nsecond,shots/a.png\nthird,b.jpg\n"
KEY = "batches/clip/shots.csv"


def ids(found):
    return {row["job_id"] for row in found["rows"]}


def places(found):
    return [(problem["row"], problem["column"]) for problem in found["problems"]]


def files_sent(world):
    return sorted(world.s3.follow(charge.body["image_url"]).data for charge in world.final_ledger())


def put_files(world, a=b"photo a", b=b"photo b", folder="batches/clip"):
    world.put_file(f"{folder}/shots/a.png", a)
    world.put_file(f"{folder}/b.jpg", b)


def test_rows_reach_the_provider_in_the_order_of_the_sheet():
    world, prompts = World(ONE_SLOT), [f"shot {number}" for number in range(12, 0, -1)]

    found = world.take_sheet("shots.csv", "\n".join(["prompt", *prompts]))

    assert found["counts"] == {"rows": 12, "new": 12, "existing": 0, "left": 0}
    assert [row["job_id"] for row in found["rows"]] == [job.id for job in world.jobs()]
    assert [charge.body["prompt"] for charge in world.final_ledger()] == prompts


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("shots.csv", SHEET),
        ("sorted.csv", "seconds,prompt,key\n,Rain on glass,outro\n10,A harbour,intro\n"),
        ("notes.CSV", "key,prompt,seconds,notes\nintro,A harbour,10,ok\noutro,Rain on glass,,redo?\n"),
        ("week 2/a+b.csv", "\ufeffKey;Prompt;Seconds\r\nintro;A harbour;10,0\r\noutro;Rain on glass;\r\n"),
        ("x.tsv", "key\tprompt\tseconds\nintro\tA\xa0harbour\t10\noutro\tRain on glass\t\n".encode("utf-16")),
        (
            "x.jsonl",
            '{"key":"intro","prompt":"A harbour","seconds":10}\n{"key":"outro","prompt":"Rain on glass"}',
        ),
        (
            "x.json",
            '[{"key":"intro","prompt":"A harbour","seconds":10},{"key":"outro","prompt":"Rain on glass"}]',
        ),
    ],
)
def test_the_same_rows_in_another_guise_are_not_paid_for_again(name, data):
    world = World(STUDIO)
    first = world.take_sheet("shots.csv", SHEET)

    again = world.take_sheet(name, data)

    assert again["counts"] == {"rows": 2, "new": 0, "existing": 2, "left": 0}
    assert ids(again) == ids(first)
    assert len(world.final_ledger()) == 2


def test_only_a_changed_row_and_one_more_repeat_are_paid_for():
    world = World(STUDIO)
    world.take_sheet("shots.csv", "prompt\nrain\nrain\nsnow\n")

    again = world.take_sheet("shots.csv", "prompt\nrain\nsleet\nrain\nrain\n")

    assert [row["new"] for row in again["rows"]] == [False, True, False, True]
    assert sorted(it.body["prompt"] for it in world.final_ledger()) == [
        "rain",
        "rain",
        "rain",
        "sleet",
        "snow",
    ]


def test_editing_the_preset_bills_nothing_again():
    world = World(STUDIO)
    world.take_sheet("shots.csv", SHEET)
    world.final_ledger()
    edited = configure(STUDIO.replace("test-model", "newer-model").replace("default = 5", "default = 8"))
    world.config = edited
    world.functions.deploy()

    found = world.take_sheet("shots.csv", SHEET + "extra,Fog,\n")

    assert found["counts"]["new"] == 1
    assert [(it["key"], it["changed"]) for it in found["outdated"]] == [
        ("intro", ["input.model"]),
        ("outro", ["input.model", "input.duration"]),
    ]
    assert [charge.body["model"] for charge in world.final_ledger()].count("newer-model") == 1
    assert len(world.final_ledger()) == 3


def test_a_row_that_another_run_creates_meanwhile_in_another_spelling_is_the_same_job():
    world = World(STUDIO)

    def other_run_first(call):
        if call.operation == "transact_write_items":
            world.outside.hook = None
            world.put_file("batches/clip/other.csv", "prompt\nit\u2019s raining\n".encode())
            world.clock.run_for(1)

    world.outside.hook = other_run_first
    found = world.take_sheet("shots.csv", "prompt\nit's raining\nsnow\n")

    assert found["status"] == "taken"
    assert sorted(charge.body["prompt"] for charge in world.final_ledger()) == ["it\u2019s raining", "snow"]


@pytest.mark.parametrize(
    ("last_row", "column", "says"),
    [
        ("bad,99,", "Seconds", "at most 15"),
        ("bad,,gone.png", "Image", "not beside the sheet"),
        ("bad,,empty.png", "Image", "is empty"),
        ("bad,,large.png", "Image", "the limit for an upload is 100"),
        ("bad,,notes.txt", "Image", "is text/plain"),
        ("bad,,../other/a.png", "Image", "inside the sheet's folder"),
        ("http://localhost/a.png,,", "Prompt", "links to this machine"),
    ],
)
def test_a_bad_last_row_means_that_nothing_is_paid_for(last_row, column, says):
    world = World(STUDIO + "[uploads]\nmax_bytes = 100")
    for name, data in {"ok.png": b"x", "empty.png": b"", "large.png": b"x" * 101, "notes.txt": b"x"}.items():
        world.put_file(f"batches/clip/{name}", data)

    found = world.take_sheet("shots.csv", f"Prompt,Seconds,Image\ngood,3,ok.png\n{last_row}\n")

    assert (found["accepted"], found["status"], places(found)) == (False, "refused", [(3, column)])
    assert says in found["problems"][0]["message"]
    assert (world.jobs(), world.final_ledger(), list(world.s3.keys("inbox", "uploads/"))) == ([], [], [])


def test_a_dollar_cap_with_no_estimate_is_reported_once_and_not_for_each_row():
    world = World(STUDIO.replace('estimate_usd = "0.50"', "") + "[caps.deployment]\nusd_per_day = 5")

    found = world.take_sheet("shots.csv", SHEET)

    assert places(found) == [(None, None)]
    assert "estimate_usd" in found["error"]["message"]


@pytest.mark.parametrize(
    ("key", "says"),
    [
        ("batches/clip/shots.xlsx", "as CSV"),
        ("batches/shots.csv", "under batches/<preset>/"),
        ("batches/clop/shots.csv", "It has: clip"),
    ],
)
def test_a_sheet_of_the_wrong_kind_or_in_the_wrong_place_gets_a_report(key, says):
    world = World(STUDIO)
    world.put_file(key, SHEET.encode())

    assert says in world.final_report(key)["error"]["message"]
    assert world.final_ledger() == []


@pytest.mark.parametrize("name", ["a.png", "notes.txt", "._shots.csv", "~$shots.xlsx", "shots.csv/"])
def test_other_objects_start_nothing(name):
    world = World(STUDIO)

    assert world.take_sheet(name, SHEET) is None
    assert world.jobs() == []


def test_a_file_is_copied_once_and_known_by_its_bytes():
    world = World(STUDIO)
    put_files(world)
    first = world.take_sheet("shots.csv", WITH_FILES)
    assert world.meter.calls["s3", "copy_object"] == 2

    put_files(world, b=b"retouched", folder="batches/clip/moved")
    again = world.take_sheet("moved/shots.csv", WITH_FILES)

    assert [row["new"] for row in again["rows"]] == [False, False, True]
    assert len(ids(first) | ids(again)) == len(world.final_ledger()) == 4
    assert files_sent(world) == [b"photo a", b"photo a", b"photo b", b"retouched"]


def test_a_row_is_the_same_job_after_its_upload_is_deleted():
    world = World(STUDIO)
    put_files(world)
    first = world.take_sheet("shots.csv", WITH_FILES)
    world.clock.run_for(2 * 86_400)
    assert list(world.s3.keys("inbox", "uploads/")) == []

    assert ids(world.take_sheet("shots.csv", WITH_FILES)) == ids(first)
    assert (len(world.final_ledger()), list(world.s3.keys("inbox", "uploads/"))) == (3, [])


def test_a_presets_own_file_is_a_column_and_its_name_may_be_in_either_unicode_form():
    world = World(STUDIO.replace("{{image}}", "{{file_url}}").replace("params.image", "# "))
    world.put_file("batches/clip/" + unicodedata.normalize("NFD", "café.png"), b"photo")

    assert world.take_sheet("shots.csv", "prompt,file\nrain,café.png\n")["status"] == "taken"
    assert "/uploads/" in world.final_ledger()[0].body["image_url"]


def test_a_sheet_waits_for_files_that_come_after_it():
    world = World(STUDIO)
    world.put_file(KEY, WITH_FILES.encode())
    world.put_file("batches/clip/shots/a.png", b"last week's")
    world.clock.run_for(300)
    waiting = world.report(KEY)
    assert (waiting["status"], places(waiting), world.jobs()) == ("waiting_for_files", [(4, "image")], [])

    put_files(world)

    assert world.final_report(KEY)["counts"]["new"] == len(world.final_ledger()) == 3
    assert files_sent(world) == [b"photo a", b"photo a", b"photo b"]


def test_a_file_replaced_a_moment_after_the_sheet_is_the_one_paid_for():
    world = World(STUDIO)
    put_files(world, b"old", b"old")
    world.put_file(KEY, WITH_FILES.encode())
    world.clock.run_for(5)
    put_files(world)
    world.final_report(KEY)

    assert files_sent(world) == [b"photo a", b"photo a", b"photo b"]


def test_a_sheet_replaced_while_it_waits_is_never_run_and_leaves_the_new_report_alone():
    world = World(STUDIO)
    world.put_file(KEY, WITH_FILES.encode())
    world.clock.run_for(60)
    world.put_file(KEY, b"prompt\nsomething else\n")
    put_files(world)

    assert world.final_report(KEY)["status"] == "taken"
    assert [charge.body["prompt"] for charge in world.final_ledger()] == ["something else"]


def test_a_cap_reached_midway_is_reported_and_the_next_days_upload_goes_on():
    world, sheet = World(STUDIO + "[caps.deployment]\njobs_per_day = 3"), "prompt\na\nb\nc\nd\ne\n"

    found = world.take_sheet("shots.csv", sheet)

    assert (found["status"], found["error"]["code"], found["error"]["row"]) == ("stopped", "cap_reached", 5)
    assert "After 2026-01-06T00:00:00Z" in found["next"]
    assert [bool(row["job_id"]) for row in found["rows"]] == [True, True, True, False, False]
    world.clock.run_for(86_400)
    assert len(world.final_ledger()) == 3
    assert world.take_sheet("shots.csv", sheet)["counts"] == {"rows": 5, "new": 2, "existing": 3, "left": 0}
    assert len(world.final_ledger()) == 5
