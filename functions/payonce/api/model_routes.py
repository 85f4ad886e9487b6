"""Providers' catalogues of models. Reading one needs the provider's secret."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

import payonce_wire as wire
from payonce.api.routing import Call, Routes
from payonce.core import limits, presets
from payonce.core.errors import Rejected
from payonce.core.presets import Param, Preset, Value
from payonce.jobs import models, pricing, purchases
from payonce.providers import catalog

ROUTES = Routes()

_MOST_CHOICES_TRIED = 50


class SearchQuery(Struct):
    q: Annotated[str, Meta(max_length=200)] = ""


class ModelQuery(Struct):
    model: Annotated[str, Meta(min_length=1, max_length=255)]


@ROUTES.add("GET /v1/providers/{name}/models", {200: wire.ModelList}, errors=(404, 409), query=SearchQuery)
def search_models(call: Call) -> wire.ModelList:
    """Search a provider's catalogue of models."""
    provider, query = call.svc.provider(call.provider_name), " ".join(call.query.q.split())
    catalog.of(provider)
    return catalog.search(
        provider, query, models.credentials_for(call.svc, provider), limits.READ_HTTP_SECONDS
    )


@ROUTES.add("GET /v1/providers/{name}/model", {200: wire.ModelDetails}, errors=(404, 409), query=ModelQuery)
def get_model(call: Call) -> wire.ModelDetails:
    """Get a model's input schema and prices from its provider's catalogue."""
    svc, provider, name = models.visit(call.svc), call.provider_name, call.query.model
    described = catalog.of(svc.provider(provider))
    field = described.model_field
    is_name = models.name_in(svc, provider, name, {str(field): name})
    if not (is_name and (model := (kept := models.look_up(svc, provider, name)).model)):
        message = f"The catalogue of {provider} has no model {name!r}."
        raise Rejected("unknown_model", message, status=404)
    own: dict[str, Any] = {"model": model.run_as} if field == "model" else {}
    own |= {} if field else {"endpoint": model.run_as}
    prices = [replace(price, **own) for price in (own and models.prices(svc, provider, kept)) or ()]
    return wire.ModelDetails(
        **asdict(model.listing),
        endpoint=None if field else model.run_as,
        input={field: model.run_as} if field else {},
        schema=msgspec.to_builtins(model.schema),
        leave_out=described.leave_out,
        rates=model.rates,
        prices=tuple(msgspec.to_builtins(prices)),
    )


@ROUTES.add("GET /v1/presets/{name}/model", {200: wire.ModelCheck}, errors=(400,))
def check_model(call: Call) -> wire.ModelCheck:
    """Check a preset against what its provider's catalogue says of its model."""
    svc, preset = models.visit(call.svc), call.svc.config.preset(call.path["name"])
    provider = svc.provider(preset.provider)
    inputs = list(_inputs(preset))
    name = models.name_in(svc, provider.name, provider.resolve_endpoint(preset.endpoint), inputs[0])
    state: wire.ModelState = "unchecked"
    reason = None
    if name and catalog.of(provider).checks and not preset.steps:
        try:
            model = models.look_up(
                svc, provider.name, name, lambda kept: not models.refusal(provider.name, kept, inputs)
            ).model
        except Rejected as error:
            # A missing provider key is not a fault of the model's, and the check of the key reports it.
            state, reason = "unchecked" if error.code == "no_provider_key" else "no_answer", error.message
        else:
            if refusal := models.refusal(provider.name, model, inputs):
                state, reason = "refused", refusal.message
            elif model is None:
                state, reason = "unlisted", f"The catalogue of {provider.name} has no model {name!r}."
            elif model.schema:
                state = "fits"
    typical = purchases.of_typical_job(svc.config, call.path["name"])
    has_price = pricing.total(svc.config, typical, pricing.Quotes(svc, asks=False)) is not None
    return wire.ModelCheck(state, reason, has_price)


def _inputs(preset: Preset) -> Iterator[dict[str, Any]]:
    """Yields the preset's input with every field, and then again with each choice and bound of its params."""
    usual: dict[str, Value] = dict.fromkeys(presets.all_params(preset), models.PLACEHOLDER)
    usual |= presets.values(preset, {}, partial=True)
    yield presets.fill(preset.input, usual)
    for name, param in preset.params.items():
        for value in (param.choices or _bounds(param))[:_MOST_CHOICES_TRIED]:
            yield presets.fill(preset.input, usual | {name: value})


def _bounds(param: Param) -> list[float]:
    """Returns the least and greatest values of a param to try against the model's schema.

    A `number` is tried just inside its bounds, since a schema can exclude a bound and a param cannot.
    """
    is_exact = param.type != "number" or param.min == param.max
    ends = ((param.min, math.inf), (param.max, -math.inf))
    return [end if is_exact else math.nextafter(end, inward) for end, inward in ends if end is not None]
