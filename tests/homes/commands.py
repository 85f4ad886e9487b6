"""A command in a real process, with its output kept in files."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self


class Command(subprocess.Popen[bytes]):
    def __init__(
        self,
        arguments: list[str],
        folder: Path,
        environment: Mapping[str, str],
        given: str = "",
        **options: Any,
    ) -> None:
        new_file = partial(tempfile.NamedTemporaryFile, suffix=".log", dir=folder, delete=False)
        with new_file() as typed, new_file() as out, new_file() as err:
            Path(typed.name).write_text(given)
            self._logs = Path(out.name), Path(err.name)
            self.launch(arguments, folder, environment, stdin=typed, stdout=out, stderr=err, **options)

    def launch(self, arguments: list[str], folder: Path, environment: Mapping[str, str], **more: Any) -> None:
        super().__init__(arguments, cwd=folder, env=environment, **more)

    @property
    def text(self) -> str:
        return "".join(log.read_text() for log in self._logs)

    @property
    def json(self) -> Any:
        return json.loads(self._logs[0].read_text())

    def ends(self, *codes: int) -> Self:
        if self.wait(timeout=600) not in (codes or (0,)):
            raise AssertionError(f"It exited with {self.returncode}:\n{self.text[-3000:]}")
        return self
