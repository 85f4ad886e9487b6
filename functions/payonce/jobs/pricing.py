"""What a request is expected to cost. A price that is not known is None, and never 0."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from payonce.config import prices
from payonce.config.model import Config
from payonce.core import money, presets, takes
from payonce.core.errors import Rejected
from payonce.core.job import EstimateSource, Job
from payonce.core.presets import Param, Preset, Value
from payonce.core.request import Order, Resolved
from payonce.core.rules import chains
from payonce.jobs import chain_steps, models
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services
from payonce.providers import free_calls
from payonce.providers.schema import Builtin

# One call of ours asks for few quotes, since they use up the provider's rate limit, which paid jobs need too.
_MOST_QUOTES = 12
_QUOTING_SECONDS = 8


class Estimate(NamedTuple):
    micros: int
    source: EstimateSource
    as_of: date | None = None
    most_micros: int | None = None  # This includes the fallbacks and resubmits that the job is allowed.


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


@dataclass
class Quotes:
    """Asks providers for their own prices: each question once, and only so many. It needs their keys.

    Without `asks`, it gives only the catalogues' prices, which are kept.
    """

    svc: Services
    asks: bool = True
    _answers: dict[tuple[str, bytes], Decimal | None] = field(default_factory=dict)
    _seconds_left: float = _QUOTING_SECONDS

    def of(self, purchase: Purchase) -> Decimal | None:
        if not self.asks:
            return None
        provider = self.svc.provider(purchase.provider)
        if (body := free_calls.quote_body(provider, purchase.endpoint, purchase.input or {})) is None:
            return None
        question = (purchase.provider, body)
        if question not in self._answers and len(self._answers) < _MOST_QUOTES and self._seconds_left > 0:
            began, credentials = time.monotonic(), self.svc.secrets.credentials(purchase.provider)
            if credentials.api_key:
                self._answers[question] = free_calls.quote(provider, body, credentials, self._seconds_left)
            self._seconds_left -= time.monotonic() - began
        return self._answers.get(question)


def estimate(config: Config, purchase: Purchase, quotes: Quotes | None = None) -> Estimate | None:
    """A fixed `estimate_usd` knows nothing of the request, so a higher price that is known wins."""
    preset, provider = config.presets.get(purchase.preset or ""), config.provider(purchase.provider)
    written = config.prices.get(purchase.provider, ())
    own = _look_up((price for price in written if not price.from_catalog), purchase, "config")
    fixed_usd = preset.estimate_usd if preset else purchase.earlier_usd
    if fixed_usd is None and own is None:
        fixed_usd = provider.account.estimate_usd
    fixed = None if fixed_usd is None else Estimate(money.to_micros(fixed_usd), "config")
    known = own or _vendors_price(config, purchase, quotes)
    return max(filter(None, (fixed, known)), key=lambda it: it.micros, default=None)


def cost_of_usage(config: Config, purchase: Purchase, usage: Mapping[str, float]) -> str | None:
    """Works out what a job cost from the counts in its response.

    Where a price of the user's is for the request, the shipped list is not used, even if that gives no cost.
    """
    for table in (config.prices.get(purchase.provider, ()), _shipped(config, purchase.provider)):
        if fitting := [price for price in table if price.is_for(purchase.endpoint, purchase.input or {})]:
            costs = (price.of_usage(usage) for price in fitting)
            return next((money.to_usd(money.to_micros(usd)) for usd in costs if usd is not None), None)
    return None


def reserved(svc: Services, purchase: Purchase) -> Estimate | None:
    """What a job counts for against the caps. It never waits for a quote."""
    return estimate(svc.config, purchase, Quotes(svc, asks=False))


def total(config: Config, purchases: Iterable[Purchase], quotes: Quotes | None = None) -> Estimate | None:
    """Adds up the estimates.

    The sum is unknown if any part is, and takes the source of its least sure part.
    """
    parts = [_with_most(config, it, quotes) for it in purchases]
    if len(known := [it for it in parts if it]) < len(parts):
        return None
    sources: tuple[EstimateSource, ...] = ("table", "provider")
    source = next((it for it in sources if any(part.source == it for part in known)), None) or "config"
    as_of = min((it.as_of for it in known if it.as_of), default=None)
    most = [it.most_micros for it in known]
    return Estimate(
        sum(it.micros for it in known), source, as_of, None if None in most else sum(filter(None, most))
    )


def fixed_price(svc: Services, name: str) -> Estimate | None:
    """What a job of this preset is estimated at, as far as that is known without its params."""
    purchases = _of_jobs(svc.config, name, {}, missing=svc.config.preset(name).params)
    return total(svc.config, purchases, Quotes(svc, asks=False))


def of_retry(svc: Services, job: Job) -> list[Purchase]:
    """Gives what a retry buys: another attempt at the job or its stopped step, and the steps that would
    follow.
    """
    if job.chain and job.request.order:
        step = chains.current(job, steps_of(svc, job))
        # A retry of a failed chain does not carry on other chains that share its step.
        going_on = [job] if job.status == "failed" or step is None else _chains_behind(svc, step)
        again = [of_job(svc, step)] if step and not step.active else []
    else:
        going_on, again = _chains_behind(svc, job), [of_job(svc, job)]
    return [*again, *(it for chain in going_on for it in not_reached(svc, chain).values())]


def of_request(config: Config, wanted: Resolved) -> list[Purchase]:
    """A job is one purchase, and a chain is one for each of its steps."""
    order, preset = wanted.order, wanted.preset
    if preset is None:
        return [of_order(wanted.provider, wanted.endpoint, None, order, (it.blank for it in wanted.files))]
    values = order.values or {}
    missing = {name: it for name, it in preset.params.items() if it.required and name not in values}
    if order.steps:
        return of_steps(config, order, missing)
    fallbacks = presets.fallbacks(preset, config.presets)
    return [_of_values(config, str(wanted.request.preset), preset, fallbacks, values, missing)]


def of_preset(config: Config, name: str, params: Mapping[str, Any]) -> list[Purchase]:
    """A job is one purchase, and a chain is one for each of its steps."""
    preset = config.preset(name)
    values = presets.values(preset, params, partial=True)
    missing = {name: it for name, it in preset.params.items() if it.required and name not in values}
    return _of_jobs(config, name, values, missing)


def of_typical_job(config: Config, name: str) -> list[Purchase]:
    """A typical job has each parameter's default, first choice or least value."""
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
    return Purchase(provider, endpoint, preset, order.filled(dict.fromkeys(blanks, models.STAND_IN)))


def of_job(svc: Services, job: Job) -> Purchase:
    """Another attempt sends what is stored, whatever its preset says by now."""
    asked, endpoint, preset = job.request, job.attempt.endpoint, job.attempt.fallback or job.request.preset
    if asked.order is None or not asked.has_input:
        return Purchase(job.provider, endpoint, preset, None)
    order = svc.blobs.get(asked.order, Order).under(job.attempt.fallback)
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


def no_estimate(purchase: Purchase) -> Rejected:
    provider, preset = purchase.provider, purchase.preset
    where = f"[presets.{preset}] or [providers.{provider}]" if preset else f"[providers.{provider}]"
    message = (
        f"A cap in dollars applies, but this job's cost has no estimate. Set estimate_usd under {where}, "
        f"or give its price under [[prices.{provider}]]."
    )
    return Rejected("no_estimate", message, status=422)


def _vendors_price(config: Config, purchase: Purchase, quotes: Quotes | None) -> Estimate | None:
    if quotes and purchase.input is not None and (usd := quotes.of(purchase)) is not None:
        return Estimate(money.to_micros(usd), "provider", date.fromisoformat(quotes.svc.clock.today()))
    shipped = _shipped(config, purchase.provider)
    listed, with_defaults = _listed(config, purchase, quotes)
    if (found := _look_up(listed, with_defaults, "provider")) is None:
        return _look_up(shipped, purchase, "table")
    # A catalogue's single rate is a base rate, so it is too low for settings that are known to cost more.
    tiers = [] if any(price.by for price in listed) else [price for price in shipped if price.by]
    tiered = _look_up(tiers, with_defaults, "table")
    return tiered if tiered and tiered.micros > found.micros else found


def _listed(config: Config, purchase: Purchase, quotes: Quotes | None) -> tuple[list[prices.Price], Purchase]:
    """Gives the catalogue's prices, or else their copies, and the purchase with its model's defaults."""
    provider, input = purchase.provider, purchase.input
    catalog = config.provider(provider).description.catalog
    name = (
        quotes
        and catalog
        and catalog.units
        and models.name_in(quotes.svc, provider, purchase.endpoint, input)
    )
    if quotes and name and input is not None:
        kept = models.current(quotes.svc, provider, name)
        if kept.model and (listed := models.prices(quotes.svc, provider, kept)) is not None:
            defaults = kept.model.schema.defaults if kept.model.schema else {}
            return listed, purchase._replace(input={**defaults, **input})
    return [price for price in config.prices.get(provider, ()) if price.from_catalog], purchase


def _shipped(config: Config, provider: str) -> tuple[prices.Price, ...]:
    """A user's own description may have a built-in's name, and has none of its prices."""
    return prices.shipped(provider) if isinstance(config.provider(provider).description, Builtin) else ()


def _chains_behind(svc: Services, step: Job) -> list[Job]:
    users = svc.jobs.get_many(step.step_of)
    return [it for it in users if chains.waits_for(it, step) and not it.attempt.cancel_requested]


def not_reached(svc: Services, chain: Job) -> dict[str, Purchase]:
    """Gives the steps that the chain would go on to before it needs a pick, by their labels."""
    assert chain.chain
    assert chain.request.order
    order = svc.blobs.get(chain.request.order, Order)
    ahead = chain_steps.ahead_of(svc, chain, order, steps_of(svc, chain)) if chain.chain.has_takes else ()
    steps = list(zip(map(takes.label, order.steps), of_steps(svc.config, order), strict=True))
    return dict(steps[len(chain.chain.job_ids) : takes.before_a_pick(order.steps, ahead)])


def _of_jobs(
    config: Config, name: str, values: dict[str, Value], missing: Mapping[str, Param]
) -> list[Purchase]:
    if (preset := config.preset(name)).steps:
        return of_steps(config, chain_steps.order_for(config, name, values), missing)
    return [_of_values(config, name, preset, presets.fallbacks(preset, config.presets), values, missing)]


def _with_most(config: Config, purchase: Purchase, quotes: Quotes | None) -> Estimate | None:
    """Only one preset is ever paid, since a job that may have been paid for never falls back."""
    options = [(estimate(config, it, quotes), 1 + it.resubmits) for it in (purchase, *purchase.fallbacks)]
    costs = [price.micros * times for price, times in options if price]
    first = options[0][0]
    return first and first._replace(most_micros=max(costs) if len(costs) == len(options) else None)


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
    """Missing words or files can be stood in for. A missing number or choice leaves the input unknown."""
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
    """A preset's `estimate_usd` is for what it sends now, and not for a request from before an edit."""
    now = config.presets.get(purchase.preset or "")
    is_edited = now is not None and (now.provider, now.input) != (purchase.provider, order.input)
    return purchase._replace(preset=None, earlier_usd=earlier_usd) if is_edited else purchase


def _look_up(table: Iterable[prices.Price], purchase: Purchase, source: EstimateSource) -> Estimate | None:
    if purchase.input is None:
        return None
    for price in table:
        if (usd := price.of(purchase.endpoint, purchase.input, purchase.missing_characters)) is not None:
            return Estimate(money.to_micros(usd), source, price.as_of)
    return None
