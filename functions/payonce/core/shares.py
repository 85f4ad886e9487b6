"""One limit over many counters, so that each can be checked alone and their sum still never passes it."""

from collections.abc import Sequence
from functools import lru_cache


def ceilings(used: Sequence[int], most: int) -> list[int]:
    """Says how far each counter may rise, so that together they stay within `most`.

    Counters that are above an equal share keep what they have, and the others share the rest equally. Writers
    need not agree on `used`. A counter that is within its share does not affect the answer, and one that is
    above it can only fall, so an older reading gives ceilings that are too low and never too high.
    """
    return list(_ceilings(tuple(used), most))


@lru_cache(maxsize=256)  # One reading of the counters serves many writes.
def _ceilings(used: tuple[int, ...], most: int) -> list[int]:
    ways = len(used)

    def shares(level: int) -> list[int]:
        return [(level + place) // ways for place in range(ways)]

    low, high = ways * (min(used) - 1), most
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if sum(map(max, used, shares(middle))) <= most else (low, middle - 1)
    return shares(min(low, most))


def pieces(room: Sequence[int], need: int, order: Sequence[int], most_pieces: int) -> dict[int, int] | None:
    """Says how much to take from which counters.

    It takes the first in `order` that has it all, or else the fewest.
    """
    if (whole := next((it for it in order if room[it] >= need), None)) is not None:
        return {whole: need}
    taken: dict[int, int] = {}
    for place in sorted(order, key=lambda it: -room[it])[:most_pieces]:
        if (amount := min(room[place], need - sum(taken.values()))) > 0:
            taken[place] = amount
    return taken if sum(taken.values()) == need else None
