"""Resumes a broken download, if the server shows that the rest belongs to the same file."""

import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from email.utils import parsedate_to_datetime

from urllib3 import HTTPResponse

from payonce.core.errors import TransientError
from payonce.net.checked_file import check_size
from payonce.net.connection import FAILURES

MAX_RESUMES = 50
FRUITLESS_RESUMES = 2  # A download is given up after this many resumes in a row that bring nothing.

_STRONG_ETAG = re.compile(r'"[!#-~]+"')
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18})", re.ASCII | re.I)
# A file that changes twice in a second keeps its date, so only a date this old can identify its bytes.
_UNCHANGED_SECONDS = 60

Ask = Callable[[Mapping[str, str]], HTTPResponse]


class ResumingBody:
    """A download's bytes before any decoding. `ask` requests the same URL again, with more headers.

    `opened` holds the reply being read. If this cannot go on, it raises the error of the break.
    """

    def __init__(self, reply: HTTPResponse, ask: Ask, opened: ExitStack) -> None:
        self._first = self._reply = reply
        self._ask = ask
        self._opened = opened
        self._length = reply.length_remaining
        self._position = self._resumes = self._fruitless = 0

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size and (chunk := self.read1(size - len(data))):
            data += chunk
        return data

    def read1(self, size: int) -> bytes:
        """Returns whatever has arrived, which is empty only at the file's end."""
        while True:
            try:
                chunk = self._reply.read1(size)
                self._position += len(chunk)
                if not chunk and self._position < (self._length or 0):
                    raise ConnectionError  # A server may send less of the rest than was asked for.
            except FAILURES:
                if not self._resume():
                    raise
                continue
            if self._length is not None and self._position > self._length:
                raise ValueError("more bytes than the file has")
            self._fruitless = 0
            return chunk

    def tell(self) -> int:
        return self._position

    def _resume(self) -> bool:
        if (validator := _validator(self._first.headers)) is None:
            return False
        headers = {"Range": f"bytes={self._position}-", "If-Range": self._first.headers[validator]}
        while self._resumes < MAX_RESUMES and self._fruitless < FRUITLESS_RESUMES:
            self._resumes += 1
            self._fruitless += 1
            self._opened.close()
            with suppress(TransientError):
                self._reply = self._opened.enter_context(self._ask(headers))
                if self._reply.status < 500:
                    return self._goes_on(validator)
        return False

    def _goes_on(self, validator: str) -> bool:
        """Whether the reply continues the same file.

        Some servers ignore If-Range, so the reply must show it.
        """
        reply = self._reply
        stated = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
        same = (
            reply.headers.get(it) == self._first.headers.get(it) for it in (validator, "Content-Encoding")
        )
        if reply.status != 206 or not stated or not all(same):
            return False
        first, last, length = map(int, stated.groups())
        chunked = reply.headers.get("Transfer-Encoding", "").lower() == "chunked"
        if first != self._position or not first <= last < length or self._length not in (None, length):
            return False
        if not chunked and (
            "Transfer-Encoding" in reply.headers or reply.length_remaining != last + 1 - first
        ):
            return False
        check_size(length)
        self._length = length
        return True


def _validator(headers: Mapping[str, str]) -> str | None:
    """Finds the header that changes whenever any byte of the file does (RFC 9110, section 8.8)."""
    if headers.get("Accept-Ranges", "").lower() == "none":
        return None
    if "ETag" in headers:
        return "ETag" if _STRONG_ETAG.fullmatch(headers["ETag"]) else None
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        age = parsedate_to_datetime(headers["Date"]) - parsedate_to_datetime(headers["Last-Modified"])
        if age.total_seconds() >= _UNCHANGED_SECONDS:
            return "Last-Modified"
    return None
