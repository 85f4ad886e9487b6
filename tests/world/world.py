"""`World`: the models of AWS's services joined to the real handlers, and the ways to drive them."""

import hashlib
import json
import random
import tomllib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple
from uuid import UUID

from botocore.exceptions import ClientError

from payonce.config.load import parse_config
from payonce.config.model import Config
from payonce.core import limits, owners
from payonce.core.errors import InternalError, TransientError
from payonce.core.job import Job
from payonce.homes.aws.home import Settings
from payonce.homes.aws.secrets import callbacks_secret_name, provider_secret_name
from payonce.homes.schema import WORK
from payonce.inbox.intake import BATCHES_PREFIX, INBOX_PREFIX
from payonce.jobs.services import Services
from payonce.store import keys, records
from payonce.store.blobs import report_key
from payonce_tools.dev.home import CountingHome
from payonce_tools.host.functions import read_definition
from payonce_tools.host.gateway import event_for, function_for
from payonce_tools.simulator import Received, Simulator, simulator_for
from payonce_tools.simulator.account import Charge
from tests.harness import Harness
from tests.world.aws import MemoryAws, SecretsManager, VirtualSecrets
from tests.world.calls import Crash, Outside, UsageMeter
from tests.world.clock import VirtualClock
from tests.world.dynamodb import DynamoDb
from tests.world.functions import Functions
from tests.world.internet import Internet
from tests.world.messages import EventBridge, MemorySqs, queue_url
from tests.world.s3 import ENDPOINT, S3
from tests.world.states import Execution, MemoryStepFunctions

SETTINGS = Settings(
    deployment="world",
    table="world",
    inbox_bucket="inbox",
    results_bucket="results",
    state_machine_arn="arn:aws:states:us-east-1:000000000000:stateMachine:world",
    inbox_queue_url=queue_url("inbox"),
    chores_queue_url=queue_url("chores"),
    callbacks_queue_url=queue_url("callbacks"),
    event_bus="default",
    api_url="https://api.world.invalid",
    secret_prefix="payonce/world/",
)

_DEFINITION = json.loads(read_definition())
_WEBHOOK_SECONDS = 0.1
_EVENT_SECONDS = 1

# Whoever waits for a job reads it after every action, and few of those change it.
_decode = lru_cache(maxsize=256)(records.decode)

JobOrId = str | dict[str, Any]


class Response(NamedTuple):
    status: int
    json: Any


class World(Harness):
    """The real handlers and state machine, on a model of AWS with a virtual clock.

    `config` is payonce.toml, as text or parsed. Every provider in it is simulated.
    """

    settings = SETTINGS
    clock_type, table_type, functions_type = VirtualClock, DynamoDb, Functions

    def __init__(
        self,
        config: str | dict[str, Any] | Config,
        *,
        seed: int = 0,
        index_lag: float = 0,
        call_seconds: float = 0.001,
    ) -> None:
        random.seed(seed)  # The handlers draw their jitter from this.
        self.clock = self.clock_type()
        self.outside = Outside(self.clock, call_seconds)
        self.config = config if isinstance(config, Config) else configure(config)
        self.secrets = SecretsManager()
        self.secrets.values[callbacks_secret_name(SETTINGS.secret_prefix)] = "a secret for callbacks"
        self.simulators = {name: self._simulate(name, seed) for name in self.config.providers}
        self.internet = Internet(self.outside, self.simulators)
        self.internet.after_request = self._expect_webhook

        self.dynamodb = self.table_type(self.outside, index_lag)
        self.s3 = S3(self.clock, self._object_created)
        self.sqs = MemorySqs(self.clock, self.invoke)
        self.eventbridge = EventBridge()
        self.states = MemoryStepFunctions(_DEFINITION, self.outside, self.invoke, self._execution_failed)
        self.aws = MemoryAws(
            self.outside,
            {
                "dynamodb": self.dynamodb,
                "s3": self.s3,
                "sqs": self.sqs,
                "events": self.eventbridge,
                "stepfunctions": self.states,
                "secretsmanager": self.secrets,
            },
        )
        self.metrics: Counter[str] = Counter()
        self.services = self._services()
        self.functions = self.functions_type(self.outside, self._services)
        self.api_key = keys.create_key(self.services.table, owners.ADMIN, None)[1]
        # A test that waits for days sets this, so that the sweeper runs only when its index has work for it.
        self.skips_idle_sweeps = False
        # A test that breaks calls sets this, so that `call`, `start` and `act` retry after a server error.
        self.insists = False
        self.clock.every(limits.SWEEP_SECONDS, self._sweep)

    @property
    def meter(self) -> UsageMeter:
        return self.outside.meter

    @property
    def paid_for(self) -> list[str]:
        """Returns the model of each charge."""
        return [charge.body["model"] for charge in self.ledger]

    def invoke(self, function: str, event: Any) -> Any:
        return self.functions.invoke(function, event)

    def request(
        self, method: str, target: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Response:
        """Calls the API with the admin key, unless `headers` has another. A killed function gives a 500."""
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        sent = {"Authorization": f"Bearer {self.api_key}", **(headers or {})}
        event = event_for(method, target, sent.items(), data)
        try:
            reply = self.invoke(function_for(method, event["rawPath"]), event)
        except Crash:
            return Response(500, {"message": "Internal Server Error"})
        return Response(reply["statusCode"], json.loads(reply["body"] or "null"))

    def insist(
        self, method: str, target: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Response:
        """Calls the API, and tries again after each server error."""
        while (reply := self.request(method, target, body, headers)).status >= 500:
            assert not self.functions.bugs, self.functions.bugs
            self.clock.run_for(1)
        return reply

    def post_job(self, key: str, body: object) -> Response:
        return self.request("POST", "/v1/jobs", body, {"Idempotency-Key": key})

    def call(self, line: str, body: object = None, token: str | None = None, key: str = "k") -> Response:
        """Sends a line such as `POST /v1/keys`, as the holder of `token` or else as the admin."""
        return self._send(line, body, {"Idempotency-Key": key, **_as(token)})

    def read(self, path: str, token: str | None = None) -> Any:
        reply = self.call(f"GET {path}", token=token)
        assert reply.status == 200, reply
        return reply.json

    def new_key(self, owner: str) -> Any:
        return self.call("POST /v1/keys", {"owner": owner}).json["key"]

    def new_token(self, minted_by: str | None = None, **body: object) -> Any:
        return self.call("POST /v1/tokens", body, minted_by).json["token"]

    def price(self, body: object) -> Any:
        return self.call("POST /v1/estimates", {"requests": [body]}).json["estimates"][0]["estimate_usd"]

    def post(self, key: str, body: object, token: str | None = None) -> Response:
        return self.call("POST /v1/jobs", body, token, key)

    def start(self, key: str, body: object, token: str | None = None, *, new: bool = False) -> Any:
        """Gives the job. With `new`, the request must create it, and not find it."""
        reply = self.post(key, body, token)
        assert reply.status in ((202,) if new else (200, 202)), reply
        return reply.json

    def run(self, key: str, body: object, token: str | None = None, *, new: bool = False) -> Any:
        return self.at_rest(self.start(key, body, token, new=new))

    def get(self, job: JobOrId, token: str | None = None) -> Any:
        return self.call(f"GET /v1/jobs/{_id(job)}", token=token).json

    def act(
        self, job: JobOrId, action: str, headers: dict[str, str] | None = None, **body: object
    ) -> Response:
        return self._send(f"POST /v1/jobs/{_id(job)}/{action}", body, headers)

    def erase(self, job: JobOrId) -> Response:
        return self._send(f"DELETE /v1/jobs/{_id(job)}")

    def until(self, check: Callable[[], object], seconds: float = 6 * 3600) -> None:
        assert self.clock.run_until(check, seconds), self.jobs()
        assert not self.functions.bugs, self.functions.bugs

    def at_rest(self, job: JobOrId) -> Any:
        self.until(lambda: not self.job(_id(job)).active)
        return self.read(f"/v1/jobs/{_id(job)}")

    def until_paid(self, charges: int) -> None:
        self.until(lambda: len(self.ledger) >= charges)
        self.clock.run_for(1)

    def final_ledger(self) -> list[Charge]:
        """Gives what the providers have charged for, once every job has ended."""
        for _ in range(100):
            if all(job.terminal for job in self.jobs()):
                return self.ledger
            self.clock.run_for(120)
        raise AssertionError("the jobs never ended")

    def reconfigure(self, text: str) -> None:
        """Deploys another config, with the same providers."""
        self.config = configure(text)
        self.functions = self.functions_type(self.outside, self._services)

    def take_sheet(self, name: str, data: str | bytes, preset: str = "clip") -> Any:
        """Uploads a sheet, and gives its final report."""
        key = f"{BATCHES_PREFIX}{preset}/{name}"
        self.put_file(key, data.encode() if isinstance(data, str) else data)
        return self.final_report(key)

    def report(self, key: str) -> Any:
        """Gives the report on a file in the inbox, or None if there is none yet."""
        bucket, name = SETTINGS.results_bucket, report_key(key)
        return json.loads(self.s3.read(bucket, name).data) if name in self.s3.keys(bucket, name) else None

    def final_report(self, key: str) -> Any:
        """Gives the report once the inbox queue is empty."""
        self.until(lambda: all(message.queue != "inbox" for message in self.sqs.pending.values()), 86_400)
        assert not self.sqs.dead
        return self.report(key)

    def put_file(self, key: str, data: bytes, content_type: str = "binary/octet-stream") -> None:
        self.s3.put_object(Bucket=SETTINGS.inbox_bucket, Key=key, Body=data, ContentType=content_type)

    def start_execution(self, name: str, request: object) -> Execution:
        arn = SETTINGS.state_machine_arn
        self.states.start_execution(stateMachineArn=arn, name=name, input=json.dumps(request))
        return self.states.executions[name]

    def job(self, job_id: str) -> Job:
        return _decode(self.dynamodb.items[f"job#{job_id}", "job"]["job"]["S"])

    def jobs(self) -> list[Job]:
        """Returns every stored job, oldest first."""
        return [self.job(pk.removeprefix("job#")) for pk, sk in self.dynamodb.items if sk == "job"]

    def _send(self, line: str, body: object = None, headers: dict[str, str] | None = None) -> Response:
        method, target = line.split(" ", 1)
        return (self.insist if self.insists else self.request)(method, target, body, headers)

    def _services(self) -> Services:
        """Makes one function's services, since each function caches secrets for itself."""
        secrets = VirtualSecrets(self.aws, SETTINGS.secret_prefix, self.clock)
        home = CountingHome(SETTINGS, self.aws, self.metrics, secrets)
        return Services(home, self.config, self.clock, web=self.internet, transport=self.internet.transport)

    def _simulate(self, name: str, seed: int) -> Simulator:
        simulator = simulator_for(name, self.config.providers[name].description, now=self.clock.now)
        simulator.url, simulator.files_url = _address(name), _address(f"{name}-files")
        # Worlds with one seed then have the same result files, which are made only once.
        dice = random.Random(f"{name} {seed}")
        simulator.new_uuid = lambda: UUID(int=dice.getrandbits(128), version=4)
        simulator.post_webhook = self._post_webhook
        simulator.fetch_input = self._fetch_input
        self.secrets.values[provider_secret_name(SETTINGS.secret_prefix, name)] = simulator.api_key
        return simulator

    def _expect_webhook(self, simulator: Simulator, request: Received) -> None:
        job = simulator.books.jobs.get(request.job_id or "")
        if job and job.webhook_url and request.route in ("submit", "cancel"):
            wait = max(0, job.ends_at - self.clock.now()) + _WEBHOOK_SECONDS
            self.clock.after(wait, simulator.deliver_webhooks)

    def _post_webhook(self, url: str, headers: dict[str, str], body: bytes) -> int:
        return self.request("POST", url.removeprefix(SETTINGS.api_url), body, headers).status

    def _fetch_input(self, url: str) -> dict[str, Any] | None:
        if not url.startswith(ENDPOINT):
            return {}
        try:
            data = self.s3.follow(url).data
        except ClientError:
            return None
        return {"input_bytes": len(data), "input_sha256": hashlib.sha256(data).hexdigest()}

    def _object_created(self, event: dict[str, Any]) -> None:
        bucket, key = event["detail"]["bucket"]["name"], event["detail"]["object"]["key"]
        if bucket == SETTINGS.inbox_bucket and key.startswith((INBOX_PREFIX, BATCHES_PREFIX)):
            self.sqs.send_message(QueueUrl=queue_url("inbox"), MessageBody=json.dumps(event))

    def _sweep(self) -> None:
        # The sweeper reads its index a few calls after it starts, so this looks a second ahead.
        if not self.skips_idle_sweeps or self.dynamodb.earliest(WORK) <= self.clock.now() + 1:
            self._invoke_and_forget("sweep", {})

    def _execution_failed(self, event: dict[str, Any]) -> None:
        self.clock.after(_EVENT_SECONDS, lambda: self._invoke_and_forget("give_up", event))

    def _invoke_and_forget(self, function: str, event: object) -> None:
        """Invokes a function once, and ignores its failure.

        Lambda would try twice more, but nothing may depend on that.
        """
        with suppress(Crash, TransientError, InternalError):
            self.invoke(function, event)


def configure(config: str | dict[str, Any]) -> Config:
    """Reads payonce.toml with every provider pointed at its simulator. Many worlds can share the result."""
    return _configure_text(config) if isinstance(config, str) else _configure(config)


@cache
def _configure_text(text: str) -> Config:
    return _configure(tomllib.loads(text))


def _configure(document: dict[str, Any]) -> Config:
    def parse(addresses: dict[str, str]) -> Config:
        tables = {name: document["providers"][name] | {"base_url": url} for name, url in addresses.items()}
        for name in tables.keys() & {"openai", "anthropic", "elevenlabs"}:
            tables[name]["hosts"] = [_address(name)]  # These vendors' keys go only to a host that is named.
        return parse_config(document | {"providers": tables})

    addresses = {name: _address(name) for name in document["providers"]}
    # Some APIs live under a path, which only their simulator knows.
    for name, provider in parse(addresses).providers.items():
        addresses[name] += simulator_for(name, provider.description).dialect.base_path
    return parse(addresses)


def _id(job: JobOrId) -> Any:
    return job if isinstance(job, str) else job["id"]


def _as(token: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def _address(name: str) -> str:
    return f"https://{name.replace('_', '-')}.provider.invalid"
