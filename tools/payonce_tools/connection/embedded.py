"""A command on the data folder: it runs payonce itself, and stops it in order."""

import logging
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from payonce.config.model import Config
from payonce.core.errors import Stalled
from payonce.homes.embedded.folder import NAME, Folder, find, holds_other_things
from payonce_client import Job, ResultFile
from payonce_tools.connection import notices
from payonce_tools.connection.remote import Connection
from payonce_tools.host import savers
from payonce_tools.host.host import Host, read_config
from payonce_tools.host.runner import Runner, WouldNeverEnd, active_job_ids
from payonce_tools.terminal import logs, output, signals
from payonce_tools.terminal.config_file import explaining_mistakes
from payonce_tools.terminal.exits import Exit, Failure

_REPEAT_A_STALL_SECONDS = 60
# A `kill` or a closed terminal gets the same orderly stop as Ctrl-C.
_LIKE_CTRL_C = ("SIGTERM", "SIGHUP")


def data_folder(given: Path | None) -> Path | None:
    """Returns the data folder, given that folder, its project, or None for the nearest one."""
    if given is None:
        return find(Path.cwd())
    return given / NAME if holds_other_things(given) else given


def require_data_folder(given: Path | None) -> Path:
    if (data := data_folder(given)) is None:
        raise Failure(f"There is no {NAME} here or above. Name it with --data.", code="not_a_data_folder")
    return data


def config_for(data: Path, given: Path | None) -> Path:
    """Returns the given config, or else the one beside the data folder, or else the one here."""
    beside = data.absolute().parent / "payonce.toml"
    return given or (beside if beside.exists() else Path("payonce.toml"))


@contextmanager
def hosting(data: Path, config_path: Path | None = None, *, create: bool = False) -> Iterator[Host]:
    """Opens a data folder for a command, which prints the config's mistakes and the engine's stalls."""
    other_way = "name another with --config" if config_path else "link to the one that `serve` was given"
    config_path = config_path or data.parent / "payonce.toml"
    if not config_path.exists():
        hint = f"Write one with `payonce init --local`, or {other_way}."
        raise Failure(f"There is no {config_path}.", hint, code="invalid_config")
    with explaining_mistakes(config_path):
        config = read_config(config_path)
    said: dict[str, float] = {}

    def on_stall(stalled: Stalled) -> None:
        if time.monotonic() >= said.get(str(stalled), 0):
            said[str(stalled)] = time.monotonic() + _REPEAT_A_STALL_SECONDS
            patience = ". Trying again, which uses up no polls." if stalled.cause == "network" else ""
            output.note(f"{stalled}{patience}", "yellow")

    with Host.open(Folder(data, create=create), config, on_stall) as host:
        yield host


def stop(host: Host, *, finish_chores: Callable[[], bool] = lambda: False) -> None:
    """Stops the host, and waits for the answers to paid requests.

    Only a Ctrl-C after the warning gives those up, since other signals often come in pairs.
    """
    warned = interrupted = False

    def on_waiting(count: int) -> None:
        nonlocal warned
        warned = True
        on_return.enter_context(signals.handling(["SIGINT"], signal.default_int_handler))
        output.note(
            f"Waiting for the responses to requests already sent: {count}. Press Ctrl-C again to stop "
            "waiting."
        )

    with signals.handling(_LIKE_CTRL_C, signal.SIG_IGN), ExitStack() as on_return:
        while not warned:
            with suppress(KeyboardInterrupt):
                host.stop(finish_chores=not interrupted and finish_chores(), on_waiting=on_waiting)
                return
            interrupted = True


class LocalConnection(Connection):
    def __init__(self, host: Host, *, engine: bool) -> None:
        self._runner = Runner(host, "command", engine=engine)
        super().__init__(self._runner.url, self._runner.api_key)
        self.wait_as_on_a_folder(self._runner.listening)
        self._host, self._has_engine = host, engine
        self._home = host.home

    @classmethod
    @contextmanager
    def to(cls, data: Path, *, engine: bool) -> Iterator[Self]:
        with (
            logs.readably(logging.ERROR),
            signals.handling(_LIKE_CTRL_C, signal.default_int_handler),
            hosting(data) as host,
        ):
            connection, interrupted = cls(host, engine=engine), False
            try:
                yield connection
            except KeyboardInterrupt:
                interrupted = engine
                raise
            finally:
                # Signals often come in pairs, and the second must not leave the paid jobs with no saver.
                with signals.handling(_LIKE_CTRL_C, signal.SIG_IGN):
                    stop(host, finish_chores=lambda: not (interrupted or connection._runner.unfinished()))
                    with signals.handling(["SIGINT"], signal.SIG_IGN):
                        connection._leave(interrupted=interrupted)

    @property
    def after_stopping(self) -> str:
        return "The job goes on." if self._home.server() else "The job is kept."

    @property
    def where(self) -> str:
        return f"from this machine, with {self._home.folder.path}"

    @property
    def runs_by_itself(self) -> bool:
        return self._home.server() is not None

    def take_on(self, jobs: Iterable[Job]) -> bool:
        return self._runner.take_on(jobs)

    def restore(self, job: Job | str) -> Job:
        if not self._home.folder.is_read_only:
            # A command that only reads has no engine yet, and one must fetch the file.
            self._host.start_engine()
        return super().restore(job)

    def check_with_catalog(self, key: str, request: Mapping[str, Any], choice: str | None) -> None:
        """Does nothing, since on this machine creating the job asks the catalogue."""

    def check_can_pay(self, provider: str) -> None:
        if provider in self._host.config.providers:
            self._home.check_can_start(provider)

    def check_can_wait(self, *jobs: Job) -> None:
        try:
            self._runner.check_can_wait(*jobs)
        except WouldNeverEnd as error:
            raise Failure(error.message, code=error.code, exit=Exit.NO_ANSWER) from None

    def place_of(self, file: ResultFile) -> str:
        return str(self._home.folder.path / file.key)

    def _leave(self, *, interrupted: bool) -> None:
        """Hands the paid jobs over, and then says what is left."""
        host, folder = self._host, self._home.folder
        unfinished = self._runner.unfinished()
        is_alone = not folder.has_another("engine")
        hands_over = self._has_engine and (unfinished or interrupted or is_alone)
        handover = savers.hand_over(host, folder.path.parent / "payonce.toml") if hands_over else None
        if unfinished:
            notices.print_unfinished(host, unfinished, self.again, handover)
        elif interrupted and is_alone:  # The command had not yet learned which jobs are its own.
            notices.print_unfinished(host, active_job_ids(host), handover=handover)
        elif handover:
            output.note(f"Other jobs are unfinished. {handover.message}")
        elif is_alone and any(active_job_ids(host)):
            advice = "They move only while `payonce serve`, `watch`, or the command that made them runs."
            output.note(f"Some jobs are unfinished. {advice}", "dim")


def reconfigure(host: Host, config: Config) -> None:
    host.reconfigure(config)
    with suppress(Stalled):  # The engine reports a stall itself.
        notices.say_what_cannot_run(host)
