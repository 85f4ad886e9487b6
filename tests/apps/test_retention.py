"""Nothing expires unless the config asks, and what expires can still be erased."""

import pytest
from msgspec.structs import replace

from payonce.config.model import Retention
from payonce.homes.interfaces import Delete
from payonce.store.jobs import job_key
from tests.apps.shop import IMAGE, Shop
from tests.samples.chain_presets import shot

DAY = 86_400
A_WEEK = "[retention]\njob_days = 7"
ALICE, BOB = ({"visitor": name, "tier": "unlimited"} for name in ("alice", "bob"))


def pass_days(shop, days):
    shop.clock.run_for(600)
    shop.clock.spend(days * DAY)
    shop.clock.run_for(180)


def result_folders(shop):
    return {key.split("/")[1] for key in shop.s3.keys("results", "results/")}


def redeploy(shop, job_days):
    shop.config = replace(shop.config, retention=Retention(job_days))
    shop.services = shop._services()
    shop.functions = shop.functions_type(shop.outside, shop._services)


def test_by_default_a_key_is_still_paid_for_after_ten_years():
    shop = Shop()
    job = shop.post("k", IMAGE | {"metadata": {"note": "n" * 5000}}).json
    pass_days(shop, 3650)

    again = shop.post("k", IMAGE | {"metadata": {"note": "n" * 5000}})
    assert (again.status, again.json["metadata"], len(again.json["files"])) == (200, job["metadata"], 1)
    assert len(shop.provider.ledger) == 1
    assert not [
        sk for (_, sk), item in shop.dynamodb.items.items() if sk in ("job", "owner") and "expires_at" in item
    ]


def test_only_an_ended_job_expires_and_it_frees_its_key_and_its_providers_id():
    shop = Shop(more=A_WEEK)
    ended = shop.post("ended", IMAGE).json
    shop.clock.run_for(600)
    shop.provider.duration_seconds = 100 * DAY
    unfinished = shop.post("unfinished", IMAGE | {"max_polls": 1}).json
    pass_days(shop, 6.9)
    assert len(shop.jobs()) == 2
    pass_days(shop, 0.1)

    assert [job.id for job in shop.jobs()] == [unfinished["id"]]
    assert shop.mentions(shop.provider.ledger[0].provider_job_id) == []
    assert shop.mentions("'ended'") == []
    assert result_folders(shop) == {ended["id"]}
    assert shop.post("ended", IMAGE).status == 202


@pytest.mark.parametrize(("before", "after", "kept"), [(None, 7, 0), (30, 7, 0), (7, None, 1), (7, 30, 1)])
def test_a_change_of_job_days_applies_to_jobs_that_have_already_ended(before, after, kept):
    shop = Shop()
    redeploy(shop, before)
    shop.post("k", IMAGE)
    pass_days(shop, 1)
    redeploy(shop, after)
    pass_days(shop, 10)

    assert len(shop.jobs()) == kept
    chores = shop.meter.invocations["reconcile"]
    shop.clock.run_for(600)
    assert shop.meter.invocations["reconcile"] == chores


def test_erasing_a_user_reaches_the_files_of_expired_jobs_even_under_a_key_that_was_used_again():
    shop = Shop(more=A_WEEK)
    for key, body in {"one": IMAGE, "twice": IMAGE, "chain": shot()}.items():
        shop.post(key, body | ALICE)
    bobs = shop.post("one", IMAGE | BOB).json
    pass_days(shop, 500)
    for key in [key for key in shop.dynamodb.items if key[0].startswith(("spend#", "usage#"))]:
        del shop.dynamodb.items[key]  # DynamoDB's time to live would have removed these by now.
    shop.provider.books.by_key.clear()
    assert shop.post("twice", IMAGE | ALICE).status == 202
    shop.clock.run_for(600)
    assert len(result_folders(shop)) == 6

    assert shop.erase_user("alice")["done"]
    assert (result_folders(shop), shop.mentions("alice")) == ({bobs["id"]}, [])


def test_erasing_a_user_reaches_the_files_of_a_job_that_an_earlier_release_let_expire():
    shop = Shop()
    job = shop.post("k", IMAGE | ALICE).json
    pass_days(shop, 91)
    shop.services.table.write(Delete(job_key(job["id"])))

    assert shop.erase_user("alice")["done"]
    assert result_folders(shop) == set()


def test_only_whoever_could_read_an_expired_chain_can_erase_its_files():
    shop = Shop(more=A_WEEK)
    chain = shop.post("k", shot()).json
    pass_days(shop, 8)

    assert shop.call(f"DELETE /v1/jobs/{chain['id']}", token=shop.other).status == 404
    assert len(result_folders(shop)) == 3
    assert shop.call(f"DELETE /v1/jobs/{chain['id']}", token=shop.app).json["erased"]
    assert result_folders(shop) == set()
