"""Carries out a sheet's plan. It keeps nothing on disk, since a second run asks the API what was done."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from payonce.core.request import JobRequest
from payonce.sheets.jobs import RowJob
from payonce.sheets.plan import PlannedRow
from payonce_client import Job, Refused
from payonce_tools.batch.plan import LocalPlan
from payonce_tools.connection.api import unthrottled
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import job_text
from payonce_tools.terminal.progress import Meter
from payonce_wire import JOB_IN_A_NAME, short_id

NOT_STARTED = "not_started"


@dataclass
class Run:
    client: Connection
    plan: LocalPlan
    jobs: dict[str, Job]  # This has each row's job as it was last seen, by the row's key.
    started: int = 0
    withdrawn: int = 0
    stopped_by: Refused | None = None  # A refusal, such as a cap's, stops new rows from starting.
    # This has what went wrong for a row without stopping the others, by the row's key.
    troubles: dict[str, str] = field(default_factory=dict)
    # These jobs may be at their providers, and must end before their rows are redone.
    awaited: dict[str, Job] = field(default_factory=dict)
    download_names: dict[str, str] = field(default_factory=dict)  # The keys are the rows' keys.

    @classmethod
    def of(cls, client: Connection, plan: LocalPlan, *, with_output: bool) -> "Run":
        """Looks up the rows' existing jobs. `with_output` saves reading each finished one again later."""
        keys = {row.key: row.plan.job_key for row in plan.rows if row.plan.job_key}
        found = unthrottled(client.lookup, list(keys.values()), with_output=with_output)
        return cls(client, plan, {key: found[own] for key, own in keys.items() if own in found})

    @property
    def followed(self) -> list[Job]:
        return [*self.jobs.values(), *self.awaited.values()]

    def status(self, row: RowJob) -> str:
        return job_text.status_name(self.jobs[row.key]) if row.key in self.jobs else NOT_STARTED

    def columns(self, row: RowJob) -> dict[str, object]:
        return (self.jobs[row.key].columns if row.key in self.jobs else None) or {}

    def statuses(self) -> Counter[str]:
        return Counter(map(self.status, self.plan.rows))

    def error(self, row: RowJob) -> str | None:
        job = self.jobs.get(row.key)
        of_job = f"{job.error.code}: {job.error.message}" if job and job.error else None
        doubts = " ".join(job_text.doubt(file) for file in job.files if file.doubt) if job else None
        return self.troubles.get(row.key, of_job or doubts or None)

    def record(self) -> None:
        """Saves the record of each preset's batch, which lists its rows. `start` makes their jobs.

        Dropped rows are withdrawn first, so that they free their room under the caps.
        """
        for batch in (part.batch for part in self.plan.parts.values()):
            self.withdrawn += len(
                unthrottled(self.client.withdraw, batch.to_release, batches=[batch.batch_id])
            )
            self.client.save_batch(batch.batch_id, batch.record)
        # The old job of a row that is to be replaced or redone is forgotten here. Otherwise this command
        # would report it as the row's result, or would send and pay for it if it is still queued.
        for row in self.plan.batch.having("replace", "redo"):
            self.jobs.pop(row.key, None)

    def start(self, meter: Meter) -> None:
        """Uploads every file, and then starts the rows one by one, so that they queue in order."""
        batch = self.plan.batch
        self.client.take_on(self.jobs[it.key] for it in batch.having("existing") if it.key in self.jobs)
        paying = batch.having("new", "replace", "redo", "retry")
        uploads = {file.sha256: file for row in paying for file in self.plan.files_of(row)}
        for file in meter.track("Uploading", list(uploads.values())):
            file.upload(self.client)
        rows = [row for row in batch.rows if self._request(row) or batch.action(row) == "retry"]
        # Rows whose old jobs are still to be sent go first, and a refusal does not stop those.
        rows.sort(key=lambda row: batch.action(row) in ("new", "retry") or row.plan.holds is None)
        for row in meter.track("Starting", rows):
            is_free = batch.action(row) in ("existing", "keep")
            if not self.stopped_by or is_free or (row.plan.state == "unsent" and row.plan.outdated):
                self._start_row(row)

    def redo_what_has_ended(self) -> None:
        rows = {row.key: row for row in self.plan.rows} if self.awaited else {}
        for key, job in list(self.awaited.items()):
            self.awaited[key] = job = self.client.get(job)
            if job.terminal or job.status == "queued":
                del self.awaited[key], self.troubles[key]
                self._start_row(rows[key])

    def _start_row(self, row: PlannedRow) -> None:
        try:
            self._ask_with_files(row)
        except Refused as error:
            if error.code == "not_ended" and error.job_id:
                self.awaited[row.key] = self.client.get(error.job_id)
                self.troubles[row.key] = f"Not redone yet: {error.message}"
            elif self.plan.batch.action(row) == "retry" and error.status == 409:
                self.troubles[row.key] = f"Not retried: {error.message}"
                self.jobs[row.key] = self.client.get(self.jobs[row.key])
            else:
                self.stopped_by = self.stopped_by or error
                self.troubles[row.key] = f"{error.code}: {error.message}"
        else:
            self.client.take_on([self.jobs[row.key]] if row.key in self.jobs else [])

    def _ask_with_files(self, row: PlannedRow) -> None:
        try:
            self._ask_for_job(row)
        except Refused as error:
            if error.code not in ("upload_not_found", "request_gone") or not row.row.files:
                raise
            # An earlier row's job has ended since, and let the upload go.
            for file in self.plan.files_of(row):
                file.upload(self.client)
            self._ask_for_job(row)

    def _request(self, row: PlannedRow) -> JobRequest | None:
        """Returns the request to send for the row, if any.

        A row that has its job is sent again only to rename its file or its download, which is free.
        """
        request, name = self.plan.batch.request(row), self.download_names.get(row.key)
        job = self.jobs.get(row.key)
        if request is None and job and not job.erased and not row.plan.outdated:
            had_name = name is None or name.replace(JOB_IN_A_NAME, short_id(job.id)) == job.download_name
            request = None if had_name and row.request.file_names in (None, job.file_names) else row.request
        return request and msgspec.structs.replace(request, download_name=name)

    def _ask_for_job(self, row: PlannedRow) -> None:
        """Asks the API for the row's job or its next attempt. The workflow sends it and pays later."""
        action, seen = self.plan.batch.action(row), self.jobs.get(row.key)
        if request := self._request(row):
            job = unthrottled(self.client.submit, key=row.key, **msgspec.to_builtins(request))
            self.started += job.created
            if job.outdated and action in ("new", "replace"):
                why = "was sent before it could be replaced, and is outdated. Run this again to choose."
                self.troubles[row.key] = f"outdated: {job.id} {why}"
                return
            self.jobs[row.key] = job
        if action == "retry" and seen:
            self.jobs[row.key] = unthrottled(self.client.retry, seen)
            self.started += 1
