"""What a provider's catalogue rules out is refused before it is paid for, and nothing else is."""

import pytest

from payonce.store import models
from payonce_client import Client, PayonceError
from payonce_tools.agents.budget import AgentBudget
from payonce_tools.agents.tools import Tools
from payonce_tools.simulator import Canned, Drop
from tests.models.shelf import CLIP, FAL, IMAGE, VIDEO, at_fal, plan, refusal, throttle
from tests.stack.command_line import run, run_json
from tests.stack.driver import on_both_homes

MISSPELT = "`duraton` is not a field of this model; did you mean duration?"


@pytest.mark.parametrize("provider", ["fal", "replicate", "openrouter"])
def test_a_misspelt_field_and_a_wrong_choice_are_refused_at_each_vendor(deploy, provider):
    stack = deploy(f"[providers.{provider}]\n")

    def request(**input):
        if provider == "openrouter":
            return {"provider": provider, "input": {"model": VIDEO, "prompt": "a fox", **input}}
        return at_fal(**input) | {"provider": provider}

    assert MISSPELT in refusal(stack, request(duraton=8))
    reply = stack.post_job(request(duration=5))
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_input")
    assert "`duration` must be one of 4, 8." in reply.json()["detail"]
    assert stack.jobs() == []
    stack.until(stack.submit(request(duration=8)), "succeeded")
    assert len(stack.simulators[provider].ledger) == 1


def test_a_field_that_openrouter_has_added_passes(deploy):
    stack = deploy("[providers.openrouter]\n")
    assert refusal(stack, {"provider": "openrouter", "input": {"model": VIDEO, "camera": "pan"}}) is None


@on_both_homes
def test_the_commands_refuse_before_a_job_exists(deploy, tmp_path):
    stack, sheet = deploy(CLIP), tmp_path / "shots.csv"
    sheet.write_text("prompt\na fox\n")
    submit = "submit --preset clip -p prompt=fox --key k"
    for line in (f"{submit} --dry-run", submit, f"batch {sheet} --preset clip --yes", "doctor"):
        assert MISSPELT in " ".join(run(line, stack, exits=1).output.split()), line
    assert (stack.jobs(), stack.simulators["fal"].ledger) == ([], [])


@pytest.mark.emulator
def test_on_aws_creating_a_job_asks_no_catalogue_and_the_job_fails_unpaid(deploy):
    stack = deploy(FAL)
    job = stack.until(stack.submit(at_fal(duraton=8)), "failed")
    assert (job["error"]["code"], stack.simulators["fal"].ledger) == ("invalid_input", [])
    assert MISSPELT in job["error"]["message"]
    assert len(stack.simulators["fal"].received("catalog")) == 1


def test_a_retired_model_is_refused_only_where_it_would_be_paid_for(deploy):
    stack = deploy(FAL)
    job = stack.until(stack.submit(at_fal(), "paid"), "succeeded")
    stack.simulators["fal"].models[VIDEO].retired = True
    stack.skip_ahead(hours=2)
    assert refusal(stack, at_fal(), "new").startswith("fal has retired simulated/video.")
    assert stack.post_job(at_fal(), "new").json()["code"] == "model_retired"
    assert "refusal" not in plan(stack, at_fal(), "paid")
    assert stack.post_job(at_fal(), "paid").json()["id"] == job["id"]
    taken_over = at_fal() | {"provider_job_id": "11111111-1111-4111-8111-111111111111"}
    assert refusal(stack, taken_over) is None


def test_a_chains_later_step_is_checked_before_its_first_is_paid_for(deploy):
    chain = """
    [presets.still]
    provider = "fal"
    endpoint = "simulated/image"
    input = { prompt = "a fox" }
    [presets.film]
    steps = [
      { name = "still", preset = "still" },
      { name = "clip", preset = "clip", params = { prompt = "{{still.output.seed}}" } },
    ]
    """
    stack = deploy(CLIP + chain)
    assert MISSPELT in stack.post_job({"preset": "film"}).json()["detail"]
    assert stack.simulators["fal"].ledger == []


def test_a_retry_is_checked_when_it_is_sent(deploy):
    stack = deploy(FAL)
    job = stack.until(stack.submit(at_fal(prompt="[fail]")), "failed")
    stack.simulators["fal"].models[VIDEO].retired = True
    stack.skip_ahead(hours=2)
    assert stack.act(job, "retry").ok
    assert stack.until(job, "failed")["error"]["code"] == "model_retired"
    assert len(stack.simulators["fal"].ledger) == 1


def test_a_model_is_read_once_for_many_requests(deploy):
    stack = deploy(FAL)
    for size in (1, 2):
        jobs = [{"request": at_fal(prompt=f"fox {number}")} for number in range(20 * size)]
        assert stack.call("POST", "/v1/plans", {"jobs": jobs}).ok
    stack.until(stack.submit(at_fal()), "succeeded")
    fal = stack.simulators["fal"]
    assert (len(fal.received("catalog")), len(fal.received("account"))) == (1, 1)


def test_a_process_reads_a_models_item_for_its_first_job_only(deploy, monkeypatch):
    stack, reads, read = deploy(FAL, speed=1), [], models.read
    assert refusal(stack, at_fal()) is None
    monkeypatch.setattr(models, "read", lambda *given: reads.append(given) or read(*given))
    for job in [stack.submit(at_fal(prompt=f"fox {number}")) for number in range(3)]:
        stack.until(job, "running")
    assert (reads, len(stack.simulators["fal"].ledger)) == ([], 3)


def test_a_kept_schema_does_not_refuse_what_the_vendor_now_takes(deploy):
    stack = deploy(FAL)
    assert "`num_images` must be at most 4." in refusal(stack, at_fal(IMAGE, num_images=6))
    stack.simulators["fal"].models[IMAGE].fields["num_images"]["maximum"] = 8
    stack.until(stack.submit(at_fal(IMAGE, num_images=6)), "succeeded")


def test_while_the_catalogue_is_throttled_only_a_recent_copy_refuses(deploy):
    stack = deploy(FAL, speed=1)
    assert refusal(stack, at_fal()) is None
    throttle(stack.simulators["fal"])
    assert MISSPELT in refusal(stack, at_fal(duraton=8))
    stack.skip_ahead(hours=0.1)
    assert refusal(stack, at_fal(duraton=8)) is None


@pytest.mark.parametrize("fault", [Canned(429), Canned(401), Canned(200), Drop()], ids=repr)
def test_a_catalogue_that_does_not_answer_stops_nothing(deploy, fault):
    stack = deploy(FAL)
    stack.simulators["fal"].inject("catalog", fault, times=None)
    stack.until(stack.submit(at_fal(duraton=8)), "succeeded")


def test_a_catalogue_that_has_just_failed_is_left_alone(deploy):
    stack = deploy(FAL, speed=1)
    throttle(stack.simulators["fal"])
    assert [refusal(stack, at_fal()) for _ in range(3)] == [None] * 3
    assert len(stack.simulators["fal"].received("catalog")) == 1


def test_an_unlisted_model_runs_and_the_checks_can_be_turned_off(deploy):
    stack = deploy(FAL)
    stack.until(stack.submit(at_fal("me/private-app", duraton=8)), "succeeded")
    assert refusal(deploy(FAL + "catalog.checks = false\n"), at_fal(duraton=8)) is None


def test_doctor_tries_every_choice_and_optional_field(deploy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    right = CLIP.replace("duraton", "duration")
    config = (
        right
        + right.replace("clip", "long").replace("default = 8", "default = 8, choices = [8, 12]")
        + CLIP.replace("clip", "optional").replace("default = 8", "optional = true")
        + right.replace("clip", "gone").replace(VIDEO, "simulated/gone")
    )
    (tmp_path / "payonce.toml").write_text(config)
    findings = run_json("doctor", deploy(config), exits=1)["findings"]
    assert [(one["status"], one["message"]) for one in findings if one["check"] in ("models", "prices")] == [
        ("problem", "long: By fal's schema for simulated/video: `duration` must be one of 4, 8."),
        ("problem", f"optional: By fal's schema for simulated/video: {MISSPELT}"),
        ("warning", "gone: The catalogue of fal has no model 'simulated/gone'."),
        ("warning", "gone has no price, so its jobs have no estimate."),
        ("ok", "These presets fit their models' schemas: clip."),
    ]


def test_a_misspelt_param_names_the_nearest(deploy):
    reply = deploy(CLIP).post_job({"preset": "clip", "params": {"prompt": "a fox", "secnds": 4}})
    assert "'secnds' is not a param of this preset (did you mean seconds?)" in reply.json()["detail"]


def test_an_agent_is_told_what_is_wrong_and_pays_nothing(deploy, tmp_path):
    stack = deploy(CLIP)
    client = Client(stack.api_url, stack.api_key)
    tools = Tools(client, "agent", AgentBudget(client, "agent", 5_000_000, tmp_path / "budget"), None, ())
    with pytest.raises(PayonceError, match="did you mean duration"):
        tools.start(tools.presets()[0], {"prompt": "a fox"}, None, None)
    assert stack.jobs() == []


def test_doctor_reads_a_model_once_for_all_of_its_presets(deploy):
    right = CLIP.replace("duraton", "duration")
    stack = deploy(right + right.replace("clip", "second"), speed=1)
    assert "fit their models' schemas: clip, second" in run("doctor", stack).output
    assert len(stack.simulators["fal"].received("catalog")) == 1
