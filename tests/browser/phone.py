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
    """From here on no timer fires unless the test lets time pass."""
    page.clock.install()
    page.clock.pause_at(time.time() + 600)


def set_hidden(page, hidden):
    """Playwright keeps every page visible, so the property and its event are stood in for."""
    page.evaluate(_SET_HIDDEN, hidden)


@contextmanager
def frozen(page, minutes):
    """No script runs inside this block. Afterwards the wall clock has moved on, and the timers have not."""
    set_hidden(page, True)
    page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + minutes * 60)
    session = page.context.new_cdp_session(page)
    session.send("Debugger.enable")
    session.send("Debugger.pause")
    yield
    session.send("Debugger.disable")
    set_hidden(page, False)


def script(page, url, *faults):
    """Requests to `url` meet these faults in turn, and then go through. Gives the list of requests so far."""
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
