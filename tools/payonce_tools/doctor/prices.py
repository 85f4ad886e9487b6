"""Finds the presets that have no price, whose jobs a cap in dollars refuses."""

from collections.abc import Iterator

from payonce.config.model import Config
from payonce.jobs import pricing, purchases
from payonce_tools.doctor.findings import Finding, ok, problem, warning


def has_dollar_cap(config: Config) -> bool:
    caps = config.caps
    named = (*caps.owners.values(), *caps.tiers.values())
    return any(cap and cap.in_dollars for cap in (caps.deployment, caps.owner, caps.end_user, *named))


def unpriced_presets(config: Config) -> list[str]:
    """Lists the presets for whose typical job neither payonce.toml nor the shipped list has a price."""
    return [
        name for name in config.presets if not pricing.total(config, purchases.of_typical_job(config, name))
    ]


def may_be_listed(config: Config, name: str) -> bool:
    """Says whether a catalogue, which only the deployment can read, may have a price for the preset."""
    catalogs = (
        config.provider(job.provider).description.catalog for job in purchases.of_typical_job(config, name)
    )
    return any(catalog and catalog.units for catalog in catalogs)


def check_prices(config: Config) -> Iterator[Finding]:
    unpriced = unpriced_presets(config)
    yield from (no_price(config, name) for name in unpriced if not may_be_listed(config, name))
    if config.presets and not unpriced:
        yield ok("prices", "Every preset has a price.")


def no_price(config: Config, name: str) -> Finding:
    preset = config.presets[name]
    fix = f"Set estimate_usd under [presets.{name}], or add a [[prices.{preset.provider}]]."
    if preset.steps:
        fix = "Give each of its steps' presets a price."
    if has_dollar_cap(config):
        return problem("prices", f"{name} has no price, so a cap in dollars refuses its jobs.", fix)
    return warning("prices", f"{name} has no price, so its jobs have no estimate.", fix)
