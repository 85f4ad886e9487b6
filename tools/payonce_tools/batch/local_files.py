"""The files that a sheet's rows name: those beside it, and jobs' results."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from payonce.config.model import Uploads
from payonce.core.request import RESULT_PREFIX, upload_id_for
from payonce.sheets import files
from payonce.sheets.jobs import refuse_if_any
from payonce.sheets.model import Row
from payonce_client import Client, PayonceError, storage
from payonce_tools.connection.api import CommandClient, unthrottled
from payonce_wire import media_types

_JOB_ID = re.compile(r"job_[0-9a-f]{1,64}")


class LocalFile(NamedTuple):
    path: Path
    sha256: str

    def upload(self, client: Client) -> None:
        """Sends the bytes only if the deployment lacks them."""
        upload_id = unthrottled(client.upload, self.path, content_type=media_types.of_name(self.path.name))
        if upload_id != upload_id_for(self.sha256):
            raise PayonceError("file_changed", f"{self.path} changed after the sheet was checked.")


def examine(folder: Path, rows: Sequence[Row], allowed: Uploads) -> dict[str, LocalFile]:
    """Returns the files by the paths that the sheet gives.

    Raises SheetError with every file that cannot be uploaded.
    """
    found, faults = {}, {}
    for given in files.distinct_paths(rows):
        if files.is_result(given):
            continue
        path = next((folder / it for it in files.spellings(given) if os.path.isfile(folder / it)), None)
        if fault := files.fault(given, path.stat().st_size if path else None, allowed):
            faults[given] = fault
            continue
        assert path  # A missing file was reported as a fault above.
        if not path.resolve().is_relative_to(folder.resolve()):
            faults[given] = "is a link that leads out of the sheet's folder; copy the file in"
            continue
        try:
            found[given] = LocalFile(path, storage.sha256_of(path))
        except OSError as error:
            faults[given] = f"cannot be read: {error.strerror}"
    refuse_if_any(files.problems(rows, faults))
    return found


def result_hashes(
    client: CommandClient, preset: str, rows: Sequence[Row]
) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the SHA-256 of each `job:` file, and why each that is gone is gone, both by the cell's text.

    A file that is gone still has its hash if a job of the preset was given it. Any other raises SheetError.
    """
    find = cache(client.find)
    found, faults = {}, {}
    for given in filter(files.is_result, files.distinct_paths(rows)):
        job_id, slash, name = given.removeprefix(RESULT_PREFIX).partition("/")
        if not _JOB_ID.fullmatch(job_id) or (job := find(job_id)) is None:
            faults[given] = files.NO_SUCH_JOB
        elif job.status != "succeeded" or job.erased:
            faults[given] = f"has no file, since that job is {'erased' if job.erased else job.status}"
        elif file := next((it for it in job.files if not slash or it.name == name), None):
            found[given] = file.sha256
        else:
            faults[given] = (
                f"is not among that job's files: {', '.join(it.name for it in job.files) or 'none'}"
            )
    found |= _used_before(client, preset, faults) if faults else {}
    refuse_if_any(files.problems(rows, {given: it for given, it in faults.items() if given not in found}))
    return found, faults


def _used_before(client: Client, preset: str, gone: Collection[str]) -> dict[str, str]:
    """Finds the hashes of files that are gone in the requests of the jobs that were given them."""
    found: dict[str, str] = {}
    if not (ids := {match[0] for given in gone if (match := _JOB_ID.search(given))}):
        return found
    word = RESULT_PREFIX + (ids.pop() if len(ids) == 1 else "job_")
    for job in client.list(owner=client.me().owner, preset=preset, q=word):
        request = unthrottled(client.get, job).request
        for file in request.files if request else ():
            if file.source and file.sha256 and file.source in gone:
                found.setdefault(file.source, file.sha256)
        if len(found) == len(gone):
            break
    return found
