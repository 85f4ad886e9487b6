"""The plan for one wanted job: how it compares with its key's jobs, and what running it would pay for.

A preview shows it and `create_job` carries it out, so the two cannot disagree. Making one writes nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import owners, sends, takes
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job
from payonce.core.request import IfOutdated, JobRequest, Order, Resolved
from payonce.core.rules import chains, versions
from payonce.jobs import chain_steps, inputs, key_reuse, resolve, sent
from payonce.jobs.services import Services


@dataclass
class Version:
    """One of a key's jobs. Its steps and its order are read when they are first needed."""

    svc: Services
    job: Job

    @cached_property
    def steps(self) -> list[Job | None]:
        return chain_steps.steps_of(self.svc, self.job)

    @cached_property
    def order(self) -> Order | None:
        """Reads the stored order. It is None if there is nothing to compare with, as after an erasure."""
        asked = self.job.request
        return self.svc.blobs.order_of(self.job) if asked.order and asked.has_input else None

    @cached_property
    def sends(self) -> list[sends.Send] | None:
        return sent.of_job(self.svc, self.job, self.order, self.steps) if self.order else None

    @property
    def sent_jobs(self) -> list[Job]:
        """Lists the job, or those of its steps, that are paid for or may be."""
        parts = filter(None, self.steps) if self.job.chain else [self.job]
        return [job for job in parts if job.status not in ("queued", "failed", "canceled")]

    @property
    def has_unsent_work(self) -> bool:
        return versions.may_cost_more(self.job) and versions.has_unsent_work(self.job, self.steps)

    @property
    def is_spent(self) -> bool:
        """Whether it can no longer stand for its key: it was withdrawn, or another take has been picked."""
        return self.job.withdrawn or chains.has_old_pick(self.job, self.steps)

    @property
    def lineage(self) -> dict[str, str]:
        return self.job.chain.lineage if self.job.chain else {}

    @property
    def state(self) -> wire.PlanState:
        if self.job.erasure:
            return "erased"
        if self.job.terminal:
            ended: dict[str, wire.PlanState] = {"succeeded": "done", "failed": "failed"}
            return ended.get(self.job.status, "canceled")
        return "unsent" if self.has_unsent_work else "under_way"


@dataclass
class Plan:
    svc: Services
    key: str
    written: JobRequest | None
    versions: list[Version]  # These are the key's first job, and then its redos.
    wanted: Resolved | None  # This is None if the request cannot be resolved as things now stand.
    refusal: Rejected | None = None  # This says why the request cannot be resolved.

    @property
    def choice(self) -> IfOutdated | None:
        """Gives the request's `if_outdated`, except for an end user's job, since they cannot be asked."""
        return self.written.if_outdated if self.written and not self._is_for_end_user else None

    @property
    def follows_edits(self) -> bool:
        """Whether running the request may replace or withdraw the key's jobs.

        A key that its caller chose only gives its job back, unless the request sets `if_outdated`.
        """
        return self.choice is not None or self._stands_for_the_request

    @cached_property
    def current(self) -> Version | None:
        """Finds the version that matches what would be sent, or else the one last chosen."""
        if not self.versions:
            return None
        first = self.versions[0]
        if len(self.versions) > 1 and self.wanted:
            wanted = sent.of_request(self.svc.config, self.wanted)
            for version in reversed(self.versions):
                if version.sends and not (sends.changes(version.sends, wanted) or version.is_spent):
                    return version
        return next((it for it in self.versions if it.job.id == first.job.chosen_id), first)

    @property
    def state(self) -> wire.PlanState:
        if self.current is None or (self.written and self.follows_edits and self.current.is_spent):
            return "new"
        return self.current.state

    @cached_property
    def changes(self) -> list[wire.Change]:
        """Lists the fields that would be sent differently now. A job with any is outdated."""
        if self.state == "new" or not (self.current and self.current.sends and self._wanted_sends):
            return []
        return sends.changes(self.current.sends, self._wanted_sends)

    @property
    def signature(self) -> str:
        return sends.signature(self._wanted_sends or ())

    @property
    def kept(self) -> bool:
        return bool(self.changes) and self.versions[0].job.versions.kept == self.signature

    @property
    def must_choose(self) -> bool:
        """Whether the job is outdated in a way that only a person can settle."""
        is_open = bool(self.changes) and self.state != "canceled" and not (self.kept or self._is_for_end_user)
        return is_open and self.next_version("refuse") is None

    def next_version(self, choice: IfOutdated | None) -> Resolved | None:
        """Gives the job that this choice would make, or None if the key keeps the job that it has."""
        if self.current is None or self.wanted is None:
            return self.wanted
        wanted = self.wanted
        # The old lineage lets the new chain reuse the steps that the edit has left as they were.
        if wanted.order.steps:
            lineage = self.current.lineage | (wanted.request.lineage or {})
            wanted = replace(wanted, request=replace(wanted.request, lineage=lineage))
        if self.state == "new":
            return wanted
        if not self.changes or self.state == "canceled" or self._is_for_end_user:
            return None
        if choice == "redo":
            return wanted
        if self.state != "unsent" or self.kept or not self._stands_for_the_request:
            return None
        if self._loses_nothing(wanted):
            return wanted
        return self._with_paid_steps_kept(wanted) if choice == "keep" else None

    def jobs_for(self, wanted: Resolved) -> list[Job | None]:
        """Gives the job that a new version would reuse for each of its steps, or None where it would pay."""
        if not wanted.order.steps:
            return [None]
        since = self.svc.clock.now() if self.versions else None
        lineage = wanted.request.lineage or {}
        return chain_steps.lay_out(self.svc, wanted.owner, wanted.order, wanted.files, lineage, redo_at=since)

    def waits_for(self, wanted: Resolved) -> Job | None:
        """Gives a job that may be at a provider, beside which a new version could be a second charge."""
        unended = [job for version in self.versions for job in version.sent_jobs if not job.terminal]
        reused = {job.id for job in self.jobs_for(wanted) if job} if unended else set()
        return next((job for job in unended if job.id not in reused), None)

    def superseded(self, staying: Version | None) -> list[Version]:
        """Lists the other versions that could still be paid for, by themselves or by a batch's retry."""
        others = (version for version in self.versions if version is not staying)
        return [
            it for it in others if it.has_unsent_work or (it.job.batches and versions.may_cost_more(it.job))
        ]

    @property
    def is_recorded(self) -> bool:
        """Whether creating the job, with no choice made, would write nothing."""
        if self.current is None or self.next_version(None):
            return False
        job, first = self.current.job, self.versions[0].job
        joined = versions.join(job, 0, batch=self.written.batch if self.written else None)
        is_chosen = job.id == first.chosen_id
        return not self.follows_edits or (is_chosen and joined == job and not self.superseded(self.current))

    @property
    def _is_for_end_user(self) -> bool:
        return bool(self.versions) and owners.is_end_user(self.versions[0].job.owner)

    @property
    def _stands_for_the_request(self) -> bool:
        return versions.is_our_key(self.key) and not self._is_for_end_user

    @cached_property
    def _wanted_sends(self) -> list[sends.Send] | None:
        """Gives what would be sent now.

        If the request's source or file has gone, the job's stored values are used.
        """
        wanted = self.wanted
        if wanted is None and self.current and self.current.order:
            wanted = resolve.as_now(self.svc, self.current.job, self.current.order)
        return sent.of_request(self.svc.config, wanted) if wanted else None

    def _loses_nothing(self, wanted: Resolved) -> bool:
        assert self.current
        paid = {job.id for job in self.current.sent_jobs}
        return not paid or paid <= {job.id for job in self.jobs_for(wanted) if job}

    def _with_paid_steps_kept(self, wanted: Resolved) -> Resolved | None:
        """Returns a request that keeps the chain's paid steps as they were, and has the rest as they are now.

        It is None if the steps' names have changed, no unsent step was edited, or paid work would be lost.
        """
        assert self.current
        assert self.current.order
        old, new, sent_jobs = self.current.order.steps, wanted.order.steps, self.current.sent_jobs
        paid = takes.group_at(old, self.current.steps.index(sent_jobs[-1])).stop
        edited, unsent = {change.step for change in self.changes}, {it.name for it in new[paid:]}
        if [it.name for it in old] != [it.name for it in new] or edited.isdisjoint(unsent):
            return None
        mixed = replace(wanted, order=replace(wanted.order, steps=(*old[:paid], *new[paid:])))
        return mixed if self._loses_nothing(mixed) else None


def plan_request(
    svc: Services,
    owner: str,
    key: str | None,
    request: JobRequest,
    first: Job | None,
    *,
    ready: Sequence[InputFile] = (),
    sizes: Mapping[str, int] | None = None,
) -> Plan:
    """Resolves a request, and makes the plan that compares it with its key's jobs.

    `first` is the key's first job. Raises Rejected if that job was made for another request.
    """
    request.check_shape()
    try:
        wanted, refusal = resolve.resolve(svc, owner, request, ready=ready, sizes=sizes), None
    except Rejected as error:
        # A repeat must give its job even if its preset, its source or its file has gone since.
        wanted, refusal = None, error
    plan = Plan(svc, key or "", request, _versions(svc, first), wanted, refusal)
    if first and not _is_the_same(plan, request, first):
        raise key_reuse.refusal(svc, first, request)
    return plan


def plan_key(svc: Services, first: Job) -> Plan:
    """Plans for the version of a key that was last chosen."""
    return Plan(svc, first.key, None, _versions(svc, first), None)


def plan_job(svc: Services, job: Job) -> Plan:
    """Plans for this very job, whichever version of its key it is."""
    return Plan(svc, job.key, None, [Version(svc, job)], None)


def content_key(wanted: Resolved) -> str:
    """Makes a key from the preset or input, the values and the files, however the request was written."""
    files = {file.blank: inputs.identity(wanted.owner, file) for file in wanted.files}
    preset, order = wanted.request.preset, wanted.order
    asked = [preset] if preset else [wanted.provider, wanted.endpoint, order.input]
    return versions.CONTENT_KEY_PREFIX + sends.content_hash([*asked, (order.values or {}) | files])


def content_key_of(svc: Services, job: Job, order: Order) -> str:
    """Returns the content key of the request that would give this job's values and files today."""
    request = JobRequest(preset=job.request.preset)
    stored = Resolved(job.owner, request, None, job.provider, job.attempt.endpoint, order, job.request.inputs)
    return content_key(resolve.as_now(svc, job, order) or stored)


def _versions(svc: Services, first: Job | None) -> list[Version]:
    redos = svc.jobs.get_many(first.versions.redos) if first and first.versions.redos else []
    return [Version(svc, job) for job in (first, *redos) if job]


def _is_the_same(plan: Plan, request: JobRequest, first: Job) -> bool:
    """Whether the key's first job was made for this request.

    Files are compared by their bytes, whether they are uploaded or named as a job's result.
    """
    stored = first.request.fingerprint, first.request.content_fingerprint or first.request.fingerprint
    return (
        request.fingerprint() in stored
        # A row keeps its key when `007` becomes `7`, and the plan then says that it is outdated.
        or (request.batch is not None and versions.is_row_key(plan.key))
        or (plan.wanted is not None and plan.key == content_key(plan.wanted))
        or inputs.content_fingerprint(plan.svc, first.owner, request) in stored
    )
