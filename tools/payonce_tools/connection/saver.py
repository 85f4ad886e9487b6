"""The background saver's process, which `host/savers.py` starts. Its standard error is the saver's log."""

import logging
import os
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from payonce.config.model import Config
from payonce.core.errors import Stalled
from payonce_tools.connection import embedded
from payonce_tools.host import savers
from payonce_tools.host.host import Host, read_config
from payonce_tools.terminal import logs, output, signals
from payonce_tools.terminal.config_file import ConfigFile
from payonce_tools.terminal.exits import Failure

_LOOK_SECONDS = 0.5


def main(data: Path, config_path: Path) -> None:
    stopping, watched = signals.stop_event(), ConfigFile(config_path, read_config)
    with logs.readably(logging.WARNING), embedded.hosting(data, config_path) as host:
        is_done = False
        try:
            is_done = _save(host, watched, stopping)
        finally:
            host.stop(finish_chores=is_done)


def _save(host: Host, watched: ConfigFile[Config], stopping: threading.Event) -> bool:
    """Runs the engine until it is stopped, or has nothing left to read. Returns True for the latter."""
    folder = host.home.folder
    record = savers.record_path(folder, folder.process)

    def offer(providers: list[str]) -> list[str]:
        folder.write(record, [msgspec.json.encode(savers.Saver(os.getpid(), providers))])
        return providers

    offered = offer(sorted(host.home.secrets.callable()))
    host.start_engine()
    _say_ready()
    while not stopping.wait(_LOOK_SECONDS) and record.exists():
        watched.reload_if_edited(partial(embedded.reconfigure, host))
        providers = sorted(host.home.secrets.callable())
        has_work = any(savers.readable_jobs(host, providers))
        if not (has_work or offered):
            return True
        # A command may be handing its jobs over just now. So the saver first records that it reads no
        # provider, and exits only if the next look still finds no work.
        if (wanted := providers if has_work else []) != offered:
            with suppress(Stalled):  # Windows cannot replace a file that is being read. The next look can.
                offered = offer(wanted)
    return False


def _say_ready() -> None:
    """Answers the process that started this one, which may have died, and then lets go of its pipe."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), savers.READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except Failure as failure:
        output.note(" ".join([failure.message, *failure.hints]))
        sys.exit(failure.exit)
