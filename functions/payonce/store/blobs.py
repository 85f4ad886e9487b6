"""JSON that belongs to a job: inside its item while small, else under `records/<job id>/`."""

import hashlib
from typing import TypeVar

import msgspec

from payonce.core import limits
from payonce.core.job import RESULTS, Blob, Job, digest
from payonce.core.request import Order
from payonce.homes.interfaces import Bucket

T = TypeVar("T")

_KEY_BYTES = 1024


def records_prefix(job_id: str) -> str:
    return f"records/{job_id}/"


def results_prefix(job_id: str) -> str:
    return f"{RESULTS}{job_id}/"


def report_key(key: str) -> str:
    whole = f"reports/{key}.json"
    if len(whole.encode()) <= _KEY_BYTES:
        return whole
    return f"reports/{key.encode()[:900].decode(errors='ignore')}-{digest(key)[:16]}.json"


def needs_record(value: object) -> bool:
    return len(msgspec.json.encode(value)) > limits.INLINE_BLOB_BYTES


class Blobs:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def put(self, job_id: str, name: str, value: object, *, as_record: bool = False) -> Blob:
        """Encodes a value as a blob, which is stored as a record in the results bucket if it is large.

        `as_record` stores even a small one there. It is for a value that names other records, so that the job
        knows it has some.
        """
        data = msgspec.json.encode(value)
        if len(data) <= limits.INLINE_BLOB_BYTES and not as_record:
            return Blob(text=data.decode())
        # A record is named by its content, so that the loser of a race cannot overwrite what the winner
        # points to.
        key = f"{records_prefix(job_id)}{name}-{hashlib.sha256(data).hexdigest()[:24]}.json"
        self.put_json(key, data)
        return Blob(key=key)

    def put_json(self, key: str, data: bytes) -> None:
        self._bucket.write(key, [data], "application/json")

    def read(self, blob: Blob) -> bytes:
        if blob.text is not None:
            return blob.text.encode()
        return b"".join(self._bucket.read(str(blob.key)))

    def get(self, blob: Blob, shape: type[T]) -> T:
        return msgspec.json.decode(self.read(blob), type=shape)

    def order_of(self, job: Job) -> Order:
        """Reads the order of a job that has one, which it does until it is erased or expires."""
        assert job.request.order
        return self.get(job.request.order, Order)
