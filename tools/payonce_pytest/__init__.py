"""The `payonce` fixture. pytest imports this at each start, so it imports nothing until a test asks."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from payonce_pytest.fixture import Payonce


@pytest.fixture
def payonce_toml(request: pytest.FixtureRequest) -> Path | None:
    """Finds the config for the `payonce` fixture: the nearest one at or above the test.

    Override this fixture to name another.
    """
    return next(filter(Path.is_file, (it / "payonce.toml" for it in request.path.parents)), None)


@pytest.fixture
def payonce(payonce_toml: Path | None, monkeypatch: pytest.MonkeyPatch) -> Iterator["Payonce"]:
    """Runs payonce with no jobs yet and no real provider. Every client talks to it during the test."""
    from payonce_pytest.fixture import running

    with running(payonce_toml and Path(payonce_toml)) as deployment:
        monkeypatch.setenv("PAYONCE_URL", deployment.url)
        monkeypatch.setenv("PAYONCE_API_KEY", deployment.api_key)
        yield deployment
