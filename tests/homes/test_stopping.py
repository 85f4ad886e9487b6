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
def project(new_project):
    return new_project("luma", seconds=3600)


def with_stderr_on_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 2)


def test_signals_in_pairs_and_a_log_that_cannot_be_written_cost_no_answer(project):
    project.provider.inject("submit", Delay(4))
    command = project.start(f"{SUBMIT} --key a", preexec_fn=with_stderr_on_a_full_disk)
    eventually(lambda: project.provider.ledger or command.poll() is not None)
    for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGTERM):
        command.send_signal(number)
        time.sleep(0.5)

    command.ends(130)
    assert project.statuses() == {"a": "running"}


def test_a_ctrl_c_after_the_warning_gives_up_and_the_advice_names_the_key_that_was_made(project):
    project.provider.inject("submit", Delay(20))
    command = project.start(SUBMIT)
    eventually(lambda: project.provider.ledger)
    command.send_signal(signal.SIGINT)
    eventually(lambda: "Ctrl-C again" in command.text)
    command.send_signal(signal.SIGINT)

    said = command.ends(130).text
    assert "To finish them without paying twice, run the same command again" in said
    key = re.search(r"add: --key (\S+)", said)[1]
    assert project.statuses() == {key: "submitting"}


def test_a_closed_terminal_stops_serve_in_order(project):
    server, _ = project.serve()
    project.run(f"{SUBMIT} --key a")
    eventually(lambda: project.statuses() == {"a": "running"})
    server.send_signal(signal.SIGHUP)
    assert "Still at luma: 1." in server.ends().text


def test_a_ctrl_c_before_the_wait_has_begun_still_says_what_is_at_the_provider(project, monkeypatch):
    project.run(f"{SUBMIT} --key a --timeout 2", 5)
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(submit, "follow", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    assert "Still at luma: 1." in run(f"{SUBMIT} --key a", exits=130).stderr


def test_list_says_that_jobs_stand_still_only_when_they_do_and_a_missing_provider_is_named(project):
    command = project.start(f"{SUBMIT} --key a")
    eventually(lambda: project.statuses() == {"a": "running"})
    assert "unfinished" not in project.run("list").text
    command.kill()
    assert "unfinished" in project.run("list").text

    config = project.path / "payonce.toml"
    config.write_text("")
    assert "Unfinished jobs at luma are left alone" in project.serve(without="LUMA_API_KEY")[0].text


def test_when_a_second_serve_ends_the_first_is_found_again(project):
    first, second = project.serve()[1], project.serve()[0]
    second.terminate()
    second.ends()
    with closing(open_home(Folder(project.data), read_config(project.path / "payonce.toml"))) as home:
        assert eventually(home.server, 30).url == first["api_url"]


def test_a_batch_that_lacks_the_key_does_not_wait_for_a_serve_that_has_gone(project):
    (project.path / "rows.csv").write_text("prompt\nfox")
    server, _ = project.serve()
    batch = project.start("batch rows.csv --preset luma --yes --wait", without="LUMA_API_KEY")
    eventually(lambda: "Waiting" in batch.text)
    server.terminate()
    eventually(lambda: batch.poll() is not None, 40)
    assert "Set LUMA_API_KEY" in batch.ends(5).text


def test_a_watch_does_not_wait_for_an_unsent_job_that_no_process_would_send(project):
    project.run("submit --preset luma -p 'prompt=[busy]' --key unsent --timeout 1", 5)
    project.run(f"{SUBMIT} --key a --timeout 2", 5)
    other = project.start(f"watch {job_id('admin', 'a')}")
    eventually(lambda: "Waiting" in other.text)
    assert "sends nothing paid" in project.run(f"watch {job_id('admin', 'unsent')} --timeout 5", 5).text
