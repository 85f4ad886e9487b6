"""Chains, fallback and on_unconfirmed under the same storm, with nobody stepping in."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from payonce.core.job import Job
from payonce.core.rules.ids import provider_job_ids
from payonce_tools.simulator import Canned
from tests.faults.storm import SECONDS_BETWEEN_JOBS, run_to_rest, stormy_world
from tests.tally import prompt, prompt_of
from tests.world import World

MAX_RESUBMITS = 2


class PolicyTally(NamedTuple):
    jobs: int
    charges: int
    # This counts charges beyond one for each job or step, and one for each resubmit that the config allowed.
    unasked: int
    forgotten: int  # This counts charges that no attempt holds, or says may have been made.
    extra: int  # This counts charges beyond one for each job or step.
    succeeded: int
    for_a_person: int
    fell_back: int


def _preset(name: str, provider: str, more: str = "", *, takes_file: bool = False) -> str:
    image = ', image_url = "{{file_url}}"' * takes_file
    return f"""
        [presets.{name}]
        provider = "{provider}"
        input = {{ model = "{name}", prompt = "{{{{prompt}}}}"{image} }}
        params.prompt = {{ type = "string" }}
        {more}
    """


def chains(provider: str, jobs: int, seed: int) -> PolicyTally:
    config = f"[providers.{provider}]" + _preset("still", provider)
    config += _preset("clip", provider, takes_file=True) + _preset("final", provider, takes_file=True)
    config += '[presets.job]\nparams.prompt = { type = "string" }\n'
    for name, source in (("still", None), ("clip", "still"), ("final", "clip")):
        file = f', file_url = "{{{{{source}.file}}}}"' if source else ""
        config += f'[[presets.job.steps]]\nname = "{name}"\npreset = "{name}"\n'
        config += f'params = {{ prompt = "{{{{prompt}}}}"{file} }}\n'
    return _run(stormy_world(config, seed), jobs, lambda model: model)


def fallback(jobs: int, seed: int) -> PolicyTally:
    """Runs jobs that have a fallback, in a storm.

    The first provider has no idempotency keys, and from a quarter of the way in it refuses every job for a
    while.
    """
    config = "[providers.luma]\n[providers.sume]" + _preset("other", "sume")
    world = stormy_world(config + _preset("job", "luma", 'fallback = "other"'), seed)
    first, arriving = world.simulators["luma"], jobs * SECONDS_BETWEEN_JOBS
    world.clock.after(arriving / 4, lambda: first.inject("submit", Canned(429), times=None))
    world.clock.after(arriving * 3 / 4 + 120, first.clear_faults)
    return _run(world, jobs)


def on_unconfirmed(jobs: int, seed: int) -> PolicyTally:
    policy = f"on_unconfirmed = {{ resubmit_after_seconds = 120, max_resubmits = {MAX_RESUBMITS} }}"
    world = stormy_world("[providers.luma]" + _preset("job", "luma", policy), seed)
    return _run(world, jobs, resubmits=MAX_RESUBMITS)


def _run(
    world: World, jobs: int, step_of: Callable[[Any], str] = lambda _: "", resubmits: int = 0
) -> PolicyTally:
    """Runs the jobs until nothing moves, and tallies their charges.

    `step_of` tells, from the model that a charge was for, which step of its chain that is.
    """

    def request(number: int) -> dict[str, Any]:
        return {"preset": "job", "params": {"prompt": prompt(number)}, "tags": {"mark": prompt(number)}}

    stored = run_to_rest(world, jobs, request, hours=3)
    asked = [job for job in stored if not job.made_for]
    by_work = {(job.tags["mark"], step_of(job.request.preset)): job for job in stored if not job.chain}
    charged: Counter[tuple[str, str]] = Counter()
    without_id: Counter[tuple[str, str]] = Counter()
    for charge in (it for simulator in world.simulators.values() for it in simulator.ledger):
        charged[work := (prompt_of(charge), step_of(charge.body["model"]))] += 1
        known = provider_job_ids(by_work[work]) if work in by_work else ()
        without_id[work] += charge.provider_job_id not in known
    return PolicyTally(
        jobs=jobs,
        charges=charged.total(),
        unasked=sum(max(0, count - 1 - resubmits) for count in charged.values()),
        forgotten=sum(max(0, count - _doubts(by_work.get(work))) for work, count in without_id.items()),
        extra=charged.total() - len(charged),
        succeeded=sum(job.status == "succeeded" for job in asked),
        for_a_person=sum(job.needs_attention for job in asked),
        fell_back=sum(job.attempt.fallback is not None for job in asked),
    )


def _doubts(job: Job | None) -> int:
    return [job.status, *(it.status for it in job.attempts)].count("unconfirmed") if job else 0
