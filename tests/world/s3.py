"""Versioned S3 buckets."""

import bisect
import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from botocore.response import StreamingBody

from tests.world.calls import aws_error
from tests.world.clock import VirtualClock

ENDPOINT = "https://s3.world.invalid"


class ObjectVersion(NamedTuple):
    id: str
    data: bytes
    content_type: str
    modified: datetime


class S3:
    meta = SimpleNamespace(endpoint_url=ENDPOINT)

    def __init__(self, clock: VirtualClock, notify: Callable[[dict[str, Any]], None]) -> None:
        """Starts with no objects. `notify` is given the EventBridge event of each new one."""
        self._clock = clock
        self._notify = notify
        self._versions: dict[tuple[str, str], list[ObjectVersion]] = {}
        self._keys: dict[str, list[str]] = defaultdict(list)
        self._parts: dict[str, tuple[str, dict[int, bytes]]] = {}
        self._ids = (f"v{number}" for number in itertools.count(1))

    def keys(self, bucket: str, prefix: str = "") -> Iterator[str]:
        keys = self._keys[bucket]
        start, end = (bisect.bisect_left(keys, it) for it in (prefix, prefix + "\U0010ffff"))
        return iter(keys[start:end])

    def read(self, bucket: str, key: str, version: str | None = None) -> ObjectVersion:
        for stored in reversed(self._versions.get((bucket, key), [])):
            if version in (None, stored.id):
                return stored
        raise aws_error("NoSuchVersion" if version else "NoSuchKey", status=404)

    def follow(self, url: str) -> ObjectVersion:
        """Returns the object that a presigned link leads to."""
        parts = urlsplit(url)
        bucket, _, key = parts.path[1:].partition("/")
        return self.read(bucket, unquote(key), parts.query.removeprefix("versionId=") or None)

    def put_object(
        self, *, Bucket: str, Key: str, Body: bytes, ContentType: str = "binary/octet-stream"
    ) -> dict[str, Any]:
        if (Bucket, Key) not in self._versions:
            bisect.insort(self._keys[Bucket], Key)
        version = ObjectVersion(next(self._ids), Body, ContentType, self._clock.date(self._clock.now()))
        self._versions.setdefault((Bucket, Key), []).append(version)
        detail = {
            "bucket": {"name": Bucket},
            "object": {"key": Key, "size": len(Body), "version-id": version.id},
        }
        self._notify({"source": "aws.s3", "detail-type": "Object Created", "detail": detail})
        return {"VersionId": version.id}

    def copy_object(
        self, *, Bucket: str, Key: str, CopySource: Mapping[str, str], **options: Any
    ) -> dict[str, Any]:
        source = self.read(CopySource["Bucket"], CopySource["Key"], CopySource.get("VersionId"))
        replaces = options.get("MetadataDirective") == "REPLACE"
        content_type = options["ContentType"] if replaces else source.content_type
        return self.put_object(Bucket=Bucket, Key=Key, Body=source.data, ContentType=content_type)

    def head_object(self, *, Bucket: str, Key: str, VersionId: str | None = None) -> dict[str, Any]:
        found = self.read(Bucket, Key, VersionId)
        return {"VersionId": found.id, "ContentLength": len(found.data), "ContentType": found.content_type}

    def get_object(self, *, Bucket: str, Key: str, VersionId: str | None = None) -> dict[str, Any]:
        data = self.read(Bucket, Key, VersionId).data
        stream: Any = io.BytesIO(data)
        head = self.head_object(Bucket=Bucket, Key=Key, VersionId=VersionId)
        return head | {"Body": StreamingBody(stream, len(data))}

    def list_object_versions(self, *, Bucket: str, Prefix: str = "") -> dict[str, Any]:
        return {
            "Versions": [
                {
                    "Key": key,
                    "VersionId": version.id,
                    "Size": len(version.data),
                    "LastModified": version.modified,
                }
                for key in self.keys(Bucket, Prefix)
                for version in reversed(self._versions[Bucket, key])
            ]
        }

    def delete_objects(self, *, Bucket: str, Delete: Mapping[str, Any]) -> dict[str, Any]:
        for doomed in Delete["Objects"]:
            place = (Bucket, doomed["Key"])
            if place not in self._versions:
                continue
            self._versions[place] = [it for it in self._versions[place] if it.id != doomed["VersionId"]]
            if not self._versions[place]:
                del self._versions[place]
                del self._keys[Bucket][bisect.bisect_left(self._keys[Bucket], doomed["Key"])]
        return {}

    def create_multipart_upload(self, *, Bucket: str, Key: str, ContentType: str) -> dict[str, Any]:
        self._parts[upload := next(self._ids)] = (ContentType, {})
        return {"UploadId": upload}

    def upload_part(self, *, UploadId: str, PartNumber: int, Body: bytes, **_: Any) -> dict[str, Any]:
        self._parts[UploadId][1][PartNumber] = Body
        return {"ETag": str(PartNumber)}

    def complete_multipart_upload(
        self, *, Bucket: str, Key: str, UploadId: str, MultipartUpload: Mapping[str, Any]
    ) -> dict[str, Any]:
        if UploadId not in self._parts:
            raise aws_error("NoSuchUpload", status=404)
        content_type, parts = self._parts.pop(UploadId)
        data = b"".join(parts[part["PartNumber"]] for part in MultipartUpload["Parts"])
        return self.put_object(Bucket=Bucket, Key=Key, Body=data, ContentType=content_type)

    def abort_multipart_upload(self, *, UploadId: str, **_: Any) -> None:
        self._parts.pop(UploadId, None)

    def generate_presigned_url(self, method: str, place: Mapping[str, str], seconds: int) -> str:
        pin = f"?versionId={place['VersionId']}" if "VersionId" in place else ""
        return f"{ENDPOINT}/{place['Bucket']}/{quote(place['Key'])}{pin}"

    def generate_presigned_post(
        self, bucket: str, key: str, fields: Mapping[str, str], conditions: object, seconds: int
    ) -> dict[str, Any]:
        return {"url": f"{ENDPOINT}/{bucket}", "fields": {**fields, "key": key}}
