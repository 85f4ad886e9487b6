"""Tells the user what a data folder is about to pay for, cannot run, or leaves unfinished."""

import time
from collections import defaultdict
from collections.abc import Iterable

from payonce.core import job as stored
from payonce.core import takes
from payonce.jobs import previews
from payonce_tools.connection import unsent
from payonce_tools.host import savers
from payonce_tools.host.host import Host
from payonce_tools.host.runner import why_not_callable
from payonce_tools.terminal import cost, job_text, output

_JOBS_NAMED = 10


def say_what_it_buys(host: Host) -> None:
    """Prints the unsent jobs that starting the engine pays for, since their owner may have forgotten them."""
    plans, names = previews.of_unsent(host.services)
    if groups := unsent.grouped(plans, names):
        price = cost.sentence(cost.prices(plan.to_pay for group in groups for plan in group.plans))
        output.say(f"Unsent jobs are about to be sent and paid for. {price}", "yellow")
        for line in unsent.lines(groups):
            output.say(line, "yellow")


def say_what_cannot_run(host: Host) -> None:
    if keyless := sorted(set(host.config.providers) - host.home.secrets.callable()):
        output.say(
            f"There is no provider key for {', '.join(keyless)}. To add one: payonce secrets set NAME",
            "yellow",
        )
    for name in sorted(host.home.timers.providers() - set(host.config.providers)):
        advice = why_not_callable(host, name)
        output.say(f"Unfinished jobs at {name} are left alone. {advice}", "yellow")


def print_unfinished(
    host: Host, job_ids: Iterable[str], again: str | None = None, handover: savers.Handover | None = None
) -> None:
    """Says which of these jobs are still at a provider, which are unsent, and how to finish them."""
    by_provider: dict[str, list[stored.Job]] = defaultdict(list)
    jobs = [job for job in host.services.jobs.get_many(sorted(job_ids)) if job.active]
    chains = [job.chain for job in jobs if job.chain]
    steps = host.services.jobs.get_many([job_id for chain in chains for job_id in chain.job_ids])
    single_jobs = {job.id: job for job in (*jobs, *steps) if job.active and not job.chain}.values()
    steps_to_come = sum(
        takes.before_a_pick(chain.steps, chain.steps) - len(chain.job_ids) for chain in chains
    )
    server = host.home.server()
    for job in single_jobs:
        if job.status != "queued":
            by_provider[job.provider].append(job)
    for provider, sent in by_provider.items():
        output.note(f"Still at {provider}: {len(sent):,}. {_expiry(host, provider, sent)}", "yellow")
        for job in sent[:_JOBS_NAMED]:
            output.note(f"  {job.id}  {job.provider_job_id or 'sent, with no response yet'}")
        if len(sent) > _JOBS_NAMED:
            output.note(f"  And {len(sent) - _JOBS_NAMED:,} more: payonce list --status running")
    if handover:
        output.note(handover.message, "" if handover.is_saving else "red")
    if not_sent := steps_to_come + sum(job.status == "queued" for job in single_jobs):
        output.note(f"Jobs that are not sent, and not paid for: {not_sent:,}.")
    if jobs and server and server.process != host.home.folder.process:
        output.note("`payonce serve` is running, and goes on with those whose provider key it has.")
    elif jobs:
        ways = f"{again}, or `payonce serve`" if again else "`payonce serve`"
        output.note(f"To finish them without paying twice, run {ways}.")


def _expiry(host: Host, provider: str, jobs: list[stored.Job]) -> str:
    if (lifetime := host.config.policy(provider).result_lifetime) is None:
        return "It does not say when results expire."
    # A job may have ended just after we last saw it unfinished.
    soonest = (
        min((job.watch.next_step_at or job.status_at) - job.watch.wait_seconds for job in jobs) + lifetime
    )
    when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(soonest))
    return f"A result expires {job_text.duration(lifetime)} after its job ends, so from {when} on."
