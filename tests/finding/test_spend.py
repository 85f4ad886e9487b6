"""Money that adds up, checked against the providers' ledgers."""

from decimal import Decimal

import pytest

from payonce.homes.interfaces import Delete, Key, Update
from payonce.jobs import spend_report
from payonce.jobs.inputs import upload_key
from payonce.store.jobs import job_key
from payonce_client import Client
from payonce_tools.simulator import Canned, Drop
from tests.finding.shop import clip, config_text, pages_of, raw
from tests.harness import eventually
from tests.samples import chain_presets
from tests.stack.driver import POLLED_SUME, VIDEO, on_both_homes
from tests.world import World


def amounts(spend):
    return spend["stated_usd"], spend["estimated_usd"], spend["unknown"]


def rows(report):
    return {tuple(it["group"].values()): (it["jobs"], it["attempts"], *amounts(it)) for it in report["rows"]}


def test_a_job_that_is_charged_twice_shows_both_costs_and_counts_as_one_job():
    shop = World(config_text())
    shop.simulators["sume"].inject("download", Canned(404), times=1000)
    job = shop.run("k", clip(), new=True)
    shop.call(f"POST /v1/jobs/{job['id']}/resolve", {"abandon": True})
    shop.call(f"POST /v1/jobs/{job['id']}/retry", {"attempt": 1})
    midway = shop.read(f"/v1/jobs/{job['id']}")
    job = shop.at_rest(job)

    first, second = (Decimal(it.usd) for it in shop.ledger)
    assert (midway["total_cost_usd"], amounts(midway["spend"])) == (None, (str(first), "0.50", 0))
    assert (Decimal(job["cost_usd"]), Decimal(job["total_cost_usd"])) == (second, first + second)
    assert rows(shop.read("/v1/spend?by=preset")) == {("clip",): (1, 2, job["total_cost_usd"], "0.00", 0)}


def test_stated_estimated_and_unknown_stay_apart_and_outlive_erasure_and_expiry():
    shop = World(config_text())
    app, spring = shop.new_key("app"), {"project": "spring"}
    jobs = [
        shop.run("stated", clip(tags=spring), new=True),
        shop.run("unknown", raw("replicate"), app, new=True),
    ]
    shop.simulators["luma"].inject("submit", Drop())
    doubted = shop.run("twice", raw("luma", tags=spring), app, new=True)
    shop.clock.spend(86_400)
    shop.call(f"POST /v1/jobs/{doubted['id']}/resolve", {"resubmit": True})
    jobs.append(shop.at_rest(doubted))
    shop.simulators["sume"].inject("submit", Canned(400))
    jobs.append(shop.run("refused", clip(), new=True))

    (stated,) = (it.usd for it in shop.simulators["sume"].ledger)
    assert [(it["estimate_usd"], it["total_cost_usd"]) for it in jobs] == [
        ("0.50", stated),
        (None, None),
        ("0.25", None),
        ("0.50", "0.00"),
    ]
    assert [amounts(it["spend"]) for it in jobs[1:3]] == [("0.00", "0.00", 1), ("0.00", "0.50", 0)]
    assert len(shop.simulators["luma"].ledger) == 2
    for job in jobs:
        assert shop.call(f"DELETE /v1/jobs/{job['id']}").status == 200
        shop.services.table.write(Delete(job_key(job["id"])))

    report = shop.read("/v1/spend?month=2026-01&by=owner,tag:project")
    assert rows(report) == {
        ("admin", "spring"): (1, 1, stated, "0.00", 0),
        ("admin", None): (1, 1, "0.00", "0.00", 0),
        ("app", "spring"): (1, 2, "0.00", "0.50", 0),
        ("app", None): (1, 1, "0.00", "0.00", 1),
    }
    assert (report["total"]["jobs"], amounts(report["total"])) == (4, (stated, "0.50", 1))
    assert rows(shop.read("/v1/spend?by=day")) == {
        ("2026-01-05",): (3, 3, stated, "0.25", 1),
        ("2026-01-06",): (2, 2, "0.00", "0.25", 0),
    }
    first_day = {
        it["provider"]: amounts(it) for it in shop.read("/v1/usage")["usage"] if it["day"] < "2026-01-06"
    }
    assert first_day == {
        "sume": (stated, "0.00", 0),
        "luma": ("0.00", "0.25", 0),
        "replicate": ("0.00", "0.00", 1),
    }

    shop.run("stated", clip("again"), new=True)  # The expired key makes a new job, with the same id.
    assert shop.read("/v1/spend")["total"]["attempts"] == 6
    assert shop.read("/v1/spend?month=2025-12")["rows"] == []


def test_an_owner_sees_its_own_spend_and_that_of_each_of_its_visitors():
    shop = World(config_text())
    app = shop.new_key("app")
    visitor = shop.new_token(app, visitor="v1")
    for token in (None, app, visitor, shop.new_token(app, visitor="v2")):
        shop.start("k", clip(tags={"t": "x"}), token, new=True)

    def groups(token, more=""):
        return {
            group: it[0] for group, it in rows(shop.read(f"/v1/spend?by=owner,tag:t{more}", token)).items()
        }

    assert groups(app) == {("app", "x"): 1, ("visitor:app:v1", "x"): 1, ("visitor:app:v2", "x"): 1}
    assert shop.call("GET /v1/spend", token=visitor).status == 403
    assert groups(None, "&owner=visitor:app:v1") == {("visitor:app:v1", "x"): 1}
    assert (len(groups(None)), groups(None, "&owner=app")) == (4, {("app", "x"): 1})
    assert shop.call("GET /v1/spend?owner=admin", token=app).status == 403
    assert "tag:NAME" in shop.call("GET /v1/spend?by=colour").json["detail"]
    assert "such as 2026-12" in shop.call("GET /v1/spend?month=2026-13").json["detail"]


def test_a_monthly_cap_counts_earlier_days_gives_one_notice_at_80_percent_and_resets():
    shop = World(config_text('[caps.deployment]\nusd_per_month = "1.25"\njobs_per_day = 4'))

    def notices():
        shop.clock.run_for(120)
        return [it["data"] for it in shop.eventbridge.events if it["type"] == "cap.near"]

    assert shop.post("unpriced", raw("replicate")).json["code"] == "no_estimate"
    for key in "abc":
        shop.run(key, raw("luma"), new=True)
    assert (notices(), shop.read("/v1/caps")["caps"][0]["near"]) == ([], False)
    shop.clock.spend(86_400)
    shop.run("d", raw("luma"), new=True)
    cap = {"owner": None, "name": "usd_per_month", "limit": "1.25", "used": "1.00", "near": True}
    assert notices() == [{"month": "2026-01", **cap}]
    assert (shop.read("/v1/spend")["caps"], shop.read("/v1/caps", shop.new_key("app"))["caps"]) == ([cap], [])
    shop.run("e", raw("luma"), new=True)

    for _ in ("today", "tomorrow"):
        refused = shop.post("f", raw("luma")).json
        assert ("$1.25 a month" in refused["detail"], refused["reset_at"][:10]) == (True, "2026-02-01")
        shop.clock.spend(86_400)
    assert (shop.post("e", raw("luma")).status, len(notices()), len(shop.ledger)) == (200, 1, 5)

    shop.clock.spend(25 * 86_400)
    for key in "fghi":
        shop.start(key, raw("luma"), new=True)
    assert "4 jobs a day" in shop.post("j", raw("luma")).json["detail"]


def test_two_jobs_cannot_both_take_a_months_last_place():
    shop = World(config_text("[caps.owner]\njobs_per_month = 2"))
    shop.start("a", clip(), new=True)
    shop.clock.spend(86_400)
    rival = []

    def just_before_the_write(call):
        if call.operation == "transact_write_items" and not rival:
            rival.append(None)
            rival.append(shop.post("rival", clip()).status)

    shop.outside.hook = just_before_the_write
    assert (shop.post("b", clip()).status, rival[1]) == (429, 202)


def test_no_item_but_the_days_counters_is_written_for_more_than_one_job():
    shop = World(config_text('[caps.owner]\nusd_per_month = "100"'))
    shop.clock.spend(60)  # The clock starts at midnight, when a write also depends on the day before.
    for number in range(12):
        shop.start(str(number), clip(), new=True)
    keys = [it for it in shop.dynamodb.items if not it[0].startswith(("job#", "keys"))]
    records = [pk for pk, _ in keys if pk.startswith("spend#")]
    assert sorted(sk for pk, sk in keys if pk not in records) == ["owner#admin", "total"]
    assert (len(records), len(set(records)) > 4) == (12, True)


@on_both_homes
def test_the_client_adds_up_a_report_of_many_pages(deploy, monkeypatch):
    stack = deploy(POLLED_SUME)
    for number in range(5):
        stack.submit(VIDEO | {"tags": {"parity": str(number % 2)}})
    eventually(stack.all_have_ended)
    monkeypatch.setattr(spend_report, "PAGE_RECORDS", 2)
    assert stack.call("GET", "/v1/spend").json()["total"]["attempts"] == 2

    client = Client(stack.api_url, stack.api_key)
    report = eventually(lambda: (seen := client.spend(by=["tag:parity"])).total.unknown == 0 and seen)

    assert [(it.group, it.jobs) for it in report.rows] == [({"tag:parity": "0"}, 3), ({"tag:parity": "1"}, 2)]
    assert Decimal(report.total.stated_usd) == sum(Decimal(it.usd) for it in stack.provider.ledger)
    assert len(list(client.list(tags={"parity": "1"}, q="CAT", needs_attention=False))) == 2
    with pytest.raises(TypeError, match="not a filter"):
        client.page(search="cat")


@pytest.mark.emulator
def test_a_monthly_cap_holds_for_start_execution_and_for_a_resubmit(deploy):
    stack = deploy("[providers.luma]\nmax_in_flight = 5\n[caps.deployment]\njobs_per_month = 1")
    stack.provider.inject("submit", Drop())
    stack.start_execution({"idempotency_key": "k", **raw("luma")})
    job = stack.until(eventually(stack.jobs)[0], "unconfirmed")

    assert stack.act(job, "resolve", {"resubmit": True}).json()["code"] == "cap_reached"

    eventually(lambda: stack.metrics["CapNear"])
    assert len(stack.provider.ledger) == 1
    assert stack.call("GET", "/v1/providers").json()["providers"][0]["queued"] == 0


def test_a_request_dated_before_midnight_sees_what_the_next_day_has_taken_of_the_month():
    shop, rival = World(config_text("[caps.owner]\njobs_per_month = 1")), []
    shop.clock.spend(86_399)

    def before_the_month_is_read(call):
        if call.operation == "batch_get_item" and not rival:
            rival.append(None)
            shop.clock.spend(2)
            rival.append(shop.post("rival", clip()).status)

    shop.outside.hook = before_the_month_is_read
    assert (shop.post("late", clip()).status, rival[1]) == (429, 202)


def test_a_monthly_cap_counts_all_that_yesterdays_shards_took_before_midnight():
    # The cap allows two jobs for each shard.
    shop = World(config_text("[caps.deployment]\njobs_per_month = 128"))
    shop.clock.spend(86_390)
    shop.services.shards.shard(Key(f"usage#{shop.clock.today()}", "total"))
    before = [shop.post(f"before {number}", clip()).status for number in range(10)]
    shop.clock.spend(20)

    after = [shop.post(f"after {number}", clip()).status for number in range(128)]

    assert (before.count(202), after.count(202)) == (10, 118)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_write_in_flight_at_midnight_and_one_of_the_new_day_cannot_both_take_the_months_last_place(sharded):
    shop, rival = World(config_text("[caps.deployment]\njobs_per_month = 1")), []
    shop.clock.spend(86_399)
    if sharded:
        shop.services.shards.shard(Key(f"usage#{shop.clock.today()}", "total"))

    def before_the_write(call):
        if call.operation == "transact_write_items" and not rival:
            rival.append(None)
            shop.clock.spend(2)
            rival.append(shop.post("rival", clip()).status)

    shop.outside.hook = before_the_write
    assert (shop.post("late", clip()).status, rival[1]) == ((202, 503) if sharded else (429, 202))
    shop.clock.run_for(600)
    assert 429 in {shop.post(key, clip()).status for key in ("late", "rival")}
    assert len(shop.ledger) == 1


def test_a_write_of_the_new_day_fails_if_yesterday_took_the_last_place_since_it_was_read():
    shop = World(config_text("[caps.deployment]\njobs_per_month = 1"))
    yesterday = Key(f"usage#{shop.clock.today()}", "total")
    shop.clock.spend(86_401)

    def before_the_write(call):
        if call.operation == "transact_write_items":
            shop.outside.hook = None
            shop.services.table.write(Update(yesterday, add={"jobs": 1}))

    shop.outside.hook = before_the_write
    assert shop.post("new", clip()).status == 429


@pytest.mark.parametrize(
    ("files", "usd", "status"), [(20, "0.545", 429), (20, "0.60", 202), (0, "0.50", 202)]
)
def test_a_job_that_needs_most_shards_of_a_cap_never_overfills_its_transaction(files, usd, status):
    """The job's $0.50 needs 59, 54 and 64 of the shards, and each file needs two more items."""
    shop = World(config_text(f"[caps.deployment]\nusd_per_day = {usd}"))
    shop.services.shards.shard(Key(f"usage#{shop.clock.today()}", "total"))
    names = {f"f{number}": f"upload-{number}" for number in range(files)}
    for upload_id in names.values():
        shop.put_file(upload_key("admin", upload_id), b"a photo", "image/jpeg")
    request = raw("sume", files=names or None)
    request["input"]["images"] = [f"{{{{{name}}}}}" for name in names]

    assert shop.post("large", request).status == status


@pytest.fixture(scope="module")
def production():
    """Returns a world with two chains that share their first step, and a job retried in a later month."""
    world, spring = World(chain_presets.config_text()), {"project": "spring"}
    chain = world.run("one", chain_presets.shot(tags=spring), new=True)
    image = {"preset": "image", "params": {"prompt": "[fail] a boat"}}
    failed = world.run("retried", image | {"tags": spring}, new=True)
    world.clock.spend(40 * 86_400)
    world.call(f"POST /v1/jobs/{failed['id']}/retry", {"attempt": 1})
    world.run("two", {"like": chain["id"], "params": {"motion": "zoom"}}, new=True)
    world.run("other", {"preset": "image", "params": {"prompt": "a hat"}}, new=True)
    world.final_ledger()
    return world


@pytest.mark.parametrize(
    ("query", "jobs", "attempts"),
    [
        ("", 4, 4),
        ("tag=project:spring", 6, 7),
        ("tag=project:spring&month=2026-01", 4, 4),
        ("since=2026-01-01", 7, 8),
        ("since=2026-02-01", 3, 3),
        ("since=0001-01-01&until=9999-12-30", 7, 8),
        ("until=0001-01-01", 0, 0),
        ("since=0001-01-01T00:00:00%2B14:00&until=9999-12-31T23:59:59-14:00", 7, 8),
        ("until=2026-01-31", 4, 5),
        ("preset=shot", 5, 5),
        ("preset=image", 3, 4),
        ("provider=luma", 0, 0),
        ("status=failed", 1, 2),
        ("q=boat", 1, 2),
        ("key=two", 3, 3),
        ("preset=shot&q=zoom", 3, 3),
    ],
)
def test_a_lists_filters_choose_the_spend_of_every_month(production, monkeypatch, query, jobs, attempts):
    monkeypatch.setattr(spend_report, "PAGE_RECORDS", 2)

    totals = [page["total"] for page in pages_of(production, f"/v1/spend?{query}")]

    assert (sum(it["jobs"] for it in totals), sum(it["attempts"] for it in totals)) == (jobs, attempts)


def test_a_bill_that_spans_months_is_the_providers_own(production):
    report = production.read("/v1/spend?since=2026-01-01&by=preset")

    assert (report["month"], sorted(rows(report))) == (None, [("animate",), ("image",), ("upscale",)])
    kept = [it for it in production.ledger if "[fail]" not in str(it.body)]  # The provider refunds a failure.
    assert report["total"]["attempts"] == len(production.ledger)
    assert Decimal(report["total"]["stated_usd"]) == sum(Decimal(it.usd) for it in kept)
