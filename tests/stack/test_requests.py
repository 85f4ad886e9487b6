"""What the API takes, what it refuses, and how it lists."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from payonce.api import callers
from payonce.jobs.webhooks import url_for
from payonce_tools.host.gateway import event_for
from tests.harness import eventually
from tests.stack.driver import SELFIE, SUME, VIDEO, Driver, on_both_homes

PRESET = """
[presets.video]
provider = "sume"
input = { model = "m", prompt = "Style: {{prompt}}", duration = "{{seconds}}", seed = "{{seed}}" }
params.prompt = { type = "string" }
params.seconds = { type = "integer", default = 5, max = 10 }
params.seed = { type = "integer", optional = true }
"""


@pytest.fixture(scope="module")
def refusing():
    with Driver(SUME + PRESET + SELFIE) as stack:
        yield stack
        assert stack.jobs() == []


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({**VIDEO, "input": {"prompt": "語" * 100_000}}, 413, "200 KB"),
        ({**VIDEO, "input": nested(30)}, 400, "30 levels"),
        (b"[" * 50_000, 400, "30 levels"),
        (b"{not json", 400, "not valid JSON"),
        (b'{"provider": "sume", "input": {"a": NaN}}', 400, "not valid JSON"),
        (b'{"provider": "sume", "input": {"a": "\\ud800"}}', 400, "not valid JSON"),
        (b'{"provider": "sume", "input": {"a": "\xff"}}', 400, "not valid JSON"),
        ([], 400, "Expected `object`"),
        ({}, 400, "Give either"),
        ({"provider": "sume"}, 400, "`input` is required"),
        ({**VIDEO, "provider": "nobody"}, 400, "It has: sume, selfie"),
        ({**VIDEO, "max_pols": 3}, 400, "max_pols"),
        ({**VIDEO, "max_polls": True}, 400, "max_polls"),
        ({**VIDEO, "deadline_seconds": 0}, 400, "deadline_seconds"),
        ({**VIDEO, "endpoint": "../keys"}, 400, "endpoint"),
        ({**VIDEO, "preset": "video"}, 400, "cannot be given with `preset`"),
        ({"provider": "sume", "provider_job_id": "../keys"}, 400, "not a job id"),
        (
            {"provider": "selfie", "input": {}, "provider_idempotency_key": "k"},
            400,
            "honours no idempotency key",
        ),
        ({"preset": "video"}, 400, "prompt is required"),
        ({"preset": "video", "params": {"prompt": "p", "seconds": 11}}, 400, "seconds must be at most 10"),
        (
            {"preset": "video", "params": {"prompt": "p", "model": "dearer"}},
            400,
            "'model' is not a param",
        ),
        ({"preset": "colors"}, 400, "needs a file"),
        ({"preset": "colors", "upload_id": "upl_none"}, 400, "Upload the file first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_a_problem_that_names_its_cause(refusing, body, status, words):
    data = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
    reply = refusing.call("POST", "/v1/jobs", data=data, headers={"Idempotency-Key": "k"})
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert reply.json()["status"] == status
    assert words in reply.json()["detail"]


def test_a_key_is_required_and_limited(refusing):
    assert refusing.call("POST", "/v1/jobs", VIDEO).json()["code"] == "missing_idempotency_key"
    assert "limit is 255" in refusing.post_job(key="k" * 256).json()["detail"]


@pytest.mark.parametrize("path", ["/v1/jobs?status=nope", "/v1/jobs?cursor=nope", "/v1/jobs?limit=101"])
def test_a_bad_query_is_a_400(refusing, path):
    assert refusing.call("GET", path).status_code == 400


@pytest.mark.parametrize(
    "path", ["/v1/jobs/job_" + "0" * 32, "/v1/jobs/" + "x" * 3000, "/v1/jobs/%00", "/v2"]
)
def test_what_is_not_there_is_a_404_problem(refusing, path):
    reply = refusing.call("GET", path)
    assert (reply.status_code, reply.headers["Content-Type"]) == (404, "application/problem+json")


@pytest.mark.parametrize(
    "request_line", ["GET /v1/jobs/", "GET /v1/me/more", "POST /v1/jobs//resume", "PUT /v1/jobs"]
)
def test_a_route_needs_its_method_and_exactly_its_segments(refusing, request_line):
    assert refusing.call(*request_line.split()).json()["code"] == "no_such_route"


def test_a_value_in_a_path_is_decoded(refusing):
    event = event_for("GET", "/assets/main%2Ejs", [], b"")
    assert refusing.functions.invoke("api", event)["statusCode"] == 200


@pytest.mark.parametrize(
    ("path", "status"), [("/v/v1/openapi.json", 200), ("/v", 200), ("/v1/openapi.json", 200), ("/v/v2", 404)]
)
def test_a_named_stage_is_no_part_of_the_route(refusing, path, status):
    event = event_for("GET", path, [], b"")
    event["requestContext"]["stage"] = "v"
    assert refusing.functions.invoke("api", event)["statusCode"] == status


def test_requests_right_at_the_limits_are_taken(deploy):
    stack = deploy(SUME)
    body = {"provider": "sume", "input": {"model": "m", "metadata": nested(28), "prompt": "x" * 200_000}}
    stack.until(stack.submit(body, key="é /" * 84 + "end"), "succeeded")


def test_a_users_text_stays_text_in_a_preset_and_values_keep_their_types(deploy):
    stack = deploy(SUME + "webhooks = false" + PRESET)
    prompt = '{{seconds}} {{file_url}} \\1 "}, "model": "dearer'
    stack.until(stack.submit({"preset": "video", "params": {"prompt": prompt}}), "succeeded")
    assert stack.provider.ledger[0].body == {"model": "m", "prompt": f"Style: {prompt}", "duration": 5}


@pytest.mark.emulator
def test_a_link_to_this_machine_is_never_sent_to_a_real_provider(deploy):
    real = SELFIE.replace("interval_seconds = 3", 'base_url = "https://provider.invalid"')
    stack = deploy(real)  # The provider has no key, so nothing could be sent even if the check were broken.
    for body in (
        {"preset": "colors", "upload_id": stack.upload()},
        {"provider": "selfie", "input": {"images": ["http://localhost:3000/a.jpg"]}},
    ):
        assert stack.post_job(body).json()["code"] == "loopback_link"
    job = stack.submit({"provider": "selfie", "input": {}})
    blocker = eventually(lambda: stack.get(job)["blocker"])
    assert "payonce secrets set selfie" in blocker["message"]
    assert url_for(stack.services, stack.services.jobs.require(job["id"]), "token") is None


@on_both_homes
def test_lists_come_newest_first_in_pages_and_filter_by_status_key_and_owner(deploy):
    stack = deploy(SUME)
    acme = stack.new_key("acme")
    stack.submit({**VIDEO, "input": {"model": "m", "prompt": "[fail]"}}, key="k0")
    for number in range(1, 6):
        stack.submit(key=f"k{number}", token=acme if number % 2 else None)
    eventually(lambda: all(job["terminal"] for job in stack.jobs()))

    def keys(query, **options):
        found, cursor = [], ""
        while cursor is not None:
            page = stack.call("GET", f"/v1/jobs?limit=2&cursor={cursor}&{query}", **options).json()
            assert all("output" not in job for job in page["jobs"])
            found, cursor = found + [job["key"] for job in page["jobs"]], page["next_cursor"]
        return found

    assert keys("") == ["k5", "k4", "k3", "k2", "k1", "k0"]
    assert keys("status=failed") == ["k0"]
    assert (
        keys("", token=acme)
        == keys("owner=acme")
        == keys("status=succeeded", token=acme)
        == ["k5", "k3", "k1"]
    )
    assert keys("key=k3") == keys("key=k3", token=acme) == ["k3"]
    assert keys("key=k2", token=acme) == keys("owner=admin", token=acme) == keys("key=k3&status=failed") == []
    found = stack.call("POST", "/v1/jobs/lookup", {"keys": ["k3", "k2", "none", "k1"]}, token=acme).json()[
        "jobs"
    ]
    assert [job["key"] for job in found] == ["k3", "k1"]


def test_simultaneous_requests_each_get_their_own_answer(deploy, monkeypatch):
    stack, together = deploy(SUME), threading.Barrier(2)
    jobs, identify = [stack.submit(), stack.submit()], callers.identify

    def identify_once_both_are_routed(svc, authorization):
        together.wait(30)
        return identify(svc, authorization)

    monkeypatch.setattr(callers, "identify", identify_once_both_are_routed)
    with ThreadPoolExecutor(2) as pool:
        assert [job["id"] for job in pool.map(stack.get, jobs)] == [job["id"] for job in jobs]


def test_reading_a_job_never_calls_the_provider(deploy):
    stack = deploy(SUME + "min_interval_seconds = 1000", speed=1)
    stack.provider.duration_seconds = 10**6
    job = stack.until(stack.submit(), "running")
    assert 1 <= stack.get(job)["next_poll_after_seconds"] <= 30
    assert [request.route for request in stack.provider.requests] == ["submit"]


def test_only_listed_origins_get_cors_headers(deploy):
    stack = deploy(SUME + '[access]\ncors_origins = ["https://app.example.com"]')
    for method, path in (("OPTIONS", "/v1/jobs"), ("OPTIONS", "/v1/jobs/x/cancel"), ("GET", "/v1/jobs")):
        for origin, allowed in (
            ("https://app.example.com", True),
            ("https://app.example.com.evil.test", False),
        ):
            reply = requests.request(method, stack.api_url + path, headers={"Origin": origin}, timeout=30)
            assert reply.headers.get("Access-Control-Allow-Origin") == (origin if allowed else None)
