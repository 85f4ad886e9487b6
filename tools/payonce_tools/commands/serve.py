"""`payonce serve`, and what `payonce dev` shares with it."""

import errno
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from payonce.homes.embedded import folder
from payonce.net import origins
from payonce_client import whole_files
from payonce_tools.connection import embedded, notices
from payonce_tools.host import savers
from payonce_tools.host.host import read_config
from payonce_tools.host.runner import active_job_ids
from payonce_tools.host.server import Server
from payonce_tools.terminal import logs, output, signals
from payonce_tools.terminal.config_file import ConfigFile
from payonce_tools.terminal.exits import Failure, misuse
from payonce_tools.terminal.options import Config, Data

Port = Annotated[
    int, Option(min=0, max=65_535, metavar="N", help="Listen on this port, or with 0 on any free one.")
]


def serve(
    config: Config = None,
    data: Data = None,
    host: Annotated[str, Option("--host", metavar="HOST", help="Listen on this address.")] = "127.0.0.1",
    port: Port = 8787,
    public_url: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Use this URL, such as a tunnel's, in every link. It turns on webhooks and links to input "
            "files.",
        ),
    ] = None,
    outputs: Annotated[
        Path | None,
        Option(
            "--outputs-file",
            metavar="FILE",
            help="When ready, write `api_url` and an admin `api_key`, which survives restarts, to this "
            "JSON file. It has mode 0600, and is removed on exit.",
        ),
    ] = None,
) -> None:
    """Serve the API and the web page, and run the data folder's jobs.

    It makes a data folder if there is none, except in a CDK project. On a terminal it prints an admin API
    key.
    """
    public_url = public_url and public_url.rstrip("/")
    if public_url is not None and not (origins.origin(public_url) and _is_bare(public_url)):
        raise misuse("--public-url must look like https://HOST or https://HOST:PORT, with no path.")
    check_outputs_file(outputs)
    data = embedded.data_folder(data) or _new_data_folder()
    with explaining_port(host, port):
        listening = Server(host, port)
    config = embedded.config_for(data, config)
    watched = ConfigFile(config, read_config)
    with logs.readably(), embedded.hosting(data, config, create=True) as hosted:
        stopping, key = signals.stop_event(hang_up=True), hosted.admin_key()
        notices.say_what_it_buys(hosted)
        hosted.serve(listening, public_url)
        try:
            output.say(f"payonce is serving {hosted.home.folder.path} at {listening.url}/", "bold green")
            # A service's output goes to a log, which is no place for a key.
            is_found = folder.find(Path.cwd()) == hosted.home.folder.path
            way = "payonce keys create --admin" if is_found else "give --outputs-file"
            output.say(f"Admin API key: {key}" if sys.stdout.isatty() else f"To get an API key: {way}")
            notices.say_what_cannot_run(hosted)
            if not origins.is_loopback_host(host):
                output.say(
                    f"It listens on {host} without TLS. Put a proxy in front, and give --public-url.",
                    "yellow",
                )
            with outputs_file(outputs, {"api_url": listening.url, "api_key": key}):
                wait_for(stopping, lambda: watched.reload_if_edited(partial(embedded.reconfigure, hosted)))
        finally:
            embedded.stop(hosted)
            handover = savers.hand_over(hosted, config)
        output.say("Stopped.")
        notices.print_unfinished(hosted, active_job_ids(hosted), handover=handover)


def _new_data_folder() -> Path:
    if Path("cdk.json").exists():
        raise Failure(
            "This is a CDK project with no data folder. A new one would pay again for the idempotency keys "
            "that its deployment has used.",
            "To make one anyway: payonce init --local",
            code="not_a_data_folder",
        )
    return Path(folder.NAME)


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


def _is_bare(url: str) -> bool:
    return not any(mark in url.partition("//")[2] for mark in "/?#")
