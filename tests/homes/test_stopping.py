"""However a process is stopped, it keeps the answers that it is owed, and says what is true."""

import os
import re
import signal
import time
from contextlib import closing

import pytest

from payonce.core.job import job_id
from payonce.homes.embedded.folder import Folder
from payonce_tools.commands import submit
from payonce_tools.host.host import open_home, read_config
from payonce_tools.simulator import Delay
from tests.harness import eventually
from tests.stack.command_line import run

SUBMIT = "submit --preset luma -p prompt=fox"


@pytest.fixture
def it(project):
    return project("luma", seconds=3600)


def with_stderr_on_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 2)


def test_signals_in_pairs_and_a_log_that_cannot_be_written_cost_no_answer(it):
    it.provider.inject("submit", Delay(4))
    command = it.start(f"{SUBMIT} --key a", preexec_fn=with_stderr_on_a_full_disk)
    eventually(lambda: it.provider.ledger or command.poll() is not None)
    for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGTERM):
        command.send_signal(number)
        time.sleep(0.5)

    command.ends(130)
    assert it.statuses() == {"a": "running"}


def test_a_ctrl_c_after_the_warning_gives_up_and_the_advice_names_the_key_that_was_made(it):
    it.provider.inject("submit", Delay(20))
    command = it.start(SUBMIT)
    eventually(lambda: it.provider.ledger)
    command.send_signal(signal.SIGINT)
    eventually(lambda: "Ctrl-C again" in command.text)
    command.send_signal(signal.SIGINT)

    said = command.ends(130).text
    assert "To finish them without paying twice, run the same command again" in said
    key = re.search(r"add: --key (\S+)", said)[1]
    assert it.statuses() == {key: "submitting"}


def test_a_closed_terminal_stops_serve_in_order(it):
    server, _ = it.serve()
    it.run(f"{SUBMIT} --key a")
    eventually(lambda: it.statuses() == {"a": "running"})
    server.send_signal(signal.SIGHUP)
    assert "Still at luma: 1." in server.ends().text


def test_a_ctrl_c_before_the_wait_has_begun_still_says_what_is_at_the_provider(it, monkeypatch):
    it.run(f"{SUBMIT} --key a --timeout 2", 5)
    monkeypatch.chdir(it.path)
    monkeypatch.setattr(submit, "follow", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    assert "Still at luma: 1." in run(f"{SUBMIT} --key a", exits=130).stderr


def test_list_says_that_jobs_stand_still_only_when_they_do_and_a_missing_provider_is_named(it):
    command = it.start(f"{SUBMIT} --key a")
    eventually(lambda: it.statuses() == {"a": "running"})
    assert "unfinished" not in it.run("list").text
    command.kill()
    assert "unfinished" in it.run("list").text

    config = it.path / "payonce.toml"
    config.write_text("")
    assert "Unfinished jobs at luma are left alone" in it.serve(without="LUMA_API_KEY")[0].text


def test_when_a_second_serve_ends_the_first_is_found_again(it):
    first, second = it.serve()[1], it.serve()[0]
    second.terminate()
    second.ends()
    with closing(open_home(Folder(it.data), read_config(it.path / "payonce.toml"))) as home:
        assert eventually(home.server, 30).url == first["api_url"]


def test_a_batch_that_lacks_the_key_does_not_wait_for_a_serve_that_has_gone(it):
    (it.path / "rows.csv").write_text("prompt\nfox")
    server, _ = it.serve()
    batch = it.start("batch rows.csv --preset luma --yes --wait", without="LUMA_API_KEY")
    eventually(lambda: "Waiting" in batch.text)
    server.terminate()
    eventually(lambda: batch.poll() is not None, 40)
    assert "Set LUMA_API_KEY" in batch.ends(5).text


def test_a_watch_does_not_wait_for_an_unsent_job_that_no_process_would_send(it):
    it.run("submit --preset luma -p 'prompt=[busy]' --key unsent --timeout 1", 5)
    it.run(f"{SUBMIT} --key a --timeout 2", 5)
    other = it.start(f"watch {job_id('admin', 'a')}")
    eventually(lambda: "Waiting" in other.text)
    assert "sends nothing paid" in it.run(f"watch {job_id('admin', 'unsent')} --timeout 5", 5).text
