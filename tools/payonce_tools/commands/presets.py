"""`payonce presets`, and the commands that lead to a new preset: `models` and `presets add`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

import payonce_wire as wire
from payonce.config.load import load_config
from payonce.core import shell
from payonce.core.errors import ConfigError
from payonce_client import Client, Refused
from payonce_tools.catalog import config_text
from payonce_tools.catalog.draft import draft
from payonce_tools.connection.connect import connect, local_folder
from payonce_tools.terminal import completion, output
from payonce_tools.terminal.config_file import explaining_mistakes
from payonce_tools.terminal.exits import Failure
from payonce_tools.terminal.options import Json

ProviderName = Annotated[
    str,
    Option(
        "--provider",
        metavar="NAME",
        autocompletion=completion.providers,
        help="Use this provider's catalogue, such as fal, replicate or openrouter.",
    ),
]
_CELL_CHARACTERS = 70

presets = Typer(help="List the presets and their params, or add a preset.")


@presets.callback(invoke_without_command=True)
def list_presets(context: Context, as_json: Json = False) -> None:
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


def _flag(name: str, param: wire.Param) -> str:
    flag = f"-p {name}={'|'.join(map(str, param.choices)) if param.choices else param.type.upper()}"
    return flag if param.default is None and not param.optional else f"[{flag}]"


def models(
    provider: ProviderName,
    query: Annotated[list[str] | None, Argument(metavar="[QUERY]", help="Search for these words.")] = None,
    as_json: Json = False,
) -> None:
    """Search a provider's catalogue of models."""
    with _with_advice(provider):
        found = connect().models(provider, " ".join(query or ()))
    if as_json:
        output.print_json(found)
    elif not found.models:
        output.note(f"{provider} lists no such model.")
    else:
        output.print_table(("MODEL", "KIND", "ABOUT"), map(_row, found.models))
        if found.more:
            output.note("There are more. Add words to narrow the search.")
        output.note(
            f"To use one: payonce presets add NAME --provider {shell.quote(provider)} --endpoint MODEL"
        )


@presets.command("add")
def add_preset(
    name: Annotated[str, Argument(metavar="NAME", help="Name the new preset.")],
    provider: ProviderName,
    endpoint: Annotated[
        str, Option("--endpoint", metavar="MODEL", help="Use this model, as `payonce models` names it.")
    ],
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Add it to this file instead of the project's payonce.toml."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a preset for any model to payonce.toml.

    It is made from the schema and the price in the provider's catalogue. Nothing is paid.
    """
    data = local_folder()
    path = config or (data.parent if data else Path()) / "payonce.toml"
    with explaining_mistakes(path):
        before = load_config(path)
    if name in before.presets:
        raise Failure(f"{path} has a preset {name} already.", "Choose another name.", code="preset_exists")
    model = _usable_model(provider, endpoint)
    made = draft(model)
    text = config_text.preset_text(name, provider, model, made)
    text += config_text.prices_text(provider, model, before.prices.get(provider, ()))
    try:
        config_text.append(path, text)
    except ConfigError as error:
        message = f"The preset could not be added, and {path} is unchanged."
        raise Failure(message, *error.problems, code="invalid_config") from None
    if as_json:
        shown = {"preset": name, "config": str(path), "params": made.params, "left_out": made.left_out}
        output.print_json(shown | {"rates": model.rates, "has_price": bool(model.prices)})
        return
    output.say(f"Added the preset {name} to {path}.", "green")
    output.print_table(("PARAM", "TAKES", "DEFAULT"), (_param_row(*pair) for pair in made.params.items()))
    if made.left_out:
        output.say(f"Left to the model's defaults: {', '.join(made.left_out)}.")
    output.say(_price_sentence(provider, model))
    needed = [
        key for key, param in made.params.items() if param.required or (key == "prompt" and param.optional)
    ]
    flags = "".join(f" -p {key}={'FILE' if made.params[key].type == 'file' else '...'}" for key in needed)
    lead = "Run it" if data else "Once the deployment has this file, run it"
    output.note(f"{lead} with: payonce submit --preset {name}{flags} --download out")


@contextmanager
def _with_advice(provider: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.code == "unknown_model":
            raise Failure(error.message, _how_to_search(provider), code=error.code) from None
        if error.code == "unknown_provider":
            then = "give it a provider key" if local_folder() else "deploy again"
            advice = f"If {provider} is a built-in one, add [providers.{provider}] to that file, and {then}."
            raise Failure(error.message, advice, code=error.code) from None
        raise


def _how_to_search(provider: str) -> str:
    return f"Search with: payonce models WORDS --provider {shell.quote(provider)}"


def _usable_model(provider: str, name: str) -> wire.ModelDetails:
    with _with_advice(provider):
        model = connect().model(provider, name)
    if model.retired:
        raise Failure(f"{provider} has retired {name}.", _how_to_search(provider), code="model_retired")
    if model.schema is None:
        message = f"{provider} publishes no input fields for {name}."
        raise Failure(message, "Write its preset by hand, in payonce.toml.", code="no_schema")
    return model


def _row(model: wire.ListedModel) -> tuple[object, ...]:
    kind = output.text("retired", "yellow") if model.retired else model.kind or "-"
    return model.name, kind, _shortened(model.summary or model.title or "")


def _shortened(text: str) -> str:
    return text if len(text) <= _CELL_CHARACTERS else f"{text[: _CELL_CHARACTERS - 3]}..."


def _param_row(name: str, param: wire.Param) -> tuple[object, ...]:
    bounds = [
        f"{word} {bound}" for word, bound in (("from", param.min), ("up to", param.max)) if bound is not None
    ]
    takes = "|".join(map(str, param.choices)) if param.choices else " ".join([param.type, *bounds])
    unset = "optional" if param.optional else "required"
    default = unset if param.default is None else output.plain_json(param.default)
    return name, _shortened(takes), _shortened(default)


def _price_sentence(provider: str, model: wire.ModelDetails) -> str:
    if model.rates is None:
        return f"Its price could not be read now. {provider} is asked again before a job is paid for."
    if not model.rates:
        return f"{provider} publishes no price for it. A cap in dollars needs estimate_usd in the preset."
    rates = ", ".join(f"{unit} = {rate}" for unit, rate in model.rates.items())
    unknown = "" if model.prices else " The cost of a job cannot be worked out from them before it runs."
    return f"{provider} lists these rates: {rates}.{unknown}"
