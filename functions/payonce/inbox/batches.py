"""Takes in a sheet from the inbox bucket: all of it is checked, then its rows become jobs in order."""

from collections.abc import Iterator, Sequence
from functools import cache

from payonce.core import chains, limits, owners, presets
from payonce.core.errors import Rejected
from payonce.core.job import job_id
from payonce.homes.telemetry import logger
from payonce.inbox import reports, siblings
from payonce.inbox.delivery import Delivery, OutOfTime
from payonce.inbox.progress import Progress
from payonce.inbox.reports import Report
from payonce.jobs import executions
from payonce.jobs.create import create_job
from payonce.jobs.new_jobs import check_params
from payonce.jobs.services import Services
from payonce.sheets import files
from payonce.sheets.jobs import RowJob, batch_tags, refusal_problem, refuse_if_any, row_jobs
from payonce.sheets.lineage import with_lineage
from payonce.sheets.model import Problem, Sheet, SheetError
from payonce.sheets.reader import SUFFIXES, WORKBOOK_SUFFIXES, read_sheet

PREFIX = "batches/"

# The wait before each look at a sheet's files: `aws s3 sync` may bring them, or their new versions, after it.
LOOK_SECONDS = (10, 30, 120, 600, 900)
# A run that is cut off reads at most this many jobs again.
_ROWS_PER_SAVE = 50
_ROWS_PER_LOOKUP = 100
# What macOS and Office leave beside a document.
_TEMPORARY_FILES = ("._", "~$")


def is_sheet(key: str) -> bool:
    name = key.rpartition("/")[2].lower()
    return name.endswith(SUFFIXES + WORKBOOK_SUFFIXES) and not name.startswith(_TEMPORARY_FILES)


class Batch:
    """One run's work on one version of a sheet."""

    def __init__(self, svc: Services, key: str, version: str, delivery: Delivery) -> None:
        self._svc = svc
        self._key = key
        self._version = version
        self._delivery = delivery
        self._progress = Progress(svc.table, key, version)
        self._notes: Sequence[str] = ()
        self._jobs: list[RowJob] = []

    def take(self) -> None:
        if self._delivery.needs_a_new_message(self._steps()):
            return self._delivery.go_on(self._svc, self._steps())
        try:
            return self._take()
        except OutOfTime:
            return self._go_on_later()
        except SheetError as error:
            return self._fail(Rejected("invalid_sheet", str(error)), error.problems)
        except Rejected as error:
            return self._fail(error, [Problem(error.message)])

    def _take(self) -> None:
        preset, sheet = self._read()
        if self._progress.new is None and not self._files_are_there(preset, sheet):
            return
        hashes = {path: sibling.sha256 for path, sibling in self._progress.siblings.items()}
        if not all(hashes.get(path) for path in files.distinct_paths(sheet.rows)):
            raise Rejected("preset_changed", "The preset's parameters changed while the sheet was taken in.")
        tags = batch_tags(self._key.rpartition("/")[2])
        config, steps = self._svc.config, self._svc.config.preset(preset).steps
        revisions = {name: config.preset(name).revision for name in (preset, *(it.preset for it in steps))}
        jobs = row_jobs(preset, sheet.rows, hashes, tags, revisions)
        # In a later run, the rows taken so far have their chains, and the rest get the labels that they had.
        existing = dict(self._lineages(jobs)) if steps or self._progress.new is None else {}
        params, depends_on = config.preset(preset).params, chains.params_used(steps)
        self._jobs, self._notes = with_lineage(jobs, hashes, params, depends_on, existing), sheet.notes
        if self._progress.new is None:
            new = [place for place, job in enumerate(jobs) if job.key not in existing]
            gone = {path: it.fault for path, it in self._progress.siblings.items() if it.fault}
            refuse_if_any(files.problems([jobs[place].row for place in new], gone))
            refuse_if_any(self._refusals(preset, new))
            self._progress.record_checked(new)
        self._create_jobs()
        self._report(self._so_far())

    def _read(self) -> tuple[str, Sheet]:
        name, _, file = self._key.removeprefix(PREFIX).partition("/")
        if not (name and file):
            raise Rejected("no_preset", f"Put the sheet under {PREFIX}<preset>/, to say what to do with it.")
        preset = self._svc.config.preset(name)
        data = b""
        # To its end, where a download that was cut short shows, or until it is plainly too large.
        for chunk in self._svc.home.inbox.read(self._key, self._version):
            if len(data := data + chunk) > limits.BATCH_BYTES:
                break
        return name, read_sheet(file, data, presets.all_params(preset))

    def _files_are_there(self, preset: str, sheet: Sheet) -> bool:
        """False when another look has been arranged, or when nobody wants one any more."""
        svc, look, known = self._svc, self._delivery.look, self._progress.siblings
        if not (paths := files.distinct_paths(sheet.rows)):
            return True
        if look == 0:
            self._delivery.look_again(svc, LOOK_SECONDS[0])
            return False
        # Whoever read that files were missing, and replaced or deleted the sheet, no longer means this one.
        if look > 1 and self._current_version() != self._version:
            message = "The sheet was replaced or deleted while it waited for its files."
            raise Rejected("sheet_withdrawn", message)
        used = cache(lambda: siblings.results_used(svc, preset))
        for path in paths:
            if path not in known or known[path].look < look:
                self._delivery.check_time()
                self._progress.record_sibling(
                    siblings.examine(svc, self._key, path, look, known.get(path), used)
                )
        faults = {path: fault for path in paths if (fault := known[path].fault) and not known[path].sha256}
        problems = files.problems(sheet.rows, faults)
        if set(faults.values()) == {files.MISSING} and look < len(LOOK_SECONDS) and self._delivery.can_wait():
            next_look_at = svc.clock.timestamp(svc.clock.now() + LOOK_SECONDS[look])
            self._report(reports.waiting(problems, next_look_at))
            self._delivery.look_again(svc, LOOK_SECONDS[look])
            return False
        refuse_if_any(problems)
        return True

    def _lineages(self, jobs: Sequence[RowJob]) -> Iterator[tuple[str, dict[str, str]]]:
        """Of each row that has a job, by key. One that is no chain has none."""
        for start in range(0, len(jobs), _ROWS_PER_LOOKUP):
            keys = {job_id(owners.ADMIN, job.key): job.key for job in jobs[start : start + _ROWS_PER_LOOKUP]}
            for job in self._svc.jobs.get_many(list(keys)):
                yield keys[job.id], {it.name: it.lineage for it in job.chain.steps} if job.chain else {}

    def _refusals(self, preset: str, places: Sequence[int]) -> Iterator[Problem]:
        for job in (self._jobs[place] for place in places):
            try:
                check_params(self._svc, owners.ADMIN, preset, job.request.params or {})
            except Rejected as error:
                yield refusal_problem(job.row, error.code, error.message)

    def _create_jobs(self) -> None:
        progress = self._progress
        for place in (progress.new or [])[progress.taken :]:
            self._delivery.check_time()
            self._create(self._jobs[place])
            progress.taken += 1
            if progress.taken % _ROWS_PER_SAVE == 0:
                progress.save_taken()
        progress.save_taken()

    def _create(self, row_job: RowJob, *, copied: bool = False) -> None:
        try:
            job, _ = create_job(self._svc, owners.ADMIN, row_job.key, row_job.request, explain=False)
        except Rejected as error:
            if error.code == "idempotency_key_reused":  # the same row, spelled a little differently
                return
            if error.code != "upload_not_found" or copied:
                raise
            # Copied only when it is missed, since an earlier row's job may have let the upload go again.
            for path in files.paths_of(row_job.row):
                siblings.copy_to_uploads(self._svc, self._progress.siblings[path])
            self._create(row_job, copied=True)
        else:
            executions.start_soon(self._svc, job)

    def _go_on_later(self) -> None:
        self._progress.save_taken()
        if self._delivery.is_last:
            error = Rejected("batch_too_slow", "Taking in the sheet has gone on for hours. Split it.")
            return self._fail(error, [Problem(error.message)])
        if self._jobs:
            self._report(self._so_far())
        return self._delivery.go_on(self._svc, self._steps())

    def _fail(self, error: Rejected, problems: Sequence[Problem]) -> None:
        logger.warning("The sheet cannot be taken in", file=self._key, code=error.code)
        self._svc.count("FileRejected")
        new, taken = self._progress.new, self._progress.taken
        if new is None:
            self._report(reports.refused(error.code, problems))
        elif self._jobs:
            stopped = reports.stopped(error, self._jobs[new[taken]].row.number)
            self._report(self._so_far() | stopped)
        else:  # payonce.toml changed between two runs, and the sheet no longer reads as it did
            self._report(reports.stopped(error, None))

    def _so_far(self) -> Report:
        return reports.accepted(self._jobs, self._progress.new or [], self._progress.taken, self._notes)

    def _report(self, report: Report) -> None:
        logger.thread_safe_remove_keys(["job_id"])
        superseded = self._current_version() not in (self._version, None)
        reports.write(self._svc, self._key, self._version, report, superseded=superseded)

    def _current_version(self) -> str | None:
        head = self._svc.home.inbox.head
        found = head(self._key) or head(self._key)  # one denial is not yet a deletion
        return found.version if found else None

    def _steps(self) -> int:
        return self._progress.steps(self._delivery.look)
