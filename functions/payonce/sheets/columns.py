"""Matches the user's headers to a preset's parameters."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from payonce.core import shell, tags
from payonce.core.presets import Param
from payonce.sheets.model import Problem, shown
from payonce.sheets.text import trim

KEY = "key"
RESULT_COLUMN_PREFIX = "payonce_"
LOOKS_LIKE = "looks like the param"
TAKE_COLUMN = RESULT_COLUMN_PREFIX + "take"
PRESET_COLUMN = RESULT_COLUMN_PREFIX + "preset"
ALIAS_COLUMN = RESULT_COLUMN_PREFIX + "alias"

_LONGEST_HEADER = 200
_ANY = "HEADER"
_TAG = re.compile(rf"(?i:tag): *({tags.NAME_PATTERN})")
_RESULT = re.compile(r"(?i:payonce)(?:[\s_-]|[A-Z])")
_JOINERS = re.compile(r"[\s_-]+")
_WORD = re.compile(r"[^\W\d_]+")
_REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "old", "previous"}


def fold(header: str) -> str:
    """Simplifies a header, so that `Aspect Ratio`, `aspect_ratio` and `aspectRatio` are the same."""
    return _JOINERS.sub("", unicodedata.normalize("NFKC", trim(header)[:_LONGEST_HEADER]).casefold())


def is_result_column(header: str) -> bool:
    """Whether a results file adds this column, in which case it is never a misspelt parameter."""
    return _RESULT.match(trim(header)) is not None


def header_for(name: str, headers: Iterable[str]) -> str:
    """Finds one of our own columns however it has been respelt, since missing it would pay for rows again."""
    return next((header for header in headers if fold(header) == fold(name)), name)


def tag_name(header: str) -> str | None:
    """Returns the tag that a column sets, such as `project` for `tag:project`, or None if it sets none."""
    found = _TAG.fullmatch(trim(header))
    return found[1] if found else None


class Matcher:
    """The matching of a sheet's headers to a preset's parameters.

    `chosen` has the header that `--column` gives a parameter. It is None where there is no such flag.
    """

    def __init__(self, params: Mapping[str, Param], chosen: Mapping[str, str] | None = None) -> None:
        self.params = params
        self.chosen = dict(chosen or {})
        self._can_choose = chosen is not None
        self._by_choice = {fold(header): name for name, header in self.chosen.items()}
        self.required = {name for name, param in params.items() if param.required}
        labels = {fold(param.label): name for name, param in params.items() if param.label}
        self._names = labels | {KEY: KEY} | {fold(name): name for name in params}
        self._lookalikes: dict[str, list[str]] = {}

    def name_of(self, header: str) -> str | None:
        if self._by_choice and (name := self._by_choice.get(fold(header))):
            return name
        name = trim(header) if trim(header) in self.params else self._names.get(fold(header))
        return None if name in self.chosen else name

    def missing(self, given: Collection[str], headers: Sequence[str], row: int | None) -> list[Problem]:
        """Says what is missing, if no row could be read with these headers."""
        found = ", ".join(map(shown, headers[:8]))
        if absent := [name for name in self.chosen if name not in given]:
            return [
                Problem(
                    f"--column gives {missing} the column {shown(self.chosen[missing])}, but found {found}",
                    row,
                )
                for missing in absent
            ]
        if not (absent := [name for name in self.params if name in self.required and name not in given]):
            return []
        message = f"the header has no column for {', '.join(absent)}"
        if self._can_choose:
            message += f"; found {found}. Add {self.flags_for(absent, headers)}"
        return [Problem(message, row)]

    def flags_for(self, names: Iterable[str], headers: Sequence[str]) -> str:
        """Suggests the `--column` flags that would give these parameters, or nothing where there is no such
        flag.
        """
        free = [it for it in headers if self.name_of(it) is None and it.isprintable()]
        guesses = {
            it: next((header for header in free if it in self.resembled(header)), None) for it in names
        }
        flags = (f"--column {shell.quote(f'{it}={header or _ANY}')}" for it, header in guesses.items())
        return " ".join(flags) if self._can_choose else ""

    def names_in(self, headers: Iterable[str]) -> set[str]:
        return {name for header in headers if header and (name := self.name_of(header))}

    def match(self, headers: Sequence[str], row: int) -> tuple[dict[str, str], list[Problem]]:
        """Finds the column for each parameter and for the key, and reports any match that is in doubt."""
        sources: dict[str, str] = {}
        problems, unknown = [], []
        for header in headers:
            name = self.name_of(header)
            if name is None:
                unknown += [] if tag_name(header) else [header]
            elif name in sources:
                problems.append(
                    Problem(f"gives {name}, but so does {shown(sources[name])}; keep one", row, header)
                )
            else:
                sources[name] = header
        for header in unknown:
            if meant := next((name for name in self.resembled(header) if name not in sources), None):
                advice = f"rename it to {meant}, or add an empty {meant} column if it is something else"
                if flag := self.flags_for([meant], [header]):
                    advice = f"add {flag}, or {advice}"
                problems.append(Problem(f"{LOOKS_LIKE} {meant}; {advice}", row, header))
        return sources, problems

    def resembled(self, header: str) -> list[str]:
        if header not in self._lookalikes:
            self._lookalikes[header] = [name for name in self.params if _resembles(header, name)]
        return self._lookalikes[header]


def _resembles(header: str, name: str) -> bool:
    words, name_words = _words(header), _words(name)
    given, wanted = "".join(words), "".join(name_words)
    if not given or not wanted or is_result_column(header) or _REMARKS & (set(words) - set(name_words)):
        return False
    decorated = set(name_words) <= set(words)  # An example is "Duration (s)" for duration.
    shortened = (len(given) >= 4 and wanted.startswith(given)) or (len(given) >= 5 and given in name_words)
    # An example is "language" for lang.
    spelt_out = len(words) == 1 and len(wanted) >= 4 and given.startswith(wanted)
    # A typing slip seldom hits the first letter, and "date" is no slip for "rate".
    mistyped = SequenceMatcher(None, given, wanted).ratio() >= (0.75 if given[0] == wanted[0] else 0.8)
    return decorated or shortened or spelt_out or mistyped


def _words(header: str) -> list[str]:
    return _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", trim(header)[:_LONGEST_HEADER]).casefold())
