"""The names that a job keeps for its files, and a preset's own columns."""

import json
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from payonce.config.load import ConfigError, parse_config
from payonce_client import AUTO, Client
from payonce_tools.cli.app import app
from tests.finding.shop import clip, config_text, keys_found
from tests.samples.chain_presets import config_text as chains_config
from tests.samples.sheets import RIVALS
from tests.stack.command_line import batch, connected, rows, table
from tests.stack.driver import on_both_homes
from tests.stack.sheets import charges
from tests.world import World

COLUMNS = """
[presets.fast.columns]
label = "join('-', [request.params.prompt, status])"
score = "`-0.5`"
tags = "[preset, `true`]"
nothing = "output.no.such.field"
link = "files[0].url"
"""


def found(words):
    return [job.summary for job in Client().list(q=words)]


@on_both_homes
def test_a_photo_is_found_by_the_name_that_it_has_now(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS), monkeypatch, tmp_path)
    Path("photos/Été").mkdir(parents=True)
    for name in ("IMG_0042.jpg", "Été/beach.jpg"):
        Path("photos", name).write_text(name)
    batch(None, "--preset describe -y --wait", "photos")
    assert (found("img_0042"), found("ete beach.jpg")) == (["IMG_0042.jpg"], ["beach.jpg"])

    Path("photos/IMG_0042.jpg").rename("photos/fox.jpg")
    first, _ = rows(None, "--preset describe -y --download out --name {row:02}-{job}", name="photos")

    job = Client().get(first["job_id"])
    assert (found("img_0042"), found("fox"), charges(stack)) == ([], ["fox.jpg"], 2)
    assert (job.file_names, job.download_name) == (
        {"file_url": "photos/fox.jpg"},
        Path(first["files"][0]).stem,
    )

    Client().delete(job)
    batch(None, "--preset describe -y --download out --name {file}", "photos", exits=1)
    job = Client().get(job)
    assert (found("fox"), job.file_names, job.download_name, charges(stack)) == ([], {}, None, 2)


def test_a_files_name_is_no_part_of_a_request(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS), monkeypatch, tmp_path)
    for name in ("one.jpg", "two.jpg"):
        Path(name).write_bytes(b"the same photo")
    client = Client()

    first = client.submit(key=AUTO, preset="describe", file="one.jpg")
    assert client.submit(key=AUTO, preset="describe", file=Path("two.jpg")).id == first.id
    assert client.submit(key="again", like=first).file_names == {"file_url": "one.jpg"}
    line = "submit --preset describe --file two.jpg --key typed --json"
    assert json.loads(CliRunner().invoke(app, line.split()).stdout)["summary"] == "two.jpg"
    assert charges(stack) == 3


def test_a_servers_names_and_columns_reach_neither_its_users_nor_events():
    shop = World(config_text("[presets.clip.columns]\nstyle = 'request.input.style'"))
    server = shop.new_key("app")
    ann = shop.new_token(server, visitor="ann")
    names = {"file_names": {"image": "merger.jpg"}, "download_name": "merger", "metadata": {"a": "merger"}}
    job = shop.run("k", clip(visitor="ann", **names), server, new=True)
    shop.run("own", clip(file_names={"image": "selfie.jpg"}), ann, new=True)

    assert shop.read(f"/v1/jobs/{job['id']}", server)["columns"] == {"style": "house secret"}
    for text in (str(shop.read(f"/v1/jobs/{job['id']}", ann)), str(shop.read("/v1/jobs", ann))):
        assert "merger" not in text
        assert "secret" not in text
    assert (keys_found(shop, "q=merger", ann), keys_found(shop, "q=selfie", ann)) == ([], ["own"])
    shop.clock.run_for(5)
    assert job["id"] in str(shop.eventbridge.events)
    assert "merger.jpg" not in str(shop.eventbridge.events)


@on_both_homes
def test_a_presets_columns_are_in_the_results_file(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS + COLUMNS), monkeypatch, tmp_path)
    both = "--preset fast --preset slow -y --wait"

    batch("prompt;tags\n=fox;mine", both)

    expected = {"label": "'=fox-succeeded", "score": "-0,5", "nothing": "", "link": ""}
    expected |= {"tags": "mine", "payonce_output_tags": '["fast", true]'}
    fast, slow = table(delimiter=";")
    assert ({name: fast[name] for name in expected}, slow["label"]) == (expected, "")
    batch(None, both, "shots.results.csv")
    assert (table("shots.results.results.csv", ";"), charges(stack)) == ([fast, slow], 2)


def test_a_column_that_looks_like_a_parameter_is_not_read_as_one(deploy, monkeypatch, tmp_path):
    columns = "[presets.slow.columns]\nseconds = '`9`'\nseconds_used = '`9`'"
    stack = connected(deploy(RIVALS + columns), monkeypatch, tmp_path)

    batch("prompt\nfox", "--preset slow -y --wait")
    batch(None, "--preset slow -y --wait", "shots.results.csv")

    assert (table()[0]["payonce_output_seconds"], charges(stack)) == ("9", 1)


def test_editing_columns_outdates_nothing_and_applies_to_finished_jobs():
    world, sheet = World(chains_config()), "prompt,motion\nfox,pan"
    world.take_sheet("a.csv", sheet, "shot")
    world.final_ledger()

    more = "[presets.shot.columns]\nsteps = 'length(steps)'\n[presets.image.columns]\nid = 'id'"
    world.reconfigure(chains_config(more=more))
    report = world.take_sheet("a.csv", sheet, "shot")

    assert (report["outdated"], len(world.final_ledger())) == ([], 3)
    assert world.get(report["rows"][0]["job_id"])["columns"] == {"steps": 3}


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("label = 'output.'", "presets.fast.columns.label: 'output.' is not valid JMESPath"),
        ("label = 'from_jsn(output)'", "did you mean from_json"),
        ("payonce_status = 'id'", "columns.payonce_status: use up to 64 letters"),
        ("'tag:a' = 'id'", "columns.tag:a: use up to 64 letters"),
    ],
)
def test_a_mistake_in_a_column_is_named(line, says):
    with pytest.raises(ConfigError, match=says):
        parse_config(tomllib.loads(f"{RIVALS}[presets.fast.columns]\n{line}"))
