"""Applies `retention.job_days` to the jobs that were stored before it had its present value.

A job's item says when it is next owed something, by the config that it was written under. Earlier releases
also gave it a time at which DynamoDB deletes it unasked. So after an upgrade, or a change to `job_days`,
every job is visited. The oldest go first, since they are the nearest to being deleted.
"""

from contextlib import suppress
from itertools import islice

from payonce.homes.interfaces import ConditionFailed, Is, Item, Key, Put
from payonce.homes.schema import BY_TIME
from payonce.jobs.services import Services
from payonce.store.jobs import job_id_of

_PROGRESS = Key("retention", "progress")
_JOBS_A_PAGE = 100
_PAGES_A_CHORE = 50
# Functions with the earlier code or config can still be writing during a deploy, and never for this long.
_RECHECK_SECONDS = 3600


def is_due(svc: Services) -> bool:
    if svc.memory.applied_job_days == (wanted := _job_days(svc)):
        return False
    progress = _progress(svc)
    if progress.get("done"):
        svc.memory.applied_job_days = wanted
        return False
    return bool(progress.get("not_before", 0) <= svc.clock.now())


def apply(svc: Services) -> None:
    """Goes on from the stored place. Of two chores that do so at once, the slower one stops."""
    progress = _progress(svc)
    if progress.get("done") or svc.clock.now() < progress.get("not_before", 0):
        return
    with suppress(ConditionFailed):
        for _ in range(_PAGES_A_CHORE):
            following = _after_one_page(svc, progress) | {"version": (progress["version"] or 0) + 1}
            svc.table.write(Put(_PROGRESS, following, when=[Is("version", (progress["version"],))]))
            if "last_job" not in (progress := following):
                return


def _after_one_page(svc: Services, progress: Item) -> Item:
    after = None
    if "last_job" in progress:
        after = {"pk": progress["last_job"], "sk": "job", BY_TIME.sort: progress["last_created_at"]}
    found = svc.table.query_index(BY_TIME, "job", page_size=_JOBS_A_PAGE, after=after)
    rows = list(islice(found, _JOBS_A_PAGE))
    changed = svc.jobs.reschedule([job_id_of(row) for row in rows]) or progress.get("changed", False)
    days = {"job_days": _job_days(svc)}
    if len(rows) == _JOBS_A_PAGE:
        return days | {
            "changed": changed,
            "last_job": rows[-1]["pk"],
            "last_created_at": rows[-1][BY_TIME.sort],
        }
    return days | ({"not_before": svc.clock.now() + _RECHECK_SECONDS} if changed else {"done": True})


def _progress(svc: Services) -> Item:
    """Reads how far the pass has come. Progress under another `job_days` counts for nothing."""
    item = svc.table.get(_PROGRESS) or {}
    return item if item.get("job_days") == _job_days(svc) else {"version": item.get("version")}


def _job_days(svc: Services) -> int:
    """Returns the days for which ended jobs are kept, or 0 if they are kept for good."""
    return svc.config.retention.job_days or 0
