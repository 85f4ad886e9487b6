"""The `[polling]` table of payonce.toml, which each provider can override."""

from typing import Annotated

from msgspec import Meta, Struct

from payonce.core import limits

Seconds = Annotated[int, Meta(ge=1, le=limits.MAX_WAIT_SECONDS)]
MaxPolls = Annotated[int, Meta(ge=1, le=limits.MAX_POLLS)]
DeadlineSeconds = Annotated[int, Meta(ge=1, le=limits.MAX_DEADLINE_SECONDS)]

_SECONDS_PER_READ = 2.0


class Polling(Struct, frozen=True, forbid_unknown_fields=True):
    first_wait_seconds: Seconds | None = None
    """Until a model's timing is learned, the first poll comes after this long, or else after 3 seconds."""
    interval_seconds: Seconds | None = None
    """Until a model's timing is learned, later polls are this far apart. Unset, it is 15 seconds and grows
    with the job's age.
    """
    min_interval_seconds: Seconds = 1
    """No wait is shorter than this."""
    max_polls: MaxPolls = limits.MAX_POLLS
    """A job becomes `gave_up` after this many polls."""
    deadline_seconds: DeadlineSeconds = 86_400
    """A job becomes `gave_up` this long after the provider accepts it."""
    learn: bool = True
    """With `false`, payonce does not learn each model's timing."""
    seconds_per_read: Annotated[float, Meta(gt=0, le=600)] = _SECONDS_PER_READ
    """One more poll is made if it saves this many seconds of waiting, on average."""

    @property
    def leaves_waits_to_us(self) -> bool:
        """Whether the config has said nothing about how often to poll."""
        waits = self.first_wait_seconds, self.interval_seconds
        return waits == (None, None) and self.seconds_per_read == _SECONDS_PER_READ
