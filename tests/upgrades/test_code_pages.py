"""Version 0.1 read every code page as Windows-1252. Its rows keep their jobs, however they are read now."""

import json

import pytest

from payonce.sheets.text import decode
from tests.samples.sheets import STUDIO
from tests.stack.command_line import batch, connected, rows, said
from tests.stack.sheets import charges, job_ids
from tests.world import World

SHEETS = {
    "polish": "key,prompt\r\nłąka,Mały pies biegnie przez łąkę\r\nrain,Rain\r\n".encode("cp1250"),
    "mac": "prompt\r\nUn café sous la pluie en été\r\nRain\r\n".encode("mac_roman"),
    "too short to tell": "prompt\r\nDéjà vu\r\nRain\r\n".encode("cp1252"),
}


def ids(rows):
    return [row["job_id"] for row in rows]


@pytest.mark.parametrize("sheet", SHEETS.values(), ids=SHEETS)
def test_a_row_that_is_now_read_otherwise_is_outdated_and_not_paid_for_unasked(
    sheet, deploy, monkeypatch, tmp_path
):
    stack = connected(deploy(STUDIO), monkeypatch, tmp_path)
    released = ids(rows(sheet, "--preset clip -y --wait --encoding windows-1252", name="released.csv"))

    refusal = json.loads(batch(sheet, "--preset clip -y --json", exits=1).stdout)
    assert refusal["error"]["code"] == "outdated"
    assert ids(rows(sheet, "--preset clip -y --keep")) == ids(rows(sheet, "--preset clip -y")) == released
    batch(sheet, "--preset clip -y --wait", name="shots.csv")
    assert ids(rows(None, "--preset clip -y", name="shots.results.csv")) == released
    assert charges(stack) == 2


def test_a_redo_sends_the_text_as_it_is_now_read_and_the_sheet_can_then_be_saved_as_utf8(
    deploy, monkeypatch, tmp_path
):
    stack, sheet = connected(deploy(STUDIO), monkeypatch, tmp_path), SHEETS["polish"]
    batch(sheet, "--preset clip -y --wait --encoding windows-1252", name="released.csv")

    assert "Mały pies" in said(batch(sheet, "--preset clip --dry-run"))
    redone = ids(rows(sheet, "--preset clip -y --wait --redo"))

    assert ids(rows(sheet.decode("cp1250"), "--preset clip -y")) == redone
    assert charges(stack) == 3
    assert stack.provider.ledger[-1].body["prompt"] == "Mały pies biegnie przez łąkę"


@pytest.mark.parametrize("sheet", SHEETS.values(), ids=SHEETS)
def test_a_sheet_in_s3_keeps_its_jobs_too(sheet):
    world = World(STUDIO)
    released = job_ids(world.take_sheet("released.csv", sheet.decode("cp1252"), "clip"))
    world.final_ledger()

    assert job_ids(world.take_sheet("shots.csv", sheet, "clip")) == released
    assert len(world.final_ledger()) == 2


def test_a_row_whose_last_letter_is_now_read_as_a_space_keeps_its_job():
    world, text = World(STUDIO), "prompt\r\n20° and ½ moon\r\nPiñata\r\nEU AMO VOCÊ\r\n"
    assert decode(text.encode("cp1252"))[1] == "Mac-Roman"
    released = job_ids(world.take_sheet("released.csv", text, "clip"))
    world.final_ledger()

    assert job_ids(world.take_sheet("shots.csv", text.encode("cp1252"), "clip")) == released
    assert len(world.final_ledger()) == 3


def test_a_row_keeps_its_job_when_the_guess_changes_as_the_sheet_grows():
    world, short = World(STUDIO), "prompt\r\nDéjà vu\r\nRain\r\n"
    grown = short + "Un café sous la pluie en été\r\nUne crème brûlée près de la fenêtre\r\n"
    assert decode(short.encode("cp1252"))[1] != decode(grown.encode("cp1252"))[1]
    first = job_ids(world.take_sheet("shots.csv", short.encode("cp1252"), "clip"))
    world.final_ledger()

    assert job_ids(world.take_sheet("shots.csv", grown.encode("cp1252"), "clip"))[:2] == first
    assert len(world.final_ledger()) == 4


def test_a_misread_row_keeps_its_job_when_the_sheet_is_saved_as_utf8():
    world, sheet = World(STUDIO), SHEETS["too short to tell"]
    first = job_ids(world.take_sheet("shots.csv", sheet, "clip"))
    world.final_ledger()

    assert job_ids(world.take_sheet("shots.csv", sheet.decode("cp1252"), "clip")) == first
    assert len(world.final_ledger()) == 2


def test_a_row_keeps_its_job_when_an_accented_header_is_misread():
    world = World("""
        [providers.sume]
        [presets.sized]
        provider = "sume"
        input = { model = "m", prompt = "{{prompt}}", size = "{{size}}" }
        params.prompt = { type = "string" }
        params.size = { type = "integer", default = 5, label = "Größe" }
    """)
    text = "prompt;Größe\r\nDéjà vu;7\r\n"
    assert decode(text.encode("cp1252"))[1] != "Windows-1252"
    released = job_ids(world.take_sheet("released.csv", text, "sized"))
    world.final_ledger()

    assert job_ids(world.take_sheet("shots.csv", text.encode("cp1252"), "sized")) == released
    assert [charge.body["size"] for charge in world.final_ledger()] == [7]
