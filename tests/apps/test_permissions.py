"""Every role against every route, request field and reply field of core/permissions.py."""

import json
from typing import get_args

import pytest
from msgspec import inspect

from payonce.api import main_routes, provider_routes
from payonce.core import permissions
from payonce.core.permissions import KEYS, OWNERS, REPLY_FIELDS, REQUEST_FIELDS, Role
from payonce.core.request import JobRequest
from payonce_tools.simulator import Canned
from tests.apps.shop import IMAGE, OPEN, Shop
from tests.samples.chain_presets import shot

ROLES = get_args(Role)
TOKENS = [role for role in ROLES if role not in KEYS]
ROUTES = {f"{route.method} {route.path}": route for route in (*main_routes.ROUTES, *provider_routes.ROUTES)}
GUARDED = [line for line, route in ROUTES.items() if route.roles]
ALICE = {"visitor": "alice", "tier": "unlimited"}
LABELS = {"metadata": {"margin": "servers-note"}, "tags": {"risk": "servers-tag"}}


class App(Shop):
    """An app with one finished job, which its server started for Alice, and each role's credential."""

    def __init__(self, body=OPEN):
        super().__init__()
        self.id = self.finished("first", body | ALICE | LABELS)
        self.secrets_by_role = {
            "admin": self.api_key,
            "server": self.app,
            "end_user": self.mint(**ALICE),
            "job_reader": self.mint(job_id=self.id),
        }

    def finished(self, key, body, token=None):
        job_id = self.post(key, body, token).json["id"]
        self.clock.run_for(600)
        return job_id

    def ask(self, role, line, body=None, job_id=None):
        line = line.format(id=job_id or self.id, name="sume", key_id="none")
        return self.call(line, body, self.secrets_by_role[role])


def structs_in(shape):
    """Returns the fields of each struct that a token can be shown inside this type, by the struct's name."""
    found, waiting = {}, [inspect.type_info(shape)]
    while waiting:
        if isinstance(kind := waiting.pop(), inspect.StructType):
            if found.setdefault(kind.cls.__name__, kind.cls) is not kind.cls:
                pytest.fail(f"Two types in replies are named {kind.cls.__name__}.")
            listed = REPLY_FIELDS.get(kind.cls.__name__, {})
            waiting += [field.type for field in kind.fields if listed.get(field.name) != KEYS]
        else:
            inner = (getattr(kind, name, None) for name in ("type", "item_type", "value_type"))
            waiting += [*filter(None, inner), *getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    return {name: set(struct.__struct_fields__) for name, struct in found.items()}


def test_every_route_and_every_field_has_an_entry_and_no_entry_is_left_over():
    assert permissions.ROUTES.keys() == ROUTES.keys()
    assert REQUEST_FIELDS.keys() == set(JobRequest.__struct_fields__)
    to_tokens = (route for route in ROUTES.values() if route.roles and set(route.roles) & set(TOKENS))
    held = {}
    for shape in (shape for route in to_tokens for shape in route.replies.values() if shape):
        held |= structs_in(shape)
    assert {name: set(fields) for name, fields in REPLY_FIELDS.items()} == held


def test_no_amount_of_money_is_a_tokens_to_see():
    money = (roles for fields in REPLY_FIELDS.values() for name, roles in fields.items() if "usd" in name)
    assert set(money) == {KEYS}


@pytest.mark.parametrize("role", ROLES)
def test_each_role_gets_through_to_its_routes_and_to_no_other(role):
    app = App()
    # The erasure goes last, so that the others have a job to act on.
    statuses = {line: app.ask(role, line).status for line in sorted(GUARDED, reverse=True)}

    # An end user may not create a job here, since an empty request names no public preset.
    assert {line for line, status in statuses.items() if status != 403} == {
        line for line in GUARDED if role in permissions.ROUTES[line]
    } - ({"POST /v1/jobs"} if role == "end_user" else set())
    assert max(statuses.values()) < 500


@pytest.mark.parametrize("stranger", ["server", "end_user", "job_reader"])
def test_no_route_reaches_the_job_of_another_owner_or_user(stranger):
    app = App()
    bobs = app.finished("bobs", OPEN | {"visitor": "bob"})
    app.secrets_by_role["server"] = app.other
    for line in (line for line in GUARDED if "/jobs/{id}" in line):
        assert app.ask(stranger, line, job_id=bobs).status in (403, 404), line
    assert bobs not in json.dumps(app.ask(stranger, "GET /v1/jobs?owner=visitor:app:bob").json)


@pytest.mark.parametrize("role", OWNERS)
def test_each_role_sets_its_fields_of_a_request_and_no_other(role):
    app, refused = App(), set()
    samples = {
        "max_polls": 1,
        "deadline_seconds": 1,
        "if_outdated": "keep",
        "preset": "open",
        "batch": "batch_" + "0" * 32,
    }
    samples |= {
        name: {} for name in ("input", "params", "metadata", "tags", "files", "lineage", "file_names")
    }
    for name in REQUEST_FIELDS:
        reply = app.ask(role, "POST /v1/estimates", {"requests": [OPEN | {name: samples.get(name, "x")}]})
        assert "Expected" not in reply.json.get("detail", ""), f"`samples` needs a value for {name}"
        if reply.status == 403:
            refused.add(name)
    assert refused == {name for name, roles in REQUEST_FIELDS.items() if role not in roles}


@pytest.mark.parametrize("role", ROLES)
def test_each_role_sees_its_fields_of_a_job_and_no_other(role):
    app = App()
    whole, seen = (app.ask(who, "GET /v1/jobs/{id}").json for who in ("admin", role))
    # The first three fields have a test below, and the files' links differ between the two responses.
    conditional = {"metadata", "tags", "request", "files"}

    for name, roles in REPLY_FIELDS["Job"].items():
        if name not in conditional:
            assert seen[name] == (whole[name] if role in roles else None), name
    assert None not in (whole["endpoint"], whole["cost_usd"], whole["estimate_usd"], seen["files"][0]["url"])


RAW = {
    "provider": "sume",
    "endpoint": "image-router/generate",
    "input": {"model": "painter", "prompt": "a fox"},
}


@pytest.mark.parametrize("body", [OPEN, IMAGE, RAW, shot()], ids=["public", "private", "raw", "chain"])
@pytest.mark.parametrize("refused", [False, True])
def test_nothing_private_reaches_a_token_by_any_route_or_search(body, refused):
    app = App(body)
    if refused:
        app.provider.inject("submit", Canned(400, {"error": {"code": "bad", "message": "No painter here."}}))
        app.id = app.finished("refused", body | ALICE | LABELS)
        app.secrets_by_role["job_reader"] = app.mint(job_id=app.id)
        assert "No painter here" in app.ask("server", "GET /v1/jobs/{id}").json["error"]["message"]
    private = ("margin", "servers-note", "servers-tag", "painter", "house style", "-router/generate")

    for role in TOKENS:
        asked = [app.ask(role, line) for line in sorted(GUARDED, reverse=True)[:-1]]
        asked += [app.ask(role, "GET /v1/jobs/{id}", job_id=job.id) for job in app.jobs()]
        asked += [app.ask(role, "POST /v1/estimates", {"requests": [OPEN]})]
        asked += [app.ask(role, "POST /v1/plans", {"jobs": [{"request": OPEN}, {"key": "first"}]})]
        asked += [app.post("first", OPEN | {"metadata": {"a": 1}}, app.secrets_by_role[role])]
        said = json.dumps([reply.json for reply in asked])
        assert app.id in said
        assert [word for word in (*private, 'usd": "') if word in said] == []
    for query in ("tag=risk:servers-tag", *(f"q={word.replace(' ', '+')}" for word in private)):
        assert app.ask("end_user", f"GET /v1/jobs?{query}").json["jobs"] == [], query


def test_an_end_user_sees_the_labels_that_they_set_but_not_those_that_like_copies_from_the_server():
    app = App()
    token, labels = app.secrets_by_role["end_user"], {"metadata": {"order": 7}, "tags": {"album": "trip"}}
    own, copy = app.post("own", OPEN | labels, token).json, app.post("copy", {"like": app.id}, token).json

    assert {name: own[name] for name in labels} == labels
    assert [job["id"] for job in app.ask("end_user", "GET /v1/jobs?tag=album:trip").json["jobs"]] == [
        own["id"]
    ]
    assert (copy["tags"], app.job(copy["id"]).tags) == ({}, LABELS["tags"])


def test_a_cap_in_dollars_tells_its_amount_to_a_key_and_not_to_a_token():
    shop = Shop(more='[caps.owner]\nusd_per_day = "0.05"')

    to_key, to_token = (shop.post("k", OPEN, it).json for it in (shop.app, shop.mint(**ALICE)))

    assert to_key["code"] == to_token["code"] == "cap_reached"
    assert "$0.05" in to_key["detail"]
    assert "$" not in to_token["detail"]
    assert to_token["reset_at"] in to_token["detail"]
