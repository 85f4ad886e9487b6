"""Picks on one machine with no server, in a sheet in S3, and from one home to the other."""

import hashlib
import signal
import time
from contextlib import closing

import pytest

from payonce_tools.host import migration
from payonce_tools.simulator import Canned
from tests.homes.workshop import PRESETS, open_workshop, origin_of, said
from tests.samples.chain_presets import AFTER_A_PICK, STILLS, TAKES, config_text, take_ids
from tests.stack.command_line import run
from tests.world import World, clock

BATCH = "batch a.csv --preset shot --download out --name {key} --yes"
WITH_TAKES = ('preset = "image"\n', 'preset = "image"\ntakes = 2\n')


@pytest.fixture
def shop(tmp_path):
    with closing(open_workshop(tmp_path / "project")) as project:
        project.edit(*WITH_TAKES)
        project.write("a.csv", "key,prompt,motion\nk,fox,pan\n")
        project.run(BATCH, 4)
        yield project


def pick(take):
    return f"pick out/takes/k-still-{take}.mp4 --yes"


def made_from(shop):
    """Names the take that the provider made the final from."""
    final = hashlib.sha256(shop.files("out")["k.mp4"]).hexdigest()
    takes = {hashlib.sha256(data).hexdigest(): name for name, data in shop.files("out/takes").items()}
    return takes[origin_of(shop.provider, final)[1]]


def test_a_pick_that_is_killed_is_paid_once_and_a_new_one_replaces_the_final(shop):
    assert "unfinished" not in shop.run(BATCH, 4).text
    shop.stopped(pick(1), by=signal.SIGKILL)
    shop.run(pick(1))
    shop.run(BATCH)
    assert (made_from(shop), len(shop.paid_for)) == ("k-still-1.mp4", 3)

    shop.run(pick(2))
    shop.run(BATCH)
    assert (made_from(shop), list(shop.files("out")), len(shop.paid_for)) == ("k-still-2.mp4", ["k.mp4"], 4)


def test_undoing_an_edit_does_not_bring_back_an_old_pick(shop):
    shop.run(pick(1))
    shop.edit("pan", "zoom", "a.csv")
    shop.run(BATCH)
    shop.run(pick(2))
    shop.edit("zoom", "pan", "a.csv")

    assert "1 step to pay for" in said(shop.run(BATCH))
    assert [prompt for _, prompt in shop.paid_for[2:]] == ["pan", "zoom", "zoom", "pan"]
    assert made_from(shop) == "k-still-2.mp4"
    shop.run(pick(1))
    shop.run(BATCH)
    assert (made_from(shop), len(shop.paid_for)) == ("k-still-1.mp4", 6)


def test_a_pick_while_an_edit_is_being_confirmed_buys_nothing_that_was_not_shown(shop, monkeypatch):
    shop.edit("pan", "zoom", "a.csv")
    monkeypatch.chdir(shop.path)
    monkeypatch.setenv("SUME_API_KEY", shop.provider.api_key)
    monkeypatch.setattr("payonce_tools.batch.command.confirm", lambda *_, **__: shop.run(pick(1)))

    output = " ".join(run(f"{BATCH} --max-usd 0", exits=1).output.split())

    assert "was picked after this was priced" in output
    assert [prompt for _, prompt in shop.paid_for[2:]] == ["pan"]
    assert "1 step to pay for" in said(shop.run(BATCH))
    assert [prompt for _, prompt in shop.paid_for[2:]] == ["pan", "zoom"]


def test_an_edit_while_a_pick_is_being_confirmed_buys_nothing_that_was_not_shown(shop, monkeypatch):
    def edit_meanwhile(*_, **__):
        shop.edit("pan", "zoom", "a.csv")
        shop.run(BATCH, 4)

    monkeypatch.chdir(shop.path)
    monkeypatch.setenv("SUME_API_KEY", shop.provider.api_key)
    monkeypatch.setattr("payonce_tools.commands.pick.confirm", edit_meanwhile)

    output = " ".join(run(pick(1), exits=1).output.split())

    assert "changed after it was priced" in output
    assert shop.paid_for[2:] == []
    shop.run(pick(1))
    assert [prompt for _, prompt in shop.paid_for[2:]] == ["zoom"]


def test_a_pick_for_two_presets_prices_a_later_step_that_they_share_once(shop):
    config = (shop.path / "payonce.toml").read_text()
    twin = config[config.index("[presets.shot]") :].replace("presets.shot", "presets.twin")
    shop.write("payonce.toml", config + twin)
    assert "Estimated cost: $0.00" in said(shop.run("batch a.csv --preset twin --yes", 4))

    assert "1 step to pay for. Estimated cost: $0.10" in said(shop.run(pick(1)))
    assert (len(shop.paid_for), set(shop.statuses().values())) == (3, {"succeeded"})


def test_what_names_no_single_take_picks_nothing(shop):
    shop.write("out/takes/k-still-2.mp4", b"retouched")
    shop.write("copy.mp4", shop.files("out/takes")["k-still-1.mp4"])
    second = shop.run(f"{BATCH} --json", 4).json["rows"][0]["takes"][1]["job_id"]

    assert "has been edited" in said(shop.run(pick(2), 1))
    assert "neither a job's id nor a file" in said(shop.run(pick(3), 2))
    assert "takes of the same chain" in said(shop.run(f"pick copy.mp4 {second} --yes", 2))
    assert "Estimated cost: $0.10" in said(shop.run("pick copy.mp4", 1))
    assert shop.run("pick copy.mp4 --dry-run --json").json["estimate_usd"] == "0.10"
    assert len(shop.paid_for) == 2


def test_a_copy_of_a_take_is_still_known_once_its_chain_has_gone_on(shop):
    for take in (1, 2):
        shop.write(f"copy-{take}.mp4", shop.files("out/takes")[f"k-still-{take}.mp4"])
    shop.run("pick copy-1.mp4 --yes")

    assert "as it is already" in said(shop.run("pick copy-1.mp4 --yes"))
    assert "still 2, in place of 1" in said(shop.run("pick copy-2.mp4 --yes"))
    assert len(shop.paid_for) == 4


def test_a_pick_warns_of_an_edited_preset_and_a_batch_names_takes_that_failed(shop):
    shop.edit("animator-1", "animator-2")
    assert 'was "animator-1", and is now "animator-2"' in said(shop.run(pick(1) + " --dry-run"))
    preview = said(shop.run("submit --preset shot -p prompt=a -p motion=b --dry-run"))
    assert "after a pick" in preview
    assert (preview.count("Estimated cost"), preview.count("Their estimate: $0.10.")) == (1, 1)

    shop.provider.inject("submit", Canned(400))
    shop.write("a.csv", "key,prompt,motion\nk,fox,pan\nm,owl,tilt\n")
    assert "Takes with no result: 1." in said(shop.run(BATCH, 4))
    assert shop.run("list --needs-attention").text.count("waiting_for_pick") == 2
    shop.run(pick(1))
    assert shop.paid_for[2:] == [("painter-1", "owl"), ("animator-2", "pan")]


def test_a_rows_take_fills_the_blank_of_a_preset_that_has_no_takes_of_its_own(shop):
    shop.edit('steps = "{{steps}}" }', 'steps = "{{steps}}", seed = "{{take}}" }')
    shop.write("b.csv", "prompt\nowl\n")

    shop.run("batch b.csv --preset image --takes 3 --yes --download b --name t{take}")

    assert sorted(charge.body["seed"] for charge in shop.ledger[2:]) == [1, 2, 3]
    assert sorted(shop.files("b")) == ["t1.mp4", "t2.mp4", "t3.mp4"]


def test_a_migration_carries_picks_and_chains_that_wait(shop, monkeypatch):
    shop.run(pick(2))
    shop.write("a.csv", "key,prompt,motion\nk,fox,pan\nm,owl,tilt\n")
    picked, waiting = shop.run(f"{BATCH} --json", 4).json["rows"]
    monkeypatch.chdir(shop.path)
    monkeypatch.setattr(clock, "START", time.time())
    aws = World("[providers.sume]\n" + PRESETS.replace(*WITH_TAKES))
    home = aws.services.home
    to = migration.Destination("https://api.test", home.table, home.inbox, home.results)
    monkeypatch.setattr("payonce_tools.connection.aws.migration_destination", lambda name: (to, ["sume"]))

    run("migrate --stack Mine")

    assert aws.run("edit", {"like": picked["job_id"], "params": {"motion": "zoom"}})["status"] == "succeeded"
    assert aws.get(waiting["job_id"])["waiting_for"] == "pick"
    assert aws.act(waiting["takes"][0]["job_id"], "pick").status == 200
    assert (aws.at_rest(waiting["job_id"])["status"], aws.paid_for) == ("succeeded", ["animator-1"] * 2)


def test_a_sheet_in_s3_reports_the_wait_and_a_pick_carries_on_only_the_row_as_it_now_stands():
    studio = World(config_text(more=TAKES))
    first = studio.take_sheet("a.csv", "key,prompt,motion\nk,fox,pan\n", "scene")
    chain = studio.at_rest(first["rows"][0]["job_id"])
    assert (first["needs_pick"], chain["waiting_for"]) == ([chain["id"]], "pick")
    assert "payonce pick TAKE" in first["notes"][-1]

    second = studio.take_sheet("a.csv", "key,prompt,motion\nk,fox,zoom\n", "scene")
    (edited,) = second["needs_pick"]
    studio.at_rest(edited)
    studio.act(take_ids(chain)[0], "pick")

    assert (studio.at_rest(edited)["status"], second["dropped"]) == ("succeeded", [chain["id"]])
    studio.clock.run_for(3600)
    assert (studio.paid_for, studio.ledger[3].body["prompt"]) == (STILLS + AFTER_A_PICK, "zoom")
