"""What a new job may start from. It is decided once, where the request is resolved."""

import pytest

from tests.samples.chain_presets import config_text
from tests.world import World

PUBLIC = config_text(more="[caps.end_user]\njobs_per_day = 9\n[caps.deployment]\njobs_per_day = 99\n")
for name in ("image", "upscale"):
    PUBLIC = PUBLIC.replace(f"[presets.{name}]", f"[presets.{name}]\npublic = true")
IMAGE = {"preset": "image", "params": {"prompt": "a fox"}}


def answers(studio, body, token=None):
    """Returns the error codes that creating and planning give for this request."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    created = studio.request("POST", "/v1/jobs", body, {"Idempotency-Key": "again", **headers})
    planned = studio.request("POST", "/v1/plans", {"jobs": [{"request": body}]}, headers).json
    return {
        created.json.get("code"),
        planned.get("code") or planned["plans"][0].get("refusal", {}).get("code"),
    }


def test_an_end_user_cannot_repeat_a_job_that_the_server_made_from_an_input():
    studio = World(PUBLIC)
    job = studio.run(
        "made", {"provider": "sume", "input": {"model": "dear", "prompt": "a"}, "visitor": "alice"}
    )
    token = studio.request("POST", "/v1/tokens", {"visitor": "alice"}).json["token"]

    assert answers(studio, {"like": job["id"]}, token) == {"forbidden"}
    studio.clock.run_for(600)
    assert studio.paid_for == ["dear"]


@pytest.mark.parametrize(
    "naming", [lambda id: {"like": id}, lambda id: {"preset": "upscale", "upload_id": f"job:{id}"}]
)
@pytest.mark.parametrize(("whose", "answer"), [("bob", "job_not_found"), ("alice", None), (None, None)])
def test_a_server_can_give_a_user_their_own_work_or_its_own_and_never_another_users(naming, whose, answer):
    studio = World(PUBLIC)
    source = studio.run("source", IMAGE | ({"visitor": whose} if whose else {}))

    assert answers(studio, naming(source["id"]) | {"visitor": "alice"}) == {answer}
