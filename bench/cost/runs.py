"""Runs jobs through the in-memory deployment, and splits what they used into polls and the rest."""

from dataclasses import astuple
from functools import cache
from statistics import fmean
from typing import NamedTuple

from bench.cost.prices import AwsUsage
from tests.world import UsageMeter, World

_REQUEST = {"provider": "sume", "input": {"model": "m", "prompt": "a fox in the snow"}}
_SECONDS_BETWEEN_JOBS = 5


class Measurement(NamedTuple):
    reads: float
    delay: float
    total: AwsUsage
    per_poll: AwsUsage
    fixed: AwsUsage


def measure(draws: list[list[float]], *, webhooks: bool, settings: str = "") -> Measurement:
    """Averages a run for each draw of durations, since what payonce learns differs from one to the next."""
    runs = [_measure(f"webhooks = {str(webhooks).lower()}\n{settings}", it) for it in draws]
    reads, delays, *usages = zip(*runs, strict=True)
    means = (AwsUsage(*map(fmean, zip(*map(astuple, it), strict=True))) for it in usages)
    return Measurement(fmean(reads), fmean(delays), *means)


def _measure(settings: str, durations: list[float]) -> Measurement:
    world = _run(settings, durations)
    jobs, polls = len(durations), sum(job.attempt.polls for job in world.jobs())
    finished = {job.id: job.ends_at for job in world.provider.books.jobs.values()}
    delay = fmean(job.status_at - finished[str(job.provider_job_id)] for job in world.jobs())
    total, per_poll = _usage(world.meter, jobs), one_more_poll()
    fixed = total.combined(per_poll, lambda whole, poll: whole - poll * polls / jobs)
    return Measurement(len(world.provider.received("poll")) / jobs, delay, total, per_poll, fixed)


@cache
def one_more_poll(longer_by: int = 600) -> AwsUsage:
    """Returns what one poll uses: what a longer job adds, divided by the polls that it adds."""
    short, long = (
        _run("webhooks = false\nlearn = false", [seconds] * 20) for seconds in (20, 20 + longer_by)
    )
    added = sum(job.attempt.polls for job in long.jobs()) - sum(job.attempt.polls for job in short.jobs())
    return _usage(long.meter, 1).combined(_usage(short.meter, 1), lambda more, less: (more - less) / added)


def _run(settings: str, durations: list[float]) -> World:
    world = World(f"[providers.sume]\n{settings}")
    world.provider.hint = None
    for number, seconds in enumerate(durations):
        world.provider.duration_seconds = seconds
        world.post_job(f"job-{number}", _REQUEST)
        world.clock.run_for(_SECONDS_BETWEEN_JOBS)
    world.clock.run_for(900)
    assert all(job.status == "succeeded" for job in world.jobs())
    return world


def _usage(meter: UsageMeter, among: int) -> AwsUsage:
    dynamodb = sum(count for (service, _), count in meter.calls.items() if service == "dynamodb")
    # StartExecution is billed as transitions.
    free = meter.calls["stepfunctions", "start_execution"]
    counts = (
        meter.transitions,
        meter.invocations.total(),
        dynamodb,
        meter.write_units,
        meter.read_units,
        meter.aws_calls - dynamodb - free,
    )
    return AwsUsage(*(count / among for count in counts))
