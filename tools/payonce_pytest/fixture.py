"""What a test gets: the embedded home in a temporary folder, and a say in how its jobs end."""

import functools
import json
import logging
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import pytest

from payonce.config.load import read_toml
from payonce.config.model import Config
from payonce.core import job as stored
from payonce.core import money, takes
from payonce.core.clock import Clock
from payonce.core.errors import ConfigError
from payonce.core.outcomes import Reading
from payonce.core.rules import chains
from payonce.homes.embedded.folder import Folder
from payonce.homes.embedded.secrets import variable
from payonce.homes.telemetry import logger
from payonce.jobs import save, watch
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services
from payonce.net.web import Web
from payonce.providers.description import builtin_names
from payonce.providers.engine import Provider
from payonce_client import Client, Job, homes
from payonce_pytest.providers import RUNNING, Charge, Ledger, NextJob, ScriptedProvider, Success, no_network
from payonce_tools.host import logs
from payonce_tools.host.host import Host, parse_with_builtins
from payonce_tools.host.runner import active_job_ids
from payonce_tools.host.server import Server

Files = Iterable[bytes | os.PathLike[str]]

_TIMEOUT_SECONDS = 30  # This only keeps a fault from hanging the test.
_FAILURE = "The job failed, as the test asked."


@dataclass(frozen=True)
class Callback:
    """A callback as it would have been posted, with its signature."""

    url: str
    headers: dict[str, str]
    body: bytes

    @property
    def path(self) -> str:
        """Returns the URL's path and query, to give to an app's test client."""
        return urlsplit(self.url)._replace(scheme="", netloc="").geturl() or "/"

    def json(self) -> Any:
        return json.loads(self.body)


class Payonce:
    """A test's deployment, whose jobs end when the test says so.

    A job stays running until the test ends it, or the app waits for it, which makes it succeed.
    """

    def __init__(self, host: Host) -> None:
        self._host, self._ledger, self._web = host, Ledger(), _RecordingWeb(allow_loopback=False)
        self._moving = threading.Lock()
        self._svc = host.services = _ScriptedServices(
            host.home, host.config, host.home.clock, web=self._web, transport=no_network, ledger=self._ledger
        )
        host.functions.services.update(dict.fromkeys(host.functions.services, self._svc))
        self.api_key = host.admin_key()
        server = Server("127.0.0.1", 0)
        self.url = server.url
        host.serve(server, None)
        host.home.serve(server.url, is_public=True)  # As on AWS, a provider may get a link to a file.
        self.client = Client(self.url, self.api_key)

    @property
    def charges(self) -> list[Charge]:
        """Returns the providers' charges, oldest first, once every job that can be sent has been."""
        self._settle()
        return list(self._ledger.charges.values())

    @property
    def callbacks(self) -> list[Callback]:
        """Returns the callbacks so far, oldest first. They are kept here, and never sent."""
        self._settle()
        return list(self._web.callbacks)

    def finish(
        self,
        job: Job | str | None = None,
        *,
        output: Any = None,
        files: Files | None = None,
        cost_usd: str | None = None,
    ) -> Job:
        """Makes a job succeed now, by default the oldest running one.

        For a chain, the arguments give its last step's result. If a pick comes first, they give each take's
        result, and the chain then waits for the pick.
        """
        __tracebackhide__ = True
        success = _success(output, files, cost_usd)
        named, paid = self._running(job)
        while True:
            planned = named.chain.steps if named.chain else ()
            is_last = not named.chain or len(named.chain.job_ids) == takes.before_a_pick(planned, planned)
            self._end(paid, success if is_last else Success())
            if is_last and not (named.chain and self._svc.jobs.require(named.id).active):
                return self.client.get(named.id)
            named, paid = self._running(job)

    def fail(self, job: Job | str | None = None, *, code: str = "failed", message: str = _FAILURE) -> Job:
        """Makes a job fail at its provider now. In a chain, the step under way fails."""
        __tracebackhide__ = True
        named, paid = self._running(job)
        self._end(paid, Reading("failed", error_code=code, error_message=message))
        return self.client.get(named.id)

    def will_succeed(
        self, *, output: Any = None, files: Files | None = None, cost_usd: str | None = None
    ) -> None:
        """Makes the next job succeed. Each call to a `will_` method is for one job, in order."""
        self._plan(NextJob(_success(output, files, cost_usd)))

    def will_fail(self, *, code: str = "failed", message: str = _FAILURE) -> None:
        self._plan(NextJob(Reading("failed", error_code=code, error_message=message)))

    def will_keep_running(self) -> None:
        """Keeps the next job running, even if the app waits for it, until `finish` or `fail` is called."""
        self._plan(NextJob(RUNNING))

    def will_lose_reply(self) -> None:
        """Makes the provider charge for the next job, and loses its response.

        If the provider takes no idempotency key, the job becomes `unconfirmed`.
        """
        self._plan(NextJob(loses_reply=True))

    def _plan(self, plan: NextJob) -> None:
        self._settle()  # The plan must not go to a job that was made before it.
        self._ledger.plans.append(plan)

    def _running(self, job: Job | str | None) -> tuple[stored.Job, stored.Job]:
        """Returns the named job and the job that is at a provider, which for a chain is its current step."""
        __tracebackhide__ = True
        self._settle()
        if job is None:
            if not (running := [it for it in self._active() if it.attempt.handle]):
                _fail("No job is running.")
            return (oldest := min(running, key=lambda it: it.created_at)), oldest
        if (named := self._svc.jobs.get(job if isinstance(job, str) else job.id)) is None:
            _fail(f"This test has no job {job if isinstance(job, str) else job.id}.")
        if named.awaits_pick:
            _fail(f"{named.id} waits for a pick. Give one of its `takes` to `client.pick`.")
        under_way = chains.pending(named, steps_of(self._svc, named)) or [named]
        if (paid := min(under_way, key=lambda it: it.status != "running")).status != "running":
            _fail(f"{named.id} is {paid.status}, and not running.")
        return named, paid

    def _end(self, job: stored.Job, ending: Success | Reading) -> None:
        assert job.attempt.handle
        self._ledger.end(job.attempt.handle.id, ending)
        self._settle()

    def _waited_for(self, job: Job) -> None:
        ids = {job.id, *(step.job_id for step in job.steps or ())}
        for active in (it for it in self._active() if it.id in ids):
            with self._ledger.lock:
                handle = active.attempt.handle
                if handle and handle.id in self._ledger.charges.keys() - self._ledger.endings.keys():
                    self._ledger.end(handle.id, Success())
        self._move_on()

    def _active(self) -> list[stored.Job]:
        return self._svc.jobs.get_many(list(active_job_ids(self._host)))

    def _settle(self) -> None:
        """Moves the jobs on until nothing more would happen by itself."""
        __tracebackhide__ = True
        until = time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < until:
            self._move_on()
            self._host.engine.finish_chores(_TIMEOUT_SECONDS)
            if not self._move_on():
                return
        _fail(f"payonce's jobs were still moving after {_TIMEOUT_SECONDS} s.")

    def _move_on(self) -> bool:
        """Does now what the next poll would do. Returns False if there was nothing to do or to wait for."""
        svc, moved = self._svc, False
        with self._moving:
            for job in self._active():
                if job.chain:
                    moved |= not any(it.active for it in svc.jobs.get_many(job.chain.job_ids))
                elif (handle := job.attempt.handle) is None:
                    moved |= not job.attempt.waiting
                    if job.status == "submitting" and not self._host.engine.submits_in_flight:
                        self._skip_a_pause()
                elif self._ledger.endings.get(handle.id, RUNNING) is not RUNNING:
                    moved = True
                    if (job := job if job.result.links else watch.look(svc, job)).active:
                        save.save(svc, job)
        return moved

    def _skip_a_pause(self) -> None:
        """Moves the clock past the pause that a job takes after a lost response, before it goes on."""
        clock = self._svc.clock
        assert isinstance(clock, _SkippingClock)
        clock.ahead += min(self._host.home.timers.seconds_to_next(), 10)
        self._host.engine.look_now()


class _SkippingClock(Clock):
    ahead = 0.0

    def now(self) -> float:
        return super().now() + self.ahead


class _RecordingWeb(Web):
    @functools.cached_property
    def callbacks(self) -> list[Callback]:
        return []

    def post(self, url: str, body: bytes, headers: Mapping[str, str], *, allow_loopback: bool = False) -> int:
        self.callbacks.append(Callback(url, dict(headers), body))
        return 200


@dataclass(frozen=True)
class _ScriptedServices(Services):
    ledger: Ledger = field(default_factory=Ledger)

    def provider(self, name: str) -> Provider:
        return ScriptedProvider(name, self.config.provider(name).description, self.ledger)


class _StandIn(homes.Home):
    longest_pause = 0.02

    def __init__(self, url: str, token: str, on_wait: Callable[[Job], None]) -> None:
        super().__init__(url, token)
        self._on_wait = on_wait

    def waiting_for(self, job: Job) -> None:
        if job.active:
            self._on_wait(job)


@contextmanager
def running(config_path: Path | None) -> Iterator[Payonce]:
    try:
        config = _config(config_path, config_path and config_path.is_file() and config_path.read_bytes())
    except ConfigError as error:
        pytest.fail(f"{config_path} cannot be used:\n{error}", pytrace=False)
    with ExitStack() as opened:
        opened.enter_context(logs.sent_to(sys.stderr, logging.ERROR))
        scratch = opened.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        folder = Folder(Path(scratch), create=True)
        folder.secret = "the same in every test"  # An app may read its callback secret only once.
        keys = {variable(name): "simulated-key" for name in config.providers}
        host = opened.enter_context(
            Host.open(folder, config, lambda stalled: logger.error(str(stalled)), keys, _SkippingClock())
        )
        deployment = Payonce(host)
        opened.callback(host.stop)
        opened.callback(setattr, homes, "stand_in", homes.stand_in)
        homes.stand_in = _StandIn(deployment.url, deployment.api_key, deployment._waited_for)
        deployment.client.me()  # The first call imports the API, which the test should not wait for.
        yield deployment


@functools.lru_cache(maxsize=8)
def _config(path: Path | None, version: object) -> Config:
    """Adds every built-in provider, since on one machine a provider needs only a key and no table.

    `version` is the file's bytes, so that the cache never gives a config from before an edit.
    """
    return parse_with_builtins(read_toml(path) if path else {}, builtin_names())


def _success(output: Any, files: Files | None, cost_usd: str | None) -> Success:
    """Checks the arguments now, so that a mistake fails the test and does not leave a job that never ends."""
    if isinstance(files, bytes | str | os.PathLike | Mapping):
        raise TypeError("`files` is a list of bytes or paths. payonce names the files itself.")
    read = (
        None
        if files is None
        else tuple(it if isinstance(it, bytes) else Path(it).read_bytes() for it in files)
    )
    if read and not all(read):
        raise ValueError("A result file cannot be empty.")
    if cost_usd is not None and (not isinstance(cost_usd, str) or money.amount(cost_usd) is None):
        raise ValueError('`cost_usd` is dollars as text, such as "0.40".')
    return Success(json.loads(json.dumps(output, allow_nan=False)), read, cost_usd)


def _fail(message: str) -> NoReturn:
    __tracebackhide__ = True
    pytest.fail(message)
