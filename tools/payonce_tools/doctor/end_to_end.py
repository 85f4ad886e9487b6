"""`payonce doctor --end-to-end`: takes a job along the real path, at a provider that charges nothing.

Each part is judged by what a user could see, so the same steps serve both homes.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from payonce.core.job import STAND_IN
from payonce.net.guard import is_loopback
from payonce.providers import stand_in
from payonce_client import Job, PayonceError, transport
from payonce_tools.connection.remote import Connection
from payonce_tools.doctor.findings import Finding, ok, problem

T = TypeVar("T")

# A first deploy starts every function cold, and Step Functions retries a broken step for about a minute.
PATIENCE_SECONDS = 120
_LOOK_SECONDS = 0.3
_QUOTA = "A new account's Lambda concurrency of 10 can also hold it up."


class Broken(Exception):
    """A part failed, so the parts after it cannot be tried."""

    def __init__(self, part: str, message: str, fix: str) -> None:
        self.finding = problem(part, message, fix)


class Trial:
    """`origins` are the sites whose browsers must be let in, and `providers` those that have an API key."""

    def __init__(self, client: Connection, *, origins: Sequence[str], providers: Sequence[str]) -> None:
        self.client, self._origins, self._providers = client, origins, providers

    def through_the_api(self) -> Iterator[Finding]:
        client, content = self.client, secrets.token_bytes(64)
        with self.part("api", "api"):
            content_type = client.presets().upload_content_types[0]
            form = client.upload_form(content_type, hashlib.sha256(content).hexdigest())
        with self.part("upload", "api", "Look for a bucket policy, or an organisation's, that denies it."):
            upload_id = client.upload(content, content_type=content_type)
        yield ok("upload", "A file was uploaded by form.")
        yield self._cors("upload CORS", form.url, "POST", [client.url, *self._origins], "the inbox bucket")
        if self._origins:
            yield self._cors("api CORS", f"{client.url}/v1/jobs", "POST", self._origins, "the API")
        with self.part("create", "api"):
            params = {"providers": " ".join(self._providers)}
            job: Job = client.submit(
                key=f"doctor-{upload_id}", preset=STAND_IN, upload_id=upload_id, params=params
            )
        yield ok("create", f"The API stored {job.id}.")
        with self.removing(job):
            job = self.wait(job)
            yield from self.workflow_steps(job, content)
            link = str(job.files[0].url)
            with self.part("link", "api"):
                status, body = _get(link)
            if body != stand_in.RESULT:
                fix = "Look for a policy on the results bucket that denies the API's role, or a wrong clock."
                raise Broken("link", f"The result's signed link gave HTTP {status}, and not the file.", fix)
            yield ok("link", "The result's signed link gives the file.")
            yield self._cors("result CORS", link, "GET", [client.url], "the results bucket")
            with self.part("erase", "api"):
                client.delete(job)
                is_left = _get(link)[0] == 200
                is_left |= client.upload_form(content_type, hashlib.sha256(content).hexdigest()).uploaded
            if is_left:
                fix = "Look for Object Lock, or a policy that denies deleting versions, on both buckets."
                raise Broken("erase", "The job was erased, and one of its files is still stored.", fix)
        yield ok("erase", "The job's upload and result are gone.")

    def wait(self, job: Job) -> Job:
        self.client.take_on([job])
        with self.part("api", "api"):
            return soon(lambda: self.client.get(job), lambda now: not now.active)

    def workflow_steps(self, job: Job, content: bytes) -> Iterator[Finding]:
        """Yields a finding for each step that the job got through, and raises Broken for the next."""
        code, said = (job.error.code, job.error.message) if job.error else (None, "")
        stopped = f"The job is {job.status}" + (
            f": {said}" if said else f" after {PATIENCE_SECONDS} seconds."
        )
        if job.provider_job_id is None:
            cause = "If it has none, the API could not start the state machine, or that could not call it."
            raise Broken("submit", stopped, f"{self.log('submit')} {cause} {_QUOTA}")
        if code == stand_in.KEY_UNREADABLE:
            fix = "Look for a policy on its secret, or on the secret's KMS key, that denies Submit's role."
            raise Broken("submit", f"Submit cannot read the provider key of {said}, though the API can.", fix)
        if hashlib.sha256(content).hexdigest() not in job.provider_job_id:
            fix = "Look for a policy on the inbox bucket that denies Submit's role, or a blocked network."
            raise Broken("submit", f"The input's signed link did not give the provider the file. {said}", fix)
        yield ok("submit", "The provider got the job, and could fetch its file.")
        cause = f"If it has none, the execution whose name starts with {job.id} says why."
        if job.provider_status != "done":
            raise Broken("poll", stopped, f"{self.log('poll')} {cause}")
        yield ok("poll", "The workflow waited, and then read the result.")
        if job.status != "succeeded":
            raise Broken("save", stopped, f"{self.log('save')} {cause}")
        yield ok("save", "The result was saved.")

    @contextmanager
    def removing(self, job: Job) -> Iterator[None]:
        """Ends and erases the job however far it came, so that it asks for nobody's attention."""
        try:
            yield
        finally:
            with suppress(PayonceError):
                job = self.client.get(job)
                if job.needs_attention:
                    self.client.resolve(job, abandon=True)
                elif job.active:
                    self.client.cancel(job)
                self.client.delete(job)

    @contextmanager
    def part(self, name: str, function: str, fix: str | None = None) -> Iterator[None]:
        try:
            yield
        except PayonceError as error:
            if error.code == "unknown_preset":  # An older deployment has no stand-in.
                raise PayonceError("no_such_route", error.message) from None
            raise Broken(name, error.message, fix or self.log(function)) from None

    def log(self, function: str) -> str:
        if is_loopback(self.client.url):
            return "Look for an error above, or in the output of `payonce serve`."
        return f"See the log of the Lambda function that is described as `payonce: {function}`."

    def _cors(self, part: str, url: str, method: str, origins: Sequence[str], where: str) -> Finding:
        """Asks what a browser would ask before it sends the request."""
        for origin in origins:
            headers = {"Origin": origin, "Access-Control-Request-Method": method}
            with (
                self.part(part, "api"),
                transport.exchange("OPTIONS", url, seconds=30, headers=headers) as got,
            ):
                if not (got.ok and got.headers.get("Access-Control-Allow-Origin") in (origin, "*")):
                    fix = "Deploy again, or restart `payonce serve`, to apply `cors_origins` in payonce.toml."
                    return problem(part, f"A browser at {origin} is not allowed to use {where}.", fix)
        return ok(part, f"Browsers at {', '.join(origins)} may use {where}.")


def soon(read: Callable[[], T], has_arrived: Callable[[T], bool]) -> T:
    """Reads until the value has arrived or patience runs out, and returns the last value either way."""
    retrying = Retrying(
        retry=retry_if_result(lambda value: not has_arrived(value)),
        wait=wait_fixed(_LOOK_SECONDS),
        stop=stop_after_delay(PATIENCE_SECONDS),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return retrying(read)


def until_broken(findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except Broken as broken:
        yield broken.finding


def _get(link: str) -> tuple[int, bytes]:
    with transport.exchange("GET", link, seconds=transport.STALL_SECONDS) as response:
        return response.status_code, response.content
