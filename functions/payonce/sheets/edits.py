"""How a sheet's rows differ from those that its batch has on record."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from payonce.core import limits, summary
from payonce.core.batches import BatchRecord, RecordedRow
from payonce.sheets.files import paths_of
from payonce.sheets.identity import canonical_key, hash_of
from payonce.sheets.jobs import RowJob, SheetPreset
from payonce.sheets.lineage import filled_values
from payonce.sheets.model import Row

T = TypeVar("T")

# Short hashes are safe, since a false match withdraws only unpaid work, and the deployment checks each pair
# that `twins` finds.
_HASH_CHARACTERS = 12


def record_of(job: RowJob, preset: SheetPreset, file_hashes: Mapping[str, str]) -> RecordedRow:
    row, values = job.row, filled_values(job.row, file_hashes, preset.params)
    slot = _short(canonical_key(row), row.take)
    steps = (
        _short(step, label, *map(values.get, preset.depends_on[step]))
        for step, label in (job.request.lineage or {}).items()
        if step in preset.depends_on
    )
    return RecordedRow(
        job.key,
        row.number,
        slot,
        revisions=_short({name: it for name, it in preset.revisions.items() if it != 1}),
        texts=_short({name: it for name, it in values.items() if name not in row.files}),
        files=_short({name: values[name] for name in row.files}),
        marks=(*[slot] * (row.key is not None), *steps),
        take=row.take,
        paths=_short(paths_of(row)) if row.files else "",
        title=_short(canonical_key(row) or paths_of(row) or _prompt(row)),
    )


def _prompt(row: Row) -> str | None:
    lead = summary.main_text(row.values.items())
    return lead[1] if lead else None


def dropped(stored: BatchRecord, jobs: Iterable[RowJob]) -> list[RecordedRow]:
    keys = {job.key for job in jobs}
    return [row for row in (*stored.dropped, *stored.rows) if row.key not in keys]


def twins(new: Mapping[int, RecordedRow], gone: Sequence[RecordedRow]) -> dict[int, RecordedRow]:
    """Maps a new row's position to its twin: the dropped row with the same `key`, take and values."""
    return _paired(new, gone, lambda row: (row.slot, row.revisions, row.texts, row.files))


def reasons(
    new: Mapping[int, RecordedRow], gone: Sequence[RecordedRow], rows: Sequence[Row]
) -> dict[int, str]:
    """Says why each new row costs money, by its position, from the dropped row that it is most like."""
    earlier = _paired(
        new,
        gone,
        lambda row: (row.slot, row.texts, row.files),
        lambda row: (row.slot, row.texts, row.paths),
        lambda row: (row.slot, row.texts),
        lambda row: (row.slot, None if row.slot in row.marks else row.number),
    )
    return {place: _reason(row, earlier.get(place), rows[place].take) for place, row in new.items()}


def newest(items: Iterable[T]) -> tuple[T, ...]:
    """Returns the last items, as many as a batch's record holds."""
    return tuple(items)[-limits.BATCH_ROWS :]


def _reason(row: RecordedRow, earlier: RecordedRow | None, take: int) -> str:
    if earlier is not None and row.texts != earlier.texts:
        return "changed cell"
    if earlier is not None and row.files != earlier.files:
        return "changed file"
    if earlier is not None and row.revisions != earlier.revisions:
        return "raised revision"
    return "new take" if take > 1 else "new row"


def _paired(
    new: Mapping[int, RecordedRow],
    gone: Sequence[RecordedRow],
    *likenesses: Callable[[RecordedRow], Hashable],
) -> dict[int, RecordedRow]:
    """Pairs rows by each likeness in turn, among those that the earlier likenesses left unpaired."""
    pairs: dict[int, RecordedRow] = {}
    for likeness in likenesses:
        taken, free = {row.key for row in pairs.values()}, dict[Hashable, list[RecordedRow]]()
        for row in gone:
            if row.key not in taken:
                free.setdefault(likeness(row), []).append(row)
        for place, row in new.items():
            if place not in pairs and (alike := free.get(likeness(row))):
                pairs[place] = alike.pop()
    return pairs


def _short(*parts: object) -> str:
    return hash_of(*parts)[:_HASH_CHARACTERS]
