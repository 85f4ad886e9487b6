"""Anthropic's Messages API, which answers at once."""

import base64

from payonce.net.transport import HttpReply
from payonce.providers import expressions
from payonce_tools.simulator import answers
from payonce_tools.simulator.account import Kind, ProviderJob, Received
from payonce_tools.simulator.dialect import REFUSALS, AnswersAtOnce, Refusal, json_reply
from payonce_wire import media_types

_ERROR_TYPES = {"auth": "authentication_error", "busy": "rate_limit_error", "not_found": "not_found_error"}
_STOP_REASONS = {"whole": "end_turn", "cut-off": "max_tokens", "refuse": "refusal"}


def _error(status: int, kind: str, message: str) -> HttpReply:
    return json_reply(status, {"type": "error", "error": {"type": kind, "message": message}})


class Anthropic(AnswersAtOnce):
    base_path = "/v1"
    routes = (("GET", "/models", "account"), ("POST", "/messages", "submit"))
    own_errors = {b"[full]": _error(529, "overloaded_error", "Overloaded")}  # noqa: RUF012

    def usual_media(self) -> Kind:
        return "text"

    def new_id(self) -> str:
        return f"msg_{self.sim.new_uuid().hex}"

    def objection(self, request: Received) -> HttpReply | None:
        if "anthropic-version" not in request.headers:
            return _error(400, "invalid_request_error", "anthropic-version: header is required")
        for source in expressions.evaluate("messages[].content[].source | [?data]", request.json) or ():
            seen = media_types.of_bytes(base64.b64decode(source["data"][:400]))
            if "media_type" not in source or seen not in (None, source["media_type"]):
                return _error(400, "invalid_request_error", "The file does not match its media_type.")
        return super().objection(request)

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        if why == "funds":
            return _error(400, "invalid_request_error", "Your credit balance is too low to access the API.")
        status, message = REFUSALS[why]
        return _error(status, _ERROR_TYPES.get(why, "invalid_request_error"), message)

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        answer = answers.answer_to(job, expressions.evaluate("output_config.format.schema", job.request.json))
        message = {
            "id": job.id,
            "type": "message",
            "role": "assistant",
            "model": job.request.json.get("model"),
            "content": [{"type": "text", "text": answer.text}],
            "stop_reason": _STOP_REASONS[answer.ending],
            "stop_sequence": None,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }
        return json_reply(200, message)
