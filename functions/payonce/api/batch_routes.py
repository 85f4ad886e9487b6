"""The records of sheets, and withdrawing the work that they no longer want."""

from typing import Annotated

from msgspec import Meta, Struct

import payonce_wire as wire
from payonce.api.routing import Call, JobId, Reply, Routes, as_many_as_fit
from payonce.core import limits, strict_json
from payonce.core.batches import BatchRecord
from payonce.core.errors import Rejected
from payonce.core.request import BatchId
from payonce.jobs.sheet_grid import Grid
from payonce.jobs.withdraw import withdraw
from payonce.store import batches

ROUTES = Routes()


class WithdrawRequest(Struct, forbid_unknown_fields=True):
    """`batches` are those that no longer want these jobs."""

    jobs: Annotated[list[JobId], Meta(max_length=100)]
    batches: Annotated[list[BatchId], Meta(max_length=100)] = []


class RowsQuery(Struct):
    """Give `place` once for each row to read. The grid's first row is 0."""

    place: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(max_length=20)] = ()


class ProgressQuery(Struct):
    start: Annotated[int, Meta(ge=0)] = 0
    with_jobs: bool = False


@ROUTES.add("GET /v1/batches", {200: wire.BatchList})
def list_batches(call: Call) -> wire.BatchList:
    """List your batches."""
    return wire.BatchList(tuple(batches.summaries(call.svc.table, call.caller.owner)))


@ROUTES.add("GET /v1/batches/{id}", {200: BatchRecord}, errors=(400, 404))
def get_batch(call: Call) -> BatchRecord:
    """Read the record of one of your batches."""
    if (batch := batches.read(call.svc.home, call.caller.owner, _batch_id(call))) is None:
        raise Rejected("batch_not_found", "There is no such batch.", status=404)
    return batch


@ROUTES.add(
    "POST /v1/batches/{id}", {204: None}, errors=(409,), body=BatchRecord, body_bytes=limits.BULK_BYTES
)
def save_batch(call: Call) -> Reply:
    """Record the rows that a sheet now holds, in place of the record with this `version`. No job changes."""
    batches.write(call.svc.home, call.caller.owner, _batch_id(call), call.body)
    return Reply(b"", 204)


@ROUTES.add("GET /v1/sheets/{id}", {200: wire.SheetPage}, errors=(404,), query=RowsQuery)
def get_sheet(call: Call) -> wire.SheetPage:
    """Read rows of the grid that a sheet's batches make. The id is a batch's `sheet`."""
    grid = Grid(call.svc, call.caller.owner, call.path["id"])
    rows = as_many_as_fit(grid.shown_rows(call.query.place))
    return wire.SheetPage(grid.batches, len(grid.rows), tuple(rows))


@ROUTES.add("GET /v1/sheets/{id}/progress", {200: wire.SheetProgress}, errors=(404,), query=ProgressQuery)
def get_progress(call: Call) -> wire.SheetProgress:
    """Get the states and cost of a sheet's jobs, for the rows from `start` on."""
    grid = Grid(call.svc, call.caller.owner, call.path["id"])
    return grid.progress(call.query.start, with_jobs=call.query.with_jobs)


@ROUTES.add("POST /v1/jobs/withdraw", {200: wire.Withdrawn}, errors=(404,), body=WithdrawRequest)
def withdraw_jobs(call: Call) -> wire.Withdrawn:
    """Take back the unsent work of these jobs, unless another batch wants it. It costs nothing."""
    jobs = [withdraw(call.svc, job, call.body.batches)[0] for job in list(map(call.job, call.body.jobs))]
    return wire.Withdrawn(tuple(job.id for job in jobs if job.withdrawn))


def _batch_id(call: Call) -> str:
    return strict_json.convert(call.path["id"], BatchId)
