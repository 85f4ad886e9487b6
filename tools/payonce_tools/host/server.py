"""An HTTP server that can stop gracefully.

waitress has no public way to do that, so this module alone uses its internals, and its version is bounded.
"""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from payonce_tools.host.gateway import PAYLOAD_BYTES, App

_GRACE_SECONDS = 5


class Server:
    """Listens from the moment that it is made, so that its URL is known, and answers once it is started."""

    def __init__(self, host: str, port: int) -> None:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self._socket = socket.create_server(address[:2], family=family, backlog=1024)
        self.port: int = self._socket.getsockname()[1]
        reached_at = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{reached_at}]' if ':' in reached_at else reached_at}:{self.port}"
        self._channels: dict[int, Any] = {}
        self._stopped = False

    def start(self, app: App, *, threads: int = 32, body_bytes: int = 2 * PAYLOAD_BYTES) -> None:
        # waitress logs paths, and a webhook's path holds its secret.
        logging.getLogger("waitress").setLevel(logging.CRITICAL)
        self._waitress: Any = create_server(
            app,
            map=self._channels,
            sockets=[self._socket],
            threads=threads,
            connection_limit=500,
            max_request_body_size=body_bytes,
            ident="payonce",
        )
        self._thread = threading.Thread(target=self._serve, name="payonce-http", daemon=True)
        self._thread.start()

    def limit_bodies(self, body_bytes: int) -> None:
        self._waitress.adj.max_request_body_size = body_bytes

    def stop(self) -> None:
        """Stops listening, and gives the requests that are under way a few seconds to finish."""
        self._waitress.accepting = False
        until = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < until and any(
            it.requests or it.total_outbufs_len for it in list(self._waitress.active_channels.values())
        ):
            time.sleep(0.005)
        self._stopped = True
        with suppress(OSError):  # The loop may have stopped already, and closed its trigger.
            self._waitress.pull_trigger()
        self._thread.join()
        self._waitress.task_dispatcher.set_thread_count(0)

    def _serve(self) -> None:
        while not self._stopped:
            wasyncore.loop(timeout=1, use_poll=os.name == "posix", map=self._channels, count=1)
        wasyncore.close_all(self._channels)
