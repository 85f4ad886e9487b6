"""Lambda: the real handlers, with timeouts and throttling, and with their log kept instead of printed."""

import heapq
import importlib
import json
import logging
import marshal
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

from msgspec import Struct

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.homes import telemetry
from payonce.jobs import services
from payonce.jobs.services import Services
from tests.world.calls import FunctionTimedOut, Invocation, Outside, Throttled
from tests.world.clock import VirtualClock

_HANDLERS = {it: importlib.import_module(f"payonce.handlers.{it}") for it in limits.FUNCTION_SECONDS}
_bugs: ContextVar[list[BaseException] | None] = ContextVar("bugs", default=None)


def _keep_from_output(record: logging.LogRecord) -> bool:
    if (bugs := _bugs.get()) is None:
        return True
    if record.exc_info and (error := record.exc_info[1]) and not isinstance(error, TransientError):
        bugs.append(error)
    return False


telemetry.logger.addFilter(_keep_from_output)


class Context(Struct, frozen=True):
    outside: Outside
    invocation: Invocation
    aws_request_id: str = "request"

    def get_remaining_time_in_millis(self) -> int:
        return int(1000 * (self.invocation.deadline - self.outside.clock.now()))


class Concurrency:
    """An account's concurrency limit.

    Handlers take next to no time here, so each holds its place for `seconds`.
    """

    def __init__(self, clock: VirtualClock, limit: int, seconds: Callable[[str], float]) -> None:
        self._clock = clock
        self._free_at = [0.0] * limit
        self._seconds = seconds

    def __call__(self, function: str) -> bool:
        if self._free_at[0] > self._clock.now():
            return True
        heapq.heapreplace(self._free_at, self._clock.now() + self._seconds(function))
        return False


class Functions:
    def __init__(self, outside: Outside, services_for_one: Callable[[], Services]) -> None:
        # These are the errors that handlers logged, other than those that a retry would fix.
        self.bugs: list[BaseException] = []
        # This is asked before each invocation, with the function's name.
        self.is_throttled: Callable[[str], bool] = lambda function: False
        self._outside = outside
        self._services_for_one = services_for_one
        self.deploy()

    def deploy(self) -> None:
        self._services = {name: self._services_for_one() for name in _HANDLERS}

    def invoke(self, name: str, event: Any) -> Any:
        """Raises what the handler raises, or Crash."""
        if self.is_throttled(name):
            self._outside.meter.throttles += 1
            raise Throttled
        return self._run(self._services[name], name, event)

    def _run(self, container: Services, name: str, event: Any) -> Any:
        return copy_context().run(self._invoke, container, name, event)

    def _invoke(self, container: Services, name: str, event: Any) -> Any:
        outside = self._outside
        outside.meter.invocations[name] += 1
        services.installed.set(container)
        _bugs.set(self.bugs)
        seconds = container.config.function_seconds(name)
        invocation = Invocation(name, event, outside.clock.now() + seconds)
        with outside.within(invocation):
            result = _HANDLERS[name].handler(
                marshal.loads(marshal.dumps(event)), Context(outside, invocation)
            )
        if outside.clock.now() >= invocation.deadline:
            raise FunctionTimedOut
        return None if result is None else json.loads(json.dumps(result))
