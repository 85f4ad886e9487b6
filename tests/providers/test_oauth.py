import json
import subprocess
import sys
import time

import pytest

from payonce.core.outcomes import Credentials
from payonce.homes.aws.secrets import parse_credentials
from payonce.providers import free_calls, oauth
from payonce_tools.simulator import Canned, Drop
from tests.providers.rig import Rig, own
from tests.world import World

CLIENT = """
oauth = { grant = "client_credentials", path = "/oauth/token", scope = "jobs" }
submit = { path = "/tasks", id = "id", idempotency_header = "Idempotency-Key" }
poll = { path = "/tasks/{id}", state = "status", running = ["on"], succeeded = ["done"], output = "report" }
"""
RIGS = {
    "google": lambda: Rig("vertex"),
    "basic": lambda: own(CLIENT),
    "body": lambda: own(CLIENT.replace("scope =", 'secret_in = "body", scope =')),
}


@pytest.fixture(params=RIGS)
def rig(request):
    return RIGS[request.param]()


@pytest.fixture
def world():
    oauth._tokens.clear()
    return World("[providers.own]" + CLIENT)


def run(world, key="key"):
    job = world.post_job(key, {"provider": "own", "input": {}}).json
    world.clock.run_for(300)
    return world.job(job["id"])


def test_one_token_serves_until_shortly_before_it_expires(rig, monkeypatch):
    handle, now = rig.running(), time.time()
    for later, tokens in [(3200, 1), (3400, 2)]:
        monkeypatch.setattr(oauth.time, "time", lambda: now + later)  # noqa: B023
        rig.sim.inject("token", Canned(200, {"access_token": next(iter(rig.sim.tokens))}))
        assert rig.read(handle).state == "running"
        assert len(rig.sim.received("token")) == tokens


def test_a_revoked_token_is_replaced_within_the_read(rig):
    handle = rig.running()
    rig.sim.tokens.clear()
    assert rig.read(handle).state == "running"


def test_a_token_is_a_free_check_of_the_key(rig):
    credentials = rig.credentials
    assert free_calls.check_key(rig.provider, credentials, 5).key == "works"
    rig.sim.secret = "another key"
    oauth._tokens.clear()
    assert free_calls.check_key(rig.provider, credentials, 5).key == "refused"


@pytest.mark.parametrize(
    "key", ["hunter2-hunter2", "[]", '{"private_key": "hunter2", "client_email": "a", "token_uri": "b"}']
)
def test_a_key_that_is_no_service_account_is_named_and_not_quoted(key):
    rig = Rig("vertex")
    refusal = rig.provider.authorize(Credentials(key))
    assert (refusal.kind, rig.sim.requests) == ("auth", [])
    assert "JSON key file" in refusal.message
    assert "hunter2" not in refusal.message


def test_a_key_file_may_be_the_whole_secret():
    text = json.dumps(json.loads(Rig("vertex").sim.api_key), indent=2)
    assert parse_credentials(text).api_key == text


def test_the_token_comes_before_the_claim(world):
    statuses = []
    world.provider.choose_fault = lambda route: statuses.append((route, world.jobs()[0].status))
    assert run(world).status == "succeeded"
    assert statuses[:2] == [("token", "queued"), ("submit", "submitting")]


@pytest.mark.parametrize(
    ("fault", "status", "charges"),
    [(Drop(), "succeeded", 1), (Canned(503), "succeeded", 1), (Canned(401), "succeeded", 1)],
)
def test_trouble_with_a_token_never_leaves_a_job_in_doubt(world, fault, status, charges):
    world.provider.inject("token", fault)
    assert (run(world).status, len(world.provider.ledger)) == (status, charges)
    assert len(world.provider.received("submit")) == charges


def test_a_submit_that_an_old_token_fails_goes_again_but_one_that_a_new_token_fails_pauses(world):
    run(world)
    world.provider.tokens.clear()
    assert (run(world, "second").status, len(world.provider.ledger)) == ("succeeded", 2)
    world.provider.inject("submit", Canned(401), times=None)
    third = run(world, "third")
    assert (third.attempt.waiting, len(world.provider.ledger)) == (True, 2)


def test_a_token_that_the_provider_echoes_reaches_no_record_log_or_state(deploy, logs):
    stack = deploy("[providers.own]" + CLIENT, speed=1000)
    provider = stack.provider

    def echo(route):
        said = f"Your token is {' '.join(provider.tokens)}, from {provider.secret}"
        if route == "poll":
            return Canned(200, {"status": "done", "report": said})
        return None if provider.received(route) else Canned(500, said)

    provider.choose_fault = echo
    job = stack.until(stack.submit({"provider": "own", "input": {}}), "succeeded")
    assert job["output"] == "Your token is [redacted], from [redacted]"
    assert "Your token is [redacted]" in logs.getvalue()
    for secret in (*provider.tokens, provider.secret):
        assert secret not in logs.getvalue() + stack.table_text()


def test_google_auth_is_loaded_only_for_a_service_account():
    code = "import sys, payonce.handlers.submit; print(any(it.startswith('google.') for it in sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
