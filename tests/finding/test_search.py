from urllib.parse import quote

import pytest

from payonce.jobs import search
from payonce_tools.simulator import Drop
from tests.finding.shop import clip, config_text, keys_found, pages_of, raw
from tests.world import World


@pytest.fixture(scope="module")
def shop():
    shop = World(config_text())
    shop.app = shop.new_key("studio")
    shop.first = shop.run(
        "order-1", clip("A red Fox at the Café", tags={"project": "spring", "who": "a,b:c"}), new=True
    )
    shop.simulators["luma"].inject("submit", Drop())
    shop.run("order-2", raw("luma", "a red boat", tags={"project": "spring"}), shop.app, new=True)
    shop.clock.spend(86_400)
    shop.simulators["replicate"].duration_seconds = 10**6
    shop.run("third", raw("replicate", "Straße", tags={"project": "fall"}, max_polls=1), new=True)
    shop.run("fourth", clip("a fox"), shop.app, new=True)
    return shop


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("q=fox+RED", ["order-1"]),
        ("q=" + quote("CAFE\u0301"), ["order-1"]),
        ("q=strasse", ["third"]),
        ("q=order-", ["order-2", "order-1"]),
        ("q=STUDIO", ["fourth", "order-2"]),
        ("q=spring+boat", ["order-2"]),
        ("q=prompt", []),
        ("preset=clip", ["fourth", "order-1"]),
        ("provider=luma", ["order-2"]),
        ("tag=project:spring", ["order-2", "order-1"]),
        ("tag=project:spring&tag=who:a,b:c", ["order-1"]),
        ("tag=project:spr", []),
        ("since=2026-01-06", ["fourth", "third"]),
        ("until=2026-01-05", ["order-2", "order-1"]),
        ("since=2026-01-05T13:00:00%2B01:00", ["fourth", "third"]),
        ("needs_attention=true", ["third", "order-2"]),
        ("needs_attention=false", ["fourth", "order-1"]),
        ("needs_attention=true&status=succeeded", []),
        ("key=third&q=boat", []),
    ],
)
def test_each_filter_finds_its_jobs_on_pages_of_any_size(shop, query, keys):
    assert keys_found(shop, query) == keys_found(shop, f"{query}&limit=1") == keys


def test_an_id_or_its_start_finds_the_job_but_only_for_its_owner(shop):
    whole = shop.first["id"]
    for word in (whole, whole[:8], whole[4:12], shop.first["provider_job_id"]):
        assert (keys_found(shop, f"q={word}"), keys_found(shop, f"q={word}", shop.app)) == (["order-1"], [])
    assert (
        keys_found(shop, "tag=project:spring", shop.app) == keys_found(shop, "q=red", shop.app) == ["order-2"]
    )
    assert keys_found(shop, "key=third", shop.app) == keys_found(shop, "owner=admin&q=fox", shop.app) == []


def test_jobs_that_need_a_person_are_counted_for_each_caller(shop):
    assert shop.read("/v1/attention") == {"count": 2, "more": False}
    assert shop.read("/v1/attention", shop.app)["count"] == 1


def test_an_unknown_parameter_an_empty_name_and_a_bad_value_are_refused(shop):
    for target in (
        "jobs?vistor=alice",
        "jobs?visitor=",
        "spend?group=owner",
        "usage?dais=1",
        "attention?visitor=a",
    ):
        reply = shop.call(f"GET /v1/{target}")
        assert (reply.status, reply.json["code"]) == (400, "invalid_query")
        assert target.partition("?")[2].partition("=")[0] in reply.json["detail"]
    assert len(shop.read("/v1/jobs?q=&cursor=")["jobs"]) == 4
    for query in ("tag=spring", "since=yesterday", "until=9999-12-31", "needs_attention=maybe"):
        reply = shop.call(f"GET /v1/jobs?{query}")
        assert (reply.status, query.partition("=")[0] in reply.json["detail"]) == (400, True)


@pytest.mark.parametrize(("bound", "padding"), [("EXAMINED_JOBS", ""), ("EXAMINED_RECORDS", "x" * 3000)])
def test_a_page_examines_a_bounded_number_of_jobs_and_its_cursor_reaches_the_rest(
    monkeypatch, bound, padding
):
    monkeypatch.setattr(search, bound, 6)
    monkeypatch.setattr(search, "_READ_AT_ONCE", 4)
    shop = World(config_text())
    for number in range(20):
        shop.start(f"k{number}", clip(f"{padding} {'needle' if number in (0, 13) else 'hay'}"), new=True)

    pages = pages_of(shop, "/v1/jobs?q=needle")

    assert [[job["key"] for job in page["jobs"]] for page in pages] == [[], ["k13"], [], ["k0"]]


def test_a_server_lists_its_visitors_jobs_with_its_own_and_learns_of_no_others(monkeypatch):
    shop = World(config_text())
    app, rival = shop.new_key("app"), shop.new_key("rival")
    others = []
    for key, visitor in (("own", {}), ("ann", {"visitor": "ann"}), ("bob", {"visitor": "bob"})):
        shop.run(key, clip(**visitor), app, new=True)
        for number in range(2):
            shop.clock.spend(1)
            others.append(shop.run(f"{key}-{number}", clip(**visitor), rival, new=True)["id"])
    monkeypatch.setattr(search, "EXAMINED_JOBS", 2)

    assert keys_found(shop, "limit=9", app) == ["own"]
    assert keys_found(shop, "with_visitors=true", app) == ["bob", "ann", "own"]
    assert keys_found(shop, "with_visitors=true&key=ann", app) == ["ann"]
    assert keys_found(shop, "with_visitors=true", shop.new_token(app, visitor="ann")) == ["ann"]
    assert keys_found(shop, "with_visitors=true&owner=rival", app) == []
    pages = str(pages_of(shop, "/v1/jobs?with_visitors=true", app))
    assert [it for it in others if it in pages] == []


TITLED = """
[providers.sume]
[presets.describe]
title = "Catalogue caption"
provider = "sume"
input = { model = "m", prompt = "{{prompt}}", image_url = "{{image}}" }
params.prompt = { type = "string" }
params.image = { type = "file", optional = true }
"""


def search_for(world, words, *token):
    return [job["summary"] for job in world.read(f"/v1/jobs?limit=100&q={quote(words)}", *token)["jobs"]]


def test_a_short_word_is_not_found_by_chance_in_a_hash():
    world = World(TITLED)
    world.take_sheet("a.csv", "prompt\n" + "".join(f"number {it}\n" for it in range(30, 60)), "describe")
    world.final_ledger()

    assert search_for(world, "number 42") == ["number 42"]
    assert search_for(world, "row") == search_for(world, "7f") == []
    key = world.read("/v1/jobs?q=42")["jobs"][0]["key"]
    assert search_for(world, key) == search_for(world, key[:16]) == ["number 42"]


@pytest.fixture(scope="module")
def catalogue():
    world = World(TITLED)
    world.take_sheet("a.csv", 'key,prompt\nopening,"A red\n fox in Łódź"\nclosing,A fox in red', "describe")
    world.run("own", {"preset": "describe", "params": {"prompt": "Café"}, "metadata": {"order": ["A-77"]}})
    return world


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("red fox", ["A fox in red", "A red fox in Łódź"]),
        ('"red fox"', ["A red fox in Łódź"]),
        ("“in red” fox", ["A fox in red"]),
        ('"lodz', ["A red fox in Łódź"]),
        ("closing", ["A fox in red"]),
        ("catalogue cafe", ["Café"]),
        ("a-77", ["Café"]),
    ],
)
def test_a_job_is_found_by_what_a_person_remembers_of_it(catalogue, words, found):
    assert sorted(search_for(catalogue, words)) == found


def test_an_earlier_attempts_provider_id_finds_the_job():
    world = World(TITLED)
    failed = world.run("k", {"preset": "describe", "params": {"prompt": "[fail]"}})
    world.call(f"POST /v1/jobs/{failed['id']}/retry", {})
    world.final_ledger()

    assert world.get(failed["id"])["provider_job_id"] != failed["provider_job_id"]
    assert search_for(world, failed["provider_job_id"]) == ["[fail]"]


def test_a_search_that_is_too_long_is_told_so(catalogue):
    reply = catalogue.call(f"GET /v1/jobs?q={'a' * 501}")

    assert (reply.status, reply.json["detail"][:38]) == (400, "A search has at most 500 characters, a")
