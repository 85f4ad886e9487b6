"""Builds a submit, sorts its reply into accepted, refused or unknown, and finds its job if that is lost."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qs

import msgspec

from payonce.core.clock import utc_text
from payonce.core.errors import Rejected
from payonce.core.outcomes import (
    Accepted,
    Attachment,
    Handle,
    Prepared,
    RefusalKind,
    Refused,
    Unknown,
    Unreadable,
)
from payonce.providers import bodies, expressions, readings, routes
from payonce.providers.replies import Answer
from payonce.providers.schema import POLL_URL, STATED_COST, Description, Lookup, Submit

UNDELIVERABLE = "undeliverable"

# A 403 is as often about one request (a flagged prompt, a route) as about the key, so it pauses nothing.
_KIND_BY_STATUS: dict[int, RefusalKind] = {
    400: "input",
    401: "auth",
    402: "funds",
    404: "input",
    413: "input",
    415: "input",
    422: "input",
    425: "busy",
    429: "busy",
}
_CODE_BY_KIND: dict[RefusalKind, str] = {
    "funds": "insufficient_funds",
    "quota": "no_quota",
    "auth": "unauthorized",
}
# These are timeouts, or a proxy losing one side, so the request may have gone through all the same.
_SAYS_NOTHING = {408, 460, 499}
_LIST_PAGES = 10
_CLOCK_SKEW_SECONDS = 300
_CURSOR_CHARACTERS = 2000


def prepare(
    description: Description,
    endpoint: str | None,
    input: dict[str, Any],
    key: str,
    webhook_url: str | None,
    attachments: Sequence[Attachment],
) -> Prepared:
    route = routes.route_for(description, endpoint)
    for rule in description.undeliverable:
        if expressions.is_true(expressions.evaluate(rule.when, input)):
            message = f"This request would be charged for, and its result could not be saved. {rule.reason}"
            raise Rejected(UNDELIVERABLE, message, status=422)
    in_path = routes.path_values(description, input)
    url = routes.url_for(description, route.path, route.values | in_path)
    input = {name: value for name, value in input.items() if name not in in_path}
    if description.inline_type_field:
        input = _with_types(input, description.inline_type_field, attachments)
    body = expressions.evaluate(route.body, {**route.values, "input": input}) if route.body else input
    if not isinstance(body, dict):
        raise Rejected(
            "invalid_input", "The provider's `body` expression makes no JSON object of this input."
        )
    submit, webhook = description.submit, description.webhook
    if webhook_url and webhook and webhook.query:
        url = routes.with_query(url, webhook.query, webhook_url)
        body = {**webhook.extra, **body}
    elif (
        webhook_url and webhook and (hooked := _with_field(webhook.extra | body, webhook.field, webhook_url))
    ):
        body = hooked
    else:
        webhook_url = None
    marked = _with_field(body, submit.key_field, key)
    body = marked or body
    try:
        text = msgspec.json.encode(body).decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Rejected(
            "invalid_input", f"The input cannot be written as JSON ({type(error).__name__})."
        ) from None
    if route.multipart:
        bodies.check_form(body, attachments)
    return Prepared(
        url,
        text,
        key,
        keyed=bool(submit.idempotency_header or (submit.idempotency_field and marked)),
        webhook_url=webhook_url,
        attachments=bodies.used_in(text, attachments),
        multipart=route.multipart,
        key_field=submit.key_field if marked else None,
        bare_base64=description.inline_as == "base64",
    )


def _with_types(value: Any, field: str, attachments: Sequence[Attachment]) -> Any:
    """Puts each inline file's media type beside it, unless the input states one there."""
    if isinstance(value, list):
        return [_with_types(item, field, attachments) for item in value]
    if not isinstance(value, dict):
        return value
    file = next((one for one in attachments if one.marker in value.values()), None)
    types = {field: bodies.plain_type(file.content_type)} if file else {}
    return types | {name: _with_types(item, field, attachments) for name, item in value.items()}


def _with_field(body: dict[str, Any], field: str | None, value: str) -> dict[str, Any] | None:
    """Adds the field. Returns None if none is named, or if the caller's input already fills its place."""
    if not field:
        return None
    *parents, name = field.split(".")
    place = filled = dict(body)
    for parent in parents:
        inner = place.get(parent, {})
        if not isinstance(inner, dict):
            return None
        place[parent] = dict(inner)
        place = place[parent]
    if place.get(name) is not None:
        return None
    place[name] = value
    return filled


def outcome(
    description: Description, answer: Answer, endpoint: str | None, key: str = "its idempotency key"
) -> Accepted | Refused | Unknown:
    """Sorts a submit's reply. Our `key` serves as the id of an answer that has none."""
    submit = description.submit
    hint = answer.hint(submit.hint)
    if answer.status in _SAYS_NOTHING or not (answer.ok or answer.status >= 400):
        return Unknown(answer.summary(), hint)
    if answer.holds(submit.conflict):
        first = answer.job_id(description, answer.pick(submit.conflict_id))
        if first and not submit.answers_at_once:
            return Accepted(_handle(description, answer, first, endpoint), hint=hint)
        return Unknown(answer.summary("The provider may already have this job. It answered"), hint)
    if refused := refusal(submit, answer):
        return refused
    if not answer.ok:
        return Unknown(answer.summary(), hint)
    job_id = answer.job_id(description, answer.pick(submit.id))
    if submit.answers_at_once and not (job_id and description.is_polled):
        own = routes.for_endpoint(description, endpoint)
        seen = readings.from_answer(own, answer.read_as(own.poll))
        if isinstance(seen, Unreadable):
            return Unknown(seen.message, hint)
        if seen.state != "running":
            return Accepted(Handle(job_id or key, endpoint), seen.provider_status)
    if job_id:
        handle = _handle(description, answer, job_id, endpoint)
        return Accepted(handle, answer.label(answer.pick(submit.state)), hint)
    return Unknown(answer.summary("The response has no usable job id. It was"), hint)


def _handle(description: Description, answer: Answer, job_id: str, endpoint: str | None) -> Handle:
    submit = description.submit
    kept = answer.kept(submit.keep)
    if poll_url := answer.link(submit.poll_url):
        kept[POLL_URL] = poll_url
    if (usd := readings.cost(description, answer.pick(submit.cost))) is not None:
        kept[STATED_COST] = usd
    return Handle(job_id, endpoint, kept)


def refusal(submit: Submit, answer: Answer) -> Refused | None:
    if answer.status in _SAYS_NOTHING or (kind := _refusal_kind(submit, answer)) is None:
        return None
    code = (
        answer.error_code()
        or _CODE_BY_KIND.get(kind)
        or ("rejected" if answer.ok else f"http_{answer.status}")
    )
    return Refused(kind, code, answer.complaint(), answer.hint(submit.hint), answer.holds(submit.second_hand))


def _refusal_kind(submit: Submit, answer: Answer) -> RefusalKind | None:
    rules: tuple[tuple[str | None, RefusalKind], ...] = (
        (submit.no_funds, "funds"),
        (submit.no_quota, "quota"),
        (submit.bad_key, "auth"),
        (submit.busy, "busy"),
        (submit.refused, "other"),
    )
    # A condition such as "code != `0`" also holds for a gateway's error page, which refuses nothing.
    if answer.is_json:
        for condition, kind in rules:
            if answer.holds(condition):
                return kind
        if answer.ok and answer.holds(submit.rejected):
            return "input"
    if 400 <= answer.status < 500 and answer.status != 409:
        return _KIND_BY_STATUS.get(answer.status, "other")
    return None


def look_up(
    description: Description,
    lookup: Lookup,
    prepared: Prepared,
    values: dict[str, str],
    sent_at: float,
    get: Callable[[str], Answer | Unreadable],
) -> list[str]:
    """Finds the ids in the provider's list of jobs that bear this submit's key or webhook URL."""
    since = utc_text(max(sent_at - _CLOCK_SKEW_SECONDS, 0))
    url = first_page = routes.url_for(
        description, lookup.path, {"key": prepared.key, **values, "since": since}
    )
    found: list[str] = []
    seen: set[str] = set()
    while url not in seen and len(seen) < _LIST_PAGES:
        seen.add(url)
        page = get(url)
        if not isinstance(page, Answer) or not page.ok:
            break
        if not isinstance(rows := page.pick(lookup.rows), list | dict):
            break
        ours = [
            row for row in ([rows] if isinstance(rows, dict) else rows) if _is_ours(lookup, row, prepared)
        ]
        ids = [page.job_id(description, expressions.evaluate(lookup.id, row)) for row in ours]
        found += filter(None, ids)
        cursor = _cursor(page.pick(lookup.cursor), lookup.cursor_query)
        # A provider that honours our key has at most one job for it.
        if not cursor or (found and prepared.keyed):
            break
        url = routes.with_query(first_page, lookup.cursor_query, cursor)
    return list(dict.fromkeys(found))


def _is_ours(lookup: Lookup, row: object, prepared: Prepared) -> bool:
    if expressions.is_true(expressions.evaluate(lookup.skip, row)):
        return False
    marks = ((lookup.key, prepared.bears_key and prepared.key), (lookup.webhook_url, prepared.webhook_url))
    return any(ours and expressions.evaluate(where, row) == ours for where, ours in marks)


def _cursor(value: object, name: str) -> str | None:
    """Takes the cursor from a link to the next page.

    The link is never followed, since our key would go too.
    """
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or len(text) > _CURSOR_CHARACTERS or not text.isprintable():
        return None
    if "?" in text:
        return parse_qs(text.partition("?")[2]).get(name, [""])[0]
    return text
