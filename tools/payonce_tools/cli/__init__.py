"""The `payonce` command. Its commands and flags are public; these modules are internal."""

import io
import sys
from contextlib import suppress
from typing import Any, TextIO


class _IgnoringWriteErrors:
    """Standard error. A closed terminal or pipe, or a log on a full disk, must stop no paid work."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    from payonce_tools.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a prompt may not fit a Windows pipe's encoding
    if sys.stderr:
        sys.stderr = _IgnoringWriteErrors(sys.stderr)

    app(prog_name="payonce")
