"""One run of `payonce dev`, from its banner to its last words. Importing this needs the `local` extra."""

import os
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

from rich.text import Text

from payonce.config.load import read_toml
from payonce.core import shell
from payonce.homes.embedded.secrets import variable
from payonce.net.guard import is_loopback
from payonce.providers import usual_keys
from payonce_tools.commands import starter
from payonce_tools.commands.servers import explaining_port, outputs_file, wait_for
from payonce_tools.connection import connect
from payonce_tools.dev.providers import Providers
from payonce_tools.dev.stack import LocalStack
from payonce_tools.terminal import job_text, logs, output, signals
from payonce_tools.terminal.config_file import ConfigFile, explaining_mistakes

_OWN_CONFIG = Path("payonce.toml")
_STARTER_CONFIG = starter.presets_path(starter.DEFAULT_PROVIDER)
# The JSON is piped, since Windows PowerShell drops the double quotes from an argument.
_EXAMPLE = (
    """echo '{"model":"seedance-2.5","prompt":"A cat"}' |"""
    " payonce submit --provider sume --endpoint video-router/generate --input - --wait"
)


def run(config: Path | None, port: int, speed: float, real: list[str], outputs: Path | None) -> NoReturn:
    path = config or (_OWN_CONFIG if _OWN_CONFIG.exists() else _STARTER_CONFIG)
    # A payonce.toml that is written later takes the starter's place.
    watched = ConfigFile(config or _OWN_CONFIG, read_toml)
    with output.err.status("Starting AWS's emulator…"), explaining_port("127.0.0.1", port):
        stack = _start(path, port, speed, real)
    connect.opened.enter_context(logs.readably())
    stopping = signals.stop_event()
    source = "the starter payonce.toml (this folder has none)" if path == _STARTER_CONFIG else str(path)
    _print_banner(stack, source)

    def reconfigure(document: dict[str, Any]) -> None:
        before = stack.providers
        stack.reconfigure(document)
        _print_changes(stack, before)

    with outputs_file(outputs, stack.outputs):
        wait_for(stopping, lambda: watched.reload_if_edited(reconfigure))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C ends the process at once.
    stack.stop()
    _print_unfinished(stack)
    _exit_now()


def _start(path: Path, port: int, speed: float, real: list[str]) -> LocalStack:
    with explaining_mistakes(path):
        return LocalStack(
            read_toml(path),
            port=port,
            speed=speed,
            environment=os.environ,
            real=real,
            all_builtins=True,
            list_prices=True,
        )


def _exit_now() -> NoReturn:
    """Exits without waiting for the emulator's threads, since one may be in a slow call to a provider."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _print_banner(stack: LocalStack, source: str) -> None:
    speed = "" if stack.clock.speed == 1 else f", at {stack.clock.speed:g} times the speed"
    output.say(f"payonce dev is ready{speed}.", "bold green")
    output.say()
    for label, value in [
        ("Page", f"{stack.api_url}/"),
        ("API", f"{stack.api_url}/v1/openapi.json"),
        ("Admin API key", stack.api_key),
        ("Config", source),
        ("AWS emulator", stack.aws_endpoint),
        ("Inbox bucket", stack.settings.inbox_bucket),
    ]:
        output.say(Text.assemble((f"  {label:14}", "dim"), output.text(value)))

    output.say()
    output.say("Providers", "bold")
    names = stack.providers.config.providers
    width = max(map(len, names)) + 2
    for name in sorted(names, key=lambda name: name in stack.simulators):
        output.say(Text.assemble(f"  {name:{width}}", standing(stack.providers, name)))
    if stack.simulators:
        output.say("  Put [fail], [drop], [slow] or [reject] in a simulated job's prompt to try it.", "dim")
        output.say(
            "  To use a real provider, start with --real NAME and its provider key in <NAME>_API_KEY.", "dim"
        )

    output.say()
    output.say("In another terminal", "bold")
    output.say(shell.set_variable("PAYONCE_URL", stack.api_url))
    output.say(shell.set_variable("PAYONCE_API_KEY", stack.api_key))
    if "sume" in stack.simulators:
        output.say(_EXAMPLE)
    output.say()
    output.say("Jobs and their files live in memory only, and are lost when you stop (Ctrl-C).", "yellow")
    _warn_of_real_money(stack)


def _print_changes(stack: LocalStack, before: Providers) -> None:
    for name in stack.providers.config.providers:
        now = standing(stack.providers, name)
        if name not in before.config.providers or now != standing(before, name):
            output.say(Text.assemble(f"  {name}  ", now))
    if stack.providers.real != before.real:
        _warn_of_real_money(stack)


def _warn_of_real_money(stack: LocalStack) -> None:
    if real := stack.providers.real:
        output.say(f"Warning: this would spend real money from memory, at {', '.join(real)}.", "bold red")
        output.say(stack.services.warnings[real[0]], "red")


def standing(providers: Providers, name: str) -> Text:
    if simulator := providers.simulators.get(name):
        return Text.assemble(("simulated", "green"), f", ledger at {simulator.url}/_ledger")
    url = providers.config.providers[name].description.base_url
    if is_loopback(url):
        key = f", with {variable(name)}" if os.environ.get(variable(name), "").strip() else ""
        return output.text(f"your own server at {url}{key}")
    if not providers.credentials[name].api_key:
        return output.text(
            f"no provider key: set {variable(name)} and add --real {name} for {url}, or drop base_url to "
            "simulate it",
            "yellow",
        )
    usual = usual_keys.VARIABLES.get(name, "")
    source = usual if os.environ.get(usual) and not os.environ.get(variable(name)) else variable(name)
    return output.text(f"REAL, and costs money: {url}, with {source}", "bold red")


def _print_unfinished(stack: LocalStack) -> None:
    jobs = stack.unfinished_jobs()
    output.say()
    if not jobs:
        output.say("Stopped. No job was unfinished.")
        return
    output.say("Stopped, with these jobs unfinished:", "yellow")
    for job in jobs:
        if job.provider_job_id:
            where = f"has it as {job.provider_job_id}"
        else:
            where = "does not have it" if job.status == "queued" else "may have it, under an unknown id"
        provider = f"{job.provider} (simulated)" if job.provider in stack.simulators else job.provider
        endpoint = f", endpoint {job.attempt.endpoint}" if job.attempt.endpoint else ""
        details = output.text(f": {provider} {where}{endpoint}")
        output.say(Text.assemble(f"  {job.id} ", job_text.status(job.status), details))
    if any(job.provider_job_id and job.provider not in stack.simulators for job in jobs):
        output.say("To take one over without paying again:")
        output.say("  payonce submit --provider NAME --provider-job-id ID [--endpoint ENDPOINT]")
