"""Providers whose jobs end as a test says.

They stand in above the wire, so they fit any description, and nothing can leave the process. The real
description still checks each request and builds its body.
"""

import json
import threading
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from payonce.core.outcomes import (
    Accepted,
    CancelReply,
    Credentials,
    Handle,
    Prepared,
    Reading,
    Refused,
    RemoteFile,
    Unknown,
    Unreadable,
)
from payonce.net.transport import Exchange, HttpReply, HttpRequest, NeverConnected
from payonce.providers.engine import Provider
from payonce.providers.schema import Description

RUNNING = Reading("running")


@dataclass(frozen=True)
class Charge:
    """One job that a provider took, and would bill."""

    provider: str
    endpoint: str | None
    body: Any  # This is the request's body as it was sent.
    provider_job_id: str


class Success(NamedTuple):
    output: Any = None
    files: tuple[bytes, ...] | None = None
    cost_usd: str | None = None


class NextJob(NamedTuple):
    ending: Success | Reading | None = None
    loses_reply: bool = False


@dataclass
class Ledger:
    charges: dict[str, Charge] = field(default_factory=dict)
    plans: deque[NextJob] = field(default_factory=deque)  # Each new charge takes the first of these.
    endings: dict[str, Reading] = field(default_factory=dict)
    by_key: dict[tuple[str, str], str] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def end(self, provider_job_id: str, ending: Success | Reading) -> None:
        if isinstance(ending, Success):
            files = [_sample(self.charges[provider_job_id])] if ending.files is None else ending.files
            ending = Reading(
                "succeeded",
                output={"simulated": True} if ending.output is None else ending.output,
                files=tuple(RemoteFile("", content=it) for it in files),
                cost_usd=ending.cost_usd,
            )
        self.endings[provider_job_id] = ending


def no_network(request: HttpRequest) -> Exchange:
    return NeverConnected("the payonce fixture calls nobody")


class ScriptedProvider(Provider):
    def __init__(self, name: str, description: Description, ledger: Ledger) -> None:
        super().__init__(name, description, no_network)
        self._ledger = ledger

    def authorize(self, credentials: Credentials) -> Credentials:
        return credentials

    def upload(self, name: str, content_type: str, data: bytes, credentials: Credentials) -> str:
        return f"https://files.invalid/{name}"

    def send(
        self,
        prepared: Prepared,
        endpoint: str | None,
        credentials: Credentials,
        files: Mapping[str, bytes] = {},
        not_after: float | None = None,
        store: Callable[[HttpReply], bool] = lambda reply: True,
    ) -> Accepted | Refused | Unknown:
        ledger, key = self._ledger, (self.name, prepared.key)
        with ledger.lock:
            if not (prepared.keyed and key in ledger.by_key):
                plan = ledger.plans.popleft() if ledger.plans else NextJob()
                new = ledger.by_key[key] = str(uuid.uuid4())
                ledger.charges[new] = Charge(self.name, endpoint, json.loads(prepared.body), new)
                if plan.ending is not None:
                    ledger.end(new, plan.ending)
                if plan.loses_reply:
                    return Unknown("The response was lost, as the test asked.")
            reply = HttpReply(200, {}, ledger.by_key[key].encode())
        if self.description.submit.answers_at_once:
            store(reply)
        return self.outcome_of(reply, prepared, endpoint, credentials)

    def outcome_of(
        self, reply: HttpReply, prepared: Prepared, endpoint: str | None, credentials: Credentials
    ) -> Accepted:
        return Accepted(Handle(reply.body.decode(), self.resolve_endpoint(endpoint)))

    def read_answer(
        self, reply: HttpReply, endpoint: str | None = None, input: Mapping[str, Any] | None = None
    ) -> Reading:
        return self._ledger.endings.get(reply.body.decode(), RUNNING)

    def read(self, handle: Handle, credentials: Credentials) -> Reading | Unreadable:
        if handle.id not in self._ledger.charges:
            return Unreadable("not_found", "No charge in this test has that id.")
        return self._ledger.endings.get(handle.id, RUNNING)

    def cancel(self, handle: Handle, credentials: Credentials) -> CancelReply:
        if self.description.cancel is None:
            return super().cancel(handle, credentials)
        with self._ledger.lock:
            if self._ledger.endings.get(handle.id, RUNNING).state not in ("running", "canceled"):
                return CancelReply("refused", "The job has ended.")
            self._ledger.end(handle.id, Reading("canceled"))
        return CancelReply("confirmed")


def _sample(charge: Charge) -> bytes:
    """Returns a small, real file of the kind that the model's name suggests."""
    from payonce_tools.simulator import media  # The simulators are slow to import.

    model = charge.body.get("model", "") if isinstance(charge.body, dict) else ""
    return media.made(media.named_in(f"{charge.endpoint} {model}") or "image", charge.provider_job_id).data
