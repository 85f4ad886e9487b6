"""The workflow's executions and the queues' messages, as rows with a time, which any process may take.

A row is only a reminder. Each step is safe to run twice and the job's item says what it is owed, so these
writes are gathered into few transactions, and not forced to the disk.
"""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import msgspec

from payonce.core import limits
from payonce.core.clock import Clock
from payonce.homes.embedded.database import Database
from payonce.homes.embedded.folder import Folder
from payonce.homes.embedded.states import Position, StateMachine
from payonce.homes.interfaces import ChoreMessage
from payonce.homes.schema import HOUSEKEEPING_LANE, UNFINISHED_LANE

_JOB_FIELD = "json_extract(json_extract(item, '$.job'), '$.{}')"


class Timer(NamedTuple):
    name: str
    kind: str  # This is the Task that an execution is at, or a message's queue.
    job_id: str | None
    provider: str | None
    body: str
    takes: int
    job_status: str | None

    @property
    def position(self) -> Position:
        return msgspec.json.decode(self.body, type=Position)


class Timers:
    """Both the Workflow and the Queues of the embedded home."""

    def __init__(self, folder: Folder, database: Database, machine: StateMachine, clock: Clock) -> None:
        self._folder = folder
        self._database = database
        self._clock = clock
        self.machine = machine
        tasks = (name for name, state in machine.definition["States"].items() if state["Type"] == "Task")
        self._kinds = json.dumps([*tasks, *limits.QUEUES])
        self.changed = threading.Event()
        # Chores are kept only in memory, since the sweeper would find a lost one again, and each process may
        # do different ones.
        self.chores: dict[str, None] = {}
        self.executions = 0  # This is the number of executions at the last count.
        self._postponed: dict[str, int] = {}
        self._unwritten: list[tuple[str, tuple[object, ...]]] = []

    def start(self, name: str, job_id: str) -> None:
        at = self.machine.start({"job_id": job_id})
        self._change(
            "INSERT OR IGNORE INTO timers (name, kind, job_id, provider, body, due_at) VALUES "
            f"(?, ?, ?, (SELECT {_JOB_FIELD.format('provider')} FROM items "
            "WHERE pk = ? AND sk = 'job'), ?, ?)",
            *(name, at.state, job_id, f"job#{job_id}", _encoded(at), self._clock.now()),
        )

    def status(self, name: str) -> str | None:
        """Gives "RUNNING" for an execution that has a timer, and None for any other.

        An ended execution leaves no trace, so a job that still needs one gets it started again.
        """
        return "RUNNING" if self._database.read("SELECT 1 FROM timers WHERE name = ?", name) else None

    def wake(self, task_token: str, job_id: str) -> None:
        """Does nothing, since only a caller's own execution on AWS sleeps on a token."""

    def send(self, queue: str, body: str, *, delay_seconds: int = 0) -> None:
        if queue == "chores":
            self.chores[body] = None
            self.changed.set()
            return
        # The write is durable, since the job forgets a notice once its callback is queued.
        name = f"{queue}-{hashlib.sha256(body.encode()).hexdigest()[:32]}"
        sql = "INSERT OR IGNORE INTO timers (name, kind, body, due_at) VALUES (?, ?, ?, ?)"
        self._database.execute(sql, name, queue, json.dumps([body, 0]), self._clock.now() + delay_seconds)
        self.changed.set()

    def send_all(self, queue: str, bodies: Iterable[str]) -> None:
        for body in bodies:
            self.send(queue, body)

    def postpone(self, queue: str, receipt: str, seconds: int) -> None:
        self._postponed[receipt] = seconds

    def take_postponement(self, receipt: str) -> int | None:
        return self._postponed.pop(receipt, None)

    def kinds_due(self) -> list[str]:
        sql = (
            "SELECT value FROM json_each(?) "
            "WHERE EXISTS (SELECT 1 FROM timers WHERE kind = value AND due_at <= ?)"
        )
        return [kind for (kind,) in self._database.read(sql, self._kinds, self._clock.now())]

    def due(self, kind: str, wanted: Callable[[Timer], bool], most: int) -> list[Timer]:
        """Lists the due timers, longest overdue first. `wanted` must not use the database."""
        sql = (
            "SELECT name, timers.kind, job_id, provider, body, takes, status FROM timers INDEXED BY due "
            "LEFT JOIN items ON pk = 'job#' || job_id AND sk = 'job' "
            "WHERE timers.kind = ? AND due_at <= ? ORDER BY due_at"
        )

        def first(connection: sqlite3.Connection) -> list[Timer]:
            with closing(connection.execute(sql, (kind, self._clock.now()))) as rows:
                return list(islice(filter(wanted, map(Timer._make, rows)), most))

        return self._database.query(first)

    def count_executions(self) -> None:
        ((self.executions,),) = self._database.read("SELECT count(*) FROM timers WHERE job_id IS NOT NULL")

    def input_bytes(self, timer: Timer) -> int:
        """Gives the size of the files that the timer's job is sent with."""
        files = f"json_each({_JOB_FIELD.format('inputs')})"
        sql = f"SELECT total(json_extract(value, '$.bytes')) FROM items, {files} WHERE pk = ? AND sk = 'job'"
        return int(self._database.read(sql, f"job#{timer.job_id}")[0][0])

    def providers(self) -> set[str]:
        """Lists the providers that have a job under way."""
        sql = "SELECT DISTINCT provider FROM timers WHERE provider IS NOT NULL"
        return {provider for (provider,) in self._database.read(sql)}

    def seconds_to_next(self) -> float:
        now = self._clock.now()
        sql = (
            "SELECT min((SELECT min(due_at) FROM timers WHERE kind = value AND due_at > ?)) FROM json_each(?)"
        )
        ((due_at,),) = self._database.read(sql, now, self._kinds)
        return float("inf") if due_at is None else due_at - now

    def take(self, timers: list[Timer], seconds: Callable[[Timer], float]) -> list[Timer]:
        """Returns the timers that this process won.

        Each is due again after its `seconds`, or if the process dies.
        """
        sql = (
            "UPDATE timers SET holder = ?, due_at = ?, takes = takes + 1 "
            "WHERE name = ? AND takes = ? AND due_at <= ?"
        )
        process, now = self._folder.process, self._clock.now()

        def change(connection: sqlite3.Connection) -> list[Timer]:
            return [
                timer._replace(takes=timer.takes + 1)
                for timer in timers
                if connection.execute(
                    sql, (process, now + seconds(timer), timer.name, timer.takes, now)
                ).rowcount
            ]

        return self._database.write(change, durable=False) if timers else []

    def put_back(self, timer: Timer, kind: str, body: str, wait: float) -> None:
        """Reschedules a timer.

        Like `remove`, it does nothing if another process has taken the timer since.
        """
        sql = "UPDATE timers SET holder = NULL, kind = ?, body = ?, due_at = ? WHERE name = ? AND takes = ?"
        self._change(sql, kind, body, self._clock.now() + wait, timer.name, timer.takes)

    def move(self, timer: Timer, to: Position) -> None:
        self.put_back(timer, to.state, _encoded(to), to.wait)

    def remove(self, timer: Timer) -> None:
        self._change("DELETE FROM timers WHERE name = ? AND takes = ?", timer.name, timer.takes)

    def release_the_dead(self) -> None:
        sql = "SELECT DISTINCT holder FROM timers INDEXED BY held WHERE holder IS NOT NULL"
        for (holder,) in self._database.read(sql):
            if not self._folder.is_held(holder):
                self._change("UPDATE timers SET holder = NULL, due_at = 0 WHERE holder = ?", holder)

    def catch_up_with_clock(self, *, with_ended_jobs: bool) -> None:
        """Brings forward whatever was scheduled while the clock showed a later time than it does now."""
        now = self._clock.now()
        later = now + limits.CLOCK_ERROR_SECONDS
        # An execution's body is a Position, whose last field is its wait. A message is simply sent again.
        wait = "coalesce(json_extract(body, '$[3]'), 0)"
        # The wait is not begun again, since it may have been chosen for an age that the job never had.
        sql = f"UPDATE timers SET due_at = ? WHERE holder IS NULL AND due_at > ? + {wait} AND "
        self._change(f"{sql} job_id IS NOT NULL", now, later)
        if with_ended_jobs:
            self._change(f"{sql} job_id IS NULL", now, later)
        sql = (
            "SELECT substr(pk, 5) FROM items WHERE lane = ? AND lane_at > ? AND sk = 'job' "
            f"AND {_JOB_FIELD.format('updated_at')} > ?"
        )
        for lane in (UNFINISHED_LANE, HOUSEKEEPING_LANE) if with_ended_jobs else (UNFINISHED_LANE,):
            for (job_id,) in self._database.read(sql, lane, now, later):
                self.send("chores", ChoreMessage("job", job_id).body)

    def start_the_unstarted(self) -> None:
        """Starts any missing executions, since a process may have died just after storing a job."""
        execution = _JOB_FIELD.format("execution")
        sql = (
            f"SELECT {execution}, substr(pk, 5) FROM items WHERE lane = ? "
            f"AND status IN ('queued', 'submitting', 'running') "
            f"AND {execution} NOT IN (SELECT name FROM timers)"
        )
        for name, job_id in self._database.read(sql, UNFINISHED_LANE):
            if name:
                self.start(name, job_id)

    def flush(self) -> None:
        """Writes the changes made so far. If it cannot, they wait for the next call."""
        changes = self._unwritten[:]

        def change(connection: sqlite3.Connection) -> None:
            for sql, arguments in changes:
                connection.execute(sql, arguments)

        if changes:
            self._database.write(change, durable=False)
            del self._unwritten[: len(changes)]

    def _change(self, sql: str, *arguments: object) -> None:
        self._unwritten.append((sql, arguments))
        self.changed.set()


def _encoded(position: Position) -> str:
    return msgspec.json.encode(position).decode()
