"""The spend of a month or of chosen jobs, summed from each attempt's record, a bounded page at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from payonce.core import spend, tags
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.spend import Amounts
from payonce.jobs import search
from payonce.jobs.services import Services
from payonce.store import listing, spend_records, usage
from payonce.store.spend_records import SpendRecord

PAGE_RECORDS = 10_000
_PAGE_GROUPS = 1000  # This many groups surely fit in one reply.
_MOST_DIMENSIONS = 5
_MOST_QUEUED = 100_000
_DIMENSION = re.compile(f"owner|provider|preset|day|tag:{tags.NAME_PATTERN}")

Group = tuple[str | None, ...]


@dataclass
class Sum:
    jobs: int = 0
    attempts: int = 0
    amounts: Amounts = Amounts()  # noqa: RUF009

    def add(self, jobs: int, attempts: int, amounts: Amounts) -> None:
        self.jobs += jobs
        self.attempts += attempts
        self.amounts = spend.total([self.amounts, amounts])


class Page(NamedTuple):
    groups: dict[Group, Sum]
    unsplit: Sum | None
    total: Sum
    next_cursor: str | None


def dimensions(by: str) -> list[str]:
    names = list(dict.fromkeys(it.strip() for it in by.split(",") if it.strip()))
    if wrong := next((it for it in names if not _DIMENSION.fullmatch(it)), None):
        message = f"`by` takes owner, provider, preset, day and tag:NAME, and not {wrong[:60]!r}."
        raise Rejected("invalid_query", message)
    if len(names) > _MOST_DIMENSIONS:
        raise Rejected("invalid_query", f"`by` takes at most {_MOST_DIMENSIONS} names.")
    return names


def is_narrowed(wanted: search.Filter) -> bool:
    """Says whether the filter asks for anything but whose jobs they are."""
    return replace(wanted, owner=None, with_visitors=False, for_api_key=False) != search.Filter()


def page(
    svc: Services,
    month: str | None,
    by: list[str],
    wanted: search.Filter,
    *,
    cursor: str | None,
    sent_only: bool = False,
) -> Page:
    """Sums one page of the spend records. Without a month, it covers every day that is kept."""
    groups: dict[Group, Sum] = defaultdict(Sum)
    total, last, next_cursor, examined = Sum(), None, None, 0
    days = usage.days_of(month) if month else usage.days_back(svc.clock.today(), usage.KEPT_DAYS + 1)
    days = [day for day in days if wanted.since is None or day >= _day_of(svc, wanted.since)]
    # A job may be retried after `until`, so the later months are read too.
    months = sorted({day[:7] for day in days})
    records = spend_records.read(
        svc.table, months, wanted.owner, with_visitors=wanted.with_visitors, cursor=cursor
    )
    queued = set(listing.oldest(svc.shards, "queued", _MOST_QUEUED)) if sent_only else set()
    chooser = _Chooser(svc, wanted)
    # A page ends between jobs, so that no job is counted on two pages.
    for _, attempts in groupby(records, key=lambda it: it.job):
        if examined >= PAGE_RECORDS or len(groups) >= _PAGE_GROUPS or chooser.has_read_enough:
            next_cursor = last
            break
        seen: set[Group] = set()
        *counted, latest = attempts
        examined += len(counted) + 1
        if latest.job_id not in queued or not _is_current_attempt(svc, latest):
            counted.append(latest)
        for record in filter(chooser.wants, counted):
            group = tuple(_value(record, it) for it in by)
            groups[group].add(group not in seen, 1, record.amounts)
            total.add(not seen, 1, record.amounts)
            seen.add(group)
        last = latest.cursor
    unsplit = None if cursor else _unsplit(svc, days, wanted)
    if unsplit:
        total.add(unsplit.jobs, unsplit.attempts, unsplit.amounts)
    return Page(groups, unsplit, total, next_cursor)


class _Chooser:
    """A list's filters, applied to spend records.

    A chain has no record, so it stands for those of its steps. A job is read only for what its records do not
    say, so the other filters also find a job that has expired.
    """

    def __init__(self, svc: Services, wanted: search.Filter) -> None:
        self._svc, self._wanted = svc, wanted
        self._of_jobs = replace(
            wanted, owner=None, provider=None, tags=(), since=None, before=None, preset=None
        )
        self._matcher = search.JobMatcher(svc, self._of_jobs)
        self._needs_jobs = is_narrowed(self._of_jobs)
        # A record names the preset that was sent, which may be a step or a fallback of the one asked about.
        preset = svc.config.presets.get(wanted.preset or "")
        self._sends_others = preset is None or bool(preset.steps or preset.fallback)
        self._jobs_read = 0

    @property
    def has_read_enough(self) -> bool:
        return self._jobs_read >= search.EXAMINED_JOBS or self._matcher.records >= search.EXAMINED_RECORDS

    def wants(self, record: SpendRecord) -> bool:
        wanted = self._wanted
        if (
            wanted.provider not in (None, record.provider)
            or any(record.tags.get(name) != value for name, value in wanted.tags)
            or not (wanted.since or 0) <= record.job_created_at < (wanted.before or math.inf)
        ):
            return False
        has_preset = wanted.preset in (None, record.preset)
        if not (has_preset or self._sends_others):
            return False
        return (has_preset and not self._needs_jobs) or any(
            (has_preset or job.request.preset == wanted.preset) and self._matcher.matches(job)
            for job in self._job_and_its_chains(record.job_id)
        )

    def _job_and_its_chains(self, job_id: str) -> Iterator[Job]:
        self._jobs_read += 1
        if job := self._svc.jobs.get(job_id):
            yield job
            self._jobs_read += len(job.step_of)
            yield from self._svc.jobs.get_many(job.step_of) if job.step_of else ()


def _day_of(svc: Services, moment: float) -> str:
    """Returns the day of a moment, as an ISO date.

    A moment far from now is brought nearer, since the calendar has no day before year 1 or after 9999.
    """
    reach = 2 * usage.KEPT_DAYS * 86_400 * svc.clock.speed
    now = svc.clock.now()
    return svc.clock.date(min(max(moment, now - reach), now + reach)).date().isoformat()


def _is_current_attempt(svc: Services, latest: SpendRecord) -> bool:
    """Whether the record is of its job's latest attempt. A past month's may have been retried since."""
    if latest.day[:7] == svc.clock.today()[:7]:
        return True
    job = svc.jobs.get(latest.job_id)
    return job is not None and job.attempt.number == latest.attempt


def _value(record: SpendRecord, dimension: str) -> str | None:
    if dimension.startswith("tag:"):
        return record.tags.get(dimension.removeprefix("tag:"))
    value: str | None = getattr(record, dimension)
    return value


def _unsplit(svc: Services, days: list[str], wanted: search.Filter) -> Sum | None:
    """Sums the spend that has no records, since an earlier release reserved it.

    Only its owner and day are known, so any other filter leaves it out.
    """
    if is_narrowed(replace(wanted, since=None, before=None)):
        return None
    days = [day for day in days if wanted.before is None or day <= _day_of(svc, wanted.before - 1)]
    owner, found = wanted.owner, Sum()
    for day in (
        usage.read_deployment(svc.shards, days) if owner is None else usage.read(svc.shards, days, owner)
    ):
        if owner in (None, day.owner) or wanted.with_visitors:
            found.add(day.unsplit_jobs, day.unsplit_jobs, day.unsplit)
    return found if found.attempts else None
