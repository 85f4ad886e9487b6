"""What every handler shares: its services, its log keys, and the names that its errors leave under."""

import functools
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from payonce.config.load import load_config
from payonce.core import limits, redact
from payonce.core.errors import InternalError, Stalled, TransientError
from payonce.homes.telemetry import about_job, about_request, logger
from payonce.jobs.services import Services, installed
from payonce.net.web import Web

Event = dict[str, Any]
T = TypeVar("T")

# On Lambda, boto3 is imported now, since start-up has a whole processor. The embedded home never needs boto3.
if "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
    import payonce.homes.aws.home  # noqa: F401


class Message(NamedTuple):
    body: str
    receives: int


def lambda_entry(function: Callable[[Services, Event, Any], T]) -> Callable[[Event, Any], T]:
    @functools.wraps(function)
    def handler(event: Event, context: Any) -> T:
        about_request(getattr(context, "aws_request_id", None))
        if isinstance(state := event.get("state"), dict) and "job_id" in state:
            about_job(state["job_id"])
        try:
            return function(installed.get() or _on_lambda(), event, context)
        except Stalled:
            raise
        # The workflow's Retry matches a class name exactly, so a subclass would never be retried.
        except TransientError as error:
            logger.warning("A transient error", reason=redact.message(str(error)))
            raise TransientError(redact.message(str(error))) from None
        except Exception as error:
            logger.exception("An unexpected error")
            raise InternalError(f"{type(error).__name__}: the function's log has the details.") from None

    return handler


def each_message(
    svc: Services,
    queue: str,
    event: Event,
    handle: Callable[[Message], None],
    retry_delay: Callable[[int], int] | None = None,
) -> Event:
    """Handles each message from a queue. Only those that failed come back, after a delay."""
    usual = math.ceil(limits.QUEUES[queue].retry_seconds / svc.clock.speed)
    failures = []
    for record in event["Records"]:
        logger.thread_safe_remove_keys(["job_id"])
        receives = int(record["attributes"]["ApproximateReceiveCount"])
        try:
            handle(Message(record["body"], receives))
        except Stalled:
            raise
        except Exception:
            logger.exception("A message failed, and goes back to its queue")
            failures.append({"itemIdentifier": record["messageId"]})
            # If this fails, the message comes back at the end of its visibility timeout.
            with suppress(Exception):
                delay = retry_delay(receives) if retry_delay else usual
                svc.home.queues.postpone(queue, record.get("receiptHandle", ""), delay)
    return {"batchItemFailures": failures}


@functools.cache
def _on_lambda() -> Services:
    from payonce.homes.aws.clients import Aws
    from payonce.homes.aws.home import AwsHome, Settings

    allow_loopback = os.environ.get("PAYONCE_ALLOW_LOOPBACK") == "1"
    return Services(
        AwsHome(Settings.from_environment(), Aws()),
        replace(load_config(Path(os.environ["PAYONCE_CONFIG"])), is_deployed=True),
        allow_loopback=allow_loopback,
        web=Web(allow_loopback=allow_loopback),
    )
