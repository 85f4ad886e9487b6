"""Taking back work that is recorded and surely not sent. It costs nothing, and frees its room under caps."""

from collections.abc import Collection

from payonce.core.job import Job
from payonce.core.rules import chains, versions
from payonce.homes.retries import patiently
from payonce.jobs.chain_steps import steps_of
from payonce.jobs.services import Services


def withdraw(svc: Services, job: Job, batches: Collection[str]) -> tuple[Job, bool]:
    """Takes the job out of these batches, and withdraws its unsent work if no other batch wants it.

    It gives the job as it then stands, and whether this call withdrew it. All of it is one conditional write,
    so a submit that claims the job first wins, and so does a batch or a chain that takes it first.
    """
    for _ in patiently():
        now, steps = svc.clock.now(), steps_of(svc, job)
        changed = versions.release(job, now, batches=batches)
        others: list[tuple[Job | None, Job]] = []
        if takes_back := not changed.batches and versions.has_unsent_work(job, steps):
            changed = versions.withdraw(changed, now)
            # A step that is not withdrawn is written too, or two chains could each leave it to the other.
            others = [
                (step, step if is_wanted(svc, step, [job.id]) else versions.withdraw(step, now))
                for step in chains.pending(job, steps)
                if step.unsent
            ]
        elif changed == job:
            return job, False
        if written := svc.jobs.write_together((job, changed), *others):
            return written[0], takes_back
        job = svc.jobs.require(job.id)
    raise AssertionError


def is_wanted(svc: Services, step: Job, leaving_chains: Collection[str]) -> bool:
    users = svc.jobs.get_many([it for it in step.step_of if it not in leaving_chains])
    return any(chains.waits_for(chain, step) for chain in users)
