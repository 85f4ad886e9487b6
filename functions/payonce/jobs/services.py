"""Everything outside the process that the use cases talk to, in one replaceable place."""

import base64
import hmac
import math
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial

from payonce.config.model import Config
from payonce.core import owners
from payonce.core.clock import Clock
from payonce.core.job import STAND_IN
from payonce.core.outcomes import Credentials
from payonce.homes.interfaces import ChoreMessage, Home, Table
from payonce.homes.telemetry import Metric, logger
from payonce.net.transport import Transport, http_transport
from payonce.net.web import Web
from payonce.providers import stand_in
from payonce.providers.engine import Provider
from payonce.store.blobs import Blobs
from payonce.store.jobs import JobStore
from payonce.store.models import KeptModel, KnownModels
from payonce.store.shards import ShardMemory, Shards


@dataclass
class CatalogVisit:
    """What one call of ours has learned from providers' catalogues, by provider and model."""

    asks: bool
    refreshes: bool
    seconds_left: float = 8
    seen: dict[tuple[str, str], KeptModel] = field(default_factory=dict)
    asked: set[tuple[str, str]] = field(default_factory=set)


@dataclass
class Memory:
    """What one process remembers from one call to the next. Losing it costs only some reads."""

    shards: ShardMemory = field(default_factory=ShardMemory)
    models: KnownModels = field(default_factory=KnownModels)
    applied_job_days: int | None = None  # chores/retention.py has finished its pass for this value.
    # This says when `_probe` in jobs/submit.py last read a new job at each provider.
    probed_at: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Services:
    home: Home
    config: Config
    clock: Clock = field(default_factory=Clock)
    allow_loopback: bool = False
    web: Web = field(default_factory=lambda: Web(allow_loopback=False))
    transport: Transport = http_transport
    # This is what callers must be told before they pay at a provider, by its name.
    warnings: Mapping[str, str] = field(default_factory=dict)
    # A nudge is a message that a chore is due. Nudges are off in the function that does the chores, which
    # would otherwise send messages to itself.
    nudges: bool = True
    # This gives the time until Lambda kills the function, which must not cut off a paid request.
    seconds_left: Callable[[], float] = lambda: math.inf
    memory: Memory = field(default_factory=Memory)
    catalog_visit: CatalogVisit | None = None  # `models.visit` sets this.

    @property
    def table(self) -> Table:
        return self.home.table

    @property
    def calls_back_to_loopback(self) -> bool:
        """Whether a callback may go to a loopback address.

        Only an API key or the config sets a callback, and on one machine the app probably runs there too.
        """
        return self.allow_loopback or not self.home.in_cloud

    @cached_property
    def shards(self) -> Shards:
        return Shards(self.table, self.clock, self.memory.shards)

    @cached_property
    def jobs(self) -> JobStore:
        return JobStore(
            self.home,
            self.shards,
            self.config,
            self.clock,
            partial(self.nudge, "job") if self.nudges else None,
        )

    @cached_property
    def blobs(self) -> Blobs:
        return Blobs(self.home.results)

    def provider(self, name: str) -> Provider:
        transport = self.transport
        if name == STAND_IN:
            transport = stand_in.transport(
                transport, lambda other: bool(self.credentials(other, fresh=True).api_key)
            )
        return Provider(name, self.config.provider(name).description, transport)

    def credentials(self, provider: str, *, fresh: bool = False) -> Credentials:
        """Reads a provider's credentials, whose key is empty if none is stored. `fresh` skips the cache."""
        if provider == STAND_IN:
            return Credentials("not-needed")
        return self.home.secrets.credentials(provider, fresh=fresh)

    def is_reachable_by(self, provider: str) -> bool:
        """Whether the provider could fetch a link of ours, or deliver a webhook."""
        return self.home.is_public or self.config.provider(provider).description.is_on_loopback

    def trusted_origin(self, provider: str) -> str | None:
        """Returns the URL whose origin may be private when a result is downloaded, or None on AWS.

        On one machine, a provider may be the user's own server, with its results on a private address.
        """
        return None if self.home.in_cloud else self.config.provider(provider).description.base_url

    def count(self, metric: Metric) -> None:
        self.home.count(metric)

    def callback_secret(self, owner: str) -> str:
        """Gives each API key's owner a secret of its own, so that none can forge another's callback."""
        signer = owners.answers_for(owner)
        key = hmac.digest(self.home.secrets.callbacks_root().encode(), signer.encode(), "sha256")
        return "whsec_" + base64.b64encode(key).decode()

    def queue_chores(self, messages: Iterable[ChoreMessage]) -> None:
        self.home.queues.send_all("chores", (message.body for message in messages))

    def nudge(self, kind: str, name: str) -> None:
        """Queues a chore early.

        It is only a shortcut, since the next sweep would find what is owed in the table.
        """
        try:
            self.queue_chores([ChoreMessage(kind, name)])
        except Exception:
            logger.warning("Could not queue a chore; the sweeper will", chore=f"{kind} {name}", exc_info=True)


# Whoever runs the handlers outside Lambda sets this.
installed: ContextVar[Services | None] = ContextVar("payonce_services", default=None)
