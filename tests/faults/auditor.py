"""Checks the promises at every write and again at rest. What was paid is read from the provider's ledger."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from decimal import Decimal

from payonce.core.rules.due import due_work
from payonce.core.rules.ids import provider_job_ids
from payonce.jobs.executions import is_our_own
from payonce.jobs.view import saved_files
from payonce.net.transport import HttpReply
from payonce.store import records, slots, spend_records, usage

MARK = re.compile(r"mark\d+")


class BrokenPromise(AssertionError):
    pass


def promise(kept, what, *evidence):
    if not kept:
        raise BrokenPromise(what, *evidence)


class Auditor:
    def __init__(self, world):
        self.world = world
        self.jobs = {}  # This and the next three are keyed by each job's mark.
        self.asked_to_pay = defaultdict(set)  # These are the attempts that a person asked for.
        # This counts the retries asked for under a key, with no attempt named.
        self.keys_to_spend = Counter()
        self.begun_elsewhere = {}  # These are the ids that the caller's old poller was charged for.
        self.expired = []  # These jobs' items are gone, and their keys are free again.
        self.endings = Counter()  # This counts endings by job id and status.
        self.given_slots = []  # These are the marks of the jobs that got a slot, in order.
        self.limit = world.config.account(world.name).max_in_flight
        self._broken_by_a_write = None
        self._marks = {}
        self._charges = defaultdict(list)
        self._charges_seen = 0
        self._slot_taken_away = False
        self._expired_files = set()
        self._taken_over = set()
        self._webhooks_taken = []
        self._saw_unfinished = {}  # This has each invocation whose last look found its job unfinished.
        world.dynamodb.on_write = self._on_write
        self._call, world.outside.call = world.outside.call, self._on_call
        self._post_webhook, world.provider.post_webhook = world.provider.post_webhook, self._on_webhook

    def forget(self, mark):
        """Stops following a job whose item has expired. The files that it saved are still its user's."""
        self.charges_of(mark)
        self.expired.append(job := self.jobs.pop(mark))
        self._expired_files |= {key for key in self._files_of(job) if key.startswith("results/")}
        for by_mark in (self._charges, self.asked_to_pay, self.keys_to_spend, self.begun_elsewhere):
            by_mark.pop(mark, None)

    def charges_of(self, mark):
        """Returns the job's charges, each with the attempt that the job was at when it was made."""
        ledger = self.world.provider.ledger
        for charge in ledger[self._charges_seen :]:
            charged = MARK.search(json.dumps(charge.body))[0]
            if charge.provider_job_id != self.begun_elsewhere.get(charged):
                self._charges[charged].append((charge, self.jobs[charged].attempt.number))
        self._charges_seen = len(ledger)
        return self._charges[mark]

    def owed(self, job):
        return due_work(job, self.world.config.policy(job.provider)).keys() - {"expire"}

    def unrest(self):
        """Returns a job, execution or message that has yet to finish, if there is one."""
        world = self.world
        for job in self.jobs.values():
            owed = self.owed(job) - {"look", "verify", "free_slot"}
            if job.active or owed or (job.status == "gave_up" and not self._result_is_gone(job)):
                return job
        return world.states.running or world.sqs.pending or world.provider.unfinished

    def check_now(self):
        if self._broken_by_a_write:
            raise self._broken_by_a_write
        promise(not self.world.functions.bugs, "a handler met an unexpected error", self.world.functions.bugs)
        for mark, job in self.jobs.items():
            self._check_charges(mark, job)
        lost = self._expired_files.difference(*map(self._files_of, self.expired))
        promise(not lost, "an earlier job's files were deleted", lost)
        holders = slots.read(self.world.services.table, self.world.name).holders
        promise(
            holders == {job.id for job in self.jobs.values() if job.attempt.slot}, "a slot leaked", holders
        )
        if self.limit and not self._slot_taken_away:
            promise(self.world.provider.peak_unfinished <= self.limit, "too many jobs were at the provider")

    def check_at_rest(self):
        self.check_now()
        world = self.world
        for job in self.jobs.values():
            promise(not (job.terminal and job.attempt.slot), "an ended job holds a slot", job)
            if job.terminal and job.attempt.handle and not _abandoned(job):
                self._check_outcome(job)
        events = {event["id"]: event for event in world.eventbridge.events}
        announced = Counter((it["data"]["id"], it["type"].removeprefix("job.")) for it in events.values())
        promise(announced == self.endings, "endings and events differ", self.endings, announced)
        called_back = {callback["id"] for callback in world.internet.callbacks}
        wanting = {
            (job.id, world.clock.timestamp(job.created_at))
            for job in self.jobs.values()
            if job.request.has_callback and not job.erasure
        }
        missed = [
            event
            for event in events.values()
            if (event["data"]["id"], event["data"]["created_at"]) in wanting
            and event["id"] not in called_back
        ]
        promise(not missed, "a callback was never made", missed)
        self._check_usage()
        for mark, job in self.jobs.items():
            kept = provider_job_ids(job) | {it.provider_job_id for it in job.reported_ids}
            for found in {charge.provider_job_id for charge, _ in self.charges_of(mark)} - kept:
                told = any(found.encode() in body for body in self._webhooks_taken)
                promise(not told, "an id was thrown away", found, job)

    def _on_webhook(self, url, headers, body):
        if (status := self._post_webhook(url, headers, body)) == 200:
            self._webhooks_taken.append(body)
        return status

    def _on_call(self, service, operation, *more):
        if operation == "delete_objects":
            try:
                return self._call(service, operation, *more)
            finally:
                self._note(self._check_inputs)
        if service != "provider" or self.world.name != "runway":
            return self._call(service, operation, *more)
        invocation = self.world.outside.invocation
        if not self._saw_unfinished.pop(id(invocation), None) and operation == "cancel":
            self._note(promise, False, "an erasing cancel was sent blind")
        reply = self._call(service, operation, *more)
        was_read = operation == "poll" and isinstance(reply, HttpReply) and reply.status == 200
        if was_read and json.loads(reply.body)["status"] in ("PENDING", "THROTTLED", "RUNNING"):
            self._saw_unfinished[id(invocation)] = invocation
        return reply

    def _files_of(self, job):
        return {key for key in self.world.s3.keys(self.world.settings.results_bucket) if job.id in key}

    def _check_inputs(self):
        for job in self.jobs.values():
            for file in job.request.inputs if job.active else ():
                with self.world.outside.within(None):
                    stored = self.world.services.home.inbox.head(file.key, file.version)
                promise(stored, "a file was deleted under a job that needs it", job)

    def _on_write(self, item):
        self._note(self._check_write, item)

    def _note(self, check, *arguments):
        try:
            check(*arguments)
        # If this were raised now, it would go to the handler that is writing.
        except BrokenPromise as broken:
            self._broken_by_a_write = self._broken_by_a_write or broken

    def _check_write(self, item):
        if item["sk"]["S"] == "slots":
            promise(len(item.get("holders", {}).get("SS", [])) <= self.limit, "too many slots are held")
        if item["sk"]["S"] != "job":
            return
        job = records.decode(item["job"]["S"])
        if job.id not in self._marks:
            self._marks[job.id] = MARK.search(item["job"]["S"])[0]
        mark = self._marks[job.id]
        self.charges_of(mark)  # The charges so far belong to the attempt as it was before this write.
        before, self.jobs[mark] = self.jobs.get(mark), job
        if job.attempt.reservation is None:
            self._taken_over.add((job.id, job.created_at))
        if not job.active and (before is None or before.status != job.status):
            self.endings[job.id, job.status] += 1
        self._check_charges(mark, job)
        if (
            job.watch.execution != (before and before.watch.execution)
            and job.watch.execution in self.world.states.executions
        ):
            promise(not is_our_own(job.watch.execution, job), "an execution's name was used again", job)
        if before:
            self._check_change(mark, before, job)

    def _check_change(self, mark, before, job):
        if job.attempt.slot and not before.attempt.slot:
            self.given_slots.append(mark)
        promise(before.id == job.id, "one request made two jobs", before, job)
        if job.attempt.number != before.attempt.number:
            if job.attempt.number not in self.asked_to_pay[mark]:
                self.keys_to_spend[mark] -= 1
            promise(self.keys_to_spend[mark] >= 0, "a new attempt that nobody asked for", job)
        elif before.terminal:
            outcomes = [(it.status, it.provider_job_id, it.error and it.error.code) for it in (before, job)]
            same_result = job.erasure or (before.result.files, before.result.output) == (
                job.result.files,
                job.result.output,
            )
            promise(outcomes[0] == outcomes[1] and same_result, "a final outcome changed", before, job)
        # A job that needs a person gives its slot up, in time or on their word, whatever the provider does.
        if before.needs_attention and before.attempt.slot and not job.attempt.slot:
            books = self.world.provider.books
            ends = [books.jobs[charge.provider_job_id].ends_at for charge, _ in self.charges_of(mark)]
            self._slot_taken_away |= max(ends, default=0) > self.world.clock.now()

    def _check_charges(self, mark, job):
        charges = self.charges_of(mark)
        attempts = [attempt for _, attempt in charges]
        promise(len(set(attempts)) == len(attempts), "charged twice", mark)
        if charges and mark in self.begun_elsewhere:
            promise(self.begun_elsewhere[mark] in provider_job_ids(job), "charged twice", mark)
        for charge, attempt in charges:
            record = job if attempt == job.attempt.number else job.attempts[attempt - 1]
            known = record.provider_job_id == charge.provider_job_id
            owned_up = record.status in ("submitting", "unconfirmed") or _abandoned(record)
            promise(known or (owned_up and not record.provider_job_id), "a charge was forgotten", charge, job)

    def _check_outcome(self, job):
        world = self.world
        theirs = world.provider.books.jobs[job.provider_job_id]
        if not theirs.erased:
            promise(job.status == theirs.state(world.clock.now()), "the provider says otherwise", job, theirs)
        if job.erasure:
            left = self._files_of(job) - self._expired_files
            promise(not left, "an erased job left files", left)
        elif job.status == "succeeded":
            (file,) = saved_files(world.services, job, with_links=False)
            stored = hashlib.sha256(world.s3.read(file.bucket, file.key).data).hexdigest()
            promise(stored == file.sha256, "the saved file is not the result", job)

    def _check_usage(self):
        world = self.world
        estimate = world.config.account(world.name).estimate_usd
        attempts = [
            attempt
            for job in (*self.jobs.values(), *self.expired)
            # An attempt that was taken over by its id was paid for elsewhere.
            for attempt in (*job.attempts, job.attempt)[(job.id, job.created_at) in self._taken_over :]
            if job.attempt.reservation
        ]
        dollars = sum(Decimal(it.cost_usd or estimate) for it in attempts)
        days = sorted({pk.removeprefix("usage#") for pk, _ in world.dynamodb.items if "usage#" in pk})
        spends = list(usage.read(world.services.shards, days, None))
        counted = sum(it.jobs for it in spends), Decimal(sum(it.micros for it in spends)) / 10**6
        promise(counted == (len(attempts), dollars), "usage does not add up", counted, len(attempts), dollars)
        months = {day[:7] for day in days}
        kept = [it.amounts for it in spend_records.read(world.services.table, list(months), None)]
        recorded = len(kept), Decimal(sum(it.stated + it.estimated for it in kept)) / 10**6
        promise(recorded == counted, "the spend records do not add up", recorded, counted)

    def _result_is_gone(self, job):
        """Says whether the simulator has destroyed the job's result, which only a forced cancel does."""
        return self.world.provider.books.jobs[job.provider_job_id].erased


def _abandoned(record):
    return record.error is not None and record.error.code == "abandoned"
