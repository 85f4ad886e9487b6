"""What a provider's catalogue says of a model: its prices, and whether it would take a request.

The catalogue is asked only in a `visit`. Anywhere else, as when AWS creates a job, what is kept is used.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import structs

from payonce.config import catalog_prices
from payonce.config.prices import Price
from payonce.core import redact
from payonce.core.errors import Rejected, Stalled
from payonce.core.job import digest
from payonce.core.json_values import map_leaves
from payonce.core.outcomes import Credentials
from payonce.homes.telemetry import logger
from payonce.jobs.services import CatalogVisit, Services
from payonce.providers import catalog
from payonce.providers.catalog import Model
from payonce.providers.engine import Provider
from payonce.store import models
from payonce.store.models import KeptModel

T = TypeVar("T")

# This stands for a file, or for text that is not given yet.
PLACEHOLDER = "https://example.invalid/input"
RETIRED, INVALID = "model_retired", "invalid_input"

_FRESH_SECONDS = 3600
_AFTER_FAILURE_SECONDS = 60
# While the catalogue does not answer, a copy may still refuse requests for this long after it was read.
_TRUSTED_SECONDS = 300
_MOST_PROBLEMS = 10


def visit(svc: Services, *, asks: bool = True, refreshes: bool = True) -> Services:
    """Lets one call of ours ask catalogues, about each model once.

    Without `asks`, the call only reads what is kept of each model once, however many requests it prices.
    Without `refreshes`, a kept price stands whatever its age, so that it is the one that a preview showed.
    """
    if not any(provider.description.catalog for provider in svc.config.providers.values()):
        return svc
    return replace(svc, catalog_visit=CatalogVisit(asks, refreshes))


def credentials_for(svc: Services, provider: Provider) -> Credentials:
    credentials = svc.credentials(provider.name)
    # A server on this machine may need no key.
    if not (credentials.api_key or provider.description.is_on_loopback):
        message = f"{provider.name} has no provider key. Run `payonce secrets set {provider.name}`."
        raise Rejected("no_provider_key", message, status=409)
    return credentials


def name_in(
    svc: Services, provider: str, endpoint: str | None, input: Mapping[str, Any] | None
) -> str | None:
    described = svc.config.provider(provider).description.catalog
    name = described and catalog.model_name(described, endpoint, input)
    return name if name and PLACEHOLDER not in name else None


def look_up(
    svc: Services, provider: str, name: str, suffices: Callable[[Model], bool] = lambda model: False
) -> KeptModel:
    """Reads the catalogue now, unless a recent copy `suffices`.

    Raises Rejected if the catalogue does not answer and no recent copy is kept.
    """
    kept = _kept(svc, provider, name)
    if kept.model and _age(svc, kept.read_at) <= _TRUSTED_SECONDS and suffices(kept.model):
        return kept
    kept, error = _fetch(svc, provider, name, kept)
    if error and _age(svc, kept.read_at) > _TRUSTED_SECONDS:
        raise error
    return kept


def prices(svc: Services, provider: str, kept: KeptModel) -> list[Price] | None:
    """Returns None if the model's rates have not been read."""
    if kept.model is None or kept.model.rates is None or kept.priced_at is None:
        return None
    as_of = svc.clock.date(kept.priced_at).date()
    return catalog_prices.from_rates(catalog.of(svc.provider(provider)), kept.model.rates, as_of)


def current(svc: Services, provider: str, name: str) -> KeptModel:
    """Returns what is kept of the model, after reading the catalogue if that is allowed and due."""
    kept, visiting = _kept(svc, provider, name), svc.catalog_visit
    is_due = kept.read_at is None or (visiting is not None and visiting.refreshes and _is_stale(svc, kept))
    return _again(svc, provider, name, kept) if is_due else kept


def check(svc: Services, provider: str, endpoint: str | None, input: Mapping[str, Any] | None) -> None:
    """Raises Rejected if the catalogue says that the model is retired or would not take this input.

    It checks only if `svc` came from a `visit` that asks. `input` is None if it is not known yet.
    """
    described = svc.config.provider(provider).description.catalog
    if not (svc.catalog_visit and svc.catalog_visit.asks and described and described.checks):
        return
    if (name := name_in(svc, provider, endpoint, input)) is None:
        return
    kept = current(svc, provider, name)
    if refusal(provider, kept.model, [input]):
        # The vendor may have changed the model since, so only a recent copy can refuse.
        kept = _again(svc, provider, name, kept)
        if _age(svc, kept.read_at) <= _TRUSTED_SECONDS and (error := refusal(provider, kept.model, [input])):
            raise error


def refusal(
    provider: str, model: Model | None, inputs: Iterable[Mapping[str, Any] | None]
) -> Rejected | None:
    if model is None:
        return None
    name = model.listing.name
    if model.listing.retired:
        message = f"{provider} has retired {name}. Find another with `payonce models --provider {provider}`."
        return Rejected(RETIRED, message, status=422)
    if model.schema is None:
        return None
    from payonce.providers import input_checks  # jsonschema is slow to import.

    found = (input_checks.problems(model.schema, _known_part(input)) for input in inputs if input is not None)
    if not (problems := list(dict.fromkeys(problem for some in found for problem in some))):
        return None
    sentences = " ".join(
        text if text.endswith(("?", "...")) else f"{text}." for text in problems[:_MOST_PROBLEMS]
    )
    return Rejected(INVALID, redact.message(f"By {provider}'s schema for {name}: {sentences}"), status=422)


def _known_part(value: Any) -> Any:
    """Makes each placeholder null, which passes every check of a value."""
    return map_leaves(lambda leaf: None if isinstance(leaf, str) and PLACEHOLDER in leaf else leaf, value)


def _kept(svc: Services, provider: str, name: str) -> KeptModel:
    seen = svc.catalog_visit.seen if svc.catalog_visit else {}
    if (provider, name) not in seen:
        seen[provider, name] = _remembered(svc, _id(svc, provider, name))
    return seen[provider, name]


def _remembered(svc: Services, model_id: str) -> KeptModel:
    """Spares each job a read of its model's item, which would be a hot one.

    No process replaces a price before it is due, so until then the copy in memory has the table's price.
    """
    kept = svc.memory.models.get(model_id)
    if kept is None or (_is_stale(svc, kept) and not _has_just_failed(svc, kept)):
        svc.memory.models.put(model_id, kept := models.read(svc.table, model_id))
    return kept


def _is_stale(svc: Services, kept: KeptModel) -> bool:
    return max(_age(svc, kept.read_at), _age(svc, kept.priced_at) if kept.model else 0) > _FRESH_SECONDS


def _has_just_failed(svc: Services, kept: KeptModel) -> bool:
    return _age(svc, kept.failed_at) < _AFTER_FAILURE_SECONDS


def _again(svc: Services, provider: str, name: str, kept: KeptModel) -> KeptModel:
    """Reads the catalogue, unless this visit has done so, or it has just failed to answer."""
    visiting = svc.catalog_visit
    if visiting is None or not visiting.asks or (provider, name) in visiting.asked:
        return kept
    return kept if _has_just_failed(svc, kept) else _fetch(svc, provider, name, kept)[0]


def _fetch(
    svc: Services, provider_name: str, name: str, kept: KeptModel
) -> tuple[KeptModel, Rejected | None]:
    """Returns the newest that is known, and why the catalogue did not answer if it did not."""
    visiting, provider, now = svc.catalog_visit, svc.provider(provider_name), svc.clock.now()
    assert visiting
    visiting.asked.add((provider_name, name))
    if visiting.seconds_left <= 0:
        return kept, Rejected("catalog_unavailable", "There was no time to read the catalogue.", status=503)
    try:
        credentials = credentials_for(svc, provider)
    except Rejected as missing:  # This is not stored as a failure, since another process may have the key.
        return kept, missing

    def ask(read: Callable[[Provider, str, Credentials, float], T]) -> T:
        began = time.monotonic()
        try:
            return read(provider, name, credentials, max(visiting.seconds_left, 1))
        except Stalled as stalled:
            raise Rejected("catalog_unavailable", str(stalled), status=503) from None
        finally:
            visiting.seconds_left -= time.monotonic() - began

    before, error = kept, None
    priced_at: float | None
    try:
        model, priced_at = ask(catalog.read_model), now
        if model and model.rates is None:
            model, priced_at = structs.replace(model, rates=kept.model and kept.model.rates), kept.priced_at
        kept = KeptModel(model, now, priced_at)
        if model and _age(svc, priced_at) > _FRESH_SECONDS:
            kept = KeptModel(structs.replace(model, rates=ask(catalog.read_rates)), now, now)
    except Rejected as failure:
        logger.warning("The provider's catalogue did not answer", reason=failure.message)
        error = failure
    is_unchanged = kept is before
    kept = structs.replace(kept, failed_at=now if error else None)
    models.write(svc.table, model_id := _id(svc, provider_name, name), kept, only_failure=is_unchanged)
    svc.memory.models.put(model_id, kept)
    visiting.seen[provider_name, name] = kept
    return kept, error


def _id(svc: Services, provider: str, name: str) -> str:
    """Returns the id of a model's stored copy. An edit to the provider's address or [catalog] changes it."""
    description = svc.config.provider(provider).description
    return digest(provider, description.base_url, description.settings, description.catalog, name)[:32]


def _age(svc: Services, moment: float | None) -> float:
    return float("inf") if moment is None else abs(svc.clock.now() - moment)
