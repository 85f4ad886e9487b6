"""Every command, by name. A command imports anything slow (boto3, moto) only when it runs."""

import importlib.metadata
from collections import defaultdict
from typing import Annotated, Any

import typer

from payonce_tools.cli.errors import ReportingGroup
from payonce_tools.commands import (
    api_keys,
    batch,
    change_jobs,
    check,
    deployment,
    dev,
    export,
    init,
    mcp,
    models,
    pick,
    providers,
    read_jobs,
    saver,
    serve,
    submit,
    usage,
    withdraw,
)


class _Commands(ReportingGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Lists the commands under headings, which Typer's plain help lacks."""
        sections = defaultdict(list)
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Other"
            sections[heading].append((name.ljust(16), command.get_short_help_str(limit=120)))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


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


keys = typer.Typer(
    no_args_is_help=True, help="Make, list and revoke payonce's own API keys. This needs an admin."
)
keys.command("create")(api_keys.create)
keys.command("list")(api_keys.list_keys)
keys.command("revoke")(api_keys.revoke)

presets = typer.Typer(help="List the presets and their params, or add a preset.")
presets.callback(invoke_without_command=True)(providers.presets)
presets.command("add")(models.add_preset)

secrets = typer.Typer(no_args_is_help=True, help="Store provider keys.")
secrets.command("set")(deployment.secrets_set)

START, JOBS, ATTENTION, ACCOUNT = "Getting started", "Jobs", "When a job has stopped", "Your deployment"

app.command("demo", rich_help_panel=START)(dev.demo)
app.command("init", rich_help_panel=START)(init.init)
app.command("serve", rich_help_panel=START)(serve.serve)
app.command("mcp", rich_help_panel=START)(mcp.mcp)
app.command("dev", rich_help_panel=START)(dev.dev)
app.command("check", rich_help_panel=START)(check.check)
app.command("doctor", rich_help_panel=START)(check.doctor)

app.command("submit", rich_help_panel=JOBS)(submit.submit)
app.command("batch", rich_help_panel=JOBS)(batch.batch)
app.command("pick", rich_help_panel=JOBS)(pick.pick)
app.command("get", rich_help_panel=JOBS)(read_jobs.get)
app.command("list", rich_help_panel=JOBS)(read_jobs.list_jobs)
app.command("watch", rich_help_panel=JOBS)(read_jobs.watch)
app.command("saver", rich_help_panel=JOBS)(saver.saver)
app.command("download", rich_help_panel=JOBS)(read_jobs.download)
app.command("export", rich_help_panel=JOBS)(export.export)
app.command("cancel", rich_help_panel=JOBS)(change_jobs.cancel)
app.command("withdraw", rich_help_panel=JOBS)(withdraw.withdraw)
app.command("delete", rich_help_panel=JOBS)(change_jobs.delete)
app.command("erase-user", rich_help_panel=JOBS)(change_jobs.erase_user)

app.command("resume", rich_help_panel=ATTENTION)(change_jobs.resume)
app.command("retry", rich_help_panel=ATTENTION)(change_jobs.retry)
app.command("resolve", rich_help_panel=ATTENTION)(change_jobs.resolve)

app.command("models", rich_help_panel=ACCOUNT)(models.models)
app.command("providers", rich_help_panel=ACCOUNT)(providers.providers)
app.command("continue", rich_help_panel=ACCOUNT)(providers.continue_provider)
app.command("usage", rich_help_panel=ACCOUNT)(usage.usage)
app.command("migrate", rich_help_panel=ACCOUNT)(deployment.migrate)
app.command("callback-secret", rich_help_panel=ACCOUNT)(api_keys.callback_secret)
app.add_typer(presets, name="presets", rich_help_panel=ACCOUNT)
app.add_typer(keys, name="keys", rich_help_panel=ACCOUNT)
app.add_typer(secrets, name="secrets", rich_help_panel=ACCOUNT)
