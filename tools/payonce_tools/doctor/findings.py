"""What one of `payonce doctor`'s checks found."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, fix: str) -> Finding:
    """Makes a finding that does not stop jobs from running."""
    return Finding(check, "warning", message, fix)


def problem(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "problem", message, fix)
