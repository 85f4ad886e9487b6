"""Records of jobs, and ways to look into them."""

from functools import cache

from hypothesis import settings
from hypothesis import strategies as st

from payonce.core.pacing.history import History, observe
from payonce.core.pacing.plan import next_poll_age
from payonce.core.pacing.planner import make_poll_plan
from payonce.core.pacing.policy import Polling
from tests.pacing.simulate import PacedModel
from tests.pacing.workloads import RENDER
from tests.sizes import size

SEEDS = st.integers(0, 2**32)
SECONDS = st.floats(10, 10_000)
few_examples = settings(max_examples=size(8, sample=2))


def taught(intervals, history=None, **changes):
    """Returns a history with these jobs added, each given as the ages between which it ended."""
    history = history or History()
    for after, by in intervals:
        history = observe(history, after=after, by=by, **{"by_webhook": False} | changes)
    return history


def closely_watched(durations):
    return [(0.95 * duration, 1.05 * duration) for duration in durations]


@cache
def history_of(workload):
    model = PacedModel(Polling(), seed=0)
    model.run(workload.sample(300, seed=0))
    return model.history


def trained(workload=RENDER, seed=0, **polling):
    return PacedModel(Polling(**polling), seed, history_of(workload))


def plan_for(history, polling=None, **changes):
    usual = {"max_polls": 120, "deadline_seconds": 1800, "hint": None, "lifetime": None}
    return make_poll_plan(history, polling or Polling(), **usual | {"webhook": False, "seed": 0} | changes)


def planned_ages(plan):
    ages = [0]
    while ages[-1] < plan.leg_ends[-1] - 0.5:
        ages.append(next_poll_age(plan, ages[-1]))
    return ages[1:]
