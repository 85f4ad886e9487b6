"""A project that the second release wrote on one machine costs nothing to run again."""

import csv
import sqlite3
import tomllib
from contextlib import closing

from tests.upgrades.released_project import COMMANDS


def job_ids(printed):
    return [row["job_id"] for row in printed["rows"]] if "rows" in printed else [printed["id"]]


def results(project):
    return {
        file.name: list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
        for file in project.path.glob("*.results*.csv")
    }


def test_every_command_finds_its_jobs_pays_nothing_and_leaves_the_downloads_alone(released):
    downloads, earlier_results = released.downloads(), results(released)
    assert {"out/kite_t1.mp4", "out/earlier/kite_t1.mp4"} < downloads.keys()
    assert len(earlier_results) == 3

    for name in COMMANDS:
        assert job_ids(released.again(name).json) == job_ids(released.printed[name]), name

    assert released.ledger == []
    assert released.downloads() == downloads
    assert {job["id"]: job["status"] for job in released.jobs().values()} == {
        job["id"]: job["status"] for job in released.printed["jobs"]
    }
    assert results(released).keys() == earlier_results.keys()
    for name, rows in results(released).items():
        for row, earlier in zip(rows, earlier_results[name], strict=True):
            assert row.items() >= earlier.items()


def test_an_edited_motion_pays_for_one_clip_from_the_released_still(released):
    released.edit("Tilt up", "Tilt down", "shots.csv")
    released.again("shots")

    assert [charge.body["prompt"] for charge in released.ledger] == ["Tilt down"]
    assert "out/earlier/dune_t1.mp4" in released.downloads()


def test_the_failed_row_is_paid_for_only_when_it_is_retried(released):
    released.again("clips", 0, flags="--retry-failed")

    assert [charge.body["prompt"] for charge in released.ledger] == ["Spin"]


def test_jobs_whose_released_time_to_live_has_long_passed_are_kept(released):
    with closing(sqlite3.connect(released.data / "payonce.db")) as database, database:
        aged = database.execute("UPDATE items SET expires_at = 1 WHERE sk IN ('job', 'owner')").rowcount
    assert aged > len(released.printed["jobs"])

    # The edit makes the command stay long enough for a sweep.
    released.edit("Tilt up", "Tilt down", "shots.csv")
    released.again("shots")
    released.again("stills")

    assert len(released.ledger) == 1
    with closing(sqlite3.connect(released.data / "payonce.db")) as database:
        (kept,) = database.execute("SELECT count(*) FROM items WHERE sk IN ('job', 'owner')").fetchone()
    assert kept == aged + 3  # The three are the new chain, its clip and the clip's id.


def test_nothing_is_outdated_until_its_preset_is_edited_and_then_only_that_is_redone(released):
    sheets, singles = ("stills", "clips", "shots"), ("auto_key", "own_key", "fallback")
    assert [released.again(name).json["counts"]["outdated"] for name in sheets] == [0, 0, 0]
    assert [released.again(name).json["outdated"] for name in singles] == [False] * 3
    model = tomllib.loads((released.path / "payonce.toml").read_text())["presets"]["animate"]["input"][
        "model"
    ]
    released.edit(
        f'model = "{model}", prompt = "{{{{prompt}}}}", image',
        'model = "newer", prompt = "{{prompt}}", image',
    )

    assert released.again("shots", 1).json["error"]["code"] == "outdated"
    assert released.again("stills").json["counts"]["outdated"] == 0
    rows = released.again("shots", flags="--redo").json["rows"]
    assert [charge.body["model"] for charge in released.ledger] == ["newer"] * len(rows)
    assert {file for row in rows for file in row["files"]} == {
        file for row in released.printed["shots"]["rows"] for file in row["files"]
    }
