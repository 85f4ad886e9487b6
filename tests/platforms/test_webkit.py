"""The browser client's hardest cases and the page's main path, with real timers and real connections."""

import uuid

import pytest

from tests.browser.app import Site
from tests.browser.deployment import PHOTO, VIDEO, Deployment
from tests.harness import eventually
from tests.platforms import webkit
from tests.samples.chain_presets import AFTER_A_PICK, STILLS, TAKES, config_text, picked
from tests.stack.command_line import batch, connected

CREATE = "POST /v1/jobs"
LOAD_CLIENT = """import(`${it.url}/v1/payonce.js`).then(({ Payonce }) => {
  window.client = new Payonce(it);
})"""


@pytest.fixture(scope="module")
def display():
    with webkit.virtual_screen() as name:
        yield name


@pytest.fixture
def browser(display, tmp_path):
    with webkit.browser(display, tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def site():
    with Site() as started:
        yield started


@pytest.fixture
def stack(site):
    with Deployment(site.url) as started:
        started.begin_test()
        yield started


@pytest.fixture
def network(stack):
    with webkit.Network(stack.api_url) as started:
        yield started


@pytest.fixture
def reload_app(browser, site, stack, network):
    """Opens a site on another origin that has the client, and gives a way to reload it."""
    options = {"url": network.url, "token": stack.token(str(uuid.uuid4()))}
    browser.go(site.url)
    browser.evaluate(LOAD_CLIENT, options)

    def reload():
        browser.reload()
        browser.evaluate(LOAD_CLIENT, options)

    return reload


@pytest.mark.usefixtures("reload_app")
def test_a_lost_response_is_asked_for_again_under_the_same_key(browser, network, stack):
    network.faults[CREATE] = ["lose_response"] * 2
    job = browser.evaluate("client.start(it)", VIDEO)

    assert [headers["Idempotency-Key"] for headers in network.requests(CREATE)] == [job["key"]] * 3
    assert len(stack.charges()) == 1


@pytest.mark.parametrize("fault", ["hold_request", "hold_response"])
def test_a_reload_during_a_start_with_a_photo_leads_to_one_job(browser, network, stack, reload_app, fault):
    network.faults[CREATE] = [fault]
    browser.type("//input", PHOTO)
    browser.evaluate("begin(client.start({ preset: 'animate', file: photo() }))")
    (first,) = eventually(lambda: network.requests(CREATE))
    reload_app()

    job = browser.evaluate("client.recover()")
    assert job is not None
    assert job["key"] == first["Idempotency-Key"]
    assert len(stack.charges()) == 1


@pytest.mark.usefixtures("reload_app")
def test_a_page_back_from_the_background_drops_its_dead_poll_and_gets_the_result(browser, network, stack):
    job = browser.evaluate("client.start(it)", VIDEO)
    poll = f"GET /v1/jobs/{job['id']}"
    network.faults[poll] = ["hold_request"]
    # With no timer to give up on that poll, only the page's return can end the wait.
    browser.evaluate("void (window.setTimeout = () => 0)")
    browser.evaluate("begin(client.wait(it))", job["id"])
    eventually(lambda: network.requests(poll))

    with browser.in_the_background():
        stack.finish(job)

    assert eventually(lambda: browser.evaluate("outcomes[0]"))["value"]["status"] == "succeeded"
    assert len(stack.charges()) == 1


def sign_in(browser, stack):
    browser.go(stack.api_url)
    browser.fill("API key or token", stack.api_key)
    browser.press("Sign in")
    browser.shows("New job")


def test_on_the_page_a_photo_becomes_a_video_for_one_charge(browser, stack):
    def start():
        browser.go(f"{stack.api_url}/#/new?preset=animate")
        browser.shows("Photo or file")
        browser.fill("Photo or file", PHOTO)
        browser.shows("Estimated cost: $0.50")
        browser.press("Start job")

    sign_in(browser, stack)
    start()
    browser.shows("Running", "main > .title .badge")
    browser.reload()
    browser.shows("Running", "main > .title .badge")
    (job,) = stack.jobs()
    stack.finish(job)
    browser.shows("Succeeded", "main > .title .badge")
    # This WebKit has no H.264 decoder, so the video is fetched and not played.
    link = eventually(lambda: browser.evaluate("document.querySelector('video')?.src"))
    size = browser.evaluate("fetch(it).then((response) => response.blob()).then((file) => file.size)", link)
    assert size == stack.get(job)["files"][0]["bytes"]

    start()
    browser.shows("You ran exactly this before")
    assert len(stack.charges()) == 1


def test_on_the_page_a_take_of_a_batch_is_picked_and_paid_for_once(browser, deploy, monkeypatch, tmp_path):
    painter = 'input = { model = "painter"'
    config = config_text(more=TAKES).replace(painter, f'endpoint = "image-router/generate"\n{painter}')
    stack = connected(deploy(config), monkeypatch, tmp_path)
    batch("key,prompt,motion\n01,a fox,pan\n", "--preset scene -y --wait", exits=4)
    (chain,) = stack.jobs("preset=scene")

    sign_in(browser, stack)
    browser.go(f"{stack.api_url}/#/batches")
    browser.click("//a[contains(., 'shots.csv')]")
    eventually(lambda: browser.evaluate("document.querySelector('.tiles canvas, .tiles img') !== null"))
    browser.press("Pick Still 2")
    browser.shows("Estimated cost: $0.51", "dialog[open]")
    browser.press("Pay and pick", within="//dialog")
    browser.shows("Still 2", ".tiles .picked")

    assert picked(stack.until(chain, "succeeded")) == [2]
    assert [charge.body["model"] for charge in stack.ledger] == STILLS + AFTER_A_PICK
