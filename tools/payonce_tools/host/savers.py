"""Background savers: detached processes that poll and save paid jobs after their command or program ends.

A saver takes on no job, so it can send none. Each keeps a record in the data folder, which says whose jobs
it can read, and it stops when that record is deleted. `connection/saver.py` is the process itself.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from payonce.core.errors import Stalled
from payonce.core.job import Job
from payonce.core.outcomes import Prepared
from payonce.homes.embedded.folder import Folder
from payonce.homes.schema import BY_STATUS
from payonce.store.jobs import job_id_of
from payonce_tools.host.host import Host

SWITCH = "PAYONCE_SAVER"
LOG = "saver.log"
READY = b"ready\n"

# Without -P, a file of the user's in the current folder could shadow a module.
_COMMAND = ("-P", "-m", "payonce_tools.connection.saver")
_LONGEST_LOG_BYTES = 1_000_000
_STOP_SECONDS = 30
# On Windows, a saver gets a hidden console of its own, so that it outlives the user's.
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _CREATION_FLAGS = 0

_handing_over = threading.Lock()
_children: list[subprocess.Popen[bytes]] = []  # They are kept so that a long-lived program can reap them.


class Saver(msgspec.Struct, frozen=True):
    pid: int
    providers: list[str]


class Handover(NamedTuple):
    """What became of the paid jobs that a process left, as a sentence for its user."""

    message: str
    is_saving: bool


def record_path(folder: Folder, process: str) -> Path:
    """Names a saver's record after its process, so that it is cleared with that process's other leftovers."""
    return folder.path / "tmp" / f"{process}.saver"


def running(folder: Folder) -> dict[str, Saver]:
    """Returns the live savers, by the names of their processes."""
    found = {}
    for path in sorted((folder.path / "tmp").glob("*.saver")):
        with suppress(FileNotFoundError, PermissionError):  # Windows denies one that is being deleted.
            if folder.is_held(path.stem):
                found[path.stem] = msgspec.json.decode(path.read_bytes(), type=Saver)
    return found


def stop_all(folder: Folder) -> list[Saver]:
    """Stops every saver, waits until they have let go of the folder, and returns them."""
    savers, give_up_at = running(folder), time.monotonic() + _STOP_SECONDS
    while alive := [process for process in savers if folder.is_held(process)]:
        if time.monotonic() > give_up_at:
            pid = savers[alive[0]].pid
            raise Stalled("another_process", f"The background saver, process {pid}, has not stopped. End it.")
        for process in alive:  # This is repeated, since a saver may just have been rewriting its record.
            with suppress(PermissionError):  # Windows cannot delete a file that is being read.
                record_path(folder, process).unlink(missing_ok=True)
        time.sleep(0.05)
    return list(savers.values())


def readable_jobs(host: Host, providers: Collection[str]) -> Iterator[Job]:
    """Yields the jobs at these providers that can get their results with no further paid request."""
    for status in ("running", "submitting"):
        for row in host.home.table.query_index(BY_STATUS, status, page_size=100):
            job = host.services.jobs.get(job_id_of(row))
            if not job or job.chain or job.provider not in providers:
                continue
            if job.status == "running" or (job.status == "submitting" and _can_be_looked_up(host, job)):
                yield job


def hand_over(host: Host, config_path: Path) -> Handover | None:
    """Leaves the paid jobs that a stopped host could read to a saver. Returns None if that is not needed."""
    # A frozen program's executable is the program itself, which must not be run again.
    if os.environ.get(SWITCH) == "off" or getattr(sys, "frozen", False):
        return None
    home = host.home
    server = home.server()
    served = server.providers if server and server.process != home.folder.process else []
    with _handing_over:
        needed = {job.provider for job in readable_jobs(host, home.secrets.callable() - set(served))}
        if not needed:
            return None
        # A key may be in one shell alone, so a saver that is running may not be able to read these jobs.
        is_covered = any(needed <= set(saver.providers) for saver in running(home.folder).values())
        if not (is_covered or _start(home.folder, config_path)):
            return Handover(f"The background saver could not start. See {home.folder.path / LOG}.", False)
    does = "goes on saving the results that are paid for, and sends nothing"
    return Handover(f"A background saver {does}. To see or stop it: payonce saver [--stop]", True)


def _can_be_looked_up(host: Host, job: Job) -> bool:
    """Says whether the provider's list can settle a submit that got no response.

    A request with an idempotency key is settled by sending it again instead, which a saver never does.
    """
    if job.attempt.sent is None or not host.services.provider(job.provider).can_look_up:
        return False
    return not host.services.blobs.get(job.attempt.sent.request, Prepared).keyed


def _start(folder: Folder, config_path: Path) -> bool:
    """Starts a saver, and returns whether it got ready. It inherits the keys with the environment."""
    _children[:] = [child for child in _children if child.poll() is None]
    try:
        with (folder.path / LOG).open("ab") as log:
            if log.tell() > _LONGEST_LOG_BYTES:
                log.truncate(0)
            child = subprocess.Popen(
                [sys.executable, *_COMMAND, folder.path, config_path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                creationflags=_CREATION_FLAGS,
            )
    except OSError:
        return False
    _children.append(child)
    assert child.stdout
    with child.stdout:
        return READY in child.stdout
