"""How a route is declared, and what its function is given."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Meta, Struct

import payonce_wire as wire
from payonce.api.callers import Caller
from payonce.core import limits, permissions
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.request import check_key
from payonce.homes.telemetry import about_job
from payonce.jobs import chains
from payonce.jobs.request_view import whole_view
from payonce.jobs.services import Services
from payonce.store.jobs import not_found

JOB_ID_PATTERN = r"^job_[0-9a-f]{32}$"
JobId = Annotated[str, Meta(pattern=JOB_ID_PATTERN)]
AttemptNumber = Annotated[int, Meta(ge=1, le=1000)]
_UNNAMED = "(no Idempotency-Key)"
# Lambda replies with at most 6 MB, and escapes the body once more, which can triple it.
_PAGE_BYTES = 1500 * limits.KB

T = TypeVar("T")


def as_many_as_fit(items: Iterable[T]) -> list[T]:
    """Takes items until they fill one response."""
    taken, size = [], 0
    for item in items:
        taken.append(item)
        if (size := size + len(msgspec.json.encode(item))) > _PAGE_BYTES:
            break
    return taken


class Call(Struct, frozen=True):
    svc: Services
    path: Mapping[str, str]
    headers: Mapping[str, str]
    data: bytes
    identified: Caller | None = None
    body: Any = None
    query: Any = None

    @property
    def caller(self) -> Caller:
        assert self.identified, "an open route has no caller"
        return self.identified

    @property
    def job_id(self) -> str:
        if not re.fullmatch(JOB_ID_PATTERN, self.path["id"]):
            message = (
                "There is no such job. An id starts with `job_`; to find one, list jobs by idempotency key."
            )
            raise Rejected("job_not_found", message, status=404)
        about_job(self.path["id"])
        return self.path["id"]

    def pay_again(self, job: Job, attempt: int | None, *, resubmit: bool) -> tuple[Job, bool]:
        """Retries or resubmits the job, and says whether this call started an attempt.

        A request with neither an `attempt` nor an Idempotency-Key could be a repeat, so only the first such
        request pays.
        """
        key = self.headers.get("idempotency-key")
        is_unnamed = not (key or attempt)
        key = _UNNAMED if is_unnamed else check_key(key) if key else None
        job, started = chains.pay_again(self.svc, job, attempt=attempt, key=key, resubmit=resubmit)
        if is_unnamed and not started:
            message = (
                "A request like this has already made a new attempt, so this one paid nothing. "
                "For another, give the job's `attempt` or an Idempotency-Key."
            )
            raise Rejected("attempt_required", message, status=409)
        return job, started

    @property
    def provider_name(self) -> str:
        if self.path["name"] not in self.svc.config.providers:
            raise Rejected("unknown_provider", "payonce.toml has no such provider.", status=404)
        return self.path["name"]

    def job(self, job_id: str | None = None) -> Job:
        """Reads the job with this id, or else the one in the path. Another owner's is not found."""
        job = self.svc.jobs.require(job_id or self.job_id)
        if not self.caller.sees(job):
            raise not_found()
        return job

    def job_to_pay_for(self, job_id: str | None = None) -> Job:
        """Reads a job as `job` does, and refuses it unless the caller may run its preset."""
        job = self.job(job_id)
        self.caller.check_preset(self.svc.config, job.request.preset)
        return job

    def view(self, job: Job) -> wire.Job:
        return whole_view(self.svc, job, for_api_key=self.caller.may("see_what_servers_wrote"))


class Reply(NamedTuple):
    """A route's response, where a 200 with JSON will not do. A body of bytes is sent as it is."""

    body: object
    status: int = 200
    headers: Mapping[str, str] = {}


Function = Callable[[Call], object]


class Route(Struct, frozen=True):
    method: str
    path: str
    function: Function
    roles: permissions.Roles | None  # With None, the route is open to anyone.
    replies: Mapping[int, Any] = {}  # A route with none is left out of the OpenAPI document.
    errors: tuple[int, ...] = ()
    body: type | None = None
    query: type[Struct] | None = None
    body_bytes: int = limits.REQUEST_BYTES

    def values_in(self, path: str) -> dict[str, str] | None:
        """Gives what a request's path has in place of each `{name}`, or None if it is another route's."""
        wanted, given = self.path.split("/"), path.split("/")
        if len(wanted) != len(given):
            return None
        values = {}
        for pattern, segment in zip(wanted, given, strict=True):
            if pattern.startswith("{") and segment:
                values[pattern.strip("{}")] = unquote(segment)
            elif pattern != segment:
                return None
        return values


class Routes(list[Route]):
    def find(self, method: str, path: str) -> tuple[Route, dict[str, str]] | None:
        for route in self:
            if route.method == method and (values := route.values_in(path)) is not None:
                return route, values
        return None

    def add(
        self,
        method_and_path: str,
        replies: Mapping[int, Any] | None = None,
        *,
        errors: tuple[int, ...] = (),
        body: type | None = None,
        query: type[Struct] | None = None,
        body_bytes: int = limits.REQUEST_BYTES,
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            (method, path), roles = method_and_path.split(), permissions.ROUTES[method_and_path]
            self.append(Route(method, path, function, roles, replies or {}, errors, body, query, body_bytes))
            return function

        return register
