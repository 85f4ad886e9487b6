import json
from decimal import Decimal

import pytest

from payonce.core.outcomes import Credentials
from payonce.net.transport import HttpReply, NeverConnected
from payonce.providers import free_calls
from payonce.providers.description import builtin_names
from payonce.providers.engine import Provider
from tests.providers.rig import Rig, describe

CHECKED = [name for name in builtin_names() if describe(name).key_check]


@pytest.mark.parametrize("name", CHECKED)
def test_a_key_is_checked_without_a_charge(name):
    rig = Rig(name)
    keys = (rig.credentials, Credentials("wrong"), Credentials(""))
    states = [free_calls.check_key(rig.provider, key, 5).key for key in keys]
    assert (states, rig.sim.books.ledger) == (["works", "refused", "missing"], [])


@pytest.mark.parametrize(
    "reply", [NeverConnected("no route"), HttpReply(503), HttpReply(404), HttpReply(403)]
)
def test_an_outage_is_not_blamed_on_the_key(reply):
    rig = Rig("runway")
    rig.provider.transport = lambda request: reply
    assert free_calls.check_key(rig.provider, rig.credentials, 5).key == "no_answer"


def test_a_quote_is_free_and_leaves_the_prompt_at_home():
    rig = Rig("sume")
    body = free_calls.quote_body(rig.provider, None, {"model": "m", "prompt": "a secret", "duration": 5})
    assert json.loads(body) == {"model": "m", "input": {"duration": 5}}
    assert free_calls.quote(rig.provider, body, rig.credentials, 5) == Decimal(rig.sim.price_usd)
    assert rig.sim.books.ledger == []


@pytest.mark.parametrize("usd", ["null", "true", '"NaN"', "-1", '"free"', "1e30", "{}"])
def test_a_quote_that_is_no_amount_is_unknown(usd):
    rig = Rig("sume")
    rig.provider.transport = lambda request: HttpReply(200, {}, b'{"data": {"usd": %s}}' % usd.encode())
    assert free_calls.quote(rig.provider, b"{}", rig.credentials, 5) is None


@pytest.mark.parametrize(("status", "state"), [(200, "works"), (401, "refused"), (503, "no_answer")])
def test_with_oauth_getting_a_token_is_the_check(status, state):
    oauth = {"grant": "client_credentials", "path": "/token"}
    reply = HttpReply(status, {}, b'{"access_token": "t0ken-for-the-check"}')
    provider = Provider(
        "selfie", describe("selfie", base_url="https://a.invalid", oauth=oauth), lambda _: reply
    )
    assert free_calls.check_key(provider, Credentials(f"id:secret-{status}"), 5).key == state
