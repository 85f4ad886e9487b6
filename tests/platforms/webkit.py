"""WebKit, the engine of Safari and of every browser on an iPhone, driven through WebDriver."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import requests

from tests.harness import eventually
from tests.platforms.programs import free_ports
from tests.programs import is_listening, run, server

_NOT_READY = ("stale element reference", "element not interactable", "element click intercepted")


class NotReady(Exception):
    """The element was redrawn, is hidden, or takes no click until an animation has ended."""


@contextmanager
def virtual_screen():
    """Gives the name of a display that has only a local socket."""
    with server("Xvfb", "-displayfd", 1, "-nolisten", "tcp", "-noreset", stdout=subprocess.PIPE) as screen:
        yield f":{int(screen.stdout.readline())}"
        screen.terminate()  # It then removes its socket.
        screen.wait()


@contextmanager
def browser(display, home):
    (port,) = free_ports(1)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "DISPLAY": display,
        "LANG": "C.UTF-8",
        "NO_AT_BRIDGE": "1",
        "WEBKIT_DISABLE_COMPOSITING_MODE": "1",  # There is no graphics card.
    }
    with server("WebKitWebDriver", "--host=127.0.0.1", f"--port={port}", env=environment) as driver:
        eventually(lambda: is_listening(port))
        yield Browser(f"http://127.0.0.1:{port}/session", driver.pid, environment)


class Browser:
    def __init__(self, url, process_group, environment):
        self._url, self._process_group, self._environment = url, process_group, environment
        timeouts = {"implicit": 60_000, "script": 60_000}
        self._url += "/" + self._call("", capabilities={"alwaysMatch": {"timeouts": timeouts}})["sessionId"]

    def _call(self, path, **body):
        response = requests.post(self._url + path, json=body, timeout=120)
        value = response.json()["value"]
        if not response.ok and value["error"] in _NOT_READY:
            raise NotReady
        assert response.ok, f"{path} {body}: {value}"
        return value

    def go(self, url):
        self._call("/url", url=url)

    def reload(self):
        self._call("/refresh")

    def evaluate(self, expression, argument=None):
        """Evaluates JavaScript in which `it` is `argument`, and awaits any promise."""
        return self._call(
            "/execute/sync", script=f"const [it] = arguments; return {expression}", args=[argument]
        )

    def _use(self, xpath, action, **body):
        def is_done():
            with suppress(NotReady):
                (element,) = self._call("/element", using="xpath", value=xpath).values()
                self._call(f"/element/{element}/{action}", **body)
                return True

        eventually(is_done)

    def type(self, xpath, text):
        self._use(xpath, "value", text=str(text))

    def click(self, xpath):
        self._use(xpath, "click")

    def fill(self, label, text):
        self.type(f"//*[@id = //label[starts-with(normalize-space(), '{label}')]/@for]", text)

    def press(self, name, within=""):
        named = f"normalize-space() = '{name}' or @aria-label = '{name}'"
        self.click(f"{within}//button[({named}) and not(@disabled)]")

    def shows(self, text, selector="main"):
        eventually(lambda: text in self.evaluate("document.querySelector(it)?.innerText ?? ''", selector))

    @contextmanager
    def in_the_background(self):
        """Hides the window and then stops all of the browser's processes, as a locked phone does."""
        xdotool = partial(run, "xdotool", cwd=None, env=self._environment)
        (window,) = xdotool("search", "--sync", "--onlyvisible", "--class", "MiniBrowser").stdout.split()
        xdotool("windowunmap", "--sync", window)
        eventually(lambda: self.evaluate("document.hidden"))
        os.killpg(self._process_group, signal.SIGSTOP)
        yield
        os.killpg(self._process_group, signal.SIGCONT)
        xdotool("windowmap", "--sync", window)


class Network(ThreadingHTTPServer):
    """Stands between the browser and the API, since WebDriver cannot make a request fail.

    `faults` has what happens to the next requests of a method and path, such as "POST /v1/jobs".
    """

    def __init__(self, api_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.api, self.url = urlsplit(api_url).netloc, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.seen, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def requests(self, line):
        """Returns the headers of each request with this method and path that met a fault or was answered."""
        return [headers for seen, headers in self.seen if seen == line]

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        line, network = f"{self.command} {self.path}", self.server
        fault = network.faults[line].pop(0) if network.faults.get(line) else None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault != "hold_request":
            api = HTTPConnection(network.api, timeout=60)
            api.request(self.command, self.path, body, dict(self.headers) | {"Host": network.api})
            response = api.getresponse()
            content = response.read()
            api.close()
        network.seen.append((line, self.headers))
        if fault in ("hold_request", "hold_response"):
            network.closing.wait()
        elif fault != "lose_response":
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_OPTIONS = relay
