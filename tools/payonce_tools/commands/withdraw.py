"""`payonce withdraw`."""

from pathlib import Path
from typing import Annotated

import typer

import payonce_wire as wire
from payonce.core import tags
from payonce.core.wording import counted
from payonce_tools.connection import sheets, unsent
from payonce_tools.connection.api import CommandClient, unthrottled
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import arguments, cost, output
from payonce_tools.terminal.exits import Failure, misuse
from payonce_tools.terminal.options import Json, Yes, confirm


def withdraw(
    wanted: Annotated[
        str | None,
        typer.Argument(
            metavar="[BATCH|JOB]",
            help="Give a batch's or a job's id. Without one, the jobs that belong to no sheet are withdrawn.",
        ),
    ] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Withdraw the jobs of the sheet with this file name.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take back jobs that have not been sent. This costs nothing, and their rows can be run again."""
    arguments.refuse_empty({"The id": wanted, "--batch": batch})
    if wanted and batch:
        raise misuse("Give either an id or --batch NAME.")
    client = connect()
    plans, batches = _chosen(client, wanted, batch)
    if plans:
        price = cost.sentence(cost.prices(plan.to_pay for plan in plans))
        confirm(f"Withdraw {counted(len(plans), 'unsent job')}? {price}", yes=yes)
    withdrawn = unthrottled(client.withdraw, [str(plan.job_id) for plan in plans], batches=batches)
    if as_json:
        output.print_json({"withdrawn": withdrawn})
        return
    output.say(f"Withdrew {counted(len(withdrawn), 'job')}.")
    if left := len(plans) - len(withdrawn):
        output.note(
            f"Not withdrawn, since they have been sent or another sheet has them: {left:,}.", "yellow"
        )


def _chosen(client: CommandClient, wanted: str | None, name: str | None) -> tuple[list[wire.Plan], list[str]]:
    """Returns the plans of the chosen unsent jobs, and the batches that must release them."""
    if wanted and not wanted.startswith("batch_"):
        (plan,) = client.plans_of([job := client.get(wanted)])
        if plan.state != "unsent":
            raise Failure(f"{job.id} is {job.status}, and has nothing unsent.", code="wrong_status")
        return [plan], list(plan.batches)
    if wanted and wanted not in (it.id for it in client.batches()):
        raise Failure("You have no batch with that id.", code="batch_not_found")
    jobs = list(unsent.candidates(client))
    found = [
        (job, plan) for job, plan in zip(jobs, client.plans_of(jobs), strict=True) if plan.state == "unsent"
    ]
    if name is None:
        plans = [plan for _, plan in found if (wanted in plan.batches if wanted else not plan.batches)]
        return plans, [wanted] if wanted else []
    meant, namesakes = sheets.named(client.batches(), name)
    batch_ids = {batch.id for batch in meant}
    # The tag also finds jobs that the sheet has let go, but it cannot tell namesakes apart.
    tag = "" if namesakes else tags.of_sheet(Path(name).name)
    plans = [plan for job, plan in found if job.tags.get(tags.BATCH) == tag or batch_ids & set(plan.batches)]
    return plans, sorted(batch_ids)
