"""Does on one machine what Step Functions, Lambda's event sources and the schedule do on AWS.

A waiting job is a row in `timers`, and has no thread. Any number of engines may share a folder.
"""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from payonce.core import limits
from payonce.core.errors import InternalError, Stalled, TransientError
from payonce.homes.embedded.home import EmbeddedHome
from payonce.homes.embedded.states import End
from payonce.homes.embedded.timers import Timer
from payonce.homes.embedded.width import Width
from payonce.homes.interfaces import ChoreMessage
from payonce.homes.telemetry import logger

Invoke = Callable[[str, Any], Any]

# Each kind of work has its own limit, so that long downloads or slow submits hold up no polls.
_AT_ONCE = {"Save": 8, "chores": 8, "callbacks": 4}
_OTHERS_AT_ONCE = 32
# Other processes' changes, and a jump of the clock after sleep, are noticed within this time.
_LONGEST_NAP_SECONDS = 0.25
# Every step that ends wakes the engine, so without a pause between rounds it would crowd out the steps.
_SHORTEST_NAP_SECONDS = 0.01
_UPKEEP_SECONDS = 1
_SWEEP_SECONDS = 10
# Work that has stalled rests for this many seconds, depending on the cause.
_REST_SECONDS = {"storage": 5, "network": 3, "another_process": 1}
# A result that did not fit is fetched again once this much has been freed. It is also tried after ever
# longer rests, since a quota does not show in the disk's free space.
_MORE_ROOM = 1.1, limits.MB  # The free space must have grown by this ratio and this many bytes.
_LONGEST_REST_FOR_ROOM_SECONDS = 900


class _Shortage(NamedTuple):
    free_bytes: int
    rest_seconds: float


class Engine:
    def __init__(self, home: EmbeddedHome, invoke: Invoke, on_stall: Callable[[Stalled], None]) -> None:
        self._home = home
        self._timers = home.timers
        self._invoke = invoke
        self._on_stall = on_stall
        self._running: dict[str, str] = {}  # This has the kind of each running piece of work, by its name.
        self._resting: dict[str, float] = {}  # This says until when each timer or provider is left alone.
        self._short_of_room: dict[str, _Shortage] = {}  # The keys are the names of Saves' timers.
        self._upkeep_at = self._sweep_at = 0.0
        self._last_round_at: float | None = None
        self._may_have_missed_a_start = True
        self._width = Width(lambda: home.clock.now() / home.clock.speed, home.timers.input_bytes)
        self._stopping = threading.Event()
        self._idle = threading.Event()
        self._scheduler = threading.Thread(target=self._schedule, name="payonce-engine", daemon=True)

    @property
    def submits_in_flight(self) -> int:
        return list(self._running.values()).count("Submit")

    def start(self) -> None:
        self._home.folder.become("engine")
        self._scheduler.start()

    def look_now(self) -> None:
        """Wakes the engine, since there may be a job that this process can now send or give a slot."""
        self._upkeep_at = 0
        self._timers.changed.set()

    def finish_chores(self, seconds: float) -> None:
        """Waits for the chores that follow a job's end, such as a callback, before the process exits."""
        until = time.monotonic() + seconds
        # This waits for two rounds of the engine, since the round under way may have looked before the job
        # ended.
        for _ in range(2):
            self._idle.clear()
            self._timers.changed.set()
            self._idle.wait(max(0, until - time.monotonic()))

    def stop(self) -> None:
        """Stops taking new work. What is running goes on, unless the process exits."""
        self._stopping.set()
        self._timers.changed.set()
        self._scheduler.join()

    def run_due(self, run: Callable[[Callable[[], None]], None]) -> None:
        """Runs one round, in which each piece of work that is due and has room is given to `run`."""
        self._check_clock()
        self._keep_up()
        self._timers.flush()
        home, now = self._home, self._home.clock.now()
        self._resting = {name: until for name, until in list(self._resting.items()) if now < until}
        busy, providers = Counter(list(self._running.values())), home.callable_providers()
        passed_over: set[str | None] = {*self._running, *self._resting}

        def wanted(timer: Timer) -> bool:
            if timer.name in passed_over or timer.provider in passed_over:
                return False
            if timer.provider and timer.provider not in providers:
                return False
            return timer.job_status != "queued" or home.may_send(str(timer.job_id))

        due: list[Timer] = []
        for kind in self._timers.kinds_due():
            if kind == "Submit":
                submits = self._timers.due(kind, wanted, max(0, self._width.room(busy[kind])))
                due += self._width.admit(submits, list(self._running))
            elif (room := _AT_ONCE.get(kind, _OTHERS_AT_ONCE) - busy[kind]) > 0:
                due += self._timers.due(kind, wanted, room)
        for timer in self._timers.take(due, self._timeout):
            self._running[timer.name] = timer.kind
            run(partial(self._perform, timer.name, partial(self._fire, timer)))
        chores = (it for it in list(self._timers.chores) if it not in passed_over)
        for body in islice(chores, max(0, _AT_ONCE["chores"] - busy["chores"])):
            self._running[body] = "chores"
            del self._timers.chores[body]
            run(partial(self._perform, body, partial(self._deliver, "chores", body, body, 1)))

    def _schedule(self) -> None:
        while not self._stopping.is_set():
            self._timers.changed.clear()
            nap = _LONGEST_NAP_SECONDS
            try:
                was_busy = self._has_chores()
                self.run_due(_in_a_thread)
                if not (was_busy or self._has_chores()):
                    self._idle.set()
                nap = min(nap, self._timers.seconds_to_next() / self._home.clock.speed)
            except Stalled as stalled:
                self._stalled(stalled)
                if not self._has_chores():  # No chore can start, so none is worth waiting for.
                    self._idle.set()
                self._stopping.wait(_LONGEST_NAP_SECONDS)
            except Exception:
                logger.exception("The engine met an error, and goes on")
                self._stopping.wait(_REST_SECONDS["storage"])
            self._timers.changed.wait(nap)
            time.sleep(_SHORTEST_NAP_SECONDS)

    def _has_chores(self) -> bool:
        return not {"chores", "callbacks"}.isdisjoint(list(self._running.values()))

    def _check_clock(self) -> None:
        """Brings timers forward if the clock was set back since the last round, or before the first."""
        now, last = self._home.clock.now(), self._last_round_at
        was_set_back = last is not None and now < last - limits.CLOCK_ERROR_SECONDS
        if last is None or was_set_back:
            self._timers.catch_up_with_clock(with_ended_jobs=was_set_back)
            self._resting.clear()
        self._last_round_at = now

    def _check_for_room(self) -> None:
        ratio, more = _MORE_ROOM
        for name, shortage in list(self._short_of_room.items()):
            if self._home.folder.free_bytes() > shortage.free_bytes * ratio + more:
                self._short_of_room.pop(name, None)
                self._resting.pop(name, None)
            elif name in self._resting:
                self._home.folder.note_no_room()

    def _wait_for_room(self, name: str, earlier: _Shortage | None) -> None:
        rest = 2 * (earlier.rest_seconds if earlier else _REST_SECONDS["storage"])
        rest = min(rest, _LONGEST_REST_FOR_ROOM_SECONDS)
        self._short_of_room[name] = _Shortage(self._home.folder.free_bytes(), rest)
        self._resting[name] = self._home.clock.now() + rest

    def _keep_up(self) -> None:
        home, now = self._home, self._home.clock.now()
        # However fast the clock runs, upkeep must leave the processor to the jobs.
        if abs(now - self._upkeep_at) < max(_UPKEEP_SECONDS, _LONGEST_NAP_SECONDS * home.clock.speed):
            return
        self._upkeep_at = now
        self._check_for_room()
        self._timers.count_executions()
        self._timers.release_the_dead()
        if home.folder.clear_leftovers() or self._may_have_missed_a_start:
            self._may_have_missed_a_start = False
            self._timers.start_the_unstarted()
        home.announce()
        # Another process may have freed a slot, and only this one may send its own waiting jobs.
        for provider in home.providers_with_slots:
            self._timers.send("chores", ChoreMessage("provider", provider).body)
        if abs(now - self._sweep_at) >= _SWEEP_SECONDS:
            self._sweep_at = now
            home.table.delete_expired(home.clock.date(home.settled_time(now)).timestamp())
            with suppress(TransientError, InternalError):  # The handler has already logged the error.
                self._invoke("sweep", {})

    def _perform(self, name: str, work: Callable[[], object]) -> None:
        try:
            work()
        except Stalled as stalled:
            self._stalled(stalled, name)
        except Exception:
            logger.exception("A step met an error outside its handler, and will be run again")
        finally:
            del self._running[name]
            self._timers.changed.set()

    def _fire(self, timer: Timer) -> None:
        shortage = self._short_of_room.pop(timer.name, None)
        try:
            (self._run_message if timer.kind in limits.QUEUES else self._run_task)(timer)
        except Stalled as stalled:
            self._stalled(stalled, timer.provider if stalled.cause == "network" else timer.name)
            if timer.kind == "Save" and stalled.cause == "storage" and self._home.folder.is_full:
                self._wait_for_room(timer.name, shortage)
            self._timers.put_back(timer, timer.kind, timer.body, 0)

    def _run_task(self, timer: Timer) -> None:
        machine, at = self._timers.machine, timer.position
        try:
            step = machine.succeeded(at, self._invoke(*machine.call(at, timer.name)))
        except (TransientError, InternalError) as error:
            step = machine.failed(at, type(error).__name__, str(error))
        step = machine.to_next_task(step)
        if timer.kind == "Submit" and (isinstance(step, End) or step.state not in ("Poll", "Save")):
            self._width.note_trouble()
        if isinstance(step, End):
            self._timers.remove(timer)
        else:
            self._timers.move(timer, step)

    def _run_message(self, timer: Timer) -> None:
        (body, receives), spec = json.loads(timer.body), limits.QUEUES[timer.kind]
        if (wait := self._deliver(timer.kind, timer.name, body, receives + 1)) is not None:
            if receives + 1 < spec.receives:
                return self._timers.put_back(timer, timer.kind, json.dumps([body, receives + 1]), wait)
            logger.error(f"A message in {timer.kind} failed {spec.receives} times, and is dropped", body=body)
        return self._timers.remove(timer)

    def _deliver(self, queue_name: str, name: str, body: str, receives: int) -> float | None:
        """Hands a message to its function. If that fails, returns the seconds until it should come back."""
        record = {
            "messageId": name,
            "receiptHandle": name,
            "body": body,
            "attributes": {"ApproximateReceiveCount": str(receives)},
        }
        spec = limits.QUEUES[queue_name]
        if not self._invoke(spec.function, {"Records": [record]})["batchItemFailures"]:
            return None
        return self._timers.take_postponement(name) or spec.retry_seconds

    def _timeout(self, timer: Timer) -> float:
        if timer.kind in limits.QUEUES:
            return limits.QUEUES[timer.kind].retry_seconds
        return float(self._timers.machine.definition["States"][timer.kind]["TimeoutSeconds"])

    def _stalled(self, stalled: Stalled, subject: str | None = None) -> None:
        if subject:
            self._resting[subject] = self._home.clock.now() + _REST_SECONDS[stalled.cause]
        self._may_have_missed_a_start |= stalled.cause == "storage"
        if stalled.cause != "another_process":
            self._on_stall(stalled)


def _in_a_thread(work: Callable[[], None]) -> None:
    # A pool's threads would keep the process from exiting until a long download or submit had ended.
    threading.Thread(target=work, name="payonce-worker", daemon=True).start()
