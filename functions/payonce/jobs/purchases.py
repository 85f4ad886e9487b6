"""What a request, a job or a retry would buy, in the terms that a price can depend on."""

from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from payonce.config.model import Config
from payonce.core import money, presets, takes
from payonce.core.job import Job
from payonce.core.presets import Param, Preset, Value
from payonce.core.request import Order, Resolved
from payonce.core.rules import chains
from payonce.jobs import chain_steps, models
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services


class Purchase(NamedTuple):
    """All that a price can depend on."""

    provider: str
    endpoint: str | None
    preset: str | None
    input: Mapping[str, Any] | None  # It is None while a value that may affect the price is missing.
    resubmits: int = 0
    fallbacks: tuple["Purchase", ...] = ()
    # If its preset has been edited since, it has no `preset`, and this is what was estimated for it before.
    earlier_usd: Decimal | None = None
    # Text that is not given yet may add this many characters. It is None if some of it has no `max_length`.
    missing_characters: int | None = 0


def of_retry(svc: Services, job: Job) -> list[Purchase]:
    """Gives what a retry buys: another attempt at the job or its stopped step, and the steps to follow."""
    if job.chain and job.request.order:
        step = chains.current(job, steps_of(svc, job))
        # A retry of a failed chain does not carry on other chains that share its step.
        going_on = [job] if job.status == "failed" or step is None else _chains_behind(svc, step)
        again = [of_job(svc, step)] if step and not step.active else []
    else:
        going_on, again = _chains_behind(svc, job), [of_job(svc, job)]
    return [*again, *(it for chain in going_on for it in not_reached(svc, chain).values())]


def of_request(config: Config, wanted: Resolved) -> list[Purchase]:
    """Lists what a request would buy: one purchase for a job, and one for each step of a chain."""
    order, preset = wanted.order, wanted.preset
    if preset is None:
        return [of_order(wanted.provider, wanted.endpoint, None, order, (it.blank for it in wanted.files))]
    values = order.values or {}
    missing = _missing(preset, values)
    if order.steps:
        return of_steps(config, order, missing)
    fallbacks = presets.fallbacks(preset, config.presets)
    return [_of_values(config, str(wanted.request.preset), preset, fallbacks, values, missing)]


def of_preset(config: Config, name: str, params: Mapping[str, Any]) -> list[Purchase]:
    """Gives what a job of the preset would buy, with these params and the defaults."""
    preset = config.preset(name)
    values = presets.values(preset, params, partial=True)
    return _of_jobs(config, name, values, _missing(preset, values))


def of_preset_without_params(config: Config, name: str) -> list[Purchase]:
    """Lists what a job of this preset would buy. No default is assumed, since a job may give any param."""
    return _of_jobs(config, name, {}, missing=config.preset(name).params)


def of_typical_job(config: Config, name: str) -> list[Purchase]:
    """Lists what a job would buy with each param at its default, first choice or least value."""
    params = config.preset(name).params.items()
    return of_preset(config, name, {key: param.example for key, param in params if param.required})


def of_steps(config: Config, order: Order, missing: Collection[str] = ()) -> list[Purchase]:
    purchases = []
    for pinned in order.steps:
        known, awaited = chain_steps.known_values(order, pinned, missing)
        others = {name: it for name, it in pinned.fallbacks.items() if it.provider in config.providers}
        purchases.append(_of_values(config, pinned.step.preset, pinned.preset, others, known, awaited))
    return purchases


def of_order(
    provider: str, endpoint: str | None, preset: str | None, order: Order, blanks: Iterable[str]
) -> Purchase:
    return Purchase(provider, endpoint, preset, order.filled(dict.fromkeys(blanks, models.PLACEHOLDER)))


def of_job(svc: Services, job: Job) -> Purchase:
    """Gives what another attempt would buy: the stored request, even if its preset has been edited."""
    asked, endpoint, preset = job.request, job.attempt.endpoint, job.attempt_preset
    if asked.order is None or not asked.has_input:
        return Purchase(job.provider, endpoint, preset, None)
    order = svc.blobs.order_of(job).under(job.attempt.fallback)
    blanks, policies = [file.blank for file in asked.inputs], job.attempt.unattended
    others = (
        fallback
        for fallback in order.fallbacks
        if policies.fallback_after is not None and fallback.preset.provider in svc.config.providers
    )
    held = job.attempt.reservation
    earlier = held.estimate_micros if held and held.source == "config" else None
    purchase = of_order(job.provider, endpoint, preset, order, blanks)
    return _as_pinned(
        svc.config, purchase, order, None if earlier is None else Decimal(money.to_usd(earlier))
    )._replace(
        resubmits=policies.resubmits_left,
        fallbacks=tuple(_of_one(svc.config, it.name, it.preset, it.values, {}) for it in others),
    )


def _chains_behind(svc: Services, step: Job) -> list[Job]:
    users = svc.jobs.get_many(step.step_of)
    return [it for it in users if chains.waits_for(it, step) and not it.attempt.cancel_requested]


def not_reached(svc: Services, chain: Job) -> dict[str, Purchase]:
    """Gives the steps that the chain would go on to before it needs a pick, by their labels."""
    assert chain.chain
    order = svc.blobs.order_of(chain)
    ahead = chain_steps.ahead_of(svc, chain, order, steps_of(svc, chain)) if chain.chain.has_takes else ()
    steps = list(zip(map(takes.label, order.steps), of_steps(svc.config, order), strict=True))
    return dict(steps[len(chain.chain.job_ids) : takes.before_a_pick(order.steps, ahead)])


def _missing(preset: Preset, values: Mapping[str, Value]) -> dict[str, Param]:
    return {name: param for name, param in preset.params.items() if param.required and name not in values}


def _of_jobs(
    config: Config, name: str, values: dict[str, Value], missing: Mapping[str, Param]
) -> list[Purchase]:
    if (preset := config.preset(name)).steps:
        return of_steps(config, chain_steps.order_for(config, name, values), missing)
    return [_of_values(config, name, preset, presets.fallbacks(preset, config.presets), values, missing)]


def _of_values(
    config: Config,
    name: str,
    preset: Preset,
    others: Mapping[str, Preset],
    values: dict[str, Value],
    missing: Mapping[str, Param],
) -> Purchase:
    """Gives a preset's purchase, with those of its fallbacks, which are `others`."""
    defaults = {other: presets.values(it, {}, partial=True) for other, it in others.items()}
    return _of_one(config, name, preset, values, missing)._replace(
        fallbacks=tuple(
            _of_one(config, other, it, defaults[other] | values, missing) for other, it in others.items()
        )
    )


def _of_one(
    config: Config, name: str, preset: Preset, values: dict[str, Value], missing: Mapping[str, Param]
) -> Purchase:
    """Makes the purchase for one preset, whose `missing` params have no value yet.

    A placeholder can stand for missing text or a missing file. A missing number or choice leaves the input
    unknown.
    """
    endpoint = preset.endpoint or config.provider(preset.provider).description.default_endpoint
    resubmits = preset.on_unconfirmed.max_resubmits if preset.on_unconfirmed else 0
    if not all(it.type in ("string", "file") and it.choices is None for it in missing.values()):
        return Purchase(preset.provider, endpoint, name, None, resubmits)
    files = [param for param in values if preset.params[param].type == "file"]
    order = Order(preset.input, values)
    blanks = [presets.FILE_URL, *files, *missing]
    lengths = [param.max_length for param in missing.values() if param.type == "string"]
    purchase = of_order(preset.provider, endpoint, name, order, blanks)._replace(
        resubmits=resubmits, missing_characters=None if None in lengths else sum(filter(None, lengths))
    )
    return _as_pinned(config, purchase, order, preset.estimate_usd)


def _as_pinned(config: Config, purchase: Purchase, order: Order, earlier_usd: Decimal | None) -> Purchase:
    """Drops the preset if it has been edited, since its `estimate_usd` is then for another request."""
    now = config.presets.get(purchase.preset or "")
    is_edited = now is not None and (now.provider, now.input) != (purchase.provider, order.input)
    return purchase._replace(preset=None, earlier_usd=earlier_usd) if is_edited else purchase
