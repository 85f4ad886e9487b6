"""The time that deleting goes by on one machine, whose clock can be far ahead for a moment."""

from contextlib import suppress

from payonce.core.errors import Stalled
from payonce.homes.embedded.database import Database

_SETTING = "settled_time"
# A reading of the clock is believed once the clock has run on from it for this long.
_PROOF_SECONDS = 3600
# A jump ahead of up to this long, such as a night or a weekend away, is believed at once.
_BELIEVED_AHEAD_SECONDS = 2 * 86_400


def settled_time(database: Database, now: float) -> float:
    """Returns `now`, unless that is days beyond the last reading that has stood for an hour."""
    believed, on_trial = database.setting(_SETTING) or (now, now)
    if now < on_trial:
        believed, on_trial = min(believed, now), now
    elif now - on_trial >= _PROOF_SECONDS:
        believed, on_trial = on_trial, now
    with suppress(Stalled):  # On a full disk, the earlier reading stands.
        database.set(_SETTING, [believed, on_trial])
    return float(min(now, believed + _BELIEVED_AHEAD_SECONDS))
