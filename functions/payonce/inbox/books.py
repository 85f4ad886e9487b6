"""The deployment as a sheet in the inbox sees it."""

from collections.abc import Sequence

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import owners, plans
from payonce.core.batches import BatchRecord
from payonce.core.iterables import batched
from payonce.core.plans import Wanted
from payonce.inbox.delivery import Delivery
from payonce.inbox.progress import Progress
from payonce.jobs import models, previews
from payonce.jobs.services import Services
from payonce.store import batches


class InboxBooks:
    """The inbox's access to plans and batches, for the sheet planner.

    Plans are stored as they are made. A later run reads them again, and so carries out the same plan.
    """

    def __init__(self, svc: Services, progress: Progress, delivery: Delivery) -> None:
        self._svc = models.visit(svc, asks=False)
        self._progress = progress
        self._delivery = delivery

    def plans(self, wanted: Sequence[Wanted]) -> wire.PlanList:
        found: list[wire.Plan] = []
        for some in batched(wanted, plans.MOST_PER_CALL):
            if (kept := self._progress.plans_for(some)) is None:
                self._delivery.check_time()
                made = previews.of_wanted(self._svc, [(owners.ADMIN, it) for it in some])
                kept = self._progress.record_plans(some, list(map(_without_values, made)))
            found += kept
        return wire.PlanList(tuple(found), None)

    def read_batch(self, batch_id: str) -> BatchRecord | None:
        return batches.read(self._svc.home, owners.ADMIN, batch_id)


def _without_values(plan: wire.Plan) -> wire.Plan:
    """Drops a user's values, since erasing a job reaches neither a sheet's progress nor its report."""
    return replace(plan, changes=tuple(replace(change, was=None, now=None) for change in plan.changes))
