"""How long each kind of job takes. Only ever an optimisation: no failure here may touch a job."""

import msgspec

from payonce.core.job import Timing
from payonce.core.pacing.history import History, observe
from payonce.homes.interfaces import ConditionFailed, Is, Item, Key, Put, Table
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.homes.telemetry import logger

_KEPT_SECONDS = 90 * 86_400


def recall(table: Table, pace: str) -> History:
    try:
        return _history(table.get(_key(pace)))
    except Exception:
        logger.warning("Could not read the record of durations", exc_info=True)
        return History()


def remember(table: Table, timing: Timing, now: float) -> None:
    try:
        item = table.get(_key(timing.pace))
        history = observe(
            _history(item),
            after=timing.after,
            by=timing.by,
            by_webhook=timing.by_webhook,
            accepted_at=timing.began_at,
        )
        version = item["version"] if item else 0
        fields = {"history": msgspec.json.encode(history).decode(), "version": version + 1}
        fields[TTL_ATTRIBUTE] = int(now + _KEPT_SECONDS)
        table.write(Put(_key(timing.pace), fields, when=[Is("version", (None, version))]))
    except ConditionFailed:
        pass  # Jobs are ending so often that one sample less does not matter.
    except Exception:
        logger.warning("Could not update the record of durations", exc_info=True)


def _history(item: Item | None) -> History:
    try:
        return msgspec.json.decode(item["history"], type=History) if item else History()
    except ValueError:
        return History()  # Starting again heals a record that cannot be read.


def _key(pace: str) -> Key:
    return Key(f"durations#{pace}", "history")
