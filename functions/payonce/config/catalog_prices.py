"""Turns the rates in a provider's catalogue into prices, by the units that its description knows."""

import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from payonce.config.prices import Price
from payonce.providers.schema import Catalog, Unit


def from_rates(catalog: Catalog, rates: Mapping[str, str], as_of: date) -> list[Price]:
    """Gives no prices if any rate has an unknown unit, since the others could be only a part of the cost."""
    unknown, conditions = set(rates), []
    found: list[tuple[Unit, object]] = []
    for unit in catalog.units:
        matches = [match for name in rates if (match := re.fullmatch(unit.pattern, name))]
        usd = {match: f"{Decimal(rates[match[0]]) * unit.scale:f}" for match in matches}
        unknown -= {match[0] for match in matches}
        if usd and unit.unknown_when:
            conditions.append(f"!({unit.unknown_when})")
        elif usd and unit.by:
            found.append((unit, {match[1]: rate for match, rate in usd.items()}))
        elif usd:
            found.append((unit, max(usd.values(), key=Decimal)))
    return [
        Price(
            when=_all_of([*filter(None, [unit.when]), *conditions]),
            by=unit.by or (),
            per=unit.per,
            usd=rate,
            as_of=as_of,
            from_catalog=True,
        )
        for unit, rate in ([] if unknown else found)
    ]


def _all_of(conditions: list[str]) -> str | None:
    return " && ".join(f"({one})" if conditions[1:] else one for one in conditions) or None
