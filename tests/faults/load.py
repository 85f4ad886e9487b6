"""Load on the model, and what it must not break: caps, slots and the sums of usage."""

import random
import sys
from collections import Counter
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from payonce.core import owners
from payonce.jobs import inputs
from tests.world.crowd import Crowd, Place, crowd

ESTIMATE_USD = Decimal("0.25")
_BURST_SECONDS = 0.2
_DRAIN_SECONDS = 3600
_QUICK_JOBS = 10_000  # A run of more jobs than this prints its progress.
UPLOAD_ID = "upl_logo"
UPLOAD_KEY = inputs.upload_key(owners.ADMIN, UPLOAD_ID)


class Load(NamedTuple):
    jobs: int
    per_second: float | None = None  # With None, the jobs arrive in one burst.
    job_seconds: float = 10
    slots: int | None = None
    cap_jobs: int | None = None  # Both the day's dollars and the owner's month are capped at this many jobs.
    drain: bool = True
    one_upload: bool = False  # If this is true, all the jobs share one upload.


class LoadResult(NamedTuple):
    accepted: int
    capped: int
    errors: int  # This counts the 5xx responses.
    slowest_seconds: float  # This is the time that the slowest create took.
    charges: int
    succeeded: int
    last_sent_seconds: float  # This is how long after the last arrival the last job was sent.
    peak_in_flight: int
    counted_jobs: int  # This is what GET /v1/usage reports.
    counted_usd: Decimal
    billed_usd: Decimal
    throttles: int
    busiest: tuple[str, int]  # This is the item or index key with the most write units in a second.
    most_read: tuple[str, int]


def config(load: Load) -> str:
    text = f'[providers.sume]\nwebhooks = false\nestimate_usd = "{ESTIMATE_USD}"\n'
    half = int(load.job_seconds / 2) + 1
    text += f"first_wait_seconds = {half}\nmin_interval_seconds = {half}\n"
    text += f"interval_seconds = {half}\n"
    if load.slots:
        text += f"max_in_flight = {load.slots}\n"
    if load.cap_jobs:
        text += f'[caps.deployment]\nusd_per_day = "{load.cap_jobs * ESTIMATE_USD}"\n'
        text += f"[caps.owner]\njobs_per_month = {load.cap_jobs}\n"
    return text


def run(load: Load, seed: int = 1) -> LoadResult:
    with crowd(config(load), seed) as world:
        if load.jobs > _QUICK_JOBS:
            world.clock.every(
                10,
                lambda: print(
                    f"{len(world.provider.ledger):,} sent, {len(world.states.running):,} under way",
                    file=sys.stderr,
                ),
            )
        return run_in(world, load, seed)


def run_in(world: Crowd, load: Load, seed: int = 1, prefix: str = "") -> LoadResult:
    provider, clock, dice = world.provider, world.clock, random.Random(seed)
    provider.duration_seconds, provider.hint, provider.price_usd = load.job_seconds, None, "0.20"
    answers: Counter[int] = Counter()
    took = [0.0]

    if load.one_upload:
        world.put_file(UPLOAD_KEY, b"a logo", "image/png")

    def post(number: int) -> None:
        began = clock.now()
        body: dict[str, Any] = {
            "provider": "sume",
            "input": {"model": "m", "prompt": str(number)},
            "tags": {"n": str(number % 7)},
        }
        if load.one_upload:
            body["input"]["image_url"], body["files"] = "{{logo}}", {"logo": UPLOAD_ID}
        answers[world.post_job(f"{prefix}{number}", body).status] += 1
        took.append(clock.now() - began)

    began, at = clock.now(), 0.0
    for number in range(load.jobs):
        at += dice.expovariate(load.per_second or load.jobs / _BURST_SECONDS)
        clock.after(at, partial(post, number))
    clock.run_until(lambda: answers.total() == load.jobs, at + _DRAIN_SECONDS)
    for _ in range(_DRAIN_SECONDS // 5 if load.drain else 0):
        clock.run_for(5)
        if not (world.states.running or world.sqs.pending or _count(world, "queued")):
            break
    if world.functions.bugs:
        raise world.functions.bugs[0]

    table, usage = world.dynamodb, world.request("GET", "/v1/usage").json["usage"]
    return LoadResult(
        accepted=answers[202],
        capped=answers[429],
        errors=sum(count for status, count in answers.items() if status >= 500),
        slowest_seconds=max(took),
        charges=len(provider.ledger),
        succeeded=_count(world, "succeeded"),
        last_sent_seconds=max([0, *(it.time - began - at for it in provider.ledger[-1:])]),
        peak_in_flight=provider.peak_unfinished,
        counted_jobs=sum(it["jobs"] for it in usage),
        counted_usd=sum((Decimal(it["usd"]) for it in usage), Decimal()),
        billed_usd=sum((Decimal(it.usd) for it in provider.ledger), Decimal()),
        throttles=table.throttles.total(),
        busiest=_busiest(table.peak_units),
        most_read=_busiest(table.peak_read_units),
    )


def broken(load: Load, result: LoadResult) -> list[str]:
    """Returns the promises that the run did not keep."""
    promises = {
        "a create got a 5xx": not result.errors,
        "a cap was passed": result.accepted <= (load.cap_jobs or load.jobs),
        "the slots were exceeded": result.peak_in_flight <= (load.slots or load.jobs),
        "usage does not count every job": result.counted_jobs == result.accepted,
        "jobs were left unfinished": result.succeeded == result.charges == result.accepted,
        "usage is not what was billed": result.counted_usd == result.billed_usd,
    }
    return [what for what, kept in promises.items() if not kept]


def _busiest(units: Counter[Place]) -> tuple[str, int]:
    ((place, most),) = units.most_common(1)
    return " ".join(place).strip(), most


def _count(world: Crowd, status: str) -> int:
    return sum(it.get("status", {}).get("S", "").startswith(status) for it in world.dynamodb.items.values())
