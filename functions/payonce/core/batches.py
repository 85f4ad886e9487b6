"""A batch is one owner's sheet with one preset. Its record says which rows the sheet now holds."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from payonce.core import limits
from payonce.core.job import digest

Hash = Annotated[str, Meta(max_length=16)]
RowKey = Annotated[str, Meta(min_length=1, max_length=100)]
# Further takes go on another line of the grid, so that one line stays small enough for a response.
_TAKES_PER_LINE = 20


class RecordedRow(Struct, frozen=True, array_like=True):
    """A row as hashes, with no cell's value, so that erasing a job leaves nothing of its request here."""

    key: RowKey  # This is the idempotency key of the row's job.
    number: int
    slot: Hash  # This hashes the row's `key` cell and its take.
    revisions: Hash
    texts: Hash  # This hashes the row's values other than files, with the defaults filled in.
    files: Hash
    # A later row that shares a mark replaces this row. The marks are the row's steps, and its slot if it has
    # a `key` cell.
    marks: Annotated[tuple[Hash, ...], Meta(max_length=11)]
    take: int = 1
    paths: Hash = ""  # This hashes the paths of the row's files, and is empty if it has none.
    # This hashes what a person knows the row by: its `key` cell, or else its files' paths or its prompt.
    title: Hash = ""


Rows = Annotated[tuple[RecordedRow, ...], Meta(max_length=limits.BATCH_ROWS)]


class BatchRecord(Struct, frozen=True, forbid_unknown_fields=True):
    # The name says where the sheet is, in words for people to read.
    name: Annotated[str, Meta(min_length=1, max_length=1100)]
    preset: Annotated[str, Meta(min_length=1, max_length=255)]
    rows: Rows = ()
    dropped: Rows = ()  # The sheet no longer has these rows, and their unsent work is not yet withdrawn.
    # If a row is written differently from an earlier one and sends the same, this maps its key to that row's.
    aliases: Annotated[dict[RowKey, RowKey], Meta(max_length=limits.BATCH_ROWS)] = {}
    version: int = 0  # This is the version of the stored record that was read, or that is to be replaced.
    sheet: Hash = ""  # The batches of one sheet share this, whatever their presets.


class Cell(NamedTuple):
    preset: str
    row: RecordedRow


def arrange(records: Iterable[BatchRecord]) -> list[list[Cell]]:
    """Lays out the records of one sheet as lines, each with one row's cells for every preset and take.

    Rows meet by their titles and not by their numbers, since a sheet may be sorted between two presets' runs.
    """
    lines: dict[tuple[str, int, int], list[Cell]] = {}
    for record in records:
        repeats: Counter[tuple[str, int]] = Counter()
        for row in record.rows:
            repeats[same := (row.title or str(row.number), row.take)] += 1
            line = (same[0], repeats[same], (row.take - 1) // _TAKES_PER_LINE)
            lines.setdefault(line, []).append(Cell(record.preset, row))
    return sorted(lines.values(), key=lambda cells: cells[0].row.number)


class Location(NamedTuple):
    """Where a sheet is, so that two sheets with one name are two batches."""

    project: str
    name: str

    @property
    def sheet_id(self) -> str:
        return digest(*self)[:16]

    def batch_id(self, preset: str) -> str:
        return "batch_" + digest(preset, *self)[:32]
