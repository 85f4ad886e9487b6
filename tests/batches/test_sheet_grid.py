"""The routes that give a sheet's grid and its progress."""

from decimal import Decimal

import pytest

from payonce.jobs import sheet_grid
from tests.harness import eventually
from tests.samples.chain_presets import TAKES, config_text
from tests.stack.command_line import batch, connected
from tests.stack.driver import on_both_homes

# A poster's still is the same step as a shot's, so a row that is run with both presets pays for one still.
POSTER = """
[presets.poster]
params.prompt = { type = "string" }
params.motion = { type = "string" }
steps = [
  { name = "still", preset = "image", params = { prompt = "{{prompt}}, house style" } },
  { name = "print", preset = "image", params = { prompt = "{{motion}}" } },
]
"""


@pytest.fixture
def stack(deploy, monkeypatch, tmp_path):
    return connected(deploy(config_text(more=TAKES + POSTER)), monkeypatch, tmp_path)


def path_of(stack):
    return "/v1/sheets/" + stack.call("GET", "/v1/batches").json()["batches"][0]["sheet"]


@on_both_homes
def test_rows_meet_across_presets_though_the_sheet_was_sorted_between_their_runs(stack):
    batch("fox\nowl\nfox\n", "--preset image -y --wait", "a.txt")
    batch("owl\nfox\nbee\n", "--preset seeded -y --wait", "a.txt")

    page = stack.call("GET", path_of(stack), params={"place": [0, 1, 2, 3, 4]}).json()

    shown = [[(it["preset"], it["job"]["summary"][:3]) for it in row["cells"]] for row in page["rows"]]
    assert (page["row_count"], shown) == (
        4,
        [
            [("image", "fox"), ("seeded", "fox")],
            [("image", "owl"), ("seeded", "owl")],
            [("image", "fox")],
            [("seeded", "bee")],
        ],
    )
    other = stack.new_key("other")
    for route in ("", "/progress"):
        assert stack.call("GET", path_of(stack) + route, token=other).json()["code"] == "sheet_not_found"


def test_the_stretches_add_up_to_what_the_provider_charged_with_a_shared_step_counted_once(
    stack, monkeypatch
):
    monkeypatch.setattr(sheet_grid, "JOBS_PER_REQUEST", 1)
    monkeypatch.setattr(sheet_grid, "_ROWS_AT_ONCE", 1)
    batch("key,prompt,motion\n1,fox,pan\n2,owl,[fail]\n", "--preset shot --preset poster -y --wait", exits=3)

    first = stack.call("GET", f"{path_of(stack)}/progress").json()
    second = stack.call("GET", f"{path_of(stack)}/progress?start=1&with_jobs=true").json()

    assert (first["next_start"], second["next_start"]) == (1, None)
    tallies = first["presets"] + second["presets"]
    assert [it["places"] for it in tallies] == [{"succeeded": [0]}] * 2 + [{"failed": [1]}] * 2
    assert [(it["state"], it["attempt"]) for it in second["jobs"]] == [("failed", 1)] * 2
    shared = {step: amounts for it in tallies for step, amounts in it["shared_steps"].items()}
    stated = sum(Decimal(it["stated_usd"]) for it in [*(it["spend"] for it in tallies), *shared.values()])
    assert (len(shared), len(stack.simulators["sume"].ledger)) == (2, 7)
    assert 0 < stated == Decimal(stack.call("GET", "/v1/spend").json()["total"]["stated_usd"])


def test_a_pause_is_named_as_what_holds_the_sheet_up(stack):
    batch("[no-funds] fox\n", "--preset image -y", "a.txt")

    progress = eventually(
        lambda: (seen := stack.call("GET", f"{path_of(stack)}/progress").json())["blockers"] and seen
    )

    (tally,) = progress["presets"]
    assert (tally["places"], tally["spend"]["estimated_usd"]) == ({"blocked": [0]}, "0.00")
    assert "out of funds" in progress["blockers"][0]


def test_a_download_name_cannot_change_the_ending_or_break_the_header(stack):
    job = stack.until(stack.submit({"preset": "image", "params": {"prompt": "fox"}}), "succeeded")
    path = f"/v1/jobs/{job['id']}/files/{job['files'][0]['name']}"

    url = stack.call("GET", path, params={"stem": '../a"\r\né.exe'}).json()["url"]

    header = stack.http.get(url, timeout=60).headers["Content-Disposition"]
    assert header == "attachment; filename*=UTF-8''_a___%C3%A9.exe.mp4"


def test_only_a_photo_gets_a_link_that_shows_it(stack):
    links = []
    for content_type in ("image/jpeg", "video/mp4"):
        job = stack.submit({"preset": "upscale", "upload_id": stack.upload(b"a photo", content_type)})
        links.append(stack.call("GET", f"/v1/jobs/{job['id']}/inputs/file_url").json()["url"])

    assert (stack.http.get(links[0], timeout=60).content, links[1]) == (b"a photo", None)
