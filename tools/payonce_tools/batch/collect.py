"""Takes each succeeded row's output, and downloads its files and its steps' takes under the row's name."""

import hashlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from payonce.sheets.jobs import RowJob
from payonce_client import Job, PayonceError, Step, downloads, whole_files
from payonce_tools.batch.download_folder import DownloadFolder
from payonce_tools.batch.download_names import Namer
from payonce_tools.batch.run import Run
from payonce_tools.terminal.output import plain_json
from payonce_tools.terminal.tables import CELL_CHARACTERS


class RowResult(NamedTuple):
    # These are the downloaded paths, or without a download the places where the files are stored.
    files: list[str]
    output: str


class Collector:
    def __init__(
        self, run: Run, folder: DownloadFolder | None, takes_folder: DownloadFolder | None, namer: Namer
    ) -> None:
        self._run = run
        self._folder = folder
        self._takes_folder = takes_folder
        self._takes_seen: set[str] = set()
        self._namer = namer
        self.results: dict[str, RowResult] = {}  # The keys are the rows' keys.

    def set_aside_stale(self) -> None:
        """Moves aside the downloads that no row has any longer. The rows must have their jobs by now."""
        if self._folder and self._takes_folder:
            jobs = self._jobs()
            stems = (self._stems(row, job, self._folder) for row, job in jobs)
            self._folder.keep_only({job_id: stem for some in stems for job_id, stem in some.items()})
            takes = ((row, take) for row, job in jobs for take in _takes_of(job))
            self._takes_folder.keep_only(
                {str(take.job_id): self._take_stem(row, take) for row, take in takes}
            )

    def takes_due(self) -> list[tuple[RowJob, Step]]:
        """Lists the takes that are still to be downloaded, of the chains that are no longer active."""
        resting = [(row, job) for row, job in self._jobs() if not job.active] if self._takes_folder else []
        takes = ((row, take) for row, job in resting for take in _takes_of(job))
        return [it for it in takes if it[1].status == "succeeded" and it[1].job_id not in self._takes_seen]

    def collect_take(self, row: RowJob, take: Step) -> None:
        assert self._takes_folder
        self._takes_seen.add(take_id := str(take.job_id))
        try:
            # The chain lists its takes' files, so only a take that has none must be read.
            listed = replace(self._run.jobs[row.key], id=take_id, files=take.files, output=None, error=None)
            if not (job := listed if take.files else self._run.client.get(take_id)).erased:
                self._takes_folder.path.mkdir(exist_ok=True)
                self._download(row, job, self._takes_folder, take_id, self._take_stem(row, take))
        except (PayonceError, OSError) as error:
            self._run.troubles[row.key] = f"Take {take.take} of {take.name} was not downloaded: {error}"

    def due(self) -> list[RowJob]:
        run = self._run
        return [
            row for row in run.plan.rows if row.key not in self.results and run.status(row) == "succeeded"
        ]

    def collect(self, row: RowJob) -> None:
        job = self._run.jobs[row.key]
        # A saved file may be gone. That matters to a download only if the folder lacks the file too.
        if job.error and not self._folder and (error := self._run.client.restore(job).error):
            self._run.troubles[row.key] = f"{error.code}: {error.message}"
        self._run.jobs[row.key] = replace(job, error=None)
        output = "" if job.output is None else plain_json(job.output)
        is_long = len(output) > CELL_CHARACTERS
        files = list(map(self._run.client.place_of, job.files))
        if self._folder:
            try:
                saved = []
                for job_id, stem in self._stems(row, job, self._folder).items():
                    is_step = self._namer.names_steps and job.steps and not job.erased
                    source = self._run.client.get(job_id) if is_step else job
                    saved += self._download(row, source, self._folder, job_id, stem)
                files = list(map(str, saved))
            except (PayonceError, OSError) as error:
                self._run.troubles[row.key] = f"Not downloaded: {error}"
        self.results[row.key] = RowResult(
            files, f"Too long for a cell: payonce get {job.id}" if is_long else output
        )

    def _jobs(self) -> list[tuple[RowJob, Job]]:
        return [(row, self._run.jobs[row.key]) for row in self._run.plan.rows if row.key in self._run.jobs]

    def _stems(self, row: RowJob, job: Job, folder: DownloadFolder) -> dict[str, str]:
        """Returns the file stem of each of the row's results, by the job id that the download log uses."""
        used = [step for step in job.steps or () if step.take is None or step.picked]
        if job.steps and self._namer.names_steps:
            return {it.job_id: self._namer.step_stem(row, job.id, it.name) for it in used if it.job_id}
        # A new pick gives the same chain another result, so that is logged under the step which holds it.
        holder = used[-1].job_id if used and _takes_of(job) else job.id
        return {holder: self._namer.stem(row, job.id, folder.is_saved_as)} if holder else {}

    def _take_stem(self, row: RowJob, take: Step) -> str:
        return self._namer.step_stem(row, str(take.job_id), f"{take.name}-{take.take}")

    def _download(self, row: RowJob, job: Job, folder: DownloadFolder, job_id: str, stem: str) -> list[Path]:
        if job.erased:
            raise PayonceError("no_result", "The job was erased, so it has no files.")
        if job.error and not job.files:
            raise PayonceError(job.error.code, job.error.message)
        paths = []
        for file, name in zip(job.files, self._namer.files(stem, job), strict=True):
            paths.append(path := folder.place(name, job_id, stem, file.sha256, row.preset))
            if not folder.holds(path, file.sha256):
                reread = partial(self._run.client.restore, job)
                downloads.download(file, path, reread=reread, overwrite=False, on_progress=None)
            folder.note_checked(path)
        text = "" if job.output is None else plain_json(job.output)
        if text and (len(text) > CELL_CHARACTERS or not job.files):
            data = f"{text}\n".encode()
            sha256 = hashlib.sha256(data).hexdigest()
            paths.append(path := folder.place(f"{stem}.json", job_id, stem, sha256, row.preset))
            if not folder.holds(path, sha256):
                whole_files.write(path, data)
            folder.note_checked(path)
        return paths


def _takes_of(job: Job) -> list[Step]:
    return [step for step in job.steps or () if step.take and step.job_id]
