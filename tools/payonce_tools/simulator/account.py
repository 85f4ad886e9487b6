"""What a simulated provider receives and keeps, and the settings that its replies follow."""

import base64
import hashlib
import heapq
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID, uuid4

from payonce.net.transport import HttpReply
from payonce_tools.simulator.models import made_up

Route = Literal[
    "submit",
    "poll",
    "result",
    "list",
    "cancel",
    "download",
    "upload",
    "store",
    "info",
    "account",
    "quote",
    "catalog",
    "token",
]
Kind = Literal["video", "image", "audio", "text"]
State = Literal["queued", "running", "succeeded", "failed", "canceled"]


@dataclass(frozen=True)
class MediaFile:
    name: str
    content_type: str
    data: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    def measured(self) -> dict[str, Any]:
        """Returns what a provider that was given this file says of it in its output."""
        return {"input_bytes": len(self.data), "input_sha256": self.sha256}

    def reply(self) -> HttpReply:
        return HttpReply(200, {"content-type": self.content_type}, self.data)


@dataclass
class UploadSlot:
    """A place in the provider's storage, empty until the file has come."""

    id: str
    url: str  # The URL is signed.
    # These are the form's fields, if the upload is a form and not a PUT.
    fields: dict[str, str] | None = None
    field: str = "file"
    headers: dict[str, str] | None = None
    file: MediaFile | None = None


@dataclass
class Received:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # The names are in lower case.
    body: bytes
    json: Any  # For a form, this has its fields, with each file's name in the file's place.
    time: float
    route: Route | None = None
    job_id: str | None = None
    # These are a form's files, each with its field's name.
    files: list[tuple[str, MediaFile]] = field(default_factory=list)


@dataclass(frozen=True)
class Charge:
    """The charge for one job. It stays in the ledger even if the provider would refund a failure."""

    provider_job_id: str
    idempotency_key: str | None
    body: Any
    usd: str
    time: float


@dataclass
class ProviderJob:
    id: str
    request: Received
    key: str | None
    usd: str
    created_at: float
    ends_at: float
    ending: State
    webhook_url: str | None
    queued_share: float
    # This has the size and SHA-256 of the input's file.
    fetched: dict[str, Any] = field(default_factory=dict)
    erased: bool = False
    media: Kind = "video"

    def asks_for(self, word: str) -> bool:
        return word.encode() in self.request.body

    def state(self, now: float) -> State:
        if now >= self.ends_at:
            return self.ending
        return "queued" if self.progress(now) < self.queued_share else "running"

    def progress(self, now: float) -> float:
        if now >= self.ends_at:
            return 1.0
        return round(max(now - self.created_at, 0) / max(self.ends_at - self.created_at, 1e-9), 3)


class ProviderRecords:
    """The provider's jobs, uploads and charges. The simulator holds its lock around every use."""

    def __init__(self) -> None:
        self.jobs: dict[str, ProviderJob] = {}
        self.by_key: dict[str, ProviderJob] = {}
        # The keys are the texts that refer to the uploads in an input.
        self.uploads: dict[str, UploadSlot] = {}
        self.ledger: list[Charge] = []
        self.peak_unfinished = 0
        self._unfinished: set[str] = set()
        self._endings: list[tuple[float, str]] = []
        self._unannounced: list[ProviderJob] = []

    def charge(self, job: ProviderJob) -> None:
        self.jobs[job.id] = job
        if job.key:
            self.by_key.setdefault(job.key, job)
        self.ledger.append(Charge(job.id, job.key, job.request.json, job.usd, job.created_at))
        self.peak_unfinished = max(self.peak_unfinished, self.unfinished(job.created_at) + 1)
        self._unfinished.add(job.id)
        heapq.heappush(self._endings, (job.ends_at, job.id))

    def forget_key(self, key: str | None, now: float, lifetime: float | None) -> None:
        if lifetime is not None and key in self.by_key and now >= self.by_key[key].created_at + lifetime:
            del self.by_key[key]

    def end(self, job: ProviderJob, now: float, ending: State | None = None) -> bool:
        """Ends a job, and returns False if it had ended already."""
        if now >= job.ends_at:
            return False
        job.ends_at, job.ending = now, ending or job.ending
        heapq.heappush(self._endings, (now, job.id))
        return True

    def unfinished(self, now: float) -> int:
        while self._endings and self._endings[0][0] <= now:
            job = self.jobs[heapq.heappop(self._endings)[1]]
            if job.id in self._unfinished:
                self._unfinished.remove(job.id)
                if job.webhook_url:
                    self._unannounced.append(job)
        return len(self._unfinished)

    def newly_ended(self, now: float) -> list[ProviderJob]:
        """Returns the jobs with a webhook that have ended since the last call."""
        self.unfinished(now)
        ended, self._unannounced = self._unannounced, []
        return ended


class ProviderAccount:
    """The settings and records that a provider's replies depend on. Simulator adds faults and servers."""

    def __init__(self, kind: str, now: Callable[[], float], duration_seconds: float, api_key: str) -> None:
        self.kind = kind
        self.now = now
        self.secret = api_key  # This is the key itself, unless the provider takes tokens.
        # These settings are fixed for a job when it is submitted, though `finish` can end it early.
        self.duration_seconds = duration_seconds
        self.queued_share = 0.1  # A job is queued for this share of its duration.
        self.fail_jobs = False
        self.price_usd = "0.40"  # This is charged when `price_of` has no price for a request.
        self.price_of: Callable[[str, Any], str | None] = lambda path, body: None
        # The remaining settings apply at once, even to jobs that are running.
        self.hint: object = 2
        self.shape: Literal["wrapped", "flat"] = "wrapped"  # Sume's replies come either under `data` or bare.
        # A key's lifetime counts from the request that made its job.
        self.key_lifetime_seconds: float | None = None
        self.honours_keys = True  # This matters only if the vendor has idempotency keys.
        self.cancelable = True
        self.result_lifetime_seconds: float | None = None
        self.cost_delay_seconds = 0.0
        self.page_size = 100
        # The vendor's catalogue, if it has one, lists these. The simulator runs any model.
        self.models = made_up()
        self.token_seconds = 3600
        self.tokens: dict[str, float] = {}  # This gives the expiry time of each token that was issued.
        # With "early", a webhook also comes before the submit's reply.
        self.webhooks: Literal["off", "normal", "early"] = "normal"
        self.webhook_secret: str | None = None
        self.new_uuid: Callable[[], UUID] = uuid4  # This makes each job's id.

        # Until the simulator is started, its host names never resolve.
        self.url = "https://api.simulator.invalid"
        self.files_url = "https://files.simulator.invalid"
        self.books = ProviderRecords()
        self.lock = threading.RLock()
