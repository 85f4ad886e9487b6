"""One sheet with several presets: one preview, one limit and one results file."""

import json
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from payonce_client import Client, Refused
from payonce_tools.connection.api import CommandClient
from payonce_tools.terminal import hidden_rows
from tests.samples import chain_presets
from tests.samples.sheets import RIVALS
from tests.samples.workbooks import xlsx
from tests.stack.command_line import batch, connected, rows, said, table
from tests.stack.driver import on_both_homes
from tests.stack.sheets import charges
from tests.world import World

BOTH = "--preset fast --preset slow"
SHEET = "scene,prompt,seconds\nintro,A harbour,10\noutro,Rain,\nagain,Rain,\n"


@pytest.fixture
def stack(deploy, monkeypatch, tmp_path):
    return connected(deploy(RIVALS), monkeypatch, tmp_path)


def ids(found, preset=None):
    return [row["job_id"] for row in found if preset in (None, row["preset"])]


def names(folder="out"):
    return sorted(path.stem for path in Path(folder).glob("[!.]*") if path.is_file())


@on_both_homes
def test_a_row_has_the_job_that_it_has_with_that_preset_alone(stack):
    alone = rows(SHEET, "--preset slow -y --wait")

    preview = said(batch(None, f"{BOTH} --dry-run"))
    assert "fast: 3 new. Estimated cost: $3.00. slow: 0 new, 3 done." in preview
    assert "3 rows with 2 presets: 3 new, 3 done. Estimated cost: $3.00." in preview
    assert "With fast: Ignored columns, which are not params: 'scene', 'seconds'." in preview
    both = rows(None, f"{BOTH} -y --wait")

    assert (ids(both, "slow"), charges(stack)) == (ids(alone), 6)
    lines = table()
    assert [(it["scene"], it["seconds"], it["payonce_preset"], it["payonce_estimate_usd"]) for it in lines][
        :3
    ] == [("intro", "10", "fast", "1.00"), ("intro", "10", "slow", "5.00"), ("outro", "", "fast", "1.00")]
    assert all(float(line["payonce_seconds"]) >= 0 for line in lines)

    # A run with one of the presets does not overwrite the results file that compares them.
    assert ids(rows(None, "--preset fast -y --wait")) == ids(both, "fast")
    assert (len(table()), len(table("shots.fast.results.csv")), charges(stack)) == (6, 3, 6)
    batches = Client().batches()
    assert (len(batches), len({it.sheet for it in batches})) == (2, 1)


def test_one_limit_and_one_mistake_stop_every_preset(stack):
    assert "would cost about $18.00" in said(batch(SHEET, f"{BOTH} -y --max-usd 17.99", exits=1))
    refused = said(batch(SHEET.replace("10", "99"), f"{BOTH} -y", exits=1))
    assert "With the preset slow: row 2, column 'seconds': '99' must be at most 15" in refused
    assert "twice" in said(batch(SHEET, "--preset fast --preset fast -y", exits=2))
    assert charges(stack) == 0

    batch(None, f"{BOTH} -y --max-usd 18.00")
    assert charges(stack) == 6


def test_a_cap_buys_each_row_with_every_preset_before_the_next_row(deploy, monkeypatch, tmp_path):
    stack = connected(deploy(RIVALS + "[caps.deployment]\njobs_per_day = 4"), monkeypatch, tmp_path)

    report = json.loads(batch(SHEET, f"{BOTH} -y --wait --json", exits=1).stdout)

    assert (report["rows_that_fit"], charges(stack)) == (4, 4)
    assert [it["scene"] for it in table() if it["payonce_status"] == "not_started"] == ["again", "again"]


def test_the_results_file_run_again_pays_only_for_a_preset_or_a_line_that_is_new(stack):
    first = rows(SHEET, f"{BOTH} -y --wait --takes 2")
    again = {"name": "shots.results.csv"}

    assert ids(rows(None, f"{BOTH} -y", **again)) == ids(first)
    assert ids(rows(None, "--preset slow -y", **again)) == ids(first, "slow")
    assert charges(stack) == 12

    with open(again["name"], "a") as file:
        file.write("added,Snow" + "," * (len(table()[0]) - 2) + "\n")
    rows(None, f"{BOTH} --preset wordy --column text=prompt -y", **again)
    assert charges(stack) == 12 + 6 + 3


@pytest.mark.parametrize("ours", ["payonce_preset,payonce_take", "Payonce Preset,PAYONCE_TAKE"])
def test_a_results_file_in_s3_runs_only_its_folders_preset(ours):
    world = World(RIVALS)
    world.take_sheet("a.csv", "prompt,payonce_take\nRain,1\nRain,2", "fast")

    world.take_sheet("b.csv", f"prompt,{ours}\nRain,fast,1\nRain,slow,1\nRain,fast,2.0\nRain,slow,2", "fast")

    world.final_ledger()
    assert world.paid_for == ["fast", "fast"]


def test_presets_may_name_the_prompt_differently(stack):
    line = "--preset fast --preset wordy -y --wait"
    first = rows("A harbour\nRain\n", line, name="a.txt")

    assert [(it["prompt"], it["text"]) for it in table("a.txt.results.csv")][:2] == [("A harbour",) * 2] * 2
    assert ids(rows(None, line, name="a.txt.results.csv")) == ids(first)
    assert ids(rows("prompt\nA harbour\nRain", f"{line} --column text=prompt")) == ids(first)
    assert charges(stack) == 4


def test_downloads_say_their_preset_and_one_presets_run_leaves_the_others_alone(stack):
    batch(SHEET, f"{BOTH} -y --download out")
    assert [name.split("-")[:3] for name in names()][:2] == [
        ["A", "harbour", "fast"],
        ["A", "harbour", "slow"],
    ]

    batch(None, f"{BOTH} -y --download out --name {{scene}}")
    assert names() == [f"{it}-{preset}" for it in ("again", "intro", "outro") for preset in ("fast", "slow")]

    batch(SHEET.replace("again,Rain,\n", ""), "--preset fast -y --download out --name {scene}-{preset}")
    assert (names("out/earlier"), len(names()), charges(stack)) == (["again-fast"], 5, 6)


def test_a_step_that_two_presets_share_is_paid_for_and_counted_once(deploy, monkeypatch, tmp_path):
    chain = chain_presets.PRESETS[chain_presets.PRESETS.index("[presets.shot]") :]
    rival = chain.replace("presets.shot", "presets.rival").replace("{{motion}}", "slowly {{motion}}")
    stack = connected(deploy(chain_presets.config_text(more=rival)), monkeypatch, tmp_path)

    flags = "--preset shot --preset rival -y --wait --max-usd 2.82"
    output = said(batch("prompt,motion\nfox,pan\nowl,zoom", flags))

    models = Counter(charge.body["model"] for charge in stack.ledger)
    assert (models["painter"], models["animator"]) == (2, 4)
    assert len(stack.ledger) == 10
    assert "10 steps to pay for at sume, and 2 reused. Estimated cost: $2.82." in output
    assert "rival: 2 new. Estimated cost: $1.40." in output
    assert f"Cost of these jobs: ${sum(Decimal(charge.usd) for charge in stack.ledger)}." in output


@pytest.mark.parametrize(
    ("old", "new", "steps"),
    [("house style", "another style", 6), ('"final"', '"last"', 3), ("still", "frame", 3)],
)
def test_the_steps_that_are_priced_are_those_that_are_paid_for(
    deploy, monkeypatch, tmp_path, old, new, steps
):
    chain = chain_presets.PRESETS[chain_presets.PRESETS.index("[presets.shot]") :]
    rival = chain.replace("presets.shot", "presets.rival").replace(old, new)
    stack = connected(deploy(chain_presets.config_text(more=rival)), monkeypatch, tmp_path)

    output = said(batch("prompt,motion\nfox,pan", "--preset shot --preset rival -y --wait"))

    assert (f"{steps} steps to pay for" in output, len(stack.ledger)) == (True, steps)


def test_the_record_has_each_rows_order_and_take(stack):
    batch("prompt\nA harbour\nRain", "--preset fast -y --takes 2")

    client = CommandClient()
    record = client.read_batch(client.batches()[0].id)
    assert [(row.number, row.take) for row in record.rows] == [(2, 1), (2, 2), (3, 1), (3, 2)]


def test_hidden_rows_are_asked_about_once(stack, monkeypatch):
    asked = []
    monkeypatch.setattr(hidden_rows, "ask", lambda rows: asked.append(rows) or hidden_rows.HiddenRows.SKIP)

    def hide(sheet):
        sheet.row_dimensions[3].hidden = True

    batch(xlsx([["prompt"], ["A harbour"], ["Rain"]], hide), f"{BOTH} -y", "a.xlsx")

    assert (asked, charges(stack)) == ([[3]], 2)


def test_a_throttled_read_does_not_cost_another_preset_its_results_file(stack, monkeypatch):
    (first,) = rows("prompt\nRain\n", "--preset fast --yes --wait")
    get, throttles = Client.get, [Refused("http_429", "Too Many Requests", status=429)]

    def throttled_once(client, job):
        if job == first["job_id"] and throttles:
            raise throttles.pop()
        return get(client, job)

    monkeypatch.setattr(Client, "get", throttled_once)
    rows(None, "--preset slow --yes --wait")

    assert not throttles
    assert [row["payonce_preset"] for row in table() + table("shots.slow.results.csv")] == ["fast", "slow"]
