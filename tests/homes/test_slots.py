"""A provider's slots, when the command that held one has been killed."""

import signal

from tests.harness import eventually
from tests.homes.submits import SUBMIT, stopped_in_mid_submit


def test_only_its_own_command_or_serve_sends_a_job_and_another_command_gets_its_slot(new_project):
    project = new_project("sume", settings="max_in_flight = 1", seconds=3600)
    (project.path / "rows.csv").write_text("prompt\nfirst\nsecond\nthird")
    batch = project.start("batch rows.csv --preset sume --yes")
    eventually(lambda: sorted(project.statuses().values()) == ["queued", "queued", "running"])
    batch.kill()
    project.provider.duration_seconds = 0
    project.provider.finish()

    queued = project.run("list --status queued --json").json["jobs"][0]["id"]
    assert "sends nothing paid" in project.run(f"watch {queued}", 5).text
    project.run(SUBMIT("sume", "mine"))
    assert [charge.body["prompt"] for charge in project.provider.ledger] == ["first", "mine"]
    assert sorted(project.statuses().values()) == ["queued", "queued", "succeeded", "succeeded"]

    project.serve()
    eventually(lambda: set(project.statuses().values()) == {"succeeded"})
    assert len(project.provider.ledger) == 4


def test_a_slot_held_by_a_dead_commands_unsent_job_goes_to_a_live_one(new_project):
    project = new_project("luma", settings="max_in_flight = 1")
    doomed = project.start("submit --preset luma -p 'prompt=[busy]' --key dead")
    eventually(lambda: project.provider.received("submit") and project.statuses() == {"dead": "queued"})
    doomed.kill()

    project.run(SUBMIT("luma", "live"))
    assert project.statuses() == {"dead": "queued", "live": "succeeded"}


def test_a_slot_held_by_a_dead_commands_unanswered_submit_goes_to_a_live_one(new_project):
    project = new_project("sume", settings="max_in_flight = 1")
    stopped_in_mid_submit(project, "sume", signal.SIGKILL, key="dead")

    project.run(SUBMIT("sume", "live"))
    assert project.statuses() == {"dead": "submitting", "live": "succeeded"}
    assert len(project.provider.received("submit")) == 2

    project.run(SUBMIT("sume", "dead"))
    assert [charge.body["prompt"] for charge in project.provider.ledger] == ["dead", "live"]
