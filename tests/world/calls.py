"""The one place that every call out of a handler passes: it is counted here, and can be broken here."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from botocore.exceptions import ClientError
from msgspec import Struct

from tests.world.clock import VirtualClock

T = TypeVar("T")

Fault = Literal[
    "crash_before",  # A crash kills the invocation.
    "crash_after",
    "fail_before",  # A failure is an error that does not say whether the call took effect.
    "fail_after",
    "refuse",  # This error says that the call had no effect: it was throttled, or never connected.
    "conflict",  # A DynamoDB write meets another transaction, and any other call is refused.
    "repeat",  # boto3 lost a reply and sent the call again. Only AWS calls are ever repeated.
]

_READS = ("get", "batch_get", "query", "head", "list", "describe", "poll", "result", "download")


class Crash(BaseException):
    """The invocation was killed. This is no `Exception`, so that no handler can catch it."""

    error = "Runtime.ExitError"  # Step Functions reports the failure under this name.


class FunctionTimedOut(Crash):
    error = "Sandbox.Timedout"


class Throttled(Crash):
    """Lambda did not run the function."""

    error = "Lambda.TooManyRequestsException"


class Call(Struct, frozen=True):
    function: str
    service: str  # This is an AWS service, "provider" or "callback".
    operation: str  # This is boto3's method, or the simulator's route.
    arguments: Mapping[str, Any]
    event: Any  # The function was invoked with this event.

    @property
    def is_read(self) -> bool:
        return self.operation.startswith(_READS)

    def __str__(self) -> str:
        return f"{self.function}: {self.service}.{self.operation}"


@dataclass
class UsageMeter:
    """What the handlers used. Whatever is done from outside a handler is free."""

    # Each key is a service and an operation.
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    invocations: Counter[str] = field(default_factory=Counter)
    throttles: int = 0
    transitions: int = 0
    items_read: int = 0
    read_units: float = 0
    write_units: int = 0  # This includes the indexes' writes.

    @property
    def aws_calls(self) -> int:
        return sum(n for (service, _), n in self.calls.items() if service not in ("provider", "callback"))


class Invocation(Struct, frozen=True):
    function: str
    event: Any
    deadline: float


class Outside:
    def __init__(self, clock: VirtualClock, call_seconds: float) -> None:
        self.clock = clock
        self.call_seconds = call_seconds
        self.meter = UsageMeter()
        # This hook is asked for a fault before each call. It may first run the clock or other invocations,
        # which pauses this one.
        self.hook: Callable[[Call], Fault | None] | None = None
        self.invocation: Invocation | None = None

    @contextmanager
    def within(self, invocation: Invocation | None) -> Iterator[None]:
        outer, self.invocation = self.invocation, invocation
        try:
            yield
        finally:
            self.invocation = outer

    def call(
        self,
        service: str,
        operation: str,
        arguments: Mapping[str, Any],
        work: Callable[[], T],
        fail: Callable[[Fault], T],
    ) -> T:
        """Makes one call to the outside by running `work`, with any fault that the hook chooses.

        `fail` gives, or raises, what the caller sees in place of a reply.
        """
        if (invocation := self.invocation) is None:
            return work()
        fault = None
        if self.hook:
            # The hook's own calls are neither counted nor broken. `within` would cost more than most hooks.
            self.invocation = None
            try:
                fault = self.hook(Call(invocation.function, service, operation, arguments, invocation.event))
            finally:
                self.invocation = invocation
        self.clock.spend(self.call_seconds)
        if self.clock.now() >= invocation.deadline:
            raise FunctionTimedOut
        if fault == "crash_before":
            raise Crash
        self.meter.calls[service, operation] += 1
        if fault is None:
            return work()
        if fault in ("fail_before", "refuse", "conflict"):
            return fail(fault)
        # boto3 gives a transaction a token, under which DynamoDB applies it once.
        if fault == "repeat" and (service in ("provider", "callback") or operation == "transact_write_items"):
            return work()
        try:
            work()
        except ClientError:
            if fault == "repeat":
                raise
        if fault == "crash_after":
            raise Crash
        return work() if fault == "repeat" else fail(fault)


def aws_error(code: str, message: str = "", *, status: int = 400, **more: Any) -> ClientError:
    response: Any = {
        "Error": {"Code": code, "Message": message},
        "ResponseMetadata": {"HTTPStatusCode": status},
        **more,
    }
    return ClientError(response, "call")
