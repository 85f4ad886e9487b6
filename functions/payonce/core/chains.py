"""A chain is a preset with steps. This checks what they refer to, and says what makes one the same."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from payonce.core import json_text, presets
from payonce.core.job import digest
from payonce.core.presets import FILE_URL, TAKE, TAKE_PARAM, Param, Preset, Step, Value

MOST_STEPS = 10
_MOST_JOBS = 50  # Each step and take has an entry in the chain's item, which must stay small.

_STEP_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,39}")
_REFERENCE = re.compile(r"([^.]+)\.(?:file|output((?:\.[^.]+)*))")


class Reference(NamedTuple):
    """A blank that names an earlier step's first file, or the field of its output at `path`."""

    step: str
    path: tuple[str, ...] | None


def reference(blank: str) -> Reference | None:
    if (found := _REFERENCE.fullmatch(blank)) is None:
        return None
    return Reference(found[1], None if found[2] is None else tuple(found[2].split(".")[1:]))


def references(step: Step) -> dict[str, Reference]:
    return {blank: found for blank in sorted(presets.blanks(step.params)) if (found := reference(blank))}


def params_used(steps: Sequence[Step]) -> dict[str, list[str]]:
    """Gives, for each step, the chain's params that its result depends on, through earlier steps too."""
    used: dict[str, set[str]] = {}
    for step in steps:
        earlier = references(step)
        own = presets.blanks(step.params) - {*earlier, *[TAKE] * (step.takes > 1)}
        used[step.name] = own.union(*(used[it.step] for it in earlier.values()))
    return {name: sorted(it) for name, it in used.items()}


def with_takes_passed_on(chain: Preset, others: Mapping[str, Preset | None]) -> Preset:
    """Gives {{take}} to each step whose preset has that blank, unless the step gives it something else."""

    def passed_on(step: Step) -> Step:
        if (preset := others.get(step.preset)) and presets.has_take_blank(preset.params):
            return replace(step, params={TAKE: f"{{{{{TAKE}}}}}", **step.params})
        return step

    return presets.with_take_param(replace(chain, steps=tuple(map(passed_on, chain.steps))))


def as_take(step: Step, take: int) -> Step:
    """Fills in the step's {{take}}, and leaves its other blanks."""
    params = {
        name: take if presets.whole_blank(value) == TAKE else presets.fill_only(value, {TAKE: str(take)})
        for name, value in step.params.items()
    }
    return replace(step, params=params)


def field_at(output: Any, path: Sequence[str]) -> Value | None:
    """Follows the path through objects and lists, and into text that is JSON."""
    for name in path:
        if isinstance(output, str):
            output = json_text.parse(output)
        if isinstance(output, list):
            output = {str(index): it for index, it in enumerate(output)}
        output = output.get(name) if isinstance(output, dict) else None
    return output if isinstance(output, Value) else None


def step_params(step: Step, preset: Preset, found: Mapping[str, Value]) -> dict[str, Any]:
    """Fills in a step's params. A number or a boolean becomes text where the step's preset takes text."""
    filled: dict[str, Any] = presets.fill(step.params, found)
    takes = presets.all_params(preset)
    return {name: presets.as_text(it) if takes[name].type == "string" else it for name, it in filled.items()}


def step_identity(
    preset: str, revisions: tuple[int, int], values: Mapping[str, Value], lineage: str, take: int = 1
) -> str:
    """Hashes what makes two steps the same, so that a chain can reuse a step's job.

    Any change to what this returns pays again for steps that a new chain would have reused. `revisions` are
    the chain's and the step's. Among `values`, a file is named by its content.
    """
    plain = {
        name: int(it) if isinstance(it, float) and it.is_integer() else it for name, it in values.items()
    }
    # The first take adds nothing, so a step that is given takes later keeps the job that it has.
    later_take = [take] * (take > 1)
    return digest(
        preset, *revisions, msgspec.json.encode(plain, order="sorted").decode(), lineage, *later_take
    )


def problems(chain: Preset, others: Mapping[str, Preset | None]) -> Iterator[str]:
    """Yields each mistake in a chain's steps.

    `others` has the presets by name, with None for one that has mistakes of its own.
    """
    if len(chain.steps) > MOST_STEPS:
        yield f"steps: there are {len(chain.steps)}, and a chain has at most {MOST_STEPS}"
    if (jobs := sum(step.takes for step in chain.steps)) > _MOST_JOBS:
        yield f"steps: with their takes they are {jobs} jobs, and a chain has at most {_MOST_JOBS}"
    earlier: list[str] = []
    for index, step in enumerate(chain.steps):
        if not _STEP_NAME.fullmatch(step.name) or step.name in earlier:
            yield f"steps[{index}].name: use up to 40 letters, digits, '-' and '_', and no other step's name"
        if step.preset not in others:
            yield f"steps[{index}].preset: there is no preset {step.preset!r}"
        elif (preset := others[step.preset]) and preset.steps:
            yield f"steps[{index}].preset: {step.preset} is a chain, and a step is one job"
        elif preset:
            yield from (f"steps[{index}].{it}" for it in _step_problems(step, preset, chain, earlier))
        earlier.append(step.name)


def _step_problems(step: Step, preset: Preset, chain: Preset, earlier: Sequence[str]) -> Iterator[str]:
    takes, has = presets.all_params(preset), presets.all_params(chain)
    if step.takes > 1:
        has[TAKE] = TAKE_PARAM
    for name, param in takes.items():
        if param.required and name not in step.params:
            yield f"params: {step.preset} needs {name}"
    for name, given in step.params.items():
        if name not in takes:
            yield f"params.{name}: {step.preset} has no such param. It has: {', '.join(takes) or 'none'}"
        elif problem := _value_problem(given, takes[name], has, earlier):
            yield f"params.{name}: {problem}"


def _value_problem(
    given: Value, param: Param, has: Mapping[str, Param], earlier: Sequence[str]
) -> str | None:
    # The type is None for a field of an output, which may be anything but a file.
    types: dict[str, str | None] = {}
    for blank in sorted(presets.blanks(given)):
        if blank in has:
            types[blank] = has[blank].type
        elif (found := reference(blank)) is None:
            return f"{{{{{blank}}}}} is not a param of the chain, STEP.file or STEP.output.FIELD"
        elif found.step not in earlier:
            return f"{{{{{blank}}}}} names no earlier step. Those are: {', '.join(earlier) or 'none'}"
        else:
            types[blank] = "file" if found.path is None else None
    whole = presets.whole_blank(given)
    if param.type == "file":
        if whole is None or types[whole] != "file":
            return f"is a file, so give it {{{{STEP.file}}}}, {{{{{FILE_URL}}}}} or a file param of the chain"
    elif "file" in types.values():
        return 'is given a file, so its preset must declare it with type = "file"'
    elif not types:
        return param.problem(given)
    elif (has_type := types[whole] if whole else "string") and not presets.type_fits(has_type, param.type):
        return f"has the type {param.type}, and is given the type {has_type}"
    if whole and whole in has and param.required and has[whole].default is None and has[whole].optional:
        return f"is required, and the chain's {whole} is optional"
    return None
