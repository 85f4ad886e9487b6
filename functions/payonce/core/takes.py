"""A chain's steps are one flat list, in which a step with `takes = 4` stands four times under one name.

`marks` runs beside that list, as far as it is known. It holds the steps' jobs, or the chain's own record of
them, and each says when it was picked.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Protocol


class Planned(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def take(self) -> int | None: ...


class Mark(Protocol):
    @property
    def picked_at(self) -> float | None: ...


Marks = Sequence[Mark | None]


def label(step: Planned) -> str:
    """Names a step, or one of its takes, uniquely within its chain."""
    return step.name if step.take is None else f"{step.name}#{step.take}"


def groups(planned: Sequence[Planned]) -> Iterator[range]:
    """Yields the positions of each named step: one position, or one for each take."""
    start = 0
    for _, same in groupby(planned, key=lambda step: step.name):
        yield range(start, start := start + len(list(same)))


def group_at(planned: Sequence[Planned], position: int) -> range:
    return next(group for group in groups(planned) if position in group)


def chosen(group: range, marks: Marks) -> int | None:
    """Gives the position whose result later steps use, or None for takes of which none is picked."""
    if len(group) == 1:
        return group.start
    times = {at: mark.picked_at for at, mark in zip(group, marks[group.start :], strict=False) if mark}
    return max((at for at in times if times[at] is not None), key=lambda at: times[at] or 0, default=None)


def chosen_by_name(planned: Sequence[Planned], marks: Marks) -> dict[str, int]:
    found = (chosen(group, marks) for group in groups(planned))
    return {planned[at].name: at for at in found if at is not None and at < len(marks)}


def unpicked(planned: Sequence[Planned], marks: Marks) -> range | None:
    """Gives the first takes that still need a pick."""
    return next((group for group in groups(planned) if chosen(group, marks) is None), None)


def before_a_pick(planned: Sequence[Planned], marks: Marks) -> int:
    """Counts the steps and takes that run before a person is needed. Only those are priced and reserved."""
    return group.stop if (group := unpicked(planned, marks)) else len(planned)
