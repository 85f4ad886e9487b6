"""Runway's tasks API."""

from decimal import Decimal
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

_STATUSES = {"queued": "PENDING", "canceled": "CANCELLED"}


class Runway(Dialect):
    refunded = ("failed",)
    longest_data_uri = 5 * 1024 * 1024
    routes = (
        ("GET", "/v1/organization", "account"),
        ("GET", "/v1/tasks/(?P<id>[^/]+)", "poll"),
        ("DELETE", "/v1/tasks/(?P<id>[^/]+)", "cancel"),
        ("POST", "/v1/uploads", "upload"),
        ("POST", r"/v1/((generate|recipes)/)?\w+", "submit"),
    )

    def objection(self, request: Received) -> HttpReply | None:
        if request.headers.get("x-runway-version") != "2024-11-06":
            return json_reply(400, {"error": "The X-Runway-Version header is missing or unknown."})
        return super().objection(request)

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        status, message = (400, "You do not have enough credits.") if why == "funds" else REFUSALS[why]
        return json_reply(status, {"error": message})

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        return json_reply(200, {"id": job.id, "estimatedCost": _credits(job)})

    def poll(self, job: ProviderJob) -> HttpReply:
        if job.erased:
            return self.refuse("not_found")
        state = self.state(job)
        task: dict[str, Any] = {"id": job.id, "createdAt": timestamp(job.created_at)}
        task["status"] = _STATUSES.get(state, state.upper())
        task["estimatedCost" if state in ("queued", "running") else "cost"] = _credits(job)
        if state == "running":
            task["progress"] = job.progress(self.sim.now())
        if state == "failed":
            task |= {"failure": FAILURE, "failureCode": "INTERNAL", "cost": {"credits": 0}}
        if state == "succeeded":
            task["output"] = [media.link(self.sim, job)]
        return json_reply(200, task)

    def upload(self, request: Received) -> HttpReply:
        if not has_fields(request, "filename", "type") or request.json["type"] != "ephemeral":
            return self.refuse("input")
        uri, upload = self.new_upload("runway://{id}")
        upload.fields = {"key": upload.id, "Policy": "simulated"}
        return json_reply(200, {"uploadUrl": upload.url, "fields": upload.fields, "runwayUri": uri})

    def cancel(self, job: ProviderJob) -> HttpReply:
        if not self.sim.cancelable:
            return json_reply(400, {"error": "This task cannot be canceled."})
        if not self.sim.books.end(job, self.sim.now(), "canceled"):
            job.erased = True
        return HttpReply(204)


def _credits(job: ProviderJob) -> dict[str, int]:
    return {"credits": int(Decimal(job.usd) * 100)}
