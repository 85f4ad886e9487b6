"""Measure reads and delay beside the alternatives: python -m bench.pacing [--plot FILE]."""

import argparse
import time
from functools import cache
from pathlib import Path
from statistics import median

from bench.pacing.held_out import random_shapes
from bench.pacing.optimum import best_possible, frontier, price_for, ratio_to_best
from bench.pacing.plot import draw
from bench.pacing.rivals import RIVALS, run_rival
from bench.tables import print_table
from payonce.core import limits
from payonce.core.pacing.history import History
from payonce.core.pacing.planner import MIN_JOBS
from payonce.core.pacing.policy import Polling
from tests.pacing.score import Outcome, Score, score
from tests.pacing.simulate import PacedModel
from tests.pacing.workloads import RENDER, WORKLOADS, Workload
from tests.programs import ROOT

JOBS = 1500
CHANGE_RUNS = 12
TARGET_RATIO = 1.15
DEFAULT_PRICE = Polling().seconds_per_read
PLOT = ROOT / "docs" / "images" / "pacing.png"
MAIN_WORKLOADS = WORKLOADS[:4]
RATIOS = ("Ratio", f"Without the first {MIN_JOBS}")


def polling(price: float = DEFAULT_PRICE) -> Polling:
    # The limits leave room for the longest job of any workload, since a job given up on would have no delay.
    return Polling(seconds_per_read=price, max_polls=limits.MAX_POLLS, deadline_seconds=6 * 3600)


@cache
def from_scratch(workload: Workload, price: float) -> tuple[list[Outcome], History]:
    model = PacedModel(polling(price), seed=100)
    return model.run(workload.sample(JOBS, seed=100)), model.history


def our_score(workload: Workload, price: float = DEFAULT_PRICE) -> Score:
    return score(from_scratch(workload, price)[0])


def ratios(workload: Workload, price: float = DEFAULT_PRICE) -> list[float]:
    outcomes = from_scratch(workload, price)[0]
    return [ratio_to_best(workload, outcomes[start:]) for start in (0, MIN_JOBS)]


@cache
def rival_score(name: str, workload: Workload) -> Score:
    return score(run_rival(RIVALS[name], workload.sample(JOBS, seed=100)))


def trained(workload: Workload, seed: int) -> PacedModel:
    return PacedModel(polling(), seed, from_scratch(workload, DEFAULT_PRICE)[1])


def brief(result: Score) -> str:
    return f"{result.reads:.1f} / {result.delay:.1f} / {result.delay_p95:.1f}"


def row(name: str, *values: float) -> list[str]:
    return [name, *(f"{value:.2f}" for value in values)]


def at_fixed_15_reads(workload: Workload) -> list[str]:
    price = price_for(workload, rival_score("fixed 15 s", workload).reads)
    ours = our_score(workload, price)
    best = best_possible(workload, ours.reads)
    return [workload.name, brief(ours), brief(best), *(f"{ratio:.2f}" for ratio in ratios(workload, price))]


def ratio_after_change(workload: Workload, factor: float) -> float:
    changed = workload.scaled(factor)
    outcomes = []
    for seed in range(CHANGE_RUNS):
        model = trained(workload, seed)
        model.run(changed.sample(50, seed))
        outcomes += model.run(changed.sample(50, seed + CHANGE_RUNS))
    return ratio_to_best(changed, outcomes)


def ratio_in_batch(workload: Workload) -> float:
    return ratio_to_best(workload, trained(workload, seed=0).run_in_slots(workload.sample(1000, seed=0), 20))


def default_row(workload: Workload) -> list[str]:
    changes = (ratio_after_change(workload, factor) for factor in (0.5, 2))
    return row(workload.name, *ratios(workload), *changes, ratio_in_batch(workload))


def compare_with_best() -> None:
    print_table(
        "Set to read about as often as a fixed 15 s",
        ("Durations", "payonce", "Best possible", *RATIOS),
        map(at_fixed_15_reads, MAIN_WORKLOADS),
    )
    print_table(
        "On the default setting",
        ("Durations", *RATIOS, "Twice as fast", "Twice as slow", "In a batch"),
        map(default_row, WORKLOADS),
    )


def try_held_out_shapes() -> None:
    results = sorted((ratios(shape), shape.name) for shape in random_shapes())
    medians = (median(column) for column in zip(*(both for both, _ in results), strict=True))
    misses = [result for result in results if result[0][0] > TARGET_RATIO]
    worst = misses or results[-1:]
    print_table(
        f"Held-out shapes: {len(results) - len(misses)} of {len(results)} are within {TARGET_RATIO}",
        ("The median, then the worst", *RATIOS),
        [row("median", *medians), *(row(name, *both) for both, name in reversed(worst))],
    )


def compare_with_rivals() -> None:
    print_table(
        "Beside the alternatives",
        ("Schedule", *(each.name for each in MAIN_WORKLOADS)),
        [
            ["payonce, default", *(brief(our_score(each)) for each in MAIN_WORKLOADS)],
            *([name, *(brief(rival_score(name, each)) for each in MAIN_WORKLOADS)] for name in RIVALS),
        ],
    )


def try_webhooks_and_batches() -> None:
    hooked, batched = trained(RENDER, seed=1), trained(RENDER, seed=2)
    batched.run_together(RENDER.sample(1000, seed=1))
    cases = {
        "every webhook arrives": hooked.run(RENDER.sample(300, seed=2), webhooks=1),
        "the first 10 jobs after they stop": hooked.run(RENDER.sample(10, seed=3), webhooks=0),
        "the next 300": hooked.run(RENDER.sample(300, seed=4), webhooks=0),
        "one webhook in ten is lost": hooked.run(RENDER.sample(300, seed=5), webhooks=0.9),
        "no webhooks; a second batch of 1,000 at once": batched.run_together(RENDER.sample(1000, seed=6)),
    }
    print_table(
        "Webhooks and batches, on the 90 s jobs",
        ("Case", "Reads", "Mean delay", "95th percentile"),
        ([name, *(f"{value:.1f}" for value in score(outcomes))] for name, outcomes in cases.items()),
    )


def milliseconds_a_job(workload: Workload) -> float:
    model, durations = trained(workload, seed=0), workload.sample(300, seed=0)
    start = time.process_time()
    model.run(durations)
    return 1000 * (time.process_time() - start) / len(durations)


def time_the_code() -> None:
    print_table(
        "Processor time to plan a job, time its waits and learn from it, on a full record",
        ("Durations", "Milliseconds"),
        (row(each.name, milliseconds_a_job(each)) for each in MAIN_WORKLOADS),
    )


def plot(path: Path) -> None:
    fixed_15_price = price_for(RENDER, rival_score("fixed 15 s", RENDER).reads)
    draw(
        path,
        best=frontier(RENDER),
        ours=[our_score(RENDER, price) for price in (0.1, fixed_15_price, DEFAULT_PRICE, 8)],
        default=our_score(RENDER),
        rivals={name: rival_score(name, RENDER) for name in RIVALS},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=PLOT, help="where to write the plot")
    arguments = parser.parse_args()
    compare_with_best()
    try_held_out_shapes()
    compare_with_rivals()
    try_webhooks_and_batches()
    time_the_code()
    plot(arguments.plot)


if __name__ == "__main__":
    main()
