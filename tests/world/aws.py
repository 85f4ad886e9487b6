"""Hands the handlers the in-memory services in place of boto3's clients."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from payonce.homes.aws.clients import Aws
from payonce.homes.aws.secrets import CACHE_SECONDS, AwsSecrets
from tests.world.calls import Fault, Outside, aws_error
from tests.world.clock import VirtualClock

# boto3 does these without a call.
_LOCAL = ("meta", "generate_presigned_url", "generate_presigned_post")


class MemoryClient:
    def __init__(self, outside: Outside, name: str, service: object) -> None:
        self._outside = outside
        self._name = name
        self._service = service

    def __getattr__(self, operation: str) -> Any:
        method: Callable[..., Any] = getattr(self._service, operation)
        if operation in _LOCAL:
            return method

        def call(**arguments: Any) -> Any:
            return self._outside.call(
                self._name,
                operation,
                arguments,
                lambda: method(**arguments),
                lambda fault: _fail(fault, operation, arguments),
            )

        setattr(self, operation, call)
        return call


def _fail(fault: Fault, operation: str, arguments: Mapping[str, Any]) -> NoReturn:
    if fault == "conflict" and operation == "transact_write_items":
        others = [{"Code": "None"}] * (len(arguments["TransactItems"]) - 1)
        reasons = [*others, {"Code": "TransactionConflict"}]
        raise aws_error("TransactionCanceledException", CancellationReasons=reasons)
    if fault == "conflict" and operation in ("put_item", "update_item", "delete_item"):
        raise aws_error("TransactionConflictException")
    if fault in ("conflict", "refuse"):
        raise aws_error("ThrottlingException")
    raise aws_error("InternalServerError", status=500)


class MemoryAws(Aws):
    def __init__(self, outside: Outside, services: Mapping[str, object]) -> None:
        self._clients = {name: MemoryClient(outside, name, service) for name, service in services.items()}

    def client(self, service: str) -> Any:
        return self._clients[service]


class SecretsManager:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def get_secret_value(self, *, SecretId: str) -> dict[str, str]:
        if SecretId not in self.values:
            raise aws_error("ResourceNotFoundException")
        return {"SecretString": self.values[SecretId]}


class VirtualSecrets(AwsSecrets):
    """Caches secrets as `AwsSecrets` does, but by the virtual clock."""

    def __init__(self, aws: Aws, prefix: str, clock: VirtualClock) -> None:
        super().__init__(aws, prefix)
        self._clock = clock
        self._cache: dict[str, tuple[float, str]] = {}

    def _read(self, name: str, fresh: bool) -> str:
        if fresh or self._cache.get(name, (0, ""))[0] <= self._clock.now():
            self._cache[name] = (self._clock.now() + CACHE_SECONDS, super()._read(name, True))
        return self._cache[name][1]
