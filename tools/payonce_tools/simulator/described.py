"""Simulates an API by reading its description backwards: each value goes where it is looked for.

That works as far as the expressions are plain field paths, such as data.items[0].url or data.items[*].url.
"""

import json
import re
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl

from payonce.net.transport import HttpReply
from payonce.providers import expressions, routes
from payonce.providers.schema import ApiCall, Description, Endpoint, Lookup, Read, ResultCall
from payonce_tools.simulator import feasibility, media, tokens
from payonce_tools.simulator.account import (
    Kind,
    MediaFile,
    ProviderAccount,
    ProviderJob,
    Received,
    Route,
)
from payonce_tools.simulator.backwards import field_path, header_name, keep_healthy, put, satisfy
from payonce_tools.simulator.dialect import FAILURE, REFUSALS, Dialect, Refusal, json_reply
from payonce_tools.simulator.notes import Notes, Occasion, filled_reply

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BASE64_FIELD = re.compile(r"b64|base64", re.I)
_KEYED_FILES = "/simulated-files/{id}"


class Described(Dialect):
    fetches_input = True

    def __init__(
        self,
        account: ProviderAccount,
        description: Description,
        notes: Notes | None = None,
        base_path: str = "",
    ) -> None:
        super().__init__(account)
        self.description, self.notes, self.base_path = description, notes or Notes(), base_path
        submit, header, prefix = description.submit, description.auth.header.lower(), description.auth.prefix
        self.auth = (header, prefix if prefix is not None else "Bearer " if header == "authorization" else "")
        self.key_header = (submit.idempotency_header or "").lower() or None
        self.signature = description.webhook.signature if description.webhook else None
        self.can_fail = description.is_polled or bool(submit.failed_when)
        self._reads: list[Read] = [description.poll, *description.result]
        self._ids: dict[str, str] = {}  # The keys are the UUIDs that the ids end in.
        feasibility.check(account.kind, description, self.notes)

    @property
    def stored_key(self) -> str:
        oauth = self.description.oauth
        return tokens.stored_key(self.sim, oauth) if oauth else self.sim.secret

    @property
    def honours_key(self) -> bool:
        return self.description.submit.honours_key

    def key_of(self, request: Received) -> str | None:
        field = self.description.submit.key_field
        found = _field(field, request) if field else super().key_of(request)
        return found if isinstance(found, str) else None

    def answers_at_once(self, request: Received) -> bool:
        field = self.notes.background_field
        return self.description.submit.answers_at_once and not (field and _field(field, request))

    def takes_form(self, request: Received) -> bool:
        submit = self.description.submit
        for one in self.description.endpoints:
            if isinstance(one, Endpoint) and one.multipart is not None:
                before, _, after = (self.base_path + (one.path or submit.path)).partition("{endpoint}")
                named = request.path.removeprefix(before).removesuffix(after.partition("?")[0])
                if re.fullmatch(one.pattern, named) or (
                    one.path and self._fits(submit.method, one.path, request)
                ):
                    return one.multipart
        return submit.multipart

    def id_for(self, request: Received) -> str:
        path = request.path.removeprefix(self.base_path).strip("/").partition(":")[0]
        unique = self.new_id()
        return self._ids.setdefault(unique, self.notes.id.format(path=path, uuid=unique))

    def usual_media(self) -> Kind:
        said = " ".join(
            read.files or (read.path if read is not self.description.poll else "") for read in self._reads
        )
        return media.named_in(said) or self.notes.media

    def locate(self, request: Received) -> tuple[Route | None, str | None]:
        description, oauth = self.description, self.description.oauth
        if oauth and request.path == (self.base_path + oauth.path if oauth.path else tokens.GOOGLE_PATH):
            return "token", None
        if description.upload and self._fits("POST", description.upload.path, request):
            return "upload", None
        calls: list[tuple[Route, ApiCall | None]] = [("cancel", description.cancel)]
        calls += [("poll", description.poll)] if description.is_polled else []
        calls += [("result", result) for result in (*description.result, self._keyed_download())]
        found = next(iter(_UUID.findall(f"{request.path} {request.query} {request.json}")), None)
        # The longest template is tried first, since /jobs/{id} and /jobs/{id}/cancel can share a method.
        for route, call in sorted(calls, key=lambda pair: -len(pair[1].path) if pair[1] else 0):
            if call and found and self._fits(call.method, call.path, request):
                return route, self._ids.get(found, found)
        others: list[tuple[Route, str, Lookup | ApiCall | None]] = [
            ("list", "GET", description.lookup),
            ("account", "GET", description.key_check),
            ("quote", "POST", description.quote),
        ]
        for route, method, other in others:
            if other and self._fits(method, other.path, request):
                return route, None
        paths = [one.path for one in description.endpoints if isinstance(one, Endpoint) and one.path]
        if any(
            self._fits(description.submit.method, it, request) for it in [description.submit.path, *paths]
        ):
            return "submit", None
        return None, None

    def objection(self, request: Received) -> HttpReply | None:
        needed = self.description.submit.headers if request.route == "submit" else {}
        if any(request.headers.get(name.lower()) != value for name, value in needed.items()):
            return self.refuse("input")
        if not self.description.oauth:
            return super().objection(request)
        token = request.headers.get(self.auth[0], "").removeprefix(self.auth[1])
        return None if self.sim.now() < self.sim.tokens.get(token, 0) else self.refuse("auth")

    def token(self, request: Received) -> HttpReply:
        assert self.description.oauth
        return tokens.issue(self.sim, self.description.oauth, request)

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        status, message = REFUSALS[why]
        if why in self.notes.refusals:
            return filled_reply(self.notes.refusals[why], {"message": message, "id": job.id if job else ""})
        submit = self.description.submit
        body: dict[str, Any] = {"message": message}
        if why == "input" and satisfy(body, submit.rejected, submit.root):
            status = 200
        if job:
            put(body, submit.conflict_id, job.id, submit.root)
        return json_reply(status, body)

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        submit = self.description.submit
        at_once = self.answers_at_once(job.request)
        if at_once and self.description.is_polled:
            return self.poll(job)
        if noted := self._noted(job, self.state(job) if at_once else "accepted"):
            return noted
        body: dict[str, Any] = {}
        keep_healthy(body, submit.rejected, submit.root)
        values = {submit.hint: self.sim.hint, submit.cost: self._cost(job), submit.id: job.id}
        values |= {where: _kept(name, job) for name, where in submit.keep.items()}
        if submit.poll_url:
            values[submit.poll_url] = self._url(self.description.poll.path, job)
        if at_once:
            self._ending(job, self.description.poll, body)
        for where, value in values.items():
            put(body, where, value, submit.root)
        headers = {name: str(value) for where, value in values.items() if (name := header_name(where))}
        if submit.is_file and self.state(job) == "succeeded":
            file = media.of(job)
            return HttpReply(200, {"content-type": file.content_type, **headers}, file.data)
        return json_reply(200, body, headers)

    def poll(self, job: ProviderJob) -> HttpReply:
        submit, poll, state = self.description.submit, self.description.poll, self.state(job)
        if job.erased:
            return self.refuse("not_found")
        if noted := self._noted(job, state):
            return noted
        ended = getattr(poll, state, ()) or poll.failed or (poll.succeeded if poll.failed_when else ())
        statuses = poll.running if state in ("queued", "running") else ended
        status = statuses[0 if state != "running" else -1] if statuses else state
        by_http = type(status) is int and "http_status(" in poll.state
        if by_http and status == 202:
            return HttpReply(202)
        body: dict[str, Any] = {}
        put(body, submit.id, job.id, submit.root)
        self._ending(job, poll, body)
        put(body, poll.state, status, poll.root)
        put(body, poll.progress, job.progress(self.sim.now()) * poll.progress_scale, poll.root)
        put(body, poll.hint, self.sim.hint, poll.root)
        for name, where in poll.keep.items():
            put(body, where, _kept(name, job), poll.root)
        return json_reply(int(status) if by_http else 200, body)

    def result(self, job: ProviderJob, request: Received) -> HttpReply:
        calls = [it for it in (*self.description.result, self._keyed_download()) if it]
        call = max(
            (it for it in calls if self._fits(it.method, it.path, request)), key=lambda it: len(it.path)
        )
        if not call.is_file:
            return json_reply(200, self._ending(job, call))
        if self.state(job) not in call.on or media.has_expired(self.sim, job):
            return self.refuse("not_found")
        return media.of(job).reply()

    def listing(self, request: Received) -> HttpReply:
        lookup = self.description.lookup
        assert lookup
        asked = (request.path.rpartition("/")[2], *request.query.values())
        jobs = [it for it in self.sim.books.jobs.values() if "{key}" not in lookup.path or it.key in asked]
        page, cursor = self.page(jobs, request.query.get(lookup.cursor_query))
        rows: list[dict[str, Any]] = [{} for _ in page]
        for row, job in zip(rows, page, strict=True):
            for where, value in {
                lookup.id: job.id,
                lookup.key: job.key,
                lookup.webhook_url: job.webhook_url,
            }.items():
                put(row, where, value)
        body: dict[str, Any] = {}
        put(body, lookup.rows, rows)
        put(body, lookup.cursor, cursor)
        return json_reply(200, rows if field_path(lookup.rows) == [] else body)

    def quote(self, request: Received) -> HttpReply:
        call = self.description.quote
        assert call
        body: dict[str, Any] = {}
        put(body, call.usd, self.sim.price_usd, call.root)
        return json_reply(200, body)

    def upload(self, request: Received) -> HttpReply:
        call = self.description.upload
        assert call
        value, upload = self.new_upload(self.sim.files_url + "/{id}/input")
        upload.file = (
            MediaFile("", "", request.body) if call.is_file else dict(request.files).get(call.field or "")
        )
        if not (call.url or upload.file):
            return self.refuse("input")
        if call.field:
            upload.field, upload.fields = call.field, {}
        body: dict[str, Any] = {}
        put(body, call.url, upload.url)
        put(body, call.value, value)
        return json_reply(200, body)

    def cancel(self, job: ProviderJob) -> HttpReply:
        call = self.description.cancel
        assert call
        is_too_late = self.notes.cancels_only_queued and self.state(job) == "running"
        if is_too_late or not (self.sim.cancelable and self.sim.books.end(job, self.sim.now(), "canceled")):
            if is_too_late or not (self.sim.cancelable and call.destructive):
                return json_reply(409, {"message": "This job can no longer be canceled."})
            job.erased = True
        if noted := self._noted(job, "erase" if job.erased else "cancel"):
            return noted
        body: dict[str, Any] = {}
        satisfy(body, call.confirmed, call.root)
        return json_reply(200, body)

    def webhook_url(self, request: Received) -> Any:
        webhook = self.description.webhook
        if webhook is None or webhook.query:
            return webhook and request.query.get(str(webhook.query))
        return _field(str(webhook.field), request)

    def webhook_body(self, job: ProviderJob) -> object:
        body: dict[str, Any] = {}
        put(body, self.description.webhook.id if self.description.webhook else None, job.id)
        return body

    def _ending(self, job: ProviderJob, call: Read, start: dict[str, Any] | None = None) -> dict[str, Any]:
        body, state = {} if start is None else start, self.state(job)
        keep_healthy(body, call.transient, call.root)
        if state == "failed":
            satisfy(body, call.failed_when, call.root)
            body["error_message"] = FAILURE
            put(body, call.error_code, "simulated_failure", call.root)
            put(body, call.error_message, FAILURE, call.root)
        if state == "succeeded":
            file = media.of(job)
            words = {"text": file.data.decode()} if job.media == "text" else {}
            if call is self._reads[0] and not any(it.output or it.files for it in self._reads):
                body |= words
            put(body, call.output, {"simulated": True, **words, **job.fetched}, call.root)
            is_inline = _BASE64_FIELD.search(str((field_path(call.files) or [""])[-1]))
            put(body, call.files, file.base64 if is_inline else self._link(job), call.root)
            put(body, call.cost, self._cost(job), call.root)
        return body

    def _noted(self, job: ProviderJob, state: Occasion) -> HttpReply | None:
        replies = self.notes.replies
        if (reply := replies.get(state) or (replies.get("running") if state == "queued" else None)) is None:
            return None
        values = {"id": job.id, "message": FAILURE, "base_url": self.sim.url + self.base_path}
        values |= {"key": job.key or "", "cost": json.dumps(self._cost(job))}
        values["percent"] = str(int(job.progress(self.sim.now()) * 100))
        if state == "succeeded":
            file = media.of(job)
            values |= {"url": self._link(job), "base64": file.base64, "content_type": file.content_type}
            values["text"] = media.words(job.id)
        return filled_reply(reply, values)

    def _cost(self, job: ProviderJob) -> float:
        return float(Decimal(job.usd) / Decimal(str(self.description.cost_unit_usd)))

    def _keyed_download(self) -> ResultCall | None:
        rule = self.description.download_auth
        return (
            ResultCall(path=rule if isinstance(rule, str) else _KEYED_FILES, is_file=True) if rule else None
        )

    def _link(self, job: ProviderJob) -> str:
        call = self._keyed_download()
        return self._url(call.path, job) if call else media.link(self.sim, job)

    def _url(self, template: str, job: ProviderJob) -> str:
        path = routes.PLACEHOLDER.sub(lambda it: job.id if it[1] == "id" else _kept(it[1], job), template)
        return self.sim.url + self.base_path + path

    def _fits(self, method: str, template: str, request: Received) -> bool:
        path, _, query = (self.base_path + template).partition("?")
        pattern = "".join(
            re.escape(part) if index % 2 == 0 else f".*{_UUID.pattern}" if part == "id" else ".+"
            for index, part in enumerate(routes.PLACEHOLDER.split(path))
        )
        has_query = all(
            name in request.query if "{" in value else request.query.get(name) == value
            for name, value in parse_qsl(query)
        )
        return method == request.method and has_query and bool(re.fullmatch(pattern, request.path))


def _kept(name: str, job: ProviderJob) -> str:
    """Makes a value for the description to keep.

    It includes the job's id, since a later call may have nothing else that names the job.
    """
    return f"{name}-{job.id[-36:]}"


def _field(dotted: str, request: Received) -> Any:
    return expressions.evaluate(".".join(f'"{name}"' for name in dotted.split(".")), request.json)
