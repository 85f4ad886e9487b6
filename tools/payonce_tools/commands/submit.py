"""`payonce submit`."""

from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from payonce.core import shell
from payonce.core.request import IfOutdated
from payonce_client import Refused, SubmittedJob, Unavailable, job_request
from payonce_tools.commands import submit_plan, submit_request
from payonce_tools.commands.follow import follow
from payonce_tools.commands.unreported import own_key
from payonce_tools.connection.connect import connect
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import (
    arguments,
    completion,
    cost,
    job_text,
    outdated,
    output,
    spend_text,
)
from payonce_tools.terminal.exits import Exit, Failure, misuse
from payonce_tools.terminal.options import Json, Tags, Timeout, Wait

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
        preset, provider = submit_request.preset_and_provider(client, like, key, visitor)
    warning = client.warning_for(provider=provider, preset=preset)
    request["params"] = submit_request.params(client, preset, param) if param else None
    request |= submit_request.file_fields(file or [], by_name=preset is None)
    client.point_out_another_home()
    client.again = "the same command again"
    if dry_run or max_usd is not None:
        # The price does not depend on a file's bytes, so nothing is uploaded for a job that may not start.
        sizes: dict[str, int] = {}
        unsent = job_request.body(request, partial(submit_request.examine, client, sizes))
        plan = submit_plan.fetch(client, client.key_for(**unsent) if auto_key else key, unsent, choice, sizes)
        request |= submit_plan.held_to(max_usd, plan, choice)
        if dry_run:
            submit_plan.print_dry_run(client, plan, choice, as_json=as_json)
            return
    request = job_request.body(request, partial(submit_request.upload, client, visitor))
    unreported = None
    if auto_key:
        key = client.key_for(**request)
    elif key is None:
        unreported = own_key(client, request, only_while_it_runs=bool(warning))
        key = unreported.key
    must_ask = auto_key or (unreported is not None and unreported.is_resumed)
    waits = wait or timeout is not None or download is not None or not client.runs_by_itself
    try:
        if max_usd is None:  # With --max-usd, the request has been planned above.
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
        if error.code == submit_plan.NO_FILE:
            raise Failure(*submit_plan.NEEDS_FILE, code=error.code) from None
        raise
    _say_how_it_stands(client, job, key, request)
    try:
        follow(client, job, wait=wait, timeout=timeout, as_json=as_json, directory=download)
    except typer.Exit as ended:
        if unreported and ended.exit_code != Exit.INTERRUPTED:
            unreported.forget()
        raise


def _start(
    client: Connection,
    key: str,
    request: dict[str, Any],
    choice: IfOutdated | None,
    max_usd: Decimal | None,
    *,
    waits: bool,
) -> SubmittedJob:
    """Submits, and does so again once an outdated job has its choice, or the job to redo has ended."""
    try:
        return client.submit(key=key, if_outdated=choice, **request)
    except Refused as error:
        if error.code == "outdated":
            plan = submit_plan.fetch(client, key, request, choice, {})
            details = list(outdated.changes([plan]))
            what = f"This request has a job, {plan.job_id}, which would now be sent differently."
            choice = outdated.ask(" ".join([what, *details]), submit_plan.redo_price(plan))
            request = request | submit_plan.held_to(max_usd, plan, choice)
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
    submit_plan.warn_if_outdated(client, job, key, request)
