"""One cold start, in a process of its own. The parent pickles the task to stdin and reads the result.

It imports nothing but `pickle` and `time` before the clock starts.
"""

import pickle
import sys
import time
from typing import Any


def real(function: str, event: object, calls: list[Any]) -> object:
    import importlib
    from types import SimpleNamespace

    from botocore.client import BaseClient

    make_call = BaseClient._make_api_call  # type: ignore[attr-defined]

    def recorded(client: Any, operation: str, arguments: dict[str, Any]) -> Any:
        calls.append((client.meta.service_model.service_name, operation, dict(arguments)))
        return make_call(client, operation, arguments)

    BaseClient._make_api_call = recorded  # type: ignore[attr-defined]
    context = SimpleNamespace(aws_request_id="cold", get_remaining_time_in_millis=lambda: 300_000)
    return importlib.import_module(f"payonce.handlers.{function}").handler(event, context)


def bare(aws_calls: list[Any], http_calls: list[Any]) -> None:
    """Does the least that a handler can: it imports three libraries, logs once and makes the same calls."""
    import contextlib

    import boto3
    import requests
    from aws_lambda_powertools import Logger
    from botocore.exceptions import ClientError

    Logger(service="bare").info("Invoked")
    clients: dict[str, Any] = {service: boto3.client(service) for service in {call[0] for call in aws_calls}}
    for service, operation, arguments in aws_calls:
        with contextlib.suppress(ClientError):  # A conditional write cannot succeed twice.
            clients[service]._make_api_call(operation, arguments)
    for method, url, headers, body in http_calls:
        requests.request(method, url, headers=headers, data=body, timeout=30)


def peak_megabytes() -> float:
    """Reads this process's peak from /proc, since getrusage would report the parent's."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main() -> None:
    kind, *arguments = pickle.load(sys.stdin.buffer)
    out, sys.stdout = sys.stdout.buffer, sys.stderr
    calls: list[Any] = []
    result, started = None, time.process_time()
    if kind == "real":
        result = real(arguments[0], arguments[1], calls)
    else:
        bare(*arguments)
    pickle.dump((result, calls, time.process_time() - started, peak_megabytes()), out)


if __name__ == "__main__":
    main()
