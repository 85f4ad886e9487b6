"""A preset is a request with blanks. This declares the blanks, checks their values and fills them in."""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.json_values import leaves, map_leaves
from payonce.core.money import check_dollars
from payonce.core.validation import suggestion

FILE_URL = "file_url"
TAKE = "take"
MOST_FALLBACKS = 5
_BLANK = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_PARAM_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_COLUMN_NAME = re.compile(r"(?!(?i:payonce_))\w([\w -]{0,62}\w)?")
# `key` is a batch file's own column.
RESERVED = (FILE_URL, "key")


Value = wire.Value

_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "file": ((str,), "an upload id"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
}


class Param(wire.Param, frozen=True, forbid_unknown_fields=True):
    """A param as payonce.toml declares it, where an unknown key or type is a mistake."""

    type: wire.ParamType

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional

    @property
    def example(self) -> Value | None:
        """Gives a value that this param accepts, or None if it is free text or a file."""
        numbers = [it for it in (1, self.min, self.max) if it is not None]
        tried: list[Value] = [*(self.choices or ()), True, *numbers, *map(int, numbers)]
        return next((it for it in tried if self.problem(it) is None), None)

    def problem(self, value: object) -> str | None:
        """Says what is wrong with this value, as the end of a sentence about it."""
        types, expected = _KINDS[self.type]
        if type(value) not in types or (isinstance(value, float) and not math.isfinite(value)):
            return f"must be {expected}"
        if self.choices is not None and value not in self.choices:
            return "must be one of " + ", ".join(map(str, self.choices))
        if isinstance(value, str) and self.max_length is not None and len(value) > self.max_length:
            return f"must be at most {self.max_length} characters"
        if isinstance(value, int | float):
            if self.min is not None and value < self.min:
                return f"must be at least {self.min}"
            if self.max is not None and value > self.max:
                return f"must be at most {self.max}"
        return None


# A preset that has {{take}}, and declares no param of that name, gets this one. A sheet's row fills it in.
TAKE_PARAM = Param("integer", default=1, min=1, label="Take number")


class Step(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    """Later steps refer to this one by its name."""
    preset: str
    """The step runs this preset."""
    params: dict[str, Value] = {}
    """These fill that preset's params, and may hold blanks."""
    takes: Annotated[int, Meta(ge=1, le=20)] = 1
    """The step runs this many times. With more than one, a person must pick a take."""


class OnUnconfirmed(Struct, frozen=True, forbid_unknown_fields=True):
    resubmit_after_seconds: Annotated[int, Meta(ge=0, le=86_400)]
    """The job is sent again after its outcome has been unknown for this long."""
    max_resubmits: Annotated[int, Meta(ge=1, le=10)] = 1
    """It is sent again at most this many times."""


class Preset(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A preset. With `steps` it is a chain, whose `provider` is its last step's and `input` is empty."""

    provider: str
    """The request goes to this provider."""
    input: dict[str, Any]
    """This is the provider's request, with `{{blanks}}`."""
    endpoint: str | None = None
    """This names the provider's model or route."""
    params: dict[str, Param] = {}
    """These declare the blanks."""
    title: str | None = None
    """The web page shows this as the preset's name."""
    public: bool = False
    """End users may run a public preset. It needs a cap for each user and one for the deployment."""
    estimate_usd: Decimal | None = None
    """Each job is taken to cost this much, unless a higher price is known."""
    needs_files: bool | None = None
    """With `true` a job must give a file to succeed, and with `false` any output will do. Unset, the
    provider's description decides.
    """
    keep_uploads_hours: Annotated[int, Meta(ge=0)] = 24
    """A job's input files are kept for this long after it ends."""
    revision: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    """Raising this makes a sheet's rows and a chain's steps new, paid jobs, without asking about outdated
    work.
    """
    steps: tuple[Step, ...] = ()
    """These make the preset a chain, which has no `provider`, `input`, `endpoint`, `estimate_usd`,
    `needs_files`, `fallback` or `on_unconfirmed` of its own.
    """
    fallback: str | None = None
    """A job that is certainly unpaid moves to this preset when its provider cannot take it."""
    fallback_after_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 60
    """The job first waits this long for a busy, unreachable or paused provider."""
    on_unconfirmed: OnUnconfirmed | None = None
    """With this, a job whose outcome is unknown is sent again instead of waiting for a person. That can pay
    twice.
    """
    callback_url: Annotated[str, Meta(max_length=2000)] | None = None
    """This URL is called for each job that has no `callback_url` of its own."""
    columns: Annotated[dict[str, str], Meta(max_length=50)] = {}
    """Each is a JMESPath expression over the job, and adds a column of that name to a results file."""

    def __post_init__(self) -> None:
        check_dollars("estimate_usd", self.estimate_usd)


def blanks(template: Any) -> set[str]:
    return {name for leaf in leaves(template) if isinstance(leaf, str) for name in _BLANK.findall(leaf)}


def whole_blank(value: object) -> str | None:
    """Gives the blank's name, if the value is one blank and nothing else."""
    return whole[1] if isinstance(value, str) and (whole := _BLANK.fullmatch(value)) else None


def type_fits(given: str, wanted: str) -> bool:
    """Whether a value of the type `given` can fill a param of the type `wanted`, as any can fill text."""
    return wanted in (given, "string") or (given, wanted) == ("integer", "number")


def takes_file(preset: Preset) -> bool:
    return FILE_URL in _used(preset)


def all_params(preset: Preset) -> dict[str, Param]:
    return with_file(preset.params, takes_file=takes_file(preset))


def with_file(params: Mapping[str, Param], *, takes_file: bool) -> dict[str, Param]:
    """Adds {{file_url}} as one more file param, for a step or a sheet's column to fill."""
    return {**params, FILE_URL: Param("file", label="file")} if takes_file else dict(params)


def has_take_blank(params: Mapping[str, Param]) -> bool:
    """Whether payonce fills in {{take}}, which it does not for a param that the preset declares itself."""
    return params.get(TAKE) == TAKE_PARAM


def with_take_param(preset: Preset) -> Preset:
    """Adds the `take` param to a preset that uses {{take}} and does not declare it.

    A step that has takes fills in {{take}} itself, so its chain needs no param for that step.
    """
    used = blanks([preset.input, *(step.params for step in preset.steps if step.takes == 1)])
    if TAKE not in used or TAKE in preset.params:
        return preset
    return replace(preset, params={**preset.params, TAKE: TAKE_PARAM})


def _used(preset: Preset) -> set[str]:
    return blanks([preset.input, *(step.params for step in preset.steps)])


def problems(preset: Preset) -> Iterator[str]:
    used, user = _used(preset), "no step has" if preset.steps else "the input has no"
    for name in sorted(blanks(preset.input) - {FILE_URL, *preset.params}):
        yield f"input: {{{{{name}}}}} is not one of the preset's params"
    for leaf in leaves(preset.input):
        if not isinstance(leaf, Value) or (isinstance(leaf, float) and not math.isfinite(leaf)):
            yield f"input: {leaf} has no JSON form; put it in quotes"
    if sum(param.type == "file" for param in all_params(preset).values()) > limits.PRESET_FILES:
        yield f"params: a preset can take at most {limits.PRESET_FILES} files"
    for name in preset.columns:
        if not _COLUMN_NAME.fullmatch(name):
            yield f"columns.{name}: use up to 64 letters, digits, spaces, '_' and '-', and not payonce_ first"
    for name, param in preset.params.items():
        if name in RESERVED or not _PARAM_NAME.fullmatch(name):
            yield f"params.{name}: use letters, digits and '_', and neither {' nor '.join(RESERVED)}"
        elif name not in used:
            yield f"params.{name}: {user} {{{{{name}}}}}, so the value would never be sent"
        if param.default is not None:
            problem = "cannot be set for a file" if param.type == "file" else param.problem(param.default)
            if problem:
                yield f"params.{name}.default: {problem}"


def fallbacks(preset: Preset, others: Mapping[str, Preset | None]) -> dict[str, Preset]:
    """Gives the preset's fallback, that one's fallback and so on, by name."""
    found: dict[str, Preset] = {}
    while preset.fallback and preset.fallback not in found and (following := others.get(preset.fallback)):
        found[preset.fallback], preset = following, following
    return found


def fallback_problem(name: str, preset: Preset, others: Mapping[str, Preset | None]) -> str | None:
    """Says what is wrong with a preset's fallback, if anything.

    `others` has the presets by name, with None for one that has mistakes of its own.
    """
    if preset.fallback is not None and preset.fallback not in others:
        return f"there is no preset {preset.fallback!r}"
    if not (line := fallbacks(preset, others)):
        return None
    if name in line:
        return f"goes round in a circle: {' to '.join([name, *line])}"
    if len(line) > MOST_FALLBACKS:
        return f"leads through {len(line)} presets, and the limit is {MOST_FALLBACKS}"
    other = line[str(preset.fallback)]
    if other.steps:
        return f"{preset.fallback} is a chain, and a fallback is one job"
    ours, theirs = ({it: param.type for it, param in all_params(one).items()} for one in (preset, other))
    if differing := sorted({it for it, _ in ours.items() ^ theirs.items()}):
        return f"{preset.fallback} must take the same params, and differs in {', '.join(differing)}"
    return None


def values(preset: Preset, given: Mapping[str, Any], *, partial: bool = False) -> dict[str, Value]:
    """Checks the caller's params, and adds the defaults. With `partial`, none is required."""
    wrong = [
        f"{name[:80]!r} is not a param of this preset{_nearest(name, preset)}"
        for name in given
        if name not in preset.params
    ]
    found = {}
    for name, param in preset.params.items():
        value = param.default if given.get(name) is None else given[name]
        if value is None:
            if param.required and not partial:
                wrong.append(f"{name} is required")
        elif problem := param.problem(value):
            wrong.append(f"{name} {problem}")
        else:
            found[name] = value
    if wrong:
        raise Rejected("invalid_params", f"In params: {'; '.join(wrong[:10])}.")
    return found


def _nearest(name: str, preset: Preset) -> str:
    hint = suggestion(name[:80], preset.params).removeprefix("; ")
    return hint and f" ({hint})"


def fill(template: Any, found: Mapping[str, Value]) -> Any:
    """Fills in the blanks in one pass, so that a `{{blank}}` inside a user's own text stays text.

    A blank that is a whole value keeps its type, and takes its field away if it has no value.
    """
    if isinstance(template, dict):
        return {key: filled for key, child in template.items() if (filled := fill(child, found)) is not None}
    if isinstance(template, list):
        return [filled for child in template if (filled := fill(child, found)) is not None]
    if not isinstance(template, str):
        return template
    if (whole := whole_blank(template)) is not None:
        return found.get(whole)
    return _BLANK.sub(lambda blank: as_text(found.get(blank[1], "")), template)


def fill_only(template: Any, found: Mapping[str, str]) -> Any:
    """Fills only these blanks of a caller's own input. Every other blank and null stays as it is."""

    def filled(leaf: Any) -> Any:
        return _BLANK.sub(lambda name: found.get(name[1], name[0]), leaf) if isinstance(leaf, str) else leaf

    return map_leaves(filled, template)


def as_text(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
