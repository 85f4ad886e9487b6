import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import phone
from tests.browser.app import App, Site
from tests.browser.deployment import PHOTO, VIDEO
from tests.browser.phone import answer


def hand_out(app, *tokens):
    """Gives the client a token function that returns these in turn, and fails in place of a None."""
    app.page.evaluate(
        """tokens => {
          window.left = tokens;
          const token = async () => left.shift() ?? Promise.reject(new TypeError("Failed to fetch"));
          window.client = new Payonce({ url, token });
        }""",
        list(tokens),
    )


def test_the_token_function_is_asked_again_only_after_a_401(app, stack):
    tokens = [stack.token("ada") for _ in range(3)]
    hand_out(app, *tokens)
    posts = app.script("/v1/jobs", answer(401))
    app.do("client.get(it)", app.do("client.start(it)", VIDEO))

    assert [post.headers["authorization"] for post in posts] == [f"Bearer {it}" for it in tokens[:2]]
    assert app.page.evaluate("left") == tokens[2:]
    assert len(stack.charges()) == 1


def test_a_new_token_for_another_user_sends_nothing(app, stack):
    hand_out(app, stack.token("one"), stack.token("another"))
    posts = app.script("/v1/jobs", answer(401))

    assert app.begin("client.start(it)", VIDEO).error()["code"] == "user_changed"
    assert len(posts) == 1


def test_a_token_function_that_fails_is_tried_again(app):
    hand_out(app, None, app.token)
    me = app.begin("client.me()")
    app.step(1)

    assert me.value()["role"] == "end_user"


def test_a_wrong_token_is_a_401(app):
    assert app.open("wrong").begin("client.list()").error()["status"] == 401


def test_an_allowed_origin_runs_a_job_from_photo_to_result(app, stack):
    app.choose_photo()
    run = app.begin("client.run({ preset: 'animate', file: photo() })")
    (job,) = app.until(lambda: stack.jobs(token=app.token))
    stack.finish(job)
    app.step(1)

    (file,) = run.value()["files"]
    assert len(app.page.request.get(file["url"]).body()) == file["bytes"]


@pytest.mark.parametrize("call", ["client.start(it)", "client.list()"])
def test_any_other_origin_can_import_the_client_but_not_use_it(context, stack, call):
    with Site() as stranger:
        app = App(context, stranger.url, stack.api_url).open(stack.token("visitor"))
        attempt = app.begin(call, VIDEO)
        app.step(1, 2)

        assert attempt.error()["code"] == "network"
    assert stack.charges() == []


def test_the_example_in_the_docs_survives_a_reload_and_plays_its_result(context, deploy, site):
    manual = (Path(__file__).parents[2] / "docs/reference/javascript-client.md").read_text(encoding="utf-8")
    toml, html = (re.search(f"```{kind}\n(.*?)```", manual, re.S)[1] for kind in ("toml", "html"))
    stack = deploy(toml.replace("https://app.example.com", site.url), speed=10)
    stack.provider.duration_seconds = 10**6
    token = stack.call("POST", "/v1/tokens", {"visitor": "user-42"}).json()
    page = context.new_page()
    page.route("**/payonce-token", lambda route: route.fulfill(json=token))

    def load():
        page.goto(site.url)
        page.set_content(html.replace("https://API", stack.api_url))

    load()
    page.set_input_files("input", PHOTO)
    page.get_by_role("button", name="Animate").click()
    expect(page.get_by_role("status")).to_have_text("running")
    load()
    stack.provider.finish()

    phone.until(page, lambda: page.locator("video").evaluate("it => it.videoWidth"))
    assert len(stack.provider.ledger) == 1

    # Nothing of the last photo shows while another uploads.
    posts = phone.script(page, f"{stack.files_url}/uploads/**", phone.hang)
    page.set_input_files("input", {"name": "b.jpg", "mimeType": "image/jpeg", "buffer": b"another photo"})
    page.get_by_role("button", name="Animate").click()
    phone.until(page, lambda: posts)
    expect(page.locator("video")).to_be_hidden()
    expect(page.get_by_role("status")).to_have_text("Sending")
    with page.expect_response("**/v1/jobs/lookup") as lookup:
        load()
    assert lookup.value.json()["jobs"] == []

    page.get_by_role("button", name="Animate").click()
    expect(page.get_by_role("status")).to_have_text("This needs a file. Choose one, and try again.")
    context.set_offline(True)
    page.get_by_role("button", name="Animate").click()
    expect(page.get_by_role("status")).to_contain_text("could not be reached")
    context.set_offline(False)
    expect(page.get_by_role("status")).to_have_text("")
