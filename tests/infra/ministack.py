"""ministack on loopback. It pins botocore, so `make install` gives it an environment of its own."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.harness import eventually
from tests.infra.commands import sealed_environment
from tests.infra.templates import ROOT

PYTHON = ROOT / ".tools/ministack/bin/python"


@contextmanager
def ministack(folder):
    """Yields the environment for its clients. Its log, the functions' included, is in `folder`."""
    assert PYTHON.exists(), "ministack is not installed: run `make install`"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = sealed_environment(folder, f"http://127.0.0.1:{port}")
    (scratch := folder / "ministack").mkdir()
    own = {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "TMPDIR": str(scratch),
        # It would otherwise look for containers of its own to remove from a developer's Docker.
        "DOCKER_HOST": f"unix://{scratch}/no-docker",
    }
    with (folder / "ministack.log").open("w") as log:
        server = subprocess.Popen(
            [PYTHON, "-m", "ministack"],
            cwd=scratch,
            env=environment | own,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        eventually(lambda: _listens(server, port), 120)
        yield environment
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # with the functions, which are its children
        server.wait()


def _listens(server, port):
    assert server.poll() is None, "ministack stopped; see ministack.log"
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
