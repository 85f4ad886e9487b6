"""What homes/interfaces.py promises, asked of each home. `memory` is the model of AWS that benchmarks use."""

import hashlib
import random
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
import requests

from payonce.config.load import parse_config
from payonce.core.errors import TransientError
from payonce.homes import schema
from payonce.homes.embedded.folder import Folder
from payonce.homes.interfaces import (
    NEW,
    AtMost,
    ConditionFailed,
    Delete,
    FewerThan,
    Is,
    Key,
    Put,
    Update,
    UploadPolicy,
)
from payonce_client import Client
from payonce_tools.host.host import Host, open_home
from payonce_tools.host.server import Server
from payonce_tools.simulator import Drop, Simulator
from tests.harness import eventually
from tests.world import World

pytestmark = pytest.mark.emulator

CONFIG = "[providers.sume]\nbase_url = '{}'\nfirst_wait_seconds = 1\nmax_in_flight = 1"
A, B = Key("a", "1"), Key("b", "1")


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    from payonce_tools.dev.stack import LocalStack  # This is slow to import.

    with Simulator("sume", duration_seconds=0, one_origin=True) as sume:
        sume.hint, document = 1, tomllib.loads(CONFIG.format(sume.base_url))
        environment, config = {"SUME_API_KEY": sume.api_key}, parse_config(document)
        folder = Folder(tmp_path_factory.mktemp("data"), create=True)
        with (
            LocalStack(document, environment=environment) as stack,
            closing(open_home(folder, config, environment)) as home,
        ):
            host = Host(home, config, print)
            host.serve(Server("127.0.0.1", 0), None)
            yield SimpleNamespace(
                sume=sume,
                aws=stack.services.home,
                embedded=home,
                memory=World("[providers.sume]").services.home,
                keys={"aws": stack.api_key, "embedded": host.admin_key()},
            )
            host.stop()


@pytest.fixture(params=["aws", "embedded", "memory"])
def home(request, homes):
    home = getattr(homes, request.param)
    home.table.write(Delete(A), Delete(B))
    return home


@pytest.fixture(params=["aws", "embedded"])
def served(request, homes):
    home = getattr(homes, request.param)
    return SimpleNamespace(home=home, client=Client(home.api_url, homes.keys[request.param]), sume=homes.sume)


def test_every_kind_of_value_comes_back_and_none_is_left_out(home):
    item = {"text": "é\n'", "whole": 2**40, "fraction": 0.1, "yes": False, "members": {"x", "y"}}
    home.table.write(Put(A, item | {"nothing": None}))

    assert home.table.get(A) == item | {"pk": "a", "sk": "1", "format": schema.FIRST_FORMAT}
    assert home.table.get(B) is None
    assert home.table.get_many([B, A, A]) == [home.table.get(A)]


def test_an_update_makes_its_item_and_an_empty_set_is_no_value(home):
    home.table.write(Update(A, set={"note": "x"}, add={"count": 2}, include={"members": "m"}))
    home.table.write(Update(A, set={"note": None}, add={"count": -3}, exclude={"members": "m"}))

    assert home.table.get(A) == {"pk": "a", "sk": "1", "format": schema.FIRST_FORMAT, "count": -1}


def test_writes_land_together_or_not_at_all_and_the_first_refusal_is_raised(home):
    home.table.write(Put(A, {"version": 1}))
    with pytest.raises(ConditionFailed):
        home.table.write(Put(B), Put(A, when=[NEW]))
    with pytest.raises(KeyError):
        home.table.write(
            Delete(A, when=[Is("version", (2,))], refusal=KeyError()),
            Put(B, when=[Is("version", (1,))], refusal=IndexError()),
        )

    assert (home.table.get(A)["version"], home.table.get(B)) == (1, None)


def test_of_many_who_race_only_as_many_win_as_there_is_room_for(served):
    def take(name):
        with suppress(ConditionFailed):
            served.home.table.write(Update(Key("race", "1"), include={"in": name}, when=[FewerThan("in", 3)]))
            return name

    with ThreadPoolExecutor(8) as pool:
        winners = set(pool.map(take, "abcdefghijkl")) - {None}
    assert (len(winners), served.home.table.get(Key("race", "1"))["in"]) == (3, winners)


def test_the_homes_answer_alike_after_any_writes(homes):
    dice, keys = random.Random(1), [Key(pk, sk) for pk in ("p", "q") for sk in ("job#1", "job#2", "other")]

    def random_write(key):
        n, member = dice.randint(1, 3), dice.choice("xyz")
        conditions = [[], [], [NEW], [Is("pk", (key.pk,))], [Is("version", (n,))], [Is("version", (None, n))]]
        conditions += [
            [Is("paused", (None,)), FewerThan("holders", n)],
            [AtMost("jobs", n), AtMost("sum", n)],
        ]
        guard = {"when": dice.choice(conditions), "refusal": ConditionFailed(key)}
        item = {"version": n, "lane": dice.choice(["due", None]), "lane_at": dice.random() * 20}
        changes = [
            {"include": {"holders": member}},
            {"exclude": {"holders": member}},
            {"set": {"paused": None}},
        ]
        changes += [{"set": {"paused": "é"}, "exclude": {"holders": member}}, {"add": {"jobs": n, "sum": -1}}]
        update = Update(key, **dice.choice(changes), **guard)
        return dice.choice([Put(key, item, **guard)] * 2 + [update] * 3 + [Delete(key, **guard)])

    def outcome(table, writes):
        try:
            refused = table.write(*writes)
        except ConditionFailed as failed:
            refused = failed.args
        newest = list(table.query_index(schema.WORK, "due", page_size=10, newest_first=True))
        return (
            refused,
            table.get_many(keys),
            list(table.query("p", "job#", page_size=1)),
            list(table.query("p", "", page_size=1, after=keys[0].sk)),
            list(table.query_index(schema.WORK, "due", page_size=2, up_to=12)),
            newest,
            newest
            and list(table.query_index(schema.WORK, "due", page_size=2, newest_first=True, after=newest[0])),
        )

    refusals = 0
    for _ in range(80):
        writes = [random_write(key) for key in dice.sample(keys, dice.choice([1, 1, 2, 3]))]
        seen = [outcome(it.table, writes) for it in (homes.aws, homes.embedded, homes.memory)]
        assert seen[0] == seen[1] == seen[2], writes
        refusals += seen[0][0] is not None
    assert 15 < refusals < 65


def test_a_file_is_whole_or_absent(home):
    def breaking():
        yield b"half"
        raise TransientError("cut off")

    home.results.write("results/j/whole.txt", [b"a", b"b"], "text/plain")
    with pytest.raises(TransientError, match="cut off"):
        home.results.write("results/j/half.txt", breaking(), "text/plain")

    assert b"".join(home.results.read("results/j/whole.txt")) == b"ab"
    assert [(it.key, it.bytes) for it in home.results.versions("results/j/")] == [("results/j/whole.txt", 2)]
    assert list(home.results.versions("results/j/whole")) == []
    home.results.delete(home.results.versions("results/j/"))
    assert home.results.head("results/j/whole.txt") is None


def test_the_inbox_keeps_the_version_that_a_job_was_made_with(home):
    inbox = home.inbox
    inbox.write("uploads/o/1", [b"first"], "image/png")
    first = inbox.head("uploads/o/1")
    inbox.write("uploads/o/1", [b"second!"], "image/jpeg")
    inbox.copy("uploads/o/1", first.version, "uploads/o/12", "image/webp")

    assert (
        b"".join(inbox.read("uploads/o/1", first.version)) == b"".join(inbox.read("uploads/o/12")) == b"first"
    )
    heads = first, inbox.head("uploads/o/1"), inbox.head("uploads/o/12")
    assert [(it.bytes, it.content_type) for it in heads] == [
        (5, "image/png"),
        (7, "image/jpeg"),
        (5, "image/webp"),
    ]
    inbox.delete(inbox.versions("uploads/o/1"))
    assert (inbox.head("uploads/o/1"), inbox.head("uploads/o/1", first.version)) == (None, None)
    assert inbox.head("uploads/o/12")


def test_a_form_uploads_a_file_and_a_link_reads_it_whole_or_in_part(served):
    inbox, data = served.home.inbox, b"0123456789"
    url, fields = inbox.upload_form(
        "uploads/o/2", UploadPolicy("image/png", 1, 99, hashlib.sha256(data).hexdigest()), 60
    )
    requests.post(url, data=fields, files={"file": data}, timeout=60).raise_for_status()

    link = inbox.link("uploads/o/2", 60, version=inbox.head("uploads/o/2").version)
    whole, part = (requests.get(link, headers=it, timeout=60) for it in ({}, {"Range": "bytes=2-4"}))
    assert (whole.content, whole.headers["Content-Type"]) == (data, "image/png")
    assert (part.status_code, part.content, part.headers["Content-Range"].lower()) == (
        206,
        b"234",
        "bytes 2-4/10",
    )


def test_jobs_queue_for_a_slot_survive_a_lost_reply_and_are_saved_counted_and_erased(served, tmp_path):
    client, sume, before = served.client, served.sume, len(served.sume.ledger)
    sume.inject("submit", Drop())
    jobs = [client.submit(key=key, provider="sume", input={"prompt": key}) for key in ("a", "b", "a")]
    done = [eventually(lambda job=job: (now := client.get(job)).terminal and now) for job in jobs]

    assert [job.created for job in jobs] == [True, True, False]
    assert [it.provider_job_id for it in sume.ledger[before:]] == [job.provider_job_id for job in done[:2]]
    assert client.download(done[0], tmp_path)[0].stat().st_size == done[0].files[0].bytes
    assert [(it.jobs, it.usd) for it in client.usage().usage] == [(2, "0.80")]
    assert [job.key for job in client.list()] == ["b", "a"]
    client.delete(done[0])
    assert requests.get(done[0].files[0].url, timeout=60).status_code in (403, 404)
