"""What a command is about to pay: saying it, and holding it to --max-usd."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Annotated

import typer

import payonce_wire as wire
from payonce.core import money
from payonce_tools.terminal.exits import Failure

FREE = wire.Estimate("0.00", None, None, "0.00")

_HOW_TO_PRICE = "Set estimate_usd in payonce.toml, or give the model's price there under [[prices.PROVIDER]]."
_SOURCES = {"config": "payonce.toml", "provider": "the provider's quote", "table": "payonce's price list"}


def dollars(written: str | Decimal) -> Decimal:
    if (usd := money.amount(str(written).removeprefix("$"))) is None:
        raise typer.BadParameter("it must be an amount of dollars, such as 2.50")
    return usd


MaxUsd = Annotated[
    Decimal | None,
    typer.Option(
        parser=dollars, metavar="USD", help="Pay nothing if the estimate is above this, or is unknown."
    ),
]


def prices(bills: Iterable[wire.Bill | None]) -> list[wire.Estimate]:
    return [bill.price for bill in bills if bill]


def total(estimates: Sequence[wire.Estimate]) -> str | None:
    """Adds up the estimates, or returns None if any is unknown."""
    return money.total(it.estimate_usd for it in estimates)


def amount(bills: Iterable[wire.Bill | None], *, unknown: str = "an unknown cost") -> str:
    """Writes the bills' estimate in dollars, as in "$2.50"."""
    usd = total(prices(bills))
    return f"${usd}" if usd else unknown


def most(estimates: Sequence[wire.Estimate]) -> str | None:
    """Adds up the highest costs, with every fallback and resubmit that the config allows."""
    return money.total(it.most_usd for it in estimates)


def sentence(estimates: Sequence[wire.Estimate], label: str = "Estimated cost") -> str:
    known = [it for it in estimates if it.estimate_usd is not None]
    if len(known) == len(estimates):
        usd, worst = total(estimates), most(estimates)
        more = f"up to ${worst}" if worst else "an unknown amount"
        return f"{label}: ${usd}{f', or {more} with fallbacks and resubmits' * (worst != usd)}."
    if not known:
        return f"{label}: unknown, since no price is known for this model and these settings."
    return f"{label}: unknown for {len(estimates) - len(known):,}, and ${total(known)} for the rest."


def after_picks(bills: Iterable[wire.Bill | None]) -> list[str]:
    """Gives a line on the steps that wait for a pick, if there are any."""
    later = [bill.after_pick for bill in bills if bill and bill.after_pick]
    price = sentence(later, "Their estimate")
    return [f"The steps after a pick are not paid for now, and `pick` asks first. {price}"] if later else []


def provenance(estimates: Sequence[wire.Estimate]) -> str | None:
    """Says where the prices come from, or else how to give one."""
    if total(estimates) is None:
        return _HOW_TO_PRICE
    sources = dict.fromkeys(
        _SOURCES.get(price.source, price.source) + (f" of {price.as_of}" if price.as_of else "")
        for price in estimates
        if price.source
    )
    return f"Priced by {' and '.join(sources)}." if sources else None


def hold_to(max_usd: Decimal | None, estimates: Sequence[wire.Estimate]) -> None:
    if max_usd is None:
        return
    if (usd := most(estimates)) is None:
        message = "The cost is unknown, so it may be above --max-usd. Nothing was paid."
        raise Failure(message, _HOW_TO_PRICE, code="unknown_cost")
    if Decimal(usd) > max_usd:
        would = "would cost about" if usd == total(estimates) else "could cost, with fallbacks and resubmits,"
        message = f"This {would} ${usd}, and --max-usd is {max_usd:f}. Nothing was paid."
        raise Failure(message, code="over_max_usd")
