"""What moto needs changed to run many Lambda invocations, quickly, in one process."""

import io
import json
import time
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from moto.core.common_models import BaseModel
from moto.dynamodb import models as dynamodb
from moto.stepfunctions.parser.asl.component.common.retry.jitter_strategy_decl import JitterStrategyDecl
from moto.stepfunctions.parser.asl.component.state.exec.state_task import lambda_eval_utils
from moto.stepfunctions.parser.asl.component.state.wait.wait_function.wait_function import WaitFunction
from moto.stepfunctions.parser.models import StepFunctionsParserBackend
from moto.stepfunctions.parser.utils import TMP_THREADS

# The keys are function ARNs and state machine names.
functions: dict[str, Callable[[Any], Any]] = {}
speeds: dict[str, float] = {}


def apply() -> None:
    _replace(lambda_eval_utils, "boto_client_for", lambda **_: SimpleNamespace(invoke=_invoke))
    _patch_starts()
    _speed_up_waits()
    _roll_back_cheaply()
    _forget_what_is_gone()


def _replace(owner: object, name: str, value: object) -> None:
    """Sets an attribute of moto's, which mypy would refuse as an assignment."""
    setattr(owner, name, value)


def _invoke(FunctionName: str, Payload: bytes, **_: Any) -> dict[str, Any]:
    """Calls a Task's handler in this process, and reports an exception by class name, as Lambda does."""
    reply: dict[str, Any] = {
        "StatusCode": 200,
        "ResponseMetadata": {"HTTPHeaders": {}, "HTTPStatusCode": 200},
    }
    try:
        result = functions[FunctionName](json.loads(Payload))
    except Exception as error:
        result = {"errorType": type(error).__name__, "errorMessage": str(error)}
        reply["FunctionError"] = "Unhandled"
    return reply | {"Payload": io.BytesIO(json.dumps(result).encode())}


def _patch_starts() -> None:
    start = StepFunctionsParserBackend.start_execution

    def start_named(
        self: Any, state_machine_arn: str, name: str | None = None, *more: Any, **options: Any
    ) -> Any:
        TMP_THREADS.clear()  # moto keeps every thread that it ever made here, and nothing reads them.
        # AWS makes up a name for an execution that is given none.
        return start(self, state_machine_arn, name or str(uuid.uuid4()), *more, **options)

    _replace(StepFunctionsParserBackend, "start_execution", start_named)


def _forget_what_is_gone() -> None:
    """Stops moto from keeping every object that it ever made, such as the copies in each listing."""
    _replace(BaseModel, "__new__", staticmethod(lambda cls, *_, **__: object.__new__(cls)))


def _speed(env: Any) -> float:
    return speeds.get(env.states.context_object.context_object_data["StateMachine"]["Name"], 1)


def _speed_up_waits() -> None:
    def wait(_: object, env: Any, wait_seconds: int) -> None:
        until = time.monotonic() + wait_seconds / _speed(env)
        while env.is_running() and (left := until - time.monotonic()) > 0:
            env.program_state_event.wait(left)

    jitter = JitterStrategyDecl._eval_body

    def retry_delay(self: Any, env: Any) -> None:
        jitter(self, env)
        env.stack.append(env.stack.pop() / _speed(env))

    _replace(WaitFunction, "_wait_interval", wait)
    _replace(JitterStrategyDecl, "_eval_body", retry_delay)


def _roll_back_cheaply() -> None:
    """Makes a transaction copy only the items that it touches, where moto copies the table for each."""
    transact = dynamodb.DynamoDBBackend.transact_write_items
    copy = dynamodb.copy  # type: ignore[attr-defined]

    def transact_with_undo(self: Any, transact_items: list[dict[str, Any]]) -> None:
        undo = []
        for write in (next(iter(it.values())) for it in transact_items):
            table = self.get_table(write["TableName"])
            keys = self.get_keys_value(table, write.get("Key") or write["Item"])
            undo.append((table, keys, copy.deepcopy(table.get_item(*keys))))
        try:
            transact(self, transact_items)
        except Exception:
            for table, keys, item in undo:
                table.delete_item(*keys)
                if item is not None:
                    table.items[keys[0]][keys[1]] = item
            raise

    def all_but_tables(value: Any) -> Any:
        return value if isinstance(value, dynamodb.Table) else copy.deepcopy(value)  # type: ignore[attr-defined]

    _replace(dynamodb, "copy", SimpleNamespace(deepcopy=all_but_tables, copy=copy.copy))
    _replace(dynamodb.DynamoDBBackend, "transact_write_items", transact_with_undo)
