"""Save is the workflow's last state, and announces a job that is owed nothing else."""

import json

import pytest

from payonce.core.rules.status import new_watch
from tests.world import World

REQUEST = {"provider": "sume", "input": {"model": "m", "prompt": "a fox"}}
CONFIG = "[providers.sume]\nwebhooks = false\n"


def publishers(world, fault=lambda call: None):
    found = []

    def hook(call):
        if call.operation != "put_events":
            return None
        found.append(call.function)
        return fault(call)

    world.outside.hook = hook
    return found


def test_besides_its_polls_a_job_takes_three_transitions_and_no_chore():
    world = World(CONFIG)
    world.clock.run_for(61)  # A deployment's first sweep has one chore, to apply its retention.
    world.meter.invocations.clear()
    announced = publishers(world)
    world.post_job("k", REQUEST)
    world.clock.run_for(600)

    (job,) = world.jobs()
    assert (job.status, job.notices, announced) == ("succeeded", (), ["save"])
    assert world.meter.transitions == 3 + 3 * job.attempt.polls
    assert world.meter.invocations["reconcile"] == 0


@pytest.mark.parametrize(
    ("config", "more"),
    [("", {"callback_url": "https://app.example.com/hook"}), ("[caps.deployment]\njobs_per_month = 9", {})],
    ids=["a callback", "a monthly cap"],
)
def test_a_job_that_is_owed_more_is_announced_by_a_chore_at_once(config, more):
    world = World(CONFIG + config)
    announced = publishers(world)
    world.post_job("k", REQUEST | more)
    while world.jobs()[0].status != "succeeded":
        world.clock.run_for(1)
    world.clock.run_for(1)
    assert announced == ["reconcile"]


@pytest.mark.parametrize("fault", ["refuse", "crash_before"])
def test_an_event_that_save_could_not_publish_is_published_by_a_chore(fault):
    world = World(CONFIG)
    announced = publishers(world, lambda call: fault if call.function == "save" else None)
    world.post_job("k", REQUEST)
    world.clock.run_for(600)
    assert (announced, world.jobs()[0].notices) == (["save", "reconcile"], ())


@pytest.mark.parametrize("seconds_more", [5, 900])
def test_a_caller_gets_the_real_outcome_of_a_job_that_is_taken_up_again_during_its_save(seconds_more):
    """The longer wait outlasts Save's retries."""
    world = World(CONFIG)

    def back_to_watching(job, now):
        return new_watch(job.with_result(links=None), now + seconds_more)

    def hook(call):
        if call.operation == "download":
            world.outside.hook = None
            world.services.jobs.change(world.jobs()[0], back_to_watching)

    world.outside.hook = hook
    state = json.dumps({"idempotency_key": "k", **REQUEST})
    world.states.start_execution(stateMachineArn="", name="mine", input=state)
    world.clock.run_for(3600)

    output = world.states.executions["mine"].output
    assert (output["status"], len(output["files"]), len(world.provider.ledger)) == ("succeeded", 1, 1)
