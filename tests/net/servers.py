"""A server that sends raw bytes, for tests of what a real one should never send."""

import socket
import threading
from contextlib import suppress

PUBLIC = "93.184.216.34"


class RawServer:
    """Answers each loopback connection with the next reply: bytes, or a function of the socket."""

    def __init__(self, replies, tls):
        self.requests = []
        self.stopping = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.02)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._serve, args=(replies, tls))
        self._thread.start()

    def stop(self):
        self.stopping.set()
        self._thread.join()
        self._listener.close()

    def _serve(self, replies, tls):
        while not self.stopping.is_set():
            with suppress(OSError):
                plain, _ = self._listener.accept()
                plain.settimeout(10)
                with tls.wrap_socket(plain, server_side=True) if tls else plain as client:
                    self.requests.append(read_request(client))
                    reply = replies[min(len(self.requests), len(replies)) - 1]
                    reply(client) if callable(reply) else client.sendall(reply)


def read_request(client):
    with client.makefile("rb") as stream:
        head, length = b"", 0
        while (line := stream.readline()).strip():
            head += line
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        return (head + b"\r\n" + stream.read(length)).decode()
