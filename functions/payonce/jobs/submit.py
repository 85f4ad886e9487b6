"""The only code that spends money: `_Submit._send` is the one place where a paid request leaves.

What guards it, in order:

1. A key has one job (`create.py`), and only a person starts another attempt (`actions.py`), or a
   policy that they configured: a fallback while it is surely unpaid, or a bounded number of resubmits.
2. Only the execution that the job names goes on, and only in a process that may pay for it.
3. All that can fail is done first, while the job is still surely unsent. A paused provider is sent nothing
   new but its one trial (`pausing.py`).
4. The claim and the exact request are stored before anything is sent, by a write that one caller wins.
5. A request that may have arrived goes again only under a key that the provider honours, and only
   while it does. Otherwise we look for it at the provider, or say that we do not know.
6. The provider's id is stored whoever brings it and however late. A reply that is the result itself is
   stored before it is read, and is looked for before anything else is concluded.

The changes to the job are in `core/rules/submitting.py` and `core/rules/unattended.py`.
"""

import math
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from payonce.core import limits, pauses, tags
from payonce.core.errors import Rejected, Stalled, TransientError
from payonce.core.job import Job, JobError, Sent
from payonce.core.outcomes import Accepted, Credentials, Handle, Prepared, Refused, Unknown, Unreadable
from payonce.core.pacing.waits import backoff
from payonce.core.rules import submitting, unattended, watching
from payonce.homes.telemetry import logger
from payonce.jobs import (
    caps,
    fallback,
    input_delivery,
    lost_ids,
    models,
    pausing,
    purchases,
    stored_replies,
    time_limit,
    watch,
    webhooks,
)
from payonce.jobs.pace import Pace, plan_polls, recall_pace
from payonce.jobs.services import Services
from payonce.net.transport import HttpReply
from payonce.store import troubles
from payonce.store.provider_ids import ProviderJobTaken

T = TypeVar("T")

_FALLS_BACK_AT_ONCE = ("funds", "quota")
_PROBE_SECONDS = 600


class Unrecorded(Exception):
    """We have the provider's id, and the table would not take it."""

    def __init__(self, attempt: int, handle: Handle) -> None:
        self.attempt = attempt
        self.handle = handle


def submit(svc: Services, job: Job, execution: str, rounds: int) -> Job:
    """Makes one round at getting the job to its provider. It is safe to run twice, and twice at once."""
    if not job.watched_by(execution) or job.status == "running":
        return job
    if (job.attempt.claim and job.attempt.claim.until is None) or not svc.home.may_call(job.provider):
        raise Stalled("another_process", "Another process is sending this job, or has its provider key.")
    if job.leased(svc.clock.now()):
        return job
    return _Submit(svc, job, execution, rounds).advance(job)


class _Submit:
    def __init__(self, svc: Services, job: Job, execution: str, rounds: int) -> None:
        self.svc = svc
        self.execution = execution
        self.rounds = rounds
        self.token = ""  # This is the token of the submit's claim, once it has one.
        self.is_untroubled = False  # This is true if the provider had no trouble just before the send.
        self.order = svc.blobs.order_of(job).under(job.attempt.fallback)
        self.model_scope = pauses.model_scope(job.attempt.endpoint, self.order.model)

    def advance(self, job: Job) -> Job:
        if job.attempt.sent is None:
            return self._send_first(job)
        found = lost_ids.find_answer(self.svc, job)
        if isinstance(found, Job) and found is not job:
            return found
        if isinstance(found, Refused) and job.attempt.claim:
            # The claim's holder is gone, so the refusal that it stored is recorded under its token.
            self.token = job.attempt.claim.token
            return self._record_refused(job, found, None)
        prepared = self.svc.blobs.get(job.attempt.sent.request, Prepared)
        may_resend = prepared.keyed and not (job.attempt.sent.refused or job.attempt.cancel_requested)
        if may_resend and self.svc.clock.now() < self._last_resend_at(job, job.attempt.sent, prepared):
            return self._resend(job, job.attempt.sent, prepared)
        return self._settle(job, job.attempt.sent)

    def _send_first(self, job: Job) -> Job:
        svc = self.svc
        self._check_may_send(job)
        job = watch.discount_absence(svc, job)
        if elsewhere := self._stand_aside(job):
            return elsewhere
        order, hook = self.order, webhooks.token_for(job)
        # A caller's own key was first sent by their old poller, so the body must stay exactly theirs.
        own_key = submitting.callers_key(job, order)
        try:
            stored, hurried = self._credentials(job), time_limit.for_preparing(svc, job.provider)
            credentials = hurried.provider(job.provider).authorize(stored)
            if isinstance(credentials, Refused):
                return self._record_refused(job, credentials, stored)
            if not own_key:
                blanks = dict.fromkeys((file.blank for file in job.request.inputs), models.PLACEHOLDER)
                models.check(models.visit(hurried), job.provider, job.attempt.endpoint, order.filled(blanks))
            delivered = input_delivery.deliver(hurried, job, credentials)
            if isinstance(delivered, Refused):
                return self._record_refused(job, delivered, credentials)
            prepared = svc.provider(job.provider).prepare(
                job.attempt.endpoint,
                order.filled(delivered.values),
                key=own_key or submitting.provider_key(svc.home.deployment, job),
                webhook_url=None if own_key else webhooks.url_for(svc, job, hook),
                attachments=delivered.attachments,
            )
            if own_key and not prepared.keyed:
                raise Rejected("provider_changed", "The provider no longer takes an idempotency key.")
            files = input_delivery.read_attachments(svc, prepared.attachments)
        except Rejected as error:
            if error.code == "no_provider_key":
                return self._record_refused(job, Refused("auth", error.code, error.message), None)
            problem = JobError(error.code, error.message)
            return svc.jobs.change(job, submitting.fail_unsent, execution=self.execution, error=problem)
        pace = recall_pace(svc, job, order)
        # An answer will be stored in S3, so the request goes there too, and erasure then knows to look.
        request = svc.blobs.put(job.id, "request", prepared, as_record=self._answers_at_once(job))
        with svc.home.hold_claim() as (self.token, lease):
            job = svc.jobs.change(
                job,
                submitting.claim_submit,
                execution=self.execution,
                token=self.token,
                lease=time_limit.lease(svc, lease),
                request=request,
                hook=hook if prepared.webhook_url else None,
            )
            return self._send(job, prepared, files, credentials, pace)

    def _stand_aside(self, job: Job) -> Job | None:
        """Moves the job to its fallback, or into the line of its provider if that is paused."""
        svc = self.svc
        why = job.error if unattended.has_waited_enough(job, svc.clock.now()) else None
        if why and (moved := self._fall_back(job, why, unattended.has_waited_enough)):
            return moved
        seen = troubles.read(svc.table, job.provider)
        self.is_untroubled = not seen
        if not (held_by := pausing.holding(svc, job, seen, self.model_scope)):
            return None
        spent = next((pause for pause in held_by.values() if pause.cause in _FALLS_BACK_AT_ONCE), None)
        if spent and (moved := self._fall_back_at_once(job, fallback.because_paused(job.provider, spent))):
            return moved
        line = self.model_scope if self.model_scope in held_by else None
        return svc.jobs.change(job, submitting.hold, execution=self.execution, line=line)

    def _fall_back(self, job: Job, why: JobError, is_unpaid: Callable[[Job, float], bool]) -> Job | None:
        moved = fallback.fall_back(self.svc, job, why, is_unpaid)
        if moved and job.attempt.slot:
            self.svc.nudge("provider", job.provider)
        return moved

    def _fall_back_at_once(self, job: Job, why: JobError) -> Job | None:
        if unattended.may_fall_back(job):
            # If this fails, the job waits in the line and falls back from there.
            with suppress(TransientError, Stalled):
                return self._fall_back(
                    job, why, lambda job, now: submitting.is_sending(job, self.execution, self.token)
                )
        return None

    def _resend(self, job: Job, sent: Sent, prepared: Prepared) -> Job:
        svc = self.svc
        self._check_may_send(job)
        stored = svc.credentials(job.provider)
        credentials = time_limit.for_preparing(svc, job.provider).provider(job.provider).authorize(stored)
        try:
            files = input_delivery.read_attachments(svc, prepared.attachments)
        except Rejected:
            return self._settle(job, sent)
        with svc.home.hold_claim() as (self.token, lease):
            job = svc.jobs.change(
                job,
                submitting.claim_resend,
                execution=self.execution,
                token=self.token,
                lease=time_limit.lease(svc, lease),
                sent=sent,
            )
            if isinstance(credentials, Refused):
                return self._record_refused(job, credentials, stored)
            return self._send(job, prepared, files, credentials, None)

    def _send(
        self,
        job: Job,
        prepared: Prepared,
        files: Mapping[str, bytes],
        credentials: Credentials,
        pace: Pace | None,
    ) -> Job:
        if not submitting.holds(job, self.token):
            return job
        svc = self.svc
        assert job.attempt.sent
        # A process that has slept since its claim must not wake and resend an idempotency key that the
        # provider has forgotten by then.
        last_moment = svc.clock.date(self._last_resend_at(job, job.attempt.sent, prepared)).timestamp()
        provider = time_limit.for_paid_request(svc, job.provider).provider(job.provider)
        not_after = last_moment if job.attempt.sent.doubt else None

        def store(reply: HttpReply) -> bool:
            return _whatever_it_takes(lambda: stored_replies.write(svc, stored_replies.key_of(job), reply))

        outcome = provider.send(prepared, job.attempt.endpoint, credentials, files, not_after, store)
        if isinstance(outcome, Accepted):
            try:
                accepted = self._record_accepted(job, outcome, prepared, pace)
            except ProviderJobTaken:
                outcome = Unknown(f"The provider answered with the id of another job, {outcome.handle.id}.")
            else:
                # Every job reads the provider's one item of troubles, so under load only a job that saw a
                # trouble reads it again.
                if not (job.sharded and self.is_untroubled):
                    pausing.note_accepted(svc, job, job.attempt.sent.at, self.model_scope)
                return _probe(svc, accepted, outcome.hint)
        if isinstance(outcome, Unknown):
            reason, wait = outcome.message, backoff(self.rounds, outcome.hint, random.random())
            logger.warning("The submit's outcome is unknown", reason=reason)
            if not job.attempt.sent.doubt:
                pausing.note_doubt(svc, job, reason)
            return _whatever_it_takes(
                lambda: svc.jobs.change(
                    job, submitting.record_unknown, token=self.token, reason=reason, wait=wait
                )
            )
        return self._record_refused(job, outcome, credentials)

    def _record_accepted(self, job: Job, accepted: Accepted, prepared: Prepared, pace: Pace | None) -> Job:
        if self._answers_at_once(job):
            return _whatever_it_takes(lambda: lost_ids.record_answer(self.svc, job, accepted, prepared))
        logger.info("The provider accepted the job", provider_job_id=accepted.handle.id)
        wait, plan, timing = plan_polls(self.svc, job, accepted.hint, pace)
        try:
            return _whatever_it_takes(
                lambda: lost_ids.record_id(
                    self.svc, job, job.attempt.number, accepted, wait=wait, plan=plan, timing=timing
                ),
                provider_job_id=accepted.handle.id,
            )
        except TransientError:
            raise Unrecorded(job.attempt.number, accepted.handle) from None

    def _record_refused(self, job: Job, refusal: Refused, used: Credentials | None) -> Job:
        svc, wait = self.svc, backoff(self.rounds, refusal.hint, random.random())
        if refusal.kind == "auth" and used and self._key_was_rotated(job, used):
            refusal = Refused("busy", refusal.code, refusal.message)
        # The pause is noted first, so that the slot which this job frees cannot go to another job just to be
        # refused too.
        is_noted = pausing.note_refused(svc, job, refusal, self.order.model)
        if refusal.kind in submitting.PAUSING and submitting.callers_key(job, self.order):
            # A caller's own key cannot change, so the provider could refuse it for ever.
            refusal = replace(refusal, kind="other")
        elif refusal.kind in submitting.PAUSING and not is_noted:
            # With no pause to wait in, the job is sent again by itself.
            refusal = replace(refusal, kind="busy")
        may_move = refusal.kind in _FALLS_BACK_AT_ONCE and not refusal.second_hand
        if may_move and (moved := self._fall_back_at_once(job, JobError(refusal.code, refusal.message))):
            return moved
        offline = refusal.code == "provider_unreachable" and not svc.home.in_cloud
        job = _whatever_it_takes(
            lambda: svc.jobs.change(
                job,
                submitting.record_refused,
                execution=self.execution,
                token=self.token,
                refusal=refusal,
                wait=0 if offline else wait,
                patience=None if offline else svc.config.account(job.provider).busy_limit_seconds,
                line=self.model_scope if refusal.kind == "quota" else None,
            )
        )
        if offline:
            raise Stalled("network", refusal.message)
        return job

    def _settle(self, job: Job, sent: Sent) -> Job:
        """Finds at the provider a job that cannot be sent again, or else says that we do not know."""
        svc = self.svc
        for webhook in job.pending_webhooks:
            if (
                webhook.provider_job_id
                and webhook.attempt == job.attempt.number
                and job.status == "submitting"
            ):
                with suppress(TransientError):  # The webhook stays, and is tried again.
                    job = lost_ids.verify(svc, job, webhook.attempt, webhook.provider_job_id)
        job = lost_ids.look_up(svc, job)
        if unattended.may_resubmit(job):
            # If a cap refuses the resubmit, the job is left to a person.
            with suppress(Rejected), caps.counting_caps(svc):
                job, changed = self._resubmit(job, sent)
                if changed or unattended.may_resubmit(job):
                    return job
        return svc.jobs.change(job, submitting.mark_unconfirmed, execution=self.execution, sent=sent)

    def _resubmit(self, job: Job, sent: Sent) -> tuple[Job, bool]:
        """Resubmits a job in doubt. It is called only straight after a look-up that found nothing."""
        svc = self.svc
        if not unattended.is_time_to_resubmit(job, svc.clock.now()):
            return svc.jobs.try_change(job, unattended.await_resubmit, execution=self.execution, sent=sent)
        self._check_may_send(job)
        logger.warning("Resubmitting a job whose outcome is unknown, as on_unconfirmed asks")
        return svc.jobs.try_change(
            job,
            unattended.resubmit,
            execution=self.execution,
            sent=sent,
            reservation=caps.reserve(
                svc, job.owner, job.tier, purchases.of_job(svc, job), attempt=job.attempt.number + 1
            ),
            needs_slot=svc.config.account(job.provider).has_slots,
        )

    def _last_resend_at(self, job: Job, sent: Sent, prepared: Prepared) -> float:
        """Gives the last time at which even the slowest send arrives while the provider knows the key."""
        if (provider := self.svc.config.providers.get(job.provider)) is None:
            return sent.at
        # Inline, a file grows by a third.
        most_bytes = sum(file.bytes for file in job.request.inputs) * 4 // 3 if prepared.attachments else 0
        margin = limits.sending_seconds(
            most_bytes + len(prepared.body), answers_at_once=self._answers_at_once(job)
        )
        return sent.at + provider.description.resend_window_seconds - margin - limits.CLOCK_ERROR_SECONDS

    def _answers_at_once(self, job: Job) -> bool:
        return self.svc.config.provider(job.provider).description.submit.answers_at_once

    def _check_may_send(self, job: Job) -> None:
        if not self.svc.home.may_send(job.id):
            raise Stalled("another_process", "Only the command that started this job, or `serve`, sends it.")

    def _credentials(self, job: Job) -> Credentials:
        for fresh in (False, True):
            credentials = self.svc.credentials(job.provider, fresh=fresh)
            # On one machine, `may_call` has already passed a server of the user's that needs no key.
            if credentials.api_key or not self.svc.home.in_cloud:
                return credentials
        raise Rejected(
            "no_provider_key",
            f"No provider key is stored, or it cannot be read. Run `payonce secrets set {job.provider}`.",
        )

    def _key_was_rotated(self, job: Job, used: Credentials) -> bool:
        try:
            return self.svc.credentials(job.provider, fresh=True).api_key != used.api_key
        except TransientError:
            return True  # We cannot tell, and a refusal is safe to try again.


def _probe(svc: Services, job: Job, hint: object) -> Job:
    """Asks the provider for a batch job's status straight after the submit, once in `_PROBE_SECONDS`.

    This finds out early if the provider's jobs cannot be read. The first poll comes seconds or minutes later,
    and by then a whole sheet may have been bought. A job that has already ended does not count as a probe, so
    at a quick provider every job is read at once, and none holds its slot while it waits for a poll.
    """
    now, handle = svc.clock.now(), job.attempt.handle
    is_recent = now - svc.memory.probed_at.get(job.provider, -math.inf) < _PROBE_SECONDS
    # A provider that says when to come back is not asked sooner.
    if is_recent or hint or tags.BATCH not in job.tags or not (job.at_provider and handle) or handle.reply:
        return job
    with suppress(TransientError, Stalled):  # If this read fails, the polls find out the same later.
        seen = watch.read_result(svc, job)
        # So soon after a submit, a 404 or a 5xx may only mean that the provider has not caught up.
        if isinstance(seen, Unreadable) and seen.kind in ("auth", "other"):
            pausing.note_read(svc, job, seen)
        else:
            job = watch.record(svc, job, seen, watching.record_early_reading)
            if job.at_provider:
                svc.memory.probed_at[job.provider] = now
    return job


def _whatever_it_takes(record: Callable[[], T], **known: Any) -> T:
    """Calls `record`, and tries again for as long as it stalls.

    Only this process knows the provider's answer, so it waits out a full disk rather than drop that answer.
    """

    def say_once(state: RetryCallState) -> None:
        if state.outcome and state.attempt_number == 1:
            stalled = state.outcome.exception()
            logger.error(
                f"{stalled} Leave this running: it holds a provider's response that is not stored yet.",
                **known,
            )

    retrying = Retrying(
        retry=retry_if_exception_type(Stalled), wait=wait_exponential(0.05, max=0.5), before_sleep=say_once
    )
    return retrying(record)
