"""`payonce export`."""

from pathlib import Path
from typing import Annotated

import typer

from payonce_client import Filters
from payonce_tools.commands.filters import with_filters
from payonce_tools.export.command import run_export
from payonce_tools.terminal.options import Json


@with_filters
def export(
    directory: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", file_okay=False, help="Write to this new folder, or update an earlier export."
        ),
    ],
    *,
    filters: Filters,
    batch: str | None,
    as_json: Json = False,
) -> None:
    """Save jobs' files in a folder, with a CSV and a page that compares them. The page needs no server."""
    raise typer.Exit(run_export(directory, filters, batch, as_json=as_json))
