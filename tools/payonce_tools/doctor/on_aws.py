"""The checks that need AWS credentials: the inbox bucket's trigger, and who hears the alarms."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from payonce.core.job import STAND_IN
from payonce.inbox.intake import INBOX_PREFIX
from payonce.net.guard import is_loopback
from payonce.store import keys
from payonce.store.blobs import report_key
from payonce_tools.connection.aws import Stack, explaining_aws_errors
from payonce_tools.connection.connect import connect
from payonce_tools.connection.remote import Connection
from payonce_tools.doctor import end_to_end
from payonce_tools.doctor.end_to_end import Broken, Trial, soon
from payonce_tools.doctor.findings import Finding, ok, warning
from payonce_tools.terminal.exits import Failure
from payonce_tools.terminal.options import DEFAULT_STACK
from payonce_wire import media_types

_NOT_TRIGGERED = (
    "If it has none, check that the bucket sends events to EventBridge, and that the FileArrived rule and "
    "the inbox queue's trigger are enabled. A new bucket can need 15 minutes, so try again then."
)


@contextmanager
def reach(stack_name: str | None, *, finds_stack: bool) -> Iterator[tuple[Connection, Stack | None]]:
    """Connects to the named stack with a temporary API key, or else to PAYONCE_URL."""
    if stack_name is None:
        client = connect()
        yield client, _stack_at(client.url) if finds_stack else None
        return
    stack = Stack(stack_name)
    with explaining_aws_errors(), keys.temporary_admin_key(stack.table, "payonce doctor") as key:
        yield Connection(stack.api_url, key), stack


def _stack_at(url: str) -> Stack | None:
    """Returns the default stack, if AWS credentials reach it and its API is the one at this URL."""
    with suppress(Failure):
        if not is_loopback(url) and (stack := Stack(DEFAULT_STACK)).api_url == url:
            return stack
    return None


def through_the_inbox(trial: Trial, stack: Stack) -> Iterator[Finding]:
    try:
        with explaining_aws_errors():
            _drop_a_file(trial, stack)
    except Failure as error:
        yield _not_checked("inbox", error, "list, read, write and delete versions in both buckets")
    else:
        yield ok("inbox", "A file in the inbox bucket started a job, which succeeded.")


def _drop_a_file(trial: Trial, stack: Stack) -> None:
    key, content = f"{INBOX_PREFIX}{STAND_IN}/{secrets.token_hex(8)}", secrets.token_bytes(64)
    stack.inbox.write(key, [content], media_types.UNKNOWN)
    try:
        # A listing raises if it is denied, while a HEAD would make that look like a missing report.
        if not soon(lambda: list(stack.results.versions(report_key(key))), bool):
            message = f"A file in the inbox bucket had no report after {end_to_end.PATIENCE_SECONDS} seconds."
            raise Broken("inbox", message, trial.advice("inbox", _NOT_TRIGGERED))
        report = json.loads(b"".join(stack.results.read(report_key(key))))
        if not report["accepted"]:
            raise Broken(
                "inbox", f"The file was refused: {report['error']['message']}", trial.advice("inbox")
            )
        with trial.part("inbox", "api"):
            job = trial.client.get(report["job_id"])
        with trial.removing(job):
            list(trial.workflow_steps(trial.wait(job), content))
    finally:
        for bucket, name in ((stack.inbox, key), (stack.results, report_key(key))):
            bucket.delete(bucket.versions(name))


def _not_checked(check: str, error: Failure, needed: str) -> Finding:
    """Warns that a call with the user's own credentials failed, which says nothing of the deployment."""
    return warning(check, f"This was not checked. {error.message}", f"Use AWS credentials that may {needed}.")


def alarms(stack: Stack) -> Finding:
    try:
        with explaining_aws_errors():
            confirmed, pending = stack.alarm_subscriptions()
    except Failure as error:
        return _not_checked("alarms", error, "list the subscriptions of the alarms' topic")
    if confirmed:
        return ok("alarms", f"Subscribers to the alarms: {confirmed}.")
    if pending:
        fix = "Follow the link in the e-mail from AWS Notifications."
        return warning("alarms", "Alarms go to nobody, since their subscription is not confirmed.", fix)
    fix = "Give PayOnce an `alarm_email` in app.py and deploy, or subscribe to the AlarmTopicArn output."
    return warning("alarms", "Alarms go to nobody, so a job that needs a person could go unnoticed.", fix)
