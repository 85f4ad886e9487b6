"""Bursts and steady load on a model of DynamoDB's limits. Nothing here ran on AWS.

python -m bench.scale [bursts] [steady] [full]

`full` holds 100,000 jobs in flight, and takes about half an hour and several GB.
"""

import gc
import sys
from concurrent.futures import ProcessPoolExecutor

from bench.tables import print_table
from tests.faults.load import Load, LoadResult, broken, run

PARTS = {
    "bursts": {
        "100 at once": Load(100),
        "200 at once": Load(200),
        "1,000 at once": Load(1000),
        "1,000 at once; one upload": Load(1000, one_upload=True),
        "1,000 at once; caps of 600, 300 slots": Load(1000, slots=300, cap_jobs=600),
    },
    "steady": {
        "30 a second": Load(600, 30),
        "60 a second": Load(1200, 60),
        "500 a second; caps, 100,000 slots": Load(8000, 500, slots=100_000, cap_jobs=10**6),
        "500 a second; caps, 2,000 slots, jobs of 4 s": Load(4000, 500, 4, slots=2000, cap_jobs=10**6),
    },
    "full": {
        # The slots fill after 200 s, and a line forms. Then jobs arrive, start and end at 500 a second each.
        "500 a second; caps, 100,000 slots, jobs of 210 s": Load(
            112_000, 500, 210, slots=100_000, cap_jobs=10**6
        ),
    },
}


def cells(result: LoadResult) -> list[str]:
    return [
        *(f"{count:,}" for count in (result.accepted, result.capped, result.errors)),
        f"{result.slowest_seconds:.1f}",
        f"{result.peak_in_flight:,}",
        f"{result.last_sent_seconds:.1f}",
        *(f"`{key}`, {units:,}" for key, units in (result.busiest, result.most_read)),
        f"{result.throttles:,}",
    ]


def main(parts: list[str]) -> None:
    loads = {title: load for part in parts for title, load in PARTS[part].items()}
    # Millions of objects live to the end of a run, and searching them for garbage would be most of its time.
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(200_000, 50, 1000)) as pool:
        results = dict(zip(loads, pool.map(run, loads.values()), strict=True))
    print_table(
        "Creates through the API, on the model",
        [
            "",
            "202",
            "429",
            "5xx",
            "Slowest, s",
            "Peak in flight",
            "Last sent, s later",
            "Most write units a second",
            "Most read units",
            "Throttled",
        ],
        ([title, *cells(result)] for title, result in results.items()),
    )
    if faults := [f"{title}: {what}" for title, it in results.items() for what in broken(loads[title], it)]:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main(sys.argv[1:] or ["bursts", "steady"])
