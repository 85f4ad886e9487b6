"""The real pacing code on a simulated clock."""

import heapq
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from payonce.core.pacing.history import History, observe
from payonce.core.pacing.plan import PollPlan
from payonce.core.pacing.planner import make_poll_plan
from payonce.core.pacing.policy import Polling
from payonce.core.pacing.waits import next_wait
from tests.pacing.score import Outcome

# A Wait state ends a little late, and the poll takes a moment to reach the provider.
LATENESS_SECONDS = (0.05, 0.35)
WEBHOOK_SECONDS = (0.2, 0.8)


class Sighting(NamedTuple):
    """The ages between which a job was seen to end, and what seeing that cost."""

    after: float
    by: float
    by_webhook: bool
    outcome: Outcome


class PacedModel:
    """One provider's model, and what payonce has learned about it so far."""

    def __init__(self, polling: Polling, seed: int, history: History | None = None) -> None:
        self.polling = polling
        self.history = history or History()
        self.random = Random(seed)
        self.now = self.history.cohort_span[1] + 1

    def run(self, durations: Iterable[float], webhooks: float | None = None) -> list[Outcome]:
        """Runs jobs one after another. `webhooks` is the share that arrive, if we ask for them."""
        return [
            self._record(self.now, self._watch(self._plan(webhooks), duration, webhooks))
            for duration in durations
        ]

    def run_together(self, durations: Iterable[float]) -> list[Outcome]:
        """Runs jobs that all start at once, so that the record hears of the quickest first."""
        jobs = [(self._plan(None), duration) for duration in sorted(durations)]
        start = self.now
        return [self._record(start, self._watch(plan, duration, None)) for plan, duration in jobs]

    def run_in_slots(self, durations: Iterable[float], slots: int) -> list[Outcome]:
        """Runs a batch under a limit: each job starts when we learn that another has ended."""
        running: list[tuple[float, float, Sighting]] = []
        outcomes = []
        start = self.now
        for duration in durations:
            if len(running) == slots:
                start, began, watch = heapq.heappop(running)
                outcomes.append(self._record(began, watch))
            watch = self._watch(self._plan(None), duration, None)
            heapq.heappush(running, (start + watch.by, start, watch))
        return outcomes + [self._record(began, watch) for _, began, watch in sorted(running)]

    def _plan(self, webhooks: float | None) -> PollPlan | None:
        return make_poll_plan(
            self.history,
            self.polling,
            max_polls=self.polling.max_polls,
            deadline_seconds=self.polling.deadline_seconds,
            hint=None,
            lifetime=None,
            webhook=webhooks is not None,
            seed=self.random.getrandbits(64),
        )

    def _watch(self, plan: PollPlan | None, duration: float, webhooks: float | None) -> Sighting:
        arrives = webhooks is not None and self.random.random() < webhooks
        webhook_at = duration + self.random.uniform(*WEBHOOK_SECONDS) if arrives else float("inf")
        after = age = 0.0
        polls = 0
        while age < duration:
            if polls == self.polling.max_polls or age >= self.polling.deadline_seconds:
                raise RuntimeError(f"Gave up on a {duration:.0f} s job, which would flatter the delay")
            wait = next_wait(
                self.polling,
                age=age,
                polls=polls,
                max_polls=self.polling.max_polls,
                seconds_left=self.polling.deadline_seconds - age,
                hint=None,
                lifetime=None,
                plan=plan,
            )
            after, age = age, min(age + wait + self.random.uniform(*LATENESS_SECONDS), webhook_at)
            polls += 1
        return Sighting(after, age, age == webhook_at, Outcome(polls, age - duration))

    def _record(self, start: float, watch: Sighting) -> Outcome:
        self.history = observe(
            self.history, after=watch.after, by=watch.by, by_webhook=watch.by_webhook, accepted_at=start
        )
        self.now = max(self.now, start + watch.by + 1)
        return watch.outcome
