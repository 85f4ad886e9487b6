"""Chains whose steps have policies, or are in doubt."""

from payonce_tools.simulator import Canned, Drop
from tests.samples.chain_presets import step_ids
from tests.world.night import FALLBACK, RESUBMIT, Night, config_text

PAIR = """
[presets.pair]
params.prompt = { type = "string" }
steps = [
    { name = "one", preset = "other", params = { prompt = "{{prompt}}" } },
    { name = "two", preset = "thumb", params = { prompt = "{{prompt}}" } },
]
"""
BOTH = {"preset": "pair", "params": {"prompt": "a fox"}}


def test_a_steps_fallback_is_as_it_was_when_its_chain_was_made():
    night = Night(FALLBACK, more=PAIR)
    night.first.inject("submit", Canned(402))
    chain = night.start("one", BOTH)
    night.until(lambda: night.other.ledger)

    night.reconfigure(config_text(FALLBACK, more=PAIR).replace('model = "m"', 'model = "dear"'))

    assert night.at_rest(chain)["status"] == "succeeded"
    assert [it.body["model"] for it in night.other.ledger] == ["m", "m"]


def test_a_step_is_resubmitted_and_its_chain_needs_nobody():
    night = Night(RESUBMIT, settings="max_in_flight = 1", more=PAIR)
    night.first.inject("submit", Drop())

    chain = night.run("one", BOTH)

    assert ([it["status"] for it in chain["timeline"]], night.charges) == (["running", "succeeded"], (2, 1))


def test_a_chain_in_doubt_shows_what_its_step_was_sent_as_and_any_id_that_was_reported():
    night = Night('endpoint = "acme/painter"', first="fal", more=PAIR)
    night.other.inject("submit", Canned(400))
    night.first.inject("submit", Drop())
    night.first.inject("poll", Canned(404), times=None)
    night.act(chain := night.run("one", BOTH), "retry")
    night.clock.run_for(600)

    step = night.get(step_ids(night.get(chain))[1])
    (listed,) = night.request("GET", "/v1/jobs?preset=pair").json["jobs"]
    for shown in (night.get(chain), listed):
        reported = [(it["attempt"], it["provider_job_id"]) for it in shown["reported_ids"]]
        assert reported == [(shown["attempt"], night.first.ledger[0].provider_job_id)]
        assert (shown["status"], shown["submission"]) == ("unconfirmed", step["submission"])
