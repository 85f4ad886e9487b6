"""`payonce serve` and `payonce migrate`, which work on the data folder as a whole."""

import errno
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from payonce.core.errors import Stalled
from payonce.homes.embedded import folder
from payonce.net import origins
from payonce_tools.cli import aws_commands, output, outputs_file, signals
from payonce_tools.cli.arguments import misuse
from payonce_tools.cli.exits import Exit, Failure
from payonce_tools.cli.options import Json

if TYPE_CHECKING:
    from payonce.config import model
    from payonce_tools.host.host import Host

Port = Annotated[int, Option(min=0, max=65_535, metavar="N", help="0 picks a free port.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="By default the .payonce here or above.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="By default the payonce.toml beside the data.")]

_CUT_SHORT = (
    "Nothing is lost. Run this again before you use the deployment, which would pay for a key that it lacks."
)


def serve(
    config: Config = None,
    data: Data = None,
    host: Annotated[str, Option("--host", metavar="HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8787,
    public_url: Annotated[
        str | None,
        Option(metavar="URL", help="Where providers can reach this server, such as a tunnel's URL."),
    ] = None,
    outputs: Annotated[
        Path | None,
        Option("--outputs-file", metavar="FILE", help="When ready, write the URL and a key here."),
    ] = None,
) -> None:
    """Serve the API and the page from the data folder, and run all of its jobs."""
    from payonce_tools.cli import embedded, logs
    from payonce_tools.cli.reloading import ConfigFile
    from payonce_tools.host.host import read_config
    from payonce_tools.host.server import Server

    public_url = public_url and public_url.rstrip("/")
    if public_url is not None and not (origins.origin(public_url) and _is_bare(public_url)):
        raise misuse("--public-url must look like https://HOST or https://HOST:PORT, with no path.")
    if outputs:
        outputs_file.check(outputs)
    data = _data_folder(data) or Path(folder.NAME)
    with explaining_port(host, port):
        listening = Server(host, port)
    config = _config_for(data, config)
    watched = ConfigFile(config, read_config)
    with logs.readably(), embedded.hosting(data, config, create=True) as hosted:
        stopping, key = signals.stop_event(hang_up=True), hosted.admin_key()
        hosted.serve(listening, public_url)
        try:
            output.say(f"payonce is serving {hosted.home.folder.path} at {listening.url}/", "bold green")
            # A service's output goes to a log, which is no place for a key.
            is_found = folder.find(Path.cwd()) == hosted.home.folder.path
            way = "payonce keys create --admin" if is_found else "give --outputs-file"
            output.say(f"Admin key: {key}" if sys.stdout.isatty() else f"For a key: {way}")
            _say_what_cannot_run(hosted)
            if not origins.is_loopback_host(host):
                output.say(
                    f"It listens on {host} without TLS. Put a proxy in front, and give --public-url.",
                    "yellow",
                )
            with outputs_file.published(outputs, {"api_url": listening.url, "api_key": key}):
                wait_for(stopping, lambda: watched.reload_if_edited(partial(_reconfigure, hosted)))
        finally:
            embedded.stop(hosted)
        output.say("Stopped.")
        embedded.print_unfinished(hosted, embedded.active_job_ids(hosted))


def migrate(
    stack: Annotated[str, Option(metavar="NAME", help=aws_commands.STACK_HELP)],
    config: Config = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Carry the data folder's keys, jobs and results to a deployment, and seal the folder."""
    from payonce_tools.batch.meter import Meter
    from payonce_tools.cli import embedded
    from payonce_tools.host import migration

    if (data := _data_folder(data)) is None:
        raise Failure(
            f"There is no {folder.NAME} here or above. Name it with --data.", code="not_a_data_folder"
        )
    with embedded.hosting(data, _config_for(data, config)) as hosted, Meter() as meter:
        to, deployed = aws_commands.migration_destination(stack)
        try:
            with aws_commands.explaining_aws_errors():
                jobs = migration.migrate(
                    hosted.home, hosted.services, to, lambda *n: meter.show("Carrying", *n)
                )
        except Failure as failure:
            raise Failure(failure.message, _CUT_SHORT) from None
        except KeyboardInterrupt:
            raise Failure("Interrupted.", _CUT_SHORT, code="interrupted", exit=Exit.INTERRUPTED) from None
    both = [{"owner": job.owner, "key": job.key, "id": job.id} for job in jobs["held_by_both"]]
    counts = {"carried": len(jobs["carried"]), "there_already": len(jobs["there_already"])}
    if as_json:
        output.print_json({"api_url": to.api_url, **counts, "held_by_both": both})
        return
    output.say(
        f"Carried {counts['carried']:,} jobs; {counts['there_already']:,} were there already.", "green"
    )
    if both:
        output.say("Both homes have a job under each of these keys. Each keeps its own:", "yellow")
        output.print_table(("OWNER", "KEY", "ID"), (tuple(it.values()) for it in both))
    if missing := {job.provider for it in jobs.values() for job in it if not job.terminal} - set(deployed):
        output.say(
            f"Unfinished jobs need {', '.join(sorted(missing))} in the deployed payonce.toml.", "yellow"
        )
    output.say(f"This folder starts no more jobs. Its API keys now work at: export PAYONCE_URL={to.api_url}")
    output.say(f"Providers' keys are not carried: payonce secrets set NAME --stack {stack}")
    output.say("Callbacks have a new secret there: payonce callback-secret")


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


def wait_for(stopping: threading.Event, meanwhile: Callable[[], None]) -> None:
    while not stopping.wait(0.2):  # a wait with no timeout cannot be interrupted on Windows
        meanwhile()


def _reconfigure(hosted: "Host", config: "model.Config") -> None:
    hosted.reconfigure(config)
    with suppress(Stalled):  # the engine says so
        _say_what_cannot_run(hosted)


def _say_what_cannot_run(hosted: "Host") -> None:
    from payonce_tools.host import own_jobs

    if keyless := sorted(set(hosted.config.providers) - hosted.home.keys.callable()):
        output.say(f"No key for {', '.join(keyless)}. To add one: payonce secrets set NAME", "yellow")
    for name in sorted(hosted.home.timers.providers() - set(hosted.config.providers)):
        advice = own_jobs.why_not_callable(hosted, name)
        output.say(f"Unfinished jobs at {name} are left alone. {advice}", "yellow")


def _data_folder(given: Path | None) -> Path | None:
    """A project's folder stands for the data folder inside it."""
    if given is None:
        return folder.find(Path.cwd())
    return given / folder.NAME if folder.holds_other_things(given) else given


def _config_for(data: Path, given: Path | None) -> Path:
    beside = data.absolute().parent / "payonce.toml"
    return given or (beside if beside.exists() else Path("payonce.toml"))


def _is_bare(url: str) -> bool:
    return not any(mark in url.partition("//")[2] for mark in "/?#")
