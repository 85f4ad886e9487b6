import pytest

from tests.homes.kills import under_kills
from tests.sizes import size

pytestmark = pytest.mark.timeout(900)


@pytest.mark.parametrize("kind", size(["sume", "luma"], sample=["luma"]))
def test_random_kills_and_freezes_cost_no_second_charge_and_forget_no_job(tmp_path, kind):
    jobs, kills, freezes = size((200, 20, 2), sample=(40, 4, 1))
    counted = under_kills(
        tmp_path, kind, jobs=jobs, kills=kills, freezes=freezes, frozen_seconds=2, forked=True
    )

    assert (counted.double_charges, counted.forgotten) == (0, 0)
    assert counted.results + counted.for_a_person == jobs
    # Only where there is no key does a kill leave a job in doubt, and these kills did land in mid-submit.
    assert (counted.for_a_person_and_paid > 0) == (kind == "luma")
