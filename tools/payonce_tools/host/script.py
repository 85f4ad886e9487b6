"""payonce inside a user's own program, for a client that has a data folder and no URL."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from payonce.core.errors import ConfigError, Rejected, Stalled
from payonce.homes.embedded.folder import Folder
from payonce_client import PayonceError, Unavailable
from payonce_tools.host import logs, savers
from payonce_tools.host.host import Host, read_config
from payonce_tools.host.runner import Runner

_log = logging.getLogger("payonce_client")


@dataclass
class _Shared:
    """One folder's runner, which all of the program's clients on that folder share."""

    runner: Runner
    config_path: Path
    opened: ExitStack
    clients: int = 0
    pid: int = field(default_factory=os.getpid)

    def __enter__(self) -> Runner:
        return self.runner

    def __exit__(self, *_: object) -> None:
        with _lock:
            self.clients -= 1
            if self.clients == 0:
                del _shared[next(data for data, shared in _shared.items() if shared is self)]
                atexit.unregister(self.stop)
                self.stop()

    def stop(self) -> None:
        if os.getpid() != self.pid:  # A fork has none of the threads, and the rest is still its parent's.
            return
        with self.opened:
            try:
                self.runner.host.stop(finish_chores=not self.runner.unfinished())
            finally:
                self.hand_over()
            if (left := self.runner.unfinished()) and not self.runner.host.home.server():
                advice = "To finish them without paying twice, run this again, or `payonce serve`."
                _log.warning("payonce has stopped with jobs unfinished: %s. %s", len(left), advice)

    def hand_over(self) -> None:
        """Leaves the paid jobs to a saver, unless they all belong to another process that is running."""
        host = self.runner.host
        is_needed = self.runner.unfinished() or not host.home.folder.has_another("engine")
        if is_needed and (handover := savers.hand_over(host, self.config_path)):
            _log.warning("payonce: %s", handover.message)


_shared: dict[Path, _Shared] = {}
_lock = threading.Lock()


def running(data: Path) -> AbstractContextManager[Runner]:
    """Runs a folder's jobs until its last client closes, or the program ends.

    This is the entry point that the client loads. It is not a generator, since one would stop the jobs as
    soon as an unclosed client was garbage collected.
    """
    with _lock:
        if data not in _shared:
            try:
                _shared[data] = _start(data)
            except ConfigError as error:
                raise PayonceError("invalid_config", f"In payonce.toml: {error}") from None
            except Rejected as error:
                raise PayonceError(error.code, error.message) from None
            except Stalled as error:
                raise Unavailable(f"{error.cause}_unavailable", str(error)) from None
            atexit.register(_shared[data].stop)
            _put_off_signals()
        _shared[data].clients += 1
        return _shared[data]


def _start(data: Path) -> _Shared:
    folder = Folder(data)
    if not (config_path := data.parent / "payonce.toml").exists():
        message = f"There is no {config_path}. Write one with `payonce init --local`."
        raise PayonceError("invalid_config", message)
    config = read_config(config_path)
    warn_once: Callable[[str], None] = cache(lambda text: _log.warning("payonce: %s", text))
    with ExitStack() as opened:
        opened.enter_context(logs.sent_to(sys.stderr, logging.ERROR))
        host = opened.enter_context(Host.open(folder, config, lambda stalled: warn_once(str(stalled))))
        return _Shared(Runner(host, "program"), config_path, opened.pop_all())


def _finish_submits() -> None:
    """Sends nothing more, waits for the answers that only this process can store, and hands its jobs over."""
    own = [shared for shared in list(_shared.values()) if shared.pid == os.getpid()]
    engines = [shared.runner.host.engine for shared in own]
    for engine in engines:
        engine.stop()
    while any(engine.submits_in_flight for engine in engines):
        time.sleep(0.01)
    for shared in own:
        shared.hand_over()


def _put_off_signals() -> None:
    """Makes a signal that the program does not handle end it only once no paid request is out."""
    if threading.current_thread() is not threading.main_thread() or os.name != "posix":
        return
    pid, main_thread = os.getpid(), threading.get_ident()
    waiting, finished = threading.Lock(), threading.Event()

    def finish(number: int) -> None:
        try:
            _finish_submits()
        finally:
            finished.set()
            signal.pthread_kill(main_thread, number)

    def on_signal(number: int, _: object) -> None:
        if finished.is_set() or os.getpid() != pid:  # A fork inherits this handler, and has no submits.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif waiting.acquire(blocking=False):
            # The wait needs a thread, since the interrupted code may hold a lock that a submit needs.
            threading.Thread(target=finish, args=(number,), name="payonce-stopping").start()

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, on_signal)
