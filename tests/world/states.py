"""Step Functions, on the embedded home's interpreter: executions, their task tokens and their timeouts."""

import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from payonce.core.errors import InternalError, TransientError
from payonce.homes.embedded.states import End, Position, StateMachine
from tests.world.calls import Crash, Outside, aws_error
from tests.world.messages import Invoke

_START_SECONDS = 0.05


@dataclass
class Execution:
    name: str
    input: str
    state: str
    data: Any
    status: str = "RUNNING"
    output: Any = None
    error: str | None = None
    retries: Mapping[int, int] = field(default_factory=dict)
    token: str | None = None  # This is the task token that the execution sleeps on.

    @property
    def position(self) -> Position:
        return Position(self.state, self.data, self.retries)


class MemoryStepFunctions:
    """Step Functions in memory.

    `definition` names each function as `${name}`. `on_failure` is given EventBridge's event.
    """

    def __init__(
        self,
        definition: Mapping[str, Any],
        outside: Outside,
        invoke: Invoke,
        on_failure: Callable[[dict[str, Any]], None],
    ) -> None:
        self.executions: dict[str, Execution] = {}
        self.running: dict[str, Execution] = {}
        self._definition = definition
        self._outside = outside
        self._clock = outside.clock
        self._invoke = invoke
        self._on_failure = on_failure
        self._tokens = map(str, itertools.count(1))

    def start_execution(self, *, stateMachineArn: str, name: str, input: str) -> dict[str, str]:
        if (known := self.executions.get(name)) is None:
            execution = Execution(name, input, self._definition["StartAt"], json.loads(input))
            self.executions[name] = self.running[name] = execution
            self._clock.after(_START_SECONDS, lambda: self._run(execution))
            self._clock.after(self._definition["TimeoutSeconds"], lambda: self.end(execution, "TIMED_OUT"))
        elif known.status != "RUNNING" or known.input != input:
            raise aws_error("ExecutionAlreadyExists")
        return {"executionArn": f"{stateMachineArn.replace(':stateMachine:', ':execution:')}:{name}"}

    def describe_execution(self, *, executionArn: str) -> dict[str, str]:
        if (execution := self.executions.get(executionArn.rpartition(":")[2])) is None:
            raise aws_error("ExecutionDoesNotExist")
        return {"status": execution.status}

    def send_task_success(self, *, taskToken: str, output: str) -> None:
        execution = self.running.get(taskToken.rpartition(":")[0])
        if execution is None or execution.token != taskToken:
            raise aws_error("TaskTimedOut")
        execution.token = None
        step = self._machine.succeeded(execution.position, output)
        self._clock.after(_START_SECONDS, lambda: self._go_on(execution, step))

    def end(self, execution: Execution, status: str = "ABORTED") -> None:
        if self.running.pop(execution.name, None):
            execution.status = status
            if status != "SUCCEEDED":
                detail = {"name": execution.name, "status": status, "input": execution.input}
                self._on_failure({"source": "aws.states", "detail": detail})

    @property
    def _machine(self) -> StateMachine:
        return StateMachine(self._definition)

    def _run(self, execution: Execution) -> None:
        if execution.status != "RUNNING":
            return
        self._outside.meter.transitions += 1
        if self._machine.state(execution.position)["Type"] == "Task":
            self._task(execution)
        elif isinstance(step := self._machine.through(execution.position), Position) and not step.wait:
            self._enter(execution, step)
        else:
            self._go_on(execution, step)

    def _enter(self, execution: Execution, step: Position) -> None:
        execution.state, execution.data, execution.retries = step.state, step.data, step.retries
        self._run(execution)

    def _task(self, execution: Execution) -> None:
        machine, at = self._machine, execution.position
        sleeps = machine.state(at)["Resource"].endswith(".waitForTaskToken")
        token = execution.token = f"{execution.name}:{next(self._tokens)}" if sleeps else None

        def fail(error: str, message: str) -> None:
            if execution.token == token:  # Otherwise the execution has been woken already.
                execution.token = None
                self._go_on(execution, machine.failed(at, error, message))

        try:
            result = self._invoke(*machine.call(at, execution.name, token))
        except Crash as crash:
            return fail(crash.error, "Killed.")
        except (TransientError, InternalError) as error:
            return fail(type(error).__name__, str(error))
        if sleeps:
            timeout = machine.state(at)["TimeoutSeconds"]
            return self._clock.after(timeout, lambda: fail("States.Timeout", "No answer."))
        return self._go_on(execution, machine.succeeded(at, result))

    def _go_on(self, execution: Execution, step: Position | End) -> None:
        if isinstance(step, End):
            execution.output, execution.error = step.output, step.error
            self.end(execution, step.status)
        else:
            self._clock.after(step.wait, lambda: self._enter(execution, step))
