"""`payonce migrate`."""

from typing import Annotated

import typer

from payonce.core import shell
from payonce.core.wording import counted
from payonce_tools.connection import embedded
from payonce_tools.host import migration
from payonce_tools.terminal import output
from payonce_tools.terminal.exits import Exit, Failure
from payonce_tools.terminal.options import STACK_HELP, Config, Data, Json
from payonce_tools.terminal.progress import Meter

_CUT_SHORT = (
    "Nothing is lost. Run this again: until then, the deployment refuses the idempotency keys that have "
    "not moved yet."
)


def migrate(
    stack: Annotated[
        str, typer.Option(metavar="NAME", help=f"Move to this CloudFormation stack. {STACK_HELP}")
    ],
    config: Config = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Move the data folder's jobs, results and API keys to a deployment on AWS.

    The folder then starts no more jobs.
    """
    from payonce_tools.connection import aws  # boto3 is slow to import.

    data = embedded.require_data_folder(data)
    with embedded.hosting(data, embedded.config_for(data, config)) as hosted, Meter() as meter:
        to, deployed = aws.migration_destination(stack)
        try:
            with aws.explaining_aws_errors():
                jobs = migration.migrate(
                    hosted.home, hosted.services, to, lambda *n: meter.show("Carrying", *n)
                )
        except Failure as failure:
            raise Failure(failure.message, _CUT_SHORT) from None
        except KeyboardInterrupt:
            raise Failure("Interrupted.", _CUT_SHORT, code="interrupted", exit=Exit.INTERRUPTED) from None
    both = [{"owner": job.owner, "key": job.key, "id": job.id} for job in jobs["held_by_both"]]
    counts = {"carried": len(jobs["carried"]), "there_already": len(jobs["there_already"])}
    if as_json:
        output.print_json({"api_url": to.api_url, **counts, "held_by_both": both})
        return
    output.say(
        f"Moved {counted(counts['carried'], 'job')}; {counts['there_already']:,} there already.", "green"
    )
    if both:
        output.say(
            "The data folder and the deployment both have a job under these idempotency keys. Each keeps "
            "its own:",
            "yellow",
        )
        output.print_table(("OWNER", "IDEMPOTENCY KEY", "ID"), (tuple(it.values()) for it in both))
    if missing := {job.provider for it in jobs.values() for job in it if not job.terminal} - set(deployed):
        output.say(
            f"Unfinished jobs need {', '.join(sorted(missing))} in the deployed payonce.toml.", "yellow"
        )
    set_url = shell.set_variable("PAYONCE_URL", to.api_url)
    output.say(f"This folder starts no more jobs. Its API keys now work at: {set_url}")
    output.say(f"Provider keys are not moved. Store each with: payonce secrets set NAME --stack {stack}")
    output.say("Callbacks have a new secret there: payonce callback-secret")
