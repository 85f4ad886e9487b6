"""The one place where an error becomes a message and an exit code."""

from typing import Any

import typer
from typer.core import TyperGroup

from payonce.core import shell
from payonce.core.errors import ConfigError, Rejected, Stalled
from payonce_client import PayonceError, ProviderPaused, Refused, Unavailable, WaitStopped
from payonce_tools.cli.repeated_options import refuse_repeats
from payonce_tools.connection import connect
from payonce_tools.terminal import output
from payonce_tools.terminal.exits import OLDER_DEPLOYMENT, WANTS_JSON, Exit, Failure


class ReportingGroup(TyperGroup):
    """Runs a command and reports whatever it raises, so that commands need no `try`."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if not ctx.resilient_parsing:  # A line that the shell is completing is not run.
            refuse_repeats(ctx, command, rest)
        return name, command, rest

    def invoke(self, ctx: Any) -> Any:
        try:
            with connect.opened:
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Typer ends quietly on this, as `payonce list | head` needs.
        except (Failure, PayonceError, ConfigError, Rejected, Stalled, OSError) as error:
            failure = _as_failure(error)
        output.note(f"Error: {failure.message}", "red")
        for hint in failure.hints:
            output.note(f"  {hint}")
        if ctx.meta.get(WANTS_JSON):
            problem = {"code": failure.code, "message": failure.message, "hints": failure.hints}
            output.print_json({"error": problem})
        raise typer.Exit(failure.exit)


def _as_failure(error: Exception) -> Failure:
    match error:
        case Failure():
            return error
        case ProviderPaused():
            return Failure(error.message, code=error.code, exit=Exit.NEEDS_ATTENTION)
        case WaitStopped():
            hint = f"Wait again with: payonce watch {shell.quote(error.job_id)}"
            return Failure(error.message, hint, code="wait_stopped", exit=Exit.NO_ANSWER)
        case Unavailable():
            return Failure(error.message, code=error.code, exit=Exit.NO_ANSWER)
        case Refused(reset_at=str()):
            return Failure(error.message, f"The cap resets at {error.reset_at}.", code=error.code)
        case Refused(job_id=str(job_id)):
            return Failure(error.message, f"To see that job: payonce get {job_id}", code=error.code)
        case PayonceError(code="not_configured" | "unauthorized"):
            hint = (
                "For a deployment, set PAYONCE_URL and PAYONCE_API_KEY. Each `payonce dev` prints new ones."
            )
            # A second folder would pay again for the first one's keys.
            local = "To work on this machine, go to your data folder. If you have none: payonce init --local"
            hints = (local, hint) if error.code == "not_configured" else (hint,)
            return Failure(error.message, *hints, code=error.code)
        case Refused(code="job_not_found"):
            hint = "To find a job by its idempotency key: payonce list --key KEY"
            return Failure(error.message, hint, code=error.code)
        case Refused(code="no_such_route"):
            return Failure(*OLDER_DEPLOYMENT, code=error.code)
        case PayonceError() | Rejected():
            return Failure(error.message, code=error.code)
        case Stalled():
            return Failure(str(error), code=f"{error.cause}_unavailable")
        case ConfigError():
            return Failure("The configuration cannot be used.", *error.problems, code="invalid_config")
        case OSError(filename=name, strerror=str(reason)) if name:
            return Failure(f"{name}: {reason}.", code="file_error")
    return Failure(str(error))
