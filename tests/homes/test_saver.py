"""A paid result is saved after its command has gone, by a process that pays for nothing."""

import signal
import sys
from pathlib import Path

import pytest

from payonce.core.errors import Rejected
from payonce.core.job import job_id
from payonce.homes.embedded.folder import Folder
from payonce_tools.host import migration, savers
from payonce_tools.host.host import Host, read_config
from payonce_tools.simulator import Drop
from tests.harness import eventually
from tests.homes.submits import SUBMIT, stopped_in_mid_submit

ANNOUNCED = "A background saver goes on"
SCRIPT = """
from payonce_client import Client
Client().run(key="a", preset="luma", params={{"prompt": "a"}}, timeout={})
"""
CHAIN = """
[presets.both]
params.prompt = { type = "string" }
steps = [
  { name = "one", preset = "luma", params = { prompt = "{{prompt}} one" } },
  { name = "two", preset = "luma", params = { prompt = "{{prompt}} two" } },
]
"""


@pytest.fixture
def saving(new_project):
    """Makes a project whose commands start savers, and whose jobs end only when the test says so."""

    def make(*kinds, **options):
        made = new_project(*kinds, seconds=3600, **options)
        made.environment[savers.SWITCH] = "on"
        return made

    return make


def running(project):
    return list(savers.running(Folder(project.data)).values())


def stopped_once_paid(project, line, paid, **options):
    command = project.start(line, **options)
    eventually(lambda: list(project.statuses().values()).count("running") == paid)
    command.terminate()
    return command.ends(130)


def finished_by_the_saver(project):
    for simulator in project.simulators.values():
        simulator.duration_seconds = 0
        simulator.finish()
    eventually(lambda: not running(project))
    return project.statuses()


def test_a_closed_terminal_leaves_a_saver_that_has_no_key_in_sight_saves_the_result_and_exits(saving):
    project = saving("luma")
    assert ANNOUNCED in stopped_in_mid_submit(project, "luma", signal.SIGHUP).ends(130).text
    (saver,) = running(project)
    visible = [Path(f"/proc/{saver.pid}/cmdline"), *filter(Path.is_file, project.data.rglob("*"))]
    assert not [path for path in visible if project.provider.api_key.encode() in path.read_bytes()]

    assert finished_by_the_saver(project) == {"a": "succeeded"}
    saved = [path.read_bytes() for path in (project.data / "results").rglob("*") if path.is_file()]
    assert project.provider.result_of().data in saved
    assert len(project.provider.received("submit")) == 1


def test_a_saver_sends_no_waiting_row_and_no_next_step_and_the_command_then_pays_for_those_alone(saving):
    project = saving("luma", settings="max_in_flight = 1")
    with (project.path / "payonce.toml").open("a") as config:
        config.write(CHAIN)
    (project.path / "rows.csv").write_text("prompt\nfox\nowl")
    line = "batch rows.csv --preset both --yes"
    command = project.start(line)
    eventually(lambda: project.provider.ledger and len(project.statuses()) == 4)
    command.send_signal(signal.SIGINT)
    assert ANNOUNCED in command.ends(130).text

    assert list(finished_by_the_saver(project).values()).count("succeeded") == 1
    assert len(project.provider.received("submit")) == 1
    assert ANNOUNCED not in project.run(line).text
    assert len(project.provider.ledger) == 4


def test_a_saver_does_not_resend_a_submit_whose_reply_was_lost(saving):
    project = saving("sume")
    stopped_once_paid(project, SUBMIT("sume", "answered"), 1)
    project.provider.inject("submit", Drop(), times=None)
    command = project.start(SUBMIT("sume", "lost"))
    eventually(lambda: len(project.provider.ledger) == 2)
    command.terminate()
    command.ends(130)
    project.provider.clear_faults()
    sent, polls = len(project.provider.received("submit")), len(project.provider.received("poll"))
    eventually(lambda: len(project.provider.received("poll")) > polls + 3)  # The resend is due by now.

    assert finished_by_the_saver(project) == {"answered": "succeeded", "lost": "submitting"}
    assert len(project.provider.received("submit")) == sent


def test_a_saver_is_shared_only_if_it_can_read_every_job_and_a_command_shows_and_stops_them(saving):
    project = saving("luma", "fal")
    stopped_once_paid(project, SUBMIT("luma", "a"), 1, without="FAL_API_KEY")
    assert ANNOUNCED in stopped_once_paid(project, SUBMIT("luma", "b"), 2).text
    assert [saver.providers for saver in running(project)] == [["luma"]]
    stopped_once_paid(project, SUBMIT("fal", "c"), 3)
    shown = project.run("saver --json").json["savers"]
    assert sorted(saver["providers"] for saver in shown) == [["fal", "luma"], ["luma"]]

    assert project.run("saver --stop").text.count("Stopped process") == 2
    assert "No background saver" in project.run("saver").text
    assert set(project.statuses().values()) == {"running"}


def test_serve_needs_no_saver_until_it_stops_and_that_one_follows_the_config(saving):
    project = saving("luma", "fal")
    server, _ = project.serve()
    project.run(SUBMIT("luma", "a"))
    eventually(lambda: project.statuses() == {"a": "running"})
    project.run(f"watch {job_id('admin', 'a')} --timeout 1", 5)
    assert not running(project)
    server.terminate()
    assert ANNOUNCED in server.ends().text

    config = project.path / "payonce.toml"
    moved = project.simulators["fal"].base_url
    config.write_text(config.read_text().replace(project.simulators["luma"].base_url, moved))
    eventually(lambda: project.simulators["fal"].requests)


@pytest.mark.parametrize(("timeout", "code"), [(1, 1), (None, -signal.SIGTERM)])
def test_a_script_whose_wait_times_out_or_is_ended_by_a_signal_loses_nothing(saving, timeout, code):
    project = saving("luma")
    script = project.command([sys.executable, "-c", SCRIPT.format(timeout)], project.environment)
    eventually(lambda: project.provider.ledger)
    if timeout is None:
        script.terminate()
    assert ANNOUNCED in script.ends(code).text
    assert finished_by_the_saver(project) == {"a": "succeeded"}
    assert len(project.provider.ledger) == 1


def test_a_saver_that_cannot_start_is_not_announced_as_running(saving):
    project = saving("luma")
    command = project.start(SUBMIT("luma", "a"))
    eventually(lambda: project.statuses() == {"a": "running"})
    (project.path / "payonce.toml").write_text("[half")
    command.terminate()
    assert "The background saver could not start" in command.ends(130).text
    assert "payonce.toml has 1 mistake" in (project.data / savers.LOG).read_text()


def test_a_migration_waits_for_a_savers_jobs_and_leaves_no_saver_behind(saving, tmp_path_factory):
    project = saving("luma")
    stopped_once_paid(project, SUBMIT("luma", "a"), 1)
    config, elsewhere = read_config(project.path / "payonce.toml"), tmp_path_factory.mktemp("elsewhere")
    with (
        Host.open(Folder(project.data), config, print) as host,
        Host.open(Folder(elsewhere, create=True), config, print) as other,
    ):
        to = migration.Destination(
            "https://api.example", other.home.table, other.home.inbox, other.home.results
        )
        with pytest.raises(Rejected, match="A background saver is finishing"):
            migration.migrate(host.home, host.services, to, print)
        assert running(project)

        project.provider.finish()
        eventually(lambda: project.statuses() == {"a": "succeeded"})
        (carried,) = migration.migrate(host.home, host.services, to, print)["carried"]
        assert (carried.status, running(project)) == ("succeeded", [])


def test_a_saver_reads_with_the_vendors_own_variable(saving):
    project = saving("fal")
    project.environment["FAL_KEY"] = project.environment.pop("FAL_API_KEY")
    assert ANNOUNCED in stopped_once_paid(project, SUBMIT("fal", "a"), 1).text
    assert ["fal" in saver.providers for saver in running(project)] == [True]
    assert finished_by_the_saver(project) == {"a": "succeeded"}
