"""API keys, and the secret that signs callbacks."""

from typing import Annotated

import msgspec
from typer import Argument, Option, Typer

from payonce.core import shell
from payonce.core.owners import ADMIN
from payonce_client import ApiKey
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import output
from payonce_tools.terminal.exits import misuse
from payonce_tools.terminal.options import STACK_HELP, Json

keys = Typer(no_args_is_help=True, help="Make, list and revoke payonce's own API keys. This needs an admin.")


@keys.command("create")
def create(
    owner: Annotated[
        str | None, Option(metavar="NAME", help="Let the API key start and see this owner's jobs.")
    ] = None,
    admin: Annotated[bool, Option("--admin", help="Make an admin API key, which sees every job.")] = False,
    label: Annotated[
        str | None, Option(metavar="TEXT", help="Show this note in the list of API keys.")
    ] = None,
    stack: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Make this CloudFormation stack's first API key with AWS credentials, and print the two "
            f"variables to set. {STACK_HELP}",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make an API key, which is shown only once."""
    if (owner is not None and admin) or (owner is None and not admin and stack is None):
        raise misuse("Give either --owner NAME or --admin.")
    owner = ADMIN if owner is None else owner
    if stack is None:
        client = connect()
        key, api_url = client.create_key(owner, label=label), client.url
    else:
        from payonce_tools.connection import aws  # boto3 is slow to import.

        deployed = aws.Stack(stack)
        key, api_url = aws.create_key(deployed, owner, label), deployed.api_url
    if as_json:
        output.print_json({**msgspec.to_builtins(key), "api_url": api_url})
        return
    whose = "an admin API key" if key.owner == ADMIN else f"an API key for {key.owner}"
    output.note(f"Made {whose}, with the id {key.id}. It is not shown again.")
    if stack is None:
        output.say(key.key)
    else:
        output.say(shell.set_variable("PAYONCE_URL", api_url))
        output.say(shell.set_variable("PAYONCE_API_KEY", str(key.key)))


@keys.command("list")
def list_keys(as_json: Json = False) -> None:
    """List the API keys, without their secrets."""
    found = connect().list_keys()
    if as_json:
        output.print_json({"keys": found})
        return
    rows = [(key.id, key.owner, key.created_at.date(), _state(key), key.label) for key in found]
    output.print_table(("ID", "OWNER", "CREATED", "STATE", "LABEL"), rows)


@keys.command("revoke")
def revoke(
    key_id: Annotated[str, Argument(metavar="ID", help="Give the id that `payonce keys list` shows.")],
    end_tokens: Annotated[
        bool,
        Option(
            "--end-tokens/--keep-tokens",
            help="End the tokens that the API key made, which is the default, or let them expire.",
        ),
    ] = True,
    as_json: Json = False,
) -> None:
    """Revoke an API key at once. Its owner's jobs stay."""
    if key_id.startswith("pok_"):  # This is a whole key, and its secret must not go into a URL.
        key_id = key_id.split("_")[1]
    connect().revoke_key(key_id, end_tokens=end_tokens)
    if as_json:
        output.print_json({"id": key_id, "revoked": True})
    else:
        output.say(f"Revoked {key_id}{', and ended its tokens' if end_tokens else ''}.")


def callback_secret(as_json: Json = False) -> None:
    """Print the Standard Webhooks secret that signs your callbacks."""
    secret = connect().callback_secret()
    if as_json:
        output.print_json({"secret": secret})
    else:
        output.say(secret)


def _state(key: ApiKey) -> str:
    return "revoked, with its tokens" if key.tokens_ended else "revoked" if key.revoked else "active"
