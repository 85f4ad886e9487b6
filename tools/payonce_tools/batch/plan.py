"""Reads a sheet on this machine, with its files, and has it planned. Nothing is changed or uploaded."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

import payonce_wire as wire
from payonce.config.model import Uploads
from payonce.core import limits
from payonce.core.errors import Rejected
from payonce.core.presets import TAKE, Param, Value, has_take_blank, with_file
from payonce.sheets.cells import unwrapped
from payonce.sheets.columns import is_result_column
from payonce.sheets.files import paths_of
from payonce.sheets.identity import row_keys
from payonce.sheets.jobs import RowJob, SheetPreset, batch_tags, lines_for, with_takes
from payonce.sheets.model import Problem, Row, Sheet, SheetError
from payonce.sheets.plan import Choices, Files, PlannedRow, RowsPlan, SheetPlan, plan_sheet, together
from payonce.sheets.text import normal
from payonce_client import Client, Preset
from payonce_tools.batch import formats, input_folder, local_files
from payonce_tools.batch.local_files import LocalFile
from payonce_tools.connection.api import CommandClient, unthrottled
from payonce_tools.connection.place import Place
from payonce_tools.terminal import cost
from payonce_tools.terminal.exits import misuse
from payonce_tools.terminal.hidden_rows import HiddenRows

_COLUMNS_TRIED = 9
_ROWS_SAMPLED = 10


@dataclass(frozen=True)
class ReadOptions:
    """How the user asked for the file to be read."""

    tab: str | None = None
    columns: Sequence[str] = ()  # Each is written PARAM=HEADER.
    takes: int = 1
    hidden_rows: HiddenRows | None = None  # With None, the user is asked.
    encoding: str | None = None  # With None, the encoding is detected.
    kind: str | None = None  # Only a folder's files of this kind are run, such as its images.


@dataclass(frozen=True)
class Part:
    """The sheet as one preset reads it, and the plan for that batch."""

    preset: Preset
    params: dict[str, Param]
    sheet: Sheet
    batch: SheetPlan
    rekeyed: int  # This many new rows already have a job under another `key`, or under none.


@dataclass(frozen=True)
class LocalPlan:
    """A sheet's plan with each of its presets, and what the command knows of the sheet besides."""

    place: Place
    parts: dict[str, Part]  # The keys are the presets' names.
    files: dict[str, LocalFile]

    @cached_property
    def batch(self) -> RowsPlan:
        return together([part.batch for part in self.parts.values()])

    @cached_property
    def params(self) -> dict[str, Param]:
        return {name: param for part in self.parts.values() for name, param in part.params.items()}

    @cached_property
    def sheet(self) -> Sheet:
        """Returns the sheet with every row, column and value that any preset reads."""
        sheets, rows = [part.sheet for part in self.parts.values()], dict[int, Row]()
        for row in (row for sheet in sheets for row in sheet.rows):
            rows[row.number] = _filled_from(row, rows.get(row.number, row))
        return msgspec.structs.replace(
            sheets[0],
            columns=tuple(dict.fromkeys(column for sheet in sheets for column in sheet.columns)),
            rows=tuple(rows[number] for number in sorted(rows)),
            notes=tuple(self._notes()),
            chosen={name: header for sheet in sheets for name, header in sheet.chosen.items()},
        )

    @cached_property
    def _rows_by_number(self) -> dict[int, Row]:
        return {row.number: row for row in self.sheet.rows}

    @property
    def path(self) -> Path:
        return self.place.path

    @property
    def rows(self) -> list[PlannedRow]:
        return self.batch.rows

    @property
    def compares(self) -> bool:
        return len(self.parts) > 1

    @property
    def providers(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts.values() for name in part.preset.providers))

    @property
    def rekeyed(self) -> int:
        return sum(part.rekeyed for part in self.parts.values())

    @property
    def costs(self) -> list[wire.Estimate]:
        return cost.prices(self.batch.bills)

    @property
    def takes(self) -> int:
        return max(row.row.take for row in self.rows)

    def costs_of(self, preset: str) -> list[wire.Estimate]:
        """Returns one preset's estimates. A step that several presets share counts for the first of them."""
        return cost.prices(map(self.batch.bill, self.parts[preset].batch.rows))

    def part_of(self, row: RowJob) -> Part:
        return self.parts[row.preset]

    def row_as_read(self, row: RowJob) -> Row:
        """Returns the row with the cells and values that only the other presets read, too."""
        return _filled_from(row.row, self._rows_by_number[row.row.number]) if self.compares else row.row

    def choosing(self, choices: Choices) -> "LocalPlan":
        parts = {
            name: replace(it, batch=replace(it.batch, choices=choices)) for name, it in self.parts.items()
        }
        return replace(self, parts=parts)

    def defaults_of(self, row: RowJob) -> dict[str, Value]:
        """Returns the defaults that are sent for the row's blank cells."""
        left = {
            name: it.default for name, it in self.part_of(row).params.items() if name not in row.row.values
        }
        if has_take_blank(self.part_of(row).params):  # The row's own take is sent, and not the default.
            left.pop(TAKE, None)
        return {name: it for name, it in left.items() if it is not None}

    def files_of(self, row: RowJob) -> list[LocalFile]:
        """Returns the row's files that are on this machine, and so need uploading."""
        return [self.files[path] for path in paths_of(row.row) if path in self.files]

    def _notes(self) -> Iterator[str]:
        """Names the presets before a note that does not hold for all of them."""
        presets: dict[str, list[str]] = {}
        for name, part in self.parts.items():
            for note in part.sheet.notes:
                presets.setdefault(note, []).append(name)
        for note, names in presets.items():
            yield note if len(names) >= len(self.parts) else f"With {', '.join(names)}: {note}"


def make_plan(
    client: CommandClient,
    path: Path,
    preset_names: Sequence[str],
    *,
    choices: Choices,
    tags: Mapping[str, str],
    reading: ReadOptions,
) -> LocalPlan:
    """Plans the sheet with each preset as it would with that preset alone.

    Raises SheetError with every problem of the first preset that has any.
    """
    data = None
    if not path.is_dir():
        with path.open("rb") as file:
            data = file.read(limits.BATCH_BYTES + 1)
    offer = client.presets()
    presets = [_preset(offer, name) for name in preset_names]
    of_all = {name: param for preset in presets for name, param in _params(preset).items()}
    allowed = Uploads(offer.upload_max_bytes, offer.upload_content_types)
    place, parts, files = Place(path, None, tuple(preset_names)), {}, dict[str, LocalFile]()
    for preset in presets:
        with _naming(preset, is_needed=len(presets) > 1):
            own = replace(reading, columns=formats.columns_for(reading.columns, _params(preset), of_all))
            sheet = lines_for(preset.name, _read(place, data, _params(preset), allowed, own))
            # The next preset reads the same tab, and nobody is asked twice about its hidden rows.
            hidden_rows = HiddenRows(sheet.hidden_rows) if sheet.hidden_rows else None
            reading = replace(reading, tab=sheet.tab, hidden_rows=hidden_rows)
            place = place._replace(tab=sheet.tab)
            unread = [row for row in sheet.rows if not files.keys() >= set(paths_of(row))]
            files |= local_files.examine(path.parent, unread, allowed)
            parts[preset.name] = _part(client, place, preset, sheet, files, reading.takes, tags, choices)
    return LocalPlan(place, parts, files)


def _preset(offer: wire.Presets, name: str) -> Preset:
    if (preset := next((it for it in offer.presets if it.name == name), None)) is None:
        known = ", ".join(it.name for it in offer.presets) or "none"
        raise Rejected("unknown_preset", f"The deployment has no preset {name[:80]!r}. It has: {known}.")
    return preset


def _params(preset: Preset) -> dict[str, Param]:
    declared = msgspec.convert(preset.params, dict[str, Param], from_attributes=True)
    return with_file(declared, takes_file=preset.takes_file)


@contextmanager
def _naming(preset: Preset, *, is_needed: bool) -> Iterator[None]:
    try:
        yield
    except SheetError as error:
        heading = [Problem(f"With the preset {preset.name}:")] * is_needed
        raise SheetError(*heading, *error.problems) from None


def _read(
    place: Place, data: bytes | None, params: Mapping[str, Param], allowed: Uploads, reading: ReadOptions
) -> Sheet:
    """Reads `data` as a sheet, or else, if it is None, reads the folder at `place`."""
    if data is None:
        if reading.tab or reading.columns or reading.hidden_rows or reading.encoding:
            raise misuse("--sheet, --column, --hidden-rows and --encoding are for a sheet, and not a folder.")
        return input_folder.read(place, params, allowed.content_types, reading.kind)
    if reading.kind:
        raise misuse(f"--kind is for a folder, and {place.path.name} is not one.")
    return formats.read(
        place.path.name,
        data,
        params,
        tab=reading.tab,
        columns=reading.columns,
        hidden_rows=reading.hidden_rows,
        encoding=reading.encoding,
    )


def _part(
    client: CommandClient,
    place: Place,
    preset: Preset,
    sheet: Sheet,
    files: Mapping[str, LocalFile],
    takes: int,
    tags: Mapping[str, str],
    choices: Choices,
) -> Part:
    params = _params(preset)
    results, gone = local_files.result_hashes(client, preset.name, sheet.rows)
    hashes = {given: file.sha256 for given, file in files.items()} | results
    sizes = {given: file.path.stat().st_size for given, file in files.items()}
    revisions = {preset.name: preset.revision} | {it.preset: it.revision for it in preset.steps}
    batch = plan_sheet(
        client,
        place.location,
        SheetPreset(preset.name, params, revisions, {it.name: it.depends_on for it in preset.steps}),
        with_takes(sheet.rows, takes),
        Files(hashes, gone, sizes),
        batch_tags(place.path.name) | dict(tags),
        choices,
    )
    batch.refuse_what_cannot_start()
    new = batch.having("new")
    rekeyed = _count_rekeyed(client, batch.rows, new, lambda it: row_keys(preset.name, it, hashes, revisions))
    return Part(preset, params, sheet, batch, rekeyed)


def _filled_from(row: Row, other: Row) -> Row:
    """Adds what another preset read in the same line of the sheet."""
    return msgspec.structs.replace(
        row,
        cells=other.cells | row.cells,
        values=other.values | row.values,
        files=tuple(dict.fromkeys((*row.files, *other.files))),
        sources=other.sources | row.sources,
    )


def _count_rekeyed(
    client: Client, rows: Sequence[RowJob], new: Sequence[RowJob], keys_of: Callable[[list[Row]], list[str]]
) -> int:
    """Counts the rows that are new only because the `key` column was added, removed or swapped.

    Each guess at the earlier key column is tried on a few rows, and only the best on them all.
    """
    if not new:
        return 0
    first, own = new[0].row, {row.key for row in rows}
    ignored = [it for it in first.cells if it not in first.sources.values() and not is_result_column(it)]

    def earlier_keys(column: str | None, some: Sequence[RowJob]) -> set[str]:
        cells = (normal(unwrapped(job.row.cells[column])) if column else "" for job in some)
        rekeyed = [
            msgspec.structs.replace(job.row, key=cell or None) for job, cell in zip(some, cells, strict=True)
        ]
        return set(keys_of(rekeyed)) - own

    sample = new[:: math.ceil(len(new) / _ROWS_SAMPLED)]
    guesses = {it: earlier_keys(it, sample) for it in (None, *ignored[:_COLUMNS_TRIED])}
    found = unthrottled(client.lookup, sorted(set().union(*guesses.values()))).keys()
    best = max(guesses, key=lambda it: len(guesses[it] & found))
    return len(unthrottled(client.lookup, sorted(earlier_keys(best, new)))) if found else 0
