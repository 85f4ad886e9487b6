"""Fills in the parts of `submit`'s request that need the deployment: its params and files."""

from pathlib import Path
from typing import Any

import payonce_wire as wire
from payonce.config.model import Uploads
from payonce.core.request import RESULT_PREFIX, upload_id_for
from payonce_client import Client, sources
from payonce_tools.terminal import (
    arguments,
    progress,
)
from payonce_tools.terminal.exits import misuse


def preset_and_provider(
    client: Client, like: str, key: str | None, visitor: str | None
) -> tuple[str | None, str]:
    """Returns the preset and provider of a --like job.

    A repeat takes them from its own job, since the source may have expired.
    """
    job = (client.lookup([key], visitor=visitor).get(key) if key else None) or client.get(like)
    return job.preset, job.provider


def params(client: Client, preset: str | None, pairs: list[str]) -> dict[str, Any]:
    declared = next((it.params for it in client.presets().presets if it.name == preset), {})
    values = arguments.parameters(pairs, declared)
    return {name: _file(value) if isinstance(value, Path) else value for name, value in values.items()}


def file_fields(given: list[str], *, by_name: bool) -> dict[str, Any]:
    """Returns the request's field for --file. A preset takes one file, and a provider takes them by name."""
    if not by_name:
        if len(given) > 1:
            raise misuse("--file is given more than once. Give a preset's other files with --param.")
        return {"file": _file(Path(given[0])) if given else None}
    paths = dict(pair.partition("=")[::2] for pair in given)
    if len(paths) < len(given) or not all(name and path for name, path in paths.items()):
        raise misuse("With --provider, --file takes NAME=PATH, once for each {{NAME}} in --input.")
    return {"files": {name: _file(Path(path).expanduser()) for name, path in paths.items()} or None}


def _file(path: Path) -> Path | wire.FileReference:
    """Tells `job:ID`, which names another job's result, from the path of a file to upload."""
    return wire.FileReference(path.as_posix()) if str(path).startswith(f"{RESULT_PREFIX}job_") else path


def examine(client: Client, sizes: dict[str, int], path: sources.Source | str) -> str:
    """Returns the id that uploading the file would give, after checking its type and noting its size."""
    with sources.opened(path) as content:
        Uploads(content_types=client.presets().upload_content_types).check_type(content.content_type)
        sizes[upload_id_for(content.sha256)] = content.size
        return upload_id_for(content.sha256)


def upload(client: Client, visitor: str | None, path: sources.Source | str) -> str:
    assert isinstance(path, Path)
    with progress.transfer(f"Uploading {path.name}") as on_progress:
        return client.upload(path, visitor=visitor, on_progress=on_progress)
