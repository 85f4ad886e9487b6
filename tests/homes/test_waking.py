"""On a data folder, a job that ends wakes its wait, and a freed slot is used with no pause."""

import asyncio

import pytest

from payonce_client import AsyncClient, Client, waiting
from payonce_tools.connection.waiting import WaitForMany
from tests.stack.command_line import run

# Every pause here lasts an hour, so a wait that is not woken runs into this limit.
pytestmark = pytest.mark.timeout(90)
REQUEST = {"key": "a", "preset": "fal", "params": {"prompt": "fox"}, "timeout": None}


@pytest.fixture
def here(new_project, monkeypatch):
    def make(**options):
        made = new_project("fal", **options)
        (made.path / "rows.csv").write_text("prompt\n" + "\n".join("abcdef"))
        monkeypatch.chdir(made.path)
        monkeypatch.delenv("PAYONCE_URL", raising=False)
        monkeypatch.setenv("FAL_API_KEY", made.provider.api_key)
        return made

    for loop in (waiting.Wait, WaitForMany):
        monkeypatch.setattr(loop, "pause", 3600)
    return make


@pytest.mark.parametrize(
    "wait",
    [
        lambda: run("submit --preset fal -p prompt=fox"),
        lambda: run("batch rows.csv --preset fal --yes"),
        lambda: (client := Client(), client.run(**REQUEST), client.close()),
        lambda: (client := AsyncClient(), asyncio.run(client.run(**REQUEST)), client.blocking.close()),
    ],
    ids=["submit", "batch", "client", "async client"],
)
def test_a_wait_ends_with_its_job_however_long_its_pause(here, wait):
    project = here()
    wait()
    assert set(project.statuses().values()) == {"succeeded"}


def test_rows_that_end_at_once_pass_their_slots_on_without_waiting_for_a_poll(here):
    project = here(seconds=0, settings="max_in_flight = 2\nfirst_wait_seconds = 600")
    run("batch rows.csv --preset fal --yes")
    assert list(project.statuses().values()) == ["succeeded"] * 6
    assert [len(project.provider.received(route)) for route in ("submit", "poll", "download")] == [6, 6, 6]
