"""ElevenLabs' text to speech, whose response is the sound."""

from payonce.net.transport import HttpReply
from payonce_tools.simulator import answers, media
from payonce_tools.simulator.account import ProviderJob
from payonce_tools.simulator.dialect import REFUSALS, AnswersAtOnce, Refusal, json_reply

_ERRORS: dict[Refusal, tuple[int, str]] = {
    "auth": (401, "invalid_api_key"),
    "funds": (401, "quota_exceeded"),
    "busy": (429, "too_many_concurrent_requests"),
    "not_found": (400, "voice_not_found"),
}


class ElevenLabs(AnswersAtOnce):
    base_path = "/v1"
    routes = (("GET", "/models", "account"), ("POST", "/text-to-speech/[^/]+", "submit"))
    auth = ("xi-api-key", "")

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        status, name = _ERRORS.get(why, (400, "max_character_limit_exceeded"))
        return json_reply(status, {"detail": {"status": name, "message": REFUSALS[why][1]}})

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        """Answers with the sound. There is no encoder here for MP3 or Opus, so a WAV file stands in."""
        codec = job.request.query.get("output_format", "").partition("_")[0]
        is_raw = codec in ("pcm", "ulaw", "alaw")
        kind, data = (codec, answers.samples(job)) if is_raw else ("wav", media.of(job).data)
        return HttpReply(200, {"content-type": f"audio/{kind}", "request-id": job.id}, data)
