"""The benchmark at a small size: it runs, and it can tell a client that pays twice from one that does not."""

import pytest

from bench.faults import rivals, sdks
from tests.faults import ours, policies
from tests.sizes import size

JOBS = 60  # A storm leaves few jobs in doubt, so among fewer jobs there may be none.


@pytest.mark.parametrize("provider", ["sume", "luma", "fal"])
def test_in_a_storm_each_job_has_its_result_or_says_that_it_needs_a_person(provider):
    tally = ours.in_a_storm(provider, JOBS, seed=1)

    assert (tally.double_charges, tally.forgotten, tally.results + tally.for_a_person) == (0, 0, JOBS)
    assert (tally.for_a_person == 0) == (provider == "sume")


@pytest.mark.parametrize("powertools", [False, True])
@pytest.mark.parametrize("passes_key", [False, True])
def test_the_rivals_pay_twice_unless_the_provider_has_their_key(powertools, passes_key):
    jobs = size(200, sample=60)
    tally = rivals.in_a_storm("sume", jobs, seed=1, powertools=powertools, passes_key=passes_key)

    assert (tally.double_charges == 0, tally.results) == (passes_key, jobs)


def test_an_sdk_without_retries_loses_the_jobs_that_payonce_flags():
    sdk = sdks.with_sdk("luma", "connection closed", 30, seed=1, retries=False)

    assert sdk.forgotten == sdks.with_payonce("luma", "connection closed", 30, seed=1).for_a_person > 0


@pytest.mark.parametrize("provider", ["sume", "luma"])
def test_chains_in_a_storm_pay_for_no_step_twice(provider):
    outcome = policies.chains(provider, JOBS // 5, seed=1)

    assert (outcome.extra, outcome.forgotten, outcome.succeeded + outcome.for_a_person) == (0, 0, JOBS // 5)


def test_the_policies_in_a_storm_make_no_charge_that_was_not_asked_for():
    moved, resubmitted = policies.fallback(JOBS // 2, seed=1), policies.on_unconfirmed(JOBS, seed=1)

    assert (moved.extra, moved.forgotten, moved.fell_back > 0) == (0, 0, True)
    assert (resubmitted.unasked, resubmitted.forgotten, resubmitted.extra > 0) == (0, 0, True)
