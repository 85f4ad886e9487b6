"""`payonce saver`."""

from typing import Annotated

import msgspec
from typer import Option

from payonce.homes.embedded import folder
from payonce_tools.connection import embedded
from payonce_tools.host import savers
from payonce_tools.terminal import output
from payonce_tools.terminal.options import Data, Json


def saver(
    stop: Annotated[bool, Option("--stop", help="Stop every saver. This cancels no job.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show or stop the background saver. It saves paid results after a command has ended."""
    data = embedded.require_data_folder(data)
    opened = folder.Folder(data)
    found = savers.stop_all(opened) if stop else list(savers.running(opened).values())
    if as_json:
        output.print_json({"stopped" if stop else "savers": msgspec.to_builtins(found)})
        return
    for one in found:
        doing = f"saving results from {', '.join(one.providers)}" if one.providers else "about to exit"
        output.say(f"Stopped process {one.pid}." if stop else f"Process {one.pid} is {doing}.")
    if not found:
        output.say("No background saver is running.")
    elif stop:
        output.note("Results that are not saved may now expire. `payonce watch` or `serve` saves them.")
    else:
        output.note(f"Its jobs: payonce list --status running. Its log: {opened.path / savers.LOG}")
