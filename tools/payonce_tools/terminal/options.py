"""The options that several commands take, and the question that they ask before acting."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from payonce_tools.terminal import output
from payonce_tools.terminal.exits import WANTS_JSON, Failure

DEFAULT_STACK = "PayOnce"
STACK_HELP = "Write STACK/CONSTRUCT if it has several PayOnce constructs."


def _remember_json(context: typer.Context, wanted: bool) -> bool:
    context.meta[WANTS_JSON] = wanted  # An error is then printed as JSON too.
    return wanted


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.", callback=_remember_json)]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="Give the job's id.")]
OneJob = Annotated[
    str | None, typer.Argument(metavar="[JOB]", help="Give the job's id, unless filters choose the jobs.")
]
Tags = Annotated[
    list[str] | None,
    typer.Option(
        "--tag",
        metavar="NAME=VALUE",
        help="Add a tag, by which you can find jobs and split spend. Repeat it for each.",
    ),
]
Data = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Use this data folder, or the one inside this directory, instead of the nearest .payonce.",
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Use this file instead of the payonce.toml beside the data folder or in this directory.",
    ),
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until the job ends or needs a person.")]
Timeout = Annotated[
    int | None,
    typer.Option(min=0, metavar="SECONDS", help="Wait for at most this long. The job goes on afterwards."),
]


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees. With no terminal to ask on, only --yes agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Failure(f"Nothing was done. {question}", "To say yes, add --yes.", code="not_confirmed")
    if not typer.confirm(output.plain(question), err=True):
        raise Failure("Nothing was done.", code="not_confirmed")
