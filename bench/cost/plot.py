"""Price against delay, as the pacing setting moves."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from bench.pacing.plot import BLUE, ORANGE


class Point(NamedTuple):
    reads: float
    delay: float
    usd: float  # This is the price of one job.


def draw(path: Path, *, ours: Mapping[float, Point], default: float, sample: Point) -> None:
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    corner = sample.delay, 1000 * sample.usd
    axes.fill_between((0, corner[0]), corner[1], color=ORANGE, alpha=0.08, linewidth=0)
    axes.text(0.3, 0.02, "cheaper and sooner than the sample", color=ORANGE)
    axes.plot(*corner, "o", color=ORANGE, markersize=8)
    axes.annotate("AWS's sample,\n30 s waits", corner, (8, 3), textcoords="offset points", color=ORANGE)
    places = {setting: (it.delay, 1000 * it.usd) for setting, it in sorted(ours.items())}
    delays, prices = zip(*places.values(), strict=True)
    axes.plot(delays, prices, "o-", color=BLUE, markersize=4, label="payonce, by seconds_per_read")
    axes.plot(*places[default], "o", color=BLUE, markersize=8)
    for setting, place in places.items():
        name = f"{setting:g}, the default" if setting == default else f"{setting:g}"
        axes.annotate(name, place, (5, 5), textcoords="offset points", color=BLUE)
    axes.set(xlim=(0, 1.2 * max(sample.delay, *delays)), ylim=(0, 1.1 * max(prices)))
    axes.set(xlabel="Mean delay after the finish (s)", ylabel="Dollars for 1,000 jobs")
    axes.set_title("Jobs of about 90 s: lower and further left is better", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=120, metadata={"Software": None})
