"""Turns rows into requests. S3 and the command line both come through here, and so make the same jobs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from payonce.core import limits, presets, tags
from payonce.core.presets import FILE_URL, Param, Value
from payonce.core.request import JobRequest, upload_id_for
from payonce.sheets.columns import PRESET_COLUMN, TAKE_COLUMN, header_for
from payonce.sheets.files import is_result, paths_of
from payonce.sheets.identity import canonical, canonical_key, row_keys
from payonce.sheets.model import Problem, Row, Sheet, SheetError
from payonce.sheets.text import trim
from payonce_wire import media_types


class SheetPreset(NamedTuple):
    """What planning a sheet needs to know of its preset."""

    name: str
    params: Mapping[str, Param]  # These include {{file_url}}, if the preset has it.
    revisions: Mapping[str, int]  # This has the revisions of the preset and of its steps, by name.
    # For a chain, this has the params that each step's result depends on.
    depends_on: Mapping[str, Sequence[str]]


class RowJob(Struct, frozen=True):
    row: Row
    key: str
    request: JobRequest

    @property
    def preset(self) -> str:
        return str(self.request.preset)


def batch_tags(sheet_name: str) -> dict[str, str]:
    return {tags.BATCH: tags.of_sheet(sheet_name)}


def lines_for(preset: str, sheet: Sheet) -> Sheet:
    """Returns the sheet with only the lines that this preset should run.

    A results file has a line for each row and preset, and running it must not repeat a row for each. So a
    preset that the file names takes its own lines, and any other takes each row once. A line that names no
    preset is every preset's.
    """
    column = header_for(PRESET_COLUMN, sheet.columns)
    names = [trim(row.cells.get(column, "")) for row in sheet.rows]
    if preset in names:
        rows = [row for row, name in zip(sheet.rows, names, strict=True) if name in (preset, "")]
    else:
        rows, seen, taken = [], Counter[object](), Counter[object]()
        for row, name in zip(sheet.rows, names, strict=True):
            same = (
                canonical_key(row),
                row.take,
                *((param, canonical(it)) for param, it in row.values.items()),
            )
            seen[name, same] += 1
            if not name or seen[name, same] > taken[same]:
                taken[same] += bool(name)
                rows.append(row)
    notes = [f"Each preset takes only its own lines, by {PRESET_COLUMN}."] * (len(rows) < len(sheet.rows))
    return msgspec.structs.replace(sheet, rows=tuple(rows), notes=(*sheet.notes, *notes))


def with_takes(rows: Sequence[Row], takes: int) -> list[Row]:
    if takes == 1:
        return list(rows)
    if any(row.take != 1 for row in rows):
        raise SheetError(Problem("says which take each row is, so leave out --takes", column=TAKE_COLUMN))
    if len(rows) * takes > limits.BATCH_ROWS:
        raise SheetError(
            Problem(f"{takes:,} takes make more than {limits.BATCH_ROWS:,} jobs; split the file")
        )
    return [msgspec.structs.replace(row, take=take) for row in rows for take in range(1, takes + 1)]


def row_jobs(
    preset: str,
    rows: Sequence[Row],
    file_hashes: Mapping[str, str],
    shared_tags: Mapping[str, str] | None = None,
    revisions: Mapping[str, int] | None = None,
) -> list[RowJob]:
    """Makes each row's key and request. A row's own tags override `shared_tags`."""
    keys = row_keys(preset, rows, file_hashes, revisions)
    jobs = [
        RowJob(row, key, _request(preset, row, file_hashes, {**(shared_tags or {}), **row.tags}))
        for row, key in zip(rows, keys, strict=True)
    ]
    crowded = f"would have more than {tags.MOST} tags, with `{tags.BATCH}` and any given with --tag"
    refuse_if_any(Problem(crowded, it.row.number) for it in jobs if len(it.request.tags or ()) > tags.MOST)
    message = f"makes a request larger than {limits.REQUEST_BYTES // limits.KB} KB"
    if too_large := [job for job in jobs if len(msgspec.json.encode(job.request)) > limits.REQUEST_BYTES]:
        raise SheetError(*(Problem(message, job.row.number) for job in too_large))
    return jobs


def with_take_filled_in(job: RowJob, preset: SheetPreset) -> RowJob:
    """Gives {{take}} the row's take, unless the row has a cell for it."""
    if not presets.has_take_blank(preset.params):
        return job
    params = {presets.TAKE: job.row.take, **(job.request.params or {})}
    return msgspec.structs.replace(job, request=msgspec.structs.replace(job.request, params=params))


def refusal_problem(row: Row, code: str, message: str) -> Problem:
    """Turns the deployment's refusal of a row into a problem, at the cell that caused it if that is clear."""
    if code in ("no_estimate", "model_retired"):
        return Problem(message)
    texts = {name: str(value) for name, value in row.values.items() if name not in row.files}
    suspects = []
    if code == "request_too_large":
        suspects = sorted(texts, key=lambda name: len(texts[name]))[-1:]
    elif code == "loopback_link":
        suspects = [name for name, text in texts.items() if text.lower().startswith(("http://", "https://"))]
    return Problem(message, row.number, row.sources[suspects[0]] if len(suspects) == 1 else None)


def refuse_if_any(problems: Iterable[Problem]) -> None:
    if distinct := list(dict.fromkeys(problems)):
        raise SheetError(*distinct)


def _request(preset: str, row: Row, file_hashes: Mapping[str, str], given: dict[str, str]) -> JobRequest:
    params: dict[str, Value] = dict(row.values)
    for name, path in zip(row.files, paths_of(row), strict=True):
        params[name] = path if is_result(path) else upload_id_for(file_hashes[path])
    upload_id = params.pop(FILE_URL, None)
    paths = {name: path for name, path in zip(row.files, paths_of(row), strict=True) if not is_result(path)}
    # The request must not hold the row's number. A row that was moved would then be another request, which
    # its key would refuse, and the provider would be sent another idempotency key for it.
    return JobRequest(
        preset=preset,
        params=params,
        upload_id=None if upload_id is None else str(upload_id),
        metadata=None if row.key is None else {"row_key": row.key},
        tags=given,
        file_names={name: media_types.shown_name(path) for name, path in paths.items()} or None,
    )
