"""ministack on loopback. It pins botocore, so `make install` gives it an environment of its own."""

import subprocess
from contextlib import contextmanager

from tests.harness import eventually
from tests.infra.commands import sealed_environment
from tests.programs import ROOT, free_port, is_listening, server

PYTHON = ROOT / ".tools/ministack/bin/python"


@contextmanager
def ministack(folder):
    """Yields the environment for its clients. Its log, the functions' included, is in `folder`."""
    assert PYTHON.exists(), "ministack is not installed: run `make install`"
    port = free_port()
    environment = sealed_environment(folder, f"http://127.0.0.1:{port}")
    (scratch := folder / "ministack").mkdir()
    own = {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "TMPDIR": str(scratch),
        # ministack would otherwise look for containers of its own to remove from a developer's Docker.
        "DOCKER_HOST": f"unix://{scratch}/no-docker",
    }
    options = {"cwd": scratch, "env": environment | own, "stdin": subprocess.DEVNULL}
    with (
        (folder / "ministack.log").open("w") as log,
        server(PYTHON, "-m", "ministack", stdout=log, stderr=log, **options) as process,
    ):
        eventually(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, "ministack stopped; see ministack.log"
        yield environment
