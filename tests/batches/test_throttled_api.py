"""A batch's own jobs can use up a new account's Lambda concurrency while it is still starting rows."""

from unittest import mock

import pytest

from payonce_client import Unavailable
from payonce_client.transport import error_for
from payonce_tools.connection import api
from payonce_wire import Problem


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", mock.Mock())


@pytest.mark.parametrize("status", [429, 500, 503])
def test_the_gateways_own_errors_are_waited_out(status):
    throttled = error_for(status, b'{"message": "Service Unavailable"}', "The API")
    assert api.unthrottled(mock.Mock(side_effect=[throttled] * 8 + ["job"])) == "job"
    with pytest.raises(type(throttled)):
        api.unthrottled(mock.Mock(side_effect=throttled))


def test_an_error_of_payonces_own_is_not():
    problem = Problem("about:blank", "Internal Server Error", 500, "internal_error", "See the log.")
    broken = error_for(500, problem.to_json().encode(), "The API")
    with pytest.raises(Unavailable):
        api.unthrottled(mock.Mock(side_effect=[broken, "job"]))
