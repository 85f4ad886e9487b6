"""`payonce doctor`: what would stop a job, and how to fix it. Nothing here spends."""

import os
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from importlib import metadata
from itertools import chain
from pathlib import Path

from payonce.config.load import load_config
from payonce.config.model import Config
from payonce.core import limits, shell
from payonce.core.errors import ConfigError, Rejected, Stalled
from payonce.core.job import NEEDS_ATTENTION
from payonce.core.wording import first_few
from payonce.homes.embedded.database import Database
from payonce.homes.embedded.folder import DATABASE, Folder
from payonce.homes.embedded.secrets import variable
from payonce.homes.embedded.table import SqliteTable
from payonce.net.guard import is_loopback
from payonce.providers import usual_keys
from payonce_client import PayonceError, Unavailable, homes
from payonce_tools.connection import connect
from payonce_tools.connection.remote import Connection
from payonce_tools.doctor.end_to_end import Trial, lambda_log, until_broken
from payonce_tools.doctor.findings import Finding, ok, problem, warning
from payonce_tools.doctor.models import check_models
from payonce_tools.doctor.prices import check_prices
from payonce_tools.host.host import read_config
from payonce_tools.terminal.exits import OLDER_DEPLOYMENT, Failure
from payonce_tools.terminal.options import DEFAULT_STACK
from payonce_wire import KeyCheck

_CONFIG = Path("payonce.toml")
_EXPORT = (
    "Set PAYONCE_URL and PAYONCE_API_KEY as `payonce serve` or `payonce keys create --stack` prints them."
)
# The first size leaves room on the disk for one video, and the second for a batch of them.
_LEAST_BYTES, _COMFORTABLE_BYTES = 100 * limits.MB, 1024 * limits.MB
_CREDENTIALS = (
    "Use the account, Region and stack that you deployed to. The AWS credentials must be allowed to describe "
    "the stack, and to put and delete items in its table."
)
_RESTORE = "Stop payonce, and restore the folder from a backup. Do not delete it: it knows what was paid for."


def checkup(*, end_to_end: bool, stack_name: str | None) -> Iterator[Finding]:
    """Runs the checks in order. One that fails stops only those that depend on it."""
    if stack_name is None and (data := connect.local_folder()):
        yield from _on_this_machine(data, end_to_end=end_to_end)
        return
    # A deployment's config is inside it, so there need not be one here.
    config = (yield from _check_config(_CONFIG, load_config)) if _CONFIG.exists() else None
    has_url = stack_name is None and homes.url_is_set()
    if not (has_url or stack_name or end_to_end):
        message = "PAYONCE_URL is not set, and there is no data folder here or above."
        yield problem("home", message, f"Run `payonce init --local`. Or, for a deployment: {_EXPORT}")
        return
    try:
        yield from _on_a_deployment(
            config, None if has_url else stack_name or DEFAULT_STACK, end_to_end=end_to_end
        )
    except Failure as error:
        yield problem("aws", error.message, _CREDENTIALS)
    except Unavailable as error:
        at_url = "Check PAYONCE_URL, the network, and that the deployment is up."
        yield problem("api", error.message, at_url if has_url else f"Check the network. {lambda_log('api')}")
    except PayonceError as error:
        if error.code == "no_such_route":
            yield problem("version", *OLDER_DEPLOYMENT)
        else:
            yield problem("api", error.message, _EXPORT)


def _on_a_deployment(config: Config | None, stack_name: str | None, *, end_to_end: bool) -> Iterator[Finding]:
    """Checks the named stack, or else the deployment at PAYONCE_URL."""
    from payonce_tools.doctor import on_aws  # boto3 is slow to import, and a data folder never needs it.

    with on_aws.reach(stack_name, finds_stack=end_to_end) as (client, stack):
        with_keys = yield from _check_deployment(client, config, is_local=False)
        if config:
            yield from _check_same_config(client, config)
        if end_to_end:
            is_on_aws = stack is not None or not is_loopback(client.url)
            origins = config.access.cors_origins if config else ()
            trial = Trial(client, origins=origins, providers=with_keys, is_on_aws=is_on_aws)
            through_the_inbox = on_aws.through_the_inbox(trial, stack) if stack else ()
            yield from until_broken(chain(trial.through_the_api(), through_the_inbox))
            if is_on_aws and not stack:
                fix = "Run this with AWS credentials and --stack NAME."
                yield warning("inbox", "The inbox bucket and the alarms were not checked.", fix)
        if stack:
            yield on_aws.alarms(stack)


def _on_this_machine(data: Path, *, end_to_end: bool) -> Iterator[Finding]:
    config = yield from _check_config(data.parent / _CONFIG, read_config)
    of_folder = list(_check_folder(data))
    yield from of_folder
    yield _check_disk(data)
    if config and all(it.status != "problem" for it in of_folder):
        client = connect.connect(engine=end_to_end)
        yield from _check_deployment(client, config, is_local=True)
        if end_to_end:
            yield from until_broken(Trial(client).through_the_api())
    if end_to_end and data.with_name("cdk.json").exists():
        fix = f"To prove the deployment, run: payonce doctor --end-to-end --stack {DEFAULT_STACK}"
        yield warning("aws", "This checked the data folder, and nothing on AWS.", fix)


def _check_config(path: Path, read: Callable[[Path], Config]) -> Generator[Finding, None, Config | None]:
    """Yields the config's findings, and returns the config if it can be used."""
    if not path.exists():
        yield problem("config", f"There is no {path}.", "Write one with `payonce init --provider NAME`.")
        return None
    try:
        config = read(path)
    except ConfigError as error:
        for mistake in error.problems:
            yield problem("config", mistake.removeprefix(f"{path}: "), f"Correct that in {path}.")
        return None
    if config.providers:
        yield ok("config", f"{path} is valid.")
    else:
        yield problem("config", f"{path} names no provider.", "Add a preset, or a [providers.NAME] table.")
    for name, provider in config.providers.items():
        for setting in (it for it, value in provider.description.settings.items() if not value):
            fix = f"Set settings.{setting} under [providers.{name}]."
            yield problem("config", f"{name} needs your {setting}, and refuses jobs without it.", fix)
    yield from check_prices(config)
    return config


def _check_folder(path: Path) -> Iterator[Finding]:
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        yield problem("folder", f"This user cannot write to {path}.", "Run payonce as the folder's owner.")
        return
    if os.name == "posix" and path.stat().st_mode & 0o077:
        fix = f"Run: chmod 700 {shell.quote(str(path))}"
        yield warning("folder", f"Other users can open {path}, which holds secrets.", fix)
    try:
        with closing(Folder(path)) as folder, closing(Database(folder)) as database:
            verdict = database.read("PRAGMA quick_check(1)")[0][0]
            successor = SqliteTable(database).successor
    except Rejected as error:
        newer = error.code == "newer_data_folder"
        yield problem("folder", error.message, "Install the newer payonce." if newer else _RESTORE)
    except Stalled as error:
        yield problem("folder", str(error), "Then run `payonce doctor` again.")
    else:
        if verdict != "ok":
            yield problem("folder", f"{DATABASE} is damaged: {verdict}", _RESTORE)
        elif successor:
            yield problem("folder", f"Its jobs have moved to {successor}.", "Set PAYONCE_URL to that.")
        else:
            yield ok(
                "folder",
                f"{path} has a sound database, and payonce {metadata.version('payonce')} reads its format.",
            )


def _check_disk(path: Path) -> Finding:
    free = shutil.disk_usage(path).free
    message = f"{free // limits.MB:,} MB is free."
    if free >= _COMFORTABLE_BYTES:
        return ok("disk", message)
    fix = "Free some space, or erase old results with `payonce delete JOB`."
    return (problem if free < _LEAST_BYTES else warning)("disk", message, fix)


def _check_deployment(
    client: Connection, config: Config | None, *, is_local: bool
) -> Generator[Finding, None, list[str]]:
    """Checks through the API, as on either home, and returns the providers whose API keys work."""
    role = client.me().role
    if not is_local:
        yield ok("api", f"{client.url} answers, and takes the API key as {role}.")
    if role != "admin":
        yield warning("keys", "The provider keys were not tried.", "Run this with an admin API key.")
    if role not in ("admin", "server"):
        return []
    providers = client.providers()
    tried = {it.name: _try_key(client, it.name) for it in providers if role == "admin"}
    of_keys = [_key(client, config, name, found, is_local=is_local) for name, found in tried.items()]
    yield from of_keys
    for provider in providers:
        if provider.paused:
            fix = f"Fix that, then run: payonce continue {shell.quote(provider.name)}"
            yield problem(provider.name, f"It is paused: {provider.paused}", fix)
    yield from check_models(client, config, {it.check for it in of_keys if it.status == "problem"})
    yield _saved_files(client) if is_local else _callback_secret(client)
    for status in NEEDS_ATTENTION:
        if client.page(status=status, limit=1).jobs:
            yield warning("jobs", f"Some are {status}.", f"See them with: payonce list --status {status}")
    return [name for name, found in tried.items() if isinstance(found, KeyCheck) and found.key == "works"]


def _saved_files(client: Connection) -> Finding:
    jobs = client.list(status="succeeded")
    gone = [job.id for job in jobs if job.error and job.files and not job.steps]
    if not gone:
        return ok("results", "Every saved file is there.")
    fix = "Put them back from a backup, or fetch them again at no cost with `payonce resume JOB`."
    return warning("results", f"Jobs whose saved files are gone: {len(gone):,} ({first_few(gone)}).", fix)


def _check_same_config(client: Connection, config: Config) -> Iterator[Finding]:
    if client.me().role not in ("admin", "server"):
        return
    deployed = {it.name for it in client.presets().presets} | {it.name for it in client.providers()}
    if missing := sorted({*config.presets, *config.providers} - deployed):
        message = f"payonce.toml has what the deployment lacks: {', '.join(missing)}."
        yield warning("config", message, "Deploy again, or restart `payonce serve`.")


def _try_key(client: Connection, name: str) -> KeyCheck | Unavailable:
    try:
        return client.check_provider(name)
    except Unavailable as error:
        return error


def _key(
    client: Connection, config: Config | None, name: str, found: KeyCheck | Unavailable, *, is_local: bool
) -> Finding:
    fix = f"Run `payonce secrets set {name}`"
    fix += f", or set {variable(name)}, which comes first." if is_local else "."
    if isinstance(found, Unavailable):
        return problem(
            name, f"Its provider key could not be tried. {found.message}", "See the deployment's logs."
        )
    if found.key == "works":
        return ok(name, "Its provider key works.")
    if found.key == "unchecked":
        return ok(name, "Its provider key was not tried, since it has no free call.")
    if found.key == "refused":
        return problem(name, f"Its provider key was refused. {found.reason}", fix)
    if found.key != "missing":
        advice = "Check the network, its base_url and the provider's status page."
        return problem(name, f"Its provider key could not be tried. {found.reason}", advice)
    if is_local and _can_pay(client, name):
        return ok(name, "Its provider key was not tried, since only `payonce serve` has it.")
    provider = config.providers.get(name) if config and is_local else None
    if provider and (usual := usual_keys.variable_for(name, provider.description)):
        fix = f"Run `payonce secrets set {name}`, or set {usual}."
    return problem(name, "It has no provider key.", fix)


def _can_pay(client: Connection, provider: str) -> bool:
    try:
        client.check_can_pay(provider)
    except Rejected:
        return False
    return True


def _callback_secret(client: Connection) -> Finding:
    try:
        client.callback_secret()
    except Unavailable:
        fix = "Restore the secret whose name ends in `callbacks`, in Secrets Manager."
        return problem("secrets", "The secret that signs callbacks cannot be read.", fix)
    return ok("secrets", "The secret that signs callbacks can be read.")
