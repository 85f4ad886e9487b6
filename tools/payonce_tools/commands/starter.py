"""The payonce.toml that `init` writes. Each provider's presets are in starter/presets/, cheapest first."""

import tomllib
from pathlib import Path

from payonce.config.load import parse_config
from payonce.core import money, presets
from payonce.jobs import pricing, purchases

FOLDER = Path(__file__).parents[1] / "starter"
DEFAULT_PROVIDER = "sume"

_HEAD = """\
# `payonce check` validates this file, and `payonce doctor` also tries your provider keys.
# A preset is a request with blanks. `payonce submit --dry-run` shows what one costs.
# {{file_url}} is the file that you give with --file, or on AWS put under inbox/<preset>/ in the inbox bucket.

"""
_SLOTS = "# max_in_flight = 2       # jobs at once; the rest wait their turn\n\n"
_TAIL = """
# [caps.deployment]
# usd_per_day = 20
"""


def providers() -> list[str]:
    return sorted(file.stem for file in (FOLDER / "presets").glob("*.toml"))


def presets_path(provider: str) -> Path:
    return FOLDER / "presets" / f"{provider}.toml"


def config_text(provider: str) -> str:
    """Returns a whole payonce.toml. It adds the provider's table, unless the presets' file has one."""
    own = presets_path(provider).read_text(encoding="utf-8")
    table = "" if "providers" in tomllib.loads(own) else f"[providers.{provider}]\n{_SLOTS}"
    return _HEAD + table + own + _TAIL


def blank_settings(provider: str) -> list[str]:
    """Returns the settings that the user must fill in."""
    table = tomllib.loads(config_text(provider))["providers"][provider]
    return [name for name, value in table.get("settings", {}).items() if not value]


def first_job(provider: str) -> tuple[str, str | None]:
    """Returns the flags that run the provider's first preset, and what that costs."""
    config = parse_config(tomllib.loads(config_text(provider)))
    name, preset = next(iter(config.presets.items()))
    flags = [f"--preset {name}", *["--file FILE"] * presets.takes_file(preset)]
    for param in (param for param, it in preset.params.items() if it.required):
        flags.append('-p prompt="A fox in the snow"' if param == "prompt" else f"-p {param}=...")
    estimate = pricing.total(config, purchases.of_preset(config, name, {}))
    return " ".join(flags), estimate and money.to_usd(estimate.micros)
