"""The errors that callers act on differently."""

from typing import Any

from payonce_wire import Job


class PayonceError(Exception):
    """The base of the client's errors. `code` is for programs, and `message` is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets every subclass be pickled for a process pool or a task queue, whatever its arguments are."""
        return type(self).__new__, (type(self), *self.args), self.__dict__


class Refused(PayonceError):
    """The API or S3 answered 4xx, or would. Sending it again will not help, unless `reset_at` says when."""

    def __init__(
        self, code: str, message: str, *, status: int, reset_at: str | None = None, job_id: str | None = None
    ) -> None:
        super().__init__(code, message)
        self.status = status
        self.reset_at = reset_at
        self.job_id = job_id  # This job already has the key, or the provider's id, that was given.


class Unavailable(PayonceError):
    """No usable answer came. The call may have taken effect; repeating it cannot pay twice."""


class WaitStopped(PayonceError):
    """The wait ended and the job goes on. `job` is the job as it was last seen."""

    def __init__(self, code: str, message: str, *, job_id: str, job: Job | None) -> None:
        super().__init__(code, message)
        self.job_id = job_id
        self.job = job


class ProviderPaused(WaitStopped):
    """The job stays unsent and unpaid until a person fixes the provider's funds, key or quota."""

    job: Job

    def __init__(self, job: Job) -> None:
        kept = "It is kept, and is paid for once it can be sent, unless you cancel it."
        super().__init__(
            "provider_paused", f"{job.id} is waiting. {kept} {job.blocker}", job_id=job.id, job=job
        )


class NoResult(PayonceError):
    """The job of a `run` stopped without a result.

    `code` is the code of the job's error, or else the job's status.
    """

    advice = ""

    def __init__(self, job: Job) -> None:
        state = "erased" if job.erased else "waiting_for_pick" if job.waiting_for == "pick" else job.status
        why = f": {job.error.message.rstrip('.')}" if job.error else ""
        code = job.error.code if job.error and not job.erased else state
        super().__init__(code, f"{job.id} is {state}{why}. {self.advice}".strip())
        self.job = job


class JobFailed(NoResult):
    advice = "The same idempotency key gives this same job. `retry` pays for another attempt."


class JobCanceled(NoResult):
    advice = "A new job needs a new idempotency key."


class JobErased(NoResult):
    advice = "Its idempotency key stays spent, so a new job needs a new one."


class NeedsAttention(NoResult):
    """The job has not ended, and may have been charged. A new key could pay twice."""


class JobUnconfirmed(NeedsAttention):
    advice = "The provider may have it. Look there, and then `resolve` it."


class JobGaveUp(NeedsAttention):
    advice = "It is paid for. `resume` polls it again, at no cost."


class NeedsPick(NeedsAttention):
    advice = "Give one of `job.takes` to `pick`, and then wait again."


_BY_STATUS = {
    "failed": JobFailed,
    "canceled": JobCanceled,
    "unconfirmed": JobUnconfirmed,
    "gave_up": JobGaveUp,
}


def check_result(job: Job) -> None:
    if job.erased or (job.error and job.error.code == "result_erased"):
        raise JobErased(job)
    if job.waiting_for == "pick":
        raise NeedsPick(job)
    if job.status != "succeeded":
        raise _BY_STATUS.get(job.status, NeedsAttention if job.needs_attention else NoResult)(job)
