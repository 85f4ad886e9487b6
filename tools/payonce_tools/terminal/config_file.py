"""payonce.toml as a command meets it: its mistakes, and its edits while `serve` or `dev` runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from payonce.core.errors import ConfigError
from payonce.core.wording import counted
from payonce_tools.terminal import output
from payonce_tools.terminal.exits import Failure
from payonce_wire import media_types

T = TypeVar("T")

_LINE_CHARACTERS = 200


class ConfigFile(Generic[T]):
    """Watches a config file.

    Make it before the first `read`, so that an edit during the start is not missed.
    """

    def __init__(self, path: Path, read: Callable[[Path], T]) -> None:
        self._path, self._read = path, read
        self._tried = self._seen = self._contents()

    def reload_if_edited(self, take: Callable[[T], None]) -> None:
        """Reloads the file once two calls have seen the same new bytes.

        A half-written file can be valid and lack its caps.
        """
        before, self._seen = self._seen, self._contents()
        if self._seen != before or self._seen == self._tried:
            return
        try:
            if not self._seen:
                raise ConfigError("it is empty, or cannot be read")
            config = self._read(self._path)
            if self._contents() != self._seen:
                return
            take(config)
        except ConfigError as error:
            failure = _mistakes_in(self._path, error)
            output.say(failure.message, "red")
            for problem in failure.hints if self._path.exists() else ():
                output.say(f"  {problem}")
            output.say("The config from before that edit stays in use.", "yellow")
        else:
            output.say(f"Reloaded {self._path}.", "green")
        self._tried = self._seen

    def _contents(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except OSError:
            return None


@contextmanager
def explaining_mistakes(path: Path) -> Iterator[None]:
    """Turns a ConfigError into a message that names this file, and lists what is wrong with it."""
    try:
        yield
    except ConfigError as error:
        raise _mistakes_in(path, error) from None


def _mistakes_in(path: Path, error: ConfigError) -> Failure:
    problems = [problem.removeprefix(f"{path}: ") for problem in error.problems]
    if not path.exists():
        hint = "Name another with --config, or write one with `payonce init`."
        return Failure(f"There is no {path}.", hint, code="invalid_config")
    count = counted(len(problems), "mistake")
    return Failure(f"{path} has {count}:", *problems, *_quoted_line(path, error), code="invalid_config")


def _quoted_line(path: Path, error: ConfigError) -> list[str]:
    """Quotes the line of a syntax error, so that a pasted no-break space or curly quote shows by its name."""
    if not (place := re.search(r"not valid TOML.*at line (\d+)", str(error))):
        return []
    data = path.read_bytes()
    lines = data.decode(media_types.unicode_encoding(data), errors="replace").split("\n")
    line = lines[min(int(place[1]), len(lines)) - 1].rstrip("\r")[:_LINE_CHARACTERS]
    return [f"line {place[1]}: {line.encode('ascii', 'namereplace').decode()}"]
