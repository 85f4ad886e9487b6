"""The one way out: requests' adapter, held to one deadline and to the addresses that were checked.

There is no Session, since that is what follows redirects, keeps cookies, and reads proxies and passwords
from the environment.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from requests import PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPResponse
from urllib3.exceptions import MaxRetryError, ProtocolError, SSLError

from payonce.net import guard
from payonce.net.connection import FAILURES, Call, Connection, Dialer

_KEPT_ORIGINS, _KEPT_CONNECTIONS = 8, 16
# Gateways drop idle connections without a word, and a read sent into one would wait out its deadline.
_IDLE_SECONDS = 50

# requests has no argument that reaches the connection, so the call in progress leaves this for the pool.
_make_ready: ContextVar[Callable[[Connection], None]] = ContextVar("make_ready")

# urllib3 warns of a malformed reply by quoting its headers, and a signed link in one is a secret.
logging.getLogger("urllib3.connection").addFilter(lambda record: "url=" not in str(record.msg))


class _Pool(HTTPConnectionPool):
    ConnectionCls = Connection

    def _get_conn(self, timeout: float | None = None) -> Connection:
        connection = super()._get_conn(timeout)
        assert isinstance(connection, Connection)
        _make_ready.get()(connection)
        return connection


class Adapter(HTTPAdapter):
    def __init__(self, dialer: Dialer) -> None:
        super().__init__(_KEPT_ORIGINS, _KEPT_CONNECTIONS, max_retries=0)
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _Pool}  # the dialer adds TLS
        self._dialer = dialer

    def ask(self, call: Call, headers: Mapping[str, str], body: bytes | None) -> HTTPResponse:
        """Sends, and reads the reply's head. After a failure, `call.sent` says whether any byte left."""
        origin, checked, may_reuse, reused = call.origin, None, call.repeatable, False
        if call.guarded:
            # One look-up, and we connect to its answer, so DNS cannot change its mind after the check.
            checked = guard.permitted_addresses(
                call.guarded, self._dialer.resolve(origin.host, call.deadline)
            )

        def make_ready(connection: Connection) -> None:
            nonlocal reused
            if not (reused := may_reuse and _is_fit(connection, checked)):
                connection.close()
                connection.sock, connection.address = self._dialer.connect(origin, checked, call.deadline)
            connection.call, connection.used_at = call, time.time()

        request = _Request(call, headers, body)
        try:
            return self._send(request, make_ready)
        except FAILURES:
            if not reused or call.deadline.passed:
                raise
        may_reuse = False  # the kept connection had been dropped
        return self._send(request, make_ready)

    def _send(self, request: PreparedRequest, make_ready: Callable[[Connection], None]) -> HTTPResponse:
        token = _make_ready.set(make_ready)
        try:
            reply: HTTPResponse = self.send(request, stream=True).raw
        except RequestException as error:
            raise _cause(error) from None
        finally:
            _make_ready.reset(token)
        return reply

    def get_connection_with_tls_context(self, request: Any, *_: Any, **__: Any) -> Any:
        scheme, host, port = request.origin
        return self.poolmanager.connection_from_host(host, port, scheme)

    def build_response(self, req: PreparedRequest, resp: Any) -> Response:
        response = Response()  # without the search for cookies, which costs much of a call
        response.raw = resp
        return response


class _Request(PreparedRequest):
    """It has no path, which requests would encode anew and quote in errors. The connection adds that."""

    def __init__(self, call: Call, headers: Mapping[str, str], body: bytes | None) -> None:
        super().__init__()
        self.origin = origin = call.origin
        self.method, self.url, self.body = call.method, f"{origin.scheme}://{origin.netloc}/", body
        usual = {"Host": origin.netloc, "User-Agent": "payonce", "Accept": "*/*"}
        if body is not None:
            usual["Content-Length"] = str(len(body))
        given = {name.lower() for name in headers}
        self.prepare_headers(
            {name: usual[name] for name in usual if name.lower() not in given} | dict(headers)
        )


def _is_fit(kept: Connection, checked: Sequence[str] | None) -> bool:
    fresh = not kept.is_closed and time.time() - kept.used_at < _IDLE_SECONDS
    return fresh and (checked is None or kept.address in checked)


def _cause(error: BaseException) -> BaseException:
    """The failure itself, which requests and urllib3 each wrap."""
    while isinstance(error, RequestException | MaxRetryError | ProtocolError | SSLError):
        inner = error.reason if isinstance(error, MaxRetryError) else error.args[-1]
        if not isinstance(inner, BaseException):
            break
        error = inner
    return error
