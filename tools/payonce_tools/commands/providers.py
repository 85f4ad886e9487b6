"""The commands that list presets and providers, and continue a paused provider."""

from typing import Annotated

from typer import Argument, Context

from payonce_client import Client, Param, Provider, Refused
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import completion, output
from payonce_tools.terminal.options import Json


def presets(context: Context, as_json: Json = False) -> None:
    """List the presets, and what each takes."""
    if context.invoked_subcommand:
        return
    client = connect()
    found = client.presets()
    if as_json:
        output.print_json(found)
        return
    rows, usual = [], _default_prices(client, [it.name for it in found.presets if not it.estimate_usd])
    for preset in found.presets:
        takes = ["--file FILE"] if preset.takes_file else []
        takes += [_flag(name, param) for name, param in preset.params.items()]
        estimate = f"${preset.estimate_usd}" if preset.estimate_usd else usual.get(preset.name, "-")
        rows.append((preset.name, preset.provider, estimate, " ".join(takes)))
    output.print_table(("PRESET", "PROVIDER", "ESTIMATE", "TAKES"), rows)


def _default_prices(client: Client, presets: list[str]) -> dict[str, str]:
    """Returns the price with default parameters, for presets whose price depends on their parameters."""
    try:
        found = zip(presets, client.estimates({"preset": name} for name in presets), strict=True)
    except Refused:  # Some tokens may list presets and may not ask for prices.
        return {}
    return {name: f"${it.estimate_usd} by default" for name, it in found if it.estimate_usd}


def providers(as_json: Json = False) -> None:
    """List the providers, with their slots in use, their queues and any pause."""
    found = connect().providers()
    if as_json:
        output.print_json({"providers": found})
        return
    output.print_table(("PROVIDER", "IN FLIGHT", "QUEUED", "STATE"), map(_provider_row, found))
    for provider in found:
        if provider.paused:
            output.note(f"To go on as soon as that is fixed: payonce continue {provider.name}")


def continue_provider(
    provider: Annotated[str, Argument(autocompletion=completion.providers, help="Name the paused provider.")],
    as_json: Json = False,
) -> None:
    """End a provider's pause, so that its waiting jobs are sent. This needs an admin."""
    continued = connect().continue_provider(provider)
    if as_json:
        output.print_json(continued)
    elif continued.paused:
        output.say(f"It has paused again. {continued.paused_reason or continued.paused}")
    else:
        output.say(f"{continued.name} is not paused now, and any waiting jobs go on.")


def _flag(name: str, param: Param) -> str:
    flag = f"-p {name}={'|'.join(map(str, param.choices)) if param.choices else param.type.upper()}"
    return flag if param.default is None and not param.optional else f"[{flag}]"


def _provider_row(provider: Provider) -> tuple[object, ...]:
    slots = f"{provider.in_flight} of {provider.max_in_flight}" if provider.max_in_flight else "no limit"
    state = provider.refusing or provider.waiting_reason or "not paused"
    if provider.paused:
        state = provider.paused_reason or f"paused: {provider.paused}"
    queued = f"{provider.queued:,}{'+' if provider.queued_more else ''}"
    return (
        provider.name,
        slots,
        queued,
        output.text(state, "yellow" if provider.paused or provider.refusing else ""),
    )
