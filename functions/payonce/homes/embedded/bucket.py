"""Buckets as plain files in the data folder, and the signed links and forms that reach them over HTTP."""

import hmac
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from urllib.parse import quote, unquote, urlencode

from payonce.core import limits
from payonce.core.errors import Rejected, Stalled
from payonce.homes.embedded.folder import NAME, Folder
from payonce.homes.interfaces import StoredFile, UploadPolicy

ROUTE = "/v1/files"
_SIGNATURE = "payonce-signature"  # redact.py masks the signature by this name.


class FolderBucket:
    """A bucket in which a file's path is its key, and each file has one version."""

    name = NAME

    def __init__(self, folder: Folder, url: Callable[[], str], after_delete: Callable[[], None]) -> None:
        self._folder = folder
        self._url = url
        self._after_delete = after_delete

    def path(self, key: str, version: str | None = None) -> Path:
        if "\\" in key or not {"", ".", ".."}.isdisjoint(key.removesuffix("/").split("/")):
            raise ValueError("A path cannot lead out of its folder.")
        return self._folder.path / key

    def head(self, key: str, version: str | None = None) -> StoredFile | None:
        return self._described(self.path(key, version))

    def read(self, key: str, version: str | None = None) -> Generator[bytes]:
        with self.path(key, version).open("rb") as file:
            while chunk := file.read(limits.MB):
                yield chunk

    def write(self, key: str, chunks: Iterable[bytes], content_type: str) -> None:
        self._folder.write(self.path(key), chunks)

    def copy(self, source: str, version: str, key: str, content_type: str) -> None:
        self.write(key, self.read(source, version), content_type)

    def versions(self, prefix: str) -> Iterator[StoredFile]:
        place = FolderBucket.path(self, prefix)
        paths = sorted(place.rglob("*")) if place.is_dir() else [place]
        found = filter(None, map(self._described, paths))
        return (it for it in found if prefix.endswith("/") or it.key == prefix)

    def delete(self, versions: Iterable[StoredFile]) -> None:
        for version in list(versions):
            path = self.path(version.key, version.version)
            try:
                path.unlink(missing_ok=True)
            except PermissionError:  # Windows cannot delete a file that is open.
                advice = "If a program has it open, close that, and try again."
                raise Stalled("storage", f"{path} cannot be deleted. {advice}") from None
            with suppress(OSError):  # The folder stays if it has other files in it.
                path.parent.rmdir()
        self._after_delete()

    def link(
        self,
        key: str,
        seconds: int,
        *,
        version: str | None = None,
        content_type: str | None = None,
        download_as: str | None = None,
    ) -> str:
        terms = {"versionId": version, "type": content_type, "name": download_as}
        return f"{self._url()}{ROUTE}/{quote(key)}?{urlencode(self._signed('read', key, terms, seconds))}"

    def upload_form(self, key: str, policy: UploadPolicy, seconds: int) -> tuple[str, dict[str, str]]:
        terms = self._signed("write", key, policy._asdict(), seconds)
        return f"{self._url()}{ROUTE}/{quote(key)}?{urlencode(terms)}", {"Content-Type": policy.content_type}

    def check_signature(self, action: str, key: str, given: Mapping[str, str]) -> None:
        terms = {name: value for name, value in given.items() if name != _SIGNATURE}
        offered = given.get(_SIGNATURE, "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._signature(action, key, terms).encode()):
            raise Rejected("bad_link", "This link is not one that payonce signed.", status=403)
        if int(terms["expires"]) < time.time():
            message = "This link has expired. Read the job again for a new one."
            raise Rejected("link_expired", message, status=403)

    def _signed(self, action: str, key: str, terms: Mapping[str, object], seconds: int) -> dict[str, str]:
        stated = {name: str(value) for name, value in terms.items() if value is not None}
        stated["expires"] = str(int(time.time()) + seconds)
        return stated | {_SIGNATURE: self._signature(action, key, stated)}

    def _signature(self, action: str, key: str, terms: Mapping[str, str]) -> str:
        text = urlencode([(action, key), *sorted(terms.items())], errors="replace")
        return hmac.digest(f"links:{self._folder.secret}".encode(), text.encode(), "sha256").hex()

    def _described(self, path: Path) -> StoredFile | None:
        try:
            stat = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        key = path.relative_to(self._folder.path).as_posix()
        return StoredFile(key, "only", stat.st_size, stat.st_mtime) if S_ISREG(stat.st_mode) else None


class VersionedBucket(FolderBucket):
    """A bucket in which a key is a folder of versions, so that a job keeps the bytes it was made with."""

    def path(self, key: str, version: str | None = None) -> Path:
        if version is None:
            version = max((it.version for it in self.versions(key)), default="none")
        return super().path(f"{key}/{version}")

    def write(self, key: str, chunks: Iterable[bytes], content_type: str) -> None:
        self._folder.write(self.path(key, f"{time.time_ns():020d}-{quote(content_type, safe='')}"), chunks)

    def _described(self, path: Path) -> StoredFile | None:
        if (file := super()._described(path)) is None:
            return None
        key, _, version = file.key.rpartition("/")
        return file._replace(key=key, version=version, content_type=unquote(version.partition("-")[2]))
