"""Reads the jobs of an export, and arranges them as rows against presets and takes."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PureWindowsPath
from typing import NamedTuple

from payonce.core import presets, summary
from payonce.core.batches import arrange
from payonce.core.plans import Wanted
from payonce.core.tags import BATCH
from payonce_client import Job
from payonce_tools.connection import sheets
from payonce_tools.connection.api import CommandClient
from payonce_wire import Batch, Step

OTHER_JOBS = "Other jobs"
_LINK = re.compile(r"(https?:[\\/]+)(?:[^\s\\/\"]*@)?([^\s\\/?#\"]*)[^\s\"]*", re.IGNORECASE)


class SheetPosition(NamedTuple):
    """Where a job stands in its sheet, as the batch's record says."""

    sheet_id: str
    sheet: str
    line: int  # The cells on one line of the sheet's grid share this.
    row: int
    take: int


Positions = dict[str, SheetPosition]  # The keys are jobs' ids.


@dataclass
class Entry:
    """A job that stands by itself in the export. A chain is one entry, which holds its steps."""

    job: Job
    steps: list[Job]
    position: SheetPosition | None

    @property
    def preset(self) -> str:
        return self.job.preset or " ".join(filter(None, (self.job.provider, self.job.endpoint)))

    @property
    def row_key(self) -> str | None:
        key = (self.job.metadata or {}).get("row_key")
        return None if key is None else str(key)

    @property
    def prompt(self) -> str:
        request = self.job.request
        if request is None or request.params is None:
            return self.job.summary or ""
        files = {file.name for file in request.files}
        lead = summary.main_text(param for param in request.params.items() if param[0] not in files)
        return lead[1] if lead else ""

    @property
    def title(self) -> str:
        return (
            self.row_key
            or ", ".join(self.job.file_names.values())
            or self.prompt
            or self.job.summary
            or "Untitled"
        )

    def step_of(self, job: Job) -> Step | None:
        """Returns the chain's step that this job is, or None if the job followed an earlier pick."""
        return next((step for step in self.job.steps or () if step.job_id == job.id), None)

    def role_of(self, job: Job) -> str:
        if (step := self.step_of(job)) is None:
            return f"{job.preset}, no longer used"
        return step.name + f", take {step.take}" * bool(step.take) + ", picked" * step.picked


@dataclass
class SheetSection:
    title: str
    rows: list[list[Entry]] = field(default_factory=list)

    @property
    def presets(self) -> list[str]:
        return list(dict.fromkeys(entry.preset for row in self.rows for entry in row))


def without_links(text: str) -> str:
    """Keeps only the host of each link, since its path, query or password may give access to something."""
    return _LINK.sub(r"\1\2/…", text)


def values_of(job: Job) -> dict[str, presets.Value]:
    """Returns the job's params, with each file's name in place of its upload's id."""
    if job.request is None:
        return {}
    files = {file.name: file.source or "a file" for file in job.request.files}
    return {**(job.request.params or {}), **files, **job.file_names}


def step_ids(jobs: Iterable[Job]) -> Iterator[str]:
    return (step.job_id for job in jobs for step in job.steps or () if step.job_id)


def paid_jobs(entries: Iterable[Entry]) -> list[Job]:
    """Returns the jobs whose costs add up to the bill: each step once, and no chain itself."""
    jobs = (job for entry in entries for job in (entry.job, *entry.steps) if not job.steps)
    return list({job.id: job for job in jobs}.values())


def entries_of(jobs: Sequence[Job], positions: Positions) -> list[Entry]:
    """Makes the entries, in the jobs' order. A step has its own only if none of its chains is here."""
    by_id = {job.id: job for job in jobs}
    steps = {job.id: dict.fromkeys(step_ids([job])) for job in jobs if job.steps}
    for job in jobs:
        for chain_id in steps.keys() & set(job.step_of):
            steps[chain_id][job.id] = None
    nested = {step_id for ids in steps.values() for step_id in ids}
    return [
        Entry(job, [by_id[it] for it in steps.get(job.id, ()) if it in by_id], positions.get(job.id))
        for job in jobs
        if job.id not in nested
    ]


def sections_of(entries: Sequence[Entry]) -> list[SheetSection]:
    """Makes a section of each sheet, and a last one of the jobs that no sheet holds now."""
    sections: dict[str, SheetSection] = {}
    rows: dict[tuple[str, int | str], list[Entry]] = {}
    for entry in sorted(entries, key=_reading_order):
        at = entry.position
        sheet_id, sheet, line = (at.sheet_id, at.sheet, at.line) if at else ("", OTHER_JOBS, entry.title)
        if (sheet_id, line) not in rows:
            rows[sheet_id, line] = []
            sections.setdefault(sheet_id, SheetSection(sheet)).rows.append(rows[sheet_id, line])
        rows[sheet_id, line].append(entry)
    return list(sections.values())


def _reading_order(entry: Entry) -> tuple[object, ...]:
    at = entry.position
    return (0, at.sheet, at.line, at.row, at.take) if at else (1,)


def positions_of(client: CommandClient, jobs: Sequence[Job]) -> Positions:
    """Finds each job's position in its sheet. A job that two sheets share goes with the one that made it."""
    made_by, found = {job.id: job.tags.get(BATCH) for job in jobs}, Positions()
    keys, used = {job.key.partition("~")[0] for job in jobs}, {job.preset for job in jobs}
    batches = (it for it in client.batches() if it.preset in used)
    for job_id, position in held_by(client, batches, keys):
        if job_id not in found or sheets.ends_with(position.sheet, made_by.get(job_id) or ""):
            found[job_id] = position
    return found


def held_by(
    client: CommandClient, batches: Iterable[Batch], keys: Container[str] | None = None
) -> Iterator[tuple[str, SheetPosition]]:
    """Yields the id of the current job of each row in the batches' records, or of the rows with `keys`."""
    in_order = sorted(batches, key=lambda batch: (batch.sheet, batch.preset))
    for sheet_id, group in groupby(in_order, lambda batch: batch.sheet):
        own = list(group)
        # A sheet outside a project is named by its whole path, which the reader has no need to see.
        name = path.name if (path := PureWindowsPath(own[0].name)).anchor else own[0].name
        lines = enumerate(arrange(filter(None, (client.read_batch(it.id) for it in own))))
        rows = [(line, it.row) for line, cells in lines for it in cells if keys is None or it.row.key in keys]
        # A row that was redone has several jobs, and its plan names the current one.
        plans = client.plans([Wanted(row.key) for _, row in rows]).plans
        for (line, row), plan in zip(rows, plans, strict=True):
            if plan.job_id:
                yield plan.job_id, SheetPosition(sheet_id, name, line, row.number, row.take)
