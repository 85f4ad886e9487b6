"""Each file shares one Chromium and one stack. Each test has its own browser profile and its own user."""

import re
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.app import App, Site
from tests.browser.deployment import Deployment
from tests.browser.screen import Screen

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Without these features turned off, each new profile would start renderers for an address bar that nobody
# sees, and a spare one.
UNSEEN = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,SpareRendererForSitePerProcess"
PHONE = {"width": 390, "height": 800}
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


def launch(playwright, *more):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, *more])


@pytest.fixture(scope="session")
def features_off():
    """Returns Playwright's --disable-features flag with ours added, since Chromium heeds only the last."""
    with sync_playwright() as playwright:
        line = launch(playwright).new_browser_cdp_session().send("SystemInfo.getInfo")["commandLine"]
    return f"{re.search('--disable-features=[^ ]+', line)[0]},{UNSEEN}"


# The browser cannot last the session, or Playwright's event loop would still run during other folders' tests.
@pytest.fixture(scope="module")
def browser(features_off):
    with sync_playwright() as playwright:
        yield launch(playwright, features_off)


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def shared_stack(site):
    with Deployment(site.url) as stack:
        yield stack


@pytest.fixture
def stack(shared_stack):
    shared_stack.begin_test()
    yield shared_stack
    shared_stack.end_test()


@pytest.fixture
def context(browser):
    context = browser.new_context(viewport=PHONE, locale="en-US")
    context.set_default_timeout(PATIENCE_MS)
    yield context
    context.close()


@pytest.fixture
def app(stack, context, site):
    """Opens a site on the allow-list, with the client signed in as a new visitor."""
    return App(context, site.url, stack.api_url).open(stack.token(str(uuid.uuid4())))


@pytest.fixture
def screen(context):
    """Gives a tab for payonce's own page, and fails the test if the page breaks its policy or throws."""
    screen = Screen(context.new_page())
    yield screen
    assert screen.faults == []


@pytest.fixture
def key(screen, stack):
    """Signs the page in with a new owner's API key, and returns the key.

    The page's pauses between tries are cut to a twentieth.
    """
    screen.page.add_init_script(
        "const set = setTimeout; setTimeout = (it, ms) => set(it, ms === 1000 || ms === 2000 ? ms / 20 : ms)"
    )
    key = stack.new_key(uuid.uuid4().hex)
    screen.sign_in(stack.api_url, key)
    return key
