"""Carries out a plan. It keeps nothing on disk: the rows' keys are all that a second run needs."""

from collections import Counter
from dataclasses import dataclass, field

from payonce.sheets.jobs import RowJob
from payonce_client import Job, Refused
from payonce_tools.batch.plan import Plan
from payonce_tools.cli import job_text
from payonce_tools.cli.api import unthrottled
from payonce_tools.cli.connect import Connection
from payonce_tools.cli.progress import Meter

NOT_STARTED = "not_started"


@dataclass
class Run:
    client: Connection
    plan: Plan
    jobs: dict[str, Job]  # by key, as last seen
    started: int = 0
    stopped_by: Refused | None = None  # such as a cap
    # By key: what we could not do for a row, where that did not stop the others.
    troubles: dict[str, str] = field(default_factory=dict)

    def status(self, row: RowJob) -> str:
        return self.jobs[row.key].status if row.key in self.jobs else NOT_STARTED

    def statuses(self) -> Counter[str]:
        return Counter(map(self.status, self.plan.rows))

    def error(self, row: RowJob) -> str | None:
        job = self.jobs.get(row.key)
        of_job = f"{job.error.code}: {job.error.message}" if job and job.error else None
        doubts = " ".join(job_text.doubt(file) for file in job.files if file.doubt) if job else None
        return self.troubles.get(row.key, of_job or doubts or None)

    def start(self, meter: Meter) -> None:
        """Every file goes up before the first job, and then the rows go one by one, to queue in order."""
        rows = self.plan.to_pay
        uploads = {file.sha256: file for row in rows for file in self.plan.files_of(row)}
        for file in meter.track("Uploading", list(uploads.values())):
            file.upload(self.client)
        for row in meter.track("Starting", rows):
            try:
                self._start_row(row)
                self.client.take_on([self.jobs[row.key]])
            except Refused as error:
                if self.plan.action(row) == "retry" and error.status == 409:
                    self.troubles[row.key] = f"Not retried: {error.message}"
                    self.jobs[row.key] = self.client.get(self.jobs[row.key])
                    continue
                self.stopped_by = error
                self.troubles[row.key] = f"{error.code}: {error.message}"
                return

    def _start_row(self, row: RowJob) -> None:
        try:
            self._pay(row)
        except Refused as error:
            if error.code not in ("upload_not_found", "request_gone") or not row.row.files:
                raise
            # An earlier row's job has ended since, and let the upload go.
            for file in self.plan.files_of(row):
                file.upload(self.client)
            self._pay(row)

    def _pay(self, row: RowJob) -> None:
        if self.plan.action(row) == "retry":
            self.jobs[row.key] = unthrottled(self.client.retry, self.plan.existing[row.key])
            self.started += 1
            return
        request = row.request
        try:
            self.jobs[row.key] = job = unthrottled(
                self.client.submit,
                key=row.key,
                preset=request.preset,
                params=request.params,
                upload_id=request.upload_id,
                metadata=request.metadata,
                tags=request.tags,
                lineage=request.lineage,
            )
            self.started += job.created
        except Refused as error:
            if error.code != "idempotency_key_reused":
                raise
            # Another run got to this row first, and spelled it a little differently.
            self.jobs.update(self.client.lookup([row.key]))
