"""Sume, in both accounts of its API: replies under `data`, or bare."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, Decimal
from typing import Any

from payonce.net.transport import HttpReply
from payonce_tools.simulator import media
from payonce_tools.simulator.account import ProviderJob, Received
from payonce_tools.simulator.dialect import (
    FAILURE,
    REFUSALS,
    Dialect,
    Refusal,
    has_fields,
    json_reply,
    timestamp,
)

_STATUSES = {
    "queued": ("queued", "IN_QUEUE"),
    "running": ("processing", "IN_PROGRESS"),
    "succeeded": ("completed", "COMPLETED"),
    "failed": ("failed", "FAILED"),
    "canceled": ("canceled", "CANCELED"),
}
_CODES = {
    "auth": "unauthorized",
    "input": "invalid_request",
    "funds": "insufficient_funds",
    "busy": "rate_limited",
    "conflict": "idempotency_conflict",
    "not_found": "not_found",
}


def _error(status: int, code: str, message: str, **more: Any) -> HttpReply:
    return json_reply(
        status, {"error": {"code": code, "message": message, "retryable": status == 429, **more}}
    )


class Sume(Dialect):
    key_header = "idempotency-key"
    webhook_field = "webhook_url"
    signature = "sume"
    refunded = ("failed", "canceled")
    own_errors: Mapping[bytes, HttpReply] = {
        b"[full]": _error(503, "provider_capacity_exceeded", "No capacity for this model.", retryable=True),
        b"[locked]": _error(403, "api_key_spend_limit_exceeded", "This key has reached its limit."),
        b"[no-model]": _error(404, "model_not_found", "There is no such model."),
    }
    routes = (
        ("POST", "/v1/open/estimate", "quote"),
        ("GET", "/v1/open/catalog/.+", "info"),
        ("POST", "/v1/(videos|video-router/generate|image-router/generate)", "submit"),
        ("POST", "/v1/files/generate-upload-url", "upload"),
        ("GET", "/v1/jobs", "list"),
        ("GET", "/v1/jobs/(?P<id>[^/]+)/status", "poll"),
        ("GET", "/v1/jobs/(?P<id>[^/]+)(/result)?", "result"),
        ("POST", "/v1/jobs/(?P<id>[^/]+)/cancel", "cancel"),
    )

    def new_id(self) -> str:
        return f"job_{self.sim.new_uuid()}"

    def charge_for(self, usd: str) -> str:
        return str(Decimal(usd).quantize(Decimal("0.01"), ROUND_CEILING))

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        status, message = REFUSALS[why]
        wait = {"retry_after_seconds": 2} if why == "busy" else {}
        return _error(status, _CODES[why], message, details={"job_id": job.id} if job else {}, **wait)

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        common = {"idempotency_hit": replay, **self._actions(job)}
        if self.sim.shape == "flat":
            body = {"id": job.id, "status": self._status(job), "polling_url": common["status_url"], **common}
        else:
            body = {"request_id": job.id, "job": self._record(job), "usage": {"usd": job.usd}, **common}
        return self._reply(body, 200 if replay else 202)

    def poll(self, job: ProviderJob) -> HttpReply:
        sume_status, status = _STATUSES[self.state(job)]
        return self._reply(
            {"job_id": job.id, "status": status, "sume_status": sume_status, **self._actions(job)}
        )

    def result(self, job: ProviderJob, request: Received) -> HttpReply:
        if not request.path.endswith("/result"):
            return self._reply({"job": self._record(job)})
        if self.state(job) != "succeeded":
            return _error(409, "job_not_completed", "No result.", details={"status": self._status(job)})
        return self._reply({"job_id": job.id, "status": "COMPLETED", "result": self._result(job)})

    def cancel(self, job: ProviderJob) -> HttpReply:
        if self.state(job) == "running":
            return _error(409, "job_generation_already_started", "This job has already started.")
        if self.sim.cancelable:
            self.sim.books.end(job, self.sim.now(), "canceled")
        if self.state(job) != "canceled":
            return _error(409, "job_not_cancelable", "This job can no longer be canceled.")
        return self._reply(
            {"job_id": job.id, "status": "CANCELED", "canceled": True, "job": self._record(job)}
        )

    def info(self, request: Received) -> HttpReply:
        model = request.path.rpartition("/catalog/")[2]
        return json_reply(200, {"data": {"id": model, "kind": "image" if "image" in model else "video"}})

    def quote(self, request: Received) -> HttpReply:
        if not has_fields(request, "model", "input") or not request.json["model"]:
            return self.refuse("input")
        priced = {**request.json["input"], "model": request.json["model"]}
        usd = self.sim.price_of(request.path, priced) or self.sim.price_usd
        price = {"currency": "USD", "usd": usd, "usd_micros": int(Decimal(usd) * 1_000_000)}
        return self._reply({"model": request.json["model"], **price})

    def listing(self, request: Received) -> HttpReply:
        jobs, cursor = self.page(list(self.sim.books.jobs.values()), request.query.get("starting_after"))
        return self._reply({"jobs": [self._record(job) for job in jobs], "next_cursor": cursor})

    def upload(self, request: Received) -> HttpReply:
        if not has_fields(request, "content_type", "size_bytes"):
            return self.refuse("input")
        url, upload = self.new_upload(self.sim.files_url + "/{id}/input")
        upload.headers = {"content-type": request.json["content_type"], "cache-control": "immutable"}
        return self._reply({"public_url": url, "upload_url": upload.url, "upload_headers": upload.headers})

    def webhook_body(self, job: ProviderJob) -> object:
        body = {"event": f"job.{self._status(job)}", "request_id": job.id, "job_id": job.id}
        if self.state(job) == "succeeded":
            return {**body, "status": "OK", "payload": self._result(job)}
        return {**body, "status": "ERROR", "error": self._record(job)["error"]}

    def _reply(self, body: dict[str, Any], status: int = 200) -> HttpReply:
        return json_reply(status, body if self.sim.shape == "flat" else {"data": body})

    def _status(self, job: ProviderJob) -> str:
        return _STATUSES[self.state(job)][0]

    def _actions(self, job: ProviderJob) -> dict[str, Any]:
        terminal = self.sim.now() >= job.ends_at
        return {
            "terminal": terminal,
            "result_ready": self.state(job) == "succeeded",
            "cancelable": self.sim.cancelable and self.state(job) == "queued",
            "status_url": f"{self.sim.url}/v1/jobs/{job.id}/status",
            "next_poll_after_seconds": None if terminal else self.sim.hint,
        }

    def _record(self, job: ProviderJob) -> dict[str, Any]:
        state = self.state(job)
        final = self.sim.now() >= job.ends_at + self.sim.cost_delay_seconds
        cents = int(Decimal(job.usd) * 100)
        return {
            "id": job.id,
            "status": self._status(job),
            "idempotency_key": job.key if self.sim.honours_keys else None,
            "input": job.request.json,
            "result": self._result(job) if state == "succeeded" else None,
            "error": {"code": "generation_failed", "message": FAILURE} if state == "failed" else None,
            "usage_summary": {
                "final": final,
                "reserved_usd_cents": cents,
                "captured_usd_cents": cents if final and state == "succeeded" else 0,
            },
            "created_at": timestamp(job.created_at),
            "started_at": None if state == "queued" else timestamp(job.created_at),
        }

    def _result(self, job: ProviderJob) -> dict[str, Any]:
        file = media.of(job)
        artifact = {
            "id": f"artf_{job.id[4:12]}",
            "type": job.media,
            "url": media.link(self.sim, job),
            "content_type": file.content_type,
            "size_bytes": len(file.data),
            "checksum_sha256": file.sha256,
        }
        return {"artifacts": [artifact]}
