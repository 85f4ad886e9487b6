"""Puts a simulator's core on a loopback socket, where a fault becomes a real broken connection."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from payonce.net.transport import HttpReply, HttpRequest
from payonce_tools.simulator.faults import Drip, Fault, Truncate

Serve = Callable[[HttpRequest], tuple[HttpReply | None, Fault | None]]


class SimulatorServer(ThreadingTCPServer):
    """Serves HTTP. The standard HTTPServer looks up its own name, which on macOS can take 35 seconds."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, serve: Serve) -> None:
        super().__init__(("127.0.0.1", 0), _FaultyHandler)
        self.serve = serve
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.connections = 0
        self._open: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections += 1
        self._open.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._open.discard(request)
        super().shutdown_request(request)

    def hang_up(self) -> None:
        """Closes every connection, as a server does with those left idle."""
        for connection in self._open.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        self.shutdown()
        self.hang_up()
        self.server_close()


class _FaultyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SimulatorServer

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def _body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            length = self.headers.get("content-length", "0")
            return self.rfile.read(int(length) if length.isdecimal() else 0)
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _answer(self) -> None:
        body = self._body()
        reply, fault = self.server.serve(
            HttpRequest(self.command, self.server.url + self.path, dict(self.headers.items()), body)
        )
        if reply is None:
            self.close_connection = True
            return
        headers = {"content-length": str(len(reply.body)), **reply.headers}
        if self.close_connection:
            headers["connection"] = "close"
        lines = [
            f"HTTP/1.1 {reply.status} Simulated",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        data = "\r\n".join([*lines, "", ""]).encode() + reply.body
        if isinstance(fault, Truncate):
            self.close_connection = True
            self.wfile.write(data[: len(data) - (len(reply.body) + 1) // 2])
        elif isinstance(fault, Drip):
            for byte in data:
                self.wfile.write(bytes([byte]))
                time.sleep(fault.seconds_per_byte)
        else:
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, format: str, *args: Any) -> None:
        pass
