"""Takes in a sheet from the inbox bucket: all of it is checked, then its rows become jobs in order."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from payonce.config.model import Config
from payonce.core import chains, limits, money, owners, presets
from payonce.core.batches import Location
from payonce.core.errors import Rejected
from payonce.core.request import JobRequest
from payonce.core.rules import versions
from payonce.homes.telemetry import logger
from payonce.inbox import reports, siblings
from payonce.inbox.books import InboxBooks
from payonce.inbox.delivery import Delivery, OutOfTime
from payonce.inbox.progress import Progress
from payonce.inbox.reports import Report
from payonce.jobs import executions
from payonce.jobs.create import create_job
from payonce.jobs.services import Services
from payonce.sheets import files
from payonce.sheets.jobs import SheetPreset, batch_tags, lines_for, refuse_if_any
from payonce.sheets.model import Problem, Sheet, SheetError
from payonce.sheets.plan import Choices, Files, PlannedRow, SheetPlan, plan_sheet
from payonce.sheets.reader import SUFFIXES, WORKBOOK_SUFFIXES, read_sheet
from payonce.store import batches as records

PREFIX = "batches/"

# These are the waits before each look at a sheet's files, which `aws s3 sync` may bring after the sheet.
LOOK_SECONDS = (10, 30, 120, 600, 900)
# A run that is cut off reads at most this many jobs again.
_ROWS_PER_SAVE = 50
# Nobody sees the price of a sheet in the inbox before it is paid for, and rows with no price could cost
# anything.
_MOST_UNPRICED_ROWS = 100
# macOS and Office leave files with these prefixes beside a document.
_TEMPORARY_FILES = ("._", "~$")


def is_sheet(key: str) -> bool:
    name = key.rpartition("/")[2].lower()
    return name.endswith(SUFFIXES + WORKBOOK_SUFFIXES) and not name.startswith(_TEMPORARY_FILES)


class InboxBatch:
    """One run's work on one version of a sheet."""

    def __init__(self, svc: Services, key: str, version: str, delivery: Delivery) -> None:
        self._svc = svc
        self._key = key
        self._version = version
        self._delivery = delivery
        self._progress = Progress(svc.table, key, version)
        self._notes: Sequence[str] = ()
        self._plan: SheetPlan | None = None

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
        svc, (name, sheet) = self._svc, self._read()
        if not (self._progress.is_checked or self._files_are_there(name, sheet)):
            return
        found = self._progress.siblings
        hashes = {path: sibling.sha256 for path, sibling in found.items()}
        if not all(hashes.get(path) for path in files.distinct_paths(sheet.rows)):
            raise Rejected("preset_changed", "The preset's params changed while the sheet was being read.")
        plan = plan_sheet(
            InboxBooks(svc, self._progress, self._delivery),
            Location("s3", self._key),
            _sheet_preset(svc.config, name),
            sheet.rows,
            Files(hashes, {path: sibling.fault for path, sibling in found.items() if sibling.fault}),
            batch_tags(self._key.rpartition("/")[2]),
            Choices(),
        ).withdrawing_nothing()
        if not self._progress.is_checked:
            plan.refuse_what_cannot_start()
            _check_limit(svc.config, plan)
            self._progress.record_checked()
        self._plan, self._notes = plan, sheet.notes
        self._create_jobs(plan)
        self._delivery.check_time()
        self._record(plan)
        self._report(self._so_far())

    def _read(self) -> tuple[str, Sheet]:
        name, _, file = self._key.removeprefix(PREFIX).partition("/")
        if not (name and file):
            raise Rejected("no_preset", f"Put the sheet under {PREFIX}<preset>/, to say what to do with it.")
        preset = self._svc.config.preset(name)
        data = b""
        # The sheet is read to its end, where a download that was cut short shows, or until it is plainly too
        # large.
        for chunk in self._svc.home.inbox.read(self._key, self._version):
            if len(data := data + chunk) > limits.BATCH_BYTES:
                break
        return name, lines_for(name, read_sheet(file, data, presets.all_params(preset)))

    def _files_are_there(self, preset: str, sheet: Sheet) -> bool:
        """Gives False when another look has been arranged, or when the sheet no longer needs one."""
        svc, look, known = self._svc, self._delivery.look, self._progress.siblings
        if not (paths := files.distinct_paths(sheet.rows)):
            return True
        if look == 0:
            self._delivery.look_again(svc, LOOK_SECONDS[0])
            return False
        # Someone who read that files were missing may have replaced or deleted the sheet, and then no longer
        # wants this version run.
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
        if set(faults.values()) == {files.MISSING} and look < len(LOOK_SECONDS) and self._delivery.can_hop:
            next_look_at = svc.clock.timestamp(svc.clock.now() + LOOK_SECONDS[look])
            self._report(reports.waiting(problems, next_look_at))
            self._delivery.look_again(svc, LOOK_SECONDS[look])
            return False
        refuse_if_any(problems)
        return True

    def _create_jobs(self, plan: SheetPlan) -> None:
        progress, done = self._progress, 0
        for place, row in list(enumerate(plan.rows))[progress.taken :]:
            if request := plan.request(row):
                self._delivery.check_time()
                self._create(place, row, request)
                done += 1
            progress.taken = place + 1
            # The first row of a run is saved at once, so that runs which are cut off early still add up.
            if request and done % _ROWS_PER_SAVE == 1:
                progress.save_taken()
        progress.save_taken()

    def _create(self, place: int, row: PlannedRow, request: JobRequest, *, copied: bool = False) -> None:
        try:
            job = create_job(self._svc, owners.ADMIN, row.key, request).job
        except Rejected as error:
            if error.code != "upload_not_found" or copied:
                raise
            # A file is copied only when it is missed, since an earlier row's job may have let the upload go.
            for path in files.paths_of(row.row):
                siblings.copy_to_uploads(self._svc, self._progress.siblings[path])
            self._create(place, row, request, copied=True)
        else:
            executions.start_soon(self._svc, job)
            if job.redo_of:
                self._progress.record_job(place, job.id)

    def _record(self, plan: SheetPlan) -> None:
        """Writes the batch's record. This comes last, so that each run of a long sheet plans against one."""
        svc = self._svc
        if self._current_version() not in (self._version, None):
            return
        for job in svc.jobs.get_many(plan.to_release):
            svc.jobs.change(job, versions.release, batches=[plan.batch_id])
        # A refusal means that a newer version of the sheet has recorded its own rows.
        with suppress(Rejected):
            records.write(svc.home, owners.ADMIN, plan.batch_id, plan.record)

    def _go_on_later(self) -> None:
        self._progress.save_taken()
        if self._delivery.is_last_run:
            error = Rejected(
                "batch_too_slow", "Starting the sheet's jobs has taken hours. Split it into smaller sheets."
            )
            return self._fail(error, [Problem(error.message)])
        if self._plan:
            self._report(self._so_far())
        return self._delivery.go_on(self._svc, self._steps())

    def _fail(self, error: Rejected, problems: Sequence[Problem]) -> None:
        logger.warning("The sheet cannot be taken in", file=self._key, code=error.code)
        self._svc.count("FileRejected")
        if not self._progress.is_checked:
            self._report(reports.refused(error.code, problems))
        elif self._plan:
            with suppress(OutOfTime):  # The report matters more, and the next upload makes the record.
                self._delivery.check_time()
                self._record(self._plan)
            left = self._plan.rows[self._progress.taken :]
            stopped = reports.stopped(error, left[0].row.number if left else None)
            self._report(self._so_far() | stopped)
        else:  # payonce.toml changed between two runs, and the sheet no longer reads as it did.
            self._report(reports.stopped(error, None))

    def _so_far(self) -> Report:
        assert self._plan
        return reports.accepted(self._plan, self._progress.taken, self._progress.job_ids, self._notes)

    def _report(self, report: Report) -> None:
        logger.thread_safe_remove_keys(["job_id"])
        superseded = self._current_version() not in (self._version, None)
        reports.write(self._svc, self._key, self._version, report, superseded=superseded)

    def _current_version(self) -> str | None:
        head = self._svc.home.inbox.head
        # S3 may deny having an object once by mistake, so it is asked twice.
        found = head(self._key) or head(self._key)
        return found.version if found else None

    def _steps(self) -> int:
        return self._progress.steps(self._delivery.look)


def _sheet_preset(config: Config, name: str) -> SheetPreset:
    preset = config.preset(name)
    revisions = {it: config.preset(it).revision for it in (name, *(step.preset for step in preset.steps))}
    return SheetPreset(name, presets.all_params(preset), revisions, chains.params_used(preset.steps))


def _check_limit(config: Config, plan: SheetPlan) -> None:
    """Refuses a sheet that would cost more than the inbox allows, or has too many rows with no price.

    Only what this upload adds counts, since rows that are recorded already are bought in any case.
    """
    prices = [bill.price.estimate_usd for bill in map(plan.bill, plan.having("new", "replace")) if bill]
    micros, most = sum(map(money.to_micros, filter(None, prices))), config.caps.usd_per_inbox_sheet
    if micros > money.to_micros(most):
        message = (
            f"The sheet is estimated at ${money.to_usd(micros)}, and one in the inbox may cost ${most:f}. "
            "Raise usd_per_inbox_sheet under [caps], or run it with `payonce batch`, which asks first."
        )
        raise Rejected("over_sheet_limit", message)
    if (unpriced := prices.count(None)) > _MOST_UNPRICED_ROWS:
        message = (
            f"{unpriced:,} rows have no price, and a sheet in the inbox may have {_MOST_UNPRICED_ROWS}. "
            "Give the preset an estimate_usd, or run the sheet with `payonce batch`, which asks first."
        )
        raise Rejected("unknown_cost", message)
