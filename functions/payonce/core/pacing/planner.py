"""Turns a model's history into one job's plan: the polls that minimise delay plus the price of the reads."""

import math
from collections import deque
from itertools import accumulate, groupby, pairwise
from random import Random

from payonce.core.pacing.durations import Durations, to_seconds, to_ticks
from payonce.core.pacing.history import History
from payonce.core.pacing.plan import PollPlan
from payonce.core.pacing.policy import Polling
from payonce.core.pacing.waits import longest_wait, shortest_wait

MIN_JOBS = 20
BLIND_JOBS = 20
DITHER_READS = 0.05  # Varying a job's first poll may cost at most this many reads.
MAX_LEGS = 16


def make_poll_plan(
    history: History,
    polling: Polling,
    *,
    max_polls: int,
    deadline_seconds: int,
    hint: object,
    lifetime: int | None,
    webhook: bool,
    seed: int,
) -> PollPlan | None:
    """Plans the polls of a job that has just been accepted.

    Returns None if the ordinary waits should apply.
    """
    if not polling.learn or history.jobs < MIN_JOBS:
        return None
    random, durations, shortest = Random(seed), history.durations, shortest_wait(polling, hint)
    # Some polls are kept back for a job that outlasts the plan.
    reserve = max(math.ceil(deadline_seconds / longest_wait(lifetime)), max_polls // 10)
    budget = max_polls - min(reserve, max_polls // 2)
    # While webhooks arrive, a poll saves waiting only when one is lost.
    safety_net = webhook and history.webhook_share > 0.5
    price = polling.seconds_per_read / (max(1 - history.webhook_share, 0.02) if safety_net else 1)

    cells = pairwise(min(to_seconds(tick), deadline_seconds) for tick in durations.ticks)
    ages = sorted({0} | {round(high - (high - low) * i / 5) for low, high in cells for i in range(5)})
    running = [1.0, *(1 - durations.share_by(to_ticks(age + history.lateness)) for age in ages[1:])]
    # Under a tight cap, the price of a read rises until the budget covers nearly all jobs.
    for rise in range(14):
        polls = schedule(ages, running, price * 2**rise, shortest, random.random())
        if len(polls) <= budget or polls[budget - 1] >= durations.age_at(0.99):
            break

    # A first poll that finds every job done would hide a speed-up, so a few jobs get an earlier one too.
    early = int(max(0.6 * polls[0], durations.age_at(0.15 * durations.share_by(to_ticks(polls[0])))))
    blind = history.blind_jobs >= BLIND_JOBS and random.random() * history.cohort_jobs <= 5
    if blind and not safety_net and len(polls) < budget and shortest <= early <= polls[0] - shortest:
        polls.insert(0, early)
    return PollPlan(*_legs(polls[:budget]), *_forecast(durations), round(price, 2))


def schedule(ages: list[int], running: list[float], price: float, shortest: int, dither: float) -> list[int]:
    """Chooses among `ages`, which start at 0. running[i] is the chance that a job outlasts ages[i].

    From a poll at i on, cost[i] = min over j of running[i] * (price + ages[j] - ages[i]) + cost[j]. Each j
    is a line in running[i], so keeping the lines' lower envelope finds every minimum in linear time.
    """
    last = len(ages) - 1
    cost, following = [0.0] * len(ages), [last] * len(ages)
    envelope, new = deque([last]), last - 1

    def crossing(near: int, far: int) -> float:
        return (cost[near] - cost[far]) / (ages[far] - ages[near])

    for i in reversed(range(last)):
        while ages[new] - ages[i] >= shortest:
            while len(envelope) > 1 and crossing(new, envelope[-1]) <= crossing(envelope[-1], envelope[-2]):
                envelope.pop()
            envelope.append(new)
            new -= 1
        while len(envelope) > 1 and running[i] >= crossing(envelope[1], envelope[0]):
            envelope.popleft()
        following[i] = best = envelope[0]
        cost[i] = running[i] * (price + ages[best] - ages[i]) + cost[best]

    # `dither`, from 0 to 1, picks among nearly best first polls, so that jobs are seen at different ages.
    good_enough = cost[0] - price + DITHER_READS * price
    firsts = [i for i, age in enumerate(ages) if age >= shortest and age + cost[i] <= good_enough]
    chosen = [firsts[int(dither * len(firsts))] if firsts else following[0]]
    while chosen[-1] != last:
        chosen.append(following[chosen[-1]])
    return [ages[i] for i in chosen]


def _legs(polls: list[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Joins runs of ever less similar waits, until the schedule is short enough to store."""
    waits = [high - low for low, high in pairwise([0, *polls])]
    runs, width = [[wait] for wait in waits], 0.1
    while len(runs) > MAX_LEGS:
        sizes = {wait: math.log(wait) // width for wait in waits}
        runs = [list(run) for _, run in groupby(waits, sizes.get)]
        width *= 1.3
    return tuple(accumulate(map(sum, runs))), tuple(map(len, runs))


def _forecast(durations: Durations) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns points on the curve of mean time left against age, as far as enough jobs were seen."""
    points = [(to_seconds(tick), 1 - durations.share_by(tick)) for tick in durations.ticks]
    left, area = {}, 0.0
    for (later, fewer), (age, running) in pairwise(reversed(points)):
        area += (later - age) * (running + fewer) / 2
        if running > 0.01:
            left[round(age)] = round(area / running)
    ages = sorted({0, *list(left)[::4]})
    return tuple(ages), tuple(left[age] for age in ages)
