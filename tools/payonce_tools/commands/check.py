"""`payonce check` and `payonce doctor`, which find mistakes and spend nothing."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text
from typer import Option

from payonce.config.load import read_toml
from payonce.config.model import Config
from payonce.providers.description import builtin_names
from payonce.providers.engine import Provider
from payonce_tools.doctor.checkup import checkup
from payonce_tools.doctor.prices import has_dollar_cap, unpriced_presets
from payonce_tools.doctor.saved_replies import explain_reply, read_saved
from payonce_tools.host.host import parse_with_builtins
from payonce_tools.terminal import completion, output
from payonce_tools.terminal.config_file import explaining_mistakes
from payonce_tools.terminal.exits import Exit, misuse
from payonce_tools.terminal.options import STACK_HELP, Json

_VALUE_CHARACTERS = 200
_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def check(
    config: Annotated[Path, Option(metavar="FILE", help="Check this file.")] = Path("payonce.toml"),
    provider: Annotated[
        str | None,
        Option(
            metavar="NAME",
            autocompletion=completion.providers,
            help="Name the provider that gave the response.",
        ),
    ] = None,
    call: Annotated[
        str | None,
        Option(
            metavar="submit|poll|result",
            help="Name the call that got the response. A second [[result]] is result[1].",
        ),
    ] = None,
    reply: Annotated[
        Path | None, Option(metavar="FILE", help="Show what payonce would do with this saved response.")
    ] = None,
    status: Annotated[
        int | None,
        Option(
            min=100,
            max=599,
            metavar="N",
            help="Give the response's HTTP status, unless it is 200 or was saved by `curl -i`.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check payonce.toml, or show how a provider's saved response is read.

    It sends nothing, and exits 1 if it finds a mistake. A provider of your own needs a `base_url` to pass.
    """
    if provider and call and reply:
        _check_reply(config, provider, call, reply, status, as_json=as_json)
    elif provider or call or reply or status:
        raise misuse("To read a saved response, give all of --provider, --call and --reply.")
    else:
        _describe(config, _load(config), as_json=as_json)


def doctor(
    end_to_end: Annotated[
        bool,
        Option("--end-to-end", help="Also run a job from upload to erasure, at a free stand-in provider."),
    ] = False,
    stack: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Check this CloudFormation stack and its alarms, with AWS credentials. {STACK_HELP}",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check payonce.toml, the provider keys, and the data folder or deployment. Nothing is paid."""
    findings = []
    for finding in checkup(end_to_end=end_to_end, stack_name=stack):
        findings.append(finding)
        if not as_json:
            status = output.text(f"{finding.status:9}", _STYLES[finding.status])
            output.say(
                Text.assemble(status, output.text(f"{finding.check}: ", "bold"), output.text(finding.message))
            )
            if finding.fix:
                output.say(f"{'':9}{finding.fix}")
    healthy = all(it.status != "problem" for it in findings)
    if as_json:
        output.print_json({"ok": healthy, "findings": findings})
    raise typer.Exit(Exit.OK if healthy else Exit.ERROR)


def _load(path: Path, *, with_provider: str | None = None) -> Config:
    with explaining_mistakes(path):
        return parse_with_builtins(read_toml(path), [it for it in builtin_names() if it == with_provider])


def _describe(path: Path, config: Config, *, as_json: bool) -> None:
    providers = {name: provider.description.base_url for name, provider in config.providers.items()}
    presets = {name: preset.provider for name, preset in config.presets.items()}
    if not providers:
        output.note(f"{path} names no provider, so a deployment of it could run nothing.", "yellow")
    for name in unpriced_presets(config) if has_dollar_cap(config) else ():
        output.note(f"presets.{name} has no estimate_usd, so a cap in dollars refuses its jobs.", "yellow")
    if as_json:
        output.print_json({"valid": True, "providers": providers, "presets": presets})
        return
    output.say(f"{path} is valid.", "green")
    rows = [("provider", name, url) for name, url in providers.items()]
    for name, preset in config.presets.items():
        steps = ", then ".join(
            f"{it.name} ({it.preset}{f', {it.takes} takes' * (it.takes > 1)})" for it in preset.steps
        )
        rows.append(("preset", name, f"runs {steps or f'at {preset.provider}'}"))
    if rows:
        output.print_table(None, rows)


def _check_reply(
    config: Path, name: str, call: str, path: Path, status: int | None, *, as_json: bool
) -> None:
    provider = Provider(name, _load(config, with_provider=name).provider(name).description)
    saved = read_saved(path)
    try:
        found = explain_reply(provider, call, status or saved.status or 200, saved.body)
    except ValueError as error:
        raise misuse(str(error)) from None
    if saved.not_json:
        output.note(f"{path} is not JSON: {saved.not_json}", "yellow")
    if as_json:
        output.print_json(found)
    else:
        _print_reading(found)
    if not found["understood"]:
        raise typer.Exit(Exit.ERROR)


def _print_reading(found: dict[str, Any]) -> None:
    output.say(f"{found['provider']}'s {found['call']} response, with HTTP {found['status']}:")
    width = max((len(field["key"]) for field in found["fields"]), default=0)
    for field in found["fields"]:
        output.say(Text.assemble(output.text(f"  {field['key']:{width}}  "), _value(field["value"])))
        output.say(f"  {'':{width}}  from {field['expression']}", "dim")
    output.say()
    output.say(found["meaning"], "green" if found["understood"] else "red")


def _value(value: object) -> Text:
    if value is None:
        return Text("nothing found", "yellow")
    written = json.dumps(value, ensure_ascii=False)
    return output.text(written[:_VALUE_CHARACTERS] + "…" * (len(written) > _VALUE_CHARACTERS), "bold")
