"""A versioned S3 bucket."""

import base64
import io
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any

from botocore.exceptions import ClientError

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.core.inspection import MEDIA_TYPE
from payonce.core.iterables import batched
from payonce.homes.aws.clients import Aws, transient_errors
from payonce.homes.interfaces import StoredFile, UploadPolicy
from payonce_wire import media_types

# A part is above S3's 5 MB minimum, and the largest result stays far below S3's 10,000 parts.
PART_BYTES = 8 * limits.MB
_DELETES_PER_CALL = 1000
_CONTENT_TYPE = re.compile(MEDIA_TYPE.pattern + r"( *;[ -~]{0,200})?", re.ASCII)


class S3Bucket:
    def __init__(self, aws: Aws, name: str) -> None:
        self._aws = aws
        self.name = name

    def head(self, key: str, version: str | None = None) -> StoredFile | None:
        # A caller that names a version has seen it, so S3 is asked twice before it is believed to be missing.
        for _ in range(2 if version else 1):
            with suppress(ClientError):  # Without the right to list, a missing key is a 403.
                found = self._call("head_object", **_place(key, version))
                size, content_type = found["ContentLength"], found.get("ContentType", "")
                return StoredFile(key, found["VersionId"], size, content_type=content_type)
        return None

    def read(self, key: str, version: str | None = None) -> Generator[bytes]:
        with closing(self._call("get_object", **_place(key, version))["Body"]) as body, transient_errors():
            yield from body.iter_chunks(limits.MB)

    def write(self, key: str, chunks: Iterable[bytes], content_type: str) -> None:
        if not _CONTENT_TYPE.fullmatch(content_type):
            content_type = media_types.UNKNOWN  # A header that S3 refuses must not cost the result.
        parts = _parts(chunks)
        first, is_last = next(parts)
        if is_last:
            self._call("put_object", Key=key, Body=first, ContentType=content_type)
        else:
            self._write_in_parts(key, chain([first], (part for part, _ in parts)), content_type)

    def copy(self, source: str, version: str, key: str, content_type: str) -> None:
        self._call(
            "copy_object",
            Key=key,
            CopySource={"Bucket": self.name, **_place(source, version)},
            ContentType=content_type,
            MetadataDirective="REPLACE",
            # Copying tags or annotations, as S3 otherwise does, needs permissions of its own.
            TaggingDirective="REPLACE",
            AnnotationDirective="EXCLUDE",
        )

    def versions(self, prefix: str) -> Iterator[StoredFile]:
        markers: dict[str, str] = {}
        while True:
            page = self._call("list_object_versions", Prefix=prefix, **markers)
            for entry in (*page.get("Versions", []), *page.get("DeleteMarkers", [])):
                if prefix.endswith("/") or entry["Key"] == prefix:
                    yield StoredFile(
                        entry["Key"],
                        entry["VersionId"],
                        entry.get("Size", 0),
                        entry["LastModified"].timestamp(),
                        marks_deletion="Size" not in entry,
                    )
            if not page.get("IsTruncated"):
                return
            markers = {"KeyMarker": page["NextKeyMarker"], "VersionIdMarker": page["NextVersionIdMarker"]}

    def delete(self, versions: Iterable[StoredFile]) -> None:
        # The listing is read to its end first, so that no deletion disturbs its paging.
        for some in batched(list(versions), _DELETES_PER_CALL):
            batch = {"Objects": [_place(file.key, file.version) for file in some], "Quiet": True}
            if errors := self._call("delete_objects", Delete=batch).get("Errors"):
                raise TransientError(f"S3 did not delete {len(errors)} objects: {errors[0].get('Code')}")

    def link(
        self,
        key: str,
        seconds: int,
        *,
        version: str | None = None,
        content_type: str | None = None,
        download_as: str | None = None,
    ) -> str:
        place = {"Bucket": self.name, **_place(key, version)}
        if content_type:
            place["ResponseContentType"] = content_type
        if download_as:
            place["ResponseContentDisposition"] = media_types.attachment(download_as)
        return str(self._aws.client("s3").generate_presigned_url("get_object", place, seconds))

    def upload_form(self, key: str, policy: UploadPolicy, seconds: int) -> tuple[str, dict[str, str]]:
        fields = {"Content-Type": policy.content_type}
        if policy.sha256:
            fields["x-amz-checksum-algorithm"] = "SHA256"
            fields["x-amz-checksum-sha256"] = base64.b64encode(bytes.fromhex(policy.sha256)).decode()
        conditions = [
            ["content-length-range", policy.min_bytes, policy.max_bytes],
            *({name: value} for name, value in fields.items()),
        ]
        form = self._aws.client("s3").generate_presigned_post(self.name, key, fields, conditions, seconds)
        return form["url"], form["fields"]

    def _write_in_parts(self, key: str, parts: Iterable[bytes], content_type: str) -> None:
        upload_id = self._call("create_multipart_upload", Key=key, ContentType=content_type)["UploadId"]
        upload = {"Key": key, "UploadId": upload_id}
        try:
            stored = []
            for number, part in enumerate(parts, 1):
                reply = self._call("upload_part", **upload, PartNumber=number, Body=part)
                stored.append({"PartNumber": number, "ETag": reply["ETag"]})
            self._call("complete_multipart_upload", **upload, MultipartUpload={"Parts": stored})
        except Exception:
            # The first error is the one to report. The bucket's lifecycle rule clears what this cannot.
            with suppress(Exception):
                self._call("abort_multipart_upload", **upload)
            raise

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self._aws.call("s3", operation, Bucket=self.name, **arguments)


def _place(key: str, version: str | None) -> dict[str, str]:
    return {"Key": key, "VersionId": version} if version else {"Key": key}


def _parts(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yields each part, and whether it is the last. The last comes only once `chunks` has ended cleanly."""
    part = io.BytesIO()
    for chunk in chunks:
        # A file that came inside a reply is one chunk, and a second copy might not fit in Lambda's memory.
        rest = memoryview(chunk)
        while len(rest) > (room := PART_BYTES - part.tell()):
            part.write(rest[:room])
            yield part.getvalue(), False
            part.seek(0)
            rest = rest[room:]
        part.write(rest)
    part.truncate()
    yield part.getvalue(), True
