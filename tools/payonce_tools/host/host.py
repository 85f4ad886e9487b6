"""One process on the embedded home: the same handlers as on AWS, an HTTP server, and perhaps the engine."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from payonce.config.load import parse_config, read_toml
from payonce.config.model import Config
from payonce.core import limits, owners
from payonce.core.clock import Clock
from payonce.core.errors import Stalled
from payonce.homes.embedded.bucket import ROUTE
from payonce.homes.embedded.engine import Engine
from payonce.homes.embedded.folder import Folder
from payonce.homes.embedded.home import EmbeddedHome, KnownProvider
from payonce.homes.embedded.secrets import KeyRule, variable
from payonce.homes.embedded.states import StateMachine
from payonce.jobs.services import Services
from payonce.net.guard import is_loopback
from payonce.net.transport import Exchange, HttpRequest, HttpTransport, NeverConnected, Transport
from payonce.net.web import Web
from payonce.providers import usual_keys
from payonce.providers.description import builtin_names
from payonce.providers.schema import Builtin
from payonce.store import keys
from payonce_tools.host import files, gateway, server
from payonce_tools.host.functions import Functions, read_definition

_CHORES_SECONDS = limits.CALLBACK_HTTP_SECONDS + 5


def read_config(path: Path, environment: Mapping[str, str] = os.environ) -> Config:
    """Reads payonce.toml, and adds each built-in provider whose key is in the environment."""
    given = {name for name, value in environment.items() if value.strip()}
    with_keys = [name for name in builtin_names() if given & {variable(name), usual_keys.VARIABLES.get(name)}]
    return parse_with_builtins(read_toml(path), with_keys)


def parse_with_builtins(document: dict[str, Any], names: Iterable[str]) -> Config:
    """Parses a config as if it had an empty table for each of these built-in providers that it lacks."""
    if isinstance(tables := document.setdefault("providers", {}), dict):
        for name in names:
            tables.setdefault(name, {})
    return parse_config(document)


def open_home(
    folder: Folder, config: Config, environment: Mapping[str, str] = os.environ, clock: Clock | None = None
) -> EmbeddedHome:
    machine = StateMachine(json.loads(read_definition()))
    return EmbeddedHome(folder, machine, _known_providers(config), environment, clock or Clock())


def _known_providers(config: Config) -> dict[str, KnownProvider]:
    return {
        name: KnownProvider(
            key=KeyRule(
                is_optional=(
                    provider.description.self_hosted or not isinstance(provider.description, Builtin)
                )
                and provider.description.is_on_loopback,
                usual_variable=usual_keys.variable_for(name, provider.description),
            ),
            has_slots=provider.account.has_slots,
        )
        for name, provider in config.providers.items()
    }


def stalling_when_offline(transport: Transport) -> Transport:
    """Wraps a transport so that a read which never connected raises Stalled, and so uses up no poll.

    Such a read says nothing of the job, and it may well be our own network that is down.
    """

    def exchange(request: HttpRequest) -> Exchange:
        outcome = transport(request)
        if request.repeatable and isinstance(outcome, NeverConnected):
            raise Stalled("network", f"Could not connect to the provider: {outcome.reason}")
        return outcome

    return exchange


class Host:
    def __init__(self, home: EmbeddedHome, config: Config, on_stall: Callable[[Stalled], None]) -> None:
        self.home = home
        self.functions = Functions(self._use(Services(home, config, home.clock)))
        self.invoke = self.functions.invoke
        self.engine = Engine(home, self.invoke, on_stall)
        self._server: server.Server | None = None
        self._engine_runs = False

    @classmethod
    @contextmanager
    def open(
        cls,
        folder: Folder,
        config: Config,
        on_stall: Callable[[Stalled], None],
        environment: Mapping[str, str] = os.environ,
        clock: Clock | None = None,
    ) -> Iterator[Self]:
        """Opens a data folder, for a command, a program or the pytest fixture alike.

        Leaving the block waits for no paid request, so call `stop` first if the engine has started.
        """
        with closing(open_home(folder, config, environment, clock)) as home:
            host = cls(home, config, on_stall)
            try:
                yield host
            finally:
                host.halt()

    @property
    def config(self) -> Config:
        return self.services.config

    def reconfigure(self, config: Config) -> None:
        """Switches to an edited config. A call that is under way ends on the old one, as in a deploy."""
        self.functions.use(self._use(replace(self.services, config=config)))
        self.home.know(_known_providers(config))
        if self._server:
            self._server.limit_bodies(self._body_bytes)
        self.engine.look_now()

    def admin_key(self) -> str:
        """Returns the folder's own admin key, and makes another if that one has been revoked."""

        def stored() -> str | None:
            secret: str | None = self.home.database.setting("admin_key")
            return secret if secret and keys.find_key(self.home.table, secret) else None

        if secret := stored():
            return secret
        with self.home.folder.alone():
            if (secret := stored()) is None:
                secret = keys.create_key(self.home.table, owners.ADMIN, "this folder's own")[1]
                self.home.database.set("admin_key", secret)
        return secret

    def serve(self, listening: server.Server, public_url: str | None) -> None:
        is_public = bool(public_url and not is_loopback(public_url))
        self.home.serve(public_url or listening.url, is_public=is_public)
        self._answer(listening, threads=32)
        self.start_engine()

    def serve_own_process(self, *, with_engine: bool) -> str:
        """Serves the API on loopback, and returns its URL.

        It takes the last command's port again, so that the links which that command gave out still work.
        """
        listening = None
        if with_engine:
            with suppress(OSError):
                listening = server.Server("127.0.0.1", self.home.database.setting("command_port") or 0)
                with suppress(Stalled):
                    self.home.database.set("command_port", listening.port)
        listening = listening or server.Server("127.0.0.1", 0)
        self.home.own_url = listening.url
        if with_engine:
            for name in ("api", "provider_api"):
                self.functions.services[name] = replace(self.services, home=self.home.for_own_client())
            self.start_engine()
        self._answer(listening, threads=4)
        return listening.url

    def start_engine(self) -> None:
        if not self._engine_runs:
            self._engine_runs = True
            self.engine.start()

    def stop(
        self, *, finish_chores: bool = False, on_waiting: Callable[[int], None] = lambda _: None
    ) -> None:
        """Stops, and waits for each submit that has left, since only its response says what was paid for.

        If the wait is interrupted, calling this again goes on with it.
        """
        if self._engine_runs:
            if finish_chores:
                self.engine.finish_chores(_CHORES_SECONDS)
            self.engine.stop()
            started, said = time.monotonic(), False
            while in_flight := self.engine.submits_in_flight:
                if not said and time.monotonic() > started + 1:
                    said = True
                    on_waiting(in_flight)
                time.sleep(0.01)
        self.halt()

    def halt(self) -> None:
        """Takes no more work and no more requests, and waits for no submit."""
        if self._engine_runs:
            self.engine.stop()
            self._engine_runs = False
        if self._server:
            self._server.stop()
            self._server = None
        for connection in self._connected:
            connection.close()

    def _use(self, services: Services) -> Callable[[str], Services]:
        """Switches to these services, and returns a function that gives each handler its own."""
        network, environment = services.config.network, self.home.environment
        transport = HttpTransport(network, environment)
        web = Web(allow_loopback=False, settings=network, environment=environment)
        self._connected = transport, web
        self.services: Services = replace(services, web=web, transport=transport)
        in_the_engine = replace(self.services, transport=stalling_when_offline(transport))
        return lambda name: self.services if name.endswith("api") else in_the_engine

    @property
    def _body_bytes(self) -> int:
        return self.config.uploads.max_bytes + 2 * gateway.PAYLOAD_BYTES

    def _answer(self, listening: server.Server, threads: int) -> None:
        api = gateway.api(self.invoke)

        def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
            if not environ["PATH_INFO"].startswith(f"{ROUTE}/"):
                return api(environ, start_response)
            return files.answer(self.home, environ, start_response)

        listening.start(app, threads=threads, body_bytes=self._body_bytes)
        self._server = listening
