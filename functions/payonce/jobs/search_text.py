"""Splits a search into terms, and says whether a term is in a job's texts."""

import re
import unicodedata
from collections.abc import Iterable

from payonce.core import presets
from payonce.core.errors import Rejected

_MOST_CHARACTERS = 500
_TERM = re.compile(r'"([^"]*)"|([^\s"]+)')
# These are the accents of Latin, Greek and Cyrillic. The marks of other scripts are vowels, and must stay.
_ACCENT = re.compile("[\u0300-\u036f]")
_PLAIN = str.maketrans("łøđ\u0131“”„\u2018\u2019", 'lodi"""\'\'')
_HASH = re.compile(r"[0-9a-f]{24}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-")
_OUR_ID = re.compile(r"(?:row:|auto-|content-|web-|upl_)[0-9a-f]{24}")
# A shorter term, such as 42 or "face", would be found in ids and hashes by chance.
ID_CHARACTERS = 6


def terms(query: str) -> tuple[str, ...]:
    """Splits a search into terms. Each is a word, or a phrase that was in quotes."""
    if len(query) > _MOST_CHARACTERS:
        message = f"A search has at most {_MOST_CHARACTERS} characters, and this one has {len(query):,}."
        raise Rejected("invalid_query", f"{message} Give a few of the words.")
    return tuple(filter(None, (phrase.strip() or word for phrase, word in _TERM.findall(_fold(query)))))


def not_found(
    wanted: Iterable[str], values: Iterable[presets.Value | None], *, are_ids: bool = False
) -> list[str]:
    """Returns the terms that none of the values holds. A short term matches an id or a hash only whole."""
    texts = [_fold(presets.as_text(value)) for value in values if value is not None]
    whole = "\n".join(texts)
    prose = "" if are_ids else "\n".join(map(_without_hashes, texts))
    return [
        it for it in wanted if it not in texts and it not in (prose if len(it) < ID_CHARACTERS else whole)
    ]


def _without_hashes(text: str) -> str:
    """Keeps the words around a hash, as in a file's name, unless payonce made the whole text."""
    if not _HASH.search(text):
        return text
    return "" if _OUR_ID.match(text) else re.sub(r"[0-9a-f-]{24,}", "\n", text)


def _fold(text: str) -> str:
    """Drops case and accents, and makes one space of any run of white space."""
    text = " ".join(text.casefold().split())
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text))).translate(_PLAIN)
