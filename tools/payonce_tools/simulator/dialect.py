"""The part of a simulated provider that differs by vendor: its routes and the shapes of its replies."""

import json
import math
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from payonce.net.transport import HttpReply
from payonce_tools.simulator.account import (
    Kind,
    ProviderAccount,
    ProviderJob,
    Received,
    Route,
    State,
    UploadSlot,
)

Refusal = Literal["auth", "input", "funds", "busy", "conflict", "not_found"]

FAILURE = "The simulated job failed, as it was asked to."
REFUSALS: dict[Refusal, tuple[int, str]] = {
    "auth": (401, "The API key is missing or wrong."),
    "input": (400, "The simulated provider rejects this input."),
    "funds": (402, "The simulated account has no funds left."),
    "busy": (429, "Too many requests."),
    "conflict": (409, "This key was used with another body."),
    "not_found": (404, "Not found."),
}


def json_reply(status: int, body: object, headers: dict[str, str] | None = None) -> HttpReply:
    return HttpReply(
        status, {"content-type": "application/json", **(headers or {})}, json.dumps(body).encode()
    )


def has_fields(request: Received, *names: str) -> bool:
    return isinstance(request.json, dict) and all(name in request.json for name in names)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Dialect(ABC):
    base_path = ""
    # Each entry has a method, a path pattern and a route. An `id` group names the job, and the first match
    # wins.
    routes: Sequence[tuple[str, str, Route]] = ()
    auth = ("authorization", "Bearer ")
    key_header: str | None = None
    webhook_field: str | None = None  # This field of a submit's body has the webhook's URL.
    signature: str | None = None  # This names the way that webhooks are signed.
    fetches_input = False  # If this is true, a link in the input is downloaded at the submit.
    refunded: tuple[State, ...] = ()  # The vendor does not bill these endings.
    can_fail = True  # This says whether a job can fail after it has been charged for.
    queues_any_model = False  # If this is true, an unknown model is accepted and fails later.
    # The vendor has a special error for each of these prompt words.
    own_errors: Mapping[bytes, HttpReply] = {}
    longest_data_uri = math.inf

    def __init__(self, account: ProviderAccount) -> None:
        self.sim = account

    def locate(self, request: Received) -> tuple[Route | None, str | None]:
        for method, pattern, route in self.routes:
            if method == request.method and (match := re.fullmatch(self.base_path + pattern, request.path)):
                return route, match.groupdict().get("id")
        return None, None

    def objection(self, request: Received) -> HttpReply | None:
        """Returns the reply if the vendor would turn the request away unread, and otherwise None."""
        header, prefix = self.auth
        return None if request.headers.get(header) == prefix + self.sim.secret else self.refuse("auth")

    @property
    def stored_key(self) -> str:
        return self.sim.secret

    @property
    def honours_key(self) -> bool:
        return self.key_header is not None

    def key_of(self, request: Received) -> str | None:
        return request.headers.get(self.key_header or "idempotency-key")

    def answers_at_once(self, request: Received) -> bool:
        return False

    def takes_form(self, request: Received) -> bool:
        return False

    def charge_for(self, usd: str) -> str:
        """Returns what the vendor bills for a job of this price."""
        return usd

    def usual_media(self) -> Kind:
        return "video"

    def new_id(self) -> str:
        return str(self.sim.new_uuid())

    def id_for(self, request: Received) -> str:
        return self.new_id()

    def state(self, job: ProviderJob) -> State:
        return job.state(self.sim.now())

    @abstractmethod
    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply: ...

    @abstractmethod
    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply: ...

    @abstractmethod
    def poll(self, job: ProviderJob) -> HttpReply: ...

    def result(self, job: ProviderJob, request: Received) -> HttpReply:
        return self.refuse("not_found")

    def cancel(self, job: ProviderJob) -> HttpReply:
        return self.refuse("not_found")

    def listing(self, request: Received) -> HttpReply:
        return self.refuse("not_found")

    def info(self, request: Received) -> HttpReply:
        """Serves what the vendor publishes about itself, such as its models or its keys."""
        return self.refuse("not_found")

    def token(self, request: Received) -> HttpReply:
        return self.refuse("not_found")

    def account(self, request: Received) -> HttpReply:
        return json_reply(200, {})

    def catalog(self, request: Received) -> HttpReply:
        return self.refuse("not_found")

    def quote(self, request: Received) -> HttpReply:
        return self.refuse("not_found")

    def upload(self, request: Received) -> HttpReply:
        return self.refuse("not_found")

    def new_upload(self, value: str) -> tuple[str, UploadSlot]:
        """Returns the text that names a new upload, which is `value` with its {id} filled, and the upload."""
        upload_id = uuid.uuid4().hex
        upload = UploadSlot(upload_id, f"{self.sim.files_url}/{upload_id}?X-Amz-Signature={uuid.uuid4().hex}")
        value = value.replace("{id}", upload_id)
        self.sim.books.uploads[value] = upload
        return value, upload

    def page(
        self, jobs: Sequence[ProviderJob], after: str | None
    ) -> tuple[Sequence[ProviderJob], str | None]:
        """Returns one page of jobs, newest first, and the id that the next page comes after."""
        newest = jobs[::-1]
        start = next((index + 1 for index, job in enumerate(newest) if job.id == after), 0) if after else 0
        end = start + self.sim.page_size
        return newest[start:end], newest[end - 1].id if end < len(newest) else None

    def webhook_url(self, request: Received) -> Any:
        return request.json.get(self.webhook_field) if self.webhook_field else None

    def webhook_body(self, job: ProviderJob) -> object:
        return {}


class AnswersAtOnce(Dialect):
    """A vendor whose response to a submit is the result, so that it has no job to poll or to fail later."""

    can_fail = False

    def answers_at_once(self, request: Received) -> bool:
        return True

    def poll(self, job: ProviderJob) -> HttpReply:
        return self.refuse("not_found")
