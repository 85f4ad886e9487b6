"""Sends every outgoing request, held to one deadline and to the addresses that were checked.

There is no Session, since that is what follows redirects, keeps cookies, and reads proxies and passwords
from the environment.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

from requests import PreparedRequest, RequestException
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3 import HTTPResponse
from urllib3.exceptions import MaxRetryError, ProtocolError, SSLError

from payonce.net import guard
from payonce.net.connection import FAILURES, DialedConnection, OutgoingCall, Pool, before_sending
from payonce.net.dialer import Dialer

_KEPT_ORIGINS = 8
# Gateways drop idle connections without a word, and a read sent into one would wait out its deadline.
_IDLE_SECONDS = 50

# urllib3 warns of a malformed reply by quoting its headers, and a signed link in one is a secret.
logging.getLogger("urllib3.connection").addFilter(lambda record: "url=" not in str(record.msg))


class Adapter(HTTPAdapter):
    def __init__(self, dialer: Dialer) -> None:
        super().__init__(max_retries=0)
        self._dialer, self._pool_for = dialer, lru_cache(_KEPT_ORIGINS)(Pool)

    def ask(self, call: OutgoingCall, headers: Mapping[str, str], body: bytes | None) -> HTTPResponse:
        """Sends the request and reads the reply's head.

        After a failure, `call.sent` says whether any byte left.
        """
        origin, checked, may_reuse, reused = call.origin, None, call.repeatable, False
        if call.guarded:
            # We connect to the addresses that were checked, so a second DNS answer cannot get past the check.
            checked = guard.permitted_addresses(
                call.guarded, self._dialer.resolve(origin.host, call.deadline)
            )

        def make_ready(connection: DialedConnection) -> None:
            nonlocal reused
            if not (reused := may_reuse and _is_fit(connection, checked)):
                connection.close()
                connection.sock, connection.address = self._dialer.connect(origin, checked, call.deadline)
            connection.call, connection.used_at = call, time.time()

        request = _CallRequest(call, headers, body)
        try:
            return self._send(request, make_ready)
        except FAILURES:
            if not reused or call.deadline.passed:
                raise
        may_reuse = False  # The server had dropped the kept connection, so a new one is tried.
        return self._send(request, make_ready)

    def _send(self, request: PreparedRequest, make_ready: Callable[[DialedConnection], None]) -> HTTPResponse:
        token = before_sending.set(make_ready)
        try:
            return cast(HTTPResponse, self.send(request, stream=True))
        except RequestException as error:
            raise _cause(error) from None
        finally:
            before_sending.reset(token)

    def close(self) -> None:
        self._pool_for.cache_clear()  # A pool closes its connections once nothing refers to it.

    def get_connection_with_tls_context(self, request: Any, *_: Any, **__: Any) -> Pool:
        return self._pool_for(request.origin)

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Does nothing, since the dialer does TLS with the roots of `[network]`."""

    def request_url(self, *_: Any, **__: Any) -> str:
        # The connection sends the real path, which urllib3 would encode anew and write to its log.
        return "/"

    def build_response(self, req: PreparedRequest, resp: Any) -> Any:
        """Returns urllib3's own reply, since callers read its bytes as sent and nothing keeps cookies."""
        return resp


class _CallRequest(PreparedRequest):
    def __init__(self, call: OutgoingCall, headers: Mapping[str, str], body: bytes | None) -> None:
        super().__init__()
        self.origin = origin = call.origin
        self.method, self.url, self.body = call.method, f"{origin.scheme}://{origin.netloc}/", body
        usual = {"Host": origin.netloc, "User-Agent": "payonce", "Accept": "*/*"}
        if body is not None:
            usual["Content-Length"] = str(len(body))
        given = {name.lower() for name in headers}
        self.headers = CaseInsensitiveDict({it: usual[it] for it in usual if it.lower() not in given})
        self.headers.update(headers)


def _is_fit(kept: DialedConnection, checked: Sequence[str] | None) -> bool:
    fresh = not kept.is_closed and time.time() - kept.used_at < _IDLE_SECONDS
    return fresh and (checked is None or kept.address in checked)


def _cause(error: BaseException) -> BaseException:
    """Unwraps the original failure from the errors that requests and urllib3 put around it."""
    while isinstance(error, RequestException | MaxRetryError | ProtocolError | SSLError):
        inner = error.reason if isinstance(error, MaxRetryError) else error.args[-1]
        if not isinstance(inner, BaseException):
            break
        error = inner
    return error
