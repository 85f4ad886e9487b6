"""Shows how a description reads a saved reply, so that an API can be added without paying for trial runs."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.outcomes import Accepted, Credentials, Reading, Refused, SlowDown, Unknown, Unreadable
from payonce.core.wording import counted
from payonce.net.transport import HttpReply
from payonce.providers import readings, submits
from payonce.providers.engine import Provider
from payonce.providers.replies import Answer, parse_json
from payonce.providers.schema import ApiCall, Description, Expression, Read, ResultCall, Submit
from payonce.sheets.model import SheetError
from payonce.sheets.text import decode

Outcome = Accepted | Refused | Unknown | Reading | SlowDown | Unreadable

_HEAD = re.compile(r"\s*HTTP/[\d.]+ (\d{3}).*(?:\n.+)*(?:\n\n|\n?\Z)")


class SavedReply(NamedTuple):
    status: int | None
    body: str
    not_json: str | None  # This says why the body is not JSON, if it is not.


def read_saved(path: Path) -> SavedReply:
    """Reads a reply as people save one: in their shell's encoding, and perhaps with `curl -i`'s headers."""
    with path.open("rb") as file:
        data = file.read(limits.PROVIDER_REPLY_BYTES + 1)
    if len(data) > limits.PROVIDER_REPLY_BYTES:
        most = limits.PROVIDER_REPLY_BYTES // limits.MB
        raise Rejected("invalid_reply", f"{path} is over the limit for a provider's response, {most} MB.")
    try:
        body, _ = decode(data)
    except SheetError as error:
        raise Rejected("invalid_reply", f"{path}: {error}") from None
    status = None
    while head := _HEAD.match(body):  # A proxy or a "100 Continue" adds headers of its own.
        status, body = int(head[1]), body[head.end() :]
    return SavedReply(status, body, _why_not_json(body))


def _why_not_json(body: str) -> str | None:
    if parse_json(body.encode()) is None:
        try:
            json.loads(body, strict=False)
        except (ValueError, RecursionError) as error:
            return str(error) if body.strip() else "it is empty"
    return None


def explain_reply(provider: Provider, call: str, status: int, body: bytes | str) -> dict[str, Any]:
    """Reads the reply with the engine's own code, and sends nothing.

    `call` is submit, poll or result (`result[1]` for a second one); any other raises ValueError.
    The answer has `fields` (each `key`, `expression`, `value`), `outcome` (`type` and its fields),
    `meaning` (a sentence) and `understood` (false if the description could make nothing of the reply).
    """
    description = provider.description
    calls: dict[str, Submit | Read] = {"submit": description.submit}
    calls |= {"poll": description.poll} if description.is_polled else {}
    calls |= {f"result[{n}]" if n else "result": result for n, result in enumerate(description.result)}
    if call not in calls:
        raise ValueError(f"{provider.name} has no call {call!r}. It has: {', '.join(calls)}.")
    table = calls[call]
    if isinstance(table, ResultCall) and table.is_file:
        saved = status == 200
        return {
            "provider": provider.name,
            "call": call,
            "status": status,
            "fields": [],
            "outcome": {"type": "File" if saved else "Unreadable"},
            "meaning": "The response's body is the result file, and would be saved as it is."
            if saved
            else "Only a 200 is the result file, so this response would not be saved.",
            "understood": True,
        }
    answer = Answer(
        HttpReply(status, {}, body.encode() if isinstance(body, str) else body), table, Credentials("")
    )
    outcome = _outcome(provider, table, answer)
    lacks_result = _lacks_result(description, table, outcome)
    if isinstance(outcome, Reading) and not lacks_result and _is_last_word(description, table):
        outcome = readings.judged(description, outcome)
    return {
        "provider": provider.name,
        "call": call,
        "status": status,
        "fields": [
            {"key": f"{call}.{key}", "expression": " ".join(text.split()), "value": answer.clean(value)}
            for key, text, value in _fields(table, answer)
        ],
        "outcome": {"type": type(outcome).__name__, **msgspec.to_builtins(outcome)},
        "meaning": (
            "The status means success, but `output` and `files` find no result, so payonce would poll again."
            if lacks_result
            else _meaning(description, table, outcome)
        ),
        "understood": not (lacks_result or (answer.ok and _is_blank(table, answer, outcome))),
    }


def _outcome(provider: Provider, table: Submit | Read, answer: Answer) -> Outcome:
    if isinstance(table, Submit):
        outcome = submits.outcome(provider.description, answer, provider.resolve_endpoint(None))
        if table.answers_at_once and isinstance(outcome, Accepted):
            return provider.read_answer(answer.reply)
        return outcome
    if isinstance(table, ResultCall):
        state = "succeeded" if "succeeded" in table.on else table.on[0]
        return readings.with_result(provider.description, table, answer, Reading(state))
    return readings.from_status(provider.description, answer)


def _fields(table: ApiCall, answer: Answer) -> list[tuple[str, str, Any]]:
    found = []
    for field in msgspec.structs.fields(table):
        text = getattr(table, field.name)
        if text and field.name != "body" and field.type in (Expression, Expression | None):
            found.append((field.name, text, answer.pick("@" if field.name == "root" else text)))
    keep: dict[str, str] = getattr(table, "keep", {})
    return found + [(f"keep.{name}", text, answer.pick(text)) for name, text in keep.items()]


def _is_blank(table: Submit | Read, answer: Answer, outcome: Outcome) -> bool:
    if isinstance(table, Submit):
        return isinstance(outcome, Unknown) and not answer.holds(table.conflict)
    return (
        isinstance(outcome, Unreadable) and outcome.kind != "no_result" and not answer.holds(table.transient)
    )


def _result_comes_later(description: Description, table: Submit | Read) -> bool:
    return table is description.poll and not _is_last_word(description, table)


def _is_last_word(description: Description, table: Submit | Read) -> bool:
    """Says whether no later call could add to what this one found."""
    later = [result for result in description.result if "succeeded" in result.on and not result.when]
    return table is (later[-1] if later else description.poll)


def _lacks_result(description: Description, table: Submit | Read, outcome: Outcome) -> bool:
    if not (isinstance(outcome, Reading) and outcome.state == "succeeded" and isinstance(table, Read)):
        return False
    if isinstance(table, ResultCall):
        if table.files:
            return not readings.has_result(description, outcome)
        return bool(table.output) and outcome.output is None
    return not _result_comes_later(description, table) and not readings.has_result(description, outcome)


def _meaning(description: Description, table: Submit | Read, outcome: Outcome) -> str:
    match outcome:
        case Accepted():
            return f"The provider has the job, as {outcome.handle.id}."
        case Refused(kind="busy"):
            return "Refused for now, with no charge. The job would wait and be sent again."
        case Refused(kind="funds" | "auth" | "quota"):
            paused = "model" if outcome.kind == "quota" else "provider"
            return f"Refused, with no charge. The {paused} would pause, and the job wait: {outcome.message}"
        case Refused():
            return f"Refused, with no charge. The job would fail: {outcome.message}"
        case Unknown():
            keyed = description.submit.honours_key
            then = "be sent again under the same idempotency key" if keyed else "become unconfirmed"
            return f"The provider may or may not have the job, which would {then}. {outcome.message}"
        case SlowDown():
            return "The provider asks for a pause. payonce would wait and poll again."
        case Unreadable():
            return f"This counts as a failed poll, and the job stays as it is. {outcome.message}"
        case Reading(state="running"):
            return "The job is still running."
        case Reading(state="succeeded") if _result_comes_later(description, table):
            return "The job succeeded. The result call would come next."
        case Reading(state="succeeded"):
            return f"The job succeeded, with {counted(len(outcome.files), 'file')} to save."
        case Reading(state="failed"):
            return f"The job failed: {outcome.error_message or 'no reason found in this response'}"
        case Reading(state="canceled"):
            return "The job was canceled."
    return "The job finished, but the provider no longer has its result."
