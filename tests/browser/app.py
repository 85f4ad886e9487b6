"""Someone's own site, on another origin, that imports the client from the API."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.browser import phone


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Page)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(Path(__file__).with_name("app.html").read_bytes())

    def log_message(self, *_):
        pass


class App:
    """One tab. Its clock stands still, so a test sees each pause and timeout, and steps through it."""

    def __init__(self, context, site_url, api_url):
        self.site_url, self.api_url = site_url, api_url
        self.page = context.new_page()
        if len(context.pages) == 1:
            phone.stop_clock(self.page)

    def open(self, token):
        self.token = token
        self.page.goto(self.site_url)
        self.page.evaluate(
            """async ([url, token]) => {
              Object.assign(window, await import(`${url}/v1/payonce.js`), { url });
              window.client = new Payonce({ url, token });
            }""",
            [self.api_url, token],
        )
        return self

    def reload(self):
        return self.open(self.token)

    def second_tab(self):
        return App(self.page.context, self.site_url, self.api_url).open(self.token)

    def choose_photo(self, data=b"a photo", content_type="image/jpeg"):
        self.page.set_input_files("input", {"name": "me.jpg", "mimeType": content_type, "buffer": data})

    def script(self, path, *faults):
        return phone.script(self.page, self.api_url + path, *faults)

    def until(self, check):
        return phone.until(self.page, check)

    def begin(self, call, argument=None):
        """Starts a call such as `client.wait(it)`, where `it` is `argument`, and does not wait."""
        return PendingCall(self, self.page.evaluate(f"it => begin({call})", argument))

    def do(self, call, argument=None):
        return self.begin(call, argument).value()

    def expect_timer(self, seconds):
        self.until(lambda: self.page.evaluate("[...timers.values()]") == [seconds])

    def step(self, *timers):
        """Checks, for each number, that the client is waiting that many seconds, and lets them pass."""
        for seconds in timers:
            self.expect_timer(seconds)
            self.page.clock.run_for(round(seconds * 1000))


class PendingCall:
    def __init__(self, app, index):
        self._app, self._index = app, index

    def outcome(self):
        return self._app.page.evaluate(f"outcomes[{self._index}]")

    def value(self):
        outcome = self._app.until(self.outcome)
        assert "error" not in outcome, outcome
        return outcome["value"]

    def error(self):
        outcome = self._app.until(self.outcome)
        assert "error" in outcome, outcome
        return outcome["error"]
