"""Erasing everything of one user."""

import itertools

import pytest

from payonce.homes.interfaces import Key
from payonce.jobs import erase_user
from payonce_client import Client, Refused
from payonce_tools.simulator import Canned, Drop
from tests.apps.shop import IMAGE, OPEN, Shop
from tests.samples import media
from tests.samples.chain_presets import shot
from tests.stack.command_line import run, run_json
from tests.stack.driver import SELFIE, on_both_homes

ALICE = {"visitor": "alice", "tier": "unlimited", "tags": {"email": "alice@example.com"}}


@on_both_homes
def test_nothing_of_the_user_is_left_and_their_keys_stay_spent(deploy):
    stack = deploy(SELFIE)
    app = Client(stack.api_url, stack.new_key("app"))
    photo = {"preset": "colors", "file": media.IMAGE.data}
    app.run(key="selfie of alice", visitor="alice", tags={"name": "alice"}, **photo)
    bobs = app.run(key="selfie", visitor="bob", **photo)
    browser = Client(stack.api_url, app.create_token(visitor="alice").token)
    browser.upload(b"never used", content_type="image/png")
    total = app.spend().total

    assert [(it.done, it.erased_jobs) for it in (app.erase_user(visitor="alice") for _ in range(2))] == [
        (True, 1),
        (True, 0),
    ]

    assert "alice" not in stack.table_text()
    assert all(bobs.id in key for key in stack.stored("results"))
    assert len({it for it in stack.stored("inbox") if "/named/" not in it}) == 1
    assert app.read(bobs)
    assert app.spend().total == total
    with pytest.raises(Refused, match="revoked"):
        browser.me()
    if not stack.services.home.in_cloud:
        files = (it for it in stack.home.folder.path.rglob("*") if it.is_file())
        assert not [it for it in files if b"alice" in it.read_bytes()]
    assert app.submit(key="selfie of alice", visitor="alice", **photo).erased
    assert list(app.lookup(["selfie of alice"], visitor="alice")) == ["selfie of alice"]
    assert len(stack.provider.ledger) == 2


def shard_todays_counter(shop):
    counter = Key(f"usage#{shop.clock.today()}", "owner#visitor:app:alice")
    shop.services.shards.shard(counter, 2**32)


def test_each_call_does_a_bounded_part_and_the_books_add_up_after_each(monkeypatch):
    monkeypatch.setattr(erase_user, "JOBS_A_CALL", 2)
    monkeypatch.setattr(erase_user, "ITEMS_A_CALL", 2)
    shop = Shop()
    shop.run("alice's shot", shot(**ALICE), shop.app)
    first_month = f"GET /v1/spend?month={shop.clock.today()[:7]}"
    shop.clock.spend(31 * 86_400)
    shard_todays_counter(shop)
    for key in "abc":
        shop.run(key, IMAGE | ALICE | {"tier": "pro"}, shop.app)
        shop.mint(visitor="alice")
    assert any(pk.count("#") == 2 and pk.startswith("usage#") for pk, _ in shop.mentions("alice"))
    books, replies = (shop.books(), shop.call(first_month).json), []

    while not replies or replies[-1]["more"]:
        replies.append(shop.call("POST /v1/users/erase", {"visitor": "alice"}, shop.app).json)
        assert (shop.books(), shop.call(first_month).json) == books

    assert [it["done"] for it in replies] == [False] * (len(replies) - 1) + [True]
    assert (max(counts := [it["erased_jobs"] for it in replies]), sum(counts)) == (2, 7)
    assert not shop.mentions("alice")

    # The function still remembers that Alice's counter has shards, though the erasure has removed it.
    shop.run("back again", IMAGE | ALICE, shop.app)
    assert shop.books()[1] == books[0][1] + 1
    assert shop.erase_user("alice")["done"]
    assert not shop.mentions("alice")


def test_what_is_unsent_is_canceled_and_what_is_paid_for_is_named_until_it_has_ended():
    shop = Shop(settings="max_in_flight = 1")
    paid = shop.post("paid", IMAGE | ALICE).json
    shop.until_paid(1)
    shop.post("waiting", IMAGE | ALICE)
    shop.post("chain", shot(**ALICE))

    first = shop.erase_user("alice")
    assert (first["done"], first["unfinished_jobs"]) == (False, [{"id": paid["id"], "status": "running"}])
    assert shop.at_rest(paid)["files"]
    assert shop.erase_user("alice")["done"]

    shop.clock.run_for(3600)
    assert (len(shop.provider.ledger), shop.mentions("alice"), list(shop.s3.keys("results"))) == (1, [], [])


def test_a_chain_under_way_buys_no_further_step():
    shop = Shop()
    chain = shop.post("chain", shot(**ALICE)).json
    shop.until_paid(2)
    assert chain["id"] in [it["id"] for it in shop.erase_user("alice")["unfinished_jobs"]]
    shop.clock.run_for(3600)
    assert shop.erase_user("alice")["done"]
    assert (len(shop.provider.ledger), shop.mentions("alice")) == (2, [])


@pytest.mark.parametrize("between", [False, True])
def test_a_cost_that_comes_late_is_counted_and_brings_no_name_back(between, monkeypatch):
    shop = Shop()
    job = shop.run("k", IMAGE | ALICE, shop.app)
    with monkeypatch.context() as patch:
        if between:  # The job has then changed owner, and its spend has not.
            patch.setattr(erase_user, "_spend", lambda *_: None)
        shop.erase_user("alice")

    shop.services.jobs.change(shop.job(job["id"]), lambda it, now: it.with_attempt(cost_usd="7.00"))
    shop.erase_user("alice")

    (row,) = shop.call("GET /v1/spend?by=owner", token=shop.app).json["rows"]
    assert (row["group"]["owner"], row["stated_usd"], row["jobs"]) == ("visitor:app:erased users", "7.00", 1)
    assert (shop.books()[1:], shop.mentions("alice")) == ((1, 7_000_000), [])


def test_a_job_that_the_index_does_not_list_yet_is_found(monkeypatch):
    shop = Shop()
    shop.run("k", IMAGE | ALICE, shop.app)
    monkeypatch.setattr(erase_user.listing, "newest_first", lambda *_, **__: iter(()))
    assert shop.erase_user("alice")["done"]
    assert not shop.mentions("alice")


def test_it_can_be_cut_off_after_any_write():
    def play(place=None, fault=None):
        shop, calls = Shop(), []
        shop.run("k", OPEN | ALICE, shop.app)
        shop.mint(visitor="alice")
        books = shop.books()
        shop.insists = True
        shop.outside.hook = lambda call: (calls.append(call), fault if len(calls) - 1 == place else None)[1]
        assert shop.erase_user("alice")["done"]
        shop.outside.hook = lambda call: None
        assert (shop.books(), shop.mentions("alice")) == (books, []), (place, fault)
        return calls

    writes = [place for place, call in enumerate(play()) if not call.is_read]
    assert len(writes) >= 5
    for place, fault in itertools.product(writes, ("crash_after", "fail_after")):
        play(place, fault)


def test_only_an_end_user_can_be_named():
    shop = Shop()
    for body in ({}, {"owner": "app"}, {"owner": "visitor:app:erased users"}, {"visitor": ""}):
        assert shop.call("POST /v1/users/erase", body).status == 400
    assert shop.call("POST /v1/users/erase", {"owner": "user:7"}, shop.app).status == 403
    assert shop.call("POST /v1/users/erase", {"owner": "user:7"}).json["done"]


def test_the_commands_act_for_a_visitor(deploy, tmp_path):
    stack = deploy(f"{SELFIE}[caps.tiers.pro]\njobs_per_day = 1")
    (photo := tmp_path / "me.jpg").write_bytes(media.IMAGE.data)
    submit = f"submit --preset colors --file {photo} --visitor alice --tier pro --tag kind=selfie"
    job = run_json(f"{submit} --auto-key", stack)
    assert job["id"] in run(f"{submit} --auto-key --dry-run", stack).stderr
    assert "cap of 1 jobs" in run(submit, stack, exits=1).stderr
    assert [it["tier"] for it in run_json("list --visitor alice", stack)["jobs"]] == ["pro"]
    assert [run_json(f"usage --visitor {it}", stack)["total"]["jobs"] for it in ("alice", "bob")] == [1, 0]
    stack.until(job, "succeeded")
    run("watch --visitor alice --tag kind=selfie", stack)

    # The command fails, since there is no terminal at which to ask.
    run("erase-user --visitor alice", stack, exits=1)
    assert "Nothing of visitor:admin:alice is left" in run("erase-user --visitor alice --yes", stack).stdout

    made = run_json("keys create --owner app", stack)
    token = Client(stack.api_url, made["key"]).create_token().token
    run(f"keys revoke {made['id']} --end-tokens", stack)
    assert stack.call("GET", "/v1/me", token=token).status_code == 401


@pytest.mark.parametrize("body", [IMAGE, shot()], ids=["job", "chain"])
@pytest.mark.parametrize("provider", ["sume", "luma"])
@pytest.mark.parametrize(("fault", "charges"), [(Canned(429), 0), (Drop(after_work=False), 0), (None, 1)])
def test_a_submit_that_is_in_flight_at_the_erasure_is_never_sent_again(body, provider, fault, charges):
    shop = Shop(provider)
    if fault:
        shop.provider.inject("submit", fault)

    def erase_as_it_leaves(call):
        if (call.service, call.operation) == ("provider", "submit"):
            shop.outside.hook = None
            assert not shop.erase_user("alice")["done"]

    shop.outside.hook = erase_as_it_leaves
    shop.post("k", body | ALICE)
    shop.clock.run_for(3600)

    assert (len(shop.provider.received("submit")), len(shop.provider.ledger)) == (1, charges)
    assert shop.functions.bugs == []
    # A lost reply leaves the job to a person, so the erasure cannot finish.
    assert shop.erase_user("alice")["done"] or isinstance(fault, Drop)
