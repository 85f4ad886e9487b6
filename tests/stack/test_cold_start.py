"""What the API's functions leave unloaded until a request needs it."""

import os
import subprocess
import sys

import pytest

SLOW = {
    "aws_lambda_powertools.event_handler",
    "aws_lambda_powertools.utilities.data_classes",
    "aws_lambda_powertools.utilities.parameters",
    "cryptography",
    "jsonschema",
    "jwt",
    "requests",
    "payonce.api.openapi",
}


@pytest.mark.parametrize("function", ["api", "provider_api"])
def test_a_cold_start_imports_nothing_slow_that_few_requests_need(function):
    code = f"import sys, payonce.handlers.{function}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "payonce.api.gateway" in loaded
    assert loaded & SLOW == set()


def test_on_lambda_the_collector_skips_what_was_imported_and_then_runs():
    code = "import gc, payonce.handlers.poll; assert gc.isenabled() and gc.get_freeze_count() > 10_000"
    environment = {**os.environ, "AWS_LAMBDA_FUNCTION_NAME": "poll"}
    assert subprocess.call([sys.executable, "-c", code], env=environment) == 0
