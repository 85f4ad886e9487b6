"""What every simulated provider does with a request, whatever its replies look like.

Words such as [fail], anywhere in a submit's body, bring on trouble. docs/reference/providers.md lists them.
"""

import base64
import dataclasses
import email
import email.policy
import re
from collections.abc import Callable, Iterator
from typing import Any

from payonce.core import inline_files
from payonce.net.transport import HttpReply
from payonce.providers.files import links_in
from payonce_tools.simulator import media
from payonce_tools.simulator.account import Charge, MediaFile, ProviderJob, Received, Route
from payonce_tools.simulator.dialect import Dialect, Refusal, json_reply

_REFUSED_BY_WORD: dict[bytes, Refusal] = {
    b"[no-funds]": "funds",
    b"[locked]": "funds",
    b"[no-model]": "not_found",
    b"[busy]": "busy",
    b"[full]": "busy",
}
_NEED_NO_KEY = ("info", "token", "download", "store")
_FAILED_BY_WORD = (b"[fail]", b"[timeout]", b"[no-model]")
_DATA_URI = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,((?:[A-Za-z0-9+/]*)={0,2})")


class Responder:
    def __init__(
        self,
        dialect: Dialect,
        fetch_link: Callable[[str], dict[str, Any] | None],
        send_webhook: Callable[[str], object],
    ) -> None:
        self.sim = dialect.sim
        self.dialect = dialect
        self._fetch_link = fetch_link
        self._send_webhook = send_webhook
        self._seen_once: set[tuple[bytes, bytes]] = set()

    def answer(self, request: Received) -> HttpReply | None:
        """Returns the reply, or None to hang up."""
        sim, dialect = self.sim, self.dialect
        if (request.method, request.path) == ("GET", "/_ledger"):
            return json_reply(200, {"charges": [self._as_billed(charge) for charge in sim.books.ledger]})
        if request.route not in _NEED_NO_KEY and (objection := dialect.objection(request)):
            return objection
        if request.route == "submit":
            return self._submit(request)
        with sim.lock:
            if about_no_job := self._routes_with_no_job.get(request.route):
                return about_no_job(request)
            if (job := sim.books.jobs.get(request.job_id or "")) is None:
                return dialect.refuse("not_found")
            if request.route == "download":
                return self._download(job)
            if request.route == "cancel":
                return dialect.cancel(job)
            return dialect.poll(job) if request.route == "poll" else dialect.result(job, request)

    @property
    def _routes_with_no_job(self) -> dict[Route | None, Callable[[Received], HttpReply]]:
        dialect = self.dialect
        return {
            "info": dialect.info,
            "token": dialect.token,
            "account": dialect.account,
            "catalog": dialect.catalog,
            "quote": dialect.quote,
            "upload": dialect.upload,
            "list": dialect.listing,
            "store": self._store,
        }

    def _as_billed(self, charge: Charge) -> dict[str, Any]:
        job = self.sim.books.jobs.get(charge.provider_job_id)
        refunded = job is not None and job.state(self.sim.now()) in self.dialect.refunded
        return dataclasses.asdict(charge) | {"usd": "0.00" if refunded else charge.usd, "refunded": refunded}

    def _submit(self, request: Received) -> HttpReply | None:
        sim, dialect = self.sim, self.dialect
        is_form = request.headers.get("content-type", "").startswith("multipart/")
        if (
            not isinstance(request.json, dict)
            or is_form != dialect.takes_form(request)
            or b"[reject]" in request.body
        ):
            return dialect.refuse("input")
        fetched = self._fetch_input(request)
        key = dialect.key_of(request)
        with sim.lock:
            sim.books.forget_key(key, sim.now(), sim.key_lifetime_seconds)
            if dialect.honours_key and sim.honours_keys and (first := sim.books.by_key.get(key or "")):
                if first.request.body != request.body:
                    return dialect.refuse("conflict", first)
                return dialect.accepted(first, replay=True)
            if fetched is None or (
                self._fails(request) and not dialect.can_fail and b"[no-model]" not in request.body
            ):
                return dialect.refuse("input")
            for word, usual in _REFUSED_BY_WORD.items():
                asked = self._once(word, request.body) if usual == "busy" else word in request.body
                if asked and not (word == b"[no-model]" and dialect.queues_any_model):
                    return dialect.own_errors.get(word) or dialect.refuse(usual)
            job = self._new_job(request, key, fetched)
            reply = (
                None
                if self._once(b"[drop]", (key or "").encode() + request.body)
                else dialect.accepted(job, False)
            )
            early = sim.webhooks == "early" and job.webhook_url
            if early:
                sim.books.end(job, sim.now())
        if early:
            self._send_webhook(job.id)
        return reply

    def _new_job(self, request: Received, key: str | None, fetched: dict[str, Any]) -> ProviderJob:
        sim, now = self.sim, self.sim.now()
        webhook_url = self.dialect.webhook_url(request)
        seconds = 0 if self.dialect.answers_at_once(request) else sim.duration_seconds
        job = ProviderJob(
            id=self.dialect.id_for(request),
            request=request,
            key=key,
            usd=self.dialect.charge_for(sim.price_of(request.path, request.json) or sim.price_usd),
            created_at=now,
            ends_at=now + seconds * (10 if b"[slow]" in request.body else 1),
            ending="failed" if self._fails(request) else "succeeded",
            webhook_url=webhook_url if isinstance(webhook_url, str) else None,
            queued_share=sim.queued_share,
            fetched=fetched,
            media=media.asked_for(request) or self.dialect.usual_media(),
        )
        request.job_id = job.id
        sim.books.charge(job)
        return job

    def _fails(self, request: Received) -> bool:
        return self.sim.fail_jobs or any(word in request.body for word in _FAILED_BY_WORD)

    def _fetch_input(self, request: Received) -> dict[str, Any] | None:
        """Reads the input's first file, as a provider that analyses a photo would.

        Returns None if it cannot.
        """
        for _, part in request.files:
            return part.measured()
        for text in _texts_in(request.json):
            if upload := self.sim.books.uploads.get(text):
                return upload.file.measured() if upload.file else None
            if file := _inline_file(text):
                return file.measured() if len(text) <= self.dialect.longest_data_uri else None
        if self.dialect.fetches_input:
            for link in links_in(request.json):
                url = link if isinstance(link, str) else link.get("url", "")
                if url.startswith("http") and url != self.dialect.webhook_url(request):
                    return self._fetch_link(url)
        return {}

    def _store(self, request: Received) -> HttpReply:
        """Stores an upload. As at S3, a signed URL takes only what it was signed for."""
        upload = next((one for one in self.sim.books.uploads.values() if one.id == request.job_id), None)
        if upload is None:
            return HttpReply(404, {}, b"<Error><Code>NoSuchKey</Code></Error>")
        file: MediaFile | None = None
        if upload.fields is None and request.method == "PUT":
            file = MediaFile("", request.headers.get("content-type", ""), request.body)
        elif upload.fields is not None and request.files and list(request.json)[-1] == upload.field:
            file = request.files[-1][1] if upload.fields.items() <= request.json.items() else None
        if file is None or not (upload.headers or {}).items() <= request.headers.items():
            return HttpReply(403, {}, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
        upload.file = file
        return HttpReply(200 if upload.fields is None else 204)

    def _once(self, word: bytes, body: bytes) -> bool:
        """Returns True the first time that a body with this word comes, and False when it is sent again."""
        if word not in body:
            return False
        self._seen_once ^= {(word, body)}
        return (word, body) in self._seen_once

    def _download(self, job: ProviderJob) -> HttpReply:
        if job.state(self.sim.now()) != "succeeded":
            return self.dialect.refuse("not_found")
        if media.has_expired(self.sim, job):
            return HttpReply(403, {"content-type": "text/plain"}, b"This link has expired.")
        return media.of(job).reply()


def read_form(content_type: str, body: bytes) -> tuple[dict[str, str], list[tuple[str, MediaFile]]]:
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    fields, files = {}, []
    for part in email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts():
        name, data = part["content-disposition"].params["name"], part.get_payload(decode=True)
        assert isinstance(data, bytes)
        if (filename := part.get_filename()) is not None:
            files.append((name, MediaFile(filename, part.get_content_type(), data)))
        fields[name] = data.decode(errors="replace") if filename is None else filename
    return fields, files


def _inline_file(text: str) -> MediaFile | None:
    if not text.startswith("data:") and inline_files.is_base64(text) and inline_files.holds_file(text):
        return MediaFile("", "", b"".join(inline_files.decoded(text)))
    match = _DATA_URI.fullmatch(text)
    return MediaFile("", match[1], base64.b64decode(match[2])) if match and len(match[2]) % 4 == 0 else None


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
