"""The usual ways to submit a job, under the same faults, and with the benefit of every doubt.

Each is one function that something durable runs again until it returns the provider's id. From then on
nothing can go wrong for it: the id is never lost, and the result counts as saved.
"""

import datetime
import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any
from unittest import mock

from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)
from aws_lambda_powertools.utilities.idempotency.exceptions import (
    IdempotencyAlreadyInProgressError,
    IdempotencyPersistenceLayerError,
)

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.core.outcomes import Accepted, Credentials
from tests.faults.storm import job_request, storm
from tests.tally import Tally, tally
from tests.world import Crash, World
from tests.world.calls import Invocation

Submit = Callable[..., str]

_TIMEOUT_SECONDS = limits.FUNCTION_SECONDS["submit"]
_POWERTOOLS_CLOCK_READERS = ("base", "persistence.base", "persistence.datarecord", "persistence.dynamodb")


def in_a_storm(provider: str, jobs: int, seed: int, *, powertools: bool, passes_key: bool) -> Tally:
    world = World(f"[providers.{provider}]", seed=seed)
    world.outside.hook = storm(seed)
    submit = _plain(world, provider, passes_key)
    with ExitStack() as stack:
        if powertools:
            submit = stack.enter_context(_with_powertools(world, submit))
        ids = {_until_it_returns(world, submit, number) for number in range(jobs)}
    return tally(world.provider.ledger, known_ids=ids, results=len(ids), flagged=())


def _plain(world: World, name: str, passes_key: bool) -> Submit:
    provider, credentials = world.services.provider(name), Credentials(world.provider.api_key)
    # The engine sends a key wherever there is a header for one, so "no key" is a provider that ignores it.
    world.provider.honours_keys = passes_key

    def submit(number: int) -> str:
        request = job_request(name, number)
        prepared = provider.prepare(request["endpoint"], request["input"], key=str(number), webhook_url=None)
        outcome = provider.send(prepared, request["endpoint"], credentials)
        if not isinstance(outcome, Accepted):
            raise TransientError(outcome.message)
        return outcome.handle.id

    return submit


@contextmanager
def _with_powertools(world: World, submit: Submit) -> Iterator[Submit]:
    """Wraps `submit` in Powertools' decorator, set up as its documentation says but on the virtual clock."""

    def now() -> datetime.datetime:
        return datetime.datetime.fromtimestamp(world.clock.now(), datetime.UTC)

    virtual = SimpleNamespace(datetime=SimpleNamespace(now=now), timedelta=datetime.timedelta)
    client = world.aws.client("dynamodb")
    store = DynamoDBPersistenceLayer("world", key_attr="pk", sort_key_attr="sk", boto3_client=client)
    config = IdempotencyConfig(expires_after_seconds=90 * 86_400)
    context: Any = SimpleNamespace(get_remaining_time_in_millis=lambda: 1000 * _TIMEOUT_SECONDS)
    config.register_lambda_context(context)
    with ExitStack() as stack:
        for name in _POWERTOOLS_CLOCK_READERS:
            module = importlib.import_module(f"aws_lambda_powertools.utilities.idempotency.{name}")
            stack.enter_context(mock.patch.object(module, "dt", virtual))
        yield idempotent_function(
            submit, data_keyword_argument="number", persistence_store=store, config=config
        )


def _until_it_returns(world: World, submit: Submit, number: int) -> str:
    failures = (Crash, TransientError, IdempotencyAlreadyInProgressError, IdempotencyPersistenceLayerError)
    while True:
        invocation = Invocation("rival", number, world.clock.now() + _TIMEOUT_SECONDS)
        with suppress(*failures), world.outside.within(invocation):
            return submit(number=number)
        world.clock.spend(30)
