"""Commands that share a data folder."""

from payonce.core.job import job_id
from tests.harness import eventually
from tests.homes.submits import SUBMIT


def test_a_command_leaves_alone_a_job_whose_key_it_lacks(new_project):
    project = new_project("sume", "luma")
    project.simulators["luma"].duration_seconds = 3600
    project.run(SUBMIT("luma", "theirs") + " --timeout 2", 5)
    project.simulators["luma"].finish()
    asked = len(project.simulators["luma"].requests)

    project.run(SUBMIT("sume", "mine"), without="LUMA_API_KEY")
    assert "LUMA_API_KEY" in project.run(f"watch {job_id('admin', 'theirs')}", 5, without="LUMA_API_KEY").text
    assert len(project.simulators["luma"].requests) == asked


def test_two_commands_share_a_sheet_and_either_finishes_it_alone(new_project):
    project = new_project("sume", seconds=3600)
    (project.path / "rows.csv").write_text("prompt\n" + "\n".join(f"row {number}" for number in range(12)))
    first, second = (project.start("batch rows.csv --preset sume --yes") for _ in range(2))
    eventually(lambda: list(project.statuses().values()) == ["running"] * 12)
    first.kill()
    project.provider.finish()

    assert "12 succeeded" in second.ends().text
    assert len(project.provider.ledger) == 12


def test_beside_serve_a_command_need_not_stay_and_one_that_waits_outlives_it(new_project):
    project = new_project("luma", seconds=3600)
    server, _ = project.serve()
    assert project.run(SUBMIT("luma", "a")).json["terminal"] is False
    waiting = project.start(SUBMIT("luma", "b") + " --download out")
    eventually(lambda: project.statuses() == {"a": "running", "b": "running"})
    server.terminate()
    assert "Still at luma: 2." in server.ends().text
    project.provider.finish()

    waiting.ends()
    assert len(list((project.path / "out").glob("*/*"))) == 1
    assert len(project.provider.ledger) == 2
