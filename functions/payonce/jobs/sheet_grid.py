"""A sheet's jobs as a grid of its rows against presets and takes, and how far they have come."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

import payonce_wire as wire
from payonce.core import spend
from payonce.core.batches import Cell, arrange
from payonce.core.errors import Rejected
from payonce.core.job import ABANDONED, Job, job_id
from payonce.core.rules import chains, versions
from payonce.core.wording import shortened
from payonce.jobs import blockers, caps
from payonce.jobs.request_view import row_views
from payonce.jobs.services import Services
from payonce.jobs.view import spend_view
from payonce.store import batches

# One request for progress stops at the row in which it has read this many jobs and steps.
JOBS_PER_REQUEST = 2000
_CELLS_PER_REQUEST = 100
_ROWS_AT_ONCE = 25
_TEXT_CHARACTERS = 2000


class Grid:
    """A sheet's grid. Making one reads the sheet's records, and a row's jobs are read only on request."""

    def __init__(self, svc: Services, owner: str, sheet_id: str) -> None:
        self._svc, self._owner = svc, owner
        own = (it for it in batches.summaries(svc.table, owner) if it.sheet == sheet_id)
        self.batches = tuple(sorted(own, key=lambda it: it.preset))
        if not self.batches:
            raise Rejected("sheet_not_found", "You have no batch of such a sheet.", status=404)
        self.rows = arrange(filter(None, (batches.read(svc.home, owner, it.id) for it in self.batches)))

    def shown_rows(self, places: Iterable[int]) -> Iterator[wire.SheetRow]:
        rows: dict[int, list[Cell]] = {}
        for place in places:
            if place < len(self.rows) and sum(map(len, rows.values())) < _CELLS_PER_REQUEST:
                rows[place] = self.rows[place]
        jobs = self._current_jobs(cell for row in rows.values() for cell in row)
        views = row_views(self._svc, list(jobs.values()), for_api_key=True, with_output=True)
        shown = {key: _with_short_output(view) for key, view in zip(jobs, views, strict=True)}
        for place, row in rows.items():
            cells = (wire.SheetCell(it.preset, it.row.take, shown.get(it.row.key)) for it in row)
            yield wire.SheetRow(place, row[0].row.number, tuple(cells))

    def progress(self, start: int, *, with_jobs: bool) -> wire.SheetProgress:
        tallies = {it.preset: _Tally() for it in self.batches}
        read_troubles, messages, unfinished = blockers.reader(self._svc), set(), []
        end, jobs_read = start, 0
        while end < len(self.rows) and jobs_read < JOBS_PER_REQUEST:
            rows = self.rows[end : end + _ROWS_AT_ONCE]
            jobs = self._current_jobs(cell for row in rows for cell in row)
            parts = {it.id: it for it in self._svc.jobs.get_many(_step_ids(jobs.values()))}
            for place, cell in ((end + at, cell) for at, row in enumerate(rows) for cell in row):
                tally = tallies[cell.preset]
                if (job := jobs.get(cell.row.key)) is None:
                    tally.places["not_started"].append(place)
                    continue
                steps = [parts.get(it) for it in job.chain.job_ids] if job.chain else []
                current = (chains.current(job, steps) if job.chain else None) or job
                blocker = blockers.blocker(self._svc, current, read_troubles) if job.active else None
                messages |= {blocker.message} if blocker else set()
                tally.places[state := _state(job, current, blocker)].append(place)
                tally.count([job, *filter(None, map(parts.get, _step_ids([job])))])
                if with_jobs and (state == "failed" or not job.terminal):
                    is_abandoned = current.error is not None and current.error.code == ABANDONED
                    attempt = chains.attempt_number(job, steps) if job.chain else job.attempt.number
                    has_unsent = versions.has_unsent_work(job, steps)
                    unfinished.append(wire.SheetJob(job.id, state, attempt, has_unsent, is_abandoned))
            end, jobs_read = end + len(rows), jobs_read + sum(map(len, rows)) + len(parts)
        return wire.SheetProgress(
            presets=tuple(tally.view(preset) for preset, tally in tallies.items()),
            blockers=tuple(sorted(messages)),
            jobs=tuple(unfinished),
            room=caps.room(self._svc, self._owner),
            next_start=end if end < len(self.rows) else None,
        )

    def _current_jobs(self, cells: Iterable[Cell]) -> dict[str, Job]:
        """Gives each row key's job. The key's first job names any redo that has taken its place."""
        keys = {job_id(self._owner, cell.row.key): cell.row.key for cell in cells}
        firsts = self._svc.jobs.get_many(list(keys))
        redo_ids = [it.versions.chosen for it in firsts if it.versions.chosen]
        redos = {it.id: it for it in self._svc.jobs.get_many(redo_ids)}
        return {keys[it.id]: redos.get(it.chosen_id, it) for it in firsts}


class _Tally:
    def __init__(self) -> None:
        self.places: defaultdict[str, list[int]] = defaultdict(list)
        self._own: dict[str, spend.Amounts] = {}
        self._shared: dict[str, spend.Amounts] = {}

    def count(self, jobs: Sequence[Job]) -> None:
        """Notes what each of these jobs has cost.

        A chain has no charges of its own, and an attempt that is still queued has cost nothing yet.
        """
        for job in jobs:
            charges = spend.charges(job)
            sent = (it for number, it in charges.items() if not (job.unsent and number == job.attempt.number))
            amounts = spend.total(it.amounts for it in sent)
            (self._shared if len(job.step_of) > 1 else self._own)[job.id] = amounts

    def view(self, preset: str) -> wire.PresetProgress:
        shared = {step_id: spend_view(amounts) for step_id, amounts in self._shared.items()}
        places = {state: tuple(found) for state, found in self.places.items()}
        return wire.PresetProgress(preset, places, spend_view(spend.total(self._own.values())), shared)


def _with_short_output(shown: wire.Job) -> wire.Job:
    """Cuts a job's output down for a cell of the grid, since an output can be large.

    The cell has only the start of the output's text, or of its JSON if the job has no files.
    """
    output = msgspec.json.decode(shown.output) if isinstance(shown.output, msgspec.Raw) else None
    text = output.get("text") if isinstance(output, dict) else output
    if not isinstance(text, str):
        text = None if output is None or shown.files else msgspec.json.format(shown.output).decode()
    return replace(shown, output={"text": shortened(text, _TEXT_CHARACTERS)} if text else None)


def _step_ids(jobs: Iterable[Job]) -> list[str]:
    return list({it for job in jobs if job.chain for it in job.chain.all_job_ids})


def _state(job: Job, current: Job, blocker: wire.Blocker | None) -> wire.CellState:
    if job.terminal:
        ended: dict[str, wire.CellState] = {"succeeded": "succeeded", "failed": "failed"}
        return "erased" if job.erasure else ended.get(job.status, "canceled")
    if job.needs_attention:
        return "needs_pick" if job.awaits_pick else "in_doubt"
    if blocker:
        return "blocked"
    return "needs_slot" if current.attempt.waiting else "running"
