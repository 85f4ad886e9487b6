"""OpenRouter's video API. Its links need the key, and redirect to the files' origin."""

from collections.abc import Mapping
from typing import Any

from payonce.net.transport import HttpReply
from payonce_tools.simulator import media
from payonce_tools.simulator.account import ProviderJob, Received
from payonce_tools.simulator.dialect import FAILURE, REFUSALS, Dialect, Refusal, json_reply

_STATUSES = {"queued": "pending", "running": "in_progress", "succeeded": "completed"}


def _error(status: int, message: str, **metadata: str) -> HttpReply:
    more = {"metadata": metadata} if metadata else {}
    return json_reply(status, {"error": {"code": status, "message": message, **more}})


class OpenRouter(Dialect):
    base_path = "/api/v1"
    webhook_field = "callback_url"
    signature = "openrouter"
    own_errors: Mapping[bytes, HttpReply] = {
        b"[full]": _error(
            402, "Retry after in-flight requests settle.", limit_source="openrouter_in_flight_budget"
        ),
        b"[locked]": _error(403, "Key limit exceeded.", limit_source="openrouter_key_limit"),
    }
    routes = (
        ("GET", "/key", "account"),
        ("GET", "/videos/models", "catalog"),
        ("POST", "/videos", "submit"),
        ("GET", "/videos/(?P<id>[^/]+)", "poll"),
        ("GET", "/videos/(?P<id>[^/]+)/content", "result"),
    )

    def new_id(self) -> str:
        return f"gen-vid-{int(self.sim.now())}-{self.sim.new_uuid().hex[:20]}"

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        return _error(*REFUSALS[why])

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        return json_reply(202, {"id": job.id, "polling_url": self._url(job), "status": "pending"})

    def poll(self, job: ProviderJob) -> HttpReply:
        return json_reply(200, self._video(job))

    def result(self, job: ProviderJob, request: Received) -> HttpReply:
        if self.state(job) != "succeeded":
            return _error(409, "The video is not ready.")
        if media.has_expired(self.sim, job):
            return _error(410, "The video is no longer available.")
        return HttpReply(302, {"location": media.link(self.sim, job)})

    def catalog(self, request: Received) -> HttpReply:
        unsupported = ("creativity", "upscale_factor", "supported_sizes", "supported_frame_images")
        listed = [
            {
                "id": name,
                "canonical_slug": name,
                "name": model.title,
                "description": model.summary,
                "created": 0,
                "supported_durations": model.fields["duration"]["enum"],
                "supported_resolutions": ["720p", "1080p"],
                "supported_aspect_ratios": model.fields["aspect_ratio"]["enum"],
                "generate_audio": False,
                "seed": "seed" in model.fields,
                "allowed_passthrough_parameters": [],
                "pricing_skus": {
                    "duration_seconds_720p": str(model.unit_usd),
                    "duration_seconds_1080p": str(2 * model.unit_usd),
                },
                **dict.fromkeys(unsupported),
            }
            for name, model in self.sim.models.items()
            if model.kind.endswith("video") and not model.retired
        ]
        return json_reply(200, {"data": listed})

    def webhook_body(self, job: ProviderJob) -> object:
        video = self._video(job)
        return {"type": f"video.generation.{video['status']}", "data": video}

    def _url(self, job: ProviderJob) -> str:
        return f"{self.sim.url}{self.base_path}/videos/{job.id}"

    def _video(self, job: ProviderJob) -> dict[str, Any]:
        state = self.state(job)
        video: dict[str, Any] = {
            "id": job.id,
            "polling_url": self._url(job),
            "status": _STATUSES.get(state, state),
        }
        if state == "failed" and job.asks_for("[timeout]"):
            video |= {"status": "expired", "error": "Job exceeded maximum time to live"}
        elif state == "failed":
            video["error"] = FAILURE
        elif state == "succeeded":
            video |= {
                "unsigned_urls": [f"{self._url(job)}/content?index=0"],
                "usage": {"cost": float(job.usd)},
            }
        return video
