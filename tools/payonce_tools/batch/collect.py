"""Takes each succeeded row's output, and downloads its files under the row's name."""

import hashlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from payonce.sheets.jobs import RowJob
from payonce_client import Job, PayonceError, downloads, whole_files
from payonce_tools.batch.download_folder import DownloadFolder
from payonce_tools.batch.download_names import Namer
from payonce_tools.batch.run import Run
from payonce_tools.terminal.comparison import CELL_CHARACTERS
from payonce_tools.terminal.output import plain_json


class RowResult(NamedTuple):
    # These are the downloaded paths, or without a download the places where the files are stored.
    files: list[str]
    output: str


class Collector:
    def __init__(self, run: Run, folder: DownloadFolder | None, namer: Namer) -> None:
        self._run = run
        self._folder = folder
        self._namer = namer
        self.results: dict[str, RowResult] = {}  # The keys are the rows' keys.

    def set_aside_stale(self) -> None:
        """Once the rows have their jobs, the downloads that are no longer theirs go aside."""
        if self._folder:
            jobs = (
                (row, self._run.jobs[row.key]) for row in self._run.plan.rows if row.key in self._run.jobs
            )
            is_saved_as = self._folder.is_saved_as
            self._folder.keep_only({job.id: self._namer.stem(row, job.id, is_saved_as) for row, job in jobs})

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
                saved = self._download(row, job, self._folder, output if is_long or not files else "")
                files = list(map(str, saved))
            except (PayonceError, OSError) as error:
                self._run.troubles[row.key] = f"Not downloaded: {error}"
        self.results[row.key] = RowResult(
            files, f"Too long for a cell: payonce get {job.id}" if is_long else output
        )

    def _download(self, row: RowJob, job: Job, folder: DownloadFolder, text: str) -> list[Path]:
        if job.erased:
            raise PayonceError("no_result", "The job was erased, so it has no files.")
        if job.error and not job.files:
            raise PayonceError(job.error.code, job.error.message)
        stem, paths = self._namer.stem(row, job.id, folder.is_saved_as), []
        for file, name in zip(job.files, self._namer.files(stem, job), strict=True):
            paths.append(path := folder.place(name, job.id, stem, file.sha256, row.preset))
            if not folder.holds(path, file.sha256):
                reread = partial(self._run.client.restore, job)
                downloads.download(file, path, reread=reread, overwrite=False, on_progress=None)
            folder.note_checked(path)
        if text:
            data = f"{text}\n".encode()
            sha256 = hashlib.sha256(data).hexdigest()
            paths.append(path := folder.place(f"{stem}.json", job.id, stem, sha256, row.preset))
            if not folder.holds(path, sha256):
                whole_files.write(path, data)
            folder.note_checked(path)
        return paths
