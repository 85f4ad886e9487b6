"""The key of a `submit` that was given none, kept until the command has reported its outcome.

A user who repeats a command after a Ctrl-C means the same job, and after a result means another. So each such
command leaves a file behind unless it gets to report, and holds a lock on it while it lives.
"""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer
from filelock import FileLock, Timeout

from payonce.core.job import digest
from payonce_tools.connection.connect import local_folder, opened
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import output


def new_key() -> str:
    return f"cli-{secrets.token_hex(8)}"


class UnreportedKey:
    def __init__(self, folder: Path, command: str) -> None:
        """Takes the key of an identical command that died, or else a new key.

        `command` is a hash that is the same for identical commands.
        """
        self.key, self.is_resumed = new_key(), False
        self._held: tuple[Path, FileLock] | None = None
        # With nowhere to write, as in some containers, the key that the command prints still serves.
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in sorted(folder.glob(f"{command}.*.key")):
                if self._take(path) and path.exists():
                    self.key, self.is_resumed = path.name.split(".")[1], True
                    return
                self.forget()
            if self._take(path := folder / f"{command}.{self.key}.key"):
                path.touch()

    def forget(self) -> None:
        """Deletes the key's file once the outcome is reported, so that an identical command is a new job."""
        if self._held:
            with suppress(OSError):
                self._held[0].unlink(missing_ok=True)
                lock_file = Path(self._held[1].lock_file)
                self.release()
                lock_file.unlink()

    def release(self) -> None:
        if self._held:
            self._held[1].release()
            self._held = None

    def _take(self, path: Path) -> bool:
        lock = FileLock(path.with_suffix(".lock"), blocking=False)
        try:
            lock.acquire()
        except Timeout:  # The command that owns this key is still running.
            return False
        self._held = path, lock
        return True


def own_key(client: Connection, request: dict[str, Any], *, only_while_it_runs: bool) -> UnreportedKey:
    """Takes and prints the key for this request, and holds it until the command ends."""
    data = local_folder()
    # `key_for` leaves out the visitor and the tags, but a command with other ones is not the same command.
    command = digest(
        "" if data else client.url, client.key_for(**request), request.get("visitor"), request.get("tags")
    )
    unreported = UnreportedKey((data or Path(typer.get_app_dir("payonce"))) / "unreported", command[:32])
    opened.callback(unreported.release)
    if unreported.is_resumed:
        output.note("The same command ended earlier without its outcome, so this goes on with that job.")
    # The key is printed before sending, so that it is on the screen whatever happens next.
    how_long = "while that server runs, " if only_while_it_runs else ""
    output.note(f"To repeat this command {how_long}without paying again, add: --key {unreported.key}")
    return unreported
