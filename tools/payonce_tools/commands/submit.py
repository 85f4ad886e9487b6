"""`payonce submit`."""

from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict
from typer import Option

import payonce_wire as wire
from payonce.config.model import Uploads
from payonce.core import shell, strict_json
from payonce.core.job import digest
from payonce.core.plans import Wanted
from payonce.core.request import RESULT_PREFIX, IfOutdated, JobRequest, check_key, upload_id_for
from payonce_client import Client, Refused, SubmittedJob, Unavailable, job_request, sources
from payonce_client.job_request import id_unsent
from payonce_tools.commands.follow import follow
from payonce_tools.commands.unreported import Unreported
from payonce_tools.connection.connect import connect, local_folder, opened
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import (
    arguments,
    completion,
    cost,
    job_text,
    outdated,
    output,
    progress,
    spend_text,
)
from payonce_tools.terminal.exits import Exit, Failure, misuse
from payonce_tools.terminal.options import Json, Tags, Timeout, Wait

_REUSED = "idempotency_key_reused"
_NO_FILE = "missing_upload"
_NEEDS_FILE = ("This preset needs a file.", "Give it with --file.")
_JSON = "Give a JSON object, '@FILE', or - for standard input."


def submit(
    preset: Annotated[
        str | None,
        Option(metavar="NAME", autocompletion=completion.presets, help="Run this preset from payonce.toml."),
    ] = None,
    param: Annotated[
        list[str] | None,
        Option(
            "--param",
            "-p",
            metavar="NAME=VALUE",
            help="Give one of the preset's params. A file param takes a path. Repeat it for each.",
        ),
    ] = None,
    file: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="Fill {{file_url}} with this file, or with the result job:ID. With --provider, NAME=PATH "
            "fills {{NAME}}.",
        ),
    ] = None,
    provider: Annotated[
        str | None,
        Option(
            metavar="NAME",
            autocompletion=completion.providers,
            help="Send --input to this provider, instead of running a preset.",
        ),
    ] = None,
    input: Annotated[
        str | None, Option(metavar="JSON", help=f"Send this request to the provider. {_JSON}")
    ] = None,
    endpoint: Annotated[
        str | None, Option(metavar="NAME", help="Call this model or route of the provider.")
    ] = None,
    like: Annotated[
        str | None,
        Option(
            metavar="JOB",
            help="Start from this job's request, which --param, --file and --input then change.",
        ),
    ] = None,
    tag: Tags = None,
    visitor: Annotated[
        str | None, Option(metavar="ID", help="Start the job for this user of your app, against their cap.")
    ] = None,
    tier: Annotated[
        str | None, Option(metavar="NAME", help="Use [caps.tiers.NAME] as the visitor's cap.")
    ] = None,
    key: Annotated[
        str | None,
        Option(
            "--key",
            metavar="KEY",
            help="Use this idempotency key, so that a repeat gives the same job. By default a new one is "
            "made and printed.",
        ),
    ] = None,
    auto_key: Annotated[
        bool, Option("--auto-key", help="Make the idempotency key from the request.")
    ] = False,
    metadata: Annotated[
        str | None, Option(metavar="JSON", help=f"Store this with the job, and never send it. {_JSON}")
    ] = None,
    max_polls: Annotated[int | None, Option(metavar="N", help="Give up after this many polls.")] = None,
    deadline_seconds: Annotated[
        int | None, Option(metavar="N", help="Give up this long after the provider accepts the job.")
    ] = None,
    callback_url: Annotated[
        str | None, Option(metavar="URL", help="Call this URL when the job ends or needs a person.")
    ] = None,
    provider_job_id: Annotated[
        str | None,
        Option(
            metavar="ID",
            help="Take over a job that the provider already has, and send nothing. This needs an admin.",
        ),
    ] = None,
    provider_idempotency_key: Annotated[
        str | None,
        Option(
            metavar="KEY",
            help="Take over a request that you sent to the provider with this idempotency key. This needs "
            "an admin.",
        ),
    ] = None,
    redo: outdated.Redo = False,
    keep: outdated.Keep = False,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Check the request and show its estimate, without uploading or paying. With --json, it "
            "prints `estimate_usd`, `source`, `as_of`, `state`, `outdated`, `changes`, `where` and "
            "any `job_id`.",
        ),
    ] = False,
    max_usd: cost.MaxUsd = None,
    wait: Wait = False,
    timeout: Timeout = None,
    download: Annotated[
        Path | None,
        Option(metavar="DIR", file_okay=False, help="Wait, then save the job's files in DIR/JOB_ID/."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Start a job, or get the job that its idempotency key already has.

    With --json, `created` says which, and `outdated` says whether an edit has changed the request since.
    """
    if (preset and provider) or not (preset or provider or like):
        raise misuse("Give either --preset, or --provider and --input, or --like.")
    if provider and param:
        raise misuse("--param goes with --preset. A provider takes --input.")
    if auto_key and key is not None:
        raise misuse("Give either --key or --auto-key.")
    choice = outdated.choice(redo=redo, keep=keep)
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
    request["params"] = _parameters(client, preset, param) if param else None
    request |= _files(file or [], by_name=preset is None)
    client.point_out_another_home()
    client.again = "the same command again"
    if dry_run or max_usd is not None:
        # The price does not depend on a file's bytes, so nothing is uploaded for a job that may not start.
        sizes: dict[str, int] = {}
        unsent = job_request.body(request, partial(_examine, client, sizes))
        plan = _plan(client, client.key_for(**unsent) if auto_key else key, unsent, choice, sizes)
        request |= _held_to(max_usd, plan, choice)
        if dry_run:
            _show_dry_run(client, plan, choice, as_json=as_json)
            return
    request = job_request.body(request, partial(_upload, client, visitor))
    unreported = None
    if auto_key:
        key = client.key_for(**request)
    elif key is None:
        unreported = _own_key(client, request, only_while_it_runs=bool(warning))
        key = unreported.key
    must_ask = auto_key or (unreported is not None and unreported.is_resumed)
    waits = wait or timeout is not None or download is not None or not client.runs_by_itself
    try:
        if max_usd is None:  # Otherwise it has been planned above.
            client.check_with_catalog(key, request, choice)
        job = _start(client, key, request, choice or ("refuse" if must_ask else None), max_usd, waits=waits)
    except Unavailable as error:
        hint = f"The job may have started. It is safe to run this again with: --key {shell.quote(key)}"
        if auto_key:
            hint = "The job may have started. It is safe to run this again."
        if warning:
            hint = "The job may have started. If the server has stopped, running this again pays again."
        raise Failure(error.message, hint, code=error.code, exit=Exit.NO_ANSWER) from None
    except Refused as error:
        if unreported and not unreported.is_resumed:
            unreported.forget()
        if error.code == _NO_FILE:
            raise Failure(*_NEEDS_FILE, code=error.code) from None
        raise
    _say_how_it_stands(client, job, key, request)
    try:
        follow(client, job, wait=wait, timeout=timeout, as_json=as_json, directory=download)
    except typer.Exit as ended:
        if unreported and ended.exit_code != Exit.INTERRUPTED:
            unreported.forget()
        raise


def _own_key(client: Connection, request: dict[str, Any], *, only_while_it_runs: bool) -> Unreported:
    data = local_folder()
    command = digest(
        "" if data else client.url, client.key_for(**request), request.get("visitor"), request.get("tags")
    )
    unreported = Unreported((data or Path(typer.get_app_dir("payonce"))) / "unreported", command[:32])
    opened.callback(unreported.release)
    if unreported.is_resumed:
        output.note("The same command ended earlier without its outcome, so this goes on with that job.")
    # The key is printed before sending, so that it is on the screen whatever happens next.
    how_long = "while that server runs, " if only_while_it_runs else ""
    output.note(f"To repeat this command {how_long}without paying again, add: --key {unreported.key}")
    return unreported


def _start(
    client: Connection,
    key: str,
    request: dict[str, Any],
    choice: IfOutdated | None,
    max_usd: Decimal | None,
    *,
    waits: bool,
) -> SubmittedJob:
    try:
        return client.submit(key=key, if_outdated=choice, **request)
    except Refused as error:
        if error.code == "outdated":
            plan = _plan(client, key, request, choice, {})
            details = list(outdated.changes([plan]))
            what = f"This request has a job, {plan.job_id}, which would now be sent differently."
            choice = outdated.ask(" ".join([what, *details]), cost.sentence(_costs(plan, "redo")))
            request = request | _held_to(max_usd, plan, choice)
        elif error.code == "not_ended" and waits and error.job_id:
            output.note(f"Waiting for {error.job_id} to end, since it may be at its provider.")
            client.take_on([earlier := client.get(error.job_id)])
            client.wait(earlier, timeout=None, on_update=client.check_can_wait)
            waits = False
        else:
            raise
    return _start(client, key, request, choice, max_usd, waits=waits)


def _say_how_it_stands(client: Connection, job: SubmittedJob, key: str, request: dict[str, Any]) -> None:
    if job.created:
        spend_text.warn_of_near_caps(client)
    else:
        output.note("This idempotency key already has its job, so no other was started.")
    for line in job_text.lost_tags([(job, request.get("tags"))]):
        output.note(line, "yellow")
    if job.outdated and not (plan := _plan(client, key, request, None, {})).kept:
        output.note("That job is outdated, since something else would be sent now.", "yellow")
        for line in outdated.changes([plan]):
            output.note(f"  {line}", "yellow")
        if plan.to_pay_again:
            output.note(f"  To pay again, add --redo. {cost.sentence(_costs(plan, 'redo'))}", "yellow")


def _plan(
    client: Connection, key: str | None, request: dict[str, Any], choice: str | None, sizes: dict[str, int]
) -> wire.Plan:
    """Plans the request, and raises what creating its job would raise."""
    body = job_request.body(request | {"if_outdated": choice}, id_unsent)
    wanted = Wanted(
        None if key is None else check_key(key), strict_json.convert(body, JobRequest), sizes=sizes
    )
    (plan,) = client.plans([wanted]).plans
    if (refusal := plan.refusal) and not (plan.outdated and choice != "redo" and refusal.code != _REUSED):
        lines = _NEEDS_FILE if refusal.code == _NO_FILE else (refusal.message,)
        raise Failure(*lines, code=refusal.code)
    return plan


def _bill(plan: wire.Plan, choice: str | None) -> wire.Bill | None:
    return plan.to_pay_again if plan.outdated and choice == "redo" else plan.to_pay


def _costs(plan: wire.Plan, choice: str | None) -> list[wire.Estimate]:
    return cost.prices([_bill(plan, choice)])


def _held_to(max_usd: Decimal | None, plan: wire.Plan, choice: str | None) -> dict[str, str | None]:
    """Checks the plan against --max-usd, and returns the field that holds the request to that plan."""
    cost.hold_to(max_usd, _costs(plan, choice))
    return {"pick_step": bill.pick_step if (bill := _bill(plan, choice)) else None}


def _source(client: Client, like: str, key: str | None, visitor: str | None) -> tuple[str | None, str]:
    """Returns the preset and provider of a --like job.

    A repeat takes them from its own job, since the source may have expired.
    """
    job = (client.lookup([key], visitor=visitor).get(key) if key else None) or client.get(like)
    return job.preset, job.provider


def _parameters(client: Client, preset: str | None, pairs: list[str]) -> dict[str, Any]:
    declared = next((it.params for it in client.presets().presets if it.name == preset), {})
    values = arguments.parameters(pairs, declared)
    return {name: _file(value) if isinstance(value, Path) else value for name, value in values.items()}


def _files(given: list[str], *, by_name: bool) -> dict[str, Any]:
    """Returns the request's field for --file. A preset takes one file, and a provider takes them by name."""
    if not by_name:
        if len(given) > 1:
            raise misuse("--file is given more than once. Give a preset's other files with --param.")
        return {"file": _file(Path(given[0])) if given else None}
    pairs = [it.partition("=") for it in given]
    if not all(name and path for name, _, path in pairs) or len({it[0] for it in pairs}) < len(pairs):
        raise misuse("With --provider, --file takes NAME=PATH, once for each {{NAME}} in --input.")
    return {"files": {name: _file(Path(path).expanduser()) for name, _, path in pairs} or None}


def _file(path: Path) -> Path | wire.FileReference:
    """Tells `job:ID`, which names another job's result, from the path of a file to upload."""
    return wire.FileReference(path.as_posix()) if str(path).startswith(f"{RESULT_PREFIX}job_") else path


def _show_dry_run(client: Connection, plan: wire.Plan, choice: str | None, *, as_json: bool) -> None:
    (price,) = _costs(plan, choice) or [cost.FREE]
    if as_json:
        standing = {"job_id": plan.job_id, "state": plan.state, "outdated": plan.outdated}
        output.print_json({**asdict(price), **standing, "changes": plan.changes, "where": client.where})
        return
    output.say(cost.sentence([price]), "bold")
    for line in cost.after_picks([_bill(plan, choice)]):
        output.say(line, "yellow")
    if plan.outdated:
        output.say("Its job is outdated, since something else would be sent now.", "yellow")
        for line in outdated.changes([plan]):
            output.say(f"  {line}", "yellow")
        if plan.must_choose and choice is None:
            output.say(f"  To pay again, add --redo. {cost.sentence(_costs(plan, 'redo'))}", "yellow")
    why = (
        f"This idempotency key already has its job, {plan.job_id}."
        if plan.job_id
        else cost.provenance([price])
    )
    output.note(f"{why or ''} Nothing was started.".lstrip(), "dim")


def _examine(client: Client, sizes: dict[str, int], path: sources.Source | str) -> str:
    """Returns the id that uploading the file would give, after checking its type and noting its size."""
    with sources.opened(path) as content:
        Uploads(content_types=client.presets().upload_content_types).check_type(content.content_type)
        sizes[upload_id_for(content.sha256)] = content.size
        return upload_id_for(content.sha256)


def _upload(client: Client, visitor: str | None, path: sources.Source | str) -> str:
    assert isinstance(path, Path)
    with progress.transfer(f"Uploading {path.name}") as on_progress:
        return client.upload(path, visitor=visitor, on_progress=on_progress)
