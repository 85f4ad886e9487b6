"""Which jobs a data folder is still bringing to this deployment.

The folder has paid for them, so until its migration has finished, no other job may be made under their ids.
"""

from collections.abc import Collection

import msgspec

from payonce.core.errors import Rejected
from payonce.homes.interfaces import Bucket, Key, Table, Update

_UNFINISHED = Key("migrations", "unfinished")


def begin(table: Table, results: Bucket, folder_id: str, job_ids: Collection[str]) -> None:
    results.write(_list_key(folder_id), [msgspec.json.encode(sorted(job_ids))], "application/json")
    table.write(Update(_UNFINISHED, include={"folders": folder_id}))


def end(table: Table, folder_id: str) -> None:
    """Marks the folder's migration as finished.

    Its list of ids is not deleted, since a request that still saw it as unfinished may be about to read that
    list.
    """
    table.write(Update(_UNFINISHED, exclude={"folders": folder_id}))


def check_not_awaited(table: Table, results: Bucket, job_id: str) -> None:
    for folder_id in (table.get(_UNFINISHED) or {}).get("folders", ()):
        if job_id in msgspec.json.decode(b"".join(results.read(_list_key(folder_id)))):
            message = (
                "A data folder has a job for this already, and has not finished moving here. "
                "Nothing was paid. Run `payonce migrate` beside that folder again, and then repeat this."
            )
            raise Rejected("migration_unfinished", message, status=409)


def _list_key(folder_id: str) -> str:
    return f"records/migrations/{folder_id}.json"
