"""Job servers that others wrote, described only in TOML."""

import csv
import hashlib
import os
import re
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from tests.harness import eventually
from tests.homes.commands import Command
from tests.homes.project import SERVERS_PYTHON
from tests.programs import free_port

EXAMPLE = Path(__file__).parents[2] / "examples/bentoml"
RUNPOD_HANDLER = """
import runpod
runpod.serverless.start({"handler": lambda job: {"backwards": job["input"]["text"][::-1]}})
"""
RUNPOD = """
[providers.pod]
base_url = "http://127.0.0.1:%d"
first_wait_seconds = 1
submit = { path = "/run", body = "{input: input}", id = "id" }
[providers.pod.poll]
method = "POST"
path = "/status/{id}"
state = "status"
running = ["IN_QUEUE", "IN_PROGRESS"]
succeeded = ["COMPLETED"]
failed = ["FAILED"]
output = "output"
"""


@pytest.fixture
def start_server(tmp_path):
    started = []

    def start(line, ready_path):
        port = free_port()
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        environment |= {"BENTOML_DO_NOT_TRACK": "true", "BENTOML_HOME": str(tmp_path / "bentoml")}
        arguments = [str(SERVERS_PYTHON), *line.format(port=port).split()]
        started.append(server := Command(arguments, tmp_path, environment, start_new_session=True))

        def is_ready():
            assert server.poll() is None, server.text
            with suppress(ConnectionError, requests.ConnectionError):
                # A connection is far cheaper than a request.
                socket.create_connection(("127.0.0.1", port)).close()
                return requests.get(f"http://127.0.0.1:{port}{ready_path}", timeout=60).ok

        eventually(is_ready)
        return server, port

    yield start
    for server in started:
        server.terminate()
        try:
            server.wait(30)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_the_bentoml_example_survives_a_kill_with_each_photo_sent_at_most_once(new_project, start_server):
    project = new_project()
    shutil.copytree(
        EXAMPLE, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".payonce", "out")
    )
    server, port = start_server("-m bentoml serve --host 127.0.0.1 --port {port} service:Sketcher", "/readyz")
    config = project.path / "payonce.toml"
    config.write_text(config.read_text().replace(":3000", f":{port}"))
    line = "batch photos.csv --preset sketch --download out --yes"

    doomed = project.start(line)
    eventually(lambda: "sketching" in server.text and "running" in project.statuses().values())
    doomed.kill()
    assert list(project.statuses().values()) != ["succeeded"] * 5
    project.run(line, 0, 4)

    worked_on = re.findall(r"sketching (\w{64})", server.text)
    assert len(worked_on) == len(set(worked_on))
    rows = list(csv.DictReader((project.path / "photos.results.csv").read_text("utf-8-sig").splitlines()))
    saved = [row for row in rows if row["payonce_status"] != "unconfirmed"]
    assert (len(rows), {row["payonce_status"] for row in saved}) == (5, {"succeeded"})
    for row in saved:
        assert hashlib.sha256((project.path / row["photo"]).read_bytes()).hexdigest() in worked_on
        assert row["payonce_files"].endswith(".png")
        assert (project.path / row["payonce_files"]).read_bytes().startswith(b"\x89PNG")


def test_runpods_local_server_finishes_a_job(new_project, start_server):
    project = new_project()
    (project.path / "handler.py").write_text(RUNPOD_HANDLER)
    _, port = start_server(
        "handler.py --rp_serve_api --rp_api_host 127.0.0.1 --rp_api_port {port}", "/openapi.json"
    )
    (project.path / "payonce.toml").write_text(RUNPOD % port)

    job = project.run("""submit --provider pod --input '{"text": "stressed"}' --json""").json
    assert (job["status"], job["output"]) == ("succeeded", {"backwards": "desserts"})
