"""The errors that callers act on differently."""

from typing import Literal


class ConfigError(Exception):
    """payonce.toml is wrong. Each problem starts with the dotted key that it is about."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class TransientError(Exception):
    """Trying again may work. The workflow's Retry matches this exact class name."""


class Rejected(Exception):
    """The request cannot be served as it stands, and nothing was charged for it."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        status: int = 400,
        reset_at: float | None = None,
        job_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.reset_at = reset_at
        self.job_id = job_id  # This names the job that stands in the request's way, if one does.


class InternalError(Exception):
    """A fault of ours or of the deployment, which trying again will not fix."""


class Stalled(Exception):
    """This machine cannot go on for now. The step is run again later, and counts against no limit."""

    def __init__(self, cause: Literal["storage", "network", "another_process"], message: str) -> None:
        super().__init__(message)
        self.cause = cause
