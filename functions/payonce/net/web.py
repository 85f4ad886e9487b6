"""Downloads and callbacks. Retrying is left to the caller, and no message holds a URL's path or query."""

import gzip
import socket
import ssl
import string
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from email.message import Message
from functools import cached_property
from typing import IO, TYPE_CHECKING, NamedTuple, cast
from urllib.parse import quote, urljoin

from urllib3 import HTTPResponse
from urllib3.exceptions import ReadTimeoutError

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.net import guard, origins, statuses
from payonce.net.checked_file import TooLarge, check_size
from payonce.net.connection import FAILURES, Deadline, OutgoingCall
from payonce.net.dialer import (
    Connector,
    Dialer,
    NetworkSettings,
    Resolver,
    SettingFailed,
    system_connector,
    system_resolver,
)
from payonce.net.resuming import ResumingBody

if TYPE_CHECKING:
    from payonce.net.adapter import Adapter

MAX_REDIRECTS = 5

_REDIRECTS = (301, 302, 303, 307, 308)
_CHUNK_BYTES = 256 * limits.KB


class LinkDead(Exception):
    """Asking this URL again will not help. A fresh link from the provider might."""


class Download(NamedTuple):
    content_type: str | None
    chunks: Iterator[bytes]  # This raises TransientError rather than end early.
    name: str | None = None  # This is the file name in Content-Disposition.


class Web:
    downloads_at_once = limits.DOWNLOADS_AT_ONCE

    def __init__(
        self,
        *,
        allow_loopback: bool,
        settings: NetworkSettings | None = None,
        environment: Mapping[str, str] = {},
        resolver: Resolver = system_resolver,
        connector: Connector = system_connector,
    ) -> None:
        self._allow_loopback = allow_loopback
        self._dialer = Dialer(
            settings or NetworkSettings(), resolver, connector, strict_end=True, environment=environment
        )

    @cached_property
    def _adapter(self) -> "Adapter":
        # requests is slow to import, and most of the API's cold starts make no call.
        from payonce.net.adapter import Adapter

        return Adapter(self._dialer)

    @contextmanager
    def open(
        self, url: str, headers_for: Callable[[str], dict[str, str]], *, trusted_origin: str | None = None
    ) -> Iterator[Download]:
        """Opens a download. `headers_for` is asked for each hop, so that a key goes only where it belongs.

        A hop on exactly the origin of the URL `trusted_origin` may be on a private network or on loopback.
        """
        own_origin = origins.origin(trusted_origin or "")
        deadline = Deadline(limits.DOWNLOAD_HTTP_SECONDS, stall_seconds=limits.DOWNLOAD_STALL_SECONDS)

        def ask(more: Mapping[str, str]) -> HTTPResponse:
            return self._request("GET", target, {**headers_for(url), **more}, None, deadline)

        for _ in range(MAX_REDIRECTS + 1):
            trusted = own_origin is not None and origins.origin(url) == own_origin
            target = guard.checked_target(url, allow_loopback=self._allow_loopback, trusted=trusted)
            with ExitStack() as opened:
                reply = opened.enter_context(ask({}))
                if reply.status in _REDIRECTS:
                    url = _redirected(url, reply, target.host)
                    continue
                _check_head(reply, target.host)
                # An ETag or date means nothing at another URL, so a broken download resumes at this hop only.
                body = ResumingBody(reply, ask, opened)
                chunks = _decoded(body, reply.headers.get("Content-Encoding", ""), target.host)
                yield Download(reply.headers.get("Content-Type"), chunks, _file_name(reply))
                return
        raise LinkDead(f"more than {MAX_REDIRECTS} redirects, the last from {target.host}")

    def post(self, url: str, body: bytes, headers: Mapping[str, str], *, allow_loopback: bool = False) -> int:
        """Posts, and returns the status whatever it is.

        A redirect is not followed, and the body is not read.
        """
        target = guard.checked_target(url, allow_loopback=allow_loopback or self._allow_loopback)
        with self._request("POST", target, headers, body, Deadline(limits.CALLBACK_HTTP_SECONDS)) as reply:
            return reply.status

    def close(self) -> None:
        self._adapter.close()

    def _request(
        self,
        method: str,
        target: guard.Target,
        headers: Mapping[str, str],
        body: bytes | None,
        deadline: Deadline,
    ) -> HTTPResponse:
        call = OutgoingCall(
            method, target.origin, target.path, deadline, repeatable=method == "GET", guarded=target
        )
        with _failures_as_transient(target.host):
            return self._adapter.ask(call, headers, body)


@contextmanager
def _failures_as_transient(host: str) -> Iterator[None]:
    """Names only the host and the kind of failure, since a library's message may quote a path or a header."""
    try:
        yield
    except (TimeoutError, ReadTimeoutError):
        raise TransientError(f"{host} timed out") from None
    except ssl.SSLCertVerificationError as error:
        raise TransientError(f"the certificate of {host} is not valid: {error.verify_message}") from None
    except socket.gaierror:
        raise TransientError(f"{host} could not be found in DNS") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise TransientError(f"{host} sent a compressed file that is short or damaged") from None
    except FAILURES as error:
        why = error if isinstance(error, SettingFailed) else type(error).__name__
        raise TransientError(f"the call to {host} failed or stopped short ({why})") from None


def _redirected(url: str, reply: HTTPResponse, host: str) -> str:
    if not (location := reply.headers.get("Location", "").strip(" \t")):
        raise TransientError(f"{host} answered {reply.status} with no Location")
    try:
        # Headers are read as Latin-1, so this keeps the server's own bytes.
        return urljoin(url, quote(location, safe=string.punctuation, encoding="latin-1"))
    except ValueError:
        raise guard.AddressRefused(f"{host} redirected to a URL that is not well formed") from None


def _file_name(reply: HTTPResponse) -> str | None:
    headers = Message()
    headers["Content-Disposition"] = reply.headers.get("Content-Disposition", "")
    with suppress(ValueError, TypeError):  # A malformed name must not cost the file.
        return headers.get_filename() or None
    return None


def _check_head(reply: HTTPResponse, host: str) -> None:
    if reply.status >= 400 and not statuses.is_transient(reply.status):
        raise LinkDead(f"{host} answered {reply.status}")
    if reply.status != 200:  # A 202 or a 206 has a body too, but it is not the file.
        raise TransientError(f"{host} answered {reply.status}")
    framing = reply.headers.get("Transfer-Encoding", "").lower()
    unclear = "Content-Length" in reply.headers and reply.length_remaining is None
    if framing != "chunked" and (framing or unclear):
        raise TransientError(f"{host} did not say clearly how long the file is")
    check_size(reply.length_remaining or 0)


def _decoded(body: ResumingBody, encoding: str, host: str) -> Iterator[bytes]:
    # We ask for no compression, but an object that was stored compressed is sent so anyway.
    encoding = encoding.strip().lower()
    if encoding in ("br", "zstd", "deflate", "compress"):
        raise TransientError(f"{host} sent the file compressed as {encoding}, which was not asked for")
    # urllib3's decoder is not used, since it lets a gzip stream end early without an error.
    source = (
        gzip.GzipFile(fileobj=cast(IO[bytes], body), mode="rb") if encoding in ("gzip", "x-gzip") else body
    )
    size = 0
    with _failures_as_transient(host):
        while chunk := source.read1(_CHUNK_BYTES):
            if (size := size + len(chunk)) > max(limits.GZIP_BYTES, limits.GZIP_RATIO * body.tell()):
                raise TooLarge(
                    f"{host} sent gzip that expands past the limit of {limits.GZIP_BYTES // limits.MB} MB "
                    f"and {limits.GZIP_RATIO} times its size"
                )
            yield chunk
