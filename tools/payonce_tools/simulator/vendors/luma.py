"""Luma's Agents API."""

from typing import Any

from payonce.net.transport import HttpReply
from payonce_tools.simulator import media
from payonce_tools.simulator.account import Kind, ProviderJob
from payonce_tools.simulator.dialect import FAILURE, REFUSALS, Dialect, Refusal, json_reply, timestamp

_STATES = {"running": "processing", "succeeded": "completed"}


class Luma(Dialect):
    base_path = "/v1"
    routes = (
        ("GET", "/files", "account"),
        ("POST", "/generations", "submit"),
        ("GET", "/generations/(?P<id>[^/]+)", "poll"),
    )

    def usual_media(self) -> Kind:
        return "image"

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        status, detail = REFUSALS[why]
        return json_reply(status, {"detail": detail})

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        return json_reply(201, self._generation(job))

    def poll(self, job: ProviderJob) -> HttpReply:
        return json_reply(200, self._generation(job))

    def _generation(self, job: ProviderJob) -> dict[str, Any]:
        state, asked = self.state(job), job.request.json
        output = [{"type": job.media, "url": media.link(self.sim, job)}] if state == "succeeded" else []
        return {
            "id": job.id,
            "created_at": timestamp(job.created_at),
            "model": asked.get("model", "uni-1"),
            "type": asked.get("type", "image"),
            "state": _STATES.get(state, state),
            "output": output,
            "failure_code": "content_moderated" if state == "failed" else None,
            "failure_reason": FAILURE if state == "failed" else None,
        }
