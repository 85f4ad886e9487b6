"""Decides which providers are real and which are simulated, and points the config at the simulators."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from payonce.config.load import parse_config
from payonce.config.model import Config
from payonce.core.clock import Clock
from payonce.core.errors import ConfigError
from payonce.core.outcomes import Credentials
from payonce.homes.embedded.secrets import variable
from payonce.providers.description import builtin_names, is_builtin
from payonce.providers.schema import Description
from payonce_tools.dev.list_prices import list_price
from payonce_tools.simulator import CannotSimulate, Simulator, simulator_for

# This lets a description with no base_url be read before its simulator has an address.
_NO_ADDRESS_YET = "https://simulated.invalid"
_MAY_NAME_A_HOST = {"upload", "webhook", "key_check", "quote", "catalog", "oauth"}


@dataclass
class Providers:
    config: Config
    credentials: dict[str, Credentials] = field(default_factory=dict)
    simulators: dict[str, Simulator] = field(default_factory=dict)
    simulated_as: dict[str, Description] = field(default_factory=dict)

    @property
    def real(self) -> list[str]:
        """Names the providers that a job would really reach, and that may charge for it."""
        return [name for name, it in self.credentials.items() if it.api_key and name not in self.simulators]


def set_up(
    document: dict[str, Any],
    environment: Mapping[str, str],
    clock: Clock,
    *,
    all_builtins: bool,
    list_prices: bool = False,
    earlier: Providers | None = None,
) -> Providers:
    """Starts a simulator for each provider that has neither a key nor a base_url of the user's.

    A simulator of `earlier` goes on, with its jobs, unless its provider's description has changed. With
    `list_prices`, simulators charge what the config estimates, where it does, in place of a flat price.
    """
    own = document.get("providers", {})
    if not isinstance(own, dict) or not all(isinstance(table, dict) for table in own.values()):
        return Providers(parse_config(document))  # Parsing raises an error that explains the mistake.
    tables = {name: dict(table) for name, table in own.items()}
    for name in builtin_names() if all_builtins else ():
        tables.setdefault(name, {})
    for name, table in tables.items():
        if not is_builtin(name, table) and not environment.get(variable(name)):
            table.setdefault("base_url", _NO_ADDRESS_YET)
    providers = Providers(parse_config(document | {"providers": tables}))
    for name, provider in providers.config.providers.items():
        key = environment.get(variable(name), "").strip()
        if not key and "base_url" not in own.get(name, {}):
            if earlier and earlier.simulated_as.get(name) == provider.description:
                simulator = earlier.simulators[name]
            else:
                simulator = _simulate(name, provider.description, clock)
            providers.simulators[name], providers.simulated_as[name] = simulator, provider.description
            _point_at(simulator, tables.setdefault(name, {}), provider.description)
            key = simulator.api_key
        elif not key and provider.description.is_on_loopback:
            key = "local-key"  # This is the user's own mock, which may not ask for a key.
        providers.credentials[name] = Credentials(key, environment.get(variable(name, "WEBHOOK_SECRET")))
    providers.config = parse_config(document | {"providers": tables})
    for name, simulator in providers.simulators.items() if list_prices else ():
        simulator.price_of = partial(list_price, providers.config, name)
    return providers


def _point_at(simulator: Simulator, table: dict[str, Any], description: Description) -> None:
    """Edits a provider's table so that all of its calls go to the simulator, and no setting is blank."""
    table["base_url"] = simulator.base_url
    table["settings"] = {name: value or "simulated" for name, value in description.settings.items()}
    for call in _MAY_NAME_A_HOST & table.keys():
        table[call] = {name: value for name, value in table[call].items() if name != "base_url"}


def _simulate(name: str, description: Description, clock: Clock) -> Simulator:
    try:
        return simulator_for(name, description, now=clock.now).start()
    except CannotSimulate as error:
        raise ConfigError(str(error)) from None
