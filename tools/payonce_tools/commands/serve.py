"""`payonce serve`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from payonce.homes.embedded import folder
from payonce.net import origins
from payonce_tools.commands.servers import Port, check_outputs_file, explaining_port, outputs_file, wait_for
from payonce_tools.connection import embedded, notices
from payonce_tools.host import savers
from payonce_tools.host.host import read_config
from payonce_tools.host.runner import active_job_ids
from payonce_tools.host.server import Server
from payonce_tools.terminal import logs, output, signals
from payonce_tools.terminal.config_file import ConfigFile
from payonce_tools.terminal.exits import Failure, misuse
from payonce_tools.terminal.options import Config, Data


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


def _is_bare(url: str) -> bool:
    return not any(mark in url.partition("//")[2] for mark in "/?#")
