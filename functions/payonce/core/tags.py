"""Tags: a caller's own short labels on a job, to find it by and to split its spend by."""

import re
from collections.abc import Mapping

from payonce.core.errors import Rejected

MOST = 10
VALUE_CHARACTERS = 120
NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,39}"
BATCH = "batch"  # This tag holds the name of the sheet that a job came from.


def check(tags: Mapping[str, str]) -> None:
    if len(tags) > MOST:
        raise Rejected("invalid_tags", f"A job has at most {MOST} tags, and this one has {len(tags)}.")
    for name, value in tags.items():
        if not re.fullmatch(NAME_PATTERN, name):
            message = f"{name[:60]!r} cannot name a tag. Use up to 40 letters, digits, '_', '.' or '-'."
            raise Rejected("invalid_tags", message)
        if problem := value_problem(name, value):
            raise Rejected("invalid_tags", problem)


def value_problem(name: str, value: str) -> str | None:
    if not 0 < len(value) <= VALUE_CHARACTERS:
        return f"The tag {name} has {len(value)} characters; it takes 1 to {VALUE_CHARACTERS}."
    if re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", value):
        return f"The tag {name} has a line break or another control character."
    return None


def of_sheet(file_name: str) -> str:
    """Makes the `batch` tag of a sheet's jobs. Any file name gives a valid tag."""
    return "".join(it if it.isprintable() else " " for it in file_name)[-VALUE_CHARACTERS:]
