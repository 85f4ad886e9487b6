"""Batch records, plans and withdrawing through each home's own storage, and from one home to the other."""

import time

import pytest

from payonce_tools.host import migration
from tests.harness import eventually
from tests.homes.workshop import PRESETS
from tests.samples.sheets import ONE_SLOT
from tests.stack.command_line import batch, connected, rows, run
from tests.stack.driver import on_both_homes
from tests.stack.sheets import charges, upload
from tests.world import World, clock


@on_both_homes
def test_an_edited_row_takes_the_place_of_its_unsent_job(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(ONE_SLOT), monkeypatch, tmp_path)
    stack.provider.duration_seconds = 10**6
    first = rows("key,prompt\n1,fox\n2,owl\n", "--preset clip --yes")
    eventually(lambda: stack.provider.ledger)

    assert (
        "Withdrew the unsent work of 1 dropped row."
        in batch("key,prompt\n1,fox\n2,elk\n", "--preset clip -y").output
    )
    stack.provider.duration_seconds = 0
    stack.provider.finish()

    assert (charges(stack), stack.get({"id": first[1]["job_id"]})["error"]["code"]) == (2, "withdrawn")
    assert [charge.body["prompt"] for charge in stack.provider.ledger] == ["fox", "elk"]
    assert [it["rows"] for it in stack.call("GET", "/v1/batches").json()["batches"]] == [2]
    assert len(stack.stored("results", "records/batches/")) == 1


def test_an_empty_name_withdraws_nothing(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(ONE_SLOT), monkeypatch, tmp_path)
    stack.provider.duration_seconds = 10**6
    rows("prompt\nfox\nowl\n", "--preset clip --yes")
    eventually(lambda: stack.provider.ledger)
    run("submit --preset clip -p prompt=elk --key elk", stack)

    for empty in ("--batch ''", "''"):
        assert "is empty" in run(f"withdraw {empty} --yes", stack, exits=2).stderr
    assert "Withdrew 0 jobs." in run("withdraw --batch / --yes", stack).stdout
    assert "Withdrew 1 job." in run("withdraw --yes", stack).stdout


@pytest.mark.emulator
def test_a_sheet_that_is_uploaded_again_leaves_one_record(deploy):
    stack = deploy(ONE_SLOT)
    reports = [upload(stack, "shots.csv", sheet) for sheet in ("prompt\nfox\n", "prompt\nfox\nowl\n")]

    assert len(stack.call("GET", f"/v1/batches/{reports[0]['batch']}").json()["rows"]) == charges(stack) == 2
    assert len(stack.stored("results", "records/batches/")) == 1


def test_a_migration_carries_batches_redos_and_keeps(workshop, monkeypatch):
    shop, line = workshop(), "batch a.csv --preset image --yes --json"
    shop.write("a.csv", "prompt\nfox\n")
    shop.run(line)
    shop.edit("painter-1", "painter-2")
    redone = shop.run(f"{line} --redo").json
    shop.edit("painter-2", "painter-3")
    shop.run(f"{line} --keep")

    monkeypatch.chdir(shop.path)
    monkeypatch.setattr(clock, "START", time.time())
    aws = World("[providers.sume]\n" + PRESETS.replace("painter-1", "painter-3"))
    home = aws.services.home
    to = migration.Destination("https://api.test", home.table, home.inbox, home.results)
    monkeypatch.setattr("payonce_tools.connection.aws.migration_destination", lambda name: (to, ["sume"]))
    run("migrate --stack Mine")

    ((key, *_),) = aws.request("GET", f"/v1/batches/{redone['batch']}").json["rows"]
    request = {"preset": "image", "params": {"prompt": "fox"}, "if_outdated": "refuse"}
    assert aws.start(key, request)["id"] == redone["rows"][0]["job_id"]
    assert aws.paid_for == []


def test_withdraw_reads_a_sheets_path_as_the_other_commands_do(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(ONE_SLOT), monkeypatch, tmp_path)
    stack.provider.duration_seconds = 10**6
    run("submit --preset clip -p prompt=elk --key elk", stack)
    eventually(lambda: stack.provider.ledger)
    for number, name in enumerate(("ep1/shots.csv", "ep2/shots.csv", "extras.csv"), 1):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        batch("prompt\n" + "".join(f"{name} {row}\n" for row in range(number)), "--preset clip -y", name)

    assert "ep2/shots.csv" in run("withdraw --batch ep3/shots.csv --yes", stack, exits=2).stderr
    assert "Withdrew 3 jobs." in run("withdraw --batch ./extras.csv --yes", stack).stdout
    assert "Withdrew 2 jobs." in run("withdraw --batch ./ep2/shots.csv --yes", stack).stdout
    assert "Withdrew 1 job." in run("withdraw --batch shots.csv --yes", stack).stdout


def test_a_command_leaves_a_sheet_of_that_name_in_another_folder(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(ONE_SLOT), monkeypatch, tmp_path)
    stack.provider.duration_seconds = 10**6
    run("submit --preset clip -p prompt=elk --key elk", stack)
    eventually(lambda: stack.provider.ledger)
    for episode in ("ep1", "ep2"):
        (tmp_path / episode).mkdir()

    batch("prompt\nfox\n", "--preset clip -y", "ep1/shots.csv")
    for command in ("withdraw --yes", "cancel --yes", "retry --yes", "usage", "export report"):
        assert "ep1/shots.csv" in run(f"{command} --batch ep2/shots.csv", stack, exits=2).stderr

    batch("prompt\nowl\nbat\n", "--preset clip -y", "ep2/shots.csv")
    monkeypatch.chdir(tmp_path / "ep2")
    assert "Withdrew 2 jobs." in run("withdraw --batch ./shots.csv --yes", stack).stdout
    assert "Withdrew 1 job." in run("withdraw --batch ../ep1/shots.csv --yes", stack).stdout
