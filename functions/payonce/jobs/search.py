"""Finding jobs. An index gives them newest first, and a page tests a bounded number of them."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, zip_longest
from typing import Any

from msgspec import Struct

from payonce.core import owners, permissions, presets
from payonce.core.job import NEEDS_ATTENTION, STAND_IN, Job, PastAttempt, ReportedId, SecondCharge, job_id
from payonce.core.json_values import leaves
from payonce.core.request import Order
from payonce.jobs import search_text
from payonce.jobs.plan import content_key_of
from payonce.jobs.request_view import file_names, is_users_own, read_order, request_view
from payonce.jobs.services import Services
from payonce.store import listing
from payonce.store.listing import NEEDING_A_PERSON

EXAMINED_JOBS = 500
# A request over 2 KB is stored as a file, so searching it takes a call of its own.
EXAMINED_RECORDS = 100
_READ_AT_ONCE = 100
# No index has a server's jobs together with its visitors', so those that need a person are counted among this
# many jobs of each status.
_MOST_IN_DOUBT = 2000
_WHOLE_ID = re.compile(r"job_[0-9a-f]{32}")


class Filter(Struct, frozen=True, kw_only=True):
    owner: str | None = None
    with_visitors: bool = False
    content_key: str | None = None
    status: str | None = None
    key: str | None = None
    preset: str | None = None
    provider: str | None = None
    tags: tuple[tuple[str, str], ...] = ()
    since: float | None = None
    before: float | None = None
    needs_attention: bool | None = None
    words: tuple[str, ...] = ()  # These come from `search_text.terms`, without case or accents.
    for_api_key: bool = False  # Only an API key may search what a server or the config wrote.
    fold_steps: bool = False  # A step is left out if one of its chains is listed and stands for it.

    @property
    def sole_owner(self) -> str | None:
        """Gives the owner whose index is read, or None if everyone's jobs must be read.

        No index holds a server's jobs together with its visitors', so those are picked from everyone's.
        """
        return None if self.with_visitors and not owners.is_end_user(self.owner or "") else self.owner

    def reaches(self, job: Job) -> bool:
        return self.owner in (None, job.owner) or (
            self.with_visitors and self.owner == owners.answers_for(job.owner)
        )

    def tags_of(self, job: Job) -> dict[str, str]:
        """Gives the job's tags if the caller may see them, since a match would otherwise reveal them."""
        return job.tags if self.for_api_key or is_users_own(job, "tags") else {}

    def admits(self, job: Job) -> bool:
        """Tests the job against every filter but the words and the content key, which need its request.

        An index may lag, so what the index has sorted by is tested again.
        """
        exact = (
            (self.status, job.status),
            (self.key, job.key),
            (self.preset, job.request.preset),
            (self.provider, job.provider),
            (self.needs_attention, job.needs_attention),
            *((value, self.tags_of(job).get(name)) for name, value in self.tags),
        )
        return (
            self.reaches(job)
            and (not job.is_doctors or self.provider == STAND_IN)
            and all(wanted is None or wanted == found for wanted, found in exact)
            and (self.since is None or job.created_at >= self.since)
            and (self.before is None or job.created_at < self.before)
        )


def page(svc: Services, wanted: Filter, *, cursor: str | None, limit: int) -> tuple[list[Job], str | None]:
    if (only := _only_candidate(wanted)) is not None:
        return [it for it in svc.jobs.get_many([only]) if JobMatcher(svc, wanted).matches(it)], None
    narrowed = wanted.words or wanted.tags or wanted.preset or wanted.provider or wanted.content_key
    is_sparse = narrowed or wanted.needs_attention is False or wanted.sole_owner != wanted.owner
    at_once = _READ_AT_ONCE if is_sparse else limit
    rows = listing.newest_first(
        svc.shards,
        owner=wanted.sole_owner,
        statuses=(wanted.status,) if wanted.status else NEEDING_A_PERSON if wanted.needs_attention else (),
        key=wanted.key,
        since=wanted.since,
        up_to=wanted.before,
        cursor=cursor,
        page_size=at_once + 1,
    )
    matcher, found, examined = JobMatcher(svc, wanted), [], 0
    # One row more than is read shows whether the list goes on.
    ahead = list(islice(rows, at_once + 1))
    while ahead:
        jobs = {job.id: job for job in svc.jobs.get_many([row.job_id for row in ahead[:at_once]])}
        for row, following in zip_longest(ahead[:at_once], ahead[1:]):
            if (job := jobs.get(row.job_id)) and matcher.matches(job):
                found.append(job)
            examined += 1
            if len(found) < limit and examined < EXAMINED_JOBS and matcher.records < EXAMINED_RECORDS:
                continue
            if following is None or wanted.sole_owner == wanted.owner or (job and wanted.reaches(job)):
                return found, row.cursor if following else None
            if following.created_at < row.created_at:  # A cursor must not name another owner's job.
                return found, row.cursor_without_id
        ahead = [*ahead[at_once:], *islice(rows, at_once)]
    return found, None


def count_needing_attention(svc: Services, wanted: Filter) -> int:
    """Counts the jobs that need a person, and stops at one more than `listing.MOST_COUNTED`."""
    is_indexed = wanted.sole_owner == wanted.owner
    count = listing.count(svc.shards, wanted.owner, NEEDING_A_PERSON) if is_indexed else None
    if count is not None and not 1 < count <= listing.MOST_COUNTED:
        return count
    statuses = NEEDS_ATTENTION if is_indexed else NEEDING_A_PERSON
    ids = [it for status in statuses for it in listing.oldest(svc.shards, status, _MOST_IN_DOUBT)]
    jobs = {job.id: job for job in svc.jobs.get_many(ids) if wanted.reaches(job)}
    folded = sum(
        any(it in jobs and _stands_for(jobs[it], job) for it in job.step_of) for job in jobs.values()
    )
    return min((count or len(jobs)) - folded, listing.MOST_COUNTED + 1)


def _stands_for(chain: Job, step: Job) -> bool:
    """Whether a list that shows the chain can leave out this step.

    A take can be in doubt while its chain waits for a pick or goes on, and must then be listed by itself.
    """
    return not step.needs_attention or chain.status == step.status


def _only_candidate(wanted: Filter) -> str | None:
    if wanted.key is not None and wanted.sole_owner is not None:
        return job_id(wanted.sole_owner, wanted.key)
    return next((word for word in wanted.words if _WHOLE_ID.fullmatch(word)), None)


class JobMatcher:
    def __init__(self, svc: Services, wanted: Filter) -> None:
        self._svc, self._wanted = svc, wanted
        self._read_chain = cache(svc.jobs.get)
        self.records = 0

    def matches(self, job: Job) -> bool:
        chains = filter(None, map(self._read_chain, job.step_of if self._wanted.fold_steps else ()))
        return self._matches_alone(job) and not any(
            _stands_for(chain, job) and self._matches_alone(chain) for chain in chains
        )

    def _matches_alone(self, job: Job) -> bool:
        if not self._wanted.admits(job) or (self._wanted.content_key and not self._has_the_content(job)):
            return False
        missing = [it for it in self._wanted.words if not _starts_id(job, it)]
        missing = search_text.not_found(missing, _provider_ids(job), are_ids=True) if missing else []
        groups = self._values(job)
        while missing and (values := next(groups, None)) is not None:
            missing = search_text.not_found(missing, values)
        return not missing

    def _has_the_content(self, job: Job) -> bool:
        # A step's values may hold its chain's private text, which a token may not test a guess against.
        order = self._order(job) if self._wanted.for_api_key or not job.made_for else None
        return order is not None and content_key_of(self._svc, job, order) == self._wanted.content_key

    def _order(self, job: Job) -> Order | None:
        self.records += bool(job.request.order and job.request.order.key)
        return read_order(self._svc, job)

    def _values(self, job: Job) -> Iterator[Iterable[presets.Value | None]]:
        """Yields the job's texts in groups. The item's come first, so the request is read only if needed."""
        asked, for_api_key = job.request, self._wanted.for_api_key
        tags = (f"{name}:{value}" for name, value in self._wanted.tags_of(job).items())
        preset = self._svc.config.presets.get(asked.preset or "")
        title = preset.title if preset and (preset.public or for_api_key) else None
        names = (
            *file_names(job, for_api_key=for_api_key).values(),
            asked.download_name if for_api_key else None,
        )
        yield job.key, job.owner, asked.preset, title, job.provider, *tags, *names
        if order := self._order(job):
            seen = request_view(job, order, for_api_key=for_api_key)
            if not for_api_key:
                seen = permissions.visible(seen, "end_user")
            sources = (text for file in seen.files for text in (file.key, file.source))
            yield seen.endpoint, *sources, *leaves([seen.params, seen.input])
        if asked.metadata and (for_api_key or is_users_own(job, "metadata")):
            self.records += bool(asked.metadata.key)
            yield leaves(self._svc.blobs.get(asked.metadata, dict[str, Any]))


def _provider_ids(job: Job) -> list[str | None]:
    others: tuple[PastAttempt | SecondCharge | ReportedId, ...] = (
        *job.attempts,
        *job.second_charges,
        *job.reported_ids,
    )
    return [job.provider_job_id, *(other.provider_job_id for other in others)]


def _starts_id(job: Job, word: str) -> bool:
    if word.startswith("job_"):
        return job.id.startswith(word)
    return len(word) >= search_text.ID_CHARACTERS and job.id.startswith(f"job_{word}")
