"""A sweep tries every case in `make test` and a sample in `make check`, with the same assertions."""

import os

SAMPLED = bool(os.environ.get("TEST_SAMPLE"))


def size(whole, *, sample):
    return sample if SAMPLED else whole
