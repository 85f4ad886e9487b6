"""Takes jobs through every handler, each call in a fresh process and followed by its bare twin."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from payonce.config.load import read_toml
from payonce_tools.dev.stack import LocalStack
from payonce_tools.host.gateway import event_for, function_for
from payonce_tools.simulator import Canned, Simulator

_CONFIG = """
[providers.sume]
base_url = "{base_url}"
[presets.animate]
provider = "sume"
input = {{ model = "m", image_url = "{{{{file_url}}}}" }}
"""


class Sample(NamedTuple):
    ratio: float
    megabytes: float


class ColdStarts:
    def __init__(self, stack: LocalStack, config: Path, provider: Simulator) -> None:
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self._stack = stack
        self._provider = provider
        self._environment = {
            **os.environ,
            **{f"PAYONCE_{name.upper()}": value for name, value in asdict(stack.settings).items()},
            "PAYONCE_CONFIG": str(config),
            "PAYONCE_ALLOW_LOOPBACK": "1",
            "AWS_LAMBDA_FUNCTION_NAME": "cold",
            "AWS_ENDPOINT_URL": stack.aws_endpoint,
        }
        # The stack only stores things. Each step is taken from here, one at a time.
        stack.delivery.stop()
        stack.functions.handlers["submit"] = lambda event, context: {"next": "done", "outcome": {}}

    def run_one_job(self, key: str) -> None:
        request = {
            "provider": "sume",
            "input": {"model": "m"},
            "callback_url": f"{self._provider.files_url}/app/hook",
        }
        job_id = self._http("POST", "/v1/jobs", request, key)["id"]
        job = self._stack.services.jobs.get(job_id)
        assert job
        task: dict[str, Any] = {"state": {"job_id": job_id}, "execution": job.watch.execution}
        self._invoke("follow", task | {"task_token": "unused"})
        for step in ("submit", "poll", "save"):
            task["state"] = self._invoke(step, task)
        assert task["state"]["outcome"]["status"] == "succeeded", task
        self._invoke("sweep", {})
        self._invoke("reconcile", _message({"kind": "job", "id": job_id}))
        notice = {"id": "evt_1", "status": "succeeded", "at": self._stack.clock.now()}
        # The provider's file server stands in for the user's app.
        self._provider.inject("store", Canned(204), times=2)
        self._invoke("callback", _message({"job_id": job_id, "notice": notice}))
        self._invoke("give_up", task)
        self._http("GET", f"/v1/jobs/{job_id}")
        self._http("POST", f"/v1/jobs/{job_id}/cancel")
        self._invoke("inbox", _message(self._upload(f"inbox/animate/{key}")))

    def _upload(self, key: str) -> dict[str, Any]:
        s3, bucket = self._stack.aws.client("s3"), self._stack.settings.inbox_bucket
        version = s3.put_object(Bucket=bucket, Key=key, Body=b"a photo")["VersionId"]
        detail = {"bucket": {"name": bucket}, "object": {"key": key, "version-id": version}}
        return {"detail-type": "Object Created", "detail": detail}

    def _http(self, method: str, path: str, body: object = None, key: str = "") -> Any:
        headers = {"Authorization": f"Bearer {self._stack.api_key}", "Idempotency-Key": key}
        event = event_for(method, path, headers.items(), json.dumps(body or {}).encode())
        reply = self._invoke(function_for(method, path), event)
        assert reply["statusCode"] < 300, reply
        return json.loads(reply["body"])

    def _invoke(self, function: str, event: object) -> Any:
        provider, seen = self._provider, len(self._provider.requests)
        result, aws_calls, seconds, megabytes = self._child("real", function, event)
        http_calls = [
            (
                request.method,
                (provider.files_url if request.route in ("download", "store") else provider.url)
                + request.path,
                request.headers,
                request.body,
            )
            for request in provider.requests[seen:]
        ]
        bare_seconds = self._child("bare", aws_calls, http_calls)[2]
        assert not (isinstance(result, dict) and result.get("batchItemFailures")), function
        self.samples[function].append(Sample(seconds / bare_seconds, megabytes))
        return result

    def _child(self, *task: object) -> Any:
        command = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
        done = subprocess.run(command, input=pickle.dumps(task), env=self._environment, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return pickle.loads(done.stdout)


def _message(body: object) -> dict[str, Any]:
    record = {"messageId": "1", "receiptHandle": "r", "attributes": {"ApproximateReceiveCount": "1"}}
    return {"Records": [record | {"body": json.dumps(body)}]}


def measure(rounds: int) -> dict[str, list[Sample]]:
    with tempfile.TemporaryDirectory() as folder, Simulator("sume", duration_seconds=0) as provider:
        provider.webhooks = "off"
        config = Path(folder, "payonce.toml")
        config.write_text(_CONFIG.format(base_url=provider.base_url))
        with LocalStack(read_toml(config), environment={"SUME_API_KEY": provider.api_key}) as stack:
            starts = ColdStarts(stack, config, provider)
            for number in range(rounds):
                starts.run_one_job(f"key-{number}")
    return starts.samples
