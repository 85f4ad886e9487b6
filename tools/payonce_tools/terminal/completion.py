"""The names that a shell offers for an option's value when the user presses Tab."""

from collections.abc import Iterable
from pathlib import Path

from payonce.config.load import load_config
from payonce.core.errors import ConfigError
from payonce.homes.embedded import folder


def presets() -> list[str]:
    return sorted(_configured("presets"))


def providers() -> list[str]:
    return sorted(_configured("providers"))


def _configured(section: str) -> Iterable[str]:
    """Reads the project's payonce.toml. If it is missing or has a mistake, there is nothing to offer."""
    data = folder.find(Path.cwd())
    try:
        config = load_config((data.parent if data else Path.cwd()) / "payonce.toml")
    except ConfigError:
        return ()
    return config.presets if section == "presets" else config.providers
