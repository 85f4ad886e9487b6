"""Version 0.1 read every code page as Windows-1252. Its rows keep their jobs, however they are read now."""

import json

import pytest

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
