"""The job record. It is stored flat, so a field needs a default and a stored name that no other has."""

import hashlib
from typing import Any, Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

import payonce_wire as wire
from payonce.core.outcomes import Handle
from payonce.core.pacing.plan import PollPlan

# Statuses and the sources of ids are stored just as callers see them.
Status = wire.Status
IdSource = wire.IdSource
EstimateSource = wire.EstimateSource
JobError = wire.JobError
SecondCharge = wire.SecondCharge

ACTIVE = ("queued", "submitting", "running")
TERMINAL = ("succeeded", "failed", "canceled")
NEEDS_ATTENTION = ("gave_up", "unconfirmed")
# A chain that waits for a pick is `running`. The indexes list it under this status instead, so that it counts
# as stopped.
AWAITS_PICK = "awaits_pick"
RESULTS, UPLOADS = "results/", "uploads/"  # These start the keys of saved results and of uploads.
OUTPUT_FILE = "output.json"
# This names the provider and the preset of providers/stand_in.py. No name in payonce.toml can start with an
# underscore.
STAND_IN = "_stand-in"
ABANDONED = "abandoned"  # This error code marks an attempt that a person stopped following.
WITHDRAWN = "withdrawn"  # This error code marks a job that was taken back before all of it was sent.


class Stored(Struct, frozen=True, omit_defaults=True):
    pass


class Blob(Stored, frozen=True):
    """JSON, held in the item while it is small and in the results bucket once it is not."""

    text: str | None = None
    key: str | None = None


class InputFile(Stored, frozen=True):
    """One version of an object in the inbox bucket, or a job's result, and the blank that its link fills."""

    blank: str
    key: str
    version: str
    bytes: int
    sha256: str | None = None
    source: str | None = None  # For another job's result, this is the `job:…` text that named it.

    @property
    def is_result(self) -> bool:
        return self.key.startswith(RESULTS)

    @property
    def is_upload(self) -> bool:
        """Whether it came through the API. A file under `inbox/` is neither an upload nor a result."""
        return self.key.startswith(UPLOADS)


class SavedFile(Stored, frozen=True):
    name: str
    key: str
    content_type: str
    bytes: int
    sha256: str
    position: int = 0  # This is its place among the provider's links.
    doubt: str | None = None  # This says why the file may not be the result.
    wrong: bool = False  # The file is surely not the result, so the job cannot succeed with it.
    tries: int = 0  # This counts the downloads of a file that is still set aside.
    accepted: bool = False  # A person accepted the file as the result, in spite of the doubt.


class Claim(Stored, frozen=True):
    token: str
    until: float | None  # With None, the claim lasts for as long as its holder lives.


class Sent(Stored, frozen=True):
    """The request that may be at the provider."""

    request: Blob
    at: float
    doubt: str | None = None  # This says why the outcome is unknown. Only the provider's id clears it.
    refused: bool = False  # A resend met a final refusal, so more resends would not settle the doubt.


class PendingWebhook(Stored, frozen=True):
    """A webhook that has not been acted on yet."""

    attempt: int
    provider_job_id: str | None = None


class ReportedId(Stored, frozen=True):
    """An id that may be an attempt's, but that could not be taken as its own. It is kept and shown."""

    attempt: int
    provider_job_id: str
    source: IdSource
    at: float
    checked_at: float


class Unlinked(Stored, frozen=True):
    """An id that an admin took off the job. What was saved of it is someone else's, and is moved out."""

    attempt: int
    provider_job_id: str
    at: float
    subfolder: str  # The files were saved here, inside the job's own folder.
    moved_at: float | None = None


class Reservation(Stored, frozen=True):
    attempt: int
    day: str
    micros: int  # This is the estimate in millionths of a dollar, or 0 if there is none.
    settled_micros: int | None = None
    source: EstimateSource | None = None
    moved: bool = False  # The job fell back or was withdrawn, so this no longer counts against a cap.
    itemized: bool = False  # The attempt has a spend record. Those of format 1 have none.

    @property
    def estimate_micros(self) -> int | None:
        """Gives None if there was no estimate. Format 1 has no `source`, and stored an unknown price as 0."""
        return self.micros if self.source or self.micros else None

    @property
    def counted_micros(self) -> int:
        return self.micros if self.settled_micros is None else self.settled_micros


class Notice(Stored, frozen=True):
    """A job's ending, or its need for a person, kept until the user's system has been told."""

    id: str
    status: Status
    at: float


class Timing(Stored, frozen=True):
    """The bounds on how long this job took: it was unfinished at the age `after`, and finished by `by`."""

    pace: str
    began_at: float
    after: float = 0
    by: float | None = None
    by_webhook: bool = False


class Moment(Struct, frozen=True, array_like=True):
    at: float
    status: Status
    code: str | None = None


class Unattended(Stored, frozen=True):
    """What the config lets happen to a job with nobody watching. It is pinned when the job is made."""

    fallback_after: int | None = None  # Any doubt about a submit unsets this for good.
    fall_back_at: float | None = None
    resubmit_after: int = 0
    resubmits_left: int = 0
    resubmit_at: float | None = None


class PastAttempt(Stored, frozen=True):
    number: int
    status: Status
    ended_at: float
    provider_job_id: str | None = None
    error: JobError | None = None
    cost_usd: str | None = None
    hook_token: str | None = None
    followed_by: str | None = None  # This is a hash of the Idempotency-Key that asked for the next attempt.
    followed_for: str | None = None  # If this job is a step, that key was given for this chain.
    provider: str | None = None  # Format 1 stored none of the fields from here on.
    reservation: Reservation | None = None
    endpoint: str | None = None
    fallback: str | None = None


class Request(Stored, frozen=True, kw_only=True):
    """What was asked for. It is the same for every attempt."""

    fingerprint: str
    # This is the fingerprint with each `job:` file named by its hash, if the request has any.
    content_fingerprint: str | None = None
    preset: str | None = None
    like: str | None = None  # This is the id of the job that the request started from.
    order: Blob | None = None
    # The summary is stored only if the order is in S3, so that a list of jobs need not read the order.
    summary: str | None = None
    has_input: bool = True  # A job that was taken over may have come without an input.
    metadata: Blob | None = None
    inputs: tuple[InputFile, ...] = ()
    file_names: dict[str, str] = {}  # These are the caller's names for the inputs, by blank.
    download_name: str | None = None  # A sheet's --name gave this. It has `{job}` in place of the job's id.
    inputs_gone: bool = False
    inputs_restored_at: float = 0
    keep_inputs_hours: int = 24
    has_callback: bool = False
    # This names the fields that the end user set. Those that the app's server set are hidden from tokens.
    set_by_end_user: tuple[str, ...] = ()
    max_polls: int
    deadline_seconds: int

    @property
    def own_files(self) -> tuple[InputFile, ...]:
        """Lists the uploads and inbox files, which the job keeps and then deletes.

        An input that is a result is left out, since it belongs to another job.
        """
        return tuple(it for it in self.inputs if not it.is_result)


class Attempt(Stored, frozen=True, kw_only=True):
    """One try at a provider, and so at most one charge. Only a person or their config starts another."""

    number: int = field(default=1, name="attempt")
    provider: str
    endpoint: str | None = None
    fallback: str | None = None  # This preset runs in place of the request's own.
    unattended: Unattended = Unattended()

    # These fields follow the attempt until the provider accepts it.
    queued_at: float
    # The job waits for a slot or for the end of a pause, and has no execution meanwhile.
    waiting: bool = False
    line: str | None = None  # If only the job's model is paused, the job waits in the line with this scope.
    slot: bool = False
    slot_shard: int | None = None  # If its provider's slots are sharded, its slot is or was in this shard.
    reservation: Reservation | None = None
    busy_since: float | None = None
    refusals: int = 0  # This counts the refusals for lack of funds, a key or quota.
    claim: Claim | None = None
    sent: Sent | None = None
    hook_token: str | None = None
    webhooks_taken: int = field(default=0, name="cues")
    cancel_requested: bool = False
    cancel_at: float | None = None  # The sweeper passes the cancel on at this time, if nobody has by then.

    # These fields follow the attempt once the provider has it.
    handle: Handle | None = None
    accepted_at: float | None = None
    provider_status: str | None = None
    progress: float | None = None
    plan: PollPlan | None = None
    timing: Timing | None = None
    polls: int = 0
    deadline_at: float | None = None
    looked_at: float | None = None  # The provider was last asked outside the workflow at this time.
    cost_usd: str | None = None
    cost_reads_left: int = 0


class Watch(Stored, frozen=True, kw_only=True):
    """One execution of the workflow, following the attempt."""

    number: int = field(default=0, name="watch")
    execution: str | None = None
    polls: int = field(default=0, name="watch_polls")
    failures: int = 0
    wait_seconds: int = 0  # The workflow waits this long before its next step.
    next_step_at: float | None = None  # It is None until the execution has taken a step.
    check_at: float | None = None  # The sweeper checks at this time that the execution is alive.


class Ending(Stored, frozen=True):
    """The outcome of a job that did not succeed, kept here while the files that it left are saved."""

    status: Literal["failed", "canceled"]
    error: JobError | None = None


class Result(Stored, frozen=True, kw_only=True):
    """What the provider made. `links` is set from when the provider is done until the files are saved."""

    links: Blob | None = None
    # This is set when a webhook or the sweeper saw the result first, so that a chore saves it while the
    # workflow may be asleep.
    save_at: float | None = None
    files: Blob | None = None
    ending: Ending | None = None
    output: Blob | None = None
    # These are set once a saved file has been found gone.
    restore_at: float | None = None  # The file is fetched again at this time.
    restore_tries: int = 0
    lost: str | None = None  # This says why it could not be fetched again.


class ChainStep(Stored, frozen=True):
    name: str
    preset: str
    provider: str
    lineage: str
    job_id: str | None = None  # It is set once the chain has reached the step.
    take: int | None = None  # A step with takes has an entry for each. See core/takes.py.
    picked_at: float | None = None  # The chain goes on from the take that was picked last.


class Chain(Stored, frozen=True):
    """The part of a job that makes it a chain of steps.

    Such a job sends nothing itself. Its attempt only names its last step's provider.
    """

    steps: tuple[ChainStep, ...]
    estimate_micros: int | None = None  # The estimate covers all steps, reused or not.
    advance_at: float | None = None
    wakes: int = 0
    # Each retry of a chain whose step could not be started leaves a hash of its key here.
    restarts: tuple[str, ...] = ()
    # This is the room under the caps that is kept for the steps to come, by the step's label.
    held: dict[str, Reservation] = {}
    awaits_pick: bool = False
    left: tuple[str, ...] = ()  # These jobs were its steps after a pick that has since been replaced.

    @property
    def has_takes(self) -> bool:
        return any(step.take for step in self.steps)

    @property
    def job_ids(self) -> list[str]:
        return [it.job_id for it in self.steps if it.job_id]

    @property
    def all_job_ids(self) -> list[str]:
        """Lists the ids of the chain's steps, and of those that were paid for after an earlier pick."""
        return [*self.job_ids, *self.left]

    @property
    def lineage(self) -> dict[str, str]:
        return {step.name: step.lineage for step in self.steps}


class Versions(Stored, frozen=True):
    """The jobs that were made in place of a key's first job after an edit, as that first job lists them."""

    redos: tuple[str, ...] = ()  # A redo's id is dropped once it is withdrawn with nothing under way.
    made: int = 0  # This counts every redo so far, so that no two get the same key.
    chosen: str | None = None  # This version was last asked for. None stands for the first job.
    # A person chose to keep that version in spite of an edit, and this is the edited request's signature.
    kept: str | None = None


class Foreign(Stored, frozen=True):
    """What a newer release stored, and this one does not know. store/records.py writes it back."""

    record: dict[str, Any]  # This is the whole record, as it was read.
    attributes: dict[str, Any]  # These are the unknown attributes of the table's item.


class Job(Stored, frozen=True, kw_only=True):
    id: str
    owner: str
    key: str
    tags: dict[str, str] = {}
    tier: str | None = None  # Each of its attempts and steps counts against this tier's cap.
    request: Request
    attempt: Attempt
    watch: Watch = Watch()
    result: Result = Result()

    status: Status
    error: JobError | None = None
    created_at: float
    updated_at: float
    status_at: float
    timeline: tuple[Moment, ...] = ()
    version: int = 0
    pending_webhooks: tuple[PendingWebhook, ...] = field(default=(), name="pending_cues")
    followed: bool = False
    sharded: bool = False  # The job is listed under a shard of each busy index, and not under the plain key.

    chain: Chain | None = None
    step_of: tuple[str, ...] = ()  # These chains use this job as a step.
    made_for: str | None = None  # This chain made the job. It is set on every step, and on nothing else.
    # This is when a chain or a redo last relied on the job, which delays its expiry.
    linked_at: float | None = None
    # This is when the step stopped or started again, for as long as its chains have not been told.
    tell_at: float | None = None
    # This is when a person picked this take, if they have picked no other since.
    picked_at: float | None = None

    versions: Versions = Versions()
    redo_of: str | None = None  # If this is a later version of a key, this is the id of the key's first job.
    # These batches want the job. It is empty once all have dropped it, and None if none ever had it.
    batches: tuple[str, ...] | None = None

    # These fields hold the job's past, and the chores that it is still owed.
    attempts: tuple[PastAttempt, ...] = ()
    second_charges: tuple[SecondCharge, ...] = ()
    reported_ids: tuple[ReportedId, ...] = ()
    unlinked: tuple[Unlinked, ...] = ()
    notices: tuple[Notice, ...] = ()
    has_records: bool = False  # Some blob of this job is or was in S3, so erasure must look there.
    erasure: Literal["pending", "done"] | None = None
    erased_folder: str | None = None

    foreign: Foreign | None = None

    def with_request(self, **changes: Any) -> Self:
        return replace(self, request=replace(self.request, **changes))

    def with_attempt(self, **changes: Any) -> Self:
        return replace(self, attempt=replace(self.attempt, **changes))

    def with_unattended(self, **changes: Any) -> Self:
        return self.with_attempt(unattended=replace(self.attempt.unattended, **changes))

    def with_watch(self, **changes: Any) -> Self:
        return replace(self, watch=replace(self.watch, **changes))

    def with_result(self, **changes: Any) -> Self:
        return replace(self, result=replace(self.result, **changes))

    @property
    def provider(self) -> str:
        return self.attempt.provider

    @property
    def attempt_preset(self) -> str | None:
        """Names the preset that the present attempt runs: a fallback, or else the request's own."""
        return self.attempt.fallback or self.request.preset

    @property
    def is_doctors(self) -> bool:
        """Whether `payonce doctor` made it at the stand-in provider, so that it is free and nobody's work."""
        return self.provider == STAND_IN

    def attempt_numbered(self, number: int) -> Attempt | PastAttempt:
        return next((it for it in self.attempts if it.number == number and it.provider), self.attempt)

    def provider_of(self, attempt: int) -> str:
        """Gives an attempt's provider. Format 1 stored none for past attempts, which all had the job's."""
        return self.attempt_numbered(attempt).provider or self.provider

    @property
    def terminal(self) -> bool:
        return self.status in TERMINAL

    @property
    def needs_attention(self) -> bool:
        return self.status in NEEDS_ATTENTION or self.awaits_pick

    @property
    def active(self) -> bool:
        return self.status in ACTIVE and not self.awaits_pick

    @property
    def awaits_pick(self) -> bool:
        return self.chain is not None and self.chain.awaits_pick

    @property
    def unsent(self) -> bool:
        """Whether its attempt is surely not at the provider yet. A claim to send moves it out of `queued`."""
        return self.status == "queued"

    @property
    def withdrawn(self) -> bool:
        return self.status == "canceled" and self.error is not None and self.error.code == WITHDRAWN

    @property
    def redone_at(self) -> float | None:
        """Gives the time when this job was made in place of an earlier version of its key, if it was."""
        return self.created_at if self.redo_of else None

    @property
    def chosen_id(self) -> str:
        """Gives the id of the version that was last asked for, when read from a key's first job."""
        return self.versions.chosen or self.id

    @property
    def provider_job_id(self) -> str | None:
        return self.attempt.handle.id if self.attempt.handle else None

    @property
    def at_provider(self) -> bool:
        """Whether the job is paid for, and the provider is not known to be done with it."""
        return self.status in ("running", "gave_up") and self.result.links is None and not self.chain

    @property
    def next_webhook(self) -> PendingWebhook | None:
        """Gives the next webhook to act on. One for a request that is still being sent is left to Submit."""
        held = self.attempt.number if self.status == "submitting" else None
        return next((webhook for webhook in self.pending_webhooks if webhook.attempt != held), None)

    @property
    def result_number(self) -> int:
        """Counts the attempts and unlinks, so that a late save of an earlier result can be noticed."""
        return self.attempt.number + len(self.unlinked)

    @property
    def subfolder(self) -> str:
        """Names the present result's folder inside the job's, where no earlier result's late save can go."""
        if self.result.ending:  # A retry must not overwrite what this attempt left.
            return f"unfinished-{self.result_number}/"
        abandoned = (it for it in self.attempts if it.error and it.error.code == ABANDONED)
        attempt = f"attempt-{self.attempt.number}/" if any(it.provider_job_id for it in abandoned) else ""
        return attempt + (f"link-{len(self.unlinked) + 1}/" if self.unlinked else "")

    @property
    def blobs(self) -> tuple[Blob, ...]:
        sent = self.attempt.sent.request if self.attempt.sent else None
        request, result = self.request, self.result
        return tuple(
            filter(None, (request.order, request.metadata, sent, result.links, result.files, result.output))
        )

    def watched_by(self, execution: str) -> bool:
        return self.active and self.watch.execution == execution

    def leased(self, now: float) -> bool:
        claim = self.attempt.claim
        return claim is not None and (claim.until is None or now < claim.until)

    def age(self, now: float) -> float:
        return 0 if self.attempt.accepted_at is None else max(0, now - self.attempt.accepted_at)


def digest(*parts: object) -> str:
    """Hashes the parts, each with its length, so that ("ab", "c") and ("a", "bc") differ."""
    joined = "".join(f"{len(text)}:{text}" for text in map(str, parts))
    return hashlib.sha256(joined.encode(errors="surrogatepass")).hexdigest()


def job_id(owner: str, key: str) -> str:
    return "job_" + digest(owner, key)[:32]


def step_id(owner: str, key: str) -> str:
    """Gives a step's job id, which no key that a caller chooses can give."""
    return "job_" + digest("step", owner, key)[:32]
