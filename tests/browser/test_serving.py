import gzip

import pytest
import requests
from boto3 import Session

from payonce.api.page.routes import page_headers
from payonce.homes.aws.clients import Aws
from payonce.homes.aws.home import AwsHome
from payonce.jobs.services import Services
from tests.browser.phone import until


def get(stack, path, **headers):
    return requests.get(stack.api_url + path, headers=headers, timeout=60)


def test_the_client_is_under_6_kb_gzipped_as_served(stack):
    reply = get(stack, "/v1/payonce.js")

    assert reply.headers["Content-Type"].startswith("text/javascript")
    assert b"export class Payonce " in reply.content
    assert len(gzip.compress(reply.content, 6)) < 6000


def test_an_unchanged_file_is_not_sent_again(stack):
    tag = get(stack, "/assets/main.js").headers["ETag"]

    assert get(stack, "/assets/main.js", **{"If-None-Match": tag}).status_code == 304
    assert get(stack, "/assets/base.css", **{"If-None-Match": tag}).status_code == 200


@pytest.mark.parametrize("name", ["missing.js", "index.html", "..%2Froutes.py"])
def test_only_the_pages_assets_are_served(stack, name):
    assert get(stack, f"/assets/{name}").status_code == 404


@pytest.mark.emulator
def test_on_aws_the_policy_allows_only_the_two_buckets_own_hosts(deploy):
    stack = deploy()
    aws = Aws(Session(aws_access_key_id="local", aws_secret_access_key="local", region_name="eu-west-1"))
    policy = page_headers(Services(AwsHome(stack.settings, aws), stack.services.config))[
        "Content-Security-Policy"
    ]

    inbox, results = (f"https://{stack.name}-{it}.s3.eu-west-1.amazonaws.com" for it in ("inbox", "results"))
    directives = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert directives["connect-src"] == f"'self' {inbox} {results}"
    assert directives["img-src"] == f"'self' {inbox} {results}"
    assert directives["media-src"] == results
    assert directives["script-src"] == directives["style-src"] == "'self'"
    assert directives["default-src"] == directives["frame-ancestors"] == "'none'"


def test_the_browser_enforces_the_policy(stack, screen):
    screen.page.goto(stack.api_url)
    screen.page.evaluate("document.body.setAttribute('style', 'color: red')")
    refusal = screen.page.evaluate("try { document.body.innerHTML = '<b>'; } catch (error) { error.name }")
    until(screen.page, lambda: len(screen.faults) == 2)

    assert refusal == "TypeError"
    assert [fault.split()[0] for fault in screen.faults] == ["style-src-attr", "require-trusted-types-for"]
    screen.faults.clear()
