from types import SimpleNamespace

import pytest

from payonce_client import Client
from tests.stack.driver import SELFIE, SUME, Driver
from tests.stack.relay import Relay, skip_pauses


@pytest.fixture(autouse=True)
def _with_short_pauses(short_pauses):
    pass


@pytest.fixture(scope="module")
def stack():
    with Driver(SUME + SELFIE) as driver:
        yield driver


@pytest.fixture
def client(stack):
    return Client(stack.api_url, stack.api_key)


@pytest.fixture
def flaky(stack, monkeypatch):
    """Gives a client whose calls to the API and to storage each go through a relay."""
    s3 = Relay(stack.files_url)
    api = Relay(stack.api_url, lambda body: body.replace(stack.files_url.encode(), s3.url.encode()))
    yield SimpleNamespace(
        client=Client(api.url, stack.api_key), api=api, s3=s3, pauses=skip_pauses(monkeypatch)
    )
    api.stop()
    s3.stop()
