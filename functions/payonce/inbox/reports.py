"""What became of a file or a sheet: `reports/<its key>.json` in the results bucket, for its sender."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from payonce.core import owners
from payonce.core.clock import utc_text
from payonce.core.errors import Rejected
from payonce.core.job import digest, job_id
from payonce.homes.interfaces import Key, Put
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.jobs.services import Services
from payonce.sheets.model import Problem, SheetError
from payonce.sheets.plan import PlannedRow, SheetPlan
from payonce.store.blobs import report_key

# A report is remembered for longer than SQS can keep a message.
_REMEMBERED_SECONDS = 30 * 86_400
_UNFINISHED = ("taking", "waiting_for_files")
Report = dict[str, Any]

AGAIN = "upload the sheet again: only the rows without a job are paid for."
_OUTDATED = (
    "The rows under `outdated` would now send a different request, and were not run again."
    " To redo or keep them, run the sheet with `payonce batch`, or raise the preset's revision."
)
_DROPPED = (
    "The jobs under `dropped` are of rows that the sheet no longer has, and are still to be paid for. "
    "`payonce withdraw JOB` takes one back."
)
_NEEDS_PICK = (
    "The chains under `needs_pick` wait for a pick once their takes are made, and then go on by themselves. "
    "`payonce get JOB` lists a chain's takes, and `payonce pick TAKE` picks one."
)


def write(
    svc: Services, key: str, version: str, outcome: dict[str, Any], *, superseded: bool = False
) -> None:
    """Writes the report on one version of an inbox file.

    A report on a superseded version goes beside the newer version's, and not over it.
    """
    now = svc.clock.now()
    report = {"file": key, "version": version, "at": svc.clock.timestamp(now), **outcome}
    name = f"{key}.{version}" if superseded else key
    svc.blobs.put_json(report_key(name), msgspec.json.format(msgspec.json.encode(report)))
    if not superseded:
        is_final = outcome.get("status") not in _UNFINISHED
        last = {"file_version": version, "reported_at": now, "is_final": is_final}
        svc.table.write(Put(_last_key(key), last | {TTL_ATTRIBUTE: int(time.time()) + _REMEMBERED_SECONDS}))


def is_final(svc: Services, key: str, version: str | None) -> bool:
    """Asks the table whether this version has its last report.

    An erasure deletes the report itself, and a late event must not bring it back.
    """
    last = svc.table.get(_last_key(key))
    return last is not None and last["is_final"] and last["file_version"] == version


def another_since(svc: Services, key: str, version: str, moment: float) -> bool:
    last = svc.table.get(_last_key(key))
    return last is not None and last["file_version"] != version and last["reported_at"] >= moment


def _last_key(key: str) -> Key:
    return Key(f"report#{digest(key)[:32]}", "last")


def refused(code: str, problems: Sequence[Problem]) -> Report:
    return _unpaid("refused", code, problems, f"Nothing was paid for. Fix this, and {AGAIN}")


def waiting(problems: Sequence[Problem], next_look_at: str) -> Report:
    advice = f"Nothing is paid for until every file is there. They are next checked for at {next_look_at}."
    return _unpaid("waiting_for_files", "missing_files", problems, advice)


def accepted(plan: SheetPlan, taken: int, job_ids: Mapping[int, str], notes: Sequence[str]) -> Report:
    """Builds the report on an accepted sheet, whose first `taken` rows have their jobs.

    `job_ids` has the ids that the plan could not know, by the row's place.
    """
    is_new = [plan.action(row) == "new" for row in plan.rows]
    outdated, left = plan.having("undecided") + _failed_and_outdated(plan), sum(is_new[taken:])

    def job_of(place: int, row: PlannedRow) -> str | None:
        first = job_id(owners.ADMIN, row.key) if place < taken else None
        return job_ids.get(place) or row.plan.job_id or first

    dropped = [row.plan.job_id for row in (*plan.staying, *plan.to_withdraw)]
    to_pick = [job_of(place, row) for place, row in enumerate(plan.rows[:taken]) if row.plan.needs_pick]
    return {
        "accepted": True,
        "status": "taking" if taken < len(plan.rows) else "taken",
        "counts": {
            "rows": len(plan.rows),
            "new": sum(is_new[:taken]),
            "existing": is_new.count(False),
            "left": left,
        },
        "notes": [
            *notes,
            *[_OUTDATED] * bool(outdated),
            *[_DROPPED] * bool(dropped),
            *[_NEEDS_PICK] * bool(to_pick),
        ],
        "batch": plan.batch_id,
        "outdated": [_outdated(row) for row in sorted(outdated, key=lambda it: it.row.number)],
        "dropped": dropped,
        **({"needs_pick": to_pick} if to_pick else {}),
        "rows": [
            {"row": row.row.number, "key": row.row.key, "job_id": job_of(place, row), "new": is_new[place]}
            for place, row in enumerate(plan.rows)
        ],
    }


def _failed_and_outdated(plan: SheetPlan) -> list[PlannedRow]:
    return [row for row in plan.outdated if row.plan.state == "failed"]


def _outdated(row: PlannedRow) -> Report:
    fields = [f"{it.step}: {it.field}" if it.step else it.field for it in row.plan.changes]
    return {"row": row.row.number, "key": row.row.key, "job_id": row.plan.job_id, "changed": fields}


def stopped(error: Rejected, row: int | None) -> Report:
    """Gives the fields to add to the report of what was accepted before the error."""
    problem: Report = {"code": error.code, "message": error.message, "row": row}
    advice = f"To go on, {AGAIN}"
    if error.reset_at is not None:
        problem["reset_at"] = utc_text(error.reset_at)
        advice = f"After {problem['reset_at']}, or once the cap is raised, {AGAIN}"
    return {"accepted": False, "status": "stopped", "error": problem, "next": advice}


def _unpaid(status: str, code: str, problems: Sequence[Problem], advice: str) -> Report:
    return {
        "accepted": False,
        "status": status,
        "error": {"code": code, "message": str(SheetError(*problems))},
        "next": advice,
        "problems": [{"row": it.row, "column": it.column, "message": it.message} for it in problems],
    }
