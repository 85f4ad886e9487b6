"""What a home gives the rest of payonce. tests/homes/test_contract.py holds both homes to it.

A call that may work if it is tried again raises TransientError, or Stalled.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import Struct

from payonce.core.outcomes import Credentials
from payonce.homes.schema import Index
from payonce.homes.telemetry import Metric

# Values are text, numbers, booleans and sets of text. None is the same as no value.
Item = dict[str, Any]


class Key(NamedTuple):
    pk: str
    sk: str

    @classmethod
    def of(cls, item: Item) -> "Key":
        return cls(item["pk"], item["sk"])


class Is(NamedTuple):
    """The field has one of these values."""

    field: str
    values: tuple[str | float | None, ...]


class AtMost(NamedTuple):
    """The field is unset, or a number no greater than this."""

    field: str
    most: int


class FewerThan(NamedTuple):
    """The field is unset, or a set with fewer members than this."""

    field: str
    members: int


Condition = Is | AtMost | FewerThan
NEW = Is("pk", (None,))


class ConditionFailed(Exception):
    pass


class _Guarded(Struct, frozen=True, kw_only=True):
    when: Sequence[Condition] = ()
    refusal: Exception | None = None  # If set, this is raised in place of ConditionFailed.
    # If set, this is raised when the item is too busy, in place of trying again.
    collision: Exception | None = None
    durable: bool = True  # If false, a power cut may undo this write and those after it.


class Write(_Guarded, frozen=True):
    key: Key


class Put(Write, frozen=True):
    item: Mapping[str, Any] = {}


class Update(Write, frozen=True):
    """Changes some fields, and makes the item if there is none."""

    set: Mapping[str, Any] = {}
    add: Mapping[str, int] = {}
    include: Mapping[str, str] = {}  # Each entry adds a member to the set in that field.
    exclude: Mapping[str, str] = {}


class Delete(Write, frozen=True):
    pass


class Table(Protocol):
    def get(self, key: Key) -> Item | None: ...

    def get_many(self, keys: Sequence[Key]) -> list[Item]:
        """Returns the items that exist, once each, in the order asked for."""

    def query(
        self, pk: str, prefix: str, *, page_size: int = 1000, after: str | None = None
    ) -> Iterator[Item]:
        """Yields one partition's items whose sort key has this prefix, reading them only as they are needed.

        `after` is a sort key with that prefix, which need not be an item's.
        """

    def query_index(
        self,
        index: Index,
        partition: str,
        *,
        page_size: int,
        up_to: float | None = None,
        newest_first: bool = False,
        after: Item | None = None,
    ) -> Iterator[Item]:
        """Yields keys only. An index may lag behind the table, so read the item before acting on it."""

    def write(self, *writes: Write) -> None:
        """Makes all of the writes or none, durably unless they say not.

        Of several refusals, the first is raised.
        """


class StoredFile(NamedTuple):
    key: str
    version: str
    bytes: int
    modified: float = 0  # Only a listing sets this.
    content_type: str = ""  # Only `head` on the inbox sets this.
    marks_deletion: bool = False


class UploadPolicy(NamedTuple):
    content_type: str
    min_bytes: int
    max_bytes: int
    sha256: str | None


class Bucket(Protocol):
    name: str

    def head(self, key: str, version: str | None = None) -> StoredFile | None: ...

    def read(self, key: str, version: str | None = None) -> Generator[bytes]: ...

    def write(self, key: str, chunks: Iterable[bytes], content_type: str) -> None:
        """Stores a file, which appears whole once `chunks` has ended. If `chunks` raises, nothing is left."""

    def copy(self, source: str, version: str, key: str, content_type: str) -> None: ...

    def versions(self, prefix: str) -> Iterator[StoredFile]:
        """Lists the versions of every file under a prefix that ends in a slash, or else of that one key."""

    def delete(self, versions: Iterable[StoredFile]) -> None: ...

    def link(
        self,
        key: str,
        seconds: int,
        *,
        version: str | None = None,
        content_type: str | None = None,
        download_as: str | None = None,
    ) -> str:
        """Returns a URL at which anyone may read the file until it expires."""

    def upload_form(self, key: str, policy: UploadPolicy, seconds: int) -> tuple[str, dict[str, str]]:
        """Returns a URL, and the fields to POST to it ahead of the file."""


class Workflow(Protocol):
    """Starts and inspects executions of workflow.asl.json."""

    def start(self, name: str, job_id: str) -> None:
        """Starts an execution, unless one of that name is running."""

    def status(self, name: str) -> str | None:
        """Returns the execution's status in Step Functions' words, or None if there is no trace of it."""

    def wake(self, task_token: str, job_id: str) -> None: ...


class ChoreMessage(Struct, frozen=True):
    """A message in the chores queue. It says only where to look, and what to do is read from the table."""

    kind: str  # `reconcile` in chores/reconcile.py has a branch for each kind.
    id: str

    @property
    def body(self) -> str:
        return msgspec.json.encode(self).decode()


class Queues(Protocol):
    """Each of `limits.QUEUES` hands its messages to its function, at least once."""

    def send(self, queue: str, body: str, *, delay_seconds: int = 0) -> None: ...

    def send_all(self, queue: str, bodies: Iterable[str]) -> None: ...

    def postpone(self, queue: str, receipt: str, seconds: int) -> None:
        """Sets when a message that is about to fail should come back."""


class Secrets(Protocol):
    def credentials(self, provider: str, *, fresh: bool = False) -> Credentials:
        """Returns the provider's credentials, whose key is empty if none is stored."""

    def callbacks_root(self) -> str:
        """Returns the secret from which each owner's secret for callbacks is derived."""


class Home(Protocol):
    deployment: str  # This is part of every key sent to a provider, so it must never change.
    # This is false on a machine that sleeps, is switched off, and has its user's own servers beside it.
    in_cloud: bool

    # The parts are read-only, so that a home can declare each by its own, fuller class.
    @property
    def table(self) -> Table: ...
    @property
    def inbox(self) -> Bucket: ...
    @property
    def results(self) -> Bucket: ...
    @property
    def workflow(self) -> Workflow: ...
    @property
    def queues(self) -> Queues: ...
    @property
    def secrets(self) -> Secrets: ...

    @property
    def api_url(self) -> str: ...

    @property
    def is_public(self) -> bool:
        """Whether a provider on another machine can reach the API and the inbox's links."""

    @property
    def quickest_poll_seconds(self) -> int | None:
        """Says how often a job can be polled at no cost, or None where every poll is billed."""

    def publish(self, event_type: str, detail: bytes) -> None: ...

    def count(self, metric: Metric) -> None: ...

    def hold_claim(self) -> AbstractContextManager[tuple[str, int | None]]:
        """Surrounds a submit, and gives a new token and its lease in seconds.

        With a lease of None, the claim lasts for as long as `claim_is_held` says.
        """

    def claim_is_held(self, token: str) -> bool:
        """Whether the holder of a claim with no lease could still send."""

    def settled_time(self, now: float) -> float:
        """Returns the time to delete by: `now`, or earlier while the clock's last jump is in doubt."""

    def may_send(self, job_id: str) -> bool:
        """Whether this process is one that may pay for the job."""

    def take_on(self, job_id: str) -> None:
        """Lets this process pay for the job, which is a step of a chain that it may pay for."""

    def may_call(self, provider: str) -> bool:
        """Whether this process is one that may read the provider's jobs."""

    def check_can_start(self, provider: str) -> None:
        """Raises Rejected if this home knows already that it would never send a new job there."""
