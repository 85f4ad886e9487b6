"""Commands that share a data folder."""

from payonce.core.job import job_id
from tests.harness import eventually
from tests.homes.submits import SUBMIT


def test_a_command_leaves_alone_a_job_whose_key_it_lacks(project):
    it = project("sume", "luma")
    it.simulators["luma"].duration_seconds = 3600
    it.run(SUBMIT("luma", "theirs") + " --timeout 2", 5)
    it.simulators["luma"].finish()
    asked = len(it.simulators["luma"].requests)

    it.run(SUBMIT("sume", "mine"), without="LUMA_API_KEY")
    assert "LUMA_API_KEY" in it.run(f"watch {job_id('admin', 'theirs')}", 5, without="LUMA_API_KEY").text
    assert len(it.simulators["luma"].requests) == asked


def test_two_commands_share_a_sheet_and_either_finishes_it_alone(project):
    it = project("sume", seconds=3600)
    (it.path / "rows.csv").write_text("prompt\n" + "\n".join(f"row {number}" for number in range(12)))
    first, second = (it.start("batch rows.csv --preset sume --yes") for _ in range(2))
    eventually(lambda: list(it.statuses().values()) == ["running"] * 12)
    first.kill()
    it.provider.finish()

    assert "12 succeeded" in second.ends().text
    assert len(it.provider.ledger) == 12


def test_beside_serve_a_command_need_not_stay_and_one_that_waits_outlives_it(project):
    it = project("luma", seconds=3600)
    server, _ = it.serve()
    assert it.run(SUBMIT("luma", "a")).json["terminal"] is False
    waiting = it.start(SUBMIT("luma", "b") + " --download out")
    eventually(lambda: it.statuses() == {"a": "running", "b": "running"})
    server.terminate()
    assert "Still at luma: 2." in server.ends().text
    it.provider.finish()

    waiting.ends()
    assert len(list((it.path / "out").glob("*/*"))) == 1
    assert len(it.provider.ledger) == 2
