"""What a provider tells us for nothing: whether a key works, and what a request would cost."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

import payonce_wire as wire
from payonce.core import money
from payonce.core.outcomes import Credentials, Refused, Unreadable
from payonce.providers import expressions
from payonce.providers.engine import Provider


def check_key(provider: Provider, credentials: Credentials, seconds: float) -> wire.KeyCheck:
    description, call = provider.description, provider.description.key_check
    if not credentials.api_key:
        # A server on this machine may need no key.
        asks_for_one = (call or description.oauth) and not description.self_hosted
        may_lack_one = description.is_on_loopback and not asks_for_one
        return wire.KeyCheck("unchecked" if may_lack_one else "missing", None)
    if isinstance(refusal := provider.authorize(credentials), Refused):
        return wire.KeyCheck("refused" if refusal.kind == "auth" else "no_answer", refusal.message)
    if call is None:
        # With OAuth, getting a token has already proved the key.
        return wire.KeyCheck("works" if description.oauth else "unchecked", None)
    answer = provider.ask(call, None, credentials, seconds)
    if isinstance(answer, Unreadable):
        return wire.KeyCheck("refused" if answer.kind == "auth" else "no_answer", answer.message)
    if answer.holds(call.bad_key):
        return wire.KeyCheck("refused", answer.complaint())
    return wire.KeyCheck("works", None) if answer.ok else wire.KeyCheck("no_answer", answer.complaint())


def quote_body(provider: Provider, endpoint: str | None, input: Mapping[str, Any]) -> bytes | None:
    """Builds the request for a quote, or returns None if the provider gives none.

    It omits the `leave_out` fields, so requests that differ only in their prompts can share a quote.
    """
    if (call := provider.description.quote) is None:
        return None
    priced = {name: value for name, value in input.items() if name not in call.leave_out}
    body = expressions.evaluate(call.body or "input", {"input": priced, "whole": input, "endpoint": endpoint})
    return msgspec.json.encode(body, order="sorted")


def quote(provider: Provider, body: bytes, credentials: Credentials, seconds: float) -> Decimal | None:
    call = provider.description.quote
    assert call
    answer = provider.ask(call, body, credentials, seconds)
    if isinstance(answer, Unreadable) or not answer.ok:
        return None
    return money.amount(answer.pick(call.usd))
