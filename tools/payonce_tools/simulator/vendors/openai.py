"""OpenAI's images, chat, speech and transcription, each of which answers at once."""

from typing import Any

from payonce.net.transport import HttpReply
from payonce.providers import expressions
from payonce_tools.simulator import answers, media
from payonce_tools.simulator.account import Kind, ProviderJob, Received
from payonce_tools.simulator.dialect import REFUSALS, AnswersAtOnce, Refusal, json_reply

_ERRORS: dict[Refusal, tuple[int, str, str]] = {
    "auth": (401, "invalid_request_error", "invalid_api_key"),
    "input": (400, "image_generation_user_error", "moderation_blocked"),
    "busy": (429, "requests", "rate_limit_exceeded"),
    "funds": (429, "insufficient_quota", "insufficient_quota"),
}
_PLAIN_TRANSCRIPTS = {
    "text": "{}\n",
    "srt": "1\n00:00:00,000 --> 00:00:04,000\n{}\n",
    "vtt": "WEBVTT\n\n00:00:00.000 --> 00:00:04.000\n{}\n",
}


class OpenAi(AnswersAtOnce):
    base_path = "/v1"
    routes = (
        ("GET", "/models", "account"),
        ("POST", "/(images/(generations|edits)|chat/completions|audio/(speech|transcriptions))", "submit"),
    )
    fetches_input = True

    def usual_media(self) -> Kind:
        return "text"

    def takes_form(self, request: Received) -> bool:
        return request.path.endswith(("/edits", "/transcriptions"))

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        usual_status, message = REFUSALS[why]
        status, kind, code = _ERRORS.get(why, (usual_status, "invalid_request_error", why))
        return json_reply(status, {"error": {"message": message, "type": kind, "code": code}})

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        route, headers = job.request.path.rpartition("/")[2], {"x-request-id": job.id}
        asked = str(job.request.json.get("response_format"))
        if route == "completions":
            return json_reply(200, _completion(job), headers)
        if route == "speech":
            kind, data = ("pcm", answers.samples(job)) if asked == "pcm" else ("wav", media.of(job).data)
            return HttpReply(200, {"content-type": f"audio/{kind}", **headers}, data)
        if route != "transcriptions":
            return json_reply(200, {"data": [{"b64_json": media.of(job).base64}]}, headers)
        text = media.words(job.id)
        if form := _PLAIN_TRANSCRIPTS.get(asked):
            headers["content-type"] = "text/plain; charset=utf-8"
            return HttpReply(200, headers, form.format(text).encode())
        return json_reply(200, {"text": text, "usage": {"type": "duration", "seconds": 4}}, headers)


def _completion(job: ProviderJob) -> dict[str, Any]:
    asked = job.request.json
    schema = expressions.evaluate("response_format.json_schema.schema", asked)
    if expressions.evaluate("response_format.type", asked) == "json_object":
        schema = {"type": "object", "properties": {"answer": {}}}
    answer = answers.answer_to(job, schema)
    content, refusal = (None, answer.text) if answer.ending == "refuse" else (answer.text, None)
    return {
        "id": f"chatcmpl-{job.id}",
        "object": "chat.completion",
        "created": int(job.created_at),
        "model": asked.get("model"),
        "service_tier": "default",
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", "content": content, "refusal": refusal, "annotations": []},
                "logprobs": None,
                "finish_reason": "length" if answer.ending == "cut-off" else "stop",
            }
        ],
        "usage": {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
            "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        },
    }
