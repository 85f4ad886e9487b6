from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from payonce.core.pacing.durations import NEVER, WHOLE, Durations, refit, to_ticks
from tests.pacing.trained import SECONDS, SEEDS, few_examples
from tests.pacing.workloads import RENDER

INTERVALS = st.tuples(st.integers(0, 6600), st.integers(1, 3000) | st.just(NEVER)).map(
    lambda drawn: (drawn[0], min(sum(drawn), NEVER))
)


def estimate(seconds):
    ticks = [(round(to_ticks(after)), round(to_ticks(by)) if by else NEVER) for after, by in seconds]
    return refit(Durations(), ticks, rounds=30)


@given(st.lists(st.lists(INTERVALS, min_size=1, max_size=20), min_size=1, max_size=3), st.integers(1, 40))
def test_any_jobs_give_a_distribution_that_reaches_past_them_all(records, repeats):
    durations = Durations()
    for intervals in records:
        durations = refit(durations, intervals * repeats, rounds=2)
        assert all(low < high for low, high in pairwise(durations.ticks))
        assert all(low <= high for low, high in pairwise(durations.finished))
        assert (durations.ticks[0], durations.finished[0], durations.finished[-1]) == (0, 0, WHOLE)
        assert durations.ticks[-1] > max(after for after, _ in intervals)


@few_examples
@given(SECONDS, st.floats(5, 20), st.integers(20, 80))
def test_two_peaks_keep_their_shares_and_the_ages_between_stay_empty(quick, ratio, percent):
    slow = quick * ratio
    durations = estimate([(quick, 1.2 * quick)] * percent + [(slow, 1.2 * slow)] * (100 - percent))
    for age in (2 * quick, slow / 2):
        assert abs(100 * durations.share_by(to_ticks(age)) - percent) < 1  # The error is less than one job.


@few_examples
@given(SEEDS, st.floats(5, 30))
def test_the_estimate_follows_the_jobs_and_not_the_polls(seed, gap):
    # Taking the end of each interval would be late by half a gap.
    jobs = sorted(RENDER.sample(400, seed))
    offsets = (gap * (number % 4) / 4 for number in range(len(jobs)))
    starts = [job - (job - offset) % gap for job, offset in zip(jobs, offsets, strict=True)]
    durations = estimate([(start, start + gap) for start in starts])
    for share in (0.25, 0.5, 0.75):
        assert abs(durations.age_at(share) - jobs[int(share * len(jobs))]) < gap / 4


@few_examples
@given(SECONDS)
def test_jobs_given_up_on_count_as_longer_than_we_watched(seconds):
    durations = estimate([(seconds, 1.2 * seconds), (5 * seconds, None)] * 30)
    assert seconds < durations.age_at(0.25) < 1.2 * seconds
    assert durations.age_at(0.75) > 5 * seconds
