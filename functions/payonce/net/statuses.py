"""What an HTTP status says about a call that costs nothing. providers/submits.py judges paid ones."""

# These are a timeout, a conflict, a misdirected request, a lock, a request too early, and too many requests.
_TRANSIENT_4XX = (408, 409, 421, 423, 425, 429)


def is_transient(status: int) -> bool:
    """Whether the same call may succeed if it is made again later."""
    return status >= 500 or status in _TRANSIENT_4XX
