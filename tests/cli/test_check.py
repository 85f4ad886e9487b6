import json
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.stack.command_line import environment, run, run_json
from tests.stack.driver import SELFIE

CONFIG = SELFIE.replace("interval_seconds = 3", 'base_url = "http://127.0.0.1:1"')
DONE = json.dumps({"data": {"status": "done", "report": {"season": "été"}}}, ensure_ascii=False, indent=1)
READ = "check --provider selfie --call poll --reply reply.json"


@pytest.fixture(autouse=True)
def _config(_in_an_empty_folder):
    Path("payonce.toml").write_text(CONFIG)


def test_a_good_file_is_summed_up():
    assert run_json("check")["presets"] == {"colors": "selfie"}
    assert "payonce.toml is valid" in run("check").stdout


def test_every_mistake_is_named_by_its_key():
    Path("bad.toml").write_text("[polling]\nmax_pols = 3\n" + CONFIG.replace("data.task_id", "data.["))
    printed = run("check --config bad.toml", exits=1).stderr
    assert "2 mistakes" in printed
    assert "polling.max_pols: unknown setting; did you mean max_polls?" in printed
    assert "providers.selfie.submit.id" in printed
    assert "There is no none.toml" in run("check --config none.toml", exits=1).stderr


@pytest.mark.parametrize(
    "saved",
    [
        *(DONE.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        f"HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200 \r\ncontent-type: application/json\r\n\r\n{DONE}".encode(),
    ],
)
def test_a_reply_reads_the_same_however_it_was_saved(saved):
    Path("reply.json").write_bytes(saved)
    printed = run(READ).stdout
    assert '{"season": "été"}' in printed
    assert "The job succeeded" in printed


def test_the_status_comes_from_the_flag_or_the_saved_headers():
    Path("reply.json").write_text("HTTP/1.1 429 Too Many Requests\n\n{}")
    assert run_json(READ)["outcome"]["type"] == "SlowDown"
    assert run_json(f"{READ} --status 500")["status"] == 500


def test_a_reply_that_the_description_cannot_read_exits_1():
    Path("reply.json").write_text('{"status": "done"}')
    assert "nothing found" in run(READ, exits=1).stdout
    Path("reply.json").write_text('{"data": {\n"status": "done",}}')
    assert "line 2" in run(READ, exits=1).stderr


def test_a_built_in_provider_needs_no_table():
    Path("reply.json").write_text('{"id": "p1", "status": "starting"}')
    assert "still running" in run("check --provider replicate --call poll --reply reply.json").stdout


@pytest.mark.parametrize(
    ("line", "exits", "says"),
    [
        ("check --reply reply.json", 2, "--provider"),
        (READ.replace("poll", "result"), 2, "It has: submit, poll"),
        (READ.replace("selfie", "other"), 1, "It has: selfie"),
        (READ.replace("reply.json", "none.json"), 1, "none.json"),
    ],
)
def test_a_wrong_flag_is_explained(line, exits, says):
    Path("reply.json").write_text(DONE)
    assert says in run(line, exits=exits).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_syntax_error_shows_the_character_that_cannot_be_seen(encoding):
    Path("payonce.toml").write_text("[polling]\nmax_polls =\xa03\n", encoding)
    assert "line 2: max_polls =\\N{NO-BREAK SPACE}3" in run("check", exits=1).stderr


def test_an_empty_file_is_valid_but_not_silently():
    Path("payonce.toml").write_text("")
    assert "no provider" in run("check --json").stderr


def test_text_that_the_terminal_cannot_encode_is_spelled_out(spawn):
    Path("reply.json").write_bytes(DONE.encode())
    check = spawn(READ, environment(PYTHONIOENCODING="ascii"))
    assert check.wait() == 0
    assert "\\xe9t\\xe9" in check.text


def test_a_preset_that_a_dollar_cap_would_refuse_is_named():
    Path("payonce.toml").write_text(CONFIG + "[caps.deployment]\nusd_per_day = 5")
    assert "presets.colors has no estimate_usd" in run("check").stderr


def test_the_version_is_printed():
    assert run("--version").stdout == f"payonce {version('payonce')}\n"
