"""Reads a provider's reply through a description. What it returns is bounded and free of secrets."""

import copy
import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from payonce.core import limits, redact
from payonce.core.outcomes import Credentials, RemoteFile
from payonce.net.transport import HttpReply, NeverConnected, NoReply
from payonce.providers import expressions, routes
from payonce.providers.schema import ApiCall, Description

_OUTPUT_DEPTH = 100
_CODE_CHARACTERS = 100
_MOST_VALUES = 1_500_000  # This is enough for the words of a ten-hour transcript, listed twice.
# Most APIs put their errors in these fields, so they serve where a description names none.
_USUAL_CODE = "error.code || error_code || data.error.code || data.error_code"
_USUAL_REASON = (
    "error.message || error || error_message || data.error.message || data.error || data.error_message"
)
_USUAL_COMPLAINT = "message || msg || detail"
_LENIENT = json.JSONDecoder(
    parse_constant=lambda _: None,
    parse_float=lambda text: number if math.isfinite(number := float(text)) else None,
    parse_int=lambda text: int(text) if len(text) < 300 else None,
    strict=False,
)


def parse_json(body: bytes) -> Any:
    """Parses leniently, so that one odd number or byte cannot hide a job's id. Returns None if not JSON."""
    if len(body) > limits.PROVIDER_REPLY_BYTES:
        # A reply this long might not fit in memory if it is made up of small values.
        if body.count(b",") + body.count(b"[") + body.count(b"{") > _MOST_VALUES:
            return None
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(body)  # This parser needs no second copy of the reply as text.
    try:
        return _LENIENT.decode(body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None


def silence(outcome: NeverConnected | NoReply, credentials: Credentials) -> str:
    lead = "Could not connect to" if isinstance(outcome, NeverConnected) else "No usable response from"
    return redact.message(f"{lead} the provider: {outcome.reason}", credentials.api_key.strip())


def _retry_after(headers: dict[str, str]) -> str | float | None:
    """Returns the Retry-After header, with a date turned into seconds from now.

    A date is measured against the provider's own clock, if the reply has a Date header.
    """
    value = headers.get("retry-after")
    try:
        until = parsedate_to_datetime(value or "").timestamp()
        now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
    except (ValueError, OverflowError):
        return value
    return until - now


def _as_text(value: object) -> str:
    try:
        return json.dumps(value)
    except RecursionError:
        return "[nested too deeply]"


class Answer:
    def __init__(
        self, reply: HttpReply, call: ApiCall | None, credentials: Credentials, request: object = None
    ) -> None:
        self.reply = reply
        self._bodies = expressions.Bodies(request, reply.body)
        self.status = reply.status
        self.ok = 200 <= reply.status < 300
        self._secrets = credentials.secrets
        self._body = parse_json(reply.body)
        self.is_large = len(reply.body) > limits.PROVIDER_REPLY_BYTES
        self.is_json = self._body is not None
        self._describe(call)

    def read_as(self, call: ApiCall) -> "Answer":
        """Returns the same reply as another call describes it, without parsing it again."""
        other = copy.copy(self)
        other._describe(call)
        return other

    def as_result(self) -> "Answer":
        """Returns the reply with `{}` for a body that is not JSON, since JMESPath builds nothing on null."""
        other = copy.copy(self)
        other._root = self._root if self.is_json else {}
        return other

    def _describe(self, call: ApiCall | None) -> None:
        self._call = call
        self._root = self._on(call.root, self._body) if call and call.root else self._body

    def pick(self, expression: str | None) -> Any:
        return self._on(expression, self._root)

    def holds(self, condition: str | None) -> bool:
        return expressions.is_true(self.pick(condition))

    def text(self, value: object) -> str | None:
        if value is None or value in ("", [], {}):
            return None
        if not isinstance(value, str):
            value = json.dumps(self.clean(value), ensure_ascii=False)
        return redact.message(value, *self._secrets)

    def label(self, value: object) -> str | None:
        """Returns a status or an error code as short text on one line."""
        text = self.text(value)
        return text and text.replace("\n", " ").replace("\r", " ")[:_CODE_CHARACTERS]

    def job_id(self, description: Description, value: object) -> str | None:
        """Returns the value as a provider's job id, or None if it cannot be used as one.

        An id is stored and shown, so one that holds a secret of ours is as unusable as none.
        """
        found = routes.job_id(description, value)
        return found if found == self.clean(found) else None

    def kept(self, keep: Mapping[str, str | None]) -> dict[str, str]:
        found = {name: routes.kept_value(self.clean(self.pick(where))) for name, where in keep.items()}
        return {name: value for name, value in found.items() if value}

    def link(self, expression: str | None) -> str | None:
        found = self.pick(expression)
        return routes.kept_value(redact.mask_link(found, *self._secrets)) if isinstance(found, str) else None

    def safe_file(self, file: RemoteFile) -> RemoteFile:
        url = redact.mask_link(file.url, *self._secrets)
        return replace(file, url=url, name=self.clean(file.name), content_type=self.clean(file.content_type))

    def hint(self, expression: str | None) -> object:
        described, header = self.found(expression), _retry_after(self.reply.headers)
        for hint in (described, header) if self.ok else (header, described):
            if isinstance(hint, str):
                return self.label(hint)
            if isinstance(hint, int | float):
                return hint if abs(hint) < 2**63 else None
        return None

    def error_code(self) -> str | None:
        described = self.found(self._call.error_code if self._call else None)
        return self.label(described) or self.label(self._on(_USUAL_CODE, self._body))

    def reason(self) -> str | None:
        """Returns the provider's reason why the job or the request failed."""
        described = self.found(self._call.error_message if self._call else None)
        return self.text(described) or self.text(self._on(_USUAL_REASON, self._body))

    def complaint(self) -> str:
        """Returns the provider's words about a request that it did not serve, or else its whole reply."""
        if self.is_large:
            return self.reason() or f"a response of over {limits.PROVIDER_REPLY_BYTES // limits.MB} MB"
        return (
            self.reason()
            or self.text(self._on(_USUAL_COMPLAINT, self._body))
            or self.text(self._body if self.is_json else self.reply.body.decode(errors="replace").strip())
            or "an empty response"
        )

    def summary(self, lead: str = "The provider answered") -> str:
        return redact.message(f"{lead} HTTP {self.status}: {self.complaint()}")

    def clean(self, value: Any, depth: int = 0) -> Any:
        """Returns the value without our secrets, and without anything that a JSON encoder would refuse."""
        if isinstance(value, str):
            text = value if len(value) < redact.SHORTEST_SECRET else redact.own_secrets(value, *self._secrets)
            return text if text.isascii() else text.encode(errors="replace").decode()
        if isinstance(value, list | dict) and depth >= _OUTPUT_DEPTH:
            return self.clean(_as_text(value))
        if isinstance(value, list):
            return [self.clean(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {self.clean(name): self.clean(item, depth + 1) for name, item in value.items()}
        return value

    def found(self, expression: str | None) -> Any:
        """Evaluates an expression, and gives None in place of false.

        `condition && 'text'` gives false, and not null, when the condition does not hold.
        """
        value = self.pick(expression)
        return None if value is False else value

    def _on(self, expression: str | None, data: object) -> Any:
        return expressions.evaluate(expression, data, self.status, self.reply.headers, self._bodies)
