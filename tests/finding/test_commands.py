"""Tags, search, `--like` and the month's report, from the command line and from sheets."""

import csv
import io
import threading
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from payonce.core.presets import Param
from payonce.sheets.jobs import batch_tags, row_jobs
from payonce.sheets.model import SheetError
from payonce.sheets.reader import read_sheet
from payonce_client import Amounts
from payonce_tools.terminal import spend_text
from tests.finding.shop import config_text
from tests.harness import eventually
from tests.stack.command_line import run, run_json, said
from tests.stack.driver import SUME
from tests.world import World

CLIP = """
[presets.clip]
provider = "sume"
input = { model = "test-model", prompt = "{{prompt}}", duration = "{{seconds}}" }
params = { prompt = { type = "string" }, seconds = { type = "integer", default = 5 } }
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_job_is_found_run_again_and_reported_on(deploy):
    stack = deploy(SUME + CLIP + "[caps.owner]\njobs_per_month = 2")
    first = run_json("submit --preset clip -p 'prompt=a [b]red fox' --tag 'project==1+1' --wait", stack)
    again = run(f"submit --like {first['id']} -p seconds=8 --tag project=fall --wait", stack)
    assert "2 of 2 jobs" in again.stderr
    assert [(it.body["prompt"], it.body["duration"]) for it in stack.provider.ledger] == [
        ("a [b]red fox", 5),
        ("a [b]red fox", 8),
    ]

    (_, line) = run("list --search 'FOX fall' --preset clip --since 2020-01-01", stack).stdout.splitlines()
    assert "a [b]red fox · seconds=8" in line
    assert 'prompt="a [b]red fox"' in run(f"get {first['id']}", stack).stdout

    eventually(lambda: not run_json("usage --by day", stack)["total"]["unknown"])
    table = list(csv.reader(io.StringIO(run("usage --by owner,tag:project --csv", stack).stdout)))
    assert table == [
        ["owner", "tag:project", "jobs", "stated_usd", "estimated_usd", "unknown"],
        ["admin", "'=1+1", "1", stack.provider.ledger[0].usd, "0.00", "0"],
        ["admin", "fall", "1", stack.provider.ledger[1].usd, "0.00", "0"],
    ]
    paid = sum(Decimal(it.usd) for it in stack.provider.ledger)
    assert f"2 jobs, ${paid}" in run("usage --by preset", stack).stdout
    for misused in ("usage --days 2 --csv", "list --tag project", "watch", f"cancel {first['id']} --batch a"):
        run(misused, stack, exits=2)


def test_a_batch_is_listed_canceled_and_watched_as_one(deploy):
    stack = deploy(SUME + "max_in_flight = 1" + CLIP)
    stack.provider.duration_seconds = 10**6
    Path("shots.csv").write_text("prompt,tag:client\na,acme\nb,\nc,zed")
    run("batch shots.csv --preset clip --tag client=none --yes", stack)
    eventually(lambda: stack.jobs("status=running"))
    assert [it["tags"]["client"] for it in run_json("list --batch ./shots.csv", stack)["jobs"]] == [
        "zed",
        "none",
        "acme",
    ]
    run("watch --batch shots.csv --timeout 0", stack, exits=5)
    assert "Nothing was done" in run("cancel --batch shots.csv", stack, exits=1).stderr
    assert "1 confirmed" in run("cancel --tag client=zed --yes", stack).stdout
    key = stack.new_key("app")
    theirs = stack.submit(
        {"preset": "clip", "params": {"prompt": "d"}, "tags": {"batch": "shots.csv"}},
        token=key,
    )

    answers = run_json("cancel --batch shots.csv --yes", stack)["jobs"]

    assert [(it["summary"][0], it["cancel"]) for it in answers] == [("b", "confirmed"), ("a", "confirmed")]
    assert "3 jobs: 3 canceled" in run("watch --batch shots.csv", stack, exits=3).stdout
    stack.until(theirs, "running")
    assert [it.body["prompt"] for it in stack.provider.ledger] == ["a", "d"]
    app = SimpleNamespace(api_url=stack.api_url, api_key=key)
    threading.Timer(0.3, stack.provider.finish).start()
    assert "1 job: 1 succeeded" in run("watch --batch shots.csv", app).stdout
    assert "No job matches" in run("watch --batch other.csv", stack, exits=1).stderr


def test_a_tag_that_an_existing_job_cannot_take_is_not_dropped_in_silence(deploy):
    stack = deploy(SUME + CLIP)
    Path("shots.csv").write_text("prompt\na\nb")
    Path("renamed.csv").write_text("prompt\na\nb\nc")
    submit, batch = "submit --preset clip -p prompt=a --key k --tag client=acme", "--preset clip --yes"
    for line in (submit, submit, f"batch shots.csv {batch}", f"batch renamed.csv {batch} --dry-run"):
        assert "first tags" not in run(line, stack).output

    assert "not set on 1 job: project." in said(run(f"{submit} --tag project=spring", stack))
    assert "not set on 2 jobs: project." in said(
        run(f"batch renamed.csv {batch} --tag project=spring", stack)
    )


def test_a_sheet_in_the_inbox_is_tagged_and_new_tags_pay_for_nothing():
    shop = World(config_text())
    shop.take_sheet("week/shots.csv", "prompt,Tag: prompt_id\na,7\nb,8")
    shop.take_sheet("renamed.csv", "prompt,tag:other\na,x\nb,y")
    assert [job.tags for job in shop.jobs()] == [{"batch": "shots.csv", "prompt_id": it} for it in "78"]


def test_a_sheets_bad_tags_are_refused_at_their_cell():
    params = {"prompt": Param("string")}
    with pytest.raises(SheetError, match=r"row 3, column 'tag:a'.*1 to 120"):
        read_sheet("a.csv", b"prompt,tag:a\nx,y\nz," + b"y" * 121, params)
    wide = "prompt" + "".join(f",tag:t{it}" for it in range(10)) + "\nx" + ",y" * 10
    with pytest.raises(SheetError, match="row 2: would have more than 10 tags"):
        row_jobs("clip", read_sheet("a.csv", wide.encode(), params).rows, {}, batch_tags("a.csv"))


@pytest.mark.parametrize(
    ("amounts", "words"),
    [
        (Amounts("0.00", "0.00", 0), "$0.00"),
        (Amounts("0.00", "0.00", 2), "2 attempts of unknown cost"),
        (Amounts("0.00", "0.50", 0), "$0.50 estimated"),
        (Amounts("1.20", "0.50", 1), "$1.20 stated + $0.50 estimated + 1 attempt of unknown cost"),
    ],
)
def test_an_unknown_cost_never_reads_as_zero(amounts, words):
    assert spend_text.phrase(amounts) == words
