"""Judges an output that came with a status of success and with no file.

A model or a worker chooses its own output, and its provider reports success whenever that code returns. An
output with any field of substance is always a result, whatever its words are.
"""

import re

_ERROR_FIELD = re.compile(r"error(_?(message|msg))?", re.I)
_ERROR_STATUSES = ("error", "failed", "failure")
# These fields describe a run, and are never what was ordered.
_ABOUT_THE_RUN = re.compile(
    r"status|success|ok|code|message|msg|details?|reason|warnings?|errors?(_?(message|msg|code|type))?"
    r"|(error_)?traceback|seeds?|(negative_)?prompt|timings?|has_nsfw_concepts|cost|(job_|request_)?id",
    re.I,
)
_FOR_FILES = re.compile(r"(image|video|audio|file)s?(_?(ur[il]|base64))?s?|urls?", re.I)


def is_error(output: object, *, expects_files: bool) -> bool:
    """Whether the output is nothing but the report of an error.

    Where no file is expected, a status of "failed" may be the answer itself, as in an identity check.
    """
    if not isinstance(output, dict) or _has_substance(output):
        return False
    if any(_ERROR_FIELD.fullmatch(name) and value for name, value in output.items()):
        return True
    says_so = str(output.get("status")).lower() in _ERROR_STATUSES or output.get("success") is False
    return expects_files and (says_so or bool(output.get("errors")))


def is_empty(output: object, *, expects_files: bool) -> bool:
    """Whether an output holds no result.

    Where no file is expected, an empty list or text may be the answer, as when a photo has no faces.
    """
    if not expects_files:
        return output is None or output == {}
    if isinstance(output, dict) and any(map(_FOR_FILES.fullmatch, output)):
        return not _has_substance(output)
    return _is_blank(output)


def _has_substance(fields: dict[str, object]) -> bool:
    return not all(
        value is None or _ABOUT_THE_RUN.fullmatch(name) or (_FOR_FILES.fullmatch(name) and _is_blank(value))
        for name, value in fields.items()
    )


def _is_blank(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_blank, value))
    return value is None or value in ("", {})
