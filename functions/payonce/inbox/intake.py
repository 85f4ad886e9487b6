"""Turns an S3 event into a job or a batch, or into a report of why there is none."""

import re
from contextlib import suppress
from pathlib import PurePosixPath

from payonce.core import owners, presets
from payonce.core.errors import Rejected, Stalled
from payonce.core.job import STAND_IN, InputFile, digest
from payonce.core.request import JobRequest
from payonce.core.rules import upkeep
from payonce.homes.interfaces import StoredFile
from payonce.homes.telemetry import logger
from payonce.inbox import batches, reports
from payonce.inbox.delivery import Delivery
from payonce.jobs import executions, inputs
from payonce.jobs.create import Created, create_job
from payonce.jobs.services import Services
from payonce.store.uploads import FileLetGo
from payonce_wire import media_types

INBOX_PREFIX = "inbox/"
BATCHES_PREFIX = batches.PREFIX
# `aws s3 sync` brings these files along with a folder of photos.
_SYSTEM_FILE = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini", re.I)
# Events can arrive out of order, so a later version's event may have overtaken an earlier one's.
_OUT_OF_ORDER_SECONDS = 5


def take(svc: Services, delivery: Delivery) -> None:
    event = delivery.event
    if (
        event.get("detail-type") != "Object Created"
        or event["detail"]["bucket"]["name"] != svc.home.inbox.name
    ):
        return
    # EventBridge gives the key as it is; decoding it would corrupt a "+".
    key, version = event["detail"]["object"]["key"], event["detail"]["object"].get("version-id")
    is_sheet = key.startswith(BATCHES_PREFIX) and batches.is_sheet(key)
    if key.endswith("/") or not (is_sheet or key.startswith(INBOX_PREFIX)):
        return
    try:
        if (found := svc.home.inbox.head(key, version)) is None:
            _missing(svc, key, version, delivery)
        elif is_sheet:
            batches.InboxBatch(svc, key, found.version, delivery).take()
        else:
            _take_file(svc, found)
    except Stalled:
        raise
    except Exception:
        if delivery.is_last_receive and not reports.is_final(svc, key, version):
            _unreadable(
                svc, key, version, delivery, "The file could not be made into a job. The log says why."
            )
        raise


def _take_file(svc: Services, file: StoredFile) -> None:
    try:
        created = _job_from_file(svc, file)
    except Rejected as error:
        _refuse(svc, file.key, file.version, error)
    else:
        outcome = {"accepted": True, "job_id": created.job.id}
        reports.write(svc, file.key, file.version, outcome | ({"outdated": True} if created.outdated else {}))


def _missing(svc: Services, key: str, version: str | None, delivery: Delivery) -> None:
    """Handles an event whose file cannot be found, by looking again later and in the end reporting it.

    Storage answers alike for a file that was deleted, one that we may not read, and one that it is slow to
    show.
    """
    if key.startswith(f"{INBOX_PREFIX}{STAND_IN}/"):
        # `payonce doctor` deletes its file when it stops waiting, and a late event must not raise an alarm.
        logger.warning("The doctor's file was deleted, or payonce may not read it", file=key)
    elif not (reports.is_final(svc, key, version) or delivery.wait_for_file(svc)):
        _unreadable(svc, key, version, delivery, "The file was deleted, or payonce may not read it.")


def _unreadable(svc: Services, key: str, version: str | None, delivery: Delivery, why: str) -> None:
    error = Rejected(
        "file_unreadable", f"{why} Upload it again: what already has a job is not paid for twice."
    )
    since = (delivery.missed_since or svc.clock.now()) - _OUT_OF_ORDER_SECONDS
    _refuse(svc, key, version or "", error, superseded=reports.another_since(svc, key, version or "", since))


def _refuse(svc: Services, key: str, version: str, error: Rejected, *, superseded: bool = False) -> None:
    logger.warning("The file cannot become a job", file=key, code=error.code)
    svc.count("FileRejected")
    outcome = {"accepted": False, "error": {"code": error.code, "message": error.message}}
    if key.startswith(BATCHES_PREFIX):
        outcome = reports.stopped(error, None)
    reports.write(svc, key, version, outcome, superseded=superseded)


def _job_from_file(svc: Services, stored: StoredFile) -> Created:
    key, version, size = stored.key, stored.version, stored.bytes
    preset, _, name = key.removeprefix(INBOX_PREFIX).partition("/")
    if not (preset and name):
        raise Rejected("no_preset", f"Put the file under {INBOX_PREFIX}<preset>/, to say what to do with it.")
    if _SYSTEM_FILE.fullmatch(name.rpartition("/")[2]):
        raise Rejected("system_file", "An operating system leaves this file in folders, so it starts no job.")
    # A synced folder also brings notes, sidecars and half-written files, which only their endings tell apart.
    if PurePosixPath(name).suffix and stored.content_type not in svc.config.uploads.content_types:
        svc.config.uploads.check_type(media_types.of_name(name))
    inputs.check_size(svc, size)
    file = InputFile(presets.FILE_URL, key, version, size, inputs.sha256_of(svc, key, version))
    request = JobRequest(preset=preset, metadata={"file": key, "sha256": file.sha256})
    created = create_job(svc, owners.ADMIN, "s3:" + digest(key, file.sha256)[:40], request, inbox_file=file)
    executions.start_soon(svc, created.job)
    # If the file came just as the job's copies were being deleted, it is deleted with them.
    with suppress(FileLetGo):
        svc.jobs.change(created.job, upkeep.restore_inputs, inputs=(file,))
    return created
