"""Finds a file's media type and extension. The service and the Python client share it, so that they agree."""

import codecs
import functools
import mimetypes
import posixpath
import re
from urllib.parse import quote

import filetype

UNKNOWN = "application/octet-stream"

_MORE_TYPES = {
    ".avif": "image/avif",
    ".flac": "audio/flac",
    ".heic": "image/heic",
    ".heif": "image/heif",
    ".jfif": "image/jpeg",
    ".jsonl": "application/jsonl",
    ".m4a": "audio/mp4",
    ".m4v": "video/mp4",
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
    ".aac": "audio/aac",
    ".mkv": "video/x-matroska",
    ".glb": "model/gltf-binary",
    ".gz": "application/gzip",
    ".xml": "application/xml",
    ".srt": "application/x-subrip",
    ".vtt": "text/vtt",
    ".md": "text/markdown",
    ".opus": "audio/ogg",
    ".wav": "audio/wav",
    ".webp": "image/webp",
}
_USUAL_ENDINGS = {
    "audio/ogg": ".ogg",
    "image/jpeg": ".jpg",
    "video/mp4": ".mp4",
    "audio/mpeg": ".mp3",
    "audio/webm": ".webm",
}
_SPELLINGS = {
    "image/jpg": "image/jpeg",
    "image/apng": "image/png",
    "video/x-m4v": "video/mp4",
    "audio/x-m4a": "audio/mp4",
    "audio/mp3": "audio/mpeg",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "audio/x-flac": "audio/flac",
    "application/x-ndjson": "application/jsonl",
    "application/jsonlines": "application/jsonl",
    "application/x-zip-compressed": "application/zip",
    "application/xhtml+xml": "text/html",
}
# HTTP tools send these types when nobody has given them one.
_UNSAID = ("octet-stream", "x-www-form-urlencoded", "multipart/form-data")
# These signatures are so short that text can begin with them.
_ONLY_WORDS = re.compile(rb"(?:BM|GIF(?!8)|ID3|MZ)(?![^\0]{0,12}\0)")
_PLAYED = ("video/", "audio/")
# Anything else is served as a download, so that no result can run as a page.
_SHOWN_IN_PLACE = ("video/", "audio/", "image/png", "image/jpeg", "image/webp", "image/gif", "image/avif")


def of_name(name: str) -> str:
    return _types().get(posixpath.splitext(name)[1].lower(), UNKNOWN)


def shown_name(path: str) -> str:
    """Returns a file's name as a request can carry it, since one on a disk need not be valid Unicode."""
    return path.encode(errors="backslashreplace").decode()[-255:]


def attachment(name: str) -> str:
    """Returns the Content-Disposition that has a browser save a file under this name, as in RFC 6266."""
    encoded = quote(name, safe="")
    return f'attachment; filename="{name}"' if encoded == name else f"attachment; filename*=UTF-8''{encoded}"


def of_bytes(start: bytes) -> str | None:
    found: str | None = filetype.guess_mime(start) if start and not _ONLY_WORDS.match(start) else None
    return found and usual_spelling(found)


def unicode_encoding(start: bytes) -> str:
    """Names the codec for UTF-8 or UTF-16 text that starts so. Either codec drops a byte-order mark.

    Only the mark counts. `json.detect_encoding` also guesses from zero bytes, which makes text of a video.
    """
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def usual_spelling(stated: str) -> str:
    bare = stated.partition(";")[0].strip().lower()
    return _SPELLINGS.get(bare, bare)


def of_input(start: bytes, stated: str, name: str) -> str:
    """Returns an input file's type.

    The bytes of an image, video or sound overrule the stated type, except between audio and video, which
    share their containers.
    """
    seen, stated = of_bytes(start), usual_spelling(stated)
    said = of_name(name) if any(it in stated for it in _UNSAID) or "/" not in stated else stated
    if not seen or not (said == UNKNOWN or seen.startswith(("image/", *_PLAYED))):
        return said
    return said if seen.startswith(_PLAYED) and said.startswith(_PLAYED) else seen


def ending_for(content_type: str, name: str = "") -> str:
    """Returns the extension for a type.

    The name's own is kept if it fits the type, or if the type has no known extension.
    """
    own = posixpath.splitext(name)[1].lower()
    own = own if own[1:].isalnum() and own.isascii() else ""
    content_type = usual_spelling(content_type)
    if of_name(name) == content_type:
        return own
    if content_type == UNKNOWN:
        return ""
    listed = (ending for ending, it in _types().items() if it == content_type)
    return _USUAL_ENDINGS.get(content_type) or next(listed, own)


def is_shown_in_place(content_type: str) -> bool:
    return content_type.startswith(_SHOWN_IN_PLACE) and not content_type.endswith("xml")


@functools.cache
def _types() -> dict[str, str]:
    """Uses Python's table and not the machine's, so that a name has the same type everywhere."""
    return mimetypes.MimeTypes().types_map[True] | _MORE_TYPES
