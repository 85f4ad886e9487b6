"""Synthetic job durations, each given by its cumulative distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Cdf = Callable[[float], float]


@dataclass(frozen=True)
class Workload:
    name: str
    cdf: Cdf

    @cached_property
    def table(self) -> tuple[Floats, Floats]:
        """Returns ages, and the share of jobs finished by each, up to where one in 100,000 is left."""
        ages = np.concatenate([[0], np.geomspace(0.05, 1_000_000, 35_000)])
        shares = np.maximum.accumulate([self.cdf(age) for age in ages])  # Rounding can make a cdf dip.
        end = int(np.searchsorted(shares, 1 - 1e-5)) + 1
        return ages[:end], shares[:end] / shares[end - 1]

    def at_shares(self, shares: Floats) -> Floats:
        ages, finished = self.table
        return np.interp(shares, finished, ages)

    def sample(self, jobs: int, seed: int) -> list[float]:
        """Draws one job from each equal slice of the distribution, shuffled, so no run is a lucky one."""
        random = np.random.default_rng(seed)
        shares = (random.permutation(jobs) + random.random(jobs)) / jobs
        return [float(duration) for duration in self.at_shares(shares)]

    def scaled(self, factor: float) -> "Workload":
        return Workload(self.name, lambda age: self.cdf(age / factor))


def uniform(low: float, high: float) -> Cdf:
    return lambda age: min(max((age - low) / (high - low), 0), 1)


def lognormal(median: float, sigma: float) -> Cdf:
    return lambda age: math.erfc(-math.log(age / median) / (sigma * math.sqrt(2))) / 2 if age else 0


def exponential(mean: float) -> Cdf:
    return lambda age: 1 - math.exp(-age / mean)


def pareto(least: float, shape: float) -> Cdf:
    return lambda age: 1 - (least / max(age, least)) ** shape


def mixture(*parts: tuple[float, Cdf]) -> Cdf:
    return lambda age: sum(share * cdf(age) for share, cdf in parts)


RENDER = Workload("lognormal 90 s, sigma 0.25", lognormal(90, 0.25))
TWO_MODES = Workload("80% 8 s, 20% 120 s", mixture((0.8, lognormal(8, 0.2)), (0.2, lognormal(120, 0.3))))
WORKLOADS = (
    Workload("uniform 10-60 s", uniform(10, 60)),
    RENDER,
    Workload("lognormal 300 s, sigma 0.4", lognormal(300, 0.4)),
    TWO_MODES,
    Workload("near-constant 50 s", lognormal(50, 0.03)),
    Workload("exponential, mean 60 s", exponential(60)),
    Workload("Pareto from 20 s, shape 2", pareto(20, 2)),
    Workload(
        "modes at 15, 70, 240 s",
        mixture((0.4, lognormal(15, 0.15)), (0.35, lognormal(70, 0.1)), (0.25, lognormal(240, 0.1))),
    ),
    Workload("lognormal 3 s, sigma 0.3", lognormal(3, 0.3)),
    Workload("lognormal 1 h, sigma 0.3", lognormal(3600, 0.3)),
)
