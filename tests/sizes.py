"""A sweep tries every case in `make test` and a sample in `make check`, with the same assertions."""

import os
import random

SAMPLED = bool(os.environ.get("TEST_SAMPLE"))


def size(whole, *, sample):
    return sample if SAMPLED else whole


def one_of_each(cases, *kinds):
    """Returns a seeded sample, with a case for each value that each of `kinds` gives."""
    shuffled, chosen = random.Random(0).sample(cases, len(cases)), []
    for kind in kinds:
        covered = {kind(*it) for it in chosen}
        candidates = {kind(*it): it for it in shuffled}
        chosen += [case for value, case in candidates.items() if value not in covered]
    return sorted(chosen)
