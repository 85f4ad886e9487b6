"""The local stack holds on to what is stored, and to nothing else."""

import gc

import pytest


@pytest.mark.emulator
def test_listing_a_bucket_leaves_no_copies_behind(deploy):
    from moto.s3.models import FakeKey  # moto is slow to import.

    bucket = deploy("[providers.luma]").services.home.results
    for number in range(10):
        bucket.write(f"results/{number}", [b"data"], "text/plain")

    def held():
        gc.collect()
        return sum(type(it) is FakeKey for it in gc.get_objects())

    before = held()
    for _ in range(5):
        assert len(list(bucket.versions("results/"))) == 10
    assert 0 < held() <= before
