"""Reads a provider's catalogue of models, through the free calls of its description's [catalog]."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

import payonce_wire as wire
from payonce.core import money
from payonce.core.errors import Rejected
from payonce.core.outcomes import Credentials, Unreadable
from payonce.net import statuses
from payonce.providers import expressions, input_schema, routes
from payonce.providers.engine import Provider
from payonce.providers.input_schema import Schema
from payonce.providers.replies import Answer
from payonce.providers.schema import Catalog, FreeCall, ModelCall

_MOST_LISTED = 100
_TEXT_CHARACTERS = 300
_SCHEMA_BYTES = 200_000  # A model is kept in one item of the table.


class Model(Struct, frozen=True):
    listing: wire.ListedModel
    run_as: str  # A request calls the model by this name, which may add a version to the listed one.
    schema: Schema | None = None
    rates: dict[str, str] | None = None  # This has dollars by unit, or is None if they could not be read.


def of(provider: Provider) -> Catalog:
    if provider.description.catalog is None:
        message = f"{provider.name} has no [catalog] in its description, so its models cannot be looked up."
        raise Rejected("no_catalog", message, status=404)
    return provider.description.catalog


def model_name(catalog: Catalog, endpoint: str | None, input: Mapping[str, Any] | None) -> str | None:
    """Names the model that a request is for, if the catalogue has a call to look that name up."""
    name = (input or {}).get(catalog.model_field) if catalog.model_field else endpoint
    is_name = isinstance(name, str) and routes.kept_value(name) and _fitting(catalog.model, name)
    return name if is_name else None


def search(provider: Provider, query: str, credentials: Credentials, seconds: float) -> wire.ModelList:
    """Raises Rejected if the provider does not answer. A call that takes no query is searched here."""
    if (fitting := _fitting(of(provider).search, query)) is None:
        raise Rejected("no_catalog", f"{provider.name} has no [[catalog.search]] for this query.", status=404)
    call, values = fitting
    answer = _ask(provider, call.path, values | {"query": query}, credentials, seconds)
    found = [listing for row in _rows(answer, call) if (listing := _listing(answer, call, row))]
    for word in () if "{query}" in call.path else query.casefold().split():
        found = [model for model in found if word in f"{model.name} {model.title} {model.summary}".casefold()]
    return wire.ModelList(tuple(found[:_MOST_LISTED]), answer.holds(call.more) or len(found) > _MOST_LISTED)


def read_model(provider: Provider, name: str, credentials: Credentials, seconds: float) -> Model | None:
    """Returns None if the catalogue has no such model. Raises Rejected if the provider does not answer."""
    catalog = of(provider)
    if (fitting := _fitting(catalog.model, name)) is None:
        return None
    call, values = fitting
    answer = _ask(provider, call.path, values | {"model": name}, credentials, seconds, may_lack=True)
    rows = _rows(answer, call) if answer.ok else []
    row = next((row for row in rows if not call.name or expressions.evaluate(call.name, row) == name), None)
    if row is None or (listing := _listing(answer, call, row, name)) is None:
        return None
    row = answer.clean(row)
    schema = input_schema.read(
        expressions.evaluate(call.schema, row), expressions.evaluate(call.document, row), catalog.file_fields
    )
    return Model(
        listing,
        routes.kept_value(expressions.evaluate(call.run_as, row)) or name,
        schema if len(msgspec.json.encode(schema)) <= _SCHEMA_BYTES else None,
        None if catalog.price else _rates(expressions.evaluate(call.rates, row)),
    )


def read_rates(provider: Provider, name: str, credentials: Credentials, seconds: float) -> dict[str, str]:
    """Raises Rejected if the provider does not answer."""
    call = of(provider).price
    assert call
    answer = _ask(provider, call.path, {"model": name}, credentials, seconds, may_lack=True)
    return _rates(answer.clean(answer.pick(call.rates))) if answer.ok else {}


def _fitting(calls: Iterable[ModelCall], text: str) -> tuple[ModelCall, dict[str, str]] | None:
    for call in calls:
        if match := re.fullmatch(call.pattern, text, re.ASCII):
            return call, match.groupdict("")
    return None


def _ask(
    provider: Provider,
    path: str,
    values: Mapping[str, str],
    credentials: Credentials,
    seconds: float,
    *,
    may_lack: bool = False,
) -> Answer:
    call = FreeCall(path=path, base_url=of(provider).base_url)
    answer = provider.ask(call, None, credentials, seconds, values)
    lead = f"The catalogue of {provider.name} could not be read."
    if isinstance(answer, Unreadable):
        raise Rejected("catalog_unavailable", f"{lead} {answer.message}", status=503)
    if (answer.ok and answer.is_json) or (may_lack and answer.status == 404):
        return answer
    status = 503 if statuses.is_transient(answer.status) else 409
    raise Rejected("catalog_unavailable", f"{lead} {answer.summary()}", status=status)


def _rows(answer: Answer, call: ModelCall) -> list[Any]:
    rows = answer.pick(call.rows)
    return rows if isinstance(rows, list) else []


def _listing(answer: Answer, call: ModelCall, row: object, name: str = "") -> wire.ListedModel | None:
    def text(expression: str | None) -> str | None:
        found = expressions.evaluate(expression, row)
        return " ".join(answer.clean(found).split())[:_TEXT_CHARACTERS] if isinstance(found, str) else None

    if not (name := name or text(call.name) or ""):
        return None
    retired = expressions.is_true(expressions.evaluate(call.retired, row))
    return wire.ListedModel(name, text(call.title), text(call.kind), text(call.summary), retired)


def _rates(given: object) -> dict[str, str]:
    """Takes an object of prices by unit, or a list of [unit, price]. A price of 0 is a placeholder."""
    pairs = [[*pair] for pair in given.items()] if isinstance(given, dict) else given
    return {
        str(pair[0])[:_TEXT_CHARACTERS]: f"{usd:f}"
        for pair in (pairs[:_MOST_LISTED] if isinstance(pairs, list) else ())
        if isinstance(pair, list)
        and len(pair) == 2
        and (usd := money.amount(pair[1]))
        and usd.adjusted() > -20
    }
