"""What a result file is, by its first bytes, and whether that is what it was said to be.

Only its form counts, and never its words: a transcript or a caption may well say "not found".
"""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from payonce_wire import media_types
from payonce_wire.media_types import UNKNOWN

START_BYTES = 8192

_HTML, _JSON, _XML = "text/html", "application/json", "application/xml"
_SVG, _TEXT = "image/svg+xml", "text/plain"
_IN_WORDS = {_HTML: "a web page", _JSON: "JSON", _XML: "XML", _TEXT: "text"}
_MEDIA = ("image/", "video/", "audio/")
_OTHER_MEDIA = ("audio/mpeg", "video/quicktime", "image/avif", "image/heic", "image/tiff")
_STILLS = ("image/png", "image/jpeg")
# Every file of these types starts with a signature, which is too long to be there by chance.
_SIGNED = {
    *("image/png", "image/jpeg", "image/gif", "image/webp", "video/mp4", "video/webm", "audio/mp4"),
    *("audio/wav", "audio/flac", "audio/ogg", "application/pdf", "application/zip", "application/gzip"),
    "model/gltf-binary",
}
# Models often give files with these endings, whose media type, if any, does not say whether they are text.
_NEVER_MARKUP = re.compile(
    r"\.(?:safetensors|ckpt|pth?|onnx|gguf|np[yz]|pkl|parquet|tar|tgz|7z|docx|xlsx|pptx|psd|exr|hdr"
    r"|obj|ply|stl|fbx|usdz|blend|splat|spz|srt|vtt)"
)
# This is a type without parameters. Nothing in it can break out of a header or a URI.
MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}", re.ASCII)
_GENERAL = re.compile(r"octet-stream|download|binary$(?<!gltf-binary)")
_TEXTUAL = re.compile(r"^text/|json|xml$|mpegurl|portable|subrip|yaml|javascript")
# The ending of a server's script, such as .php, is not the ending of the file that it serves.
_ENDING = re.compile(r"\.(?!(?:php|aspx?|ashx|jsp|cgi|do)$)(?=.*[a-z])[a-z0-9]{1,12}")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_HTML_TAG = re.compile(
    r"<(?:!doctype html|html|head|body|title|script|meta|h1|div|p|pre|center|br|a)\b", re.I
)
_JSON_START = re.compile(r'[{["]|-?\d|(?:true|false|null)$')
# Text shorter than this is taken for a message, and not for a media file in a format that we do not know.
_MESSAGE_CHARACTERS = 200
# A program that streams a file writes a length of this or more in its header, before it knows the real one.
_LENGTH_UNKNOWN = 0x7F00_0000
_BOXES = b"ftyp moov mdat moof mfra sidx free skip wide uuid meta".split()


class Claims(NamedTuple):
    stated: str | None = None  # This is the type that the provider gave.
    names: Sequence[str] = ()  # These come from the provider and from the link.
    family: str | None = None  # This is image, video or audio, by the name of the field that held the link.
    served: str | None = None  # This is the download's Content-Type, which an error page sets for itself.


class Verdict(NamedTuple):
    content_type: str
    ending: str
    doubt: str | None = None
    wrong: bool = False  # If true, there is no doubt that this file is not the result.


def inspect(start: bytes, claims: Claims) -> Verdict:
    endings = (posixpath.splitext(name)[1].lower() for name in claims.names)
    own = [it for it in endings if _ENDING.fullmatch(it)]
    promised = _types(claims.stated, *(media_types.of_name(f"file{it}") for it in own))
    served, text = _types(claims.served), _as_text(start)
    seen = _signature(start)
    if text is None or seen in _SIGNED:
        content_type, doubt, wrong = *_binary(seen, promised, served, bool(own)), False
        if claims.family in ("video", "audio") and content_type in _STILLS and not promised:
            doubt = f"it is {content_type}, where {claims.family} was expected"
    elif own and _NEVER_MARKUP.fullmatch(own[0]) and (kind := _kind_of_text(text)) not in (_TEXT, *promised):
        content_type, wrong = kind, True
        doubt = f"it is {_IN_WORDS.get(kind, kind)}, where a {own[0]} file was expected"
    else:
        content_type, doubt, wrong = _textual(text, promised, served, claims.family)
    return Verdict(content_type, _ending(content_type, own[0] if own else "", doubt), doubt, wrong)


def is_media(start: bytes) -> bool:
    return (seen := _signature(start)) in _SIGNED or seen in _OTHER_MEDIA


def _binary(seen: str | None, promised: list[str], served: list[str], named: bool) -> tuple[str, str | None]:
    said = [it for it in (*promised, *served) if not _TEXTUAL.search(it)]
    expected = said[0] if said else None
    if seen not in _SIGNED and not (seen or "").startswith(_MEDIA):
        if expected in _SIGNED:
            return expected, f"it does not start as {expected} does"
        return expected or (UNKNOWN if named else seen) or UNKNOWN, None
    assert seen
    for stated in said:
        # One container holds audio or video alike, and many formats are a zip inside.
        if _container(stated) == _container(seen) or (seen == "application/zip" and not _is_binary(stated)):
            return stated, None
    if expected in promised and expected and _is_binary(expected) and _family(expected) != _family(seen):
        return seen, f"it is {seen}, where {expected} was expected"
    return seen, None


def _textual(
    text: str, promised: list[str], served: list[str], family: str | None
) -> tuple[str, str | None, bool]:
    kind = _kind_of_text(text)
    what = _IN_WORDS.get(kind, kind) if text else "empty"
    expected = next(filter(_is_binary, promised or [*served, f"{family}/*"]), None)
    if kind == _SVG and _family(expected or _SVG) == "image":
        return kind, None, False
    if expected and not (kind != _TEXT and promised[:1] == [kind]):
        # Bare text that is served as the file may be a format that we do not know.
        surely = len(text) < _MESSAGE_CHARACTERS or kind != _TEXT or any(_TEXTUAL.search(it) for it in served)
        return kind, f"it is {what}, where {expected} was expected", surely
    if promised and kind not in promised:
        # Prose can open with an HTML tag, but a server does not then label it as a page.
        is_prose = promised[0] in (_TEXT, "text/markdown") and _HTML not in served
        is_as_served = served[:1] == promised[:1] and _JSON not in promised
        if (kind == _HTML and not (is_prose or is_as_served)) or (promised[0] == _SVG and kind != _XML):
            return kind, f"it is {what}, where {promised[0]} was expected", True
        if not (is_as_served and kind != _TEXT) and not any(_could_be(it, text, kind) for it in promised):
            return kind, f"it is {what}, where {promised[0]} was expected", False
    if not text:
        return kind, "it is empty", False
    if kind == _HTML and not promised:
        return kind, "it is a web page, and nothing said that the result is one", False
    specific = next((it for it in (*promised, *served) if it not in (_HTML, _TEXT)), None)
    return specific or (_TEXT if promised[:1] == [_TEXT] else kind), None, False


def _could_be(content_type: str, text: str, kind: str) -> bool:
    """Whether a text file of that type can start as this one does."""
    if "json" in content_type:
        return bool(_JSON_START.match(text))
    if content_type.endswith("xml"):
        return text.startswith("<")
    if content_type == _HTML:
        return "<" in text and not text.startswith(("<?xml", "{"))
    return kind == _TEXT or content_type in (_TEXT, "text/markdown") or "yaml" in content_type


def _ending(content_type: str, own: str, doubt: str | None) -> str:
    """Keeps the file's own ending where it says more than the type: .srt is text, and .npz is a zip."""
    usual = "" if content_type == UNKNOWN else media_types.ending_for(content_type)
    of_own = media_types.of_name(f"file{own}")
    says_more = of_own == UNKNOWN or (of_own == content_type and not _is_binary(content_type))
    if own and not doubt and says_more and not content_type.startswith((*_MEDIA, _HTML, "application/pdf")):
        return own
    return usual or own


def _signature(start: bytes) -> str | None:
    seen = next(iter(_types(media_types.of_bytes(start))), None)
    if seen is None and start[4:8] == b"ftyp":  # The filetype package knows only the commonest `ftyp` brands.
        return "image/heif" if start[8:12] in (b"mif1", b"msf1", b"heix") else "video/mp4"
    return seen or {b"\x1aE\xdf\xa3": "video/webm", b"glTF": "model/gltf-binary"}.get(start[:4])


def _as_text(start: bytes) -> str | None:
    text = start.decode(media_types.unicode_encoding(start), "replace")
    return None if _CONTROL.search(text) or start[:2] == b"\xff\xfb" else text.strip()


def _kind_of_text(text: str) -> str:
    if text.startswith("<"):
        svg, tag = text.find("<svg"), _HTML_TAG.search(text)
        if svg >= 0 and not (tag and tag.start() < svg):
            return _SVG
        if tag and (not text.startswith("<?xml") or "html" in tag[0].lower()):
            return _HTML
        return _XML if "</" in text or text.startswith("<?xml") else _TEXT
    return _JSON if re.match(r'\{\s*["}]|\[\s*(?:["{\[\]]|-?[\d.]+\s*,)', text) else _TEXT


def _types(*stated: str | None) -> list[str]:
    """Drops the types that are malformed or generic, and gives the rest their usual spelling."""
    types = (media_types.usual_spelling(it) for it in stated if it)
    return [it for it in types if MEDIA_TYPE.fullmatch(it) and not _GENERAL.search(it)]


def _is_binary(content_type: str) -> bool:
    return content_type in _SIGNED or (content_type.startswith(_MEDIA) and not _TEXTUAL.search(content_type))


def _family(content_type: str) -> str:
    return content_type.partition("/")[0].replace("audio", "video")


def _container(content_type: str) -> str:
    return content_type.replace("audio/", "video/")


class Ends:
    """A check that follows a file as it streams by, to tell from its format whether it is cut short."""

    def __init__(self) -> None:
        self._start = self._end = b""
        self._size = 0
        self._next_box: int | None = 0  # An MP4 file is a row of boxes, each of which states its length.

    def update(self, chunk: bytes) -> None:
        self._start += chunk[: START_BYTES - len(self._start)]
        window = self._end[-16:] + chunk
        self._end = (self._end + chunk[-START_BYTES:])[-START_BYTES:]
        self._size += len(chunk)
        while self._next_box is not None and self._next_box + 16 <= self._size:
            at = self._next_box - self._size + len(window)
            length, name = int.from_bytes(window[at : at + 4]), window[at + 4 : at + 8]
            length = int.from_bytes(window[at + 8 : at + 16]) if length == 1 else length
            self._next_box = self._next_box + length if name in _BOXES and length >= 8 else None

    @property
    def cut_short(self) -> bool:
        start, ends = self._start, (self._start, self._end)
        if start[4:8] == b"ftyp":
            return (self._next_box or 0) > self._size
        if start.startswith(b"\x89PNG") and b"IDAT" in start:
            return not any(b"IEND" in it for it in ends)
        if start.startswith(b"\xff\xd8\xff") and b"\xff\xdb\x00" in start and b"\xff\xda\x00" in start:
            return not any(b"\xff\xd9" in it for it in ends)
        return start[8:15] == b"WEBPVP8" and int.from_bytes(start[4:8], "little") + 8 > self._size

    @property
    def seems_cut_short(self) -> bool:
        """Whether the file looks short, which is not sure in formats that are written as a stream."""
        start, end = self._start, self._end
        if start[:4] == b"RIFF" or start[:5] == b"glTF\2":
            stated = int.from_bytes(start[4:8] if start[:4] == b"RIFF" else start[8:12], "little")
            return self._size < stated < _LENGTH_UNKNOWN
        if start.startswith(b"GIF8") and b"\x21\xf9\x04" in start:
            return not end.rstrip(b"\0").endswith(b";")
        if start.startswith(b"%PDF") and b"endobj" in start:
            return b"%%EOF" not in end
        return start.startswith(b"PK\3\4") and any(start[26:28]) and b"PK\5\6" not in end
