"""Saves the result files of an export."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from payonce_client import Client, Job, PayonceError, ResultFile, downloads
from payonce_tools.export.contents import Entry, without_links
from payonce_wire import STEP_IN_A_NAME, short_id

FOLDER = "files"
# This file marks a folder as an export, in which payonce may replace the page and the table.
MARKER = ".payonce-export"
# Windows cannot unpack a zip whose paths are long.
_LABEL_BYTES = 48


@dataclass
class ExportedFile:
    job: Job
    file: ResultFile
    path: Path  # The path starts at the export's folder.
    problem: str | None = None

    def save(self, client: Client, directory: Path) -> None:
        """Downloads the file, or else notes the problem for the page, so that the others are still saved."""
        try:
            reread = partial(client.restore, self.job)
            downloads.download(
                self.file, directory / self.path, reread=reread, overwrite=False, on_progress=None
            )
        except PayonceError as error:
            # The message may name this machine's folders.
            self.problem = f"{self.file.name} was not saved: {error.code}"


def downloads_of(entries: Sequence[Entry]) -> dict[str, ExportedFile]:
    """Names each file once, by its S3 object's name, since a chain's files are also its last step's."""
    found: dict[str, ExportedFile] = {}
    for entry in entries:
        for download in _downloads(entry):
            found.setdefault(download.file.key, download)
    return found


def _downloads(entry: Entry) -> Iterator[ExportedFile]:
    """Names an entry's files. The job's id is in every name, so that no export has to replace a file."""
    folder = Path(FOLDER, downloads.safe_name(entry.preset))
    for job in (job for job in (entry.job, *entry.steps) if job.status == "succeeded"):
        paths = downloads.paths_for(
            job, folder if job is entry.job else folder / "steps", f"{_label(entry, job)}-{short_id(job.id)}-"
        )
        yield from (ExportedFile(job, file, path) for file, path in zip(job.files, paths, strict=True))


def _label(entry: Entry, job: Job) -> str:
    """Names a job's files as `batch --download` does, after its row and any step and take."""
    name = entry.job.download_name or without_links(entry.title)
    if job is entry.job:
        step = job.steps[-1].name if job.steps and STEP_IN_A_NAME in name else ""
    else:
        listed = entry.step_of(job)
        step = f"{listed.name} {listed.take or ''}" if listed else job.preset or ""
    before, _, after = name.partition(STEP_IN_A_NAME)
    words = (
        downloads.replace_symbols(part, " ").encode()[:_LABEL_BYTES].decode(errors="ignore")
        for part in (before, step, after)
    )
    return "-".join(" ".join(words).split())
