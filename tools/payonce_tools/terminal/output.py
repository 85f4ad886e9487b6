"""Printing. Text from users and providers stays text: it is never Rich markup or a terminal escape.

Results go to standard output. Progress, advice and errors go to standard error.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

# These are controls, line separators, marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_ALIGNED = 60


def plain(value: object) -> str:
    """Returns one line, with anything that a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def plain_json(value: object) -> str:
    """Returns readable JSON, with anything that a terminal would act on written as an escape."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def text(value: object, style: str = "") -> Text:
    return Text("" if value is None else plain(value), style)


def say(line: object = "", style: str = "") -> None:
    out.print(line if isinstance(line, Text) else text(line, style), soft_wrap=True)


def note(line: object = "", style: str = "") -> None:
    err.print(line if isinstance(line, Text) else text(line, style), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2), flush=True)


def print_table(
    headers: Sequence[str] | None, rows: Iterable[Sequence[object]], *, whole: Sequence[int] = (0,)
) -> None:
    """Prints a table. The `whole` columns are never folded, so an id can be copied, and in a pipe none is."""
    cells = [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    if not out.is_terminal:
        _print_unfolded([list(map(text, headers)), *cells] if headers else cells)
        return
    table = Table(box=None, pad_edge=False, show_header=headers is not None, header_style="dim")
    for number, header in enumerate(headers or [""] * max(map(len, cells), default=0)):
        table.add_column(text(header), overflow="fold", no_wrap=number in whole)
    for row in cells:
        table.add_row(*row)
    for segments in out.render_lines(table, out.options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        say(line)


def _print_unfolded(rows: Sequence[Sequence[Text]]) -> None:
    """Aligns the columns, except that a long cell pushes its own row along and widens no other."""
    widths = [
        max((cell.cell_len for cell in column if cell.cell_len <= _WIDEST_ALIGNED), default=0)
        for column in zip_longest(*rows, fillvalue=Text())
    ]
    for row in rows:
        padded = (
            cell.plain + " " * (width - cell.cell_len) for cell, width in zip(row, widths, strict=False)
        )
        say("  ".join(padded).rstrip())
