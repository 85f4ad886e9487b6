"""Pauses, with no setting, on the model of AWS. What was sent and paid is counted at the provider."""

import pytest

from bench import outage
from payonce.providers.description import builtin_names
from payonce_tools.simulator import Canned
from tests.samples import chain_presets
from tests.samples.chain_presets import THREE_STEPS
from tests.world import World
from tests.world.night import FALLBACK, THUMB, Night

DOWN = Canned(503, {"error": {"message": "Back soon."}})
NO_FUNDS = Canned(402, {"error": {"message": "Top up."}})
APP = "[caps.end_user]\njobs_per_day = 100\n[caps.deployment]\njobs_per_day = 1000"


def start(night, count, prefix="row", **more):
    jobs = []
    for number in range(count):
        request = {"preset": "thumb", "params": {"prompt": f"{prefix} {number}"}, **more}
        jobs.append(night.start(f"{prefix}{number}", request))
        night.clock.run_for(0.5)
    return jobs


def failing(fault, jobs=20, route="submit", **options):
    night = Night(**options)
    night.first.inject(route, fault, times=None)
    return night, start(night, jobs)


def prompts_sent(night):
    return [request.json["prompt"] for request in night.first.received("submit")]


def recover(night):
    night.first.clear_faults()
    night.until(lambda: not any(job.active for job in night.jobs()))


def credential(night, path, **body):
    made = night.request("POST", path, body).json
    return made.get("token") or made["key"]


@pytest.mark.parametrize("settings", ["", "max_in_flight = 12"])
def test_an_outage_leaves_a_few_jobs_for_a_person_and_the_rest_go_on_after_it(settings):
    night, jobs = failing(DOWN, settings=settings)
    night.clock.run_for(30)
    assert len(prompts_sent(night)) == 3
    assert "One job will try it again at 2026-01-05 00:01 UTC" in night.line()["waiting_reason"]
    blocker = night.get(jobs[-1])["blocker"]
    assert (blocker["cause"], blocker["needs_person"]) == ("doubt", False)
    assert "Back soon." in blocker["provider_said"]

    night.clock.run_for(1000)
    assert (len(prompts_sent(night)), night.metrics["ProviderPaused"]) == (6, 4)
    recover(night)

    left = sum(job.needs_attention for job in night.jobs())
    assert (left, night.charges, night.line()["paused"]) == (6, (14, 0), None)


@pytest.mark.parametrize("settings", ["", "max_in_flight = 2"])
@pytest.mark.parametrize(
    ("status", "cause", "fix"), [(402, "funds", "Add funds"), (401, "key", "secrets set luma")]
)
def test_a_refusal_of_the_account_fails_no_job_and_each_trial_is_another(settings, status, cause, fix):
    night, jobs = failing(Canned(status, {"error": {"message": "No."}}), settings=settings)
    blocker = night.get(jobs[-1])["blocker"]
    assert (blocker["cause"], blocker["provider_said"], blocker["needs_person"]) == (cause, "No.", True)
    assert fix in blocker["message"]

    night.clock.run_for(900)
    assert prompts_sent(night) == [f"row {number}" for number in range(5)]
    recover(night)

    assert ({job.status for job in night.jobs()}, night.charges) == ({"succeeded"}, (20, 0))


def test_continue_fails_nothing_while_the_funds_are_still_lacking_and_works_at_once_after():
    night, _ = failing(NO_FUNDS)

    night.request("POST", "/v1/providers/luma/continue")
    night.clock.run_for(5)
    assert ({job.status for job in night.jobs()}, night.line()["queued"]) == ({"queued"}, 20)

    night.first.clear_faults()
    night.request("POST", "/v1/providers/luma/continue")
    night.clock.run_for(5)
    assert night.charges == (20, 0)


@pytest.mark.parametrize("name", [*builtin_names(), "own"])
@pytest.mark.parametrize("fault", [DOWN, NO_FUNDS])
def test_every_provider_pauses(name, fault):
    description = """
        base_url = "https://own.example"
        submit = { path = "/jobs", id = "id" }
        poll = { path = "/{id}", state = "state", running = ["busy"], succeeded = ["done"], output = "o" }
    """
    table = {"own": description, "vertex": 'settings.project = "my-project"'}.get(name, "")
    world = World(f"[providers.{name}]\n{table}")
    endpoints = world.config.provider(name).description.endpoints
    world.provider.inject("submit", fault, times=None)

    for number in range(6):
        request = {"provider": name, "input": {"model": "m", "prompt": str(number), "voice_id": "v"}}
        endpoint = {"endpoint": getattr(endpoints[0], "example", endpoints[0])} if endpoints else {}
        world.start(str(number), request | endpoint)
        world.clock.run_for(0.5)

    assert sum(job.attempt.waiting for job in world.jobs()) == (3 if fault is DOWN else 6)
    assert len({request.body for request in world.provider.received("submit")}) == (3 if fault is DOWN else 1)


def test_a_job_is_sent_under_a_new_key_after_no_funds_since_the_refusal_may_be_replayed():
    night, _ = failing(NO_FUNDS, jobs=1, first="sume")
    recover(night)

    keys = [request.headers["idempotency-key"] for request in night.first.received("submit")]
    assert (len(keys), len(set(keys)), night.charges) == (2, 2, (1, 0))


def test_doubts_between_accepted_jobs_pause_nothing():
    night = Night(settings="pause_after_unknown = 2")
    for number in range(6):
        night.first.inject("submit", DOWN, times=number % 2)
        night.run(str(number), THUMB)

    assert (night.charges, night.line()["paused"]) == ((3, 0), None)


def test_one_end_users_doubts_count_once():
    night = Night("public = true", more=APP)
    night.first.inject("submit", DOWN, times=None)

    start(night, 10, visitor="mallory")
    start(night, 1, "second", visitor="bob")
    assert night.line()["paused"] is None

    start(night, 1, "third", visitor="carol")
    start(night, 3, "more", visitor="mallory")
    start(night, 1, "fresh", visitor="dave")
    night.clock.run_for(130)
    assert prompts_sent(night)[-2:] == ["third 0", "fresh 0"]


@pytest.mark.parametrize("settings", ["", "max_in_flight = 1"])
def test_an_end_users_job_that_waits_too_long_fails_unpaid_and_others_wait_on(settings):
    night, (own,) = failing(NO_FUNDS, 1, settings=f"busy_limit_seconds = 600\n{settings}", more=APP)
    (theirs,) = start(night, 1, "app", visitor="alice")
    night.clock.run_for(500)
    assert not night.get(theirs)["terminal"]

    night.clock.run_for(200)
    recover(night)

    ended = night.get(theirs)
    assert (ended["status"], ended["error"]["code"], ended["cost_usd"]) == ("failed", "provider_busy", "0.00")
    assert (night.get(own)["status"], night.charges) == ("succeeded", (1, 0))


def test_the_providers_words_reach_neither_an_end_user_nor_another_owner():
    night, _ = failing(NO_FUNDS, 1, policy="public = true", more=APP)
    token, key = credential(night, "/v1/tokens", visitor="alice"), credential(night, "/v1/keys", owner="acme")
    jobs = [night.start("one", THUMB, caller) for caller in (token, key)]
    night.clock.run_for(1)

    for_user, for_server = night.get(jobs[0], token), night.get(jobs[1], key)

    assert (for_user["waiting_for"], for_user["blocker"]) == ("provider", None)
    assert for_server["blocker"]["provider_said"] == "insufficient_funds"
    assert "Top up" not in str([for_user, for_server])
    assert night.get(jobs[0])["blocker"]["provider_said"] == "Top up."


def test_erasing_a_job_erases_what_the_provider_said_of_it():
    night, (job,) = failing(NO_FUNDS, 1)

    night.act(job, "cancel")
    night.erase(job)

    assert night.line()["paused"] == "insufficient_funds: Erased."


QUOTAS = {
    "gemini": {
        "error": {"status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded, limit: 0, model: spent"}
    },
    "seedance": {"error": {"code": "SetLimitExceeded", "message": "The set limit for spent is reached."}},
    "openai": {"error": {"code": "rate_limit_exceeded", "message": "spent per min: Limit 0, Requested 1."}},
}


@pytest.mark.parametrize("settings", ["", "max_in_flight = 1"])
@pytest.mark.parametrize("name", QUOTAS)
def test_a_models_quota_pauses_that_model_alone(name, settings):
    world = World(f"[providers.{name}]\n{settings}")
    world.provider.inject("submit", Canned(429, QUOTAS[name]))

    jobs = []
    for number, model in enumerate(["spent", "spent", "spent", "other"]):
        jobs.append(world.start(str(number), {"provider": name, "input": {"model": model, "prompt": "a"}}))
        world.clock.run_for(1)

    blocker = world.get(jobs[2])["blocker"]
    assert (world.paid_for, len(world.provider.received("submit"))) == (["other"], 2)
    assert (blocker["cause"], blocker["provider_said"]) == ("quota", QUOTAS[name]["error"]["message"])
    assert f"spent at {name} is paused" in blocker["message"]
    assert [world.at_rest(job)["status"] for job in jobs] == ["succeeded"] * 4
    assert len(world.provider.ledger) == 4


def test_a_quota_pauses_one_model_when_a_preset_leaves_the_model_blank():
    world = World("""
        [providers.gemini]
        [presets.any]
        provider = "gemini"
        input = { model = "{{model}}", prompt = "a" }
        params.model = { type = "string", choices = ["spent", "other"] }
    """)
    world.provider.inject("submit", Canned(429, QUOTAS["gemini"]))

    jobs = []
    for model in ("spent", "other"):
        jobs.append(world.start(model, {"preset": "any", "params": {"model": model}}))
        world.clock.run_for(1)

    assert world.paid_for == ["other"]
    assert "spent at gemini is paused" in world.get(jobs[0])["blocker"]["message"]


def test_a_busy_provider_is_not_paused_and_its_words_are_shown():
    night, (job,) = failing(Canned(429, {"error": {"message": "Slow down."}}), 1)

    blocker = night.get(job)["blocker"]

    assert (blocker["cause"], blocker["provider_said"], blocker["needs_person"]) == (
        "busy",
        "Slow down.",
        False,
    )
    assert night.line()["paused"] is None


def test_a_chain_shows_what_holds_its_step():
    world = World(THREE_STEPS)
    world.provider.inject("submit", NO_FUNDS)
    chain = world.start("one", chain_presets.shot())
    world.clock.run_for(5)

    assert world.get(chain)["blocker"]["needs_person"]
    assert (world.at_rest(chain)["status"], world.paid_for) == ("succeeded", chain_presets.ALL_THREE)


def test_reads_that_all_fail_stop_the_rest_from_being_bought_until_one_works():
    night, jobs = failing(Canned(400, {"error": {"message": "Two credentials."}}), 40, route="poll")
    assert not night.get(jobs[-1])["blocker"]["needs_person"]
    night.clock.run_for(600)
    blocker = night.get(jobs[-1])["blocker"]
    assert (night.charges[0] < 10, blocker["cause"], blocker["needs_person"]) == (True, "reads", True)
    assert "Two credentials." in blocker["provider_said"]

    night.first.clear_faults()
    night.clock.run_for(200)

    assert night.charges == (40, 0)


def test_one_early_read_serves_a_healthy_batch():
    night = Night()

    done = [night.at_rest(job) for job in start(night, 5, tags={"batch": "sheet.csv"})]

    assert {job["status"] for job in done} == {"succeeded"}
    assert len(night.first.received("poll")) == sum(job["polls"] for job in done) + 1


def test_early_reads_go_on_while_they_find_results_and_take_the_place_of_polls():
    night = Night()
    night.first.duration_seconds = 0

    jobs = start(night, 5, tags={"batch": "sheet.csv"})

    done = [night.at_rest(job) for job in jobs]
    assert [(job["status"], job["polls"]) for job in done] == [("succeeded", 0)] * 5
    assert len(night.first.received("poll")) == 5


def test_jobs_with_a_fallback_leave_at_once_and_one_still_tries_the_provider_again():
    night, _ = failing(NO_FUNDS, 5, policy=FALLBACK)
    assert (len(prompts_sent(night)), night.charges) == (1, (0, 5))

    night.first.clear_faults()
    night.clock.run_for(60)
    start(night, 3, "later")

    assert night.charges == (3, 5)


def test_a_job_that_is_about_to_fall_back_needs_nobody():
    night, (job,) = failing(Canned(401), 1, policy=FALLBACK)

    assert not night.get(job)["blocker"]["needs_person"]
    assert (night.at_rest(job)["status"], night.charges) == ("succeeded", (0, 1))


def test_a_provider_that_turns_down_every_job_is_not_shown_as_taking_them():
    night, _ = failing(Canned(403, {"error": {"message": "Not in your region."}}), 4)
    assert (night.line()["paused"], "Not in your region." in night.line()["refusing"]) == (None, True)

    night.first.clear_faults()
    start(night, 1, "later")

    assert "refusing" not in night.line()


def test_healthy_jobs_write_nothing_about_pauses():
    night = Night()

    night.run("one", THUMB)

    assert not [key for key in night.dynamodb.items if key[1] == "troubles"]


def test_jobs_that_are_sent_side_by_side_on_aws_stop_at_the_first_answers():
    assert outage.touched(outage.OUTAGES["Answers 503 in 0.2 s"], per_second=50) <= 20
