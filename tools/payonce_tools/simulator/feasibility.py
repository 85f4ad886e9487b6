"""Whether replies can be built from a description at all."""

import re
from uuid import uuid4

from payonce.providers.schema import Description
from payonce_tools.simulator.backwards import field_path, header_name
from payonce_tools.simulator.notes import Notes


class CannotSimulate(Exception):
    """No replies can be built that this description would read."""


def check(provider: str, description: Description, notes: Notes) -> None:
    """Raises CannotSimulate, and names the setting, unless every value has a plain place in a reply."""
    replies = notes.replies
    needed: dict[str, str | None] = {}
    if "accepted" not in replies:
        submit = description.submit
        needed |= {"submit.id": submit.id, "submit.root": submit.root, "submit.poll_url": submit.poll_url}
        needed |= {f"submit.keep.{name}": it for name, it in submit.keep.items()}
    if "succeeded" not in replies:
        first = "poll" if description.is_polled else "submit"
        if description.is_polled and not description.poll.state.startswith("http_status()"):
            needed["poll.state"] = description.poll.state
        needed |= {f"poll.keep.{name}": it for name, it in description.poll.keep.items()}
        names = [first, *(f"result[{index}]" for index in range(len(description.result)))]
        for name, read in zip(names, (description.poll, *description.result), strict=True):
            needed |= {
                f"{name}.root": read.root,
                f"{name}.output": read.output,
                f"{name}.files": read.files,
            }
    if upload := description.upload:
        needed |= {"upload.url": upload.url, "upload.value": upload.value}
    for key, expression in needed.items():
        in_header = key.startswith("submit.") and header_name(expression)
        if expression and field_path(expression) is None and not in_header:
            raise CannotSimulate(
                f"providers.{provider}.{key}: cannot be simulated, because {expression!r} is not a "
                "plain field path such as data.items[0].url. Give the provider's key, or a base_url."
            )
    if notes.id == "{uuid}" and not re.fullmatch(description.id_pattern, str(uuid4())):
        raise CannotSimulate(
            f"providers.{provider}.id_pattern: cannot be simulated, because it does not allow a "
            "UUID. Give the provider's key, or a base_url."
        )
