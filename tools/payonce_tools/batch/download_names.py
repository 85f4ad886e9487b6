"""What a row's downloads are called. A name is no part of a row's identity."""

import posixpath
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from payonce.core.presets import TAKE, as_text, has_take_blank
from payonce.sheets.cells import unwrapped
from payonce.sheets.columns import fold, is_result_column
from payonce.sheets.files import paths_of
from payonce.sheets.jobs import RowJob
from payonce.sheets.text import normal
from payonce_client import Job, downloads
from payonce_tools.batch.plan import LocalPlan
from payonce_tools.terminal.exits import misuse
from payonce_wire import JOB_IN_A_NAME, STEP_IN_A_NAME, short_id

_LABEL_BYTES = 60
_FIELD_BYTES = 80
_STEM_BYTES = 150  # This leaves room for a job's id and a file's own name.
_ANY_JOB = "0ANY0JOB0ID0"  # This stands in for the id of a job that may not exist yet.
_ANY_STEP = "0ANY0STEP0"
_FIELD = re.compile(r"\{([^{}]+?)(?::0?([1-9]))?\}")
_STEP = "step"

Field = Callable[[RowJob, str], object]  # A field is computed from a row and its job's id.
Spelling = Callable[[str], str]


def stem_for(
    row: RowJob, job_id: str, spell: Spelling = str, *, with_preset: bool = False, step: str = ""
) -> str:
    """Returns a row's default file stem.

    The job's id makes it unique, and keeps it the same after a re-sort.
    """
    names = [_without_folders(path) for path in paths_of(row.row)]
    texts = [value for value in row.row.values.values() if isinstance(value, str)]
    text = next(iter([row.row.key] if row.row.key else names + texts), "")
    words = downloads.replace_symbols(spell(text), " ").split()
    label = _cut("-".join(words), _LABEL_BYTES).strip("-")
    take = f"-take{row.row.take}" if row.row.take > 1 else ""
    preset = "-" + _cut(downloads.safe_name(row.preset), _LABEL_BYTES) if with_preset else ""
    return f"{label or 'row'}{preset}{take}{step and f'-{step}'}-{short_id(job_id)}"


class Namer:
    """Names the rows' downloads. Make it before anything is paid for, since that checks the template."""

    def __init__(self, plan: LocalPlan, template: str | None) -> None:
        self._template, self._rows = template, plan.rows
        self._fields = _fields(plan)
        self._with_preset = plan.compares
        used = {fold(name) for name, _ in _FIELD.findall(template or "")}
        # A column or a param that is called `step` keeps that name.
        self.names_steps = _STEP in used - self._fields.keys()
        self._chains = {name for name, part in plan.parts.items() if part.preset.steps and self.names_steps}
        if template is None:
            return
        if re.search(r"[{}/\\]", _FIELD.sub("", template)) or not template.strip():
            raise misuse('--name takes a file\'s name with no folder, such as "{scene}_t{take}".')
        for name, _ in _FIELD.findall(template):
            if fold(name) not in (*self._fields, _STEP):
                known = dict.fromkeys([*plan.sheet.columns, *plan.params, "key", "take", "row", "job"])
                raise misuse(
                    f"--name has {{{name}}}, which is not one of: {', '.join(known)}, sheet, preset, step."
                )
        if plan.compares and "preset" not in used:
            self._template = template + "-{preset}"
        self._rows_named: Counter[tuple[Spelling, str]] = Counter(
            (spell, self._filled(row, str(place), spell).casefold())
            for place, row in enumerate(plan.rows)
            for spell in (str, _without_marks)
        )

    def stem(self, row: RowJob, job_id: str, is_saved_as: Callable[[str, str], bool]) -> str:
        """Returns the stem of a row's result files.

        Version 0.1 dropped combining marks from names, and a file that it saved keeps the name it has.
        """
        stem, unmarked = (self._stem(row, job_id, spell) for spell in (str, _without_marks))
        return unmarked if unmarked != stem and is_saved_as(job_id, unmarked) else stem

    def for_jobs(self) -> dict[str, str]:
        """Returns the names that --name gives, by the rows' keys, for the jobs to keep."""
        rows = self._rows if self._template else ()
        stems = {
            row.key: self._stem(row, _ANY_JOB, str, _ANY_STEP * (row.preset in self._chains)) for row in rows
        }
        return {
            key: stem.replace(_ANY_JOB, JOB_IN_A_NAME).replace(_ANY_STEP, STEP_IN_A_NAME)
            for key, stem in stems.items()
        }

    def step_stem(self, row: RowJob, job_id: str, step: str) -> str:
        """Names the files of a chain's step or take. A template with no {step} gets it at its end."""
        return self._stem(row, job_id, str, step)

    def _stem(self, row: RowJob, job_id: str, spell: Spelling, step: str = "") -> str:
        """Fills in the template. Rows that would share a name each get their job's id added."""
        if self._template is None:
            return stem_for(row, job_id, spell, with_preset=self._with_preset, step=step)
        stem = self._filled(row, job_id, spell)
        is_shared = self._rows_named[spell, stem.casefold()] > 1
        if step:
            stem = self._filled(row, job_id, spell, step) if self.names_steps else f"{stem}-{step}"
        return f"{stem}-{short_id(job_id)}" if is_shared else stem

    def files(self, stem: str, job: Job) -> list[str]:
        if self._template is None or len(job.files) != 1:
            return [path.name for path in downloads.paths_for(job, Path(), f"{stem}-")]
        extension = posixpath.splitext(job.files[0].name)[1]
        return [downloads.safe_name(stem if stem.lower().endswith(extension.lower()) else stem + extension)]

    def _filled(self, row: RowJob, job_id: str, spell: Spelling, step: str = "") -> str:
        def value(found: re.Match[str]) -> str:
            field = self._fields.get(fold(found[1]))
            text = _cut(str(field(row, job_id)) if field else step, _FIELD_BYTES)
            return text.zfill(int(found[2])) if found[2] and text.isdigit() else text

        filled = downloads.replace_symbols(spell(_FIELD.sub(value, self._template or "")), "_", keep=".-")
        return downloads.safe_name(_cut(filled, _STEM_BYTES).strip("._-") or "row")


def _fields(plan: LocalPlan) -> dict[str, Field]:
    """Returns the fields that a name template may use.

    A column wins over a built-in field of the same name, except for `take` when rows have several takes,
    and for `preset` when there are several presets.
    """

    def cell(column: str) -> Field:
        return lambda row, _: normal(unwrapped(plan.row_as_read(row).cells[column]))

    def param(name: str) -> Field:
        def value(row: RowJob, _: str) -> str:
            read = plan.row_as_read(row)
            text = as_text(read.values.get(name, plan.defaults_of(row).get(name, "")))
            return _without_folders(text) if name in read.files else text

        return value

    take: dict[str, Field] = {"take": lambda row, _: row.row.take}
    ours: dict[str, Field] = {
        "key": lambda row, _: row.row.key or "",
        "row": lambda row, _: row.row.number,
        "job": lambda _, job_id: short_id(job_id),
        "sheet": lambda *_: plan.path.stem,
        "preset": lambda row, _: row.preset,
    }
    columns = {fold(it): cell(it) for it in plan.sheet.columns if not is_result_column(it)}
    sources = {it: name for row in plan.sheet.rows for name, it in row.sources.items() if name in plan.params}
    declared = {it: it for it in plan.params if it != TAKE or not has_take_blank(plan.params)}
    params = {fold(it): param(name) for it, name in (sources | declared).items()}
    varying = (take if plan.takes > 1 else {}) | ({"preset": ours["preset"]} if plan.compares else {})
    return take | ours | columns | params | varying


def _without_marks(text: str) -> str:
    return "".join(" " if unicodedata.category(character)[0] == "M" else character for character in text)


def _without_folders(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _cut(text: str, size: int) -> str:
    """Cuts text to `size` bytes, and replaces characters that a file's name cannot have in this locale."""
    encoding = sys.getfilesystemencoding()
    return text.encode(encoding, "replace")[:size].decode(encoding, "ignore").replace("?", "_")
