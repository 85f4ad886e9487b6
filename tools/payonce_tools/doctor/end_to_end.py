"""`payonce doctor --end-to-end`: takes a job along the real path, at a provider that charges nothing.

Each part is judged by what a user could see, so the same steps serve both homes.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from payonce.core import presets
from payonce.core.job import STAND_IN
from payonce.net.origins import origin as origin_of
from payonce.providers import stand_in
from payonce_client import Job, PayonceError, transport
from payonce_tools.connection.remote import Connection
from payonce_tools.doctor.findings import Finding, ok, problem

T = TypeVar("T")

# A first deploy starts every function cold, and Step Functions retries a broken step for about a minute.
PATIENCE_SECONDS = 120
_LOOK_SECONDS = 0.3
_NOT_STARTED = (
    "If it has none, the API could not start the state machine, or that could not call it. "
    "A new account's Lambda concurrency of 10 can also hold it up."
)
_UNDELETABLE = "Look for Object Lock, or a policy that denies deleting versions, on both buckets."
# These are the headers for which the browser client and the page make a browser ask permission.
_API_HEADERS, _RESULT_HEADERS = ("authorization", "content-type", "idempotency-key"), ("range",)


class Broken(Exception):
    """A part failed, so the parts after it cannot be tried."""

    def __init__(self, part: str, message: str, fix: str) -> None:
        self.finding = problem(part, message, fix)


class Trial:
    """One job's way through a deployment.

    `origins` are the sites whose browsers must be let in, and `providers` those whose keys Submit must read.
    """

    def __init__(
        self,
        client: Connection,
        *,
        origins: Sequence[str] = (),
        providers: Sequence[str] = (),
        is_on_aws: bool = False,
    ) -> None:
        self.client, self._origins, self._providers, self._is_on_aws = client, origins, providers, is_on_aws

    def through_the_api(self) -> Iterator[Finding]:
        client, content = self.client, secrets.token_bytes(64)
        with self.part("api", "api"):
            content_type = self._content_type()
            form = client.upload_form(content_type, hashlib.sha256(content).hexdigest())
        denied = "Look for a bucket policy, or an organisation's, that denies it."
        with self.part("upload", "api", on_aws=denied):
            upload_id = client.upload(content, content_type=content_type)
        yield ok("upload", "A file was uploaded by form.")
        page = origin_of(client.url)  # The API serves the page.
        page_and_sites = [f"{page.scheme}://{page.netloc}", *self._origins] if page else self._origins
        yield self._cors("upload CORS", "POST", form.url, (), page_and_sites, "the inbox bucket")
        if self._origins:
            yield self._cors(
                "api CORS", "POST", f"{client.url}/v1/jobs", _API_HEADERS, self._origins, "the API"
            )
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
                denied = "Look too for a policy on the results bucket that denies the API's role."
                message = f"The result's signed link gave HTTP {status}, and not the file."
                raise Broken("link", message, self.advice("api", denied))
            yield ok("link", "The result's signed link gives the file.")
            yield self._cors(
                "result CORS", "GET", link, _RESULT_HEADERS, page_and_sites, "the results bucket"
            )
            with self.part("erase", "api", on_aws=_UNDELETABLE):
                links = [link, *filter(None, [client.input_picture(job, presets.FILE_URL)])]
                client.delete(job)
                is_left = any(_get(it)[0] == 200 for it in links)
            if is_left:
                message = "The job was erased, and one of its files is still stored."
                raise Broken("erase", message, self.advice("api", _UNDELETABLE))
        yield ok("erase", "The job was erased, and its links no longer give its files.")

    def _content_type(self) -> str:
        """Chooses the upload's type. It prefers a picture, whose link can later show that it was erased."""
        if self.client.me().role != "admin":
            fix = "Set PAYONCE_API_KEY to an admin API key. For AWS, you can give --stack NAME instead."
            raise Broken("api", "Only an admin can run a job at the stand-in provider.", fix)
        if not (allowed := self.client.presets().upload_content_types):
            fix = "Allow a type in `uploads.content_types` in payonce.toml."
            raise Broken("upload", "This check starts with an upload, and none is allowed.", fix)
        return min(allowed, key=lambda it: not it.startswith("image/"))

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
            raise Broken("submit", stopped, self.advice("submit", _NOT_STARTED))
        if code == stand_in.KEY_UNREADABLE:
            fix = "Look for a policy on its secret, or on the secret's KMS key, that denies Submit's role."
            raise Broken("submit", f"Submit cannot read the provider key of {said}, though the API can.", fix)
        if hashlib.sha256(content).hexdigest() not in job.provider_job_id:
            cause = "Look too for a policy on the inbox bucket that denies its role, or a blocked network."
            fix = self.advice("submit", cause)
            raise Broken("submit", f"The input's signed link did not give the provider the file. {said}", fix)
        yield ok("submit", "The provider got the job, and could fetch its file.")
        cause = f"If it has none, the execution whose name starts with {job.id} says why."
        if job.provider_status != "done":
            raise Broken("poll", stopped, self.advice("poll", cause))
        yield ok("poll", "The workflow waited, and then read the result.")
        if job.status != "succeeded":
            raise Broken("save", stopped, self.advice("save", cause))
        yield ok("save", "The result was saved.")

    @contextmanager
    def removing(self, job: Job) -> Iterator[None]:
        """Cancels and erases the job. One that cannot be canceled ends by itself, and a chore erases it."""
        try:
            yield
        finally:
            with suppress(PayonceError):
                if self.client.get(job).active:
                    self.client.cancel(job)
                self.client.delete(job)

    @contextmanager
    def part(self, name: str, function: str, *, on_aws: str = "") -> Iterator[None]:
        """Turns an error of the block into a broken check of this name, with advice on `function`'s log."""
        try:
            yield
        except PayonceError as error:
            if error.code == "unknown_preset":  # An older deployment has no stand-in.
                raise PayonceError("no_such_route", error.message) from None
            raise Broken(name, error.message, self.advice(function, on_aws)) from None

    def advice(self, function: str, on_aws: str = "") -> str:
        """Says which log to read. `on_aws` adds the causes that only AWS has."""
        if not self._is_on_aws:
            return "Look for an error above, or in the output of `payonce serve`."
        return f"{lambda_log(function)} {on_aws}".strip()

    def _cors(
        self, part: str, method: str, url: str, headers: Sequence[str], origins: Sequence[str], where: str
    ) -> Finding:
        for origin in origins:
            with self.part(part, "api"):
                if not _is_let_in(origin, method, url, headers):
                    again = "Deploy again" if self._is_on_aws else "Restart `payonce serve`"
                    fix = f"{again}, with that origin in `cors_origins` in payonce.toml."
                    return problem(part, f"A browser at {origin} is not allowed to use {where}.", fix)
        return ok(part, f"Browsers at {', '.join(origins)} may use {where}.")


def lambda_log(function: str) -> str:
    return f"See the log of the Lambda function that is described as `payonce: {function}`."


def _is_let_in(origin: str, method: str, url: str, headers: Sequence[str]) -> bool:
    """Asks what a browser would ask before it sends the request."""
    asked = {"Origin": origin, "Access-Control-Request-Method": method}
    asked |= {"Access-Control-Request-Headers": ",".join(headers)} if headers else {}
    with transport.exchange("OPTIONS", url, seconds=30, headers=asked) as got:
        allowed = got.headers.get("Access-Control-Allow-Headers", "").lower().replace(" ", "").split(",")
        return (
            200 <= got.status_code < 300
            and got.headers.get("Access-Control-Allow-Origin") in (origin, "*")
            and ("*" in allowed or set(headers) <= set(allowed))
        )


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
