"""A request for a job as callers write it, and its `Order`, which is what the provider will be sent."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from payonce.core import limits, owners, presets, tags
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Stored
from payonce.core.pacing.policy import DeadlineSeconds, MaxPolls
from payonce.core.presets import Preset, Step, Value
from payonce_wire import NO_PART_OF_A_KEY

Short = Annotated[str, Meta(min_length=1, max_length=255)]
CallerKey = Annotated[str, Meta(min_length=1, max_length=limits.KEY_CHARACTERS)]
Blank = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$(?!\n)")]
Visitor = Annotated[str, Meta(pattern=owners.VISITOR_PATTERN)]
BatchId = Annotated[str, Meta(pattern=r"^batch_[0-9a-f]{32}$(?!\n)")]
IfOutdated = Literal["keep", "redo", "refuse"]

RESULT_PREFIX = "job:"  # In place of an upload's id, this names a file that a job has saved.
_MODEL_CHARACTERS = 100


class JobRequest(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Either `provider` and `input`, or `preset` and `params`, or a job that it is `like`."""

    provider: Short | None = None
    input: dict[str, Any] | None = None
    endpoint: Short | None = None
    preset: Short | None = None
    params: dict[str, Any] | None = None
    upload_id: Short | None = None
    metadata: dict[str, Any] | None = None
    max_polls: MaxPolls | None = None
    deadline_seconds: DeadlineSeconds | None = None
    callback_url: Annotated[str, Meta(max_length=2000)] | None = None
    provider_idempotency_key: Annotated[str, Meta(pattern=r"^[!-~]([ -~]{0,253}[!-~])?$(?!\n)")] | None = None
    provider_job_id: Short | None = None
    like: Short | None = None
    tags: dict[str, str] | None = None
    files: Annotated[dict[Blank, Short], Meta(max_length=20)] | None = None
    # For a chain, this labels whose work each step is. Only a chain with the same label reuses a step.
    lineage: Annotated[dict[Blank, Short], Meta(max_length=10)] | None = None
    # A server names one of its users as the job's owner, and that user's cap under `[caps.tiers]`.
    visitor: Visitor | None = None
    tier: Short | None = None
    # This decides what happens if the key has a job, and something else would be sent for the request now.
    if_outdated: IfOutdated | None = None
    batch: BatchId | None = None  # This batch wants the job.
    # These are the caller's names for each blank's file, and for the job's download. If a request is repeated
    # with `batch`, its names replace the stored ones.
    file_names: Annotated[dict[Blank, Short], Meta(max_length=20)] | None = None
    download_name: Short | None = None
    # The price that the caller saw covers only the steps up to the pick of the step named here. If a take has
    # been picked since, the later steps would be bought too, so the request is refused.
    pick_step: Short | None = None

    def is_by_end_user(self, owner: str) -> bool:
        """Whether an end user made the request for this owner's job. With `visitor`, their server did."""
        return owners.is_end_user(owner) and not self.visitor

    def set_by_end_user(self, owner: str) -> tuple[str, ...]:
        """Names the fields that the user wrote. request_view.py hides from tokens those that a server did."""
        names = ("metadata", "tags", "file_names") if self.is_by_end_user(owner) else ()
        return tuple(name for name in names if getattr(self, name) is not None)

    def fingerprint(self) -> str:
        """Hashes the request as it was written, so that editing a preset does not make it another request.

        The clients hash requests too, to make keys: see `auto_key` in payonce_client and `prepare` in
        payonce.js. They keep `lineage`, since that is how a caller asks for a chain with steps of its own.
        """
        asked = replace(self, lineage=None, **dict.fromkeys(NO_PART_OF_A_KEY))
        return hashlib.sha256(msgspec.json.encode(asked, order="sorted")).hexdigest()

    def check_shape(self) -> None:
        tags.check(self.tags or {})
        if self.visitor is not None:
            self.forbid("with `visitor`", "batch")
        if self.like is not None:
            self.forbid("with `like`", "provider_job_id", "provider_idempotency_key", "lineage")
        elif self.preset is not None:
            self.forbid("with `preset`", "provider", "input", "endpoint", "provider_job_id", "files")
        elif self.provider is None:
            raise Rejected("invalid_request", "Give either `provider` and `input`, or `preset`, or `like`.")
        else:
            self.forbid("with `provider`", "params", "upload_id", "lineage")
            if self.provider_job_id is not None:
                self.forbid("with `provider_job_id`", "provider_idempotency_key")
            elif self.input is None:
                raise Rejected("invalid_request", "`input` is required with `provider`.")

    def forbid(self, why: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise Rejected("invalid_request", f"`{name}` cannot be given {why}.")


class PinnedStep(Stored, frozen=True):
    step: Step
    preset: Preset
    fallbacks: dict[str, Preset] = msgspec.field(default_factory=dict)
    take: int | None = None  # A step with takes is pinned once for each. See core/takes.py.

    @property
    def name(self) -> str:
        return self.step.name


class Fallback(Stored, frozen=True):
    name: str
    preset: Preset
    values: dict[str, Value]


class Order(Stored, frozen=True):
    """What to send, fixed when the job is created. Only the links to its files are made later."""

    input: dict[str, Any] | None = None
    values: dict[str, Value] | None = None  # These are set when `input` is a preset's template.
    provider_key: str | None = None
    callback_url: str | None = None
    steps: tuple[PinnedStep, ...] = ()  # A chain has these in place of an `input`.
    revision: int = 1
    fallbacks: tuple[Fallback, ...] = ()
    names_endpoint: bool = False  # If this is false, the endpoint was its provider's default.

    def under(self, fallback: str | None) -> "Order":
        """Gives the order as an attempt at that fallback sends it, with only the later fallbacks left."""
        for position, other in enumerate(self.fallbacks):
            if other.name == fallback:
                later = self.fallbacks[position + 1 :]
                return replace(self, input=other.preset.input, values=other.values, fallbacks=later)
        return self

    def filled(self, links: Mapping[str, str]) -> dict[str, Any]:
        filled: dict[str, Any] = self.input or {}
        if self.values is not None:
            filled = presets.fill(filled, {**self.values, **links})
        elif links:
            filled = presets.fill_only(filled, links)
        return filled

    @property
    def model(self) -> str | None:
        """Names the model that is asked for, under any of the fields that providers use for it."""
        request = self.filled({})
        model = request.get("model") or request.get("model_name") or request.get("version")
        return model[:_MODEL_CHARACTERS] if isinstance(model, str) else None


class Resolved(Struct, frozen=True):
    """A request with nothing left to look up. An upload among its files may not have been made yet."""

    owner: str
    request: JobRequest  # The request is written out in full, as if it had no `like`.
    preset: Preset | None
    provider: str  # For a chain, this is its last step's provider.
    endpoint: str | None
    order: Order
    files: tuple[InputFile, ...] = ()


def check_key(key: object) -> str:
    if not isinstance(key, str | None):
        raise Rejected("invalid_idempotency_key", "`idempotency_key` must be a string.")
    if key is None or not key.strip():
        raise Rejected(
            "missing_idempotency_key", "An Idempotency-Key is required. Use a different one for each job."
        )
    if len(key) > limits.KEY_CHARACTERS:
        message = f"The Idempotency-Key has {len(key)} characters; the limit is {limits.KEY_CHARACTERS}."
        raise Rejected("key_too_long", message)
    if not key.isprintable():
        raise Rejected(
            "invalid_idempotency_key", "The Idempotency-Key has characters that are not printable."
        )
    return key


def upload_id_for(sha256: str) -> str:
    return f"upl_{sha256}"
