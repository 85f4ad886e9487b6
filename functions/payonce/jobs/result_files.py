"""Gets one of a job's result files into the results bucket, under a name of ours.

A file in doubt is set aside among the job's records and asked for again. So it is never lost, and it
reaches the job's folder only if a person accepts it.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from payonce.core import inspection
from payonce.core.errors import TransientError
from payonce.core.job import Job, SavedFile
from payonce.core.outcomes import Reading, RemoteFile
from payonce.jobs import watch
from payonce.jobs.services import Services
from payonce.net.checked_file import CheckedFile, Damaged
from payonce.net.web import Download, LinkDead
from payonce.store.blobs import records_prefix

TRIES_IN_DOUBT = 3

_NAME_IN_QUERY = re.compile(r"file_?name|file|response-content-disposition|rscd", re.I)


class Fetcher:
    """A downloader of one job's result files. Several threads may use it at once, each for its own file."""

    def __init__(self, svc: Services, job: Job, folder: str, remotes: list[RemoteFile]) -> None:
        self._svc, self._job, self._folder, self._remotes = svc, job, folder, remotes
        self._fresh: tuple[RemoteFile, ...] | None = None
        self._asking = threading.Lock()

    def fetch(self, position: int, aside: SavedFile | None) -> SavedFile:
        """Downloads one file.

        `aside` is what earlier tries got, and a result with `tries` is still set aside.
        """
        if aside and aside.accepted:
            return self._accept(aside)
        remote, tries = self._remotes[position], aside.tries + 1 if aside else 1
        file, dead = aside, None
        try:
            file = self._get(remote, position, file)
        except LinkDead as error:
            dead = TransientError(f"The result's link does not work: {error}")
        if (file is None or file.wrong or dead) and (fresh := self._fresh_link(position)):
            with suppress(LinkDead):
                file = self._get(fresh, position, file)
        if file is None:
            assert dead
            raise dead
        if file.key.startswith(self._folder):
            return file
        return replace(file, tries=tries) if file.doubt else self._accept(file)

    def _get(self, remote: RemoteFile, position: int, aside: SavedFile | None) -> SavedFile:
        """Downloads the link, and gives that file or `aside`, whichever is better."""
        try:
            file = self._copy(remote, position, aside, strict=True)
        except Damaged as damage:
            # The damage showed only at the file's end, so the write was abandoned. Unless the file has had
            # all its tries, it is downloaded again and set aside for a person to see.
            if aside and aside.tries >= TRIES_IN_DOUBT and damage.wrong:
                return aside
            file = self._copy(remote, position, aside, strict=False)
        return max(file, aside or file, key=lambda it: (not it.wrong, not it.doubt, it.bytes))

    def _copy(self, remote: RemoteFile, position: int, aside: SavedFile | None, *, strict: bool) -> SavedFile:
        with open_remote(self._svc, self._job, remote) as download:
            start = b""
            while len(start) < inspection.START_BYTES and (chunk := next(download.chunks, None)) is not None:
                start += chunk
            seen = inspection.inspect(start[: inspection.START_BYTES], _claims(remote, download))
            if seen.wrong and aside and aside.tries >= TRIES_IN_DOUBT:
                return aside
            # We name the files, so that a provider's names can neither collide nor leave the job's folder.
            family = seen.content_type.partition("/")[0]
            name = (
                f"{family if family in ('video', 'image', 'audio') else 'file'}-{position + 1}{seen.ending}"
            )
            strict = strict and not seen.doubt
            key = self._folder + name if strict else self._place_aside(position, aside)
            file = CheckedFile(chain([start], download.chunks), remote.bytes, remote.sha256, strict=strict)
            self._svc.home.results.write(key, file, seen.content_type)
        sha256, damage = file.digest.hexdigest(), file.damage
        saved = SavedFile(name, key, seen.content_type, file.size, sha256, position)
        if sha256 == remote.sha256:  # The provider's own hash says that this is the result, however it looks.
            return saved
        doubt = seen.doubt or (str(damage) if damage and file.size else None)
        wrong = seen.wrong or bool(damage and damage.wrong and (file.size or remote.bytes or remote.sha256))
        return replace(saved, doubt=doubt, wrong=wrong)

    def _place_aside(self, position: int, aside: SavedFile | None) -> str:
        """Gives a key for a file in doubt, other than `aside`'s, since that may be the better download."""
        key = f"{records_prefix(self._job.id)}doubtful-{self._job.attempt.number}-{position + 1}"
        return f"{key}b" if aside and aside.key == key else key

    def _accept(self, file: SavedFile) -> SavedFile:
        results, key = self._svc.home.results, self._folder + file.name

        def chunks() -> Iterator[bytes]:
            yield from (copy := CheckedFile(results.read(file.key), strict=False))
            if copy.digest.hexdigest() != file.sha256:
                raise TransientError("Another try at saving the result replaced a file.")

        results.write(key, chunks(), file.content_type)
        return replace(file, key=key, tries=0)

    def _fresh_link(self, position: int) -> RemoteFile | None:
        """Returns a new link for the file at this position, if the provider gives one.

        The provider is asked once, however many links have died.
        """
        old, job = self._remotes[position], self._job
        with self._asking:
            if self._fresh is None and old.url and job.attempt.handle:
                seen = watch.read(self._svc, job.provider, job.attempt.handle)
                self._fresh = seen.files if isinstance(seen, Reading) else ()
        if not self._fresh or len(self._fresh) != len(self._remotes):
            return None
        return fresh if (fresh := self._fresh[position]).url not in ("", old.url) else None


@contextmanager
def open_remote(svc: Services, job: Job, remote: RemoteFile) -> Iterator[Download]:
    if remote.key:
        yield Download(None, svc.home.results.read(remote.key))
        return
    provider, credentials = svc.provider(job.provider), svc.credentials(job.provider)
    trusted = svc.trusted_origin(job.provider)
    with svc.web.open(
        provider.unmasked(remote.url, credentials),
        lambda url: provider.download_headers(url, credentials),
        trusted_origin=trusted,
    ) as download:
        yield download


def _claims(remote: RemoteFile, download: Download) -> inspection.Claims:
    parts = urlsplit(remote.url)
    path, query = unquote(parts.path.removeprefix("/")), parts.query
    in_query = [value.strip("\"'; ") for name, value in parse_qsl(query) if _NAME_IN_QUERY.fullmatch(name)]
    names = [it for it in (remote.name, path, *in_query, download.name) if it]
    return inspection.Claims(remote.content_type, names, remote.family, download.content_type)
