"""Refuses an option that is given twice.

Typer has no public way to see a repeat, so this module alone uses its parser, and its version is bounded.
"""

from collections import Counter
from typing import Any

from typer.core import TyperGroup

from payonce_tools.terminal.exits import WANTS_JSON, misuse


def refuse_repeats(ctx: Any, command: Any, args: list[str]) -> None:
    """Refuses `--preset a --preset b`, since Typer would take the last, which may be the wrong job."""
    while isinstance(command, TyperGroup) and args:
        command, args = command.commands.get(args[0]), args[1:]
    if command is None:
        return
    lenient = command.context_class(command, parent=ctx, resilient_parsing=True)
    values, _, given = command.make_parser(lenient).parse_args(list(args))
    for option, times in Counter(given).items():
        if times > 1 and not (option.multiple or option.is_flag):
            ctx.meta[WANTS_JSON] = values.get("as_json")
            raise misuse(f"{max(option.opts, key=len)} is given more than once, and takes one value.")
