"""A simulated provider: its faults, its webhooks and its servers."""

import json
import threading
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, get_args
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from payonce.net.transport import Exchange, HttpReply, HttpRequest, NeverConnected, NoReply
from payonce.providers.description import builtin_names, parse_description, with_builtin
from payonce.providers.replies import parse_json
from payonce.providers.schema import Builtin, Description
from payonce_tools.simulator import loopback, media
from payonce_tools.simulator.account import Charge, MediaFile, ProviderAccount, ProviderJob, Received, Route
from payonce_tools.simulator.described import Described
from payonce_tools.simulator.dialect import Dialect
from payonce_tools.simulator.faults import Canned, Delay, Drip, Drop, Fault, Truncate, Unreachable
from payonce_tools.simulator.notes import Notes
from payonce_tools.simulator.responder import Responder, read_form
from payonce_tools.simulator.selfie import SELFIE
from payonce_tools.simulator.server import SimulatorServer
from payonce_tools.simulator.vendors.anthropic import Anthropic
from payonce_tools.simulator.vendors.elevenlabs import ElevenLabs
from payonce_tools.simulator.vendors.fal import Fal
from payonce_tools.simulator.vendors.luma import Luma
from payonce_tools.simulator.vendors.openai import OpenAi
from payonce_tools.simulator.vendors.openrouter import OpenRouter
from payonce_tools.simulator.vendors.replicate import Replicate
from payonce_tools.simulator.vendors.runway import Runway
from payonce_tools.simulator.vendors.sume import Sume

_WEBHOOK_CHECK_SECONDS = 0.02
_VENDORS: dict[str, type[Dialect]] = {
    "sume": Sume,
    "replicate": Replicate,
    "fal": Fal,
    "runway": Runway,
    "luma": Luma,
    "openrouter": OpenRouter,
    "openai": OpenAi,
    "anthropic": Anthropic,
    "elevenlabs": ElevenLabs,
}
KINDS = (*builtin_names(), "selfie")


class Simulator(ProviderAccount):
    """A simulated provider. Call `transport` in-process, or `start()` and then read `base_url`."""

    def __init__(
        self,
        kind: str,
        *,
        now: Callable[[], float] = time.time,
        duration_seconds: float = 20.0,
        api_key: str = "simulated-provider-key",
        description: Description | None = None,
        one_origin: bool = False,
    ) -> None:
        super().__init__(kind, now, duration_seconds, api_key)
        self.post_webhook: Callable[[str, dict[str, str], bytes], object] = loopback.post
        self.fetch_input: Callable[[str], dict[str, Any] | None] = loopback.measure
        self.choose_fault: Callable[[Route], Fault | None] = lambda route: None
        self._one_origin = one_origin  # Files are then served under a path of the API's origin.
        if one_origin:
            self.files_url = f"{self.url}/_files"
        self.requests: list[Received] = []
        if description is None and kind not in KINDS:
            raise ValueError(f"No simulator of {kind!r}. There are: {', '.join(KINDS)}.")
        if description is None and kind == "selfie":
            description = parse_description(kind, tomllib.loads(SELFIE))
        self.dialect = Described(self, description) if description else _built_in(self)
        self.servers: list[SimulatorServer] = []
        self._responder = Responder(self.dialect, lambda url: self.fetch_input(url), self.send_webhook)
        self._faults: dict[Route, list[tuple[Fault, int | None]]] = defaultdict(list)
        self._stopped = threading.Event()

    @property
    def base_url(self) -> str:
        return self.url + self.dialect.base_path

    @property
    def api_key(self) -> str:
        """Returns the key that a user would store.

        Read it after starting, since it may say where tokens come from.
        """
        return self.dialect.stored_key

    @api_key.setter
    def api_key(self, secret: str) -> None:
        self.secret = secret

    @property
    def ledger(self) -> list[Charge]:
        return self.books.ledger

    @property
    def unfinished(self) -> int:
        with self.lock:
            return self.books.unfinished(self.now())

    @property
    def peak_unfinished(self) -> int:
        return self.books.peak_unfinished

    def received(self, route: Route) -> list[Received]:
        return [request for request in self.requests if request.route == route]

    def result_of(self, provider_job_id: str | None = None) -> MediaFile:
        """Returns one job's file, or the latest job's."""
        return media.of(self.books.jobs[provider_job_id or self.ledger[-1].provider_job_id])

    def finish(self, provider_job_id: str | None = None) -> None:
        """Ends one job now, or all of them."""
        with self.lock:
            for job_id in [provider_job_id] if provider_job_id else self.books.jobs:
                self.books.end(self.books.jobs[job_id], self.now())

    def inject(self, route: Route, fault: Fault, times: int | None = 1) -> None:
        """Queues a fault on a route, behind any given earlier. `times=None` lasts until `clear_faults`."""
        if route not in get_args(Route) or not isinstance(fault, Fault):
            raise ValueError(f"Give one of the routes {get_args(Route)} and a fault such as Drop().")
        with self.lock:
            if times is None or times > 0:
                self._faults[route].append((fault, times))

    def clear_faults(self) -> None:
        with self.lock:
            self._faults.clear()

    def start(self) -> Self:
        self.servers = [SimulatorServer(self._serve) for _ in range(1 if self._one_origin else 2)]
        self.url = self.servers[0].url
        self.files_url = f"{self.url}/_files" if self._one_origin else self.servers[1].url
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_delivering, args=(self._stopped,), daemon=True).start()
        return self

    def stop(self) -> None:
        self._stopped.set()
        while self.servers:
            self.servers.pop().stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def transport(self, request: HttpRequest) -> Exchange:
        """Answers a request with no socket, for the API and the files' origin alike."""
        if not request.url.startswith((f"{self.url}/", f"{self.files_url}/")):
            return NeverConnected("that address is not the simulator's")
        reply, fault = self._serve(request)
        if isinstance(fault, Unreachable):
            return NeverConnected("ConnectionRefusedError")
        too_slow = (isinstance(fault, Delay) and fault.seconds >= request.seconds) or (
            isinstance(fault, Drip) and reply and fault.seconds_per_byte * len(reply.body) >= request.seconds
        )
        if reply is None or too_slow or isinstance(fault, Truncate):
            return NoReply("the connection broke (RemoteDisconnected)")
        return reply

    def deliver_webhooks(self) -> int:
        """Announces the jobs that have ended since the last call. A started simulator does this itself."""
        due = self._due_webhooks()
        for job in due:
            self.send_webhook(job.id)
        return len(due)

    def send_webhook(self, provider_job_id: str) -> object:
        """Delivers one job's webhook now, whether or not it was delivered before."""
        with self.lock:
            job = self.books.jobs[provider_job_id]
            body = json.dumps(self.dialect.webhook_body(job)).encode()
        if not job.webhook_url:
            raise ValueError(f"Job {job.id} was submitted without a webhook.")
        headers = {"content-type": "application/json"}
        headers |= loopback.signature_headers(
            self.dialect.signature, job.id, body, self.webhook_secret, int(time.time())
        )
        return self.post_webhook(job.webhook_url, headers, body)

    def _due_webhooks(self) -> list[ProviderJob]:
        with self.lock:
            ended = self.books.newly_ended(self.now())
        return [] if self.webhooks == "off" else ended

    def _keep_delivering(self, stopped: threading.Event) -> None:
        while not stopped.wait(_WEBHOOK_CHECK_SECONDS):
            for job in self._due_webhooks():
                # Each webhook gets a thread, so that one slow receiver does not make the others late.
                threading.Thread(target=self.send_webhook, args=(job.id,), daemon=True).start()

    def _serve(self, request: HttpRequest) -> tuple[HttpReply | None, Fault | None]:
        received = self._receive(request)
        fault = self._next_fault(received.route) if received.route else None
        if isinstance(fault, Unreachable):
            return None, fault
        self.requests.append(received)
        if isinstance(fault, Delay) and not fault.after_work:
            time.sleep(fault.seconds)
        skips_work = isinstance(fault, Drop | Canned) and not fault.after_work
        reply = None if skips_work else self._responder.answer(received)
        if isinstance(fault, Delay) and fault.after_work:
            time.sleep(fault.seconds)
        if isinstance(fault, Canned):
            return fault.reply(), fault
        return None if isinstance(fault, Drop) else reply, fault

    def _receive(self, request: HttpRequest) -> Received:
        parts, body = urlsplit(request.url), request.body or b""
        headers = {name.lower(): value for name, value in request.headers.items()}
        query = dict(parse_qsl(parts.query))
        document = parse_json(body) if body else None
        received = Received(request.method, unquote(parts.path), query, headers, body, document, self.now())
        if headers.get("content-type", "").startswith("multipart/form-data"):
            received.json, received.files = read_form(headers["content-type"], body)
        if request.url.startswith(f"{self.files_url}/"):
            received.route = "download" if request.method == "GET" else "store"
            received.job_id = received.path.removeprefix("/_files")[1:].rsplit("/", 1)[0]
        else:
            received.route, received.job_id = self.dialect.locate(received)
        return received

    def _next_fault(self, route: Route) -> Fault | None:
        with self.lock:
            if not (queue := self._faults[route]):
                return self.choose_fault(route)
            fault, times = queue[0]
            if times == 1:
                del queue[0]
            elif times is not None:
                queue[0] = (fault, times - 1)
            return fault


def _built_in(account: ProviderAccount) -> Dialect:
    if account.kind in _VENDORS:
        return _VENDORS[account.kind](account)
    table = with_builtin(account.kind, {})
    table = {key: value for key, value in table.items() if key in Description.__struct_fields__}
    description = parse_description(account.kind, table)
    file = Path(__file__).with_name("vendors") / f"{account.kind}.toml"
    notes = msgspec.toml.decode(file.read_bytes(), type=Notes) if file.exists() else None
    return Described(account, description, notes, urlsplit(description.base_url).path)


def simulator_for(
    name: str,
    description: Description,
    *,
    now: Callable[[], float] = time.time,
    duration_seconds: float = 20.0,
    one_origin: bool = False,
) -> Simulator:
    """Makes a provider's simulator, or raises CannotSimulate if no replies would fit its description."""
    own = None if isinstance(description, Builtin) or description.extends else description
    kind = description.extends or name
    return Simulator(kind, now=now, duration_seconds=duration_seconds, description=own, one_origin=one_origin)
