"""One deployment on AWS: where its parts are, and its workflow, queues and events."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from secrets import token_hex
from typing import Any

from botocore.exceptions import ClientError

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.core.iterables import batched
from payonce.homes import telemetry
from payonce.homes.aws.bucket import S3Bucket
from payonce.homes.aws.clients import Aws, error_code
from payonce.homes.aws.secrets import AwsSecrets
from payonce.homes.aws.table import DynamoTable
from payonce.net.guard import is_loopback

EVENT_SOURCE = "payonce"
_MESSAGES_PER_CALL = 10
_HARMLESS = {
    "start_execution": ("ExecutionAlreadyExists",),
    "describe_execution": ("ExecutionDoesNotExist",),
    "send_task_success": ("TaskTimedOut", "TaskDoesNotExist", "InvalidToken"),
}


@dataclass(frozen=True)
class Settings:
    """Where a deployment's parts are. Each field comes from the variable `PAYONCE_<FIELD>`."""

    deployment: str
    table: str
    inbox_bucket: str
    results_bucket: str
    state_machine_arn: str
    inbox_queue_url: str
    chores_queue_url: str
    callbacks_queue_url: str
    event_bus: str
    api_url: str
    # A provider's secret is named `<prefix>providers/<provider>`, and ours `<prefix>callbacks`.
    secret_prefix: str

    @classmethod
    def from_environment(cls) -> "Settings":
        return cls(**{field.name: os.environ[f"PAYONCE_{field.name.upper()}"] for field in fields(cls)})


class AwsHome:
    in_cloud = True
    quickest_poll_seconds = None

    def __init__(self, settings: Settings, aws: Aws, secrets: AwsSecrets | None = None) -> None:
        self.settings = settings
        self.aws = aws
        self.deployment = settings.deployment
        self.api_url = settings.api_url
        self.is_public = not is_loopback(settings.api_url)
        self.table = DynamoTable(aws, settings.table)
        self.inbox = S3Bucket(aws, settings.inbox_bucket)
        self.results = S3Bucket(aws, settings.results_bucket)
        self.workflow = StepFunctions(aws, settings.state_machine_arn)
        self.queues = Sqs(aws, settings)
        self.secrets = secrets or AwsSecrets(aws, settings.secret_prefix)

    def publish(self, event_type: str, detail: bytes) -> None:
        entry = {
            "EventBusName": self.settings.event_bus,
            "Source": EVENT_SOURCE,
            "DetailType": event_type,
            "Detail": detail.decode(),
        }
        reply = self.aws.call("events", "put_events", Entries=[entry])
        if reply.get("FailedEntryCount"):
            code = reply["Entries"][0].get("ErrorCode")
            raise TransientError(f"EventBridge did not take the event: {code}")

    def count(self, metric: telemetry.Metric) -> None:
        telemetry.count(self.deployment, metric)

    def hold_claim(self) -> AbstractContextManager[tuple[str, int | None]]:
        """Gives a lease that outlasts the function, so Lambda kills the holder before the lease ends."""
        return nullcontext((token_hex(8), limits.CLAIM_LEASE_SECONDS))

    def claim_is_held(self, token: str) -> bool:
        return False  # A claim with no lease came from a migrated folder, which sends nothing more.

    def settled_time(self, now: float) -> float:
        return now

    def may_send(self, job_id: str) -> bool:
        return True

    def take_on(self, job_id: str) -> None:
        """Does nothing, since any function may send any job."""

    def may_call(self, provider: str) -> bool:
        return True

    def check_can_start(self, provider: str) -> None:
        """Does nothing. The function that creates jobs cannot read keys, so only Submit finds one missing."""


class StepFunctions:
    def __init__(self, aws: Aws, state_machine_arn: str) -> None:
        self._aws = aws
        self._arn = state_machine_arn

    def start(self, name: str, job_id: str) -> None:
        state = json.dumps({"job_id": job_id})
        self._call("start_execution", stateMachineArn=self._arn, name=name, input=state)

    def status(self, name: str) -> str | None:
        arn = f"{self._arn.replace(':stateMachine:', ':execution:')}:{name}"
        found = self._call("describe_execution", executionArn=arn)
        return str(found["status"]) if found else None

    def wake(self, task_token: str, job_id: str) -> None:
        self._call("send_task_success", taskToken=task_token, output=json.dumps({"job_id": job_id}))

    def _call(self, operation: str, **arguments: str) -> Any:
        try:
            return self._aws.call("stepfunctions", operation, **arguments)
        except ClientError as error:
            if error_code(error) not in _HARMLESS[operation]:
                raise
            return None


class Sqs:
    def __init__(self, aws: Aws, settings: Settings) -> None:
        self._aws = aws
        self._urls: dict[str, str] = {it: getattr(settings, f"{it}_queue_url") for it in limits.QUEUES}

    def send(self, queue: str, body: str, *, delay_seconds: int = 0) -> None:
        url = self._urls[queue]
        self._aws.call("sqs", "send_message", QueueUrl=url, MessageBody=body, DelaySeconds=delay_seconds)

    def send_all(self, queue: str, bodies: Iterable[str]) -> None:
        """Sends in batches. A batch that fails is reported at the end, so that it holds back no later one."""
        failure = None
        for batch in batched(bodies, _MESSAGES_PER_CALL):
            try:
                self._send_batch(queue, batch)
            except TransientError as error:
                failure = error
        if failure:
            raise failure

    def postpone(self, queue: str, receipt: str, seconds: int) -> None:
        self._aws.call(
            "sqs",
            "change_message_visibility",
            QueueUrl=self._urls[queue],
            ReceiptHandle=receipt,
            VisibilityTimeout=seconds,
        )

    def _send_batch(self, queue: str, bodies: Sequence[str]) -> None:
        entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(bodies)]
        reply = self._aws.call("sqs", "send_message_batch", QueueUrl=self._urls[queue], Entries=entries)
        if failed := reply.get("Failed"):
            raise TransientError(f"SQS did not take {len(failed)} messages: {failed[0].get('Code')}")
