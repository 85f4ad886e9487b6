"""Downloads result files and checks their hashes. On a disk, each file is either whole or absent."""

import hashlib
import io
import os
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from payonce_client import storage, transport, whole_files
from payonce_client.errors import PayonceError, Refused, Unavailable
from payonce_wire import Job, ResultFile

T = TypeVar("T")

_NAME_BYTES = 200
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def replace_symbols(text: str, replacement: str, *, keep: str = "") -> str:
    """Replaces each run of characters that are neither in a word nor in `keep`.

    A regular expression's \\w leaves out combining marks, which are the vowels of Hindi, Thai and Tamil.
    """
    pieces: list[str] = []
    in_word = False
    for character in text:
        is_mark = unicodedata.category(character) in ("Mn", "Mc")
        in_word = character.isalpha() or (in_word and is_mark)
        pieces.append(character if in_word or character.isalnum() or character in f"_{keep}" else "\0")
    return re.sub("\0+", replacement, "".join(pieces))


def safe_name(name: str) -> str:
    """Returns a name that is a plain, visible file on any system, and keeps the extension."""
    stem, extension = os.path.splitext(replace_symbols(name, "_", keep=".-").strip(".-") or "file")
    extension = extension[:12]
    name = stem.encode()[: _NAME_BYTES - len(extension.encode())].decode(errors="ignore") + extension
    return f"_{name}" if _WINDOWS_DEVICE.match(name) else name


def paths_for(job: Job, directory: Path, prefix: str) -> list[Path]:
    """Returns a path for each of the job's files. They differ even on a disk that ignores case."""
    names: dict[str, str] = {}
    for file in job.files:
        name = first = safe_name(prefix + file.name)
        copy = 1
        while name.casefold() in names:
            copy += 1
            name = f"{copy}-{first}"
        names[name.casefold()] = name
    return [directory / name for name in names.values()]


def download(
    file: ResultFile,
    path: Path,
    *,
    reread: Callable[[], Job],
    overwrite: bool,
    on_progress: storage.OnProgress | None,
) -> None:
    whole_files.clear_leftovers(path.parent)

    def is_saved() -> bool:
        return path.is_file() and storage.sha256_of(path) == file.sha256

    exists = os.path.lexists(path)  # This is checked once, since another command may be saving the same file.
    if exists and is_saved():
        return
    if exists and not overwrite:
        raise PayonceError("file_exists", f"{path} exists and has other content, so it was left as it is.")
    path.parent.mkdir(parents=True, exist_ok=True)

    def save(url: str) -> None:
        with whole_files.writing(path) as target:
            _fetch(url, file, target, on_progress)

    try:
        _with_a_live_link(file, reread, save)
    except PermissionError:  # Windows cannot replace a copy that another command has saved and has open.
        if not is_saved():
            raise


def read(file: ResultFile, *, reread: Callable[[], Job]) -> bytes:
    def fetch(url: str) -> bytes:
        _fetch(url, file, target := io.BytesIO(), None)
        return target.getvalue()

    return _with_a_live_link(file, reread, fetch)


def _with_a_live_link(file: ResultFile, reread: Callable[[], Job], use: Callable[[str], T]) -> T:
    if first := file.url:
        with suppress(Refused):  # The link may have expired, so a fresh one is tried below.
            return transport.repeat(lambda: use(first))
    job = reread()
    url = next((it.url for it in job.files if it.key == file.key), None)
    if url is None:
        raise PayonceError("file_gone", f"The job no longer has the file {file.name}.")
    try:
        return transport.repeat(lambda: use(url))
    except Refused:
        if job.status == "succeeded" and job.error:
            raise PayonceError(job.error.code, job.error.message) from None
        raise


def _fetch(url: str, file: ResultFile, target: BinaryIO, on_progress: storage.OnProgress | None) -> None:
    hashed, size = hashlib.sha256(), 0
    with transport.exchange("GET", url, seconds=transport.STALL_SECONDS, stream=True) as response:
        storage.check(response)
        for chunk in response.iter_content(storage.CHUNK_BYTES):
            transport.stop_if_canceled()
            hashed.update(chunk)
            if (size := size + target.write(chunk)) > file.bytes:
                break
            if on_progress:
                on_progress(size, file.bytes)
        if hashed.hexdigest() != file.sha256:
            raise Unavailable("damaged_download", f"The download of {file.name} does not match its SHA-256.")
