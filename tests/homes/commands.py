"""A command in a real process, with its output kept in files."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from tests.harness import eventually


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
            streams = {"stdin": typed, "stdout": out, "stderr": err}
            self.launch(arguments, folder, environment, **streams | options)

    def launch(self, arguments: list[str], folder: Path, environment: Mapping[str, str], **more: Any) -> None:
        super().__init__(arguments, cwd=folder, env=environment, **more)

    @property
    def text(self) -> str:
        return "".join(log.read_text() for log in self._logs)

    @property
    def json(self) -> Any:
        return json.loads(self._logs[0].read_text())

    def until(self, check: Callable[[], object]) -> None:
        """Waits until `check` is true, and fails at once if the command ends first."""

        def arrived() -> object:
            has_ended, found = self.poll() is not None, check()
            assert found or not has_ended, self.text
            return found

        eventually(arrived, seconds=180)

    def ends(self, *codes: int) -> Self:
        if self.wait(timeout=600) not in (codes or (0,)):
            raise AssertionError(f"It exited with {self.returncode}:\n{self.text[-3000:]}")
        return self
