"""How callers ask for a plan. The answer is `payonce_wire.Plan`."""

from typing import Annotated

from msgspec import Meta, Struct

from payonce.core.request import CallerKey, JobRequest, Short

MOST_PER_CALL = 100


class Wanted(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A `request` with or without its `key`, a `key` alone for its current job, or a `job_id` alone."""

    key: CallerKey | None = None
    request: JobRequest | None = None
    job_id: Short | None = None
    # This gives the size in bytes of each upload that has not been made yet, by the upload's id.
    sizes: Annotated[dict[Short, Annotated[int, Meta(ge=0)]], Meta(max_length=100)] = {}
