"""Runs payonce through a storm or under Lambda's limit, with nobody stepping in, and tallies the ledger."""

from functools import partial

from payonce.jobs.view import saved_files
from payonce_tools.simulator.media import has_expired
from tests.faults.storm import job_request, run_to_rest, stormy_world
from tests.tally import Tally, tally
from tests.world import World
from tests.world.functions import Concurrency

NEW_ACCOUNT_CONCURRENCY = 10
# These are the seconds that a function is taken to run, where that is not 0.3. A chore may be a save.
_BUSY_SECONDS = {"submit": 2, "save": 5, "reconcile": 2}


def in_a_storm(provider: str, jobs: int, seed: int) -> Tally:
    return run(stormy_world(f"[providers.{provider}]", seed), jobs)


def in_a_new_account(provider: str, jobs: int, seed: int) -> tuple[Tally, int]:
    """Runs with no fault but Lambda's limit, and also returns the number of throttled invocations."""
    world = new_account(f"[providers.{provider}]", seed)
    return run(world, jobs), world.meter.throttles


def new_account(config: str, seed: int) -> World:
    world = World(config, seed=seed, index_lag=0.5)
    world.functions.is_throttled = Concurrency(
        world.clock, NEW_ACCOUNT_CONCURRENCY, lambda function: _BUSY_SECONDS.get(function, 0.3)
    )
    return world


def run(world: World, jobs: int) -> Tally:
    (provider,) = world.simulators
    description = world.config.provider(provider).description
    world.provider.result_lifetime_seconds = description.result_lifetime_seconds
    stored = run_to_rest(world, jobs, partial(job_request, provider), hours=2)
    files = (saved_files(world.services, job, with_links=False) for job in stored)
    counted = tally(
        world.provider.ledger,
        known_ids={job.attempt.handle.id for job in stored if job.attempt.handle},
        results=sum(bool(saved and world.s3.read(saved[0].bucket, saved[0].key).data) for saved in files),
        flagged={job.key for job in stored if job.needs_attention},
    )
    theirs = (
        world.provider.books.jobs[job.attempt.handle.id]
        for job in stored
        if job.attempt.handle and not job.terminal
    )
    return counted._replace(expired=sum(has_expired(world.provider, job) for job in theirs))
