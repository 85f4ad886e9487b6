"""Where the handlers' logs go while payonce runs inside a command, a script or a test."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from payonce.homes.telemetry import logger

# This has a stream and a level for each open block, and the process's own under None. The last one applies.
_settings: dict[object, tuple[Any, int]] = {}
_lock = threading.Lock()


@contextmanager
def sent_to(stream: Any, level: int) -> Iterator[None]:
    """Sends the logs to this stream until the block ends.

    The process has one logger, and blocks may end in any order, as when a script closes two clients.
    """
    handler, block = logger.registered_handler, object()
    assert isinstance(handler, logging.StreamHandler)

    def use_the_last() -> None:
        handler.stream, level = [*_settings.values()][-1]
        logger.setLevel(level)

    with _lock:
        if len(_settings) <= 1:
            # Logs never return to standard output, or a poll that outlasts the block would log among results.
            _settings[None] = sys.stderr if handler.stream is sys.stdout else handler.stream, logger.log_level
        _settings[block] = stream, level
        use_the_last()
    try:
        yield
    finally:
        with _lock:
            del _settings[block]
            use_the_last()
