"""The query parameters that choose jobs, for a list and for a spend report."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from payonce.api.routing import Call
from payonce.core import tags
from payonce.core.errors import Rejected
from payonce.core.job import Status
from payonce.core.request import CallerKey, Short, Visitor
from payonce.jobs import search, search_text


class FilterQuery(Struct):
    q: str = ""
    status: Status | None = None
    key: CallerKey | None = None
    owner: Annotated[str, Meta(max_length=400)] | None = None
    visitor: Visitor | None = None
    with_visitors: bool = False
    content_key: Short | None = None
    preset: Short | None = None
    provider: Short | None = None
    tag: Annotated[tuple[Short, ...], Meta(max_length=tags.MOST)] = ()
    since: Short | None = None
    until: Short | None = None
    needs_attention: bool | None = None


def filter_of(call: Call, owner: str | None) -> search.Filter:
    svc, query = call.svc, call.query
    return search.Filter(
        owner=owner,
        with_visitors=query.with_visitors,
        content_key=query.content_key,
        status=query.status,
        key=query.key,
        preset=query.preset,
        provider=query.provider,
        tags=tuple(map(_tag, query.tag)),
        since=query.since and svc.clock.moment(_time("since", query.since)),
        before=query.until and svc.clock.moment(_time("until", query.until)),
        needs_attention=query.needs_attention,
        words=search_text.terms(query.q),
        for_api_key=call.caller.may("see_what_servers_wrote"),
    )


def _tag(text: str) -> tuple[str, str]:
    name, _, value = text.partition(":")
    if not (name and value):
        raise Rejected("invalid_query", f"`tag` is NAME:VALUE, and {text[:60]!r} is not.")
    return name, value


def _time(name: str, text: str) -> datetime:
    """Parses a query's day or time. A day stands for its start in `since`, and for its end in `until`."""
    try:
        if len(text) == len("2026-12-25"):
            return datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(days=name == "until")
        found = datetime.fromisoformat(text.upper())
    except (ValueError, OverflowError):
        message = f"`{name}` is a day or a time, such as 2026-12-25 or 2026-12-25T09:30:00Z."
        raise Rejected("invalid_query", message) from None
    return found if found.tzinfo else found.replace(tzinfo=UTC)
