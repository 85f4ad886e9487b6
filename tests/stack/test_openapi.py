"""The OpenAPI document against the API itself."""

import re

import pytest
import requests
from hypothesis import HealthCheck, Phase, given, settings

from payonce.api import main_routes, provider_routes
from payonce.core.batches import Location
from payonce_tools.simulator import Canned, Drop
from tests.sizes import size
from tests.stack.driver import ANALYSIS, SELFIE, SUME, VIDEO, Driver

ROUTES = [route for route in (*main_routes.ROUTES, *provider_routes.ROUTES) if route.replies]
# A route that takes nothing has nothing to get wrong.
CASES = [
    pytest.param(route, mode, id=f"{route.function.__name__}-{mode}")
    for route in ROUTES
    for mode in ("positive", "negative")
    if mode == "positive" or route.body or route.query or "{" in route.path
]


@pytest.fixture(scope="module")
def stack():
    with Driver(SUME + SELFIE) as started:
        started.simulators["selfie"].inject("submit", Canned(400))
        started.simulators["selfie"].inject("submit", Drop())
        started.known = [
            started.until(started.submit(body), status)["id"]
            for body, status in (
                (ANALYSIS, "failed"),
                (ANALYSIS, "unconfirmed"),
                (VIDEO, "succeeded"),
                (ANALYSIS, "succeeded"),
            )
        ]
        # A made-up callback_url must never be called.
        started.functions.handlers["callback"] = lambda event, context: {"batchItemFailures": []}
        yield started


@pytest.fixture(scope="module")
def document(stack):
    import schemathesis  # This is slow to import.

    return schemathesis.openapi.from_url(f"{stack.api_url}/v1/openapi.json")


@pytest.fixture(scope="module")
def send(stack):
    """Sends a case, and checks its reply against the document."""
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi import checks as spec

    checks = [
        not_a_server_error,
        spec.status_code_conformance,
        spec.content_type_conformance,
        spec.response_headers_conformance,
        spec.response_schema_conformance,
    ]
    headers = {"Authorization": f"Bearer {stack.api_key}"}
    with requests.Session() as session:
        session.trust_env = False
        yield lambda case: case.call_and_validate(session=session, headers=headers, checks=checks)


def test_the_document_is_valid_and_has_every_route_of_the_contract(document):
    document.validate()
    jobs = ("", "/{id}", *(f"/{{id}}/{action}" for action in ("resume", "resolve", "cancel", "retry")))
    assert {*(f"/v1/jobs{it}" for it in jobs), "/v1/tokens", "/v1/uploads"} <= set(
        document.raw_schema["paths"]
    )


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("/v1/jobs/{id}", "id", "job_" + "0" * 32),
        ("/v1/batches/{id}", "id", Location("s3", "shots.csv").batch_id("clip")),
        ("/v1/sheets/{id}", "id", Location("s3", "shots.csv").sheet_id),
        ("/v1/jobs/{id}/files/{name}", "name", "video-1.mp4"),
        ("/v1/providers/{name}/model", "model", "owner/model"),
    ],
)
def test_the_document_requires_and_allows_what_a_route_needs(document, path, name, value):
    (parameter,) = (
        it for it in document.raw_schema["paths"][path]["get"]["parameters"] if it["name"] == name
    )
    assert parameter.get("required")
    assert re.search(parameter["schema"].get("pattern", ""), value)


@pytest.mark.parametrize(("route", "mode"), CASES)
def test_no_request_gets_a_500_or_a_reply_that_the_document_does_not_describe(
    document, stack, send, route, mode
):
    from schemathesis import GenerationMode

    @given(document[route.path][route.method].as_strategy(generation_mode=GenerationMode(mode)))
    @settings(
        max_examples=size(12, sample=2), suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    def check(case):
        send(case)
        # A made-up id only ever reaches the 404, so the same request also goes to a job that exists.
        if "{id}" in route.path:
            stack.known.append(stack.known.pop(0))
            case.path_parameters = {**case.path_parameters, "id": stack.known[0]}
            send(case)

    check()


def test_a_created_job_matches_the_document(document, send):
    for status in (202, 200):
        case = document["/v1/jobs"]["POST"].Case(body=VIDEO, headers={"Idempotency-Key": "k"})
        assert send(case).status_code == status
