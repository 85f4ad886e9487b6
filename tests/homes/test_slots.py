"""A provider's slots, when the command that held one has been killed."""

import signal

from tests.harness import eventually
from tests.homes.submits import SUBMIT, stopped_in_mid_submit


def test_only_its_own_command_or_serve_sends_a_job_and_another_command_gets_its_slot(project):
    it = project("sume", settings="max_in_flight = 1", seconds=3600)
    (it.path / "rows.csv").write_text("prompt\nfirst\nsecond\nthird")
    batch = it.start("batch rows.csv --preset sume --yes")
    eventually(lambda: sorted(it.statuses().values()) == ["queued", "queued", "running"])
    batch.kill()
    it.provider.duration_seconds = 0
    it.provider.finish()

    queued = it.run("list --status queued --json").json["jobs"][0]["id"]
    assert "sends nothing paid" in it.run(f"watch {queued}", 5).text
    it.run(SUBMIT("sume", "mine"))
    assert [charge.body["prompt"] for charge in it.provider.ledger] == ["first", "mine"]
    assert sorted(it.statuses().values()) == ["queued", "queued", "succeeded", "succeeded"]

    it.serve()
    eventually(lambda: set(it.statuses().values()) == {"succeeded"})
    assert len(it.provider.ledger) == 4


def test_a_slot_held_by_a_dead_commands_unsent_job_goes_to_a_live_one(project):
    it = project("luma", settings="max_in_flight = 1")
    doomed = it.start("submit --preset luma -p 'prompt=[busy]' --key dead")
    eventually(lambda: it.provider.received("submit") and it.statuses() == {"dead": "queued"})
    doomed.kill()

    it.run(SUBMIT("luma", "live"))
    assert it.statuses() == {"dead": "queued", "live": "succeeded"}


def test_a_slot_held_by_a_dead_commands_unanswered_submit_goes_to_a_live_one(project):
    it = project("sume", settings="max_in_flight = 1")
    stopped_in_mid_submit(it, "sume", signal.SIGKILL, key="dead")

    it.run(SUBMIT("sume", "live"))
    assert it.statuses() == {"dead": "submitting", "live": "succeeded"}
    assert len(it.provider.received("submit")) == 2

    it.run(SUBMIT("sume", "dead"))
    assert [charge.body["prompt"] for charge in it.provider.ledger] == ["dead", "live"]
