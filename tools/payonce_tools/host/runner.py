"""Runs a data folder's jobs for one command or program, while other processes may share the folder."""

from collections.abc import Iterable, Iterator

from payonce.core.job import ACTIVE
from payonce.homes.interfaces import ChoreMessage
from payonce.homes.schema import BY_STATUS
from payonce.jobs import pausing
from payonce.providers.description import builtin_names
from payonce.store.jobs import job_id_of
from payonce_client import Job, PayonceError
from payonce_tools.host.host import Host


class WouldNeverEnd(PayonceError):
    """Nothing that is running would move the job on."""


def why_not_callable(host: Host, provider: str) -> str:
    if provider in host.config.providers or provider in builtin_names():
        return f"Set {host.home.secrets.variables(provider)}."
    return f"Put [providers.{provider}] back in payonce.toml."


def active_job_ids(host: Host) -> Iterator[str]:
    for status in ACTIVE:
        yield from map(job_id_of, host.home.table.query_index(BY_STATUS, status, page_size=100))


class Runner:
    """Serves the API to its own process at `url`, and sends only the jobs that it is told to take on.

    `noun` is what messages call the process. Without `engine`, it answers requests and moves no job.
    """

    def __init__(self, host: Host, noun: str, *, engine: bool = True) -> None:
        self.host, self._home, self._noun = host, host.home, noun
        self.api_key = host.admin_key()
        self.url = host.serve_own_process(with_engine=engine)
        self.listening = host.home.table.listening
        self._waited_for: set[str] = set()
        self._tried_again: set[str] = set()

    def take_on(self, jobs: Iterable[Job]) -> bool:
        """Makes this process responsible for sending these jobs.

        Returns True if they cannot finish without it.
        """
        active = [job for job in jobs if job.active]
        if active:
            self._home.folder.become("sender")
        chains = {it for job in active for it in job.step_of} | {job.id for job in active if job.steps}
        newly_ours = chains - self._home.own_jobs
        self._home.own_jobs.update(chains, (job.id for job in active))
        # Each newly taken chain gets a chore, since one of its steps may be waiting to start.
        self.host.services.queue_chores(ChoreMessage("job", it) for it in newly_ours)
        self._take_on_steps(active)
        # A person who runs a command again may just have added funds, or changed the key.
        for provider in {name for job in active for name in job.providers} - self._tried_again:
            self._tried_again.add(provider)
            pausing.try_again_now(self.host.services, provider)
        self.host.engine.look_now()
        left_to_us = self._not_served(active)
        self._waited_for.update(job.id for job in left_to_us)
        return bool(left_to_us)

    def check_can_wait(self, *jobs: Job) -> None:
        """Raises WouldNeverEnd if no running process can call a job's provider, or would send it."""
        self._waited_for.update(job.id for job in jobs if job.active)
        self._take_on_steps(jobs)
        for job in self._not_served(jobs):
            for provider in (it for it in job.providers if not self._home.may_call(it)):
                advice = why_not_callable(self.host, provider)
                message = f"This {self._noun} cannot call {provider}, so it cannot finish {job.id}. {advice}"
                raise WouldNeverEnd("no_provider_key", message)
            unsent = [it for it in job.steps or [job] if it.status in (None, "queued", "submitting")]
            if unsent and not (self._home.may_send(job.id) or self._home.folder.has_another("sender")):
                state = "has a step to send" if job.steps else f"is {job.status}"
                advice = (
                    f"Run `payonce serve`, or the {self._noun} that started it, with the same idempotency "
                    "key."
                )
                message = f"{job.id} {state}, and this {self._noun} sends nothing paid. {advice}"
                raise WouldNeverEnd("wait_stopped", message)

    def _not_served(self, jobs: Iterable[Job]) -> list[Job]:
        """Returns the active jobs that no running `payonce serve` has the provider keys for."""
        served = server.providers if (server := self._home.server()) else ()
        return [job for job in jobs if job.active and not set(job.providers) <= set(served)]

    def unfinished(self) -> list[str]:
        """Returns the ids of the active jobs that this process took on or waited for."""
        return [job.id for job in self.host.services.jobs.get_many(list(self._waited_for)) if job.active]

    def _take_on_steps(self, jobs: Iterable[Job]) -> None:
        """Takes on our chains' steps, since another command may have made one and ended before sending it."""
        for job in (it for it in jobs if it.id in self._home.own_jobs):
            self._home.own_jobs.update(it.job_id for it in job.steps or () if it.job_id)
            # A saver or another command may have saved a step, and only this process may start the next.
            if job.active and job.steps and not any(step.status in ACTIVE for step in job.steps):
                self.host.services.queue_chores([ChoreMessage("job", job.id)])
