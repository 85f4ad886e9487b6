"""`payonce mcp`."""

import hashlib
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import payonce_client
from payonce.core import money
from payonce_client import Client
from payonce_client.homes import data_folder
from payonce_tools.agents.budget import AgentBudget
from payonce_tools.agents.shared_folder import SharedFolder
from payonce_tools.agents.tools import Tools
from payonce_tools.connection import connect
from payonce_tools.terminal import completion, cost, signals
from payonce_tools.terminal.exits import misuse, needing_extra


def mcp(
    max_usd: Annotated[
        Decimal,
        Option(
            parser=cost.dollars, metavar="USD", help="Let the agent spend this much in all, across restarts."
        ),
    ] = Decimal(5),
    budget: Annotated[
        str, Option(metavar="NAME", help="Count the spend under this name. A new name starts from zero.")
    ] = "default",
    folder: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Let the tools read and write this folder, and no other.",
        ),
    ] = None,
    preset: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            autocompletion=completion.presets,
            help="Offer only this preset. Repeat it for each.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Use this data folder, or the one inside this directory, even if PAYONCE_URL is set.",
        ),
    ] = None,
) -> None:
    """Serve the presets as MCP tools for an agent, on standard input and output."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", budget):
        raise misuse("--budget takes up to 60 lower-case letters, digits, '_' and '-'.")
    with needing_extra("mcp", "mcp"):
        from payonce_tools.agents import server
    data = data_folder(data) if data else connect.local_folder()
    waiter = payonce_client.AsyncClient(folder=data)
    with waiter.blocking as client:
        if unknown := set(preset or ()) - {it.name for it in client.presets().presets}:
            raise misuse(f"There is no preset {min(unknown)!r}. `payonce presets` lists them.")
        own = data or Path(typer.get_app_dir("payonce"))
        ledger = own / "budgets" / f"{budget}{'' if data else _whose(client)}.json"
        limit = AgentBudget(client, budget, money.to_micros(max_usd), ledger)
        tools = Tools(client, budget, limit, SharedFolder(folder, (own,)) if folder else None, preset or ())
        with _stopping_in_order(client):
            server.serve(server.build(tools, waiter))


def _whose(client: Client) -> str:
    """Returns a suffix for a budget's file, which keeps deployments and owners apart."""
    return "." + hashlib.sha256(f"{client.url} {client.me().owner}".encode()).hexdigest()[:16]


@contextmanager
def _stopping_in_order(client: Client) -> Iterator[None]:
    """Closes the client when the MCP host sends a signal, so that a paid request's response is stored."""
    names = ("SIGINT", "SIGTERM", "SIGHUP")

    def stop(number: int, frame: object) -> None:
        signals.handle(names, signal.SIG_IGN)
        client.close()
        os._exit(128 + number)  # A thread is blocked on standard input, and would hold up any other exit.

    signals.handle(names, stop)
    try:
        yield
    finally:
        signals.handle(names, signal.SIG_IGN)  # The client is about to be closed anyway.
