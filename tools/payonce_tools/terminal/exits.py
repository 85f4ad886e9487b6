"""Exit codes, and the error that ends a command with one."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from payonce_client import Job

WANTS_JSON = "payonce.json"
# This message and its advice are all that a command offers a deployment that lacks one of its routes.
OLDER_DEPLOYMENT = (
    "The deployment is older than this command. Nothing was started.",
    "Deploy it again with this version of payonce.",
)


class Exit(IntEnum):
    OK = 0
    ERROR = 1
    USAGE = 2
    JOB_FAILED = 3
    NEEDS_ATTENTION = 4
    NO_ANSWER = 5  # The API was silent or we stopped waiting. The job, if there is one, goes on.
    INTERRUPTED = 130


class Failure(Exception):
    """Ends a command with a message, and with a line of advice for each hint."""

    def __init__(self, message: str, *hints: str, code: str = "error", exit: Exit = Exit.ERROR) -> None:
        super().__init__(message)
        self.message = message
        self.hints = hints
        self.code = code
        self.exit = exit


def misuse(message: str, *hints: str) -> Failure:
    return Failure(message, *hints, code="invalid_arguments", exit=Exit.USAGE)


@contextmanager
def needing_extra(command: str, extra: str) -> Iterator[None]:
    """Says how to install an optional extra, if the block cannot import one of its packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"`payonce {command}` needs payonce's `{extra}` extra: {error.name} is not installed."
        hint = f"In payonce's repository, run: pip install -e '.[{extra}]'"
        raise Failure(message, hint, code="missing_extra") from None


def exit_for(job: Job) -> Exit:
    if job.needs_attention or job.blocked:
        return Exit.NEEDS_ATTENTION
    if job.status == "succeeded" and job.error:  # Its result is no longer there.
        return Exit.ERROR
    return Exit.JOB_FAILED if job.terminal and job.status != "succeeded" else Exit.OK
