"""The options that choose jobs, for `list` and for every command that acts on many."""

import functools
import inspect
from collections.abc import Callable
from pathlib import PurePath
from typing import Annotated, Any

from typer import Option

from payonce_client import Filters
from payonce_tools.connection import sheets
from payonce_tools.connection.connect import connect, opened
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import arguments, completion
from payonce_tools.terminal.exits import misuse
from payonce_wire import Status


def filter_options(
    search: Annotated[
        str | None,
        Option(
            metavar="WORDS",
            help="Match these words in the request, idempotency key, owner or tags, or the start of an id.",
        ),
    ] = None,
    status: Annotated[
        Status | None, Option(metavar="NAME", help="Match this status, such as running or failed.")
    ] = None,
    needs_attention: Annotated[
        bool, Option("--needs-attention", help="Match jobs that need a person.")
    ] = False,
    owner: Annotated[str | None, Option(metavar="NAME", help="Match this owner's jobs.")] = None,
    visitor: Annotated[
        str | None, Option(metavar="ID", help="Match the jobs of this user of your app.")
    ] = None,
    preset: Annotated[
        str | None,
        Option(metavar="NAME", autocompletion=completion.presets, help="Match this preset's jobs."),
    ] = None,
    provider: Annotated[
        str | None,
        Option(metavar="NAME", autocompletion=completion.providers, help="Match this provider's jobs."),
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option("--tag", metavar="NAME=VALUE", help="Match this tag. Repeat it for each."),
    ] = None,
    batch: Annotated[
        str | None, Option(metavar="SHEET", help="Match jobs from the sheet with this file name.")
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="WHEN", help="Match jobs made since this time or UTC day, such as 2026-12-25."),
    ] = None,
    until: Annotated[
        str | None,
        Option(metavar="WHEN", help="Match jobs made up to this time, or to the end of this UTC day."),
    ] = None,
) -> Filters:
    return Filters(
        q=search and search.strip(),
        status=status,
        needs_attention=needs_attention or None,
        owner=owner,
        visitor=visitor,
        preset=preset,
        provider=provider,
        tags=arguments.tags(tag, batch=batch),
        since=since,
        until=until,
    )


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the command's keyword-only `filters` with the filter options, as Typer has no option groups.

    A command that has a `batch` of its own gets that option as it was typed.
    """
    options, own = inspect.signature(filter_options).parameters, inspect.signature(command).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        if name not in options
        for parameter in (options.values() if name == "filters" else [own[name]])
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        chosen = {name: given.pop(name) for name in options}
        arguments.refuse_empty({f"--{name}": value for name, value in chosen.items()})
        if "batch" in own:
            given["batch"] = chosen["batch"]
        elif chosen["batch"]:
            _refuse_namesakes(chosen["batch"])
        command(filters=filter_options(**chosen), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in parameters}
    return run


def _refuse_namesakes(given: str) -> None:
    """Refuses a path whose file name is also another sheet's, since jobs are matched by the name alone.

    Somebody who types a folder means one sheet, and must not cancel or pay for another's jobs.
    """
    if not sheets.has_folder(given):
        return
    with opened:
        others = sheets.named(connect().batches(), given).namesakes
    if others:
        raise misuse(
            f"--batch goes by file name here, so it would also take the jobs of {sheets.listed(others)}. "
            f"To take them all, give only {PurePath(given).name}. For one sheet, use the page's Batches, or "
            "`export` to see what its rows cost."
        )


def connect_for(job_id: str | None, filters: Filters) -> Connection:
    if (job_id is None) != any(filters.values()):
        raise misuse("Give either a job's id, or filters such as --batch, --tag or --status.")
    return connect(engine=True)
