"""`payonce secrets set`, which works on a data folder or with AWS credentials."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from payonce_tools.connection import connect, embedded
from payonce_tools.terminal import arguments, completion
from payonce_tools.terminal.exits import Failure
from payonce_tools.terminal.options import DEFAULT_STACK, STACK_HELP

secrets = typer.Typer(no_args_is_help=True, help="Store provider keys.")


@secrets.command("set")
def secrets_set(
    provider: Annotated[
        str, typer.Argument(autocompletion=completion.providers, help="Name a provider in payonce.toml.")
    ],
    webhook: Annotated[
        bool, typer.Option("--webhook", help="Store the secret that signs the provider's webhooks instead.")
    ] = False,
    stack: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Store it in this CloudFormation stack, instead of the data folder or the stack "
            f"{DEFAULT_STACK}. {STACK_HELP}",
        ),
    ] = None,
) -> None:
    """Store a provider key in the data folder, or else in AWS Secrets Manager.

    It is asked for, or read from standard input.
    """
    arguments.refuse_empty({"--stack": stack})
    field, what = ("webhook_secret", "webhook secret") if webhook else ("api_key", "provider key")
    if stack is None and (data := connect.local_folder()) and _store_in_folder(data, provider, field, what):
        return
    from payonce_tools.connection import aws  # boto3 is slow to import.

    deployed = aws.Stack(stack or DEFAULT_STACK)
    if provider not in deployed.providers:
        raise Failure(
            f"The deployed payonce.toml has no provider {provider[:64]!r}. "
            f"It has: {', '.join(deployed.providers)}. Add it and deploy first."
        )
    name = deployed.store_secret(provider, field, _read_unseen(f"{provider}'s {what}"))
    typer.echo(f"Stored {provider}'s {what} in {name}. It is in use within {aws.CACHE_SECONDS} seconds.")


def _store_in_folder(data: Path, provider: str, field: str, what: str) -> bool:
    """Stores the secret in the data folder.

    Returns False if the folder has been migrated, since its keys then belong on AWS.
    """
    with embedded.hosting(data) as host:
        if host.home.table.successor:
            return False
        host.config.provider(provider)
        host.home.secrets.store(provider, field, _read_unseen(f"{provider}'s {what}"))
    typer.echo(f"Stored {provider}'s {what} in {data}. For a deployment on AWS, add --stack.")
    return True


def _read_unseen(what: str) -> str:
    given: str = typer.prompt(what, hide_input=True) if sys.stdin.isatty() else sys.stdin.read()
    value = given.lstrip("\ufeff").strip()
    if not value:
        raise Failure(f"Nothing was given for {what}, so nothing was stored.")
    with suppress(ValueError, RecursionError):
        if isinstance(key_file := json.loads(value), dict) and "private_key" in key_file:
            value = json.dumps(key_file)  # A Google service account's key file is stored on one line.
    if not (value.isascii() and value.isprintable()):
        raise Failure(f"Nothing was stored: {what} must be one line of plain ASCII.")
    return value
