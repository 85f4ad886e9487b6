import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from payonce.core import limits
from payonce.core.pacing.plan import PollPlan
from payonce.core.pacing.policy import Polling
from payonce.core.pacing.waits import backoff, next_wait, whole_seconds
from tests.sizes import size

PLAN = PollPlan((70, 100, 200), (1, 3, 5), (0, 100), (90, 20), 2.7)
ANYTHING = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.integers())


def wait(polling=None, **changes):
    usual = {"age": 0, "polls": 0, "max_polls": 120, "seconds_left": 1800}
    return next_wait(polling or Polling(), **usual | {"hint": None, "lifetime": None, "plan": None} | changes)


def poll_ages(*, max_polls=120, deadline=1800, late=0.0, **changes):
    """Returns the age at each poll of a job that never ends."""
    ages, age = [], 0
    while len(ages) < max_polls and age < deadline:
        age += late + wait(
            age=age, polls=len(ages), max_polls=max_polls, seconds_left=deadline - age, **changes
        )
        ages.append(age)
    return ages


@pytest.mark.parametrize(
    ("hint", "seconds"),
    [(0.5, 1), (2.5, 3), ("5", 5), (" 1.2 ", 2), (1e12, 3600), (10**400, 3600), ("1e999", 3600)],
)
def test_a_hint_is_rounded_up_and_clamped(hint, seconds):
    assert whole_seconds(hint) == seconds


@pytest.mark.parametrize("hint", [0, -1, None, True, float("nan"), "NaN", "-inf", "soon", "", [5], {}, b"5"])
def test_a_hint_that_is_no_positive_number_is_ignored(hint):
    assert whole_seconds(hint) is None


def test_without_a_hint_the_first_wait_is_short_and_the_rest_are_the_interval():
    assert poll_ages(max_polls=3) == [3, 18, 33]
    assert wait(Polling(interval_seconds=15), age=1500, polls=100) == 15
    assert wait(Polling(interval_seconds=2)) == 2


def test_a_hinted_wait_grows_to_a_twentieth_of_the_age():
    assert [wait(age=age, polls=5, hint=2) for age in (10, 40, 600)] == [2, 2, 30]


@pytest.mark.parametrize("hint", [1, 2])
def test_a_short_hint_does_not_spend_the_default_cap_before_the_deadline(hint):
    assert poll_ages(hint=hint)[-1] == 1800


@pytest.mark.parametrize("plan", [None, PLAN])
def test_a_resumed_job_is_polled_soon(plan):
    assert wait(age=5000, plan=plan) == 3
    assert wait(age=5000, plan=plan, hint=2) == 2


def test_the_last_poll_lands_on_the_deadline_unless_the_hint_forbids_it():
    assert wait(polls=9, seconds_left=3.2) == 4
    assert wait(polls=9, seconds_left=3.2, hint=10) == 10
    assert wait(polls=9, seconds_left=-50) == 1


def test_keeping_the_result_outranks_the_hint():
    assert wait(hint=600, lifetime=360) == 180


def test_with_no_interval_set_waits_grow_after_a_quarter_of_an_hour():
    assert [wait(age=age, polls=5, seconds_left=80_000) for age in (60, 900, 3600)] == [15, 15, 60]


@pytest.mark.parametrize("plan", [None, PLAN])
@pytest.mark.parametrize("hint", [None, 1])
@pytest.mark.parametrize("lifetime", [None, 600])
def test_the_default_cap_lasts_until_the_default_deadline_of_a_day(plan, hint, lifetime):
    usual = Polling()
    ages = poll_ages(
        max_polls=usual.max_polls, deadline=usual.deadline_seconds, plan=plan, hint=hint, lifetime=lifetime
    )
    assert (ages[-1], len(ages) < 500) == (86_400, True)


def test_a_plan_is_followed():
    assert poll_ages(plan=PLAN)[:9] == [70, 80, 90, 100, 120, 140, 160, 180, 200]


@pytest.mark.parametrize("late", [0.2, 0.5, 0.7, 1.6])
def test_late_polls_neither_drift_from_the_plan_nor_repeat_a_poll(late):
    planned = [70, 80, 90, 100, 120, 140, 160, 180, 200]
    assert poll_ages(plan=PLAN, late=late)[:9] == pytest.approx([age + late for age in planned], abs=0.51)


def test_a_deadline_that_no_waits_could_reach_does_not_slow_the_plan():
    assert wait(plan=PLAN, seconds_left=limits.MAX_DEADLINE_SECONDS) == 70


@given(st.integers(1, 150), st.integers(1, 200_000), st.none() | st.integers(2, 9000), st.floats(0, 2))
def test_a_plan_never_spends_the_cap_before_a_deadline_it_can_reach(max_polls, deadline, lifetime, late):
    deadline = min(deadline, max_polls * min((lifetime or 7200) // 2, 3600))
    ages = poll_ages(plan=PLAN, max_polls=max_polls, deadline=deadline, lifetime=lifetime, late=late)
    assert deadline <= ages[-1] < deadline + 1 + late + 1e-6


@settings(max_examples=size(300, sample=50))
@given(
    age=st.floats(-10, 1e7),
    polls=st.integers(0, 130),
    seconds_left=st.floats(-1e4, 1e6),
    hint=ANYTHING,
    lifetime=st.none() | st.integers(0, 10**6),
    plan=st.sampled_from([None, PLAN]),
    minimum=st.integers(1, 60),
)
def test_every_wait_is_a_whole_number_within_its_bounds(minimum, **arguments):
    seconds = wait(Polling(min_interval_seconds=minimum), **arguments)
    lifetime = arguments["lifetime"]
    longest = 3600 if lifetime is None else min(max(lifetime // 2, 1), 3600)
    assert type(seconds) is int
    assert min(max(minimum, whole_seconds(arguments["hint"]) or 1), longest) <= seconds <= longest


def test_backoff_doubles_from_two_seconds_to_two_minutes_with_jitter():
    assert [backoff(attempt, None, 1) for attempt in range(8)] == [2, 4, 8, 16, 32, 64, 120, 120]
    assert [backoff(attempt, None, 0) for attempt in (0, 3, 10**9)] == [2, 8, 60]


def test_backoff_is_jittered_above_the_hint():
    assert [backoff(3, "30", rand) for rand in (0, 1)] == [30, 38]
    assert backoff(3, 900, 1) == 900


def ages_polled(until, polling=None, **given):
    ages = [0]
    while ages[-1] < until:
        known = {"max_polls": 1200, "seconds_left": 86_400, "hint": None, "lifetime": None, "plan": None}
        ages.append(
            ages[-1] + next_wait(polling or Polling(), age=ages[-1], polls=len(ages) - 1, **known | given)
        )
    return ages[1:]


def test_a_new_models_short_job_is_noticed_within_a_few_seconds():
    assert ages_polled(95) == [3, 5, 7, 10, 14, 19, 26, 35, 47, 62, 77, 92, 107]


def test_where_polls_are_free_a_job_is_known_within_a_second_or_a_twentieth_of_its_age():
    ages = ages_polled(86_400, quickest=1)

    assert all(later - age <= max(1, age / 20) for age, later in zip([0, *ages], ages, strict=False))
    assert len(ages) < 600


@pytest.mark.parametrize(
    ("polling", "given", "ages"),
    [
        (Polling(), {"hint": 4}, [4, 8, 12]),
        (Polling(min_interval_seconds=5), {}, [5, 10]),
        (Polling(interval_seconds=6), {}, [3, 9, 15]),
        (Polling(first_wait_seconds=3), {}, [3, 18]),
        (Polling(seconds_per_read=30), {}, [3, 18]),
        (Polling(), {"max_polls": 20}, [3, 18]),
        (Polling(), {"is_healthy": False}, [3, 18]),
    ],
)
def test_free_polls_give_way_to_the_provider_and_to_what_the_user_set(polling, given, ages):
    assert ages_polled(10, polling, quickest=1, **given) == ages
