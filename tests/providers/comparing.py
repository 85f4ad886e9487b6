"""Helpers for comparing our requests with those of a vendor's client."""

import itertools

from payonce.core import inline_files

# These are the headers that every HTTP client adds in its own way, and the SDKs' telemetry.
INCIDENTAL = (
    "accept",
    "cache-control",
    "connection",
    "content-length",
    "host",
    "pragma",
    "user-agent",
    "x-stainless-",
    "x-goog-api-client",
    "sec-fetch-",
)


def essence(request):
    headers = {name: value for name, value in request.headers.items() if not name.startswith(INCIDENTAL)}
    if not request.body:
        headers.pop("content-type", None)
    if "idempotency-key" in headers:
        headers["idempotency-key"] = "any"
    query = {name: value for name, value in request.query.items() if (name, value) != ("logs", "false")}
    path = request.path.replace(request.job_id, "{id}")
    return request.route, request.method, path, query, headers, request.json


def distinct(requests):
    return [one for one, _ in itertools.groupby(map(essence, requests))]


def ticking(rig, step=0.2):
    """Makes every look at the simulator's clock move it, so that a job passes through each of its states."""
    ticks = itertools.count()
    rig.sim.now = lambda: rig.time + next(ticks) * step


def decoded(text):
    return b"".join(inline_files.decoded(text))
