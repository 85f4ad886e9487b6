"""A server between the client and a local stack, where a test can lose, spoil or replace a reply."""

import threading
from types import SimpleNamespace

import requests

from payonce.net.transport import HttpReply
from payonce_tools.simulator import Canned, Drop
from payonce_tools.simulator.server import SimulatorServer

HANG = object()


class Relay:
    """A proxy that breaks requests. Each entry of `faults` meets one request, and None lets it through."""

    def __init__(self, target, rewrite=lambda body: body):
        self.faults, self.requests = [], []
        self._target, self._rewrite = target, rewrite
        self._stopped = threading.Event()
        self._server = SimulatorServer(self._serve)
        self.url = self._server.url

    def stop(self):
        self._stopped.set()
        self._server.stop()

    def _serve(self, request):
        self.requests.append(request)
        fault = self.faults.pop(0) if self.faults else None
        if fault is HANG:
            self._stopped.wait()
            return None, None
        reply = self._pass_on(request) if getattr(fault, "after_work", True) else None
        if isinstance(fault, Canned):
            return fault.reply(), None
        return None if isinstance(fault, Drop) else reply, fault

    def _pass_on(self, request):
        url = request.url.replace(self.url, self._target)
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(request.method, url, headers=headers, data=request.body, timeout=60)
        return HttpReply(reply.status_code, {}, self._rewrite(reply.content))


def skip_pauses(monkeypatch):
    """Returns a list to which the client's pauses are added, in place of being slept."""
    pauses = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=pauses.append))
    return pauses
