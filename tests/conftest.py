import gc
import io
import os
import shutil
import signal
import time

import pytest
from hypothesis import settings

from payonce.homes.embedded.secrets import variable
from payonce.homes.telemetry import logger
from payonce.providers import usual_keys
from payonce.providers.description import builtin_names
from payonce_client import homes
from payonce_tools.connection import waiting
from payonce_tools.dev import emulator
from tests.sizes import size
from tests.stack.driver import Driver

collect_ignore = ["platforms"]  # `make platforms` runs these, once it has installed what they need.

emulator.forget_real_credentials()
for _name in (*map(variable, builtin_names()), *usual_keys.VARIABLES.values()):
    os.environ.pop(_name, None)
# The tests that install packages may need the machine's proxy. No host that a test makes up may go to it.
if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
    _direct = "localhost,127.0.0.1,::1,.invalid,.test,.example,example.com"
    _skipped = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*" if _skipped == "*" else f"{_direct},{_skipped}"
# A saver would outlive its test, and move the jobs that the test has left standing. Its own tests turn it on.
os.environ["PAYONCE_SAVER"] = "off"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=size(100, sample=20)
)
settings.load_profile("seeded")

# Under `nohup` or `&` these signals are ignored, and the commands that tests start would inherit that.
# So they get a handler that does nothing, which is not inherited.
for _number in (signal.SIGHUP, signal.SIGINT) if os.name == "posix" else ():
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


def pytest_collection_finish():
    """Exempts what the tests have imported from garbage collection.

    It lives as long as they do, and searching it slows every test.
    """
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)


def pytest_collection_modifyitems(items):
    """Starts the longest files first, so that none is left running alone at the end.

    Those are the files that set their own `timeout`, and then those that need an emulator or a browser.
    """
    longest = {item.path for item in items if item.get_closest_marker("timeout")}
    long = {
        item.path for item in items if item.get_closest_marker("emulator") or "browser" in item.fixturenames
    }
    items.sort(key=lambda item: (item.path not in longest, item.path not in long))
    for item in items:
        if not item.get_closest_marker("xdist_group"):  # A file's tests share its servers.
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


@pytest.fixture(autouse=True)
def _within_one_utc_day(request):
    """Holds back a test that could run into midnight UTC, when caps and reports start afresh.

    `World` has a clock of its own, on which tests/finding/test_spend.py crosses midnight on purpose.
    """
    lasts = request.node.get_closest_marker("lasts")
    if (left := -time.time() % 86_400) < (lasts.args[0] if lasts else 60):
        time.sleep(left + 1)


@pytest.fixture(autouse=True)
def _emulator_only_by_name(request, monkeypatch):
    if not request.node.get_closest_marker("emulator"):
        monkeypatch.setattr(emulator, "endpoint", lambda: pytest.fail("Mark this test `emulator`."))


@pytest.fixture(autouse=True, scope="session")
def _own_settings_folder(tmp_path_factory):
    """Keeps commands out of the developer's own folder of unreported keys and agents' budgets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("settings")))
        yield


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    """Gives a folder for whole environments, and deletes it afterwards.

    Left to pytest, deleting them would hold up the end of a later run.
    """
    folder = tmp_path_factory.mktemp("installs")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def logs():
    """Captures what the handlers log during the test."""
    captured = io.StringIO()
    usual = logger.registered_handler.setStream(captured)
    yield captured
    logger.registered_handler.setStream(usual)


@pytest.fixture
def short_pauses(monkeypatch):
    """Shortens a wait's pauses, since their whole seconds are minutes on a fast clock."""
    monkeypatch.setattr(homes.Home, "longest_pause", 0.1)
    monkeypatch.setattr(waiting, "LONGEST_PAUSE_SECONDS", 0.2)


@pytest.fixture
def deploy(request, short_pauses):
    """Starts deployments, each from the text of a payonce.toml, and stops them after the test.

    They are on the embedded home, unless the test is marked `emulator`.
    """
    kind, drivers = Driver, []
    if request.node.get_closest_marker("emulator"):
        from tests.stack.emulated import EmulatedDriver  # moto is slow to import.

        kind = EmulatedDriver

    def start(toml="", **options):
        drivers.append(kind(toml, **options))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.stop()
