"""Every command, by name. A command's module is imported only when it runs, or when help lists it."""

import importlib.metadata
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from payonce_tools.cli.errors import ReportingGroup

# Under each heading of the help, a command's name leads to a function or a group in commands/.
_HEADINGS = {
    "Getting started": {
        "demo": "dev:demo",
        "init": "init:init",
        "serve": "serve:serve",
        "mcp": "mcp:mcp",
        "dev": "dev:dev",
        "check": "check:check",
        "doctor": "check:doctor",
    },
    "Jobs": {
        "submit": "submit:submit",
        "batch": "batch:batch",
        "pick": "pick:pick",
        "get": "read_jobs:get",
        "list": "read_jobs:list_jobs",
        "watch": "read_jobs:watch",
        "saver": "saver:saver",
        "download": "read_jobs:download",
        "export": "export:export",
        "cancel": "change_jobs:cancel",
        "withdraw": "withdraw:withdraw",
        "delete": "change_jobs:delete",
        "erase-user": "change_jobs:erase_user",
    },
    "When a job has stopped": {
        "resume": "change_jobs:resume",
        "retry": "change_jobs:retry",
        "resolve": "change_jobs:resolve",
    },
    "Your deployment": {
        "models": "presets:models",
        "providers": "providers:providers",
        "continue": "providers:continue_provider",
        "usage": "usage:usage",
        "migrate": "migrate:migrate",
        "callback-secret": "api_keys:callback_secret",
        "presets": "presets:presets",
        "keys": "api_keys:keys",
        "secrets": "secrets:secrets",
    },
}
_PLACES = {name: place for places in _HEADINGS.values() for name, place in places.items()}


class _Imported(Mapping[str, Any]):
    """Makes a command when Typer asks for it, so that each command starts without the others' imports."""

    def __getitem__(self, name: str) -> Any:
        found = pkgutil.resolve_name(f"payonce_tools.commands.{_PLACES[name]}")
        parent = typer.Typer(rich_markup_mode=None)
        if isinstance(found, typer.Typer):
            parent.add_typer(found, name=name)
        else:
            parent.command(name)(found)
        return typer.main.get_group(parent).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


class _Commands(ReportingGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Imported()
        super().__init__(**settings)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Lists the commands under headings, which Typer's plain help lacks."""
        for heading, names in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(16), self.commands[name].get_short_help_str(limit=120)) for name in names]
                )


app = typer.Typer(
    cls=_Commands,
    rich_markup_mode=None,  # The boxed help cuts long flags short in 80 columns.
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"payonce {importlib.metadata.version('payonce')}")
        raise typer.Exit


@app.callback()
def payonce(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Run paid, slow AI jobs without paying twice, and save their results.

    Commands call the deployment at PAYONCE_URL with PAYONCE_API_KEY. If PAYONCE_URL is not set, they use the
    .payonce data folder in this directory or above it.
    """
