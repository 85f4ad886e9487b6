"""What `payonce serve` and `payonce dev` share: a port, an outputs file, and running until stopped."""

import errno
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from payonce_client import whole_files
from payonce_tools.terminal.exits import Failure

Port = Annotated[
    int, Option(min=0, max=65_535, metavar="N", help="Listen on this port, or with 0 on any free one.")
]


@contextmanager
def explaining_port(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise Failure(f"Could not listen on {host}: {error.strerror}.") from None
        why = "is in use" if error.errno == errno.EADDRINUSE else "needs more rights"
        raise Failure(f"Port {port} {why}.", "Give another with --port N, or --port 0 for any.") from None


def check_outputs_file(path: Path | None) -> None:
    if path is None:
        return
    if path.exists() and not path.is_file():
        raise Failure(f"--outputs-file {path} is not a regular file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise Failure(f"--outputs-file {path} is in a folder that cannot be written to.")


@contextmanager
def outputs_file(path: Path | None, outputs: Mapping[str, str]) -> Iterator[None]:
    """Writes a file that tells a script where the server is, and removes it when the server stops."""
    if path is None:
        yield
        return
    path, content = path.resolve(), json.dumps(outputs, indent=2).encode() + b"\n"
    whole_files.write(path, content, mode=0o600)  # The file holds an admin key.
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_bytes() == content:  # A later run may have written its own.
                path.unlink()


def wait_for(stopping: threading.Event, meanwhile: Callable[[], None]) -> None:
    while not stopping.wait(0.2):  # On Windows, a wait with no timeout cannot be interrupted.
        meanwhile()
