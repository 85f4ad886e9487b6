"""Finds a job's result files, linked or inline, in what a provider calls its output."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

import msgspec

from payonce.core import inline_files, limits
from payonce.core.inspection import MEDIA_TYPE
from payonce.core.json_values import map_leaves
from payonce.core.outcomes import RemoteFile
from payonce_wire import media_types

# We cannot fetch ftp, s3, gs or ipfs links, but they are files, so the job must not succeed without them.
_LINK = re.compile(r"(?:(?:https?|ftp|s3|gs|ipfs):)?//[^\s/?#][^\r\n]*", re.I)
_WEB_LINK = re.compile(r"https?://", re.I)
_MARKDOWN_IMAGE = re.compile(r"!\[[^\]\n]*\]\((\S+)\)")
_BETWEEN_LINKS = re.compile(r"(?:[,;]|(?<!\s))\s++(?=https?://)", re.I)
_AFTER_A_NAME = re.compile(r"(?<=\.[a-z]\w\w)[,;|](?=https?://)", re.I)
# This matches a link unless a sentence goes on after it.
_CAPTIONED = re.compile(r"https?://[^\s<>\"'()\[\]]++(?! +[a-z]++(?![:=]))", re.I)
_CAPTION_CHARACTERS = 100
_HAS_ENDING = re.compile(
    r"\s*+\w*+:?//[^/?#]++/[^?#]*\.(?!html?\b)[a-z]\w{1,11}(?:[?#](?:\S*+|.*[=.]\w\S{0,200}))?$", re.I
)
_PATH = re.compile(r"[\w.-]+(?:/[^\s/]+)+")
# Outputs echo these fields, and a URL that a user typed there must not be fetched as a result.
_USERS_TEXT = re.compile(r"prompt|^inputs?$", re.I)
_FAMILY = re.compile(r"(image|video|audio)s?(?:_?(?:ur[il]|file)s?)?", re.I)
_CONTENT_TYPE = re.compile(MEDIA_TYPE.pattern + r"(?:;.{0,100})?", re.ASCII)
_SHA256 = re.compile(r"(?:sha256:)?[0-9a-f]{64}", re.I)
_NAME = re.compile(r"[ -~]{1,300}")
_BASE64_FIELD = re.compile(r"b64|base64", re.I)
_LONGEST_LINK = 64 * limits.KB
_JSON_START = re.compile(r'\s{0,9}(?:\{\s*"|\[\s*["{\[])')
_DATA_URI_HEAD = 300  # The head of a `data:` URI has at most this many characters.
_MOST_INNER_VALUES = 100_000  # This keeps a long text from filling memory once it is parsed.
_TAIL = 16  # An inline file is looked up by this many of its last characters.

# These are the fields of an object that describes one file, in lower case and without `_` or `-`.
_SOURCES = ("url", "uri", "href", "downloadurl", "fileurl", "signedurl", "src")
_INLINE_SOURCES = ("base64", "b64", "b64json", "bytesbase64encoded", "data", "filedata")
_TYPES = ("contenttype", "mimetype", "mediatype", "mime", "type")
_SIZES = ("bytes", "filesize", "sizebytes", "contentlength")
_CHECKSUMS = ("sha256", "checksumsha256")
_INLINE = "is_inline"  # This field is our own. Its `_` keeps it apart from providers' fields.


class NotALink(Exception):
    """The `files` expression picked something that cannot be downloaded."""


def links_in(value: object, field: str = "") -> Iterator[Any]:
    """Yields every file in an output of unknown shape, as a string or as an object with a `url`."""
    if isinstance(value, str):
        if inline_files.holds_file(value):
            yield value
        elif _BASE64_FIELD.search(field) and inline_files.is_base64(value):
            yield {"base64": value}
        elif field.lower() == "text":
            yield from filter(_HAS_ENDING.match, _links(value))
        elif (inner := _json_in(value)) is not None:
            yield from links_in(inner, field)
        else:
            yield from _links(value) or _captioned(value)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if not _is_within_text(value, index):
                yield from links_in(item, field)
    elif isinstance(value, dict):
        fields = _plain(value)
        link, is_typed = _stated(fields, _SOURCES, str), _matching(fields, _TYPES, _CONTENT_TYPE)
        if link and not _is_inline(link) and _is_file(link) and (is_typed or _is_address(link)):
            yield {"url": link, "content_type": value.get("content_type")}
        elif is_typed and (link := _stated(fields, _INLINE_SOURCES, str)) and _is_inline(link):
            yield {"base64": link}
        else:
            link = None
        for name, item in value.items():
            # Beside a link that we can fetch, an address in a bucket is the same file again.
            again = link and isinstance(item, str) and (item == link or item.startswith(("s3:", "gs:")))
            if not again and not _USERS_TEXT.search(name):
                yield from links_in(item, name)


def remote_files(picked: object, base_url: str, reply: object = None) -> tuple[RemoteFile, ...]:
    """Returns the files that a `files` expression picked, once each, with all that `reply` says of them.

    It stops one past the limit, which is enough for the save to refuse.
    """
    entries: dict[str, dict[str, Any]] = {}
    words = []
    for source, fields in _entries(picked):
        if isinstance(source, str) and (fields.get(_INLINE) or _is_file(source)):
            entries.setdefault(source, fields)
            if len(entries) > limits.RESULT_FILES:
                break
        elif fields or "/" in str(source):
            raise NotALink(str(source)[:1000])
        else:
            # A value such as a seed beside the links is no file, and stays in the output.
            words.append(source)
    if words and not entries:
        raise NotALink(str(words[0])[:1000])
    if entries:
        _add_statements(entries, reply, "")
    return tuple(_file(source, fields, base_url) for source, fields in entries.items())


def without_inline(output: Any, files: Sequence[RemoteFile]) -> Any:
    """Returns the output with a short note in place of each inline file."""
    by_tail: dict[str, list[tuple[int, str]]] = {}
    for number, file in enumerate(files, 1):
        if file.data:
            by_tail.setdefault(file.data[-_TAIL:], []).append((number, file.data))

    def noted(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        for number, data in by_tail.get(value[-_TAIL:], ()):
            # A `files` expression may have put a `data:` head before the field's value, or taken one off.
            shorter, longer = sorted((value, data), key=len)
            if len(longer) - len(shorter) <= _DATA_URI_HEAD and longer.endswith(shorter):
                return f"[saved as file {number}]"
        if (inner := _json_in(value)) is not None and (shorn := map_leaves(noted, inner)) != inner:
            return msgspec.json.encode(shorn).decode()
        return value

    return map_leaves(noted, output) if by_tail and len(files) <= limits.RESULT_FILES else output


def text_length(value: object) -> int:
    """Estimates the length of the value's JSON without making a copy of it."""
    if isinstance(value, dict):
        return text_length([*value, *value.values()])
    if isinstance(value, list):
        return sum(map(text_length, value))
    return len(str(value)) + 3


def _json_in(text: str) -> Any:
    """Parses text that is a JSON object or list, and returns None for any other text."""
    if _JSON_START.match(text) and text.count(",") + text.count("[") <= _MOST_INNER_VALUES:
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(text)
    return None


def _links(text: str) -> list[str]:
    """Returns the links if the text is nothing but links. A link that a sentence mentions is not a result."""
    if len(text) > _LONGEST_LINK or "/" not in text:
        return []
    text = text.strip().replace("\\/", "/")
    image = _MARKDOWN_IMAGE.fullmatch(text)
    parts = [image[1]] if image else _BETWEEN_LINKS.split(text)
    if "?" not in text:
        parts = [it for part in parts for it in _AFTER_A_NAME.split(part)]
    for part in parts:
        is_plain = " " not in part and not part.startswith("//")
        if not (_LINK.fullmatch(part) and (is_plain or _HAS_ENDING.match(part))):
            return []
    return parts


def _captioned(text: str) -> list[str]:
    """Returns the links in a text that has a link to media and only a few other words, such as a label."""
    if len(text) > _LONGEST_LINK or "://" not in text:
        return []
    links = [it.rstrip(".,;") for it in _CAPTIONED.findall(text)]
    images = _MARKDOWN_IMAGE.findall(text)
    links = [link for link in links if link in images or _HAS_ENDING.match(link)]
    if not any(link in images or _names_media(link) for link in links):
        return []
    return links if len(text) - sum(map(len, links)) <= _CAPTION_CHARACTERS else []


def _names_media(link: str) -> bool:
    content_type = media_types.of_name(link.partition("?")[0])
    return media_types.is_shown_in_place(content_type) or content_type.startswith("model/")


def _is_address(link: str) -> bool:
    """Whether this is a URL, or a path with a file's ending. A path with no ending could be a page's."""
    return bool(_LINK.fullmatch(link.strip()) or _HAS_ENDING.match(f"//host/{link}"))


def _is_within_text(items: list[Any], index: int) -> bool:
    """Whether this link is a word in streamed text, whose tokens carry their own spaces."""
    item = items[index]
    if not (isinstance(item, str) and _WEB_LINK.match(item.lstrip()[:8])):
        return False
    before, after = (items[at] if 0 <= at < len(items) else "" for at in (index - 1, index + 1))
    joins = (
        item.startswith(" ") or (isinstance(before, str) and before.endswith(" ")),
        isinstance(after, str) and after.startswith((" ", ".", ",", ")")),
    )
    return all(joins) or (any(joins) and not _HAS_ENDING.match(item))


def _entries(picked: object) -> Iterator[tuple[object, dict[str, Any]]]:
    if isinstance(picked, list):
        for item in picked:
            yield from _entries(item)
    elif isinstance(picked, dict):
        fields = _plain(picked)
        if source := next((fields[it] for it in _SOURCES if fields.get(it)), None):
            yield from _entries(source) if isinstance(source, list | dict) else [(source, fields)]
        elif source := _stated(fields, _INLINE_SOURCES, str):
            yield source, fields | {_INLINE: inline_files.is_base64(source)}
        elif "url" not in fields:
            yield from _entries(list(picked.values()))
    elif isinstance(picked, str) and (inner := _json_in(picked)) is not None:
        yield from _entries(list(links_in(inner)))
    elif isinstance(picked, str):
        yield from ((it, {}) for it in _links(picked) or _captioned(picked) or [picked] if it)
    elif picked is not None:
        yield picked, {}


def _add_statements(entries: dict[str, dict[str, Any]], value: object, field: str) -> None:
    """Adds what the reply says about each file: the fields beside it, and the name of its own field."""
    if isinstance(value, str) and value in entries and (family := _FAMILY.fullmatch(field)):
        entries[value] = {"family": family[1].lower()} | entries[value]
    elif isinstance(value, list):
        for item in value:
            _add_statements(entries, item, field)
    elif isinstance(value, dict):
        for name, item in value.items():
            is_source = _plain_name(name) in _SOURCES + _INLINE_SOURCES
            if is_source and isinstance(item, str) and item in entries:
                entries[item] = _plain(value) | entries[item]
            _add_statements(entries, item, field if is_source else name)


def _file(source: str, fields: dict[str, Any], base_url: str) -> RemoteFile:
    inline = fields.get(_INLINE) or _is_inline(source)
    size, checksum = _stated(fields, _SIZES, int), _matching(fields, _CHECKSUMS, _SHA256)
    content_type = (inline and inline_files.stated_type(source)) or _matching(fields, _TYPES, _CONTENT_TYPE)
    return RemoteFile(
        url="" if inline else _absolute(source, base_url),
        content_type=content_type,
        bytes=size if size and 0 < size < 2**63 else None,
        sha256=checksum and checksum[-64:].lower(),
        name=_matching(fields, ("filename",), _NAME),
        family=_matching(fields, ("type", "family"), re.compile("image|video|audio")),
        data=source if inline else None,
    )


def _is_inline(text: str) -> bool:
    """Whether a value that is known to be a file holds its bytes, rather than a link to them."""
    return inline_files.holds_file(text) or (len(text) > inline_files.LONG and inline_files.is_base64(text))


def _is_file(text: str) -> bool:
    if _is_inline(text) or len(text) > _LONGEST_LINK:
        return _is_inline(text)
    text = text.strip()
    is_path = text.startswith("/") or (_PATH.fullmatch(text) and _HAS_ENDING.match(f"//host/{text}"))
    return bool(is_path or _LINK.fullmatch(text))


def _absolute(link: str, base_url: str) -> str:
    link = link.strip().encode(errors="replace").decode()
    if link.startswith("//") or (_PATH.fullmatch(link) and re.match(r"[\w-]+\.[\w.-]+/", link)):
        return "https://" + link.removeprefix("//")
    return link if _LINK.fullmatch(link) else urljoin(base_url.rstrip("/") + "/", link)


def _plain_name(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {_plain_name(name): value for name, value in fields.items() if value is not None or name == "url"}


def _stated(fields: dict[str, Any], names: Sequence[str], kind: type) -> Any:
    return next((fields[name] for name in names if type(fields.get(name)) is kind and fields[name]), None)


def _matching(fields: dict[str, Any], names: Sequence[str], pattern: re.Pattern[str]) -> str | None:
    values = (fields.get(name) for name in names)
    return next((it for it in values if isinstance(it, str) and pattern.fullmatch(it)), None)
