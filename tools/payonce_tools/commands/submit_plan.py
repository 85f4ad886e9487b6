"""What `submit` would pay for: asking for the plan, holding it to --max-usd, and printing it."""

from decimal import Decimal
from typing import Any

from msgspec.structs import asdict

import payonce_wire as wire
from payonce.core import strict_json
from payonce.core.plans import Wanted
from payonce.core.request import JobRequest, check_key
from payonce_client import SubmittedJob, job_request
from payonce_client.job_request import id_unsent
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import (
    cost,
    outdated,
    output,
)
from payonce_tools.terminal.exits import Failure

NO_FILE = "missing_upload"
NEEDS_FILE = ("This preset needs a file.", "Give it with --file.")


def fetch(
    client: Connection, key: str | None, request: dict[str, Any], choice: str | None, sizes: dict[str, int]
) -> wire.Plan:
    """Plans the request, and raises what creating its job would raise.

    `sizes` has the size of each file that is not uploaded yet, by its upload's id.
    """
    body = job_request.body(request | {"if_outdated": choice}, id_unsent)
    wanted = Wanted(
        None if key is None else check_key(key), strict_json.convert(body, JobRequest), sizes=sizes
    )
    (plan,) = client.plans([wanted]).plans
    # An outdated job's refusal is that of its redo, unless the key belongs to another request altogether.
    is_only_of_a_redo = plan.outdated and choice != "redo"
    if (refusal := plan.refusal) and (refusal.code == "idempotency_key_reused" or not is_only_of_a_redo):
        lines = NEEDS_FILE if refusal.code == NO_FILE else (refusal.message,)
        raise Failure(*lines, code=refusal.code)
    return plan


def held_to(max_usd: Decimal | None, plan: wire.Plan, choice: str | None) -> dict[str, str | None]:
    """Checks the plan against --max-usd, and returns the field that holds the request to that plan."""
    bill = _bill(plan, choice)
    cost.hold_to(max_usd, cost.prices([bill]))
    return {"pick_step": bill.pick_step if bill else None}


def redo_price(plan: wire.Plan) -> str:
    return cost.sentence(cost.prices([_bill(plan, "redo")]))


def print_dry_run(client: Connection, plan: wire.Plan, choice: str | None, *, as_json: bool) -> None:
    bill = _bill(plan, choice)
    price = bill.price if bill else cost.FREE
    if as_json:
        standing = {"job_id": plan.job_id, "state": plan.state, "outdated": plan.outdated}
        output.print_json({**asdict(price), **standing, "changes": plan.changes, "where": client.where})
        return
    output.say(cost.sentence([price]), "bold")
    for line in cost.after_picks([bill]):
        output.say(line, "yellow")
    if plan.outdated:
        heading = "Its job is outdated, since something else would be sent now."
        outdated.print_changes(heading, [plan], output.say)
        if plan.must_choose and choice is None:
            output.say(f"  To pay again, add --redo. {redo_price(plan)}", "yellow")
    why = (
        f"This idempotency key already has its job, {plan.job_id}."
        if plan.job_id
        else cost.provenance([price])
    )
    output.note(f"{why or ''} Nothing was started.".lstrip(), "dim")


def warn_if_outdated(client: Connection, job: SubmittedJob, key: str, request: dict[str, Any]) -> None:
    if job.outdated and not (plan := fetch(client, key, request, None, {})).kept:
        heading = "That job is outdated, since something else would be sent now."
        outdated.print_changes(heading, [plan], output.note)
        if plan.to_pay_again:
            output.note(f"  To pay again, add --redo. {redo_price(plan)}", "yellow")


def _bill(plan: wire.Plan, choice: str | None) -> wire.Bill | None:
    return plan.to_pay_again if plan.outdated and choice == "redo" else plan.to_pay
