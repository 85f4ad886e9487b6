"""payonce.toml, and whether its presets have prices."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from payonce.config.model import Config
from payonce.core.errors import ConfigError
from payonce_tools.cli.check import has_dollar_cap, unpriced_presets
from payonce_tools.doctor.findings import Finding, ok, problem, warning


def check_config(path: Path, read: Callable[[Path], Config]) -> Generator[Finding, None, Config | None]:
    """Its value is the config, if that can be used."""
    if not path.exists():
        yield problem("config", f"There is no {path}.", "Write one with `payonce init --provider NAME`.")
        return None
    try:
        config = read(path)
    except ConfigError as error:
        for mistake in error.problems:
            yield problem("config", mistake.removeprefix(f"{path}: "), f"Correct that in {path}.")
        return None
    if config.providers:
        yield ok("config", f"{path} is valid.")
    else:
        yield problem("config", f"{path} names no provider.", "Add a preset, or a [providers.NAME] table.")
    for name, provider in config.providers.items():
        for setting in (it for it, value in provider.description.settings.items() if not value):
            fix = f"Set settings.{setting} under [providers.{name}]."
            yield problem("config", f"{name} needs your {setting}, and refuses jobs without it.", fix)
    yield from _prices(config)
    return config


def _prices(config: Config) -> Iterator[Finding]:
    for name in (unpriced := unpriced_presets(config)):
        preset = config.presets[name]
        fix = f"Set estimate_usd under [presets.{name}], or add a [[prices.{preset.provider}]]."
        if preset.steps:
            fix = "Give each of its steps' presets a price."
        if has_dollar_cap(config):
            yield problem("prices", f"{name} has no price, so a cap in dollars refuses its jobs.", fix)
        else:
            yield warning("prices", f"{name} has no price, so its jobs have no estimate.", fix)
    if config.presets and not unpriced:
        yield ok("prices", "Every preset has a price.")
