"""Checks each preset against its provider's catalogue, which may also have the price that it lacks."""

from collections.abc import Iterator, Set

from payonce.config.model import Config
from payonce_client import Client
from payonce_tools.doctor.findings import Finding, ok, problem, warning
from payonce_tools.doctor.prices import may_be_listed, no_price, unpriced_presets


def check_models(client: Client, config: Config | None, troubled: Set[str]) -> Iterator[Finding]:
    """Checks every preset.

    The `troubled` providers' keys have been reported already, so their catalogues' silence is not.
    """
    fitting, unpriced = [], unpriced_presets(config) if config else []
    for preset in client.presets().presets:
        found = client.check_model(name := preset.name)
        if found.state == "fits":
            fitting.append(name)
        elif found.state == "refused":
            yield problem("models", f"{name}: {found.reason}", f"Correct [presets.{name}] in payonce.toml.")
        elif found.state == "unlisted":
            fix = "Unless the model is private, look its name up with `payonce models`."
            yield warning("models", f"{name}: {found.reason}", fix)
        elif found.state == "no_answer" and troubled.isdisjoint(preset.providers):
            yield warning("models", f"{name} was not checked. {found.reason}", "Run this again later.")
        if config and name in unpriced and may_be_listed(config, name) and not found.has_price:
            yield no_price(config, name)
    if fitting:
        yield ok("models", f"These presets fit their models' schemas: {', '.join(fitting)}.")
