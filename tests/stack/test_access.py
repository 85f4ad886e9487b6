"""Keys, tokens and JWTs: who gets what."""

import gzip
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import rsa

from payonce.api import main_routes, oidc, provider_routes
from payonce.config.model import Oidc
from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.net.transport import HttpReply, http_transport
from tests.harness import eventually
from tests.stack.driver import ANALYSIS, SELFIE, Driver

PUBLIC = """
public = true
[presets.private]
provider = "selfie"
input = { type = "staff_only" }
[caps.deployment]
jobs_per_day = 1000
[caps.end_user]
jobs_per_day = 2
"""
ISSUER_KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))


@pytest.fixture(scope="module")
def issuer():
    public = jwt.algorithms.RSAAlgorithm.to_jwk(ISSUER_KEY.public_key(), as_dict=True) | {"kid": "1"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "keys")
            is_padded = self.path.startswith("/padded")
            found = {"keys": [public]} if self.path == "/keys" or is_padded else {"jwks_uri": f"{url}/moved"}
            body = json.dumps(found).encode() + b" " * (2 * limits.MB * is_padded)
            if self.path.endswith(".gz"):
                self.send_header("Content-Encoding", "gzip")
                body = gzip.compress(body)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield url
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def stack(issuer):
    with Driver(SELFIE + PUBLIC + f'[access.oidc]\nissuer = "{issuer}"\naudience = "app"') as started:
        yield started


def signed(issuer, key=ISSUER_KEY, algorithm="RS256", **changes):
    claims = {"iss": issuer, "aud": "app", "sub": "u1", "exp": time.time() + 600} | changes
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": "1"})


def mint(stack, token=None, **body):
    return stack.call("POST", "/v1/tokens", body, token=token).json()["token"]


def photo_job(stack, token):
    return stack.submit({"preset": "colors", "upload_id": stack.upload(token=token)}, token=token)


def assert_gets_nothing(stack, job, token, statuses=(404,)):
    path = f"/v1/jobs/{job['id']}"
    for method, suffix in (
        ("GET", ""),
        ("DELETE", ""),
        *(("POST", f"/{it}") for it in ("resume", "retry", "cancel")),
    ):
        assert stack.call(method, path + suffix, token=token).status_code in statuses
    assert job["id"] not in stack.call("GET", "/v1/jobs", token=token).text


def test_no_route_that_spends_or_reads_is_open(stack):
    routes = [*main_routes.ROUTES, *provider_routes.ROUTES]
    open_paths = {route.path for route in routes if route.roles is None and route.path.startswith("/v1")}
    assert open_paths <= {"/v1/openapi.json", "/v1/payonce.js", "/v1/hooks/{id}/{token}"}
    wrong_key = stack.api_key[:-1] + ("a" if stack.api_key[-1] != "a" else "b")
    for route in (route for route in routes if route.roles):
        url = stack.api_url + route.path.format(id="job_" + "0" * 32, key_id="k", name="selfie")
        for given in (
            None,
            "Bearer ",
            f"Bearer {wrong_key}",
            f"Basic {stack.api_key}",
            "Bearer pot_x",
            "Bearer é",
        ):
            reply = requests.request(route.method, url, headers={"Authorization": given}, timeout=30)
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_keys_are_stored_hashed_and_revoked_at_once_and_the_owner_outlives_them(stack):
    made = stack.call("POST", "/v1/keys", {"owner": "studio", "label": "ci"}).json()
    job = stack.submit(ANALYSIS, token=made["key"])
    table = stack.table_text()
    listed = stack.call("GET", "/v1/keys").text
    assert made["id"] in listed
    assert made["key"][-30:] not in table + listed
    assert stack.call("DELETE", f"/v1/keys/{made['id']}").status_code == 204
    assert_gets_nothing(stack, job, made["key"], (401,))
    assert [it["id"] for it in stack.jobs(token=stack.new_key("studio"))] == [job["id"]]


def test_an_owner_sees_only_its_own_jobs_and_cannot_act_as_an_admin(stack):
    acme, other = stack.new_key("acme"), stack.new_key("other")
    job = stack.submit(ANALYSIS, key="shared", token=acme)
    assert stack.submit(ANALYSIS, key="shared", token=other)["id"] != job["id"]
    assert_gets_nothing(stack, job, other)
    assert stack.call("POST", "/v1/tokens", {"job_id": job["id"]}, token=other).status_code == 404
    assert stack.get(job)["owner"] == "acme"
    assert stack.act(job, "resolve", {"abandon": True}, token=acme).status_code == 403
    assert stack.call("POST", "/v1/keys", {"owner": "admin"}, token=acme).status_code == 403
    assert stack.post_job({"provider": "selfie", "provider_job_id": "x"}, token=acme).status_code == 403
    assert stack.call("POST", "/v1/keys", {"owner": "user:u1"}).status_code == 400


def test_a_job_token_reads_that_job_and_nothing_else_until_it_expires(stack):
    job, another = stack.submit(ANALYSIS), stack.submit(ANALYSIS)
    token = mint(stack, job_id=job["id"])
    assert stack.call("GET", f"/v1/jobs/{job['id']}", token=token).status_code == 200
    assert (
        stack.act(job, "cancel", token=token).status_code
        == stack.post_job(ANALYSIS, token=token).status_code
        == 403
    )
    assert_gets_nothing(stack, another, token, (403, 404))
    brief = mint(stack, job_id=job["id"], expires_in_seconds=1)
    eventually(lambda: stack.call("GET", f"/v1/jobs/{job['id']}", token=brief).status_code == 401)


def test_an_end_user_runs_only_public_presets_within_their_own_cap(stack):
    token = mint(stack, visitor="admin")
    upload_id = stack.upload(token=token)
    photo = {"preset": "colors", "upload_id": upload_id}
    for body in (
        ANALYSIS,
        {"preset": "private"},
        {**photo, "callback_url": stack.api_url},
        {**photo, "max_polls": 1000},
    ):
        assert stack.post_job(body, token=token).status_code == 403
    for method, path in (
        ("POST", "tokens"),
        ("GET", "keys"),
        ("GET", "providers"),
        ("GET", "callback-secret"),
    ):
        assert stack.call(method, f"/v1/{path}", token=token).status_code == 403
    assert [it["name"] for it in stack.call("GET", "/v1/presets", token=token).json()["presets"]] == [
        "colors"
    ]
    assert [stack.post_job(photo, token=token).status_code for _ in range(3)] == [202, 202, 429]
    assert len(stack.jobs(token=mint(stack, visitor="admin"))) == 2


def test_visitors_see_neither_each_others_jobs_nor_uploads(stack, issuer):
    token = mint(stack, visitor="u1")
    job, upload_id = photo_job(stack, token), stack.upload(token=token)
    same_name_elsewhere = mint(stack, token=stack.new_key("another-app"), visitor="u1")
    for other in (mint(stack), mint(stack, visitor="u2"), same_name_elsewhere, signed(issuer, sub="u1")):
        assert_gets_nothing(stack, job, other)
        assert (
            stack.post_job({"preset": "colors", "upload_id": upload_id}, token=other).json()["code"]
            == "upload_not_found"
        )


def test_only_a_valid_jwt_from_the_issuer_stands_for_its_user(stack, issuer):
    job = stack.until(photo_job(stack, signed(issuer)), "succeeded")
    cognito_access_token = signed(issuer, aud=None, client_id="app")
    assert stack.call("GET", f"/v1/jobs/{job['id']}", token=cognito_access_token).json()["files"]
    assert_gets_nothing(stack, job, signed(issuer, sub="u2"))
    for bad in (
        signed(issuer, exp=time.time() - 60),
        signed(issuer, exp=None),
        signed(issuer, key=None, algorithm="none"),
        signed(issuer, key="a guessed secret of thirty-two bytes", algorithm="HS256"),
        signed(issuer, key=OTHER_KEY),
        signed(issuer, aud="another-app"),
        signed(issuer, aud="another-app", client_id="app"),
        signed(issuer, aud=None),
        signed(issuer, iss="https://elsewhere.invalid"),
        signed(issuer, sub=None),
        "not.a.jwt",
    ):
        assert_gets_nothing(stack, job, bad, (401,))


@pytest.mark.parametrize("stored", ["with a byte order mark", "gzip"])
def test_an_issuers_keys_are_read_however_their_file_was_stored(stored):
    public = jwt.algorithms.RSAAlgorithm.to_jwk(ISSUER_KEY.public_key(), as_dict=True) | {"kid": "1"}
    keys, issuer = json.dumps({"keys": [public]}), f"https://{stored[:4]}.invalid"
    reply = HttpReply(200, {}, keys.encode("utf-8-sig"))
    if stored == "gzip":
        reply = HttpReply(200, {"content-encoding": "gzip"}, gzip.compress(keys.encode()))
    settings = Oidc(issuer=issuer, audience="app", jwks_url=f"{issuer}/keys")
    assert oidc.subject(settings, signed(issuer), lambda request: reply) == "u1"


@pytest.mark.parametrize("place", ["http://keys.invalid/k", "http://127.0.0.1:1/k"])
@pytest.mark.parametrize("led_by", ["jwks_uri", "redirect"])
def test_an_issuer_cannot_lead_to_keys_on_plain_http(led_by, place):
    settings, fetched = Oidc(issuer=f"https://{led_by}.invalid", audience="app"), []
    reply = HttpReply(200, {}, json.dumps({"jwks_uri": place}).encode())
    if led_by == "redirect":
        reply = HttpReply(302, {"location": place})
    with pytest.raises(TransientError):
        oidc.subject(settings, signed(settings.issuer), lambda request: fetched.append(request.url) or reply)
    assert fetched == [f"{settings.issuer}/.well-known/openid-configuration"]


@pytest.mark.parametrize("path", ["/padded", "/padded.gz"])
def test_keys_in_a_file_of_megabytes_are_not_read(issuer, path):
    settings = Oidc(issuer=issuer, audience="app", jwks_url=issuer + path)
    with pytest.raises(TransientError):
        oidc.subject(settings, signed(issuer), http_transport)


def test_a_rotated_key_is_found_without_a_fetch_for_every_stranger_and_outlasts_the_issuers_outage():
    settings = Oidc(issuer="https://rotating.invalid", audience="app", jwks_url="https://rotating.invalid/k")
    token, fetched = signed(settings.issuer), []

    def subject(key_id):
        public = jwt.algorithms.RSAAlgorithm.to_jwk(ISSUER_KEY.public_key(), as_dict=True) | {"kid": key_id}
        reply = HttpReply(200 if key_id else 503, {}, json.dumps({"keys": [public]}).encode())
        return oidc.subject(settings, token, lambda request: fetched.append(request) or reply)

    assert (subject("an earlier key"), subject("1"), len(fetched)) == (None, None, 1)
    oidc._latest_keys.cache_clear()
    assert (subject("1"), len(fetched)) == ("u1", 2)
    oidc._latest_keys.cache_clear()
    oidc._usual_keys.cache_clear()
    assert (subject(None), len(fetched)) == ("u1", 3)
