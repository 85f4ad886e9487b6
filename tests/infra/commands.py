"""The real `cdk` and `payonce` commands, and an environment from which no AWS account can be reached."""

import os
import sys
from pathlib import Path

from tests.programs import ROOT

CDK = [ROOT / "node_modules/.bin/cdk", "--no-notices", "--no-version-reporting"]
PAYONCE = Path(sys.executable).with_name("payonce")


def sealed_environment(folder, endpoint):
    """Returns an environment that sends every AWS call to `endpoint`, and lets the CDK call nobody else."""
    ours = ("AWS_", "CDK_", "PAYONCE_", "PYTHONPATH", "VIRTUAL_ENV")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "CDK_HOME": str(folder / "cdk-home"),
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "CDK_DISABLE_VERSION_CHECK": "true",
        "CDK_VALIDATION": "false",  # The CDK's validator is slow to start, and only ever warns.
    }
