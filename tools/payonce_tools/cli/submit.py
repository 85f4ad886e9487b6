"""`payonce submit`."""

import secrets
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import asdict
from typer import Option

from payonce.core.request import RESULT_PREFIX
from payonce_client import Client, Estimate, Job, Unavailable
from payonce_client.job_request import id_unsent
from payonce_tools.cli import arguments, cost, output, progress, spend_text
from payonce_tools.cli.connect import Connection, connect
from payonce_tools.cli.exits import Exit, Failure, misuse
from payonce_tools.cli.follow import follow
from payonce_tools.cli.options import Json, Tags, Timeout, Wait

_JSON = "A JSON object, @FILE, or - for standard input."


def submit(
    preset: Annotated[str | None, Option(metavar="NAME", help="A preset in payonce.toml.")] = None,
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="A parameter of the preset. Repeat it for each."),
    ] = None,
    file: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="A file or job:ID, for {{file_url}}. With --provider, NAME=PATH fills {{NAME}}.",
        ),
    ] = None,
    provider: Annotated[str | None, Option(metavar="NAME", help="A provider, in place of a preset.")] = None,
    input: Annotated[str | None, Option(metavar="JSON", help=f"The provider's request. {_JSON}")] = None,
    endpoint: Annotated[str | None, Option(metavar="NAME", help="The provider's model or route.")] = None,
    like: Annotated[
        str | None, Option(metavar="JOB", help="Start from this job's request, and change what is given.")
    ] = None,
    tag: Tags = None,
    visitor: Annotated[
        str | None, Option(metavar="ID", help="Start it for this user of yours, against their cap.")
    ] = None,
    tier: Annotated[str | None, Option(metavar="NAME", help="That cap is [caps.tiers.NAME].")] = None,
    key: Annotated[
        str | None,
        Option(
            "--key",
            metavar="KEY",
            help="One key is charged at most once. By default, a new one is made and printed.",
        ),
    ] = None,
    auto_key: Annotated[
        bool, Option("--auto-key", help="Make the key from the request, so that a repeat is the same job.")
    ] = False,
    metadata: Annotated[str | None, Option(metavar="JSON", help=f"Kept with the job. {_JSON}")] = None,
    max_polls: Annotated[
        int | None, Option(metavar="N", help="Polls before the job becomes gave_up.")
    ] = None,
    deadline_seconds: Annotated[
        int | None, Option(metavar="N", help="Time before the job becomes gave_up.")
    ] = None,
    callback_url: Annotated[
        str | None, Option(metavar="URL", help="Called when the job ends or needs attention.")
    ] = None,
    provider_job_id: Annotated[
        str | None, Option(metavar="ID", help="Take over a job that the provider has. Nothing is sent.")
    ] = None,
    provider_idempotency_key: Annotated[
        str | None, Option(metavar="KEY", help="Take over a submit that was sent under this key of yours.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what it would cost, and pay nothing.")] = False,
    max_usd: cost.MaxUsd = None,
    wait: Wait = False,
    timeout: Timeout = None,
    download: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Wait, then save its files in DIR/<job id>/."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Start a job, or get the one that its key already has."""
    if (preset and provider) or not (preset or provider or like):
        raise misuse("Give either --preset, or --provider and --input, or --like.")
    if provider and param:
        raise misuse("--param goes with --preset. A provider takes --input.")
    if auto_key and key is not None:
        raise misuse("Give either --key or --auto-key.")
    request: dict[str, Any] = {
        "like": like,
        "visitor": visitor,
        "tier": tier,
        "tags": arguments.tags(tag),
        "preset": preset,
        "provider": provider,
        "input": arguments.json_object("--input", input),
        "endpoint": endpoint,
        "metadata": arguments.json_object("--metadata", metadata),
        "max_polls": max_polls,
        "deadline_seconds": deadline_seconds,
        "callback_url": callback_url,
        "provider_job_id": provider_job_id,
        "provider_idempotency_key": provider_idempotency_key,
    }
    client = connect(engine=not dry_run)
    if like and not (preset or provider):
        preset, provider = _source(client, like, key, visitor)
    warning = client.warning_for(provider=provider, preset=preset)
    params = _parameters(client, preset, param) if param else None
    files = _files(file or [], by_name=preset is None)
    if dry_run or max_usd is not None:
        # The price does not depend on a file's bytes, so nothing is uploaded for a job that may not start.
        unsent = request | _with_files(params, files, id_unsent)
        key = client.key_for(**unsent) if auto_key else key
        existing = client.lookup([key], visitor=visitor).get(key) if key else None
        (estimate,) = [cost.FREE] if existing else client.estimates([unsent])
        cost.hold_to(max_usd, [estimate])
        if dry_run:
            _show_dry_run(client, unsent, estimate, existing, as_json=as_json)
            return
    request |= _with_files(params, files, partial(_upload, client, visitor))
    client.again = "the same command again"
    if auto_key:
        key = client.key_for(**request)
    elif key is None:
        key = f"cli-{secrets.token_hex(8)}"
        client.again = f"the same command with --key {key}"
        # Before sending, so that it is on the screen whatever happens next.
        how_long = "while that server runs, " if warning else ""
        output.note(f"To repeat this command {how_long}without paying again, add: --key {key}")
    try:
        job = client.submit(key=key, **request)
    except Unavailable as error:
        hint = f"The job may have started. It is safe to run this again with: --key {shlex.quote(key)}"
        if auto_key:
            hint = "The job may have started. It is safe to run this again."
        if warning:
            hint = "The job may have started. If the server has stopped, running this again pays again."
        raise Failure(error.message, hint, code=error.code, exit=Exit.NO_ANSWER) from None
    if not job.created:
        output.note("This key already has its job, so no other was started.")
    else:
        spend_text.warn_of_near_caps(client)
    follow(client, job, wait=wait, timeout=timeout, as_json=as_json, directory=download)


def _source(client: Client, like: str, key: str | None, visitor: str | None) -> tuple[str | None, str]:
    """Its preset and provider. A repeat takes them from its own job, since the source may have expired."""
    job = (client.lookup([key], visitor=visitor).get(key) if key else None) or client.get(like)
    return job.preset, job.provider


def _parameters(client: Client, preset: str | None, pairs: list[str]) -> dict[str, Any]:
    declared = next((it.params for it in client.presets().presets if it.name == preset), {})
    return arguments.parameters(pairs, declared)


def _files(given: list[str], *, by_name: bool) -> dict[str | None, Path]:
    """A preset's one file has no name."""
    if not by_name:
        if len(given) > 1:
            raise misuse("--file is given more than once. Give a preset's other files with --param.")
        return {None: Path(given[0])} if given else {}
    pairs = [it.partition("=") for it in given]
    if not all(name and path for name, _, path in pairs) or len({it[0] for it in pairs}) < len(pairs):
        raise misuse("With --provider, --file takes NAME=PATH, once for each {{NAME}} in --input.")
    return {name: Path(path).expanduser() for name, _, path in pairs}


def _with_files(
    params: dict[str, Any] | None, files: dict[str | None, Path], upload: Callable[[Path], str]
) -> dict[str, Any]:
    """The request's fields that can name a file."""

    def named(path: Path) -> str:
        return path.as_posix() if str(path).startswith(f"{RESULT_PREFIX}job_") else upload(path)

    filled = params and {name: named(it) if isinstance(it, Path) else it for name, it in params.items()}
    ids = {name: named(path) for name, path in files.items()}
    return {"params": filled, "upload_id": ids.pop(None, None), "files": ids or None}


def _show_dry_run(
    client: Connection, request: dict[str, Any], estimate: Estimate, existing: Job | None, *, as_json: bool
) -> None:
    if request["preset"] and not (existing or request["like"]) and client.me().role != "end_user":
        _check_params_and_file(client, request)
    if as_json:
        output.print_json({**asdict(estimate), "job_id": existing and existing.id})
        return
    output.say(cost.sentence([estimate]), "bold")
    why = f"This key already has its job, {existing.id}." if existing else cost.provenance([estimate])
    output.note(f"{why or ''} Nothing was started.".lstrip(), "dim")


def _check_params_and_file(client: Connection, request: dict[str, Any]) -> None:
    """A price is given for a request that is not complete, so that alone does not say that it would run."""
    for refusal in client.refusals(request["preset"], [request["params"] or {}]):
        raise Failure(refusal.message, code=refusal.code)
    takes_file = any(it.takes_file for it in client.presets().presets if it.name == request["preset"])
    if takes_file and not request["upload_id"]:
        raise Failure("This preset needs a file. Give it with --file.", code="missing_upload")
    if request["upload_id"] and not takes_file:
        raise Failure("This preset has no {{file_url}}, so the file would not be sent.", code="unused_upload")


def _upload(client: Client, visitor: str | None, path: Path) -> str:
    with progress.transfer(f"Uploading {path.name}") as on_progress:
        return client.upload(path, visitor=visitor, on_progress=on_progress)
