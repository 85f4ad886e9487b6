"""Opens and hashes what a request gives as a file: a path, bytes or an open file."""

import hashlib
import inspect
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from payonce_client.errors import PayonceError, Refused
from payonce_wire import media_types

_START_BYTES = 8192
_CHUNK_BYTES = 1024 * 1024


class Readable(Protocol):
    def read(self, size: int = ..., /) -> Any: ...


Source = os.PathLike[str] | bytes | bytearray | memoryview | Readable


class Content(NamedTuple):
    label: str
    file: IO[bytes]
    size: int
    sha256: str
    content_type: str


def is_source(value: object) -> bool:
    return isinstance(value, os.PathLike | bytes | bytearray | memoryview) or hasattr(value, "read")


@contextmanager
def opened(source: Source | str) -> Iterator[Content]:
    """Opens a file, and measures it.

    An open file is read from its start and left where it was, so that a second run sends the same.
    """
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, str | os.PathLike):
            name = str(path := Path(source))
            path.stat()
            if not path.is_file():
                raise PayonceError("empty_upload", f"{path} is not a file.")
            file = stack.enter_context(path.open("rb"))
        elif isinstance(source, bytes | bytearray | memoryview):
            name, file = "", io.BytesIO(source)
        else:
            name, file = _name_of(source), _rewindable(source, stack)
        file.seek(0)
        hashed, size = hashlib.sha256(start := file.read(_START_BYTES)), len(start)
        while chunk := file.read(_CHUNK_BYTES):
            hashed.update(chunk)
            size += len(chunk)
        label = name or "The file"
        if size == 0:
            raise Refused("empty_upload", f"{label} is empty.", status=400)  # The API would refuse it too.
        yield Content(label, file, size, hashed.hexdigest(), _type_of(name, start))


def _name_of(file: object) -> str:
    names = (getattr(file, it, None) for it in ("filename", "name"))
    return next((it for it in names if isinstance(it, str)), "")


def _rewindable(file: Any, stack: ExitStack) -> IO[bytes]:
    if inspect.iscoroutinefunction(file.read):
        file = getattr(file, "file", None)  # Starlette's UploadFile keeps a blocking file here.
    if file is None or getattr(file, "closed", False) or not isinstance(file.read(0), bytes):
        message = 'A file in a request must be open for plain reads of bytes, as by open(path, "rb").'
        raise PayonceError("invalid_request", message)
    if getattr(file, "seekable", bool)():
        stack.callback(file.seek, file.tell())
        return file  # type: ignore[no-any-return]
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


def _type_of(name: str, start: bytes) -> str:
    if (named := media_types.of_name(Path(name).name)) != media_types.UNKNOWN:
        return named
    return media_types.of_bytes(start) or media_types.UNKNOWN
