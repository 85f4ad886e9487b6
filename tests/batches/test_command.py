"""`payonce batch`, against the local stack."""

import csv
import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from payonce_client import Client, storage
from payonce_tools.batch import command
from payonce_tools.cli.app import app
from payonce_tools.connection.api import CommandClient
from payonce_tools.terminal.progress import Meter
from tests.harness import eventually
from tests.samples.sheets import ONE_SLOT, SHEET, STUDIO
from tests.stack.sheets import charges, job_ids, upload


@pytest.fixture
def studio(deploy, monkeypatch, tmp_path):
    def start(toml=STUDIO):
        stack = deploy(toml)
        monkeypatch.setenv("PAYONCE_URL", stack.api_url)
        monkeypatch.setenv("PAYONCE_API_KEY", stack.api_key)
        return stack

    monkeypatch.chdir(tmp_path)
    return start


def batch(sheet, *flags, name="shots.csv"):
    if sheet is not None:
        Path(name).write_text(sheet, encoding="utf-8")
    return CliRunner().invoke(app, ["batch", name, "--preset", "clip", *flags], catch_exceptions=False)


def batch_json(sheet, *flags, **options):
    return json.loads(batch(sheet, "--json", *flags, **options).stdout)


def results(name="shots.results.csv"):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_nothing_is_paid_for_in_a_dry_run_without_a_yes_or_with_a_bad_row(studio):
    stack = studio(STUDIO.replace('"{{prompt}}"', '"{{prompt}} {{prompt}}"'))
    Path("a.png").write_bytes(b"photo")
    Path("empty.png").touch()
    Path("a.txt").write_text("words")

    dry = batch(
        "key,prompt,seconds,image,notes\nintro,[b]\x1b[2J,10,a.png,x\noutro,Rain,,,\n", "--dry-run", "-y"
    )
    assert dry.exit_code == 0
    assert dry.stdout.splitlines()[1].split() == ["2", "new", "intro", "[b]\\x1b[2J", "10", "a.png"]
    assert "Ignored columns, which are not params: 'notes'." in dry.stdout
    assert "2 rows: 2 new. Estimated cost: $1.00." in dry.stdout

    unasked = batch(None)
    assert (unasked.exit_code, "add --yes" in unasked.stderr) == (1, True)

    for row, says in {
        "bad,99,": "row 3, column 'seconds': '99' must be at most 15",
        "bad,,gone.png": "row 3, column 'image': 'gone.png' is not beside the sheet",
        "bad,,empty.png": "row 3, column 'image': 'empty.png' is empty",
        "bad,,a.txt": "row 3, column 'image': 'a.txt' is text/plain",
        "x" * 120_000 + ",,": "row 3, column 'prompt': Filled in, the request is",
    }.items():
        refused = batch(f"prompt,seconds,image\ngood,,a.png\n{row}\n", "--yes")
        assert (refused.exit_code, says in refused.stderr) == (1, True), refused.stderr
    assert (stack.jobs(), stack.stored("inbox"), charges(stack)) == ([], [], 0)


@pytest.mark.emulator
def test_s3_and_the_command_give_the_same_jobs_and_so_does_the_results_file(studio):
    stack = studio()
    sheet = "key,prompt,image,notes\nshot,=rain,a.png,first\nShot,snow,a.png,\n"
    Path("a.png").write_bytes(b"photo")

    done = batch(sheet, "--yes", "--download", "out")

    assert done.exit_code == 0, done.output
    rows = results()
    assert [(it["prompt"], it["notes"], it["payonce_status"]) for it in rows] == [
        ("'=rain", "first", "succeeded"),
        ("snow", "", "succeeded"),
    ]
    saved = [Path(name) for row in rows for name in row["payonce_files"].split("\n")]
    assert sorted([*saved, Path("out/.payonce-downloads.jsonl")]) == sorted(Path("out").iterdir())
    assert len({path.name.lower() for path in saved}) == len(saved) >= 2
    assert all(path.name.lower().startswith("shot-") and path.stat().st_size for path in saved)
    assert Path("shots.csv").read_text() == sheet

    stack.put_file("batches/clip/a.png", b"photo")
    assert job_ids(upload(stack, "shots.csv", sheet)) == [row["payonce_job_id"] for row in rows]
    assert batch_json(None, name="shots.results.csv")["counts"]["existing"] == 2
    assert [key.startswith("uploads/named/") for key in stack.stored("inbox", "uploads/")].count(False) == 1
    assert charges(stack) == 2


@pytest.mark.emulator
def test_running_again_pays_only_for_new_or_changed_rows(studio):
    stack = studio()
    upload(stack, "shots.csv", SHEET)
    resaved = "\ufeffNotes;Seconds;Prompt;Key\r\nok;;Rain on\xa0glass;outro\r\n;10,0;A harbour;intro\r\n"

    assert batch_json(resaved, name="renamed.csv")["started"] == 0
    changed = batch_json(SHEET.replace("10", "11") + "outro,Rain on glass,\n", "--yes")

    assert [row["action"] for row in changed["rows"]] == ["new", "existing", "new"]
    assert charges(stack) == 4


def test_an_interrupted_run_is_finished_by_the_next_in_the_order_of_the_sheet(studio, monkeypatch):
    stack = studio(ONE_SLOT)

    def interrupted_before_the_reply(client, **request):
        job = Client.submit(client, **request)
        if request["params"]["prompt"] == "b":
            raise KeyboardInterrupt
        return job

    with monkeypatch.context() as patch:
        patch.setattr(CommandClient, "submit", interrupted_before_the_reply)
        stopped = batch("prompt\na\nb\nc\n", "--yes")
    assert (stopped.exit_code, "Run the same command" in stopped.stderr) == (130, True)
    assert "at least 1 of 3 jobs started" in stopped.stderr

    assert batch_json(None, "--yes")["started"] == 1
    assert charges(stack) == 3
    assert [charge.body["prompt"] for charge in stack.provider.ledger] == ["a", "b", "c"]


@pytest.mark.emulator
def test_a_row_created_meanwhile_in_another_spelling_is_the_same_job(studio, monkeypatch):
    stack = studio()
    monkeypatch.setattr(command, "confirm", lambda *_, **__: upload(stack, "a.csv", "prompt\nit\u2019s wet"))

    done = batch_json("prompt\nit's wet\n", "--wait")

    assert (done["started"], done["statuses"], charges(stack)) == (0, {"succeeded": 1}, 1)


def test_a_failed_row_is_paid_for_again_only_with_the_flag_even_after_its_upload_is_gone(studio):
    stack = studio(STUDIO + "keep_uploads_hours = 0")
    Path("a.png").write_bytes(b"photo")
    stack.provider.fail_jobs = True
    failed = batch("prompt,image\nrain,a.png\n", "--yes", "--wait")
    assert (failed.exit_code, "--retry-failed" in failed.stderr) == (3, True)
    assert results()[0]["payonce_error"]
    stack.provider.fail_jobs = False
    eventually(lambda: not stack.stored("inbox", "uploads/"))

    assert batch(None, "--yes", "--wait").exit_code == 3
    assert (charges(stack), stack.stored("inbox", "uploads/")) == (1, [])
    assert batch(None, "--yes", "--wait", "--retry-failed").exit_code == 0
    assert batch(None, "--yes", "--retry-failed").exit_code == 0
    assert (charges(stack), results()[0]["payonce_status"]) == (2, "succeeded")


def test_waiting_names_the_slots_and_the_cap(studio, monkeypatch):
    stack = studio(ONE_SLOT + "[caps.deployment]\njobs_per_day = 3")
    stack.provider.duration_seconds = 1200
    show = Meter.show

    def act_on_what_is_shown(meter, title, done, total, detail="", blockers=()):
        show(meter, title, done, total, detail, blockers)
        if any("wait for a slot" in line for line in blockers):
            stack.provider.duration_seconds = 1
            stack.provider.finish()

    monkeypatch.setattr(Meter, "show", act_on_what_is_shown)
    done = batch("prompt\na\nb\nc\nd\n", "--yes", "--wait")

    assert done.exit_code == 1
    for says in ("sume runs 1 at a time", "cap of 3 jobs a day", "T00:00:00Z"):
        assert says in done.stderr
    assert [row["payonce_status"] for row in results()] == [*["succeeded"] * 3, "not_started"]


def test_waiting_ends_at_a_job_that_needs_a_person_and_says_what_to_do(studio):
    stack = studio(STUDIO + "[polling]\nmax_polls = 1")
    stack.provider.duration_seconds = 10**6

    done = batch("prompt\nrain\n", "--yes", "--wait")

    assert done.exit_code == 4
    assert f"Row 2 needs you (gave_up): payonce resume {results()[0]['payonce_job_id']}" in done.stderr


def test_a_finished_sheet_reads_no_job_singly_and_hashes_only_a_file_that_was_touched(studio, monkeypatch):
    stack, flags, hashed = studio(), ("--yes", "--download", "out"), []
    assert batch("prompt\nfox\nowl\n", *flags).exit_code == 0
    first, usual = results(), storage.sha256_of
    monkeypatch.setattr(storage, "sha256_of", lambda path: hashed.append(path) or usual(path))
    monkeypatch.setattr(Client, "get", lambda *_: pytest.fail("A job was read by itself."))

    assert batch(None, *flags).exit_code == 0
    assert (hashed, results()) == ([], first)

    edited = Path(first[0]["payonce_files"].split("\n")[0])
    before, original = edited.stat(), edited.read_bytes()
    edited.write_bytes(bytes(len(original)))
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert batch(None, *flags).exit_code == 0
    assert set(hashed) == {edited}
    assert Path(results()[0]["payonce_files"].split("\n")[0]).read_bytes() == original
    assert charges(stack) == 2
