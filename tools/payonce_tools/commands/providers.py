"""`payonce providers` and `payonce continue`."""

from typing import Annotated

from typer import Argument

from payonce_client import Provider
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import completion, job_text, output
from payonce_tools.terminal.options import Json


def providers(as_json: Json = False) -> None:
    """List the providers, with their slots in use, their queues and any pause."""
    found = connect().providers()
    if as_json:
        output.print_json({"providers": found})
        return
    output.print_table(("PROVIDER", "IN FLIGHT", "QUEUED", "STATE"), map(_provider_row, found))
    for provider in found:
        if provider.paused:
            output.note(job_text.to_continue(provider.name))


def continue_provider(
    provider: Annotated[str, Argument(autocompletion=completion.providers, help="Name the paused provider.")],
    as_json: Json = False,
) -> None:
    """End a provider's pause, so that its waiting jobs are sent. This needs an admin."""
    continued = connect().continue_provider(provider)
    if as_json:
        output.print_json(continued)
    elif continued.paused:
        output.say(f"It has paused again. {continued.paused_reason}")
    else:
        output.say(f"{continued.name} is not paused now, and any waiting jobs go on.")


def _provider_row(provider: Provider) -> tuple[object, ...]:
    slots = f"{provider.in_flight} of {provider.max_in_flight}" if provider.max_in_flight else "no limit"
    state = provider.paused_reason or provider.refusing or provider.waiting_reason or "not paused"
    queued = f"{provider.queued:,}{'+' if provider.queued_more else ''}"
    return (
        provider.name,
        slots,
        queued,
        output.text(state, "yellow" if provider.paused or provider.refusing else ""),
    )
