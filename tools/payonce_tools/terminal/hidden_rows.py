"""Asks whether to run a workbook's hidden rows, since a filter may choose rows or be only for viewing."""

import sys
from collections.abc import Sequence
from enum import StrEnum

import typer

from payonce.core.wording import row_numbers
from payonce_tools.terminal.exits import Failure


class HiddenRows(StrEnum):
    SKIP = "skip"
    RUN = "run"


def ask(numbers: Sequence[int]) -> HiddenRows:
    """Asks with no default, and --yes does not answer, since either answer may be the wrong one."""
    found = f"The sheet has hidden or filtered rows: {row_numbers(numbers)}."
    if not sys.stdin.isatty():
        advice = "Add --hidden-rows skip to leave them out, or --hidden-rows run to run them too."
        raise Failure(f"Nothing was done. {found}", advice, code="hidden_rows")
    return HiddenRows.RUN if typer.confirm(f"{found} Run them too?", None, err=True) else HiddenRows.SKIP
