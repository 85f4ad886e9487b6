"""Errors as RFC 9457 problem documents."""

import math
import time
from http import HTTPStatus

import payonce_wire as wire
from payonce.api.routing import Reply
from payonce.core.clock import utc_text
from payonce.core.errors import Rejected, Stalled, TransientError
from payonce.core.permissions import KEYS, Role, worded_for_token
from payonce.homes.telemetry import logger
from payonce.store.usage import CapReached

MEDIA_TYPE = "application/problem+json"

_REPEAT = "Send the same request again with the same idempotency key, which cannot pay twice."


def reply_for(error: Exception, role: Role | None = None) -> Reply:
    rejected = error if isinstance(error, Rejected) else _our_fault(error)
    status = rejected.status
    problem = wire.Problem(
        "about:blank",
        HTTPStatus(status).phrase,
        status,
        rejected.code,
        rejected.message if role in (None, *KEYS) else _for_token(rejected),
        reset_at=None if rejected.reset_at is None else utc_text(rejected.reset_at),
        job_id=rejected.job_id,
    )
    headers = {"Content-Type": MEDIA_TYPE}
    if rejected.reset_at is not None:
        headers["Retry-After"] = str(max(1, math.ceil(rejected.reset_at - time.time())))
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status == 503:
        headers["Retry-After"] = "1"
    return Reply(problem, status, headers)


def _for_token(rejected: Rejected) -> str:
    if isinstance(rejected, CapReached):
        return rejected.without_dollars
    return worded_for_token(rejected.code, rejected.message)


def _our_fault(error: Exception) -> Rejected:
    if isinstance(error, Stalled):
        return Rejected(f"{error.cause}_unavailable", f"{error} {_REPEAT}", status=503)
    logger.error("The request failed", exc_info=error)
    if isinstance(error, TransientError):
        return Rejected("try_again", f"A service that we depend on is busy. {_REPEAT}", status=503)
    return Rejected("internal_error", f"Something went wrong on our side. {_REPEAT}", status=500)
