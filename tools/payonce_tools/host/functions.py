"""Runs the real handlers as Lambda would: each with its own services."""

import importlib
import itertools
import time
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from payonce.core import limits
from payonce.jobs import services
from payonce.jobs.services import Services

Handler = Callable[[Any, Any], Any]
Invoke = Callable[[str, Any], Any]

_invocations = itertools.count(1)
# This names the function that is being invoked, for whoever records its AWS calls.
running: ContextVar[str | None] = ContextVar("running_function", default=None)


@dataclass(frozen=True)
class LambdaContext:
    seconds: int
    aws_request_id: str = field(default_factory=lambda: f"local-{next(_invocations)}")
    started: float = field(default_factory=time.monotonic)

    def get_remaining_time_in_millis(self) -> int:
        return int(1000 * (self.seconds - (time.monotonic() - self.started)))


class _Handlers(dict[str, Handler]):
    """Imports each handler when it is first called, so that a command loads only those that it uses."""

    def __missing__(self, name: str) -> Handler:
        self[name] = importlib.import_module(f"payonce.handlers.{name}").handler
        return self[name]


class Functions:
    def __init__(self, services_for: Callable[[str], Services]) -> None:
        self.handlers = _Handlers()
        self.use(services_for)

    def use(self, services_for: Callable[[str], Services]) -> None:
        self.services = {name: services_for(name) for name in limits.FUNCTION_SECONDS}

    def invoke(self, name: str, event: Any) -> Any:
        return copy_context().run(self._invoke, name, event)

    def _invoke(self, name: str, event: Any) -> Any:
        running.set(name)
        services.installed.set(self.services[name])
        context = LambdaContext(self.services[name].config.function_seconds(name))
        return self.handlers[name](event, context)


def read_definition() -> str:
    """Returns the state machine that the construct deploys, without importing the CDK."""
    package = find_spec("payonce_cdk")
    assert package
    return Path(str(package.origin)).with_name("workflow.asl.json").read_text(encoding="utf-8")
