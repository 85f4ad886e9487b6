"""Fits Submit's calls into the function's own time, so that it is never killed with a paid request out.

A call that there is no time for is not made. That is a refusal for now, as from a provider that cannot be
reached: the job is surely unsent, is tried again, and fails unpaid after `busy_limit_seconds`.
"""

import math
from dataclasses import replace

import msgspec

from payonce.core import limits
from payonce.jobs.services import Services
from payonce.net.transport import Exchange, HttpRequest, NeverConnected

_WRITE_SECONDS = 5  # This time is kept for storing the claim, or the provider's answer.
_WHOLE_REPLY_SECONDS = 30  # This time is kept for storing an answer that is the result itself.


def for_preparing(svc: Services, provider: str) -> Services:
    """Limits the time of the calls before the claim, which fetch a token and upload files."""
    return _limited(svc, least=1, spare=_WRITE_SECONDS + sum(_paid_seconds(svc, provider)))


def for_paid_request(svc: Services, provider: str) -> Services:
    least, spare = _paid_seconds(svc, provider)
    return _limited(svc, least=least, spare=spare)


def lease(svc: Services, usual: int | None) -> int | None:
    """Sizes the lease by this function's own timeout, which is longer where a provider answers at once."""
    if usual is None or (left := svc.seconds_left()) == math.inf:
        return usual
    return max(usual, math.ceil(left) + limits.LEASE_MARGIN_SECONDS)


def _paid_seconds(svc: Services, provider: str) -> tuple[int, int]:
    """Gives the time that the paid request needs, and the time to store its answer."""
    if svc.config.provider(provider).description.submit.answers_at_once:
        return limits.ANSWER_HTTP_SECONDS, _WHOLE_REPLY_SECONDS
    return limits.SUBMIT_HTTP_SECONDS, _WRITE_SECONDS


def _limited(svc: Services, *, least: int, spare: int) -> Services:
    """Returns services whose HTTP calls end `spare` seconds before the function must.

    A call that would have less than `least` seconds is not made.
    """

    def transport(request: HttpRequest) -> Exchange:
        if (seconds := svc.seconds_left() - spare) < least:
            return NeverConnected("moving the job's files left the function too little time")
        return svc.transport(msgspec.structs.replace(request, seconds=min(request.seconds, seconds)))

    return replace(svc, transport=transport)
