"""Where a client's calls go: to a URL, or to payonce run inside this process on a data folder."""

import math
import os
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Protocol

from payonce_client.errors import PayonceError
from payonce_client.transport import Api
from payonce_client.waiting import Listening
from payonce_wire import Job

_FOLDER = ".payonce"
# The `payonce` package registers here a context manager that takes a data folder and gives a Runner.
_RUNNER_ENTRY_POINTS = "payonce_client.runners"


class Home:
    """A deployment that runs by itself."""

    longest_pause = math.inf  # A wait pauses for at most this many seconds between polls.
    listening: Listening | None = None  # Only payonce in this process can say at once that a job has ended.

    def __init__(self, url: str, token: str) -> None:
        self._api = Api(url, token)

    @property
    def api(self) -> Api:
        return self._api

    def paid_for(self, job: Job) -> None:
        """Tells the home that the caller has started, retried, resumed or resolved this job."""

    def waiting_for(self, job: Job) -> None:
        """Raises if nothing that is running would ever move the job on. A wait calls this at each poll."""

    def close(self) -> None:
        pass


class _Runner(Protocol):
    """What the client needs of payonce when it runs in this process."""

    url: str
    api_key: str
    listening: Listening

    def take_on(self, jobs: Iterable[Job]) -> bool: ...
    def check_can_wait(self, *jobs: Job) -> None: ...


class Embedded(Home):
    """A data folder. payonce starts at the first call, so that making a client at import runs nothing."""

    longest_pause = 1  # A poll costs nothing here.

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._runner: _Runner | None = None
        self._opened = ExitStack()
        self._lock = threading.Lock()
        self.listening = lambda listener: self._started().listening(listener)

    @property
    def api(self) -> Api:
        runner = self._started()
        return Api(runner.url, runner.api_key)

    def paid_for(self, job: Job) -> None:
        self._started().take_on([job])

    def waiting_for(self, job: Job) -> None:
        self._started().check_can_wait(job)

    def close(self) -> None:
        with self._lock:
            opened, self._runner = self._opened.pop_all(), None
        opened.close()

    def _started(self) -> _Runner:
        with self._lock:
            if self._runner is None:
                if not (installed := metadata.entry_points(group=_RUNNER_ENTRY_POINTS)):
                    advice = "Install it, or set PAYONCE_URL to use a deployment."
                    message = f"Running the jobs in {self._folder} needs the `payonce` package. {advice}"
                    raise PayonceError("not_configured", message)
                self._runner = self._opened.enter_context(installed["folder"].load()(self._folder))
            return self._runner


# The pytest fixture sets this, so that no client in a test can reach a real deployment.
stand_in: Home | None = None


def choose(url: str | None, token: str | None, folder: str | os.PathLike[str] | None) -> Home:
    """Chooses a client's home as a command would.

    It never makes a data folder, since a new one would pay for old keys again.
    """
    if folder is not None:
        if url is not None or token is not None:
            raise PayonceError("not_configured", "Give either a URL and a token, or a folder.")
        return Embedded(data_folder(folder))
    if url is None and token is None and not url_is_set():
        for place in (here := Path.cwd(), *here.parents):
            if (place / _FOLDER).is_dir():
                return Embedded(place / _FOLDER)
        message = "There is no data folder here or above, and PAYONCE_URL is not set."
        raise PayonceError("not_configured", message)
    return Home(_setting(url, "PAYONCE_URL"), _setting(token, "PAYONCE_API_KEY"))


def url_is_set() -> bool:
    return bool(os.environ.get("PAYONCE_URL", "").strip())


def data_folder(given: str | os.PathLike[str]) -> Path:
    """Returns the data folder, given either that folder or the project that holds it."""
    return inside if (inside := Path(given, _FOLDER)).is_dir() else Path(given)


def api_of(own: Home) -> Api:
    """Returns the API that a client calls, which under the pytest fixture is always the fixture's.

    A client that is already pointed there keeps its own token, which may be a visitor's.
    """
    if stand_in and (isinstance(own, Embedded) or own.api.url != stand_in.api.url):
        return stand_in.api
    return own.api


def _setting(given: str | None, variable: str) -> str:
    value = os.environ.get(variable, "") if given is None else given
    if not value.strip():
        raise PayonceError("not_configured", f"{variable} is not set.")
    return value
