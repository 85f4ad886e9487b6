"""A whole deployment on loopback: the real handlers and the real state machine, on moto."""

import secrets
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

from payonce.config.load import parse_config
from payonce.core import limits, owners
from payonce.core.clock import Clock
from payonce.core.job import Job
from payonce.homes.embedded.secrets import variable
from payonce.jobs import search
from payonce.jobs.services import Services
from payonce.net.guard import is_loopback
from payonce.net.web import Web
from payonce.providers import usual_keys
from payonce.store import keys
from payonce_tools.dev import emulator, patches, providers, resources
from payonce_tools.dev.delivery import EventSources
from payonce_tools.dev.home import CountingHome
from payonce_tools.host import gateway, server
from payonce_tools.host.functions import Functions
from payonce_tools.simulator import Simulator

_IN_MEMORY_WARNING = (
    "`payonce dev` keeps its jobs in memory, and this provider is not simulated. Once dev stops, the same "
    "idempotency key is paid for again and an unsaved result is lost. For real work, use `payonce init "
    "--local`."
)


def usable_keys(
    document: dict[str, Any], environment: Mapping[str, str], real: Collection[str]
) -> dict[str, str]:
    """Returns the provider keys that may be used: those for a server on loopback, or named in `real`.

    A key that only happens to be in the shell must not spend money from a stack that forgets its jobs.
    """
    given = document.get("providers")
    tables = given if isinstance(given, dict) else {}  # Parsing the config reports any other mistake.
    on_loopback = [
        name
        for name, table in tables.items()
        if isinstance(table, dict) and is_loopback(str(table.get("base_url")))
    ]
    names = {variable(name, kind) for name in (*real, *on_loopback) for kind in ("API_KEY", "WEBHOOK_SECRET")}
    keys = {name: value for name, value in environment.items() if name in names}
    for name in usual_keys.VARIABLES.keys() & set(real):
        description = parse_config({"providers": {name: tables.get(name, {})}}).provider(name).description
        if (usual := usual_keys.variable_for(name, description)) and not keys.get(variable(name), "").strip():
            keys[variable(name)] = environment.get(usual, "")
    return {name: value for name, value in keys.items() if value}


class LocalStack:
    """A running deployment of `document`, which is payonce.toml, parsed.

    The provider keys in `environment` are used only for servers on loopback, and for the `real` providers.
    """

    def __init__(
        self,
        document: dict[str, Any],
        *,
        port: int = 0,
        speed: float = 1,
        environment: Mapping[str, str] | None = None,
        real: Collection[str] = (),
        all_builtins: bool = False,
        list_prices: bool = False,
    ) -> None:
        self.name = name = f"payonce-{secrets.token_hex(4)}"
        self.clock = Clock(speed)
        self._environment, self._real, self._all_builtins = environment or {}, real, all_builtins
        self._list_prices = list_prices
        self.providers = self._set_up(document)
        self._gateway = server.Server("127.0.0.1", port)
        self.api_url = self._gateway.url
        self.aws_endpoint = emulator.endpoint()
        self.aws = emulator.LocalAws()
        self.settings, self.queues = resources.create(
            self.aws, name, self.api_url, speed, self.providers.credentials
        )
        self.metrics: Counter[str] = Counter()
        self.services = self._services()
        self.functions = Functions(lambda name: self._services())
        self.api_key = keys.create_key(self.services.table, owners.ADMIN, "payonce dev")[1]

        patches.speeds[name] = speed
        for function in limits.FUNCTION_SECONDS:
            patches.functions[resources.function_arn(name, function)] = partial(
                self.functions.invoke, function
            )
        self._gateway.start(gateway.api(self.functions.invoke))
        self.delivery = EventSources(self.aws, self.queues, self.functions.invoke, speed)
        self.delivery.start()

    def reconfigure(self, document: dict[str, Any]) -> None:
        """Switches to an edited config, or raises ConfigError with nothing changed."""
        old, new = self.providers, self._set_up(document, earlier=self.providers)
        changed = {name: it for name, it in new.credentials.items() if it != old.credentials.get(name)}
        resources.store_credentials(self.aws, self.settings.secret_prefix, changed)
        self.providers = new
        self.services = self._services()
        self.functions.use(lambda name: self._services())
        for name, simulator in old.simulators.items():
            if new.simulators.get(name) is not simulator:
                simulator.stop()

    def _set_up(
        self, document: dict[str, Any], earlier: providers.Providers | None = None
    ) -> providers.Providers:
        usable = usable_keys(document, self._environment, self._real)
        return providers.set_up(
            document,
            usable,
            self.clock,
            all_builtins=self._all_builtins,
            list_prices=self._list_prices,
            earlier=earlier,
        )

    def _services(self) -> Services:
        """Makes services with their own cache of secrets, as each Lambda function has."""
        home = CountingHome(self.settings, self.aws, self.metrics)
        warnings = dict.fromkeys(self.providers.real, _IN_MEMORY_WARNING)
        return Services(
            home,
            self.providers.config,
            self.clock,
            allow_loopback=True,
            web=Web(allow_loopback=True),
            warnings=warnings,
        )

    @property
    def simulators(self) -> dict[str, Simulator]:
        return self.providers.simulators

    @property
    def outputs(self) -> dict[str, str]:
        return {
            "api_url": self.api_url,
            "api_key": self.api_key,
            "aws_endpoint": self.aws_endpoint,
            "inbox_bucket": self.settings.inbox_bucket,
            "results_bucket": self.settings.results_bucket,
            "state_machine_arn": self.settings.state_machine_arn,
        }

    def unfinished_jobs(self) -> list[Job]:
        jobs: list[Job] = []
        cursor = None
        while True:
            page, cursor = search.page(self.services, search.Filter(), cursor=cursor, limit=100)
            jobs += [job for job in page if not job.terminal]
            if cursor is None:
                return jobs

    def stop(self) -> None:
        self.delivery.stop()
        self._gateway.stop()
        states = self.aws.client("stepfunctions")
        pages = states.get_paginator("list_executions").paginate(
            stateMachineArn=self.settings.state_machine_arn
        )
        for execution in pages.search("executions[?status == 'RUNNING']"):
            with suppress(states.exceptions.ClientError):  # The execution may have ended meanwhile.
                states.stop_execution(executionArn=execution["executionArn"])
        for simulator in self.simulators.values():
            simulator.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
