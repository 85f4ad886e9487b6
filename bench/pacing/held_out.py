"""Randomly drawn shapes that the pacing code is never tuned on. Seeds 1 to 3 are for tuning."""

import math
from collections.abc import Callable
from random import Random

from tests.pacing.workloads import Cdf, Workload, lognormal, mixture, uniform

SEED = 2718
SHAPES = 44
SCALE_SECONDS = (8, 600)


def random_shapes(count: int = SHAPES, seed: int = SEED) -> list[Workload]:
    random = Random(seed)
    shapes = []
    for number in range(count):
        kind, draw = list(KINDS.items())[number % len(KINDS)]
        scale = _log_uniform(random, *SCALE_SECONDS)
        shapes.append(Workload(f"{kind}, about {scale:.0f} s", draw(random, scale)))
    return shapes


def _log_uniform(random: Random, low: float, high: float) -> float:
    return low * math.pow(high / low, random.random())


def _gamma(random: Random, scale: float) -> Cdf:
    stages = round(_log_uniform(random, 2, 30))

    def cdf(age: float) -> float:
        x = stages * age / scale
        return max(1 - math.exp(-x) * sum(x**n / math.factorial(n) for n in range(stages)), 0)

    return cdf


def _weibull(random: Random, scale: float) -> Cdf:
    shape = _log_uniform(random, 1, 6)
    return lambda age: 1 - math.exp(-math.pow(age / scale, shape))


def _log_logistic(random: Random, scale: float) -> Cdf:
    shape = random.uniform(4, 10)
    return lambda age: 1 - 1 / (1 + math.pow(age / scale, shape))


def _shifted(random: Random, scale: float) -> Cdf:
    """Models jobs that wait in a queue, and then run for a fixed time."""
    run = scale * random.uniform(0.4, 0.9)
    queue = _weibull(random, scale - run)
    return lambda age: queue(max(age - run, 0))


def _flat(random: Random, scale: float) -> Cdf:
    spread = random.uniform(0.2, 0.9)
    return uniform(scale * (1 - spread), scale * (1 + spread))


def _stragglers(random: Random, scale: float) -> Cdf:
    share = random.uniform(0.03, 0.15)
    usual = lognormal(scale, random.uniform(0.08, 0.3))
    return mixture((1 - share, usual), (share, lognormal(scale * random.uniform(1.5, 4), 0.5)))


def _cold_starts(random: Random, scale: float) -> Cdf:
    """Models jobs of which some first wait a fixed time for the model to load."""
    warm = lognormal(scale, random.uniform(0.1, 0.3))
    share, loading = random.uniform(0.1, 0.4), random.uniform(20, 120)
    return mixture((1 - share, warm), (share, lambda age: warm(max(age - loading, 0))))


def _clip_lengths(random: Random, scale: float) -> Cdf:
    """Models clips of 4, 6, 8 or 10 s, each rendered in a time in proportion to its length."""
    sigma = random.uniform(0.04, 0.15)
    return mixture(*((0.25, lognormal(scale * length / 7, sigma)) for length in (4, 6, 8, 10)))


def _ramp(random: Random, scale: float) -> Cdf:
    """Models jobs that grow ever more likely to end, up to a hard limit."""
    flat, power = _flat(random, scale), random.uniform(1.5, 3)
    return lambda age: math.pow(flat(age), power)


def _modes(count: int) -> Callable[[Random, float], Cdf]:
    def draw(random: Random, scale: float) -> Cdf:
        step = _log_uniform(random, 2, 12 / (count - 1))
        weights = [random.uniform(1, 4) for _ in range(count)]
        medians = [scale * step ** (mode - (count - 1) / 2) for mode in range(count)]
        peaks = [lognormal(median, random.uniform(0.08, 0.35)) for median in medians]
        return mixture(*((weight / sum(weights), peak) for weight, peak in zip(weights, peaks, strict=True)))

    return draw


KINDS: dict[str, Callable[[Random, float], Cdf]] = {
    "gamma": _gamma,
    "Weibull": _weibull,
    "log-logistic": _log_logistic,
    "shifted Weibull": _shifted,
    "uniform": _flat,
    "stragglers": _stragglers,
    "two modes": _modes(2),
    "three modes": _modes(3),
    "cold starts": _cold_starts,
    "clip lengths": _clip_lengths,
    "ramp": _ramp,
}
