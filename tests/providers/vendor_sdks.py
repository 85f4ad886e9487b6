"""Drives each vendor's own SDK, or else Vercel's, against a simulated provider, for tests and benchmarks.

with sdk_for(simulator, retries=False) as sdk:
    job_id = sdk.submit("a fox")  # raises whatever the SDK raises
    links = sdk.wait(job_id)
"""

import importlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from payonce_tools.simulator import Simulator
from tests.homes.project import SERVERS_PYTHON


@dataclass(frozen=True)
class Sdk:
    client: Any
    # This takes a prompt and an optional webhook_url, and gives the provider's id.
    submit: Callable[..., str]
    wait: Callable[[str], list[str]]  # This polls until the job ends, and gives its links.
    cancel: Callable[[str], object] | None = None
    upload: Callable[[Path], str] | None = None  # This gives what stands for the file in an input.


# With this endpoint, and this input apart from its prompt, payonce makes the same job as the vendor's SDK.
SAME_JOB: dict[str, tuple[str | None, dict[str, Any]]] = {
    "sume": ("video-router/generate", {"model": "seedance-2.5", "duration": 5, "resolution": "480p"}),
    "replicate": ("acme/painter", {}),
    "fal": ("fal-ai/flux/dev", {}),
    "runway": ("text_to_video", {"model": "gen4.5", "ratio": "1280:720", "duration": 4}),
    "luma": (None, {"model": "ray-3.2", "type": "video"}),
    "openrouter": (None, {"model": "google/veo-3.1"}),
}
# These vendors take no idempotency key, so one lost reply costs a second charge or a job.
VENDORS = tuple(vendor for vendor in SAME_JOB if vendor != "sume")

_PAUSE_SECONDS = 0.002


def same_input(vendor: str, prompt: str) -> dict[str, Any]:
    return {"promptText" if vendor == "runway" else "prompt": prompt, **SAME_JOB[vendor][1]}


@contextmanager
def sdk_for(simulator: Simulator, *, retries: bool = True) -> Iterator[Sdk]:
    """Gives the vendor's SDK on its defaults, or with retries off. Only its pauses are shortened.

    Replicate's never retries a submit, and fal's has no switch, so its constant is patched. OpenRouter's
    retries for an hour: give it no fault that lasts. The patches are global, so use one per vendor at a time.
    """
    _check_loopback(simulator)
    build = {
        "sume": _sume,
        "replicate": _replicate,
        "fal": _fal,
        "runway": _runway,
        "luma": _luma,
        "openrouter": _openrouter,
    }
    with ExitStack() as stack:
        yield build[simulator.kind](simulator, retries, stack)


def vertex_video(simulator: Simulator, project: str, model: str, prompt: str, image: bytes) -> Any:
    """Makes a video with Google's SDK, and returns the ended operation.

    The SDK signs in with the simulator's own service account.
    """
    from google import genai
    from google.oauth2.service_account import Credentials

    _check_loopback(simulator)
    account: Any = Credentials
    credentials = account.from_service_account_info(
        json.loads(simulator.api_key), scopes=["https://www.googleapis.com/auth/cloud-platform"]
    )
    # With a token in hand, the SDK has no cause to call anything but the simulator.
    credentials.refresh(importlib.import_module("google.auth.transport.requests").Request())
    token = importlib.import_module("google.oauth2.credentials").Credentials(credentials.token)
    options: Any = {"base_url": simulator.url, "api_version": "v1"}
    source: Any = {"prompt": prompt, "image": {"image_bytes": image, "mime_type": "image/jpeg"}}
    with genai.Client(
        vertexai=True, project=project, location="us-central1", credentials=token, http_options=options
    ) as client:
        started = client.models.generate_videos(model=model, source=source)
        return _until(lambda: client.operations.get(started), lambda operation: operation.done)


def openai_client(simulator: Simulator) -> Any:
    import openai

    _check_loopback(simulator)
    return openai.OpenAI(api_key=simulator.api_key, base_url=simulator.base_url)


def gemini_client(simulator: Simulator) -> Any:
    from google import genai

    _check_loopback(simulator)
    # Version v1 lacks the preview models.
    options: Any = {"base_url": simulator.url, "api_version": "v1beta"}
    return genai.Client(vertexai=False, api_key=simulator.api_key, http_options=options)


def node_result(simulator: Simulator, model: str, prompt: str) -> bytes:
    """Runs a job with a client on Node.js, and returns its file, link or text."""
    program = Path(__file__).with_name("node_clients.mjs")
    return _run(
        simulator, "node", program, simulator.kind, simulator.base_url, simulator.api_key, model, prompt
    )


def runpod_output(simulator: Simulator, endpoint: str, to_finish: object, to_cancel: object) -> bytes:
    """Runs one job and cancels another, with the SDK that came with RunPod's local server."""
    program = """if True:
        import json, sys, runpod
        runpod.endpoint_url_base, runpod.api_key, name, to_finish, to_cancel = json.loads(sys.argv[1])
        endpoint = runpod.Endpoint(name)
        job = endpoint.run(to_finish)
        while job.status() in ("IN_QUEUE", "IN_PROGRESS"):
            pass
        print(json.dumps(job.output()))
        endpoint.run(to_cancel).cancel()
    """
    arguments = json.dumps([simulator.base_url, simulator.api_key, endpoint, to_finish, to_cancel])
    return _run(simulator, SERVERS_PYTHON, "-c", program, arguments)


def _run(simulator: Simulator, *command: str | Path) -> bytes:
    """Runs a client in an empty home folder, so that it finds no key or address of the user's."""
    _check_loopback(simulator)
    with TemporaryDirectory() as home:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "RUNPOD_ENDPOINT_BASE_URL": simulator.base_url,
        }
        return subprocess.check_output(command, env=environment, timeout=120)


def _check_loopback(simulator: Simulator) -> None:
    if urlsplit(simulator.base_url).hostname != "127.0.0.1":
        raise ValueError("Start the simulator first: the SDKs may only be pointed at loopback.")


def _load(stack: ExitStack, package: str, *sleepers: str) -> Any:
    hurried = SimpleNamespace(**{**vars(time), "sleep": lambda _: time.sleep(_PAUSE_SECONDS)})
    for module in sleepers:
        stack.enter_context(
            mock.patch.object(importlib.import_module(f"{package}.{module}"), "time", hurried)
        )
    return importlib.import_module(package)


def _until(read: Callable[[], Any], has_ended: Callable[[Any], bool]) -> Any:
    """Polls until the job ends, for the SDKs that have no wait loop of their own."""
    while not has_ended(job := read()):
        time.sleep(_PAUSE_SECONDS)
    return job


def _sume(simulator: Simulator, retries: bool, stack: ExitStack) -> Sdk:
    sume = _load(stack, "sume_client", "http.client", "http.transport")
    client = sume.SyncClient(base_url=simulator.base_url, api_key=simulator.api_key)
    stack.callback(client._client.close)
    stack.callback(client._upload_client.close)
    if not retries:
        client._transport = sume.http.transport.HttpTransport(
            client._client, sume.http.retry.ExponentialBackoffRetry(0)
        )

    def submit(prompt: str, webhook_url: str | None = None) -> str:
        input = same_input("sume", prompt)
        return str(client.submit(input["model"], input, webhook_url=webhook_url).request_id)

    def wait(job_id: str) -> list[str]:
        return [artifact["url"] for artifact in client.result(job_id)["result"]["artifacts"]]

    return Sdk(client, submit, wait, client.cancel, client.upload_file)


def _replicate(simulator: Simulator, retries: bool, stack: ExitStack) -> Sdk:
    client = _load(stack, "replicate", "prediction").Client(simulator.api_key, base_url=simulator.base_url)
    stack.callback(client._client.close)

    def submit(prompt: str, webhook_url: str | None = None) -> str:
        hook = {"webhook": webhook_url, "webhook_events_filter": ["completed"]} if webhook_url else {}
        model = SAME_JOB["replicate"][0]
        return str(client.models.predictions.create(model, input={"prompt": prompt}, **hook).id)

    def wait(job_id: str) -> list[str]:
        prediction = client.predictions.get(job_id)
        prediction.wait()
        return [prediction.output] if prediction.output else []

    return Sdk(
        client, submit, wait, client.predictions.cancel, lambda path: client.files.create(path).urls["get"]
    )


def _fal(simulator: Simulator, retries: bool, stack: ExitStack) -> Sdk:
    fal = _load(stack, "fal_client", "client")
    stack.enter_context(mock.patch("fal_client.client.QUEUE_URL_FORMAT", f"{simulator.base_url}/"))
    stack.enter_context(mock.patch("fal_client.client.REST_URL", simulator.base_url))
    if not retries:
        stack.enter_context(mock.patch("fal_client.client.MAX_ATTEMPTS", 1))
    client, app = fal.SyncClient(key=simulator.api_key), SAME_JOB["fal"][0]
    stack.callback(client._client.close)

    def submit(prompt: str, webhook_url: str | None = None) -> str:
        return str(client.submit(app, {"prompt": prompt}, webhook_url=webhook_url).request_id)

    def wait(job_id: str) -> list[str]:
        return [client.result(app, job_id)["images"][0]["url"]]

    def upload(path: Path) -> str:
        return str(client.upload_file(path, repository="fal", fallback_repository=[]))

    return Sdk(client, submit, wait, lambda job_id: client.cancel(app, job_id), upload)


def _runway(simulator: Simulator, retries: bool, stack: ExitStack) -> Sdk:
    runway = _load(stack, "runwayml", "_base_client", "lib.polling")
    options = {} if retries else {"max_retries": 0}
    client = stack.enter_context(
        runway.RunwayML(api_key=simulator.api_key, base_url=simulator.base_url, **options)
    )

    def submit(prompt: str, webhook_url: str | None = None) -> str:
        return str(client.text_to_video.create(prompt_text=prompt, **SAME_JOB["runway"][1]).id)

    def wait(job_id: str) -> list[str]:
        return list(client.tasks.retrieve(job_id).wait_for_task_output().output)

    return Sdk(
        client, submit, wait, client.tasks.delete, lambda path: client.uploads.create_ephemeral(file=path).uri
    )


def _luma(simulator: Simulator, retries: bool, stack: ExitStack) -> Sdk:
    luma = _load(stack, "luma_agents", "_base_client")
    options = {} if retries else {"max_retries": 0}
    client = stack.enter_context(
        luma.Luma(auth_token=simulator.api_key, base_url=simulator.base_url, **options)
    )

    def submit(prompt: str, webhook_url: str | None = None) -> str:
        return str(client.generations.create(**same_input("luma", prompt)).id)

    def wait(job_id: str) -> list[str]:
        job = _until(lambda: client.generations.get(job_id), lambda job: job.state in ("completed", "failed"))
        return [output.url for output in job.output]

    return Sdk(client, submit, wait)


def _openrouter(simulator: Simulator, retries: bool, stack: ExitStack) -> Sdk:
    openrouter = _load(stack, "openrouter", "utils.retries")
    options = {} if retries else {"retry_config": None}
    client = stack.enter_context(
        openrouter.OpenRouter(api_key=simulator.api_key, server_url=simulator.base_url, **options)
    )

    def submit(prompt: str, webhook_url: str | None = None) -> str:
        hook = {"callback_url": webhook_url} if webhook_url else {}
        return str(client.video_generation.generate(**same_input("openrouter", prompt), **hook).id)

    def wait(job_id: str) -> list[str]:
        job = _until(
            lambda: client.video_generation.get_generation(job_id=job_id),
            lambda job: job.status not in ("pending", "in_progress"),
        )
        return list(job.unsigned_urls or [])

    return Sdk(client, submit, wait)
