"""A saved file that somebody has deleted. Charges are counted in the provider's ledger."""

import pytest

from payonce_client import Client, PayonceError
from payonce_tools.simulator import Canned
from tests.samples.chain_presets import ALL_THREE, THREE_STEPS, config_text, shot, step_ids
from tests.stack.driver import on_both_homes
from tests.world import World

IMAGE = {"preset": "image", "params": {"prompt": "a fox"}}


def delete_file(world, job):
    results = world.services.home.results
    results.delete(results.versions(job["files"][0]["key"]))


def is_stored(world, job):
    return world.services.home.results.head(job["files"][0]["key"]) is not None


@pytest.mark.parametrize("provider", ["sume", "openai"], ids=["a link", "a stored reply"])
def test_a_resume_fetches_it_again(provider):
    world = World(f"[providers.{provider}]")
    path = (
        "/v1/jobs/" + world.post_job("key", {"provider": provider, "input": {"prompt": "a fox"}}).json["id"]
    )
    world.clock.run_for(600)
    job = world.request("GET", path).json
    delete_file(world, job)

    asked = world.request("POST", f"{path}/resume").json
    assert (asked["status"], asked["error"]["code"]) == ("succeeded", "result_restoring")
    world.clock.run_for(120)
    assert (world.request("GET", path).json["error"], is_stored(world, job)) == (None, True)
    assert (len(world.provider.ledger), world.functions.bugs) == (1, [])


@pytest.mark.parametrize(
    ("route", "reply"),
    [
        ("poll", Canned(404)),
        ("poll", Canned(503)),
        ("download", Canned(403)),
        ("download", Canned(200, b"another file")),
    ],
)
def test_one_that_cannot_be_had_is_reported_lost_and_cannot_be_retried(route, reply):
    world = World(THREE_STEPS)
    job = world.run("key", IMAGE)
    delete_file(world, job)
    world.provider.inject(route, reply, times=None)

    assert world.request("GET", f"/v1/jobs/{job['id']}/files/{job['files'][0]['name']}").status == 409
    world.clock.run_for(600)
    assert (world.get(job)["error"]["code"], is_stored(world, job)) == ("result_lost", False)
    assert (world.act(job, "retry").status, world.run("key", IMAGE)["id"]) == (409, job["id"])
    assert world.paid_for == ["painter"]


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_chain_that_reuses_it_waits_for_it_or_stops_unpaid(is_lost):
    world = World(THREE_STEPS)
    lineage = {"still": "a", "clip": "a", "final": "a"}
    still = world.get(step_ids(world.run("first", shot(lineage=lineage)))[0])
    delete_file(world, still)
    if is_lost:
        world.provider.inject("poll", Canned(404))

    chain = world.run("second", shot(motion="zoom", lineage=lineage))
    if is_lost:
        assert (chain["status"], world.paid_for) == ("failed", ALL_THREE)
        assert f"a result of {still['id']}, is gone" in chain["error"]["message"]
        world.act(still, "resume")
        world.act(chain, "retry", attempt=chain["attempt"])
        chain = world.at_rest(chain)
    assert (chain["status"], world.paid_for.count("painter")) == ("succeeded", 1)


def test_a_chain_whose_last_step_was_erased_says_so():
    world = World(THREE_STEPS)
    chain = world.run("key", shot())
    world.erase(step_ids(chain)[-1])
    assert (world.get(chain)["files"], world.get(chain)["error"]["code"]) == ([], "result_erased")


@on_both_homes
def test_the_client_has_it_fetched_again_or_says_that_it_is_lost(deploy):
    stack = deploy(config_text())
    job = stack.until(stack.submit(IMAGE), "succeeded")
    client = Client(stack.api_url, stack.api_key)
    data = client.read(job["id"])

    delete_file(stack, job)
    assert client.read(job["id"]) == data
    delete_file(stack, job)
    stack.provider.inject("poll", Canned(404), times=None)
    with pytest.raises(PayonceError, match="could not be fetched again"):
        client.read(job["id"])
    assert len(stack.provider.ledger) == 1
