"""Puts a WAV header before raw samples, which no player can open as they come."""

import re
import struct

_RAW_TYPE = re.compile(r"audio/(pcm|pcma|pcmu);\s*rate=([1-9]\d{3,5})", re.ASCII)
# Each encoding has WAV's number for it, and the bytes in a sample. The `wave` module can write only the
# first.
_ENCODINGS = {"pcm": (1, 2), "pcma": (6, 1), "pcmu": (7, 1)}


def playable(content_type: str | None, data: bytes) -> tuple[str | None, bytes]:
    """Turns mono samples, of a type such as `audio/pcm;rate=24000`, into a WAV file. Others are unchanged."""
    if (raw := _RAW_TYPE.fullmatch(content_type or "")) is None:
        return content_type, data
    if data[:4] == b"RIFF" and data[8:12] == b"WAVE":  # Some servers send WAV whatever is asked for.
        return "audio/wav", data
    (tag, width), rate, padding = _ENCODINGS[raw[1]], int(raw[2]), b"\0" * (len(data) % 2)
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, tag, 1, rate, rate * width, width, 8 * width)
    head = b"WAVE" + form + struct.pack("<4sI", b"data", len(data))
    size = struct.pack("<I", len(head) + len(data) + len(padding))
    return "audio/wav", b"".join((b"RIFF", size, head, data, padding))
