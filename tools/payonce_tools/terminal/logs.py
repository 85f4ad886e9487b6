"""The functions' JSON logs as short lines, for a terminal."""

import io
import json
import logging
import time
from contextlib import AbstractContextManager

from rich.text import Text

from payonce_tools.host.logs import sent_to
from payonce_tools.terminal import output

_STYLES = {"WARNING": "yellow", "ERROR": "red", "CRITICAL": "red"}
_LEFT_OUT = ("location", "timestamp", "service", "request_id", "exception_name", "stack_trace")
# These are troubles outside payonce, such as a receiver being down. A traceback would look like a crash.
_EXPECTED = ("TransientError", "AddressRefused")


def readably(level: int = logging.INFO) -> AbstractContextManager[None]:
    """Prints the logs as short lines. Only the stream changes, so secrets are scrubbed as they are on AWS."""
    return sent_to(_Lines(), level)


class _Lines(io.TextIOBase):
    def write(self, entry: str) -> int:
        logged = json.loads(entry)
        fields = {name: value for name, value in logged.items() if name not in _LEFT_OUT}
        style, message = _STYLES.get(fields.pop("level"), ""), fields.pop("message")
        job_id, traceback = fields.pop("job_id", None), fields.pop("exception", "")
        if (kind := logged.get("exception_name")) in _EXPECTED:
            fields["reason"], traceback = traceback.rpartition(f"{kind}: ")[2], ""
        if fields.get("attempt") == 1:
            del fields["attempt"]
        details = "".join(f"  {name}={value}" for name, value in fields.items())
        line = Text.assemble(
            (time.strftime("%H:%M:%S "), "dim"),
            output.text(job_id and f"{job_id} ", "cyan"),
            output.text(message, style),
            output.text(details, "dim"),
        )
        output.note(line)
        for part in traceback.splitlines():
            output.note(f"    {part}", "dim")
        return len(entry)
