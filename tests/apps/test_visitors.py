"""A server acts for its users."""

import pytest
from msgspec.structs import replace
from standardwebhooks import Webhook

from payonce.core.errors import ConfigError, Rejected
from payonce.handlers import entry
from payonce.net.transport import HttpReply
from payonce_client import Client
from payonce_tools.simulator import Canned
from payonce_tools.simulator.server import SimulatorServer
from tests.apps.shop import IMAGE, OPEN, Shop
from tests.harness import eventually
from tests.samples.chain_presets import config_text, shot, step_ids
from tests.stack.driver import SELFIE, SUME
from tests.world.world import configure

ALICE = {"visitor": "alice"}
PRO = {"visitor": "alice", "tier": "pro"}


@pytest.fixture
def shop():
    return Shop()


def test_a_tier_stands_in_place_of_the_end_users_cap_for_a_server_and_a_token_alike(shop):
    assert [shop.post(key, IMAGE | ALICE).status for key in "ab"] == [202, 429]
    assert shop.post("b", IMAGE | PRO).status == 202
    assert shop.post("c", OPEN, shop.mint(**ALICE)).status == 429
    assert [shop.post(key, OPEN, shop.mint(**PRO)).status for key in "cd"] == [202, 429]
    assert shop.post("a", IMAGE | {"visitor": "bob"}).status == 202
    shop.until_paid(4)
    assert len(shop.provider.ledger) == 4
    for path, token in (("?visitor=alice&tier=pro", shop.app), ("?tier=unlimited", shop.mint(**PRO))):
        (cap,) = shop.call(f"GET /v1/caps{path}", token=token).json["caps"]
        assert (cap["used"], cap["limit"]) == ("3", "50")


def test_a_tiers_monthly_cap_gives_its_notice():
    shop = Shop(more="[caps.tiers.trial]\njobs_per_month = 1")
    shop.run("k", IMAGE | ALICE | {"tier": "trial"}, shop.app)
    shop.clock.run_for(120)
    near = [it["data"]["owner"] for it in shop.eventbridge.events if it["type"] == "cap.near"]
    assert near == ["visitor:app:alice"]


def test_a_token_whose_tier_was_removed_is_not_told_the_other_tiers(shop):
    token = shop.mint(**PRO)
    tiers = {name: cap for name, cap in shop.config.caps.tiers.items() if name != "pro"}
    shop.config = replace(shop.config, caps=replace(shop.config.caps, tiers=tiers))
    shop.functions = shop.functions_type(shop.outside, shop._services)

    (plan,) = shop.call("POST /v1/plans", {"jobs": [{"key": "k", "request": OPEN}]}, token).json["plans"]
    refused = shop.post("k", OPEN, token).json

    assert (plan["refusal"]["code"], refused["code"]) == ("unknown_tier", "unknown_tier")
    assert plan["refusal"]["message"] == refused["detail"]
    assert "unlimited" not in refused["detail"]


def test_a_key_is_one_job_for_each_visitor_whoever_sends_it_and_in_whatever_tier(shop):
    first = shop.post("k", OPEN | ALICE).json
    assert (first["owner"], first["visitor"]) == ("visitor:app:alice", "alice")
    for again in (shop.post("k", OPEN | PRO), shop.post("k", OPEN, shop.mint(**PRO))):
        assert (again.status, again.json["id"], again.json["tier"]) == (200, first["id"], None)
    found = [
        shop.call("POST /v1/jobs/lookup", {"keys": ["k"], **it}, shop.app).json["jobs"] for it in (ALICE, {})
    ]
    assert [len(it) for it in found] == [1, 0]


def test_only_an_api_key_names_a_visitor_or_a_tier_and_only_one_that_exists(shop):
    token = shop.mint(**ALICE)
    for body in ({"visitor": "bob"}, {"tier": "pro"}):
        assert shop.post("k", OPEN | body, token).status == 403
    for line, body in [
        ("POST /v1/jobs/lookup", {"keys": ["k"], "visitor": "bob"}),
        ("POST /v1/uploads", {"content_type": "image/png", "visitor": "bob"}),
        ("POST /v1/users/erase", ALICE),
        *((f"GET /v1/{it}?visitor=bob", None) for it in ("jobs", "spend", "caps")),
    ]:
        assert shop.call(line, body, token).status == 403, line
    assert "needs `visitor`" in shop.post("k", OPEN | {"tier": "pro"}).json["detail"]
    gold = ALICE | {"tier": "gold"}
    for reply in (shop.post("k", OPEN | gold), shop.call("POST /v1/tokens", gold, shop.app)):
        assert (reply.json["code"], "pro, unlimited" in reply.json["detail"]) == ("unknown_tier", True)
    shop.start_execution("by-hand", {"idempotency_key": "k", **IMAGE, **ALICE})
    shop.clock.run_for(60)
    assert not shop.jobs()


def test_a_server_reaches_its_own_visitors_jobs_and_never_another_owners(shop):
    job = shop.run("k", IMAGE | ALICE | {"tier": "unlimited"}, shop.app)
    path, by_owner = f"/v1/jobs/{job['id']}", "?owner=visitor:app:alice"
    uses = [{"like": job["id"]}, {"preset": "upscale", "upload_id": f"job:{job['id']}"}]
    for stranger in (shop.other, shop.mint(visitor="bob"), shop.mint(shop.other, **ALICE)):
        for line in (f"GET {path}", f"DELETE {path}", f"POST {path}/cancel", f"POST {path}/retry"):
            assert shop.call(line, token=stranger).status == 404
        assert shop.call(f"GET /v1/jobs{by_owner}", token=stranger).json["jobs"] == []
        assert shop.call(f"GET /v1/spend{by_owner}", token=stranger).status == 403
    assert [shop.post("x", it | ALICE, shop.other).status for it in uses] == [404, 404]
    assert shop.call("POST /v1/users/erase", {"owner": job["owner"]}, shop.other).status == 403

    for query, count in ((by_owner, 1), ("?visitor=alice", 1), ("", 0)):
        assert len(shop.call(f"GET /v1/jobs{query}", token=shop.app).json["jobs"]) == count
    made = [shop.post(str(it), it | PRO) for it in uses]  # These requests use presets that are not public.
    assert [it.status for it in made] == [202, 202]
    assert (
        shop.call(f"POST /v1/jobs/{made[1].json['id']}/cancel", token=shop.app).json["cancel"] == "confirmed"
    )
    assert shop.call(f"DELETE {path}", token=shop.app).json["erased"]


def test_a_server_sees_what_each_visitor_has_spent(shop):
    for key, body, token in [
        ("a", PRO, shop.app),
        ("b", PRO, shop.app),
        ("a", {}, shop.app),
        ("a", PRO, shop.other),
    ]:
        shop.post(key, OPEN | body, token)
    rows = shop.call("GET /v1/spend?by=owner", token=shop.app).json["rows"]
    assert {it["group"]["owner"]: it["estimated_usd"] for it in rows} == {
        "app": "0.10",
        "visitor:app:alice": "0.20",
    }
    assert shop.call("GET /v1/spend?visitor=alice", token=shop.app).json["total"]["jobs"] == 2


def test_a_chains_steps_and_a_retry_count_against_the_jobs_tier(shop):
    assert shop.post("k", shot(**ALICE)).status == 429
    chain = shop.run("k", shot(**PRO), shop.app)
    assert (chain["status"], [shop.job(it).tier for it in step_ids(chain)]) == ("succeeded", ["pro"] * 3)

    failed = shop.run(
        "k", {"preset": "open", "params": {"prompt": "[fail]"}, "visitor": "bob", "tier": "pro"}, shop.app
    )
    for attempt, status in [(1, 202), (2, 202), (3, 429)]:
        reply = shop.call(f"POST /v1/jobs/{failed['id']}/retry", {"attempt": attempt}, shop.app, str(attempt))
        assert reply.status == status
        shop.at_rest(failed)


def test_a_fallback_counts_against_the_jobs_tier():
    first = """
        [providers.luma]
        [presets.first]
        provider = "luma"
        input = { prompt = "{{prompt}}" }
        params.prompt = { type = "string" }
        fallback = "image"
    """
    shop = Shop(more=first)
    shop.simulators["luma"].inject("submit", Canned(402))
    shop.run("a", IMAGE | PRO, shop.app)
    job = shop.run("b", IMAGE | PRO | {"preset": "first"}, shop.app)
    assert (job["status"], job["fallback"], len(shop.simulators["sume"].ledger)) == ("succeeded", "image", 2)


def test_revoking_a_key_ends_its_tokens_unless_asked_not_to_and_no_other_keys(shop):
    made = shop.call("POST /v1/keys", {"owner": "app"}).json
    job = shop.post("k", IMAGE).json
    tokens = [shop.mint(made["key"], **ALICE), shop.mint(made["key"], job_id=job["id"]), shop.mint(**ALICE)]

    def after(query):
        assert shop.call(f"DELETE /v1/keys/{made['id']}{query}").status == 204
        return [shop.call("GET /v1/me", token=it).status for it in tokens]

    assert after("?end_tokens=false") == [200, 200, 200]
    assert after("") == after("?end_tokens=false") == [401, 401, 200]


def test_the_key_sent_to_the_provider_is_shown_to_api_keys_only(shop):
    token = shop.mint(**ALICE)
    job = shop.post("k", OPEN, token).json
    shop.until_paid(1)
    shop.services.jobs.change(shop.job(job["id"]), lambda it, now: replace(it, status="unconfirmed"))

    def keys_shown(token):
        whole, (row,) = (
            shop.get(job, token),
            shop.call(f"GET /v1/jobs?owner={job['owner']}", token=token).json["jobs"],
        )
        return [bool(it["submission"]["idempotency_key"]) for it in (whole, row)]

    assert (keys_shown(shop.app), keys_shown(token)) == ([True, True], [False, False])
    assert shop.get(job, shop.mint(job_id=job["id"]))["submission"]["idempotency_key"] is None


def test_a_presets_callback_covers_a_browsers_job_and_is_signed_for_the_app(deploy):
    calls = []
    receiver = SimulatorServer(lambda request: (calls.append(request), (HttpReply(200), None))[1])
    stack = deploy(
        f'{SELFIE}public = true\ncallback_url = "{receiver.url}/preset"\n[caps.end_user]\njobs_per_day = 2'
        "\n[caps.deployment]\njobs_per_day = 9"
    )
    app = Client(stack.api_url, stack.new_key("app"))
    browser = Client(stack.api_url, app.create_token(visitor="alice").token)
    photo = {"preset": "colors", "upload_id": stack.upload(token=app.create_token(visitor="alice").token)}

    browser.submit(key="browser", **photo)
    app.submit(key="server", visitor="alice", callback_url=f"{receiver.url}/own", **photo)
    eventually(lambda: len(calls) >= 2)
    receiver.stop()

    jobs = {
        call.url.rpartition("/")[2]: Webhook(app.callback_secret()).verify(call.body, call.headers)["data"]
        for call in calls
    }
    assert {path: (it["key"], it["visitor"]) for path, it in jobs.items()} == {
        "preset": ("browser", "alice"),
        "own": ("server", "alice"),
    }
    assert app.callback_secret() != Client(stack.api_url, stack.api_key).callback_secret()


def test_a_chain_is_called_back_once_and_not_for_a_step_whose_preset_has_a_callback():
    shop = Shop(
        more='[presets.twice]\ncallback_url = "https://app.example.com/chain"\n'
        'steps = [{ name = "a", preset = "open" }, { name = "b", preset = "open" }]'
    )
    chain = shop.run("k", {"preset": "twice"})
    assert [shop.job(it).request.has_callback for it in (chain["id"], *step_ids(chain))] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[caps.tiers.pro]\njobs = 1", "caps.tiers.pro.jobs: unknown setting"),
        ('[caps.tiers."a b"]', "caps.tiers.a b: a name is"),
        ('[presets.x]\nprovider = "sume"\ninput = {}\ncallback_url = "app/done"', "presets.x.callback_url"),
    ],
)
def test_a_mistake_in_a_tier_or_a_callback_is_named(text, problem):
    with pytest.raises(ConfigError, match=problem):
        configure(config_text(more=text))


def test_only_on_lambda_does_an_unknown_preset_say_to_deploy(shop, monkeypatch, tmp_path):
    (config := tmp_path / "payonce.toml").write_text(SUME)
    monkeypatch.setenv("PAYONCE_CONFIG", str(config))
    monkeypatch.setattr(type(shop.settings), "from_environment", lambda: shop.settings)
    monkeypatch.setattr("payonce.homes.aws.clients.Aws", lambda: shop.aws)
    with pytest.raises(Rejected, match="deploy again"):
        entry._on_lambda.__wrapped__().config.preset("new")
    assert "deploy" not in shop.post("k", {"preset": "new"}).json["detail"]
