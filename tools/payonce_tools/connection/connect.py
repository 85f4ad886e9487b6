"""Where a command works: at PAYONCE_URL, or else in the data folder here or above."""

from contextlib import ExitStack
from pathlib import Path

from payonce.homes.embedded import folder
from payonce_client.homes import url_is_set
from payonce_tools.connection.remote import Connection

# This holds what the running command has opened. ReportingGroup in cli/errors.py closes it.
opened = ExitStack()


def local_folder() -> Path | None:
    return None if url_is_set() else folder.find(Path.cwd())


def connect(*, engine: bool = False) -> Connection:
    """Connects until the command ends. On a data folder, `engine` also has it poll, save and send jobs."""
    if (path := local_folder()) is None:
        return Connection()
    from payonce_tools.connection.embedded import LocalConnection  # The service is slow to import.

    return opened.enter_context(LocalConnection.to(path, engine=engine))
