"""How a batch scales: with its rows, and with the time that its jobs wait. Run: python -m bench.batch"""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable

from payonce.sheets.jobs import row_jobs
from payonce.sheets.reader import read_sheet
from payonce_tools.simulator import Canned
from tests.world import World
from tests.world.world import configure

CONFIG = configure("""
[providers.sume]
max_in_flight = 1

[presets.clip]
provider = "sume"
input = { model = "bench", prompt = "{{prompt}}", duration = "{{seconds}}" }
params.prompt = { type = "string" }
params.seconds = { type = "integer" }
estimate_usd = "0.001"
""")
KEY = "batches/clip/shots.csv"
SMALL, LARGE = 1_000, 10_000
# Linear work gives a ratio of 10, and quadratic work about 100. The margin allows for a busy machine.
MOST_RATIO = 15
WAITS = {"1 minute": 60, "1 hour": 3600, "1 day": 86_400}
# A paused provider reads at most 500 of its waiting jobs now and then, so both sheets have more rows than
# that.
FEW, MANY = 520, 620

Work = Callable[[], object]


def sheet(rows: int) -> bytes:
    lines = (
        f'shot-{n},"A harbour at dawn, wide shot, take {n}",{n % 10 + 1},approved\n' for n in range(rows)
    )
    return ("key,prompt,seconds,notes\n" + "".join(lines)).encode()


def reading(rows: int) -> Work:
    data, params = sheet(rows), CONFIG.presets["clip"].params
    return lambda: row_jobs("clip", read_sheet(KEY, data, params).rows, {})


def intake(rows: int) -> Work:
    world = World(CONFIG)
    world.put_file(KEY, sheet(rows))
    return lambda: take_in(world, rows)


def take_in(world: World, rows: int) -> None:
    world.clock.run_until(lambda: any(world.s3.keys("results", "reports/")), 3600)
    report = json.loads(world.s3.read("results", f"reports/{KEY}.json").data)
    assert report["counts"]["new"] == rows, report["counts"]


def seconds(work: Work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def megabytes(work: Work) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def aws_calls(rows: int) -> float:
    world = World(CONFIG)
    world.put_file(KEY, sheet(rows))
    take_in(world, rows)
    return world.meter.aws_calls


def scaling() -> bool:
    measures: dict[str, Callable[[int], float]] = {
        "Reading: processor seconds": lambda rows: min(seconds(reading(rows)) for _ in range(5)),
        "Reading: peak MB": lambda rows: megabytes(reading(rows)),
        "Whole intake: processor seconds": lambda rows: min(seconds(intake(rows)) for _ in range(3)),
        "Whole intake: peak MB": lambda rows: megabytes(intake(rows)),
        "Whole intake: AWS calls": aws_calls,
    }
    print(f"{'':32}{SMALL:>10,}{LARGE:>10,}     ratio")
    ratios = []
    for name, measure in measures.items():
        small, large = measure(SMALL), measure(LARGE)
        ratios.append(large / small)
        print(f"{name:32}{small:>10.5g}{large:>10.5g}{ratios[-1]:>10.1f}", flush=True)
    return max(ratios) <= MOST_RATIO


def calls_while_held(rows: int, wait: float) -> int:
    """Counts AWS calls from the upload until the wait is over, while a lack of funds holds up every row."""
    world = World(CONFIG)
    world.provider.inject("submit", Canned(402, {"error": {"code": "insufficient_credits"}}), times=None)
    world.put_file(KEY, sheet(rows))
    world.clock.run_for(wait)
    assert sum(job.attempt.waiting for job in world.jobs()) >= rows - 1
    return world.meter.aws_calls


def waiting() -> bool:
    print(f"\n{'AWS calls after':16}{f'{FEW} queued':>12}{f'{MANY} queued':>12}{'per added job':>16}")
    each = []
    for name, wait in WAITS.items():
        few, many = calls_while_held(FEW, wait), calls_while_held(MANY, wait)
        each.append((many - few) / (MANY - FEW))
        print(f"{name:16}{few:>12,}{many:>12,}{each[-1]:>16.2f}")
    return max(each) <= each[0] * 1.05


if __name__ == "__main__":
    is_linear, is_flat = scaling(), waiting()
    if not is_flat:
        sys.exit("A queued job costs more as it waits.")
    if not is_linear:
        sys.exit("The work grows faster than the rows.")
