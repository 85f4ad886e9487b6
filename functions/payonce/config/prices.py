"""Prices as data: those that ship with payonce, and a user's own. See docs/reference/prices.md."""

import functools
import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from payonce.config import expected_usage
from payonce.core import money
from payonce.providers import expressions

_SHIPPED = Path(__file__).with_name("price_lists")

OneOrMore = str | tuple[str, ...]


class Price(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    endpoint: OneOrMore = ()
    """The price is only for these endpoints, where `*` matches anything."""
    model: OneOrMore = ()
    """The price is only for these values of the input's `model`, where `*` matches anything."""
    when: str | None = None
    """The price applies only if this expression holds. Negate a path with brackets, as in `!(video.hdr)`."""

    usd: Any = None
    """This is the price in dollars, inside one level of tables for each of `by`. Quote a name that has a dot.
    """
    by: OneOrMore = ()
    """The values of these expressions choose an entry of `usd`, ignoring case."""
    per: OneOrMore = ()
    """The values of these expressions multiply `usd`."""
    plus_usd: Decimal = Decimal(0)
    """This is added once."""
    usd_per_million: dict[str, Decimal] = {}
    """Instead of `usd`, this gives a rate for each count in the description's `usage`."""
    max_input_tokens: int | None = None
    """The rates apply only while the counts with `input` in their names add up to at most this."""

    source: str | None = None
    """Previews name this as the price's source."""
    as_of: date | None = None
    """Previews show this as the price's date."""
    second_hand: bool = False
    """This marks a price that did not come from the vendor."""
    from_catalog: bool = False
    """This marks a copy of the provider's price, which its live price replaces."""

    def __post_init__(self) -> None:
        money.check_dollars("plus_usd", self.plus_usd)

    def of(
        self, endpoint: str | None, input: Mapping[str, Any], missing_characters: int | None = 0
    ) -> Decimal | None:
        """Prices a request.

        Returns None if the price is for other requests, or needs a field that is missing.
        """
        if not self.is_for(endpoint, input):
            return None
        if self.usd_per_million:
            usage = missing_characters is not None and expected_usage.of_request(input, missing_characters)
            return self.of_usage(usage) if usage else None
        rate = self.usd
        for expression in _each(self.by):
            chosen = str(expressions.evaluate(expression, input)).casefold()
            if (rate := next((it for key, it in rate.items() if key.casefold() == chosen), None)) is None:
                return None
        usd = Decimal(str(rate))
        for expression in _each(self.per):
            if not (quantity := _quantity(expressions.evaluate(expression, input))):
                return None
            usd *= quantity
        return money.amount(usd + self.plus_usd)

    def is_for(self, endpoint: str | None, input: Mapping[str, Any]) -> bool:
        if not (_allows(self.endpoint, endpoint) and _allows(self.model, input.get("model"))):
            return False
        return not self.when or expressions.is_true(expressions.evaluate(self.when, input))

    def of_usage(self, usage: Mapping[str, float]) -> Decimal | None:
        """Returns None if anything was used that has no rate here, since the sum would then be too low."""
        used = {name: Decimal(str(count)) for name, count in usage.items() if count}
        if not used or not used.keys() <= self.usd_per_million.keys():
            return None
        input_tokens = sum(count for name, count in used.items() if "input" in name)
        if self.max_input_tokens is not None and input_tokens > self.max_input_tokens:
            return None
        millionths = sum((count * self.usd_per_million[name] for name, count in used.items()), Decimal(0))
        return money.amount(millionths / 1_000_000 + self.plus_usd)

    def problems(self) -> Iterator[str]:
        for key in ("when", "by", "per"):
            for expression in _each(getattr(self, key) or ()):
                if problem := expressions.problem(expression):
                    yield f"{key}: {problem}"
        if not self.usd_per_million:
            missing = ["usd: is required, or else usd_per_million"]
            yield from missing if self.usd is None else _rate_problems("usd", self.usd, _each(self.by))
        elif self.usd is not None or self.by or self.per:
            yield "usd_per_million: cannot go with usd, by or per"
        for name, rate in self.usd_per_million.items():
            yield from _rate_problems(f"usd_per_million.{name}", rate, ())


@functools.cache
def shipped(provider: str) -> tuple[Price, ...]:
    """Reads a provider's shipped prices.

    Keys above a file's first price are defaults for all of its prices.
    """
    if provider not in shipped_names():
        return ()
    common = tomllib.loads((_SHIPPED / f"{provider}.toml").read_text(encoding="utf-8"))
    entries = common.pop("prices")
    return tuple(msgspec.convert(common | entry, Price) for entry in entries)


def shipped_names() -> list[str]:
    return sorted(file.stem for file in _SHIPPED.glob("*.toml"))


def _each(given: OneOrMore) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else given


def _allows(names: OneOrMore, name: object) -> bool:
    return not names or (isinstance(name, str) and any(fnmatchcase(name, it) for it in _each(names)))


def _quantity(value: object) -> Decimal | None:
    # Providers write five seconds as 5, "5" or "5s". With 0, -1 or "auto", the model chooses.
    return money.amount(value.removesuffix("s") if isinstance(value, str) else value)


def _rate_problems(path: str, rate: object, by: tuple[str, ...]) -> Iterator[str]:
    if not by:
        if isinstance(rate, dict):
            yield f"{path}: is a table, so `by` must say which value of the request picks from it"
        elif money.amount(rate) is None:
            yield f"{path}: must be an amount of dollars, 0 or more"
    elif not isinstance(rate, dict):
        yield f"{path}: must be a table, with a price for each value of {by[0]}"
    else:
        for key, inner in rate.items():
            yield from _rate_problems(f"{path}.{key}", inner, by[1:])
