"""Files that come inside a reply, as a `data:` URI or as bare base64 or hex. None is ever copied whole."""

import binascii
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote_to_bytes

from payonce.core import inspection, limits
from payonce.core.outcomes import RemoteFile

_DATA_URI = re.compile(
    r"\s{0,9}(?:!\[[^\]\n]{0,200}\]\()?(?:data:|(?=[\w.+/-]{3,160};base64,))"
    rf"({inspection.MEDIA_TYPE.pattern})?"
    r"((?:;codecs=[^;]{0,100}(?=;)|;[^,;]{0,200}){0,5}),",
    re.I | re.ASCII,
)
_HEX = re.compile(r"(?>[0-9a-fA-F]{2})++")
_BASE64 = re.compile(r" ?[A-Za-z0-9+/_\r\n-]++={0,2}\s*")
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_NOT_BASE64 = bytes(it for it in range(256) if not re.match(rb"[\w+/-]", bytes([it])))
_SHORTEST = 16
LONG = 2000  # No id or path is this long, so longer text is worth checking for a file.
# Common file formats begin like this in base64. Checking it first keeps a long list of ids quick.
_FIRST_LETTERS = re.compile("iV|[/_][9/_]|R0|Uk|AA|Gk|SU|T2|Zk|JV|UE|H4|Z2")


def holds_file(text: str) -> bool:
    """Whether the text is a file, written as a `data:` URI or as bare base64.

    Bare base64 counts only if it starts as a file does, since ids and tokens look the same.
    """
    if _DATA_URI.match(text):
        return True
    if not (len(text) > LONG or _FIRST_LETTERS.match(text)) or not is_base64(start := text[:400]):
        return False
    return inspection.is_media(next(decoded(start))) and is_base64(text)


def is_base64(text: str) -> bool:
    return len(text) >= _SHORTEST and bool(_BASE64.fullmatch(text))


def stated_type(text: str) -> str | None:
    return header[1] if (header := _DATA_URI.match(text)) else None


def chunks_of(file: RemoteFile) -> Iterable[bytes]:
    """Gives the bytes of a file that came inside a reply, or that was the whole reply."""
    return [file.content] if file.content else decoded(str(file.data))


def decoded(text: str) -> Iterator[bytes]:
    """Decodes base64 whatever its padding, line breaks and alphabet.

    The bytes are checked like any download.
    """
    header = _DATA_URI.match(text)
    pieces = _unquoted(text, header.end() if header else 0)
    if header and not header[2].lower().endswith("base64"):
        yield from pieces
        return
    if not header and len(text) > _SHORTEST and _HEX.fullmatch(text):
        yield from map(binascii.a2b_hex, pieces)
        return
    left = b""
    for piece in pieces:
        left += piece.translate(_FROM_URL_SAFE, _NOT_BASE64)
        whole = len(left) - len(left) % 4
        yield binascii.a2b_base64(left[:whole])
        left = left[whole:]
    if len(left) > 1:
        yield binascii.a2b_base64(left + b"==")


def _unquoted(text: str, at: int) -> Iterator[bytes]:
    while at < len(text):
        end = at + limits.MB
        if (escape := text.find("%", end - 2, end)) >= 0:
            end = escape
        yield unquote_to_bytes(text[at:end].encode(errors="replace"))
        at = end
