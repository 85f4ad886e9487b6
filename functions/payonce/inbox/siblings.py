"""The files that a sheet's rows name: objects beside it, or jobs' results."""

import posixpath
from collections.abc import Callable, Mapping

from payonce.core import owners
from payonce.core.errors import Rejected
from payonce.core.request import upload_id_for
from payonce.inbox.progress import Sibling
from payonce.jobs import inputs, results, search
from payonce.jobs.services import Services
from payonce.sheets import files
from payonce.sheets.model import shown
from payonce_wire import media_types

_MOST_PAGES_SEARCHED = 40


def examine(
    svc: Services,
    sheet_key: str,
    path: str,
    look: int,
    earlier: Sibling | None,
    used: Callable[[], Mapping[str, str]],
) -> Sibling:
    """Pins the version that is there now. One that an earlier look hashed is not read again."""
    if files.is_result(path):
        return _result(svc, path, look, used)
    keys = (posixpath.join(posixpath.dirname(sheet_key), it) for it in files.spellings(path))
    found = next(filter(None, map(svc.home.inbox.head, keys)), None)
    if fault := files.fault(path, found.bytes if found else None, svc.config.uploads):
        return Sibling(path, look, fault)
    assert found  # A missing file has a fault, and was returned above.
    key, version = found.key, found.version
    if earlier and (earlier.key, earlier.version) == (key, version):
        return Sibling(path, look, None, key, version, earlier.sha256)
    return Sibling(path, look, None, key, version, inputs.sha256_of(svc, key, version))


def results_used(svc: Services, preset: str) -> dict[str, str]:
    """Gives the SHA-256 of each `job:` file that the preset's newest jobs were given.

    Those jobs still have the hash after the job that made the file has gone.
    """
    wanted, cursor = search.Filter(owner=owners.ADMIN, preset=preset), None
    found: dict[str, str] = {}
    for _ in range(_MOST_PAGES_SEARCHED):
        jobs, cursor = search.page(svc, wanted, cursor=cursor, limit=search.EXAMINED_JOBS)
        given = (it for job in jobs for it in job.request.inputs)
        found = {it.source: it.sha256 for it in given if it.source and it.sha256} | found
        if cursor is None:
            break
    return found


def _result(svc: Services, reference: str, look: int, used: Callable[[], Mapping[str, str]]) -> Sibling:
    """Looks up a `job:` file.

    One that is gone, and whose hash is still known, serves only rows that have their jobs.
    """
    try:
        file = results.pin(svc, owners.ADMIN, "this cell", reference)
    except Rejected as error:
        fault = files.NO_SUCH_JOB if error.status == 404 else f"cannot be used: {error.message}"
        return Sibling(reference, look, fault, sha256=used().get(reference, ""))
    return Sibling(reference, look, sha256=str(file.sha256))


def copy_to_uploads(svc: Services, sibling: Sibling) -> None:
    """Copies the file to where the command line would have uploaded the same bytes, unless they are there."""
    target = inputs.upload_key(owners.ADMIN, upload_id_for(sibling.sha256))
    if files.is_result(sibling.path) or inputs.usable_upload(svc, target):
        return
    if svc.home.inbox.head(sibling.key, sibling.version) is None:
        raise Rejected("upload_missing", f"{shown(sibling.path)} was deleted while the sheet was being read.")
    inputs.expect_upload(svc, target)
    svc.home.inbox.copy(sibling.key, sibling.version, target, media_types.of_name(sibling.path))
