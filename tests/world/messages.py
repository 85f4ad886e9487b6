"""SQS, with Lambda reading one message at a time, and EventBridge."""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from payonce.core import limits
from payonce.core.errors import InternalError, TransientError
from tests.world.calls import Crash, Throttled
from tests.world.clock import VirtualClock

Invoke = Callable[[str, Any], Any]

_DELIVERY_SECONDS = 0.02
_THROTTLED_SECONDS = 10  # This is a guess, since AWS says only that Lambda backs off.


def queue_url(queue: str) -> str:
    return f"https://sqs.world.invalid/{queue}"


@dataclass
class _Message:
    id: str
    queue: str
    body: str
    receives: int = 0
    visible_at: float = 0


class MemorySqs:
    def __init__(self, clock: VirtualClock, invoke: Invoke) -> None:
        self.pending: dict[str, _Message] = {}
        # This has the dead letters' bodies, by the queue that they came from.
        self.dead: dict[str, list[str]] = defaultdict(list)
        self._clock = clock
        self._invoke = invoke
        self._ids = map(str, itertools.count(1))

    def send_message(self, *, QueueUrl: str, MessageBody: str, DelaySeconds: int = 0) -> dict[str, Any]:
        message = _Message(next(self._ids), QueueUrl.rpartition("/")[2], MessageBody)
        self.pending[message.id] = message
        self._hide(message, DelaySeconds + _DELIVERY_SECONDS)
        return {"MessageId": message.id}

    def send_message_batch(self, *, QueueUrl: str, Entries: list[Mapping[str, Any]]) -> dict[str, Any]:
        for entry in Entries:
            delay = entry.get("DelaySeconds", 0)
            self.send_message(QueueUrl=QueueUrl, MessageBody=entry["MessageBody"], DelaySeconds=delay)
        return {"Successful": [{"Id": entry["Id"]} for entry in Entries]}

    def change_message_visibility(self, *, QueueUrl: str, ReceiptHandle: str, VisibilityTimeout: int) -> None:
        if message := self.pending.get(ReceiptHandle):
            self._hide(message, VisibilityTimeout)

    def _hide(self, message: _Message, seconds: float) -> None:
        message.visible_at = round(self._clock.now() + seconds, 6)
        self._clock.after(seconds, lambda: self._deliver(message))

    def _deliver(self, message: _Message) -> None:
        if message.id not in self.pending or self._clock.now() < message.visible_at:
            return
        queue = limits.QUEUES[message.queue]
        if message.receives == queue.receives:
            self.dead[message.queue].append(self.pending.pop(message.id).body)
            return
        message.receives += 1
        self._hide(message, queue.visibility_seconds)
        self._hand_over(message, message.visible_at)

    def _hand_over(self, message: _Message, held_until: float) -> None:
        record = {
            "messageId": message.id,
            "receiptHandle": message.id,
            "body": message.body,
            "attributes": {"ApproximateReceiveCount": str(message.receives)},
            "eventSource": "aws:sqs",
        }
        function = limits.QUEUES[message.queue].function
        try:
            if not self._invoke(function, {"Records": [record]})["batchItemFailures"]:
                self.pending.pop(message.id, None)
        except Throttled:
            # Lambda keeps the message and tries again, until its visibility timeout runs out.
            if self._clock.now() + _THROTTLED_SECONDS < held_until:
                self._clock.after(_THROTTLED_SECONDS, lambda: self._hand_over(message, held_until))
        except (Crash, TransientError, InternalError):
            pass


class EventBridge:
    def __init__(self) -> None:
        self._details: list[str] = []

    @property
    def events(self) -> list[dict[str, Any]]:
        """Returns the detail of each event that the handlers have put."""
        return [json.loads(detail) for detail in self._details]

    def put_events(self, *, Entries: list[Mapping[str, str]]) -> dict[str, Any]:
        self._details += [entry["Detail"] for entry in Entries]
        return {"FailedEntryCount": 0, "Entries": [{} for _ in Entries]}
