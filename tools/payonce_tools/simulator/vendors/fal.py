"""fal's queue API."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from payonce.net.transport import HttpReply
from payonce_tools.simulator import media, models
from payonce_tools.simulator.account import ProviderJob, Received
from payonce_tools.simulator.dialect import FAILURE, REFUSALS, Dialect, Refusal, has_fields, json_reply
from payonce_tools.simulator.loopback import signing_key

_REQUEST = "/((workflows|comfy)/)?[^/]+/[^/]+/requests/(?P<id>[^/]+)"


class Fal(Dialect):
    auth = ("authorization", "Key ")
    signature = "fal"
    queues_any_model = True
    own_errors: Mapping[bytes, HttpReply] = {
        b"[locked]": json_reply(403, {"detail": "User is locked. Reason: Admin lock."})
    }
    routes = (
        ("GET", "/v1/models/pricing", "account"),
        ("GET", "/v1/models", "catalog"),
        ("GET", "/.well-known/jwks.json", "info"),
        ("GET", f"{_REQUEST}/status", "poll"),
        ("GET", _REQUEST, "result"),
        ("PUT", f"{_REQUEST}/cancel", "cancel"),
        ("POST", "/storage/upload/initiate", "upload"),
        ("POST", "/[^/]+/.+", "submit"),
    )

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        if why == "funds":
            return json_reply(403, {"detail": "User is locked. Reason: Exhausted balance."})
        status, detail = REFUSALS[why]
        if why == "input":
            return json_reply(
                422, {"detail": [{"loc": ["body", "prompt"], "msg": detail, "type": "value_error"}]}
            )
        return json_reply(status, {"detail": detail})

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        return json_reply(200, {"status": "IN_QUEUE", "queue_position": 0, **self._links(job)})

    def poll(self, job: ProviderJob) -> HttpReply:
        state = self.state(job)
        if state == "queued":
            return json_reply(202, {"status": "IN_QUEUE", "queue_position": 0, **self._links(job)})
        if state == "running":
            return json_reply(202, {"status": "IN_PROGRESS", "logs": None, **self._links(job)})
        return json_reply(200, {"status": "COMPLETED", "logs": None, **self._error(job), **self._links(job)})

    def result(self, job: ProviderJob, request: Received) -> HttpReply:
        if self.state(job) in ("queued", "running"):
            return json_reply(400, {"detail": "Request is still in progress."})
        if media.has_expired(self.sim, job):
            return self.refuse("not_found")
        if error := self._error(job):
            status = 499 if self.state(job) == "canceled" else 504
            body = {"detail": error["error"], "error_type": error["error_type"]}
            return json_reply(status, body, {"x-fal-error-type": error["error_type"]})
        if job.asks_for("[no-model]"):
            return json_reply(404, {"detail": f"Path /{'/'.join(job.request.path.split('/')[3:])} not found"})
        if self.state(job) == "failed":
            return json_reply(
                500, {"detail": [{"loc": ["body"], "msg": FAILURE, "type": "internal_server_error"}]}
            )
        return json_reply(200, self._output(job))

    def account(self, request: Received) -> HttpReply:
        """Gives a model's price, which is also the call that tries a key."""
        prices = [
            {"endpoint_id": name, "unit_price": model.unit_usd, "unit": model.unit, "currency": "USD"}
            for name, model in self.sim.models.items()
            if name == request.query.get("endpoint_id")
        ]
        return json_reply(200, {"prices": prices, "next_cursor": None, "has_more": False})

    def catalog(self, request: Received) -> HttpReply:
        query = request.query
        names = models.matching(self.sim.models, query.get("q", ""))
        if "endpoint_id" in query and not (names := [name for name in names if name == query["endpoint_id"]]):
            return json_reply(404, {"error": {"type": "not_found", "message": "Endpoint(s) not found"}})
        listed = [self._model(name, with_schema=query.get("expand") == "openapi-3.0") for name in names]
        listed = [row for row in listed if query.get("status") in (None, row["metadata"]["status"])]
        limit = int(query.get("limit", 100))
        more = len(listed) > limit
        return json_reply(
            200, {"models": listed[:limit], "next_cursor": "Mg==" if more else None, "has_more": more}
        )

    def _model(self, name: str, *, with_schema: bool) -> dict[str, Any]:
        model = self.sim.models[name]
        about = {"display_name": model.title, "category": model.kind, "description": model.summary}
        row = {
            "endpoint_id": name,
            "metadata": about | {"status": "deprecated" if model.retired else "active"},
        }
        # fal does not mark which fields are files.
        fields = {
            key: {k: v for k, v in field.items() if k != "format"} for key, field in model.fields.items()
        }
        body = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Input"}}}}
        openapi = {
            "openapi": "3.0.4",
            "components": {"schemas": {"Input": model.input_schema(fields)}},
            "paths": {
                f"/{name}/requests/{{request_id}}": {"get": {}},
                f"/{name}": {"post": {"requestBody": body}},
            },
        }
        return {**row, "openapi": openapi} if with_schema else row

    def info(self, request: Received) -> HttpReply:
        key = base64.urlsafe_b64encode(signing_key().public_key().public_bytes_raw()).decode().rstrip("=")
        return json_reply(200, {"keys": [{"kty": "OKP", "crv": "Ed25519", "x": key}]})

    def cancel(self, job: ProviderJob) -> HttpReply:
        if self.sim.now() >= job.ends_at:
            return json_reply(400, {"status": "ALREADY_COMPLETED"})
        if self.sim.cancelable:
            self.sim.books.end(job, self.sim.now(), "canceled")
        return json_reply(202, {"status": "CANCELLATION_REQUESTED"})

    def upload(self, request: Received) -> HttpReply:
        if not has_fields(request, "file_name", "content_type"):
            return self.refuse("input")
        url, upload = self.new_upload(self.sim.files_url + "/{id}/input")
        upload.headers = {"content-type": request.json["content_type"]}
        return json_reply(200, {"upload_url": upload.url, "file_url": url})

    def webhook_url(self, request: Received) -> Any:
        return request.query.get("fal_webhook")

    def webhook_body(self, job: ProviderJob) -> object:
        if self.state(job) in ("failed", "canceled"):
            reply = self.result(job, job.request)
            error = f"Invalid status code: {reply.status}"
            return {
                "request_id": job.id,
                "status": "ERROR",
                "payload": json.loads(reply.body),
                "error": error,
            }
        return {"request_id": job.id, "status": "OK", "payload": self._output(job)}

    def _links(self, job: ProviderJob) -> dict[str, str]:
        parts = job.request.path.split("/")[1:]
        app = "/".join(parts[: 3 if parts[0] in ("workflows", "comfy") else 2])
        url = f"{self.sim.url}/{app}/requests/{job.id}"
        return {
            "request_id": job.id,
            "response_url": url,
            "status_url": f"{url}/status",
            "cancel_url": f"{url}/cancel",
        }

    def _error(self, job: ProviderJob) -> dict[str, str]:
        """Makes one of the platform's own errors. A model's errors show only in its result."""
        if self.state(job) == "canceled":
            return {"error": "The request was cancelled.", "error_type": "client_cancelled"}
        return (
            {"error": "Request timed out", "error_type": "request_timeout"}
            if job.asks_for("[timeout]")
            else {}
        )

    def _output(self, job: ProviderJob) -> dict[str, Any]:
        made = media.of(job)
        if job.media == "text":
            return {"text": made.data.decode()}
        file = {
            "url": media.link(self.sim, job),
            "content_type": made.content_type,
            "file_size": len(made.data),
        }
        return {"images": [file], "seed": 7} if job.media == "image" else {job.media: file, "seed": 7}
