"""All that is not AWS: the simulated providers, their files, and whoever receives callbacks."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

from payonce.core.errors import TransientError
from payonce.net.transport import Exchange, HttpReply, HttpRequest, NeverConnected, NoReply
from payonce.net.web import Download, LinkDead, Web
from payonce_tools.simulator import Received, Simulator
from tests.world.calls import Fault, Outside


class Internet(Web):
    downloads_at_once = 1  # The virtual clock has one thread.

    def __init__(self, outside: Outside, simulators: Mapping[str, Simulator]) -> None:
        self.callbacks: list[dict[str, Any]] = []  # This has the body of each callback that arrived.
        self.callback_status = 200
        # This is called with each request that a provider has served.
        self.after_request: Callable[[Simulator, Received], None] = lambda simulator, request: None
        self._outside = outside
        self._by_host = {
            urlsplit(url).netloc: simulator
            for simulator in simulators.values()
            for url in (simulator.url, simulator.files_url)
        }

    def transport(self, request: HttpRequest) -> Exchange:
        parts = urlsplit(request.url)
        simulator, route = self._by_host[parts.netloc], "download"
        if not request.url.startswith(simulator.files_url):
            asked = Received(request.method, unquote(parts.path), {}, {}, b"", None, 0)
            route = str(simulator.dialect.locate(asked)[0])

        def work() -> Exchange:
            if request.not_after is not None and self._outside.clock.now() >= request.not_after:
                return NeverConnected("the time for sending it had passed")
            with self._outside.within(None):
                reply = simulator.transport(request)
                if not isinstance(reply, NeverConnected):
                    self.after_request(simulator, simulator.requests[-1])
            return reply

        return self._outside.call("provider", route, {"request": request}, work, _no_reply)

    @contextmanager
    def open(
        self, url: str, headers_for: Callable[[str], dict[str, str]], *, trusted_origin: str | None = None
    ) -> Iterator[Download]:
        reply = self.transport(HttpRequest("GET", url, headers_for(url)))
        if isinstance(reply, HttpReply) and (moved := reply.headers.get("location")):
            reply = self.transport(HttpRequest("GET", moved, headers_for(moved)))
        if isinstance(reply, HttpReply) and reply.status in (401, 403, 404, 410):
            raise LinkDead(f"the provider answered {reply.status}")
        if not isinstance(reply, HttpReply) or reply.status != 200:
            raise TransientError("the provider did not send the file")
        yield Download(reply.headers.get("content-type"), iter([reply.body]))

    def post(self, url: str, body: bytes, headers: Mapping[str, str], *, allow_loopback: bool = False) -> int:
        def work() -> int:
            self.callbacks.append(json.loads(body))
            return self.callback_status

        return self._outside.call("callback", "post", {"url": url}, work, _broken)


def _no_reply(fault: Fault) -> Exchange:
    if fault in ("refuse", "conflict"):
        return NeverConnected("ConnectionRefusedError")
    return NoReply("the connection broke (RemoteDisconnected)")


def _broken(fault: Fault) -> NoReturn:
    raise TransientError("the connection broke")
