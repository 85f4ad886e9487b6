"""The commands as they are with no extra installed."""

import subprocess
import sys

from tests.stack.command_line import environment
from tests.stack.driver import SUME

SLOW_OR_OPTIONAL = ("moto", "aws_cdk", "boto3", "mcp")


def without(modules, *arguments, stack=None):
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); import payonce_tools.cli.__main__"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=environment(stack), capture_output=True, text=True, timeout=120)


def test_help_and_client_commands_import_nothing_slow_or_optional(deploy):
    assert "submit" in without(SLOW_OR_OPTIONAL, "--help").stdout
    assert '"jobs": []' in without(SLOW_OR_OPTIONAL, "list", "--json", stack=deploy(SUME)).stdout


def test_a_missing_extra_is_named():
    result = without(("moto",), "dev")
    assert result.returncode == 1
    assert "`local` extra" in result.stderr
    assert "pip install -e '.[local]'" in result.stderr
    assert "`mcp` extra" in without(("mcp",), "mcp").stderr


def test_a_command_at_a_deployment_loads_neither_the_service_nor_what_reads_a_sheet(deploy):
    unused = ("payonce_tools.batch", "payonce.sheets.reader", "payonce_tools.host", "aws_lambda_powertools")
    assert '"jobs": []' in without(unused, "list", "--json", stack=deploy(SUME)).stdout
