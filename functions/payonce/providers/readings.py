"""Turns a status reply, and any further replies that it calls for, into one reading of a job."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Literal

from msgspec.structs import replace

from payonce.core import limits, money, redact
from payonce.core.outcomes import Reading, RemoteFile, SlowDown, Unreadable
from payonce.net import statuses
from payonce.providers import expressions, files, outputs, raw_audio
from payonce.providers.replies import Answer
from payonce.providers.routes import Unfilled
from payonce.providers.schema import STATES, Description, Read, ResultCall, Submit, normal_status
from payonce_wire import media_types

OUTPUT_BYTES = 40 * limits.MB  # A few copies of an output must fit in the smallest function's memory.

NoReading = SlowDown | Unreadable
Kept = Mapping[str, str]
# Both functions are given the values that were kept from this read's status call.
Fetch = Callable[[Read, Kept], Answer | Unreadable]
UrlOf = Callable[[Read, Kept], str]


def read(description: Description, fetch: Fetch, url_of: UrlOf) -> Reading | NoReading:
    if not isinstance(status := fetch(description.poll, {}), Answer):
        return status
    if not isinstance(reading := from_status(description, status), Reading):
        return _with_cost(description, status, reading)
    calls = [call for call in description.result if not call.when or status.holds(call.when)]
    setbacks: list[tuple[ResultCall, NoReading]] = []
    for call in calls:
        if call.is_file or not _has_more(description, call, reading):
            continue
        answer = fetch(call, reading.kept)
        fuller = with_result(description, call, answer, reading) if isinstance(answer, Answer) else answer
        if isinstance(fuller, Reading):
            reading = fuller
            continue
        setbacks.append((call, fuller))
        if call.cost and reading.cost_usd is None:
            reading = replace(reading, cost_pending=True)
    for call, setback in setbacks if reading.state == "succeeded" else ():
        if _owes_result(description, call, reading):
            return _missing_result(reading, setback, "ended" if call.failed_when else "succeeded")
    # Result files are left to the download, which streams them, so they may be far larger than a reply.
    served = []
    for call in (call for call in calls if call.is_file and reading.state in call.on):
        try:
            served.append(RemoteFile(url_of(call, reading.kept)))
        except Unfilled as error:
            if reading.state == "succeeded":
                return _missing_result(reading, Unreadable("other", str(error)), "succeeded")
    return judged(description, replace(reading, files=(*served, *reading.files)))


def from_answer(description: Description, answer: Answer) -> Reading | Unreadable:
    """Reads the reply to the submit itself, for an API that answers at once."""
    poll, submit = description.poll, description.submit
    if description.is_polled:
        seen = from_status(description, answer)
        return Unreadable("other", answer.summary()) if isinstance(seen, SlowDown) else seen
    reading = _overruled(poll, answer, Reading("succeeded", "answered"))
    answer = answer.as_result()
    text = answer.pick(submit.text)
    if answer.status == 202 or not (answer.is_json or submit.is_file or isinstance(text, str)):
        return Unreadable("other", answer.summary("The response is not a result. It was"))
    possible = submit.failures if reading.state == "succeeded" else ()
    if failure := next((failure for failure in possible if answer.holds(failure.when)), None):
        reading = replace(reading, state="failed")
    if submit.is_file and reading.state == "succeeded" and answer.reply.body:
        served, content = answer.reply.headers.get("content-type"), answer.reply.body
        content_type = answer.label(answer.found(submit.file_type)) or served
        # An error page that came in place of raw audio must not be given a WAV header.
        if not (served or "").startswith(("text/", "application/json")):
            content_type, content = raw_audio.playable(content_type, content)
        file = RemoteFile("", content_type, content=content)
        return replace(reading, files=(file,), cost_usd=cost(description, answer.pick(poll.cost)))
    if not isinstance(filled := _filled(description, poll, answer, reading), Reading):
        return filled
    if failure:
        reason = answer.label(answer.pick(failure.reason))
        message = f"{failure.message} The provider's reason is {reason}." if reason else failure.message
        filled = replace(filled, error_code=failure.code, error_message=message)
    elif filled.state != "failed" and not has_result(description, filled):
        return Unreadable(
            "no_result", answer.summary("The response has no result. It was"), cost_usd=filled.cost_usd
        )
    return replace(
        filled,
        files=(*filled.files, *_text_file(submit, answer, text)),
        usage=_usage(answer.pick(submit.usage)),
    )


def _text_file(submit: Submit, answer: Answer, text: object) -> list[RemoteFile]:
    """Makes a result file of an answer's text. A failed answer's is saved too, since it is paid for."""
    if not (isinstance(text, str) and text.strip()):
        return []
    content = answer.clean(text).encode()
    content_type = answer.label(answer.found(submit.file_type)) or "text/plain"
    # With its hash stated, the text is taken as the result even if it reads like an error page.
    sha256, name = hashlib.sha256(content).hexdigest(), f"text{media_types.ending_for(content_type)}"
    return [RemoteFile("", content_type, sha256=sha256, name=name, content=content)]


def _usage(picked: object) -> dict[str, float] | None:
    """Returns the counts that the reply states, or None if it states none or one makes no sense."""
    stated = picked if isinstance(picked, dict) else {}
    counts = {name: count for name, count in stated.items() if expressions.is_true(count)}
    are_sound = all(type(count) in (int, float) and 0 <= count < 10**12 for count in counts.values())
    return counts if are_sound and any(counts.values()) else None


def from_status(description: Description, answer: Answer) -> Reading | NoReading:
    poll = description.poll
    status, hint = answer.label(answer.pick(poll.state)), answer.hint(poll.hint)
    if status is None and answer.status == 202 and not answer.reply.body.strip():
        return Reading("running", hint=hint)
    setback = _no_reading(poll, answer, needs_json=status != str(answer.status))
    if isinstance(setback, Unreadable) and answer.status == 400 and answer.holds(description.submit.bad_key):
        return replace(setback, kind="auth")
    if setback and not answer.holds(poll.has_status):
        return setback
    if status is None:
        return Unreadable("other", answer.summary("The response has no status. It was"), hint=hint)
    for state in STATES:
        if normal_status(status) in map(normal_status, getattr(poll, state)):
            break
    else:
        return Unreadable("unknown_status", f"The provider's status {status!r} is not listed.", status, hint)
    progress = _progress(answer.pick(poll.progress), poll.progress_scale)
    reading = Reading(state, status, progress, hint, kept=answer.kept(poll.keep))
    if state == "running":
        return reading
    return _filled(description, poll, answer, _overruled(poll, answer, reading))


def with_result(
    description: Description, call: ResultCall, answer: Answer, reading: Reading
) -> Reading | NoReading:
    overruled = _overruled(call, answer, reading)
    if overruled.state == reading.state and (setback := _no_reading(call, answer)):
        return setback
    return _filled(description, call, answer, overruled)


def has_result(description: Description, reading: Reading) -> bool:
    """Whether the description found any result. `judged` decides whether it is a real one."""
    has_output = any(read.output for read in (description.poll, *description.result))
    if description.poll.needs_files or (description.gives_files and not has_output):
        return bool(reading.files)
    return bool(reading.files) or reading.output is not None


def judged(description: Description, reading: Reading) -> Reading | Unreadable:
    """Checks a status of success against the output and files that came with it."""
    if reading.state != "succeeded" or reading.files:
        return reading
    output, expects_files = reading.output, description.gives_files
    takes_any_output = description.poll.needs_files is False
    if not takes_any_output and outputs.is_error(output, expects_files=expects_files):
        return replace(
            reading, state="failed", output=None, error_code="error_in_output", error_message=_quoted(output)
        )
    if has_result(description, reading) and (
        takes_any_output or not outputs.is_empty(output, expects_files=expects_files)
    ):
        return reading
    gave = "no result." if output is None else f"no file. Its output was {_quoted(output)}"
    message = redact.message(f"The provider says that the job succeeded, but gave {gave}")
    return Unreadable("no_result", message, reading.provider_status, reading.hint, reading.cost_usd)


def _quoted(output: object) -> str:
    return redact.message(json.dumps(output, ensure_ascii=False))


def _with_cost(description: Description, answer: Answer, setback: NoReading) -> NoReading:
    if isinstance(setback, SlowDown) or answer.holds(description.poll.cost_pending):
        return setback
    return replace(setback, cost_usd=cost(description, answer.pick(description.poll.cost)))


def _no_reading(call: Read, answer: Answer, *, needs_json: bool = True) -> NoReading | None:
    hint = answer.hint(call.hint)
    if answer.status == 429:
        return SlowDown(hint)
    if answer.status in (401, 403):
        return Unreadable("auth", answer.summary(), hint=hint)
    if statuses.is_transient(answer.status) or answer.holds(call.transient):
        return Unreadable("transient", answer.summary(), hint=hint)
    if not answer.ok:
        return Unreadable(
            "not_found" if answer.status in (404, 410) else "other", answer.summary(), hint=hint
        )
    if needs_json and not answer.is_json:
        return Unreadable("transient", answer.summary("The response is not JSON. It was"), hint=hint)
    return None


def _overruled(call: Read, answer: Answer, reading: Reading) -> Reading:
    """Turns a success into `failed` or `expired` if the call's `failed_when` or `expired_when` holds.

    Some providers say "completed" of a job that failed, or whose result they have since erased.
    """
    if reading.state != "succeeded" or not answer.is_json or answer.holds(call.transient):
        return reading
    rules: tuple[tuple[str | None, Literal["failed", "expired"]], ...] = (
        (call.failed_when, "failed"),
        (call.expired_when, "expired"),
    )
    for condition, state in rules:
        # `failed_when = "error"` would hold for any outage, so an HTTP error counts only if it is asked for.
        if (answer.ok or "http_status(" in (condition or "")) and answer.holds(condition):
            return replace(reading, state=state, output=None, files=())
    return reading


def _filled(description: Description, call: Read, answer: Answer, reading: Reading) -> Reading | Unreadable:
    found: dict[str, Any] = {}
    if (usd := cost(description, answer.pick(call.cost))) is not None:
        found |= {"cost_usd": usd, "cost_pending": False}
    if answer.holds(call.cost_pending):
        found |= {"cost_usd": None, "cost_pending": True}
    if reading.state == "succeeded":
        try:
            picked = files.remote_files(answer.pick(call.files), description.base_url, answer.pick("@"))
            output = answer.pick(_output_expression(description, call))
            output = files.without_inline(
                reading.output if output is None else output, picked or reading.files
            )
        except (files.NotALink, RecursionError) as error:
            message = answer.text(f"`files` picked something that is not a link: {error}")
            return Unreadable("other", str(message), reading.provider_status)
        if answer.is_large and files.text_length(output) > OUTPUT_BYTES:
            most = OUTPUT_BYTES // limits.MB
            message = f"Apart from its files, the result is over the limit of {most} MB."
            return Unreadable("other", message, reading.provider_status)
        found |= {"output": answer.clean(output), "files": tuple(map(answer.safe_file, picked)) or None}
    else:
        found |= {"error_code": answer.error_code(), "error_message": answer.reason()}
    return replace(reading, **{name: value for name, value in found.items() if value is not None})


def _has_more(description: Description, call: ResultCall, reading: Reading) -> bool:
    if reading.state not in call.on:
        return False
    if call.cost and reading.cost_usd is None and not reading.cost_pending:
        return True
    if reading.state != "succeeded":
        return reading.error_message is None
    return _owes_result(description, call, reading)


def _owes_result(description: Description, call: ResultCall, reading: Reading) -> bool:
    """Whether this call is needed to complete the result, or to confirm the success."""
    lacks_output = _output_expression(description, call) and reading.output is None
    return bool(lacks_output or (call.files and not reading.files) or call.failed_when)


def _output_expression(description: Description, call: Read) -> str | None:
    """Picks the output's expression.

    With no `output` anywhere, the output is the whole reply that has the files, or else the last reply.
    """
    later = (result for result in description.result if "succeeded" in result.on and not result.is_file)
    reads = [description.poll, *later]
    if any(read.output for read in reads):
        return call.output
    return "@" if call is next((read for read in reads if read.files), reads[-1]) else None


def _missing_result(reading: Reading, setback: NoReading, said: str) -> NoReading:
    if isinstance(setback, SlowDown):
        return setback
    message = redact.message(
        f"The provider says that the job {said}, but its result could not be read. {setback.message}"
    )
    # The status call has just found the job, so a 404 for its result does not mean that the job is gone.
    kind = "transient" if setback.kind == "not_found" else setback.kind
    return Unreadable(
        kind, message, reading.provider_status, setback.hint, reading.cost_usd, setback.unanswered
    )


def _progress(value: object, scale: float) -> float | None:
    try:
        number = float(str(value).rstrip("%")) / scale
    except ValueError:
        return None
    return min(max(number, 0.0), 1.0) if math.isfinite(number) else None


def cost(description: Description, value: object) -> str | None:
    # The amount is in the provider's own unit, which may be a tiny part of a dollar.
    if (amount := money.amount(value, most=10**12 - 1)) is None:
        return None
    dollars, _, fraction = f"{abs(amount) * Decimal(str(description.cost_unit_usd)):.10f}".partition(".")
    return f"{dollars}.{fraction.rstrip('0'):0<2}"
