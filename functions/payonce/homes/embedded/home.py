"""One process's view of a data folder, as a Home."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple, Self

from payonce.core.clock import Clock
from payonce.core.errors import Rejected, Stalled
from payonce.core.job import STAND_IN
from payonce.homes.embedded.bucket import FolderBucket, VersionedBucket
from payonce.homes.embedded.database import Database, stopping
from payonce.homes.embedded.folder import Folder
from payonce.homes.embedded.secrets import FolderSecrets, KeyRule
from payonce.homes.embedded.settled_time import settled_time
from payonce.homes.embedded.states import StateMachine
from payonce.homes.embedded.table import SqliteTable
from payonce.homes.embedded.timers import Timers
from payonce.homes.telemetry import Metric

# Vendors allow about this many status reads a second, and the rate leaves most of a processor to sending and
# saving.
_POLLS_A_SECOND = 64


class KnownProvider(NamedTuple):
    key: KeyRule
    has_slots: bool


class Announcement(NamedTuple):
    """What a running `payonce serve` tells the commands beside it."""

    process: str
    url: str
    is_public: bool
    providers: list[str]  # These are the providers that it can send to.


class EmbeddedHome:
    in_cloud = False

    def __init__(
        self,
        folder: Folder,
        machine: StateMachine,
        providers: Mapping[str, KnownProvider],
        environment: Mapping[str, str],
        clock: Clock,
    ) -> None:
        self.folder = folder
        self.clock = clock
        self.environment = environment
        self.deployment = folder.deployment
        self.database = database = Database(folder)
        self.table = SqliteTable(database)
        self.timers = self.workflow = self.queues = Timers(folder, database, machine, clock)
        self.inbox, self.results = self._buckets(lambda: self.api_url)
        self.secrets = FolderSecrets(folder, database, environment)
        self.know(providers)

        self.own_url = "http://127.0.0.1"
        # A command sends only its own jobs. `serve` sends all, and sets `_serves_publicly` to say whether its
        # URL is public.
        self.own_jobs: set[str] = set()
        self._serves_publicly: bool | None = None
        self._announced: Announcement | None = None
        self._claims: set[str] = set()
        self._closing = False

    @property
    def api_url(self) -> str:
        """Prefers the URL of a running `serve`, since its links will outlive a command's."""
        return server.url if (server := self.server()) else self.own_url

    @property
    def is_public(self) -> bool:
        return server.is_public if (server := self.server()) else False

    @property
    def quickest_poll_seconds(self) -> int:
        """Gives the shortest wait between a job's polls, in the seconds of the home's clock.

        Each job is polled once a real second, unless there are so many that they must share the rate.
        """
        return math.ceil(self.clock.speed * max(1, self.timers.executions / _POLLS_A_SECOND))

    def know(self, providers: Mapping[str, KnownProvider]) -> None:
        self.secrets.know({name: it.key for name, it in providers.items()})
        self.providers_with_slots = [name for name, it in providers.items() if it.has_slots]

    def serve(self, url: str, *, is_public: bool) -> None:
        self.own_url, self._serves_publicly = url, is_public
        with suppress(Stalled):  # If this stalls, the engine announces the server again later.
            self.announce()

    def announce(self) -> None:
        """Records this `serve` in the database, when its details change or the recorded one has ended."""
        if self._serves_publicly is None:
            return
        if (own := self._own_announcement()) != self._announced or not self._live_server():
            self.database.set("server", list(own))
            self._announced = own

    def server(self) -> Announcement | None:
        return self._live_server() if self._serves_publicly is None else self._own_announcement()

    def for_own_client(self) -> Self:
        """Returns this home with links to this process, so that a command's transfers need no `serve`."""
        view = copy.copy(self)
        view.inbox, view.results = self._buckets(lambda: self.own_url)
        return view

    def close(self) -> None:
        """Closes the home, but only after any submit under way has stored the provider's answer."""
        # If the timers' changes cannot be written, the next start finds their work again.
        with suppress(Stalled):
            self.timers.flush()
        self._closing = True
        self._finish_closing()

    def publish(self, event_type: str, detail: bytes) -> None:
        """Does nothing, since there is no event bus here. A callback carries the same news."""

    def count(self, metric: Metric) -> None:
        """Does nothing, since there are no metrics here."""

    @contextmanager
    def hold_claim(self) -> Iterator[tuple[str, None]]:
        """Gives a claim with no lease, since a sleeping process can wake after any lease and send."""
        self.folder.check_room()
        self._claims.add(token := f"{self.folder.process}.{token_hex(8)}")
        try:
            if self._closing:
                raise stopping()
            yield token, None
        except Exception as error:
            # The job may still show this claim, so other processes must be told that it ended.
            if not isinstance(error, Stalled):
                with suppress(OSError):
                    self._end_mark(token).touch()
            raise
        finally:
            self._claims.remove(token)
            self._finish_closing()

    def claim_is_held(self, token: str) -> bool:
        """Whether the submit that took this claim may still be running.

        To other processes, a claim lasts while its holder lives, unless the holder has marked it as ended.
        """
        if self.folder.is_own(holder := token.partition(".")[0]):
            return token in self._claims
        return self.folder.is_held(holder) and not self._end_mark(token).exists()

    def settled_time(self, now: float) -> float:
        return settled_time(self.database, now)

    def may_send(self, job_id: str) -> bool:
        return self._serves_publicly is not None or job_id in self.own_jobs

    def take_on(self, job_id: str) -> None:
        if self._serves_publicly is None:
            self.own_jobs.add(job_id)

    def may_call(self, provider: str) -> bool:
        return provider in self.callable_providers()

    def callable_providers(self) -> frozenset[str]:
        return self.secrets.callable() | {STAND_IN}

    def check_can_start(self, provider: str) -> None:
        self.table.check_unsealed()
        if not (
            self.may_call(provider)
            or provider in self.secrets.callable(fresh=True)
            or ((server := self.server()) and provider in server.providers)
        ):
            advice = f"Set {self.secrets.variables(provider)}, or run `payonce secrets set {provider}`."
            raise Rejected(
                "no_provider_key", f"There is no provider key for {provider}. {advice}", status=422
            )
        self.folder.check_room()

    def _buckets(self, url: Callable[[], str]) -> tuple[VersionedBucket, FolderBucket]:
        """Returns the inbox and the results bucket, whose links start with `url`."""
        return VersionedBucket(self.folder, url, lambda: None), FolderBucket(
            self.folder, url, self.database.scrub
        )

    def _finish_closing(self) -> None:
        if self._closing and not self._claims:
            self.database.close()
            self.folder.close()

    def _end_mark(self, token: str) -> Path:
        """Names the file that marks a claim's end. It is cleared with its process's other leftovers."""
        return self.folder.path / "tmp" / token

    def _live_server(self) -> Announcement | None:
        told = self.database.setting("server")
        return Announcement(*told) if told and self.folder.is_held(told[0]) else None

    def _own_announcement(self) -> Announcement:
        providers = sorted(self.secrets.callable())
        return Announcement(self.folder.process, self.own_url, bool(self._serves_publicly), providers)
