"""What a job costs on AWS, counted from runs of the real handlers: python -m bench.cost [--plot FILE]."""

import argparse
import math
import random
from pathlib import Path
from statistics import fmean

from bench.cost.plot import Point, draw
from bench.cost.prices import DURABLE_OPERATION, TRANSITION, AwsUsage, invocation_usd
from bench.cost.runs import Measurement, measure
from bench.tables import print_table
from payonce.core.pacing.policy import Polling
from tests.programs import ROOT

JOBS = 1000
DRAWS = 5
SAMPLE_WAIT_SECONDS = 30
OTHER_SECONDS_PER_READ = (0.5, 1, 4, 8, 16, 32)
PLOT = ROOT / "docs" / "images" / "cost.png"


def durations(seed: int) -> list[float]:
    generator = random.Random(seed)
    return [generator.lognormvariate(math.log(90), 0.25) for _ in range(JOBS)]


def per_thousand(usd: float) -> str:
    return f"${1000 * usd:.3f}"


def usage_row(name: str, usage: AwsUsage) -> list[str]:
    counts = (usage.transitions, usage.invocations, usage.dynamodb_calls, usage.write_units, usage.read_units)
    return [name, *(f"{it:.1f}" for it in (*counts, usage.other_calls)), per_thousand(usage.usd)]


def point(run: Measurement) -> Point:
    return Point(run.reads, run.delay, run.total.usd)


def row(name: str, place: Point) -> list[str]:
    return [name, f"{place.reads:.2f}", f"{place.delay:.1f} s", per_thousand(place.usd)]


def alternatives(seconds: list[float]) -> tuple[Point, Point]:
    """Works out what AWS's sample and durable functions would use for the same durations.

    Neither of them keeps a record, saves a result or tells anyone.
    """
    polls = fmean(math.ceil(it / SAMPLE_WAIT_SECONDS) for it in seconds)
    delay = polls * SAMPLE_WAIT_SECONDS - fmean(seconds)
    functions = (polls + 1) * invocation_usd()
    sample = (2 + 3 * polls) * TRANSITION + functions
    durable = (2 + 2 * polls) * DURABLE_OPERATION + functions
    return Point(polls, delay, sample), Point(polls, delay, durable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=PLOT, help="where to write the plot")
    path, draws = parser.parse_args().plot, [durations(seed) for seed in range(1, DRAWS + 1)]
    sample, durable = alternatives([it for draw in draws for it in draw])
    polled, hooked = measure(draws, webhooks=False), measure(draws, webhooks=True)
    print_table(
        "What payonce uses",
        (
            "",
            "Transitions",
            "Invocations",
            "DynamoDB calls",
            "Write units",
            "Read units",
            "Other calls",
            "Per 1,000",
        ),
        [usage_row("Each poll", polled.per_poll), usage_row("Fixed, for each job", polled.fixed)],
    )
    print_table(
        "A job of about 90 s",
        ("", "Status reads", "Mean delay", "Per 1,000 jobs"),
        [
            row("payonce, polling", point(polled)),
            row("payonce, with webhooks", point(hooked)),
            row("AWS's job-poller sample, 30 s waits", sample),
            row("Durable functions, 30 s waits (an estimate)", durable),
        ],
    )
    default = Polling().seconds_per_read
    ours = {default: point(polled)} | {
        setting: point(measure(draws, webhooks=False, settings=f"seconds_per_read = {setting}"))
        for setting in OTHER_SECONDS_PER_READ
    }
    print_table(
        "Price against delay",
        ("`seconds_per_read`", "Status reads", "Mean delay", "Per 1,000 jobs", "Beats the sample on both"),
        [
            [
                *row(f"{setting:g}", place),
                "yes" if place.usd < sample.usd and place.delay < sample.delay else "no",
            ]
            for setting, place in sorted(ours.items())
        ],
    )
    draw(path, ours=ours, default=default, sample=sample)


if __name__ == "__main__":
    main()
