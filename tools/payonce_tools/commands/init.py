"""`payonce init`."""

import json
import os
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from payonce.core import shell
from payonce.homes.embedded import folder as data_folder
from payonce.homes.embedded.secrets import variable
from payonce.providers import usual_keys
from payonce_client import whole_files
from payonce_client.homes import url_is_set
from payonce_tools.commands import starter
from payonce_tools.terminal import output
from payonce_tools.terminal.exits import Failure, misuse
from payonce_tools.terminal.options import Yes, confirm

_CDK_FILES = ("app.py", "cdk.json")
_NEXT_STEPS = """
Edit payonce.toml, then, in that folder and in a virtual environment:

  pip install -r requirements.txt
  npx aws-cdk bootstrap        # once for each account and Region
  npx aws-cdk deploy
  payonce secrets set {provider} --stack PayOnce
  payonce keys create --admin --stack PayOnce"""


_NEXT_STEPS_LOCALLY = """
Then, in that folder. This first job costs {cost}:
  {set_key}      # or: payonce secrets set {provider}
  payonce doctor
  payonce submit {flags} --key fox-1 --download out"""


def init(
    folder: Annotated[Path, typer.Argument(help="Write the files in this folder.")] = Path("."),
    local: Annotated[bool, typer.Option("--local", help="Run on this machine, with no AWS account.")] = False,
    provider: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            autocompletion=starter.providers,
            help=f"Write presets for this provider instead of {starter.DEFAULT_PROVIDER}, or print them if "
            "payonce.toml exists.",
        ),
    ] = None,
    yes: Yes = False,
) -> None:
    """Start a project: a CDK app for AWS, or with --local a data folder.

    It also writes a starter payonce.toml, and overwrites nothing. It asks before making a data folder in a
    CDK project or below another data folder.
    """
    chosen = starter.DEFAULT_PROVIDER if provider is None else provider
    if chosen not in starter.providers():
        known = f"These providers have them: {', '.join(starter.providers())}."
        raise misuse(f"There are no starter presets for {chosen[:64]!r}.", known)
    files = {name: (starter.FOLDER / name).read_bytes() for name in (() if local else _CDK_FILES)}
    files["payonce.toml"] = starter.config_text(chosen).encode()
    if not local:
        files["requirements.txt"] = _requirement().encode()
    has_own_config = os.path.lexists(folder / "payonce.toml")
    try:
        if local:
            _make_data_folder(folder, yes=yes)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            verb = "Wrote" if _write_new(folder / name, content) else "Kept your"
            typer.echo(f"{verb} {folder / name}")
    except OSError as error:
        raise Failure(f"Could not write to {error.filename}: {error.strerror}.") from None
    if provider and has_own_config:
        typer.echo(f"\nTo use {provider}, add these to it, under names that it does not have yet:\n")
        typer.echo(starter.presets_path(provider).read_text(encoding="utf-8"))
    elif local and has_own_config:  # The user's config may lack the starter's provider and presets.
        typer.echo("\nThen, in that folder, `payonce doctor` says which provider keys it needs.")
    else:
        for setting in starter.blank_settings(chosen):
            typer.echo(f"Fill in settings.{setting} in payonce.toml.")
        typer.echo(_steps_locally(chosen) if local else _NEXT_STEPS.format(provider=chosen))
    if local and url_is_set():
        output.note("PAYONCE_URL is set, and commands will use it until you unset it.", "yellow")


def _steps_locally(provider: str) -> str:
    flags, usd = starter.first_job(provider)
    cost = f"about ${usd}" if usd else f"what {provider} charges for it"
    set_key = shell.set_variable(usual_keys.VARIABLES.get(provider) or variable(provider), "...")
    return _NEXT_STEPS_LOCALLY.format(provider=provider, set_key=set_key, flags=flags, cost=cost)


def _make_data_folder(project: Path, *, yes: bool) -> None:
    data = project / data_folder.NAME
    if is_new := not data.exists():
        twice = (
            "An idempotency key that was used there would be paid for again here. Make a new data folder "
            "anyway?"
        )
        if (project / "cdk.json").exists():
            confirm(f"This is a CDK project, which may have a deployment. {twice}", yes=yes)
        elif above := data_folder.find(project.resolve()):
            confirm(f"There is a data folder already, {above}. {twice}", yes=yes)
    data_folder.Folder(data, create=True).close()
    typer.echo(f"{'Made' if is_new else 'Kept your'} {data}, which holds the jobs and their results")


def _write_new(path: Path, content: bytes) -> bool:
    if os.path.lexists(path):
        return False
    whole_files.write(path, content)
    return True


def _requirement() -> str:
    """Returns a requirement for the place that this copy was installed from.

    A bare name could fetch a stranger's package from an index.
    """
    origin = json.loads(metadata.distribution("payonce").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return "# Give the address of payonce's repository or wheel:\n# payonce[cdk] @ git+https://...\n"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"payonce[cdk] @ {url}\n"
