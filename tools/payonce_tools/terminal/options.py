"""What several commands take, or ask."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from payonce_tools.terminal import output
from payonce_tools.terminal.exits import WANTS_JSON, Failure

DEFAULT_STACK = "PayOnce"
STACK_HELP = "The CloudFormation stack. Write STACK/CONSTRUCT if it holds more than one PayOnce."


def _remember_json(context: typer.Context, wanted: bool) -> bool:
    context.meta[WANTS_JSON] = wanted  # An error is then printed as JSON too.
    return wanted


Json = Annotated[bool, typer.Option("--json", help="Print JSON.", callback=_remember_json)]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
OneJob = Annotated[
    str | None, typer.Argument(metavar="[JOB]", help="The job's id, unless filters choose the jobs.")
]
Tags = Annotated[
    list[str] | None,
    typer.Option(
        "--tag", metavar="NAME=VALUE", help="A tag to find jobs and split spend by. Repeat it for each."
    ),
]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="By default the .payonce here or above.")]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="By default the payonce.toml beside the data.")
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until the job ends or needs attention.")]
Timeout = Annotated[
    int | None, typer.Option(min=0, metavar="SECONDS", help="Stop waiting after this long. The job goes on.")
]


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees. With no terminal to ask on, only --yes agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Failure(f"Nothing was done. {question}", "To say yes, add --yes.", code="not_confirmed")
    if not typer.confirm(output.plain(question), err=True):
        raise Failure("Nothing was done.", code="not_confirmed")
