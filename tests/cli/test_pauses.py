"""What a person, a script or an agent is told while a provider is paused."""

import json
from pathlib import Path

import pytest

from payonce_client import Client, ProviderPaused
from payonce_tools.agents.tools import shown
from payonce_tools.host.runner import active_job_ids
from payonce_tools.simulator import Canned
from tests.harness import eventually
from tests.samples.sheets import STUDIO
from tests.stack.command_line import run, said
from tests.stack.driver import VIDEO, on_both_homes

NO_FUNDS = Canned(402, {"error": {"code": "insufficient_funds", "message": "Top up."}})
SUBMIT = "submit --preset clip -p prompt=kite --key one --wait"


def is_being_sent(job):
    return job.status in ("queued", "submitting") and not job.attempt.waiting


def write_sheet(rows):
    Path("shots.csv").write_text("prompt\n" + "".join(f"shot {number}\n" for number in range(rows)))


@pytest.mark.parametrize(("route", "status"), [("submit", 503), ("submit", 402), ("poll", 400)])
def test_a_provider_that_is_already_failing_is_sent_at_most_20_rows_of_200(deploy, route, status):
    stack = deploy(STUDIO.replace("sume", "luma").replace('endpoint = "video-router/generate"', ""), speed=1)
    stack.provider.inject(route, Canned(status), times=None)
    write_sheet(200)

    def jobs():
        return stack.services.jobs.get_many(list(active_job_ids(stack.host)))

    run("batch shots.csv --preset clip --yes", stack)
    eventually(
        lambda: sum(job.attempt.waiting for job in jobs()) >= 180 and not any(map(is_being_sent, jobs()))
    )

    assert 1 <= len({request.body for request in stack.provider.received("submit")}) <= 20


@on_both_homes
def test_submit_exits_4_for_funds_and_the_job_goes_on_after_continue(deploy):
    stack = deploy(STUDIO)
    stack.provider.inject("submit", NO_FUNDS, times=None)

    words = said(run(SUBMIT, stack, exits=4))
    assert all(part in words for part in ("Add funds there.", "Top up.", "payonce continue sume"))

    stack.provider.clear_faults()
    run("continue sume", stack)
    run(SUBMIT, stack)
    assert len(stack.provider.ledger) == 1


def test_batch_saves_what_is_paid_for_and_then_it_and_wait_exit_4(deploy):
    stack = deploy(STUDIO, speed=20)
    stack.provider.duration_seconds = 40
    write_sheet(1)
    run("batch shots.csv --preset clip --yes", stack)
    eventually(lambda: stack.provider.ledger)
    stack.provider.inject("submit", NO_FUNDS, times=None)
    write_sheet(4)

    done = run("batch shots.csv --preset clip --yes --download out", stack, exits=4)

    assert all(part in said(done) for part in ("1 succeeded", "Add funds there.", "Top up."))
    assert len(list(Path("out").glob("*.mp4"))) == 1
    assert "Top up." in said(run("watch --batch shots.csv", stack, exits=4))


def test_a_command_waits_through_a_pause_for_doubt(deploy):
    stack = deploy(STUDIO.replace("[providers.sume]", "[providers.sume]\npause_after_unknown = 1"), speed=40)
    stack.provider.inject("submit", Canned(500, {"error": {"message": "Back soon."}}), times=None)
    stack.act(stack.until(first := stack.submit(), "submitting"), "cancel")
    stack.until(first, "unconfirmed")
    stack.provider.clear_faults()

    words = said(run(SUBMIT, stack))

    assert all(part in words for part in ("no clear response", "Back soon.", "succeeded"))


def test_a_script_and_an_agent_are_told_what_to_fix(deploy):
    stack = deploy(STUDIO)
    stack.provider.inject("submit", Canned(401, {"error": {"message": "Revoked."}}), times=None)

    with pytest.raises(ProviderPaused, match=r"payonce secrets set sume.*Revoked\.") as raised:
        Client(stack.api_url, stack.api_key).run(key="one", **VIDEO)

    assert (raised.value.job.status, raised.value.job.blocker.cause) == ("queued", "key")
    assert all(part in json.dumps(shown(raised.value.job)) for part in ("Tell the user", "Revoked."))
