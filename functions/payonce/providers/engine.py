"""The HTTP engine that runs every description. Provider and network failures are returned, not raised."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

from payonce.core import limits, redact
from payonce.core.errors import Rejected
from payonce.core.outcomes import (
    Accepted,
    Attachment,
    CancelReply,
    Credentials,
    Handle,
    Prepared,
    Reading,
    Refused,
    SlowDown,
    Unknown,
    Unreadable,
)
from payonce.net import origins, statuses
from payonce.net.transport import (
    Exchange,
    HttpReply,
    HttpRequest,
    NeverConnected,
    NoReply,
    Transport,
    fits_header,
    http_transport,
)
from payonce.providers import (
    bodies,
    expressions,
    oauth,
    readings,
    routes,
    signatures,
    submits,
    uploads,
    vendor_hosts,
)
from payonce.providers.replies import Answer, silence
from payonce.providers.schema import POLL_URL, STATED_COST, ApiCall, Description, FileRoute, FreeCall

# All the calls of one read or look-up share this time, so that either fits in an API request.
_SEVERAL_READS_SECONDS = 2 * limits.READ_HTTP_SECONDS
_UNUSABLE_KEY = "The provider key has characters that cannot go in an HTTP header."


class Provider:
    def __init__(self, name: str, description: Description, transport: Transport = http_transport) -> None:
        self.name = name
        self.description = description
        self.transport = transport

    @property
    def cancel_mode(self) -> Literal["none", "safe", "destructive"]:
        if self.description.cancel is None:
            return "none"
        return "destructive" if self.description.cancel.destructive else "safe"

    @property
    def takes_webhooks(self) -> bool:
        return self.description.webhooks and self.description.webhook is not None

    @property
    def can_look_up(self) -> bool:
        lookup = self.description.lookup
        if lookup is None:
            return False
        submit = self.description.submit
        by_key = lookup.key and (submit.honours_key or submit.key_field)
        return bool(by_key or (lookup.webhook_url and self.takes_webhooks))

    def needing_files(self, needs_files: bool | None) -> Self:
        """Returns this provider with a preset's `needs_files`, if set, in place of the description's."""
        if needs_files is None:
            return self
        other = copy.copy(self)
        other.description = replace(
            self.description, poll=replace(self.description.poll, needs_files=needs_files)
        )
        return other

    def resolve_endpoint(self, endpoint: str | None) -> str | None:
        return self.description.default_endpoint if endpoint is None else endpoint

    def authorize(self, credentials: Credentials) -> Credentials | Refused:
        """Fetches an access token now, if one is needed, so that later calls need not stop for it."""
        return oauth.authorize(self.description, credentials, self.transport)

    def file_routes(self, size: int, *, can_link: bool) -> list[FileRoute]:
        """Lists the ways to send a file of this size, best first. Raises Rejected if there is none."""
        return uploads.file_routes(self.name, self.description, size, can_link)

    def upload(self, name: str, content_type: str, data: bytes, credentials: Credentials) -> str | Refused:
        """Puts a file in the provider's storage, and gives what stands for it in an input."""
        if (call := self.description.upload) is None:
            return _changed("The provider no longer takes uploads.")
        if isinstance(headers := self._headers(credentials), Refused):
            return headers
        file = bodies.File(name, bodies.plain_type(content_type), data)
        stored = uploads.upload(self.description, call, file, headers, credentials, self.transport)
        return self._unless_stale(stored, credentials) if isinstance(stored, Refused) else stored

    def check(
        self, endpoint: str | None, input: dict[str, Any], attachments: Sequence[Attachment] = ()
    ) -> None:
        """Raises Rejected for a request that `prepare` would refuse, once the settings are given."""
        endpoint = self.resolve_endpoint(endpoint)
        submits.prepare(self.description, endpoint, input, "", None, attachments)
        if problem := vendor_hosts.problem(self.name, self.description, endpoint):
            raise Rejected("invalid_endpoint", problem)

    def prepare(
        self,
        endpoint: str | None,
        input: dict[str, Any],
        *,
        key: str,
        webhook_url: str | None,
        attachments: Sequence[Attachment] = (),
    ) -> Prepared:
        self.check_settings()
        webhook_url = webhook_url if self.takes_webhooks else None
        return submits.prepare(
            self.description, self.resolve_endpoint(endpoint), input, key, webhook_url, attachments
        )

    def send(
        self,
        prepared: Prepared,
        endpoint: str | None,
        credentials: Credentials,
        files: Mapping[str, bytes] = {},
        not_after: float | None = None,
        store: Callable[[HttpReply], bool] = lambda reply: True,
    ) -> Accepted | Refused | Unknown:
        """Sends the paid request. `files` has attachments' bytes by marker. Nothing leaves after `not_after`.

        Where the API answers at once, a 2xx goes to `store` before it is read. That gives false if it failed.
        """
        submit = self.description.submit
        if not routes.is_under(self.description.base_url, prepared.url):
            return _changed("The provider's base_url changed after the job began.")
        if isinstance(headers := self._headers(credentials, submit.headers), Refused):
            return headers
        key_has_its_place = submit.idempotency_header or (
            submit.idempotency_field and submit.idempotency_field == prepared.key_field
        )
        if prepared.keyed and not key_has_its_place:
            # Without its key, a resend would be a second job.
            return _changed("The provider no longer takes an idempotency key.")
        if prepared.keyed and submit.idempotency_header:
            if prepared.key_field:
                return _changed("The provider now takes the idempotency key in another place.")
            if not fits_header(prepared.key):
                return Refused("input", "unusable_key", "The idempotency key must be printable ASCII.")
            headers[submit.idempotency_header] = prepared.key
        body = bodies.of_submit(prepared, files)
        if prepared.multipart or "Content-Type" not in headers:
            headers["Content-Type"] = body.content_type
        seconds = limits.sending_seconds(len(body.data), answers_at_once=submit.answers_at_once)
        reply = self.transport(
            HttpRequest(submit.method, prepared.url, headers, body.data, seconds, not_after=not_after)
        )
        if isinstance(reply, NeverConnected):
            return Refused("busy", "provider_unreachable", silence(reply, credentials))
        if isinstance(reply, NoReply):
            return Unknown(silence(reply, credentials))
        if submit.answers_at_once and 200 <= reply.status < 300 and not store(_scrubbed(reply, credentials)):
            return Unknown("The provider's response could not be stored.")
        outcome = self.outcome_of(reply, prepared, endpoint, credentials)
        return self._unless_stale(outcome, credentials) if isinstance(outcome, Refused) else outcome

    def outcome_of(
        self, reply: HttpReply, prepared: Prepared, endpoint: str | None, credentials: Credentials
    ) -> Accepted | Refused | Unknown:
        answer = Answer(reply, self.description.submit, credentials)
        return submits.outcome(self.description, answer, self.resolve_endpoint(endpoint), prepared.key)

    def handle_for(self, provider_job_id: str, endpoint: str | None) -> Handle:
        handle = Handle(provider_job_id, self.resolve_endpoint(endpoint))
        return Handle(self._values(handle)["id"], handle.endpoint)

    def read_answer(
        self, reply: HttpReply, endpoint: str | None = None, input: Mapping[str, Any] | None = None
    ) -> Reading | Unreadable:
        """Reads the stored reply of an API that answers at once."""
        if not self.description.submit.answers_at_once:
            return Unreadable(
                "other", f"This job's result is stored, but {self.name} no longer answers_at_once."
            )
        own = routes.for_endpoint(self.description, self.resolve_endpoint(endpoint))
        seen = readings.from_answer(own, Answer(reply, own.poll, Credentials(""), input))
        return readings.judged(own, seen) if isinstance(seen, Reading) else seen

    def read(self, handle: Handle, credentials: Credentials) -> Reading | SlowDown | Unreadable:
        deadline = time.monotonic() + _SEVERAL_READS_SECONDS
        try:
            values = self._values(handle)
        except Rejected as error:
            return Unreadable("other", error.message)
        given = handle.kept.get(POLL_URL)
        poll_url = given and routes.poll_url(self.description, self.unmasked(given, credentials))

        def url_of(call: ApiCall, kept: Mapping[str, str]) -> str:
            if poll_url and call is self.description.poll:
                return poll_url
            return routes.url_for(self.description, call.path, {**values, **kept})

        def fetch(call: ApiCall, kept: Mapping[str, str]) -> Answer | Unreadable:
            try:
                return self._fetch(url_of(call, kept), call, {**values, **kept}, credentials, deadline)
            except routes.Unfilled as error:
                return Unreadable("other", str(error))

        seen = readings.read(self.description, fetch, url_of)
        if isinstance(seen, Unreadable) and given and not poll_url:
            host = found.netloc if (found := origins.origin(given)) else "an unusable address"
            note = f"Its poll URL was not used: {host} is not in `hosts`."
            return replace(seen, message=redact.message(f"{note} {seen.message}"))
        match seen:
            case (
                Reading(state="succeeded", cost_usd=None, cost_pending=False)
                | Unreadable(kind="no_result", cost_usd=None)
            ):
                return replace(seen, cost_usd=handle.kept.get(STATED_COST))
        return seen

    def cancel(self, handle: Handle, credentials: Credentials) -> CancelReply:
        call = self.description.cancel
        if call is None:
            return CancelReply("refused", "This provider has no way to cancel a job.")
        try:
            values = self._values(handle)
            url = routes.url_for(self.description, call.path, values)
        except Rejected as error:
            return CancelReply("refused", error.message)
        except routes.Unfilled as error:
            return CancelReply("requested", str(error), send_again=True)
        reply = self._call(
            credentials, lambda headers: HttpRequest(call.method, url, headers, _body(call, values, headers))
        )
        if isinstance(reply, Refused):
            later = reply.kind == "busy"
            return CancelReply("requested" if later else "refused", reply.message, send_again=later)
        if not isinstance(reply, HttpReply):
            return CancelReply("requested", silence(reply, credentials), send_again=True)
        answer = Answer(reply, call, credentials)
        # To a cancel, a 409 means that the job has gone too far, which will not change.
        if statuses.is_transient(answer.status) and answer.status != 409:
            reason = answer.summary("It may not have arrived. The provider answered")
            return CancelReply("requested", reason, send_again=True)
        if not answer.ok or answer.holds(call.refused):
            return CancelReply("refused", answer.complaint())
        return CancelReply("confirmed" if answer.holds(call.confirmed) else "requested")

    def look_up(
        self, prepared: Prepared, endpoint: str | None, credentials: Credentials, *, sent_at: float
    ) -> list[Handle]:
        """Finds the provider's jobs that surely came from this submit. An empty list proves nothing."""
        lookup, endpoint = self.description.lookup, self.resolve_endpoint(endpoint)
        if not lookup or not (
            (lookup.key and prepared.bears_key) or (lookup.webhook_url and prepared.webhook_url)
        ):
            return []
        try:
            values = routes.route_for(self.description, endpoint).values
        except Rejected:
            return []
        deadline = time.monotonic() + _SEVERAL_READS_SECONDS

        def get(url: str) -> Answer | Unreadable:
            return self._fetch(url, None, values, credentials, deadline)

        ids = submits.look_up(self.description, lookup, prepared, values, sent_at, get)
        return [Handle(job_id, endpoint) for job_id in ids]

    def ask(
        self,
        call: FreeCall,
        body: bytes | None,
        credentials: Credentials,
        seconds: float,
        values: Mapping[str, str] = {},
    ) -> Answer | Unreadable:
        try:
            self.check_settings()
        except Rejected as error:
            return Unreadable("other", error.message)
        home = replace(self.description, base_url=(call.base_url or self.description.base_url).rstrip("/"))
        url = routes.url_for(home, call.path, {**self.description.settings, **values})
        typed = {} if body is None else {"Content-Type": "application/json"}
        reply = self._call(
            credentials,
            lambda headers: HttpRequest(call.method, url, typed | headers, body, seconds, repeatable=True),
        )
        return _answer(reply, call, credentials)

    def verify_webhook(
        self, headers: Mapping[str, str], body: bytes, credentials: Credentials, now: float
    ) -> bool:
        """Raises Rejected, as a 503, if the provider's public keys are needed and cannot be had."""
        secret = (credentials.webhook_secret or "").strip()
        return signatures.verify(self.description, headers, body, secret, now, self.transport)

    def webhook_job_id(self, body: bytes, credentials: Credentials) -> str | None:
        webhook, answer = self.description.webhook, Answer(HttpReply(200, {}, body), None, credentials)
        return answer.job_id(self.description, answer.pick(webhook.id if webhook else None))

    def unmasked(self, link: str, credentials: Credentials) -> str:
        """Restores a stored link to what the provider gave, by putting back any secret that was masked."""
        return redact.unmask_link(link, *credentials.secrets)

    def download_headers(self, url: str, credentials: Credentials) -> dict[str, str]:
        """Returns the headers for this URL.

        Call it for each redirect, so that the key reaches no other host.
        """
        auth = self._auth(credentials) if routes.download_needs_key(self.description, url) else None
        return {**self.description.headers, **auth} if isinstance(auth, dict) else {}

    def check_settings(self) -> None:
        if missing := [name for name, value in self.description.settings.items() if not value]:
            raise Rejected(
                "missing_setting",
                f"{self.name} needs your {missing[0]}. In payonce.toml, put "
                f'settings.{missing[0]} = "…" under [providers.{self.name}].',
            )

    def _values(self, handle: Handle) -> dict[str, str]:
        if not self.description.is_polled:
            message = f"{self.name} answers at once, so it has no job id that could be asked about."
            raise Rejected("invalid_provider_job_id", message)
        job_id = routes.job_id(self.description, handle.id)
        if job_id is None:
            raise Rejected(
                "invalid_provider_job_id", f"That is not a job id that {self.name} could have given."
            )
        self.check_settings()
        route = routes.route_for(self.description, self.resolve_endpoint(handle.endpoint))
        return {**route.values, **handle.kept, "id": job_id}

    def _auth(self, credentials: Credentials) -> dict[str, str] | Refused:
        if isinstance(held := self.authorize(credentials), Refused):
            return held
        auth = self.description.auth
        key = held.token if isinstance(held, oauth.Authorized) else held.api_key.strip()
        if not key:
            return {}
        if not fits_header(key):
            return Refused("auth", "unusable_api_key", _UNUSABLE_KEY)
        usual_prefix = "Bearer " if auth.header.lower() == "authorization" else ""
        return {auth.header: (usual_prefix if auth.prefix is None else auth.prefix) + key}

    def _headers(self, credentials: Credentials, more: Mapping[str, str] = {}) -> dict[str, str] | Refused:
        if isinstance(auth := self._auth(credentials), Refused):
            return auth
        # Names are compared in one case, so that a description's header replaces ours.
        described = {name.title(): value for name, value in {**self.description.headers, **more}.items()}
        return {"Accept": "application/json", "User-Agent": "payonce", **described, **auth}

    def _unless_stale(self, refusal: Refused, used: Credentials) -> Refused:
        """Makes the refusal of an old token `busy`, since only a new token's refusal shows a bad key."""
        is_stale = refusal.kind == "auth" and oauth.discard(self.description, used)
        return replace(refusal, kind="busy") if is_stale else refusal

    def _call(
        self, credentials: Credentials, request: Callable[[dict[str, str]], HttpRequest]
    ) -> Exchange | Refused:
        """Makes a call that costs nothing, and repeats it with a new token if an old one is refused."""
        for _ in range(2):
            if isinstance(held := self.authorize(credentials), Refused):
                return held
            if isinstance(headers := self._headers(held), Refused):
                return headers
            reply = self.transport(request(headers))
            if not (
                isinstance(reply, HttpReply) and reply.status == 401 and oauth.discard(self.description, held)
            ):
                break
        return reply

    def _fetch(
        self,
        url: str,
        call: ApiCall | None,
        values: dict[str, str],
        credentials: Credentials,
        deadline: float,
    ) -> Answer | Unreadable:
        if time.monotonic() >= deadline:
            return Unreadable("transient", "The provider's earlier responses used up the time for this poll.")

        def request(headers: dict[str, str]) -> HttpRequest:
            method, body = (call.method, _body(call, values, headers)) if call else ("GET", None)
            seconds = min(limits.READ_HTTP_SECONDS, max(deadline - time.monotonic(), 0.01))
            return HttpRequest(
                method, url, headers, body, seconds, repeatable=True, extra_seconds=limits.LARGE_READ_SECONDS
            )

        return _answer(self._call(credentials, request), call, credentials)


def _answer(reply: Exchange | Refused, call: ApiCall | None, credentials: Credentials) -> Answer | Unreadable:
    if isinstance(reply, Refused):
        kind: Literal["auth", "transient"] = "auth" if reply.kind == "auth" else "transient"
        return Unreadable(
            kind, reply.message, hint=reply.hint, unanswered=reply.code == "provider_unreachable"
        )
    if isinstance(reply, HttpReply):
        return Answer(reply, call, credentials)
    if isinstance(reply, NoReply) and reply.too_large:
        return Unreadable("other", silence(reply, credentials))
    return Unreadable("transient", silence(reply, credentials), unanswered=True)


def _changed(how: str) -> Refused:
    return Refused("other", "provider_changed", how)


def _scrubbed(reply: HttpReply, credentials: Credentials) -> HttpReply:
    key = credentials.api_key.strip()
    headers = {name: redact.scrub(text, key) for name, text in reply.headers.items() if name != "set-cookie"}
    return HttpReply(reply.status, headers, redact.from_bytes(reply.body, key))


def _body(call: ApiCall, values: dict[str, str], headers: dict[str, str]) -> bytes | None:
    """Returns the call's body, if it has one, and adds its type to `headers`."""
    if not call.body:
        return None
    headers.setdefault("Content-Type", "application/json")
    return msgspec.json.encode(expressions.evaluate(call.body, values))
