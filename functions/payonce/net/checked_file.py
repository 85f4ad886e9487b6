"""Checks a result as it streams by, so that a bucket never keeps one that is short or wrong."""

import hashlib
from collections.abc import Iterable, Iterator

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.core.inspection import Ends


class TooLarge(Exception):
    """The file is over the limit for a result. Trying again will not help."""


def check_size(size: int) -> None:
    if size > limits.RESULT_FILE_BYTES:
        raise TooLarge(f"the file is larger than the limit of {limits.RESULT_FILE_BYTES:,} bytes")


class Damaged(TransientError):
    """The file failed a check. `wrong` is false if the mistake may be in what the provider stated."""

    def __init__(self, reason: str, *, wrong: bool = True) -> None:
        super().__init__(reason)
        self.wrong = wrong


class CheckedFile:
    """A file's chunks, checked as they pass.

    If `strict`, a failed check raises before the chunks end. Otherwise the caller reads `damage`.
    """

    def __init__(
        self,
        chunks: Iterable[bytes],
        expected_bytes: int | None = None,
        expected_sha256: str | None = None,
        *,
        strict: bool = True,
    ) -> None:
        check_size(expected_bytes or 0)
        self._chunks, self._strict, self._ends = chunks, strict, Ends()
        self._expected_bytes, self._expected_sha256 = expected_bytes, expected_sha256
        self.size = 0
        self.digest = hashlib.sha256()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            self.size += len(chunk)
            check_size(self.size)
            if self._strict and self.size > (self._expected_bytes or self.size):
                raise Damaged(f"it is longer than the stated {self._expected_bytes} bytes", wrong=False)
            self.digest.update(chunk)
            self._ends.update(chunk)
            yield chunk
        if self._strict and (damage := self.damage):
            raise damage

    @property
    def damage(self) -> Damaged | None:
        stated = self._expected_bytes
        if self._expected_sha256 and self._expected_sha256.lower() == self.digest.hexdigest():
            return None
        if self.size == 0:
            return Damaged("it is empty")
        if self._expected_sha256:
            return Damaged("it does not have the stated SHA-256")
        if self._ends.cut_short and self.size != stated:
            return Damaged("it stops before the end that its format calls for")
        if stated is not None and self.size != stated:
            return Damaged(f"it has {self.size} bytes, not the stated {stated}", wrong=self.size < stated)
        if self._ends.seems_cut_short and stated is None:
            return Damaged("it seems to stop before its end", wrong=False)
        return None
