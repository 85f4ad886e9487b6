"""A row keeps its job when its key changes and it still means the same. An alias maps its key to the job's.

That happens when a row spells out a default, and when its sheet is read in another code page than before.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from payonce.sheets import files
from payonce.sheets.columns import ALIAS_COLUMN, header_for
from payonce.sheets.identity import row_keys
from payonce.sheets.jobs import RowJob, SheetPreset
from payonce.sheets.model import Row

_CELL = re.compile(r"(row:[0-9a-f]{64}:[0-9]{1,6}) (row:[0-9a-f]{64}:[0-9]{1,6})")


def applied(jobs: Sequence[RowJob], aliases: Mapping[str, str]) -> Iterator[RowJob]:
    """Gives each row the key of its alias, unless another row has that key, since no two rows share a job."""
    taken = {job.key for job in jobs}
    for job in jobs:
        if (key := aliases.get(job.key, job.key)) in taken:
            yield job
        else:
            taken.add(key)
            yield replace(job, key=key)


def cell(own_key: str, job_key: str) -> str | None:
    """Writes a row's alias for a results file, which is another batch when it is run as a sheet."""
    return None if own_key == job_key else f"{own_key} {job_key}"


def in_cells(rows: Sequence[Row]) -> dict[str, str]:
    """Reads a results file's aliases. An edited row has another key, so its alias no longer applies."""
    column = header_for(ALIAS_COLUMN, rows[0].cells if rows else ())
    cells = (row.cells.get(column, "") for row in rows)
    return {found[1]: found[2] for found in map(_CELL.search, cells) if found}


def western_keys(jobs: Sequence[RowJob], preset: SheetPreset, hashes: Mapping[str, str]) -> dict[int, str]:
    """Returns, by position, the key that each row has when read as Windows-1252, if no row has it now."""

    def western(row: Row) -> Row:
        if row.western is None or not hashes.keys() >= set(files.paths_of(row.western)):
            return row
        return replace(row.western, take=row.take)

    if not any(job.row.western for job in jobs):
        return {}
    keys = row_keys(preset.name, (western(job.row) for job in jobs), hashes, preset.revisions)
    taken = {job.key for job in jobs}
    return {place: key for place, key in enumerate(keys) if key not in taken}
