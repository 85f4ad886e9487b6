"""What a phone and its network do to a page."""

import json
import time
from contextlib import contextmanager

from tests.harness import eventually

CORS = {"Access-Control-Allow-Origin": "*"}

_SET_HIDDEN = """hidden => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
}"""


def until(page, check, seconds=60):
    """Waits by Playwright's own sleep, which keeps delivering the page's requests meanwhile."""
    return eventually(check, seconds, sleep=lambda pause: page.wait_for_timeout(1000 * pause))


def stop_clock(page):
    """Stops the page's clock, so that no timer fires unless the test lets time pass."""
    page.clock.install()
    page.clock.pause_at(time.time() + 600)


def set_hidden(page, hidden):
    """Fakes the page's visibility and its event, since Playwright keeps every page visible."""
    page.evaluate(_SET_HIDDEN, hidden)


@contextmanager
def frozen(page, minutes):
    """Freezes the page's scripts for the block. The wall clock moves on, and the timers do not."""
    set_hidden(page, True)
    page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + minutes * 60)
    session = page.context.new_cdp_session(page)
    session.send("Debugger.enable")
    session.send("Debugger.pause")
    yield
    session.send("Debugger.disable")
    set_hidden(page, False)


def script(page, url, *faults):
    """Makes requests to `url` meet these faults in turn, and then go through.

    It returns a list that grows with each request.
    """
    seen = []

    def handle(route):
        fault = faults[len(seen)] if len(seen) < len(faults) else deliver
        fault(route)
        seen.append(route.request)

    page.route(url, handle)
    return seen


def deliver(route):
    route.continue_()


def drop(route):
    route.abort("connectionreset")


def hang(route):
    pass


def lose_reply(route):
    route.fetch()
    drop(route)


def hold_reply(route):
    route.fetch()


def answer(status, body=""):
    return lambda route: route.fulfill(status=status, body=body, headers=CORS)


def altered(**fields):
    def fault(route):
        reply = route.fetch()
        route.fulfill(response=reply, body=json.dumps(reply.json() | fields))

    return fault
