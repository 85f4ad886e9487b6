"""What a request is expected to cost. A price that is not known is None, and never 0."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from payonce.config import prices
from payonce.config.model import Config
from payonce.core import money
from payonce.core.errors import Rejected
from payonce.core.job import EstimateSource
from payonce.jobs import models
from payonce.jobs.purchases import Purchase, of_preset_without_params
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


@dataclass
class Quotes:
    """The prices that providers state themselves, which it takes their keys to ask for.

    Each question is asked once, and only so many are asked. Without `asks`, it gives only the catalogues'
    prices, which are kept.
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
            began, credentials = time.monotonic(), self.svc.credentials(purchase.provider)
            if credentials.api_key:
                self._answers[question] = free_calls.quote(provider, body, credentials, self._seconds_left)
            self._seconds_left -= time.monotonic() - began
        return self._answers.get(question)


def estimate(config: Config, purchase: Purchase, quotes: Quotes | None = None) -> Estimate | None:
    """Estimates one purchase from the config's prices, or else from the vendor's.

    A fixed `estimate_usd` knows nothing of the request, so a higher price that is known wins.
    """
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
    """Gives what a job counts for against the caps. It never waits for a quote."""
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
    """Estimates a job of this preset, as far as that is possible without its params."""
    return total(svc.config, of_preset_without_params(svc.config, name), Quotes(svc, asks=False))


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
    if quotes and catalog and catalog.units and input is not None:
        name = models.name_in(quotes.svc, provider, purchase.endpoint, input)
        kept = models.current(quotes.svc, provider, name) if name else None
        if kept and kept.model and (listed := models.prices(quotes.svc, provider, kept)) is not None:
            defaults = kept.model.schema.defaults if kept.model.schema else {}
            return listed, purchase._replace(input={**defaults, **input})
    return [price for price in config.prices.get(provider, ()) if price.from_catalog], purchase


def _shipped(config: Config, provider: str) -> tuple[prices.Price, ...]:
    """Returns the prices that we ship for a built-in provider.

    A user's own description may have a built-in's name, and gets none of its prices.
    """
    return prices.shipped(provider) if isinstance(config.provider(provider).description, Builtin) else ()


def _with_most(config: Config, purchase: Purchase, quotes: Quotes | None) -> Estimate | None:
    """Estimates a purchase, and adds the most that it could cost with its fallbacks and resubmits.

    That is the dearest preset's cost and not the sum, since a job that may have been paid for never falls
    back.
    """
    options = [(estimate(config, it, quotes), 1 + it.resubmits) for it in (purchase, *purchase.fallbacks)]
    costs = [price.micros * times for price, times in options if price]
    first = options[0][0]
    return first and first._replace(most_micros=max(costs) if len(costs) == len(options) else None)


def _look_up(table: Iterable[prices.Price], purchase: Purchase, source: EstimateSource) -> Estimate | None:
    if purchase.input is None:
        return None
    for price in table:
        if (usd := price.of(purchase.endpoint, purchase.input, purchase.missing_characters)) is not None:
            return Estimate(money.to_micros(usd), source, price.as_of)
    return None
