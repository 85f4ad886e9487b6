"""Showing what an edit has changed, and asking whether to pay for it again."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal

import typer

import payonce_wire as wire
from payonce_tools.terminal import output
from payonce_tools.terminal.exits import Failure, misuse

Choice = Literal["keep", "redo"]

Redo = Annotated[bool, typer.Option("--redo", help="Pay again for work that an edit has made outdated.")]
Keep = Annotated[bool, typer.Option("--keep", help="Accept outdated work as it is, until the next edit.")]

_FIELDS_SHOWN = 8


def choice(*, redo: bool, keep: bool) -> Choice | None:
    if redo and keep:
        raise misuse("Give either --redo or --keep.")
    return "redo" if redo else "keep" if keep else None


def changes(plans: Iterable[wire.Plan]) -> Iterator[str]:
    """Yields a line for each field that has changed, with the first job's values."""
    fields: dict[tuple[str | None, str], list[wire.Change]] = {}
    for change in (change for plan in plans for change in plan.changes):
        fields.setdefault((change.step, change.field), []).append(change)
    for (step, field), alike in list(fields.items())[:_FIELDS_SHOWN]:
        first, example = alike[0], ", for example," if len(set(alike)) > 1 else ""
        place = f"{field} of step {step}" if step and field != "step" else field
        yield f"{place}{example} was {first.was or 'not set'}, and is now {first.now or 'not set'}."
    if (more := len(fields) - _FIELDS_SHOWN) > 0:
        yield f"And {more:,} more."


def print_changes(heading: str, plans: Iterable[wire.Plan], write: Callable[[str, str], None]) -> None:
    write(heading, "yellow")
    for line in changes(plans):
        write(f"  {line}", "yellow")


def warn_of_old_requests(plans: Iterable[wire.Plan]) -> None:
    """Warns that another attempt sends what its job stored, if the preset has been edited since."""
    if edited := [plan for plan in plans if plan.outdated]:
        heading = f"The old request is sent again for {len(edited):,}, whose preset has been edited."
        print_changes(heading, edited, output.note)
        advice = "To send it as it is now, run its sheet with --retry-failed, or its `submit` with --redo."
        output.note(f"  {advice}", "yellow")


def ask(what: str, price: str, details: Iterable[str] = ()) -> Choice:
    """Asks whether to redo or keep. --yes does not answer this, since neither is safe to assume."""
    if not sys.stdin.isatty():
        hints = (*details, f"To pay again, add --redo. {price}", "To accept what there is, add --keep.")
        raise Failure(f"{what} Nothing was paid.", *hints, code="outdated")
    output.note(f"{what} A redo pays again. {price}", "yellow")
    while (answer := typer.prompt("Type redo, keep or quit", err=True).strip().lower()) != "quit":
        if answer in ("redo", "keep"):
            return "redo" if answer == "redo" else "keep"
    raise Failure("Nothing was done.", code="outdated")
