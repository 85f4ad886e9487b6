"""`payonce export`. tests/browser/test_export.py opens its page."""

import csv
import hashlib
import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from payonce_client import Client
from payonce_tools.cli.app import app
from payonce_tools.export.contents import without_links
from tests.samples.chain_presets import config_text
from tests.samples.sheets import RIVALS
from tests.stack.command_line import batch, connected, rows, said, table
from tests.stack.driver import on_both_homes
from tests.stack.sheets import charges

ADVERT = Path(__file__).parents[2] / "examples/advert/payonce.toml"


def payonce(line, exits=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result


def page():
    return Path("sent/index.html").read_text(encoding="utf-8")


def billed(stack):
    """Sums the charges of the jobs that did not fail, since the provider refunds a failure."""
    return sum(Decimal(it.usd) for it in stack.ledger if "[fail]" not in str(it.body))


@on_both_homes
def test_an_export_has_every_file_and_the_bill_and_no_secret(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS + "[presets.fast.columns]\nraw = 'output'"), monkeypatch, tmp_path)
    sheet = "key,prompt\n=1+1,Like https://me:pw@example.com/a?sig=hush\nbad,[fail] Rain\n"
    batch(sheet, "--preset fast --preset slow -y --wait", exits=3)
    batch("prompt\nUnrelated", "--preset fast -y --wait", "other.csv")

    report = json.loads(payonce("export sent --batch shots.csv --json").stdout)

    lines = table("sent/jobs.csv")
    assert [(it["row"], it["key"], it["preset"], it["status"]) for it in lines] == [
        ("2", "'=1+1", "fast", "succeeded"),
        ("2", "'=1+1", "slow", "succeeded"),
        ("3", "bad", "fast", "failed"),
        ("3", "bad", "slow", "failed"),
    ]
    for line in lines[:2]:
        saved = hashlib.sha256(Path("sent", line["files"]).read_bytes()).hexdigest()
        assert saved == Client().get(line["job_id"]).files[0].sha256
    assert (report["jobs"], report["files"], charges(stack)) == (4, 2, 5)
    assert Decimal(report["spend"]["stated_usd"]) == billed(stack) - Decimal(stack.ledger[-1].usd)
    everything = page() + Path("sent/jobs.csv").read_text() + str(list(Path("sent").rglob("*")))
    assert not re.search(rf"(?i)hush|me.pw|signature|row:\w|{stack.api_key}|{tmp_path}|Unrelated", everything)


def test_a_chain_is_one_entry_and_a_shared_step_is_counted_once(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(config_text()), monkeypatch, tmp_path)
    batch("key,prompt,motion\nintro,fox,pan", "--preset shot -y --wait")
    batch("key,prompt,motion\nintro,fox,zoom", "--preset shot -y --wait")

    assert "Exported 2 jobs and 5 files." in said(payonce("export sent --preset shot"))

    assert sum(Decimal(it["stated_usd"] or 0) for it in table("sent/jobs.csv")) == billed(stack)
    assert (page().count("<article"), page().count("<h2>Other jobs")) == (2, 1)
    assert f"2 jobs · ${billed(stack)}" in page()
    (usage,) = csv.DictReader(payonce("usage --preset shot --csv").stdout.splitlines())
    assert (usage["jobs"], Decimal(usage["stated_usd"])) == ("5", billed(stack))


def test_a_chains_takes_are_shown_with_its_pick(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(ADVERT.read_text()), monkeypatch, tmp_path)
    line = "--preset shot -y --download out --name {key}"
    batch("key,prompt,motion,line\na,fox,pan,Hello\nb,owl,pan,Bye", line, exits=4)
    for take in (1, 3):
        payonce(f"pick out/takes/a-still-{take}.jpg -y --wait")

    payonce("export sent --preset shot")

    picked, waiting = page().split("<article")[1:]
    assert ("still, take 3, picked" in picked, picked.count("clip, no longer used")) == (True, 1)
    assert ("Needs a pick" in waiting, "<details open" in waiting, waiting.count("<img")) == (True, True, 4)
    assert sum(bool(it["estimated_usd"]) for it in table("sent/jobs.csv")) == len(stack.ledger) == 11


def test_rows_meet_although_the_sheet_was_sorted_between_two_presets(deploy, monkeypatch, tmp_path):
    connected(deploy(RIVALS), monkeypatch, tmp_path)
    batch("prompt\nfox\nowl\nowl", "--preset fast -y --wait")
    batch("prompt\nowl\nowl\nfox", "--preset slow -y --wait")

    payonce("export sent")

    sources = [re.findall(r'src="files/(\w+/\w+)', row) for row in page().split("<article")[1:]]
    assert sorted(map(sorted, sources)) == [["fast/fox", "slow/fox"], *[["fast/owl", "slow/owl"]] * 2]


def exported(column):
    return sorted(line[column] for line in table("sent/jobs.csv"))


def test_a_sheets_export_has_the_rows_that_another_sheet_paid_for(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS), monkeypatch, tmp_path)
    batch("prompt\nfox\nheron", "--preset fast --preset slow -y --wait", "trial.csv")
    batch("prompt\nowl\nfox", "--preset fast --preset slow -y --wait")

    payonce("export sent --batch shots.csv")
    assert (exported("prompt"), set(exported("sheet"))) == (["fox", "fox", "owl", "owl"], {"shots.csv"})
    payonce("export sent --batch shots.csv --preset slow")
    assert (exported("prompt"), charges(stack)) == (["fox", "owl"], 6)


def test_a_path_never_stands_for_another_sheet_with_the_same_file_name(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS), monkeypatch, tmp_path)
    for episode in ("ep1", "ep2"):
        Path(episode).mkdir()
        batch(f"prompt\n[fail] {episode}", "--preset fast -y --wait", f"{episode}/shots.csv", exits=3)
        payonce("usage --batch ep1/shots.csv", exits=0 if episode == "ep1" else 2)

    payonce("export sent --batch ep1/shots.csv")
    assert exported("prompt") == ["[fail] ep1"]
    assert "ep2/shots.csv" in said(payonce("retry --batch ep1/shots.csv --yes", exits=2))
    assert "ep2/shots.csv" in said(payonce("export sent --batch ep3/shots.csv", exits=2))
    payonce("export sent --batch shots.csv")
    assert (exported("prompt"), charges(stack)) == (["[fail] ep1", "[fail] ep2"], 2)


def test_an_admins_export_of_a_sheet_leaves_out_another_owners_namesake(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS), monkeypatch, tmp_path)
    batch("prompt\nfox", "--preset fast -y --wait")
    theirs = {"preset": "fast", "params": {"prompt": "owl"}, "tags": {"batch": "shots.csv"}}
    stack.submit(theirs, token=stack.new_key("rival"))

    payonce("export sent --batch shots.csv")

    assert exported("prompt") == ["fox"]


def test_steps_are_named_as_steps_and_stay_with_the_row_that_now_has_them(deploy, monkeypatch, tmp_path):
    connected(deploy(ADVERT.read_text()), monkeypatch, tmp_path)
    line = "--preset shot -y --download out --name {step}.{key}"
    batch("key,prompt,motion,line\na,fox,pan,Hello\nb,owl,pan,Bye", line, exits=4)
    payonce("pick out/takes/still-2.a.jpg -y --wait")
    batch("key,prompt,motion,line\na,fox,zoom,Hello\nb,owl,pan,Bye", line, exits=4)

    payonce("export sent --batch shots.csv")

    lines = [it for it in table("sent/jobs.csv") if it["row"] == "2"]
    names = {it["step"]: re.sub("-[0-9a-f]{12}-.*", "", Path(it["files"]).name) for it in lines}
    assert names == {
        "": "clip-a",
        **{f"still, take {take}{', picked' * (take == 2)}": f"still-{take}-a" for take in (1, 2, 3, 4)},
        "voice": "voice-a",
        "clip": "clip-a",
    }
    assert "waiting_for_pick" in exported("status")
    # The sheet's own table counts its two rows, and the clip that the edit replaced is billed apart.
    tables = [re.findall('data-label="(?:Jobs|Cost)">([^< ]*)', it) for it in page().split("<table")[1:]]
    assert tables == [["2", "$0.5724"], ["1", "$0.5384"]]


def test_an_export_replaces_and_deletes_no_other_file(deploy, monkeypatch, tmp_path):
    connected(deploy(RIVALS), monkeypatch, tmp_path)
    fox, owl = (row["job_id"] for row in rows("prompt\nfox\nowl", "--preset fast -y --wait"))
    assert "has other files in it" in said(payonce("export .", exits=1))
    assert "No job matches" in said(payonce("export sent --search heron", exits=1))
    payonce("export sent")

    Client().delete(owl)
    next(Path("sent").rglob("fox-*")).write_text("edited")
    again = said(payonce("export sent", exits=1))

    assert f"{fox}: video-1.mp4 was not saved: file_exists" in again
    assert "also has 2 files that this export does not use" in again
    assert ("Erased" in page(), "owl" in page(), len(list(Path("sent").rglob("*.mp4")))) == (True, False, 2)


def test_an_export_inside_a_folder_of_inputs_is_no_input(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS), monkeypatch, tmp_path)
    Path("clips").mkdir()
    Path("clips/a.mp4").write_text("a clip")
    batch(None, "--preset describe -y --wait", "clips")

    payonce("export clips/sent")
    batch(None, "--preset describe -y --wait", "clips")

    assert charges(stack) == 1


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see https://a.example/x?sig=1 now", "see https://a.example/… now"),
        ('{"url": "HTTPS:\\/\\/a.example\\/x?a=1\\u0026sig=2"}', '{"url": "HTTPS:\\/\\/a.example/…"}'),
        ("http://me:pw@a.example?sig=1", "http://a.example/…"),
    ],
)
def test_a_link_keeps_only_its_host(text, shown):
    assert without_links(text) == shown
