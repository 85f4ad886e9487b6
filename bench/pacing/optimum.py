"""The best possible schedule, from the true distribution.

A plain dynamic programme that shares no code with the planner it judges. It may poll at any
fraction of a second, and its polls are never late.
"""

from functools import cache

import numpy as np

from tests.pacing.score import Outcome, Score, score
from tests.pacing.workloads import Floats, Workload

AGES = 1200
PRICES = np.geomspace(0.01, 3000, 70)


def best_possible(workload: Workload, reads: float) -> Score:
    """Returns the score of the schedule with the least mean delay for this many reads a job."""
    all_reads, delays, p95s = np.log(frontier(workload)[::-1]).T
    delay, p95 = (float(np.exp(np.interp(np.log(reads), all_reads, ys))) for ys in (delays, p95s))
    return Score(reads, delay, p95)


def ratio_to_best(workload: Workload, outcomes: list[Outcome]) -> float:
    ours = score(outcomes)
    return ours.delay / best_possible(workload, ours.reads).delay


def price_for(workload: Workload, reads: float) -> float:
    """Returns the price of a read at which the best schedule makes this many reads a job."""
    all_reads = [best.reads for best in frontier(workload)]
    return float(np.interp(reads, all_reads[::-1], PRICES[::-1]))


@cache
def frontier(workload: Workload) -> list[Score]:
    """Returns the best schedule's score at each price of a read, cheapest first."""
    table_ages, finished = workload.table
    # Put the candidate ages where polls are likely: in proportion to the root of the hazard rate.
    hazard = np.diff(finished) / (1 - finished[:-1] + 1e-3)
    spread = np.concatenate([[0], np.cumsum(np.sqrt(hazard * np.diff(table_ages)))])
    ages = np.unique([0, *np.interp(np.linspace(0, spread[-1], AGES), spread, table_ages)])
    running = 1 - np.interp(ages, table_ages, finished)

    cost = np.zeros((len(PRICES), len(ages)))
    following = np.zeros(cost.shape, dtype=int)
    for i in range(len(ages) - 2, -1, -1):
        options = running[i] * (ages[i + 1 :] - ages[i]) + cost[:, i + 1 :]
        following[:, i] = i + 1 + options.argmin(axis=1)
        cost[:, i] = options.min(axis=1) + running[i] * PRICES

    durations = workload.at_shares((np.arange(50_000) + 0.5) / 50_000)
    scores = []
    for steps in following:
        chosen = [steps[0]]
        while chosen[-1] < len(ages) - 1:
            chosen.append(steps[chosen[-1]])
        scores.append(_score_schedule(ages[chosen], durations))
    return scores


def _score_schedule(polls: Floats, durations: Floats) -> Score:
    found_by = np.searchsorted(polls, durations)
    delays = polls[found_by] - durations
    return Score(float(found_by.mean() + 1), float(delays.mean()), float(np.percentile(delays, 95)))
