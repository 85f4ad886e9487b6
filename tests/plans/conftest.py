from contextlib import ExitStack, closing

import pytest

from tests.homes.workshop import open_workshop


@pytest.fixture
def workshop(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(open_workshop(tmp_path / "project", **options)))
