"""Every reply of the API that a client reads. The service builds these types, and the client decodes them.

The OpenAPI document and payonce_browser/replies.d.ts are generated from them. A comment directly above a
field becomes its description in replies.d.ts, which `make format` rewrites.

A client must be able to read a newer deployment. So unknown fields are ignored, and a field with a fixed set
of values is typed as text, with `_one_of` to name today's values in the schema. A field has a default only
if a reply can leave it out.
"""

from datetime import date, datetime
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

Status = Literal[
    "queued", "submitting", "running", "gave_up", "unconfirmed", "succeeded", "failed", "canceled"
]
ProviderState = Literal["running", "succeeded", "failed", "canceled", "expired"]
PlanState = Literal["new", "unsent", "under_way", "done", "failed", "canceled", "erased"]
CellState = Literal[
    "not_started",
    "needs_slot",
    "blocked",
    "running",
    "needs_pick",
    "in_doubt",
    "succeeded",
    "failed",
    "canceled",
    "erased",
]
IdSource = Literal["webhook", "list", "reply"]
EstimateSource = Literal["config", "provider", "table"]
PauseCause = Literal["doubt", "reads", "funds", "key", "quota", "rejected"]
ModelState = Literal["fits", "refused", "unlisted", "no_answer", "unchecked"]
KeyStatus = Literal["works", "refused", "missing", "no_answer", "unchecked"]
ParamType = Literal["string", "integer", "number", "boolean", "file"]
# The roles are an admin key, any other API key, a visitor's token or an OIDC user's JWT, and a job's token.
Role = Literal["admin", "server", "end_user", "job_reader"]
Value = str | int | float | bool

# A field that the service sets to this is left out of the JSON.
LEFT_OUT: Any = msgspec.UNSET
# In a request's `download_name`, this stands for the start of the job's id.
JOB_IN_A_NAME = "{job}"
# This stands for a step and any take. A response keeps it, since each step fills it differently.
STEP_IN_A_NAME = "{step}"
# These fields of a request change nothing that is bought, so two requests that differ only in them are one.
NO_PART_OF_A_KEY = (
    "tags",
    "visitor",
    "tier",
    "if_outdated",
    "batch",
    "file_names",
    "download_name",
    "pick_step",
)


def short_id(job_id: str) -> str:
    return job_id.removeprefix("job_")[:12]


def _one_of(*values: str) -> Meta:
    return Meta(extra_json_schema={"enum": list(values)})


def _json_type(*names: str) -> Meta:
    return Meta(extra_json_schema={"type": list(names)})


_Status = Annotated[str, _one_of(*get_args(Status))]


class Model(Struct, frozen=True):
    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def to_dict(self) -> dict[str, Any]:
        """Returns plain JSON values, with lists for tuples and text for times."""
        return msgspec.json.decode(self.to_json(), type=dict[str, Any])


class Problem(Model, frozen=True, omit_defaults=True):
    """The body of every error, as RFC 9457 describes it."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    reset_at: str | None = None
    job_id: str | None = None


# Jobs


class FileReference(str):
    """The text `job:<id>`, marked as a file so that plain text in a request's `input` stays text."""

    __slots__ = ()


class JobError(Model, frozen=True):
    code: str
    message: str


class ResultFile(Model, frozen=True, omit_defaults=True):
    name: str
    bucket: str
    key: str
    content_type: str
    bytes: int
    sha256: str
    # The link is signed at this read, and works for up to an hour. Read the job again for a fresh one.
    url: str | None
    # If the file may not be the result, this says why.
    doubt: str | None = None


class Attempt(Model, frozen=True, omit_defaults=True):
    """An earlier attempt at a job."""

    attempt: int
    status: _Status
    provider_job_id: str | None
    error: JobError | None
    cost_usd: str | None
    ended_at: str
    estimate_usd: str | None = None
    provider: str | None = None


class InputFile(Model, frozen=True, omit_defaults=True):
    # This is the name of the blank that the file fills.
    name: str
    bytes: int
    kept: bool
    # Only a file from the inbox or another job's result has a key.
    key: str | None = None
    # For another job's result, this is the `job:…` text that named it in the request.
    source: str | None = None
    # Only another job's result has a hash here.
    sha256: str | None = None


class InputPicture(Model, frozen=True):
    # The link works for up to an hour. It is null unless the input is a photo whose upload is still kept.
    url: str | None


class Request(Model, frozen=True, omit_defaults=True, kw_only=True):
    """What a job was asked to do: either `preset` and `params`, or `provider`, `endpoint` and `input`."""

    preset: str | None = None
    params: dict[str, Annotated[Any, _json_type("string", "number", "boolean")]] | None = None
    provider: str | None = None
    endpoint: str | None = None
    # An API key also sees a preset's input here, with its blanks filled in.
    input: dict[str, Any] | None = None
    # This is the id of the job that the request started from.
    like: str | None = None
    files: tuple[InputFile, ...]


class Submission(Model, frozen=True):
    """What to look for at the provider while a job is `unconfirmed`."""

    sent_at: str | None
    # Only an API key sees this.
    idempotency_key: str | None


class Amounts(Model, frozen=True):
    """Spend in three parts, which are never added into one figure."""

    # This is what providers said that attempts cost.
    stated_usd: str
    # This is the sum of the estimates of attempts that have no stated cost.
    estimated_usd: str
    # This counts the attempts that have neither a stated cost nor an estimate.
    unknown: int


class SecondCharge(Model, frozen=True):
    attempt: int
    provider_job_id: str


class ReportedId(Model, frozen=True):
    """An id that may be this job's at the provider, but is not confirmed."""

    attempt: int
    provider_job_id: str
    source: Annotated[str, _one_of(*get_args(IdSource))]


class Moment(Model, frozen=True):
    at: str
    status: _Status
    code: str | None


class Step(Model, frozen=True, omit_defaults=True):
    """One step of a chain, or one of its takes. `job_id` and `status` are null until the chain reaches it."""

    name: str
    job_id: str | None
    status: _Status | None
    preset: str
    provider: str
    # This is true if an earlier chain paid for the step.
    reused: bool
    lineage: str
    # A step with takes is listed once for each, under one name. They are numbered from 1.
    take: int | None = None
    # This is true of the take that the chain goes on from.
    picked: bool = False
    # Only a take lists its files here, so that a person can compare them.
    files: tuple[ResultFile, ...] = ()


class Blocker(Model, frozen=True):
    """Why a job is not being sent. Only an API key sees it."""

    cause: Annotated[str, _one_of("busy", *get_args(PauseCause))]
    # This says what is wrong, and what to do about it.
    message: str
    provider_said: str
    retry_at: str | None
    # If this is true, waiting is of no use until somebody has fixed the cause.
    needs_person: bool

    def __str__(self) -> str:
        return f"{self.message} The provider's last response: {self.provider_said}"


class Job(Model, frozen=True, kw_only=True):
    """A job, as the API, events and callbacks show it. Its costs are decimal text, and null for a token."""

    id: str
    key: str
    owner: str
    # If the job is a visitor's, this is your id for that user.
    visitor: str | None
    tier: str | None
    status: _Status
    terminal: bool
    # A `gave_up` or `unconfirmed` job, or a chain that needs a pick, has not ended and waits for a person.
    needs_attention: bool
    next_poll_after_seconds: int | None
    # The expected time left is known once enough jobs like this one have been timed.
    eta_seconds: int | None
    waiting_for: Annotated[str, _one_of("slot", "provider", "pick")] | None
    blocker: Blocker | None
    provider: str
    endpoint: str | None
    preset: str | None
    # This names the fallback preset, if one runs in place of `preset`.
    fallback: str | None
    # At this time `on_unconfirmed` sends the job again, unless it has been found by then.
    resubmit_at: str | None
    # Lists and lookups leave the request out, and it is null once the job is erased.
    request: Request | None = None
    # This is one line of the request.
    summary: str | None
    # These are the caller's names for the input files, by the blank that each fills.
    file_names: dict[str, str] = {}
    # A sheet's `--name` gave the job's download this name, which has no ending.
    download_name: str | None = None
    # These are the values of the preset's `columns`. They are left out wherever the output is.
    columns: dict[str, Any] | None = None
    submission: Submission | None
    tags: dict[str, str]
    # This is null unless the job is a chain.
    steps: tuple[Step, ...] | None
    # This is true if a chain made the job.
    is_step: bool
    # These are the ids of the chains that use the job.
    step_of: tuple[str, ...]
    provider_job_id: str | None
    provider_status: str | None
    # Progress runs from 0 to 1, if the provider reports it.
    progress: float | None
    polls: int
    # Lists leave the output out, and so do lookups without `with_output`.
    output: Any = None
    files: tuple[ResultFile, ...]
    error: JobError | None
    # This is the cost of the last attempt, or null if it is unknown.
    cost_usd: str | None
    estimate_usd: str | None
    # This is the cost of all attempts, or null if that of any is unknown.
    total_cost_usd: str | None
    spend: Amounts | None
    metadata: Annotated[Any, _json_type("object", "null")]
    attempt: int
    attempts: tuple[Attempt, ...]
    second_charges: tuple[SecondCharge, ...]
    reported_ids: tuple[ReportedId, ...]
    unlinked_ids: tuple[str, ...]
    can_link: bool
    can_unlink: bool
    # This is true if a file has a `doubt`, and `resolve` with `accept` would take it for the result.
    can_accept: bool
    # This is true if the job is queued, or is unfinished at a provider that can cancel.
    can_cancel: bool
    cancel_requested: bool
    erased: bool
    timeline: tuple[Moment, ...]
    created_at: str
    updated_at: str

    @property
    def active(self) -> bool:
        """Says whether the job is queued, being sent or running."""
        return not (self.terminal or self.needs_attention)

    @property
    def blocked(self) -> bool:
        """Says whether the job is unsent behind a pause that only a person can clear."""
        return self.blocker is not None and self.blocker.needs_person

    @property
    def takes(self) -> tuple[Step, ...]:
        """Returns the takes that have succeeded, while the chain waits for a pick among them."""
        reached = [step for step in self.steps or () if step.job_id and self.waiting_for == "pick"]
        return tuple(it for it in reached if it.name == reached[-1].name and it.status == "succeeded")

    @property
    def providers(self) -> tuple[str, ...]:
        """Returns the providers at which the job or its steps have yet to finish."""
        left = (step.provider for step in self.steps or () if step.status != "succeeded")
        return tuple(dict.fromkeys(left)) or (self.provider,)

    def file(self, name: str | None = None) -> FileReference:
        """Names the job's first file, or the named one, as another job's input. Nothing is downloaded."""
        return FileReference(f"job:{self.id}/{name}" if name else f"job:{self.id}")


class StartedJob(Job, frozen=True, kw_only=True):
    # This is true if something else would be sent for the request now, as after an edit to its preset.
    outdated: bool


class CanceledJob(Job, frozen=True, kw_only=True):
    cancel: Annotated[str, _one_of("confirmed", "requested", "refused")]
    cancel_reason: str | None
    # This is true if the cancel was refused only for lack of `force`.
    cancel_needs_force: bool


class ErasedJob(Job, frozen=True, kw_only=True):
    """An erased job, with counts of what was kept because another job or chain still uses it."""

    uploads_in_use: int
    steps_in_use: int


class Holder(Model, frozen=True):
    """The job that already has a provider's id."""

    id: str
    owner: str
    key: str


class Preview(Model, frozen=True):
    """What an id is at the provider. `state` is null if it could not be read, and `problem` says why."""

    provider_job_id: str
    held_by: Holder | None
    reported_for_this_job: bool
    state: Annotated[str, _one_of(*get_args(ProviderState))] | None
    problem: str | None
    links: tuple[str, ...]
    # This is the start of what the provider said, which often has the prompt and the time.
    reply: str | None


class ResolvedJob(Job, frozen=True, kw_only=True):
    warning: str | None
    # Only a dry run has a preview.
    preview: Preview | None


class JobPage(Model, frozen=True):
    # A page may have few jobs or none, even though `next_cursor` leads to more.
    jobs: tuple[Job, ...]
    next_cursor: str | None


class Attention(Model, frozen=True):
    """How many jobs need a person. If `more` is true, the counting stopped at `count`."""

    count: int
    more: bool


class UploadForm(Model, frozen=True):
    """POST `fields` and then the file, as `file`, to `url`, unless it is `uploaded` already."""

    upload_id: str
    uploaded: bool
    url: str
    fields: dict[str, str]
    max_bytes: int
    expires_in_seconds: int


# Plans and batches


class Estimate(Model, frozen=True, omit_defaults=True):
    """A price before paying. Its amounts are null if any part is unknown, and for a token."""

    estimate_usd: str | None
    source: Annotated[str, _one_of(*get_args(EstimateSource))] | None
    as_of: date | None
    # This is the price with every fallback and resubmit that the config allows.
    most_usd: str | None
    # The price leaves out these steps of a chain, which are paid for already.
    reused_steps: tuple[str, ...] = ()


class EstimateList(Model, frozen=True):
    estimates: tuple[Estimate, ...]


class Change(Model, frozen=True):
    """One field that would be sent differently now. The values are shortened JSON, or null where absent."""

    step: str | None
    field: str
    was: str | None
    now: str | None


class Amount(Model, frozen=True):
    """Jobs and dollars, as caps count them. In the room that caps leave, null stands for no limit."""

    jobs: int | None
    usd: str | None


class BilledStep(Model, frozen=True):
    """A step that a chain's bill pays for."""

    name: str
    # Two chains that would share the step have the same text here, and it is paid for once.
    work: str
    price: Estimate


class Bill(Model, frozen=True, omit_defaults=True):
    price: Estimate
    # This counts the jobs or steps that the bill pays for.
    jobs: int
    # This is what those jobs would reserve under the caps.
    reserves: Amount
    # The bill stops at a chain's next pick. This is the price of the steps after it, which the pick pays for.
    after_pick: Estimate | None = None
    # This names the step whose pick the bill stops at. Send it with the request to be held to this bill.
    pick_step: str | None = None
    # A sheet's chain lists its steps, since another preset's chain for the same row may share some.
    steps: tuple[BilledStep, ...] = ()


class Pick(Model, frozen=True):
    """What picking a take did, or in a dry run what it would do."""

    take_id: str
    # This is the id of the take that was the step's pick until now.
    replaces: str | None
    # This is null if the take is the pick already.
    to_pay: Bill | None
    # These chains go on from the take. There is one, unless several share the step.
    chains: tuple[Job, ...]
    # Send this with a pick, so that it pays only for the steps that `to_pay` priced.
    fingerprint: str


class Refusal(Model, frozen=True):
    """Why a new job or a redo would be refused."""

    code: str
    message: str


class Plan(Model, frozen=True, kw_only=True, omit_defaults=True):
    """How a wanted job stands, and what is left to pay for.

    A field that would be false, empty or null is left out, except `recorded`, which is left out when true.
    """

    state: Annotated[str, _one_of(*get_args(PlanState))]
    job_id: str | None = None
    # The job's key differs from the wanted key once the job has been redone.
    job_key: str | None = None
    # This key is the same for every way of writing the request, such as with `like` or with its defaults.
    content_key: str | None = None
    outdated: bool = False
    # This is true if a person has accepted the outdated job, which holds until the next edit.
    kept: bool = False
    # This is true if the request would be refused when `if_outdated` is `refuse`.
    must_choose: bool = False
    # Only an API key sees the changes.
    changes: tuple[Change, ...] = ()
    # This is what starting the job would go on to pay for, unless it is redone.
    to_pay: Bill | None = None
    # This is the bill for a redo if the job is outdated, and otherwise for a retry or a resubmit.
    to_pay_again: Bill | None = None
    # This is the id of a job that must end before another version can start.
    waits_for: str | None = None
    # Withdrawing the job's unsent work would free this much under today's caps.
    holds: Amount | None = None
    # This is true if the chain waits for a pick, or will. `to_pay` covers only what comes before it.
    needs_pick: bool = False
    # This is false if starting the job would change something, even where that is free.
    recorded: bool = True
    # These are the ids of the batches that want the job.
    batches: tuple[str, ...] = ()
    # This is true if batches wanted the job, and none does any more.
    dropped: bool = False
    lineage: dict[str, str] = {}
    refusal: Refusal | None = None


class PlanList(Model, frozen=True):
    plans: tuple[Plan, ...]
    # This is what your caps leave for today. It is null for an end user.
    room: Amount | None


class Batch(Model, frozen=True):
    """One sheet with one preset."""

    id: str
    # The name says where the sheet is.
    name: str
    preset: str
    rows: int
    # The batches of one sheet share this, whatever their presets.
    sheet: str

    @property
    def label(self) -> str:
        return f"{self.name} with {self.preset}"


class BatchList(Model, frozen=True):
    batches: tuple[Batch, ...]


class SheetCell(Model, frozen=True):
    preset: str
    take: int
    # This is null if the row has not been started with this preset, or if its job has expired.
    job: Job | None


class SheetRow(Model, frozen=True):
    # This is the row's place in the grid, from 0.
    place: int
    # This is the row's number in the sheet.
    number: int
    cells: tuple[SheetCell, ...]


class SheetPage(Model, frozen=True):
    """Some rows of a sheet, each with its current job for every preset and take."""

    batches: tuple[Batch, ...]
    # This counts the rows of the whole grid.
    row_count: int
    # If the rows that were asked for do not fit in one response, these are the first of them.
    rows: tuple[SheetRow, ...]


class PresetProgress(Model, frozen=True):
    preset: str
    # For each state, this has the place of a row once for each of its cells that is in that state.
    places: dict[str, tuple[int, ...]]
    # This is the cost of what has been sent, without `shared_steps`.
    spend: Amounts
    # This is the cost of each step that several chains use, by its id, so that a sum can count it once.
    shared_steps: dict[str, Amounts]


class SheetJob(Model, frozen=True):
    id: str
    state: Annotated[str, _one_of(*get_args(CellState))]
    attempt: int
    has_unsent_work: bool
    # If this is true, the provider may have charged for the attempt that failed.
    abandoned: bool


class SheetProgress(Model, frozen=True):
    """How a stretch of a sheet's rows stands. Follow `next_start` until it is null for the whole sheet."""

    presets: tuple[PresetProgress, ...]
    # These messages say why the `blocked` jobs are not being sent.
    blockers: tuple[str, ...]
    # With `with_jobs`, these are the jobs that have failed or have not ended.
    jobs: tuple[SheetJob, ...]
    # This is what your caps leave for today, or null if there are none.
    room: Amount | None
    next_start: int | None


class Withdrawn(Model, frozen=True):
    """The ids of the jobs that were taken back. The others were sent, have ended, or are still wanted."""

    withdrawn: tuple[str, ...]


# Presets and providers


class Param(Model, frozen=True, omit_defaults=True):
    type: Annotated[str, _one_of(*get_args(ParamType))]
    """A `file` param is an upload or an earlier result."""
    default: Value | None = None
    """This value is used when none is given."""
    optional: bool = False
    """An optional param with no value takes its field out of the input."""
    label: str | None = None
    """The web page shows this as the param's name."""
    choices: tuple[Value, ...] | None = None
    """Only these values are accepted."""
    min: int | float | None = None
    """A number must be at least this."""
    max: int | float | None = None
    """A number must be at most this."""
    max_length: int | None = None
    """Text may have at most this many characters."""


class PresetStep(Model, frozen=True):
    name: str
    preset: str
    provider: str
    revision: int
    # These are the chain's params that the step depends on.
    depends_on: tuple[str, ...]
    takes: int = 1


class Preset(Model, frozen=True):
    name: str
    title: str | None
    provider: str
    public: bool
    takes_file: bool
    params: dict[str, Param]
    estimate_usd: str | None
    revision: int
    steps: tuple[PresetStep, ...]

    @property
    def providers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.provider for step in self.steps)) or (self.provider,)


class Presets(Model, frozen=True):
    presets: tuple[Preset, ...]
    upload_max_bytes: int
    upload_content_types: tuple[str, ...]


class Provider(Model, frozen=True, omit_defaults=True):
    name: str
    max_in_flight: int | None
    in_flight: int | None
    paused: str | None
    paused_reason: str | None
    queued: int
    queued_more: bool
    waiting_reason: str | None
    # If the provider turned down each of the last few jobs and is not paused, this says why.
    refusing: str | None = None
    # There is a warning only where paying is not safe, as under `payonce dev`.
    warning: str | None = None


class ProviderList(Model, frozen=True):
    providers: tuple[Provider, ...]


class KeyCheck(Model, frozen=True):
    """`unchecked` means that there is a key, and that the provider has no free call to try it with."""

    key: Annotated[str, _one_of(*get_args(KeyStatus))]
    reason: str | None


# Providers' catalogues


class ListedModel(Model, frozen=True):
    name: str
    title: str | None
    kind: str | None
    summary: str | None
    retired: bool


class ModelList(Model, frozen=True):
    """`more` means that the provider has further matches, which a narrower search would show."""

    models: tuple[ListedModel, ...]
    more: bool


class ModelDetails(ListedModel, frozen=True):
    """A request for the model has this `endpoint`, and an input that starts from `input`."""

    endpoint: str | None
    input: dict[str, str]
    # This is the input's JSON Schema with its references resolved, or null if the provider publishes none.
    schema: dict[str, Any] | None
    # A preset should not offer these fields.
    leave_out: tuple[str, ...]
    # These are the provider's prices by unit, or null if they could not be read.
    rates: dict[str, str] | None
    # These are the rates as entries of payonce.toml's [[prices]], if a cost can be worked out from them.
    prices: tuple[dict[str, Any], ...]


class ModelCheck(Model, frozen=True):
    """How a preset stands with its provider's catalogue. `unchecked` means that there is no schema to use."""

    state: Annotated[str, _one_of(*get_args(ModelState))]
    reason: str | None
    has_price: bool


# Spend


class Spend(Amounts, frozen=True):
    """What one owner spent at one provider on one UTC day."""

    day: str
    owner: str
    provider: str
    # Every attempt counts as a job here, as it does for caps.
    jobs: int
    usd: str


class Usage(Model, frozen=True):
    usage: tuple[Spend, ...]
    truncated: bool


class ReportTotal(Amounts, frozen=True):
    jobs: int
    attempts: int


class ReportRow(ReportTotal, frozen=True):
    group: dict[str, str | None]
    # The unsplit row holds spend from before each attempt had a record of its own.
    unsplit: bool


class MonthlyCap(Model, frozen=True):
    # The owner is null for the deployment's cap.
    owner: str | None
    name: str
    limit: str
    used: str
    # This is true once 80% of the cap is used.
    near: bool


class CapList(Model, frozen=True):
    caps: tuple[MonthlyCap, ...]


class Report(Model, frozen=True):
    # The month is null if filters chose the jobs, whatever their months.
    month: str | None
    by: tuple[str, ...]
    rows: tuple[ReportRow, ...]
    total: ReportTotal
    caps: tuple[MonthlyCap, ...]
    next_cursor: str | None


# Access


class Identity(Model, frozen=True):
    role: Annotated[str, _one_of(*get_args(Role))]
    owner: str


class Token(Model, frozen=True):
    token: str
    expires_at: datetime
    job_id: str | None
    visitor: str | None
    tier: str | None


class UnfinishedJob(Model, frozen=True):
    id: str
    status: _Status


class Erasure(Model, frozen=True):
    """How far erasing a user has come."""

    # Until this is true, erase the user again once the unfinished jobs have ended.
    done: bool
    # If this is true, there was too much for one call, so call again now.
    more: bool
    erased_jobs: int
    unfinished_jobs: tuple[UnfinishedJob, ...]
    # This counts the uploads that a job still needs.
    uploads_in_use: int


class ApiKey(Model, frozen=True, omit_defaults=True):
    id: str
    owner: str
    label: str | None
    created_at: datetime
    revoked: bool
    tokens_ended: bool
    # Only the reply that creates the key has its secret.
    key: str | None = None


class KeyList(Model, frozen=True):
    keys: tuple[ApiKey, ...]


class CallbackSecret(Model, frozen=True):
    secret: str
