"""`payonce serve`, over HTTP."""

import hashlib
from contextlib import closing
from types import SimpleNamespace

import pytest
import requests
from standardwebhooks import Webhook

from payonce.config.load import parse_config
from payonce.homes.embedded.folder import Folder
from payonce.homes.interfaces import UploadPolicy
from payonce.net.transport import HttpReply
from payonce_client import Client, Refused
from payonce_tools.demo.story import PHOTO
from payonce_tools.host.host import open_home
from payonce_tools.simulator import Simulator
from payonce_tools.simulator.server import SimulatorServer
from tests.harness import eventually
from tests.homes.project import Project

ELSEWHERE = """
[providers.far]
base_url = "https://far.invalid"
submit = { path = "/tasks", id = "id" }
poll = { path = "/tasks/{id}", state = "status", running = ["busy"], succeeded = ["done"] }
[presets.far]
provider = "far"
input = { image = "{{file_url}}" }
[presets.near]
provider = "sume"
input = { image_url = "{{file_url}}" }
"""


def with_more_config(project, text):
    config = project.path / "payonce.toml"
    config.write_text(config.read_text() + text)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with (
        Simulator("luma", duration_seconds=0) as two_origins,
        closing(Project(tmp_path_factory.mktemp("project"), "sume", seconds=0, forked=True)) as project,
    ):
        with_more_config(project, f"{ELSEWHERE}[providers.luma]\nbase_url = '{two_origins.base_url}'")
        project.environment |= {"FAR_API_KEY": "never-sent", "LUMA_API_KEY": two_origins.api_key}
        server, outputs = project.serve()
        with closing(open_home(Folder(project.data), parse_config({}))) as home:
            client = Client(outputs["api_url"], outputs["api_key"])
            yield SimpleNamespace(project=project, server=server, client=client, home=home, **outputs)


def test_the_page_is_served_and_no_key_reaches_the_log(served):
    page = requests.get(served.api_url, timeout=60)
    assert (page.status_code, f"media-src {served.api_url}" in page.headers["Content-Security-Policy"]) == (
        200,
        True,
    )
    assert served.api_url.startswith("http://127.0.0.1:")
    assert served.api_key not in served.server.text


def test_a_callback_reaches_an_app_on_this_machine_with_a_link_that_works(served):
    calls = []
    app = SimulatorServer(
        lambda request: (calls.append(request), (HttpReply(500 if len(calls) > 1 else 200), None))[1]
    )
    served.client.submit(key="called", preset="sume", params={"prompt": "a fox"}, callback_url=app.url)
    (call,) = eventually(lambda: calls)
    app.stop()

    (file,) = Webhook(served.client.callback_secret()).verify(call.body, call.headers)["data"]["files"]
    assert hashlib.sha256(requests.get(file["url"], timeout=60).content).hexdigest() == file["sha256"]


def test_a_result_on_another_private_origin_than_the_providers_is_not_fetched(served):
    job = served.client.wait(served.client.submit(key="other", provider="luma", input={"prompt": "a fox"}))
    assert (job.status, job.error.code) == ("gave_up", "download_refused")


def test_a_file_that_cannot_reach_its_provider_is_refused_before_there_is_a_job(served):
    with pytest.raises(Refused, match="--public-url"):
        served.client.submit(key="far", preset="far", upload_id=served.client.upload(PHOTO))
    assert served.client.lookup(["far"]) == {}


@pytest.mark.parametrize(
    "content_type", ["text/html", "image/svg+xml", "application/xhtml+xml", "text/javascript"]
)
def test_no_file_is_served_as_a_page_or_a_script(served, content_type):
    served.home.results.write("results/j/page", [b"<script>alert(1)</script>"], content_type)
    headers = requests.get(
        served.home.results.link("results/j/page", 60, content_type=content_type), timeout=60
    ).headers

    assert (headers["Content-Type"], headers["Content-Disposition"]) == (
        "application/octet-stream",
        "attachment",
    )
    assert (headers["X-Content-Type-Options"], headers["Content-Security-Policy"][:7]) == (
        "nosniff",
        "sandbox",
    )


def test_a_video_plays_from_any_point_and_answers_head(served):
    served.home.results.write("results/j/video.mp4", [b"0123456789"], "video/mp4")
    link = served.home.results.link("results/j/video.mp4", 60, content_type="video/mp4")
    replies = [requests.get(link, headers={"Range": f"bytes={it}"}, timeout=60) for it in ("7-", "-2", "10-")]

    assert [(it.status_code, it.content) for it in replies] == [(206, b"789"), (206, b"89"), (416, b"")]
    head = requests.head(link, timeout=60).headers
    assert (head["Content-Length"], head["Accept-Ranges"], "Content-Disposition" in head) == (
        "10",
        "bytes",
        False,
    )


def test_a_link_is_for_one_file_one_action_and_a_limited_time(served):
    results = served.home.results
    results.write("results/j/mine", [b"mine"], "text/plain")
    link = results.link("results/j/mine", 60)
    altered = [
        link.replace("results/j/mine", it) for it in ("folder.json", "results/j/%2e%2e/%2e%2e/folder.json")
    ]
    altered += [link.replace("expires=", "expires=9"), f"{link}&type=text/html", link.partition("?")[0]]

    assert requests.get(link, timeout=60).content == b"mine"
    assert {requests.get(it, timeout=60).json()["code"] for it in altered} == {"bad_link"}
    assert requests.post(link, files={"file": b"x"}, timeout=60).json()["code"] == "bad_link"
    assert requests.get(results.link("results/j/mine", -1), timeout=60).json()["code"] == "link_expired"


@pytest.mark.parametrize(
    ("data", "code"),
    [(b"", "wrong_upload_size"), (b"12345", "wrong_upload_size"), (b"abd", "wrong_upload_hash")],
)
def test_an_upload_must_be_what_its_form_is_for(served, data, code):
    policy = UploadPolicy("image/png", 1, 4, hashlib.sha256(b"abc").hexdigest())
    url, fields = served.home.inbox.upload_form("uploads/o/1", policy, 60)

    assert requests.post(url, data=fields, files={"file": data}, timeout=60).json()["code"] == code
    assert served.home.inbox.head("uploads/o/1") is None


def test_erasure_leaves_no_trace_of_the_request_in_the_folder(served):
    job = served.client.wait(
        served.client.submit(key="erased", preset="sume", params={"prompt": "xylophone"})
    )

    def traces():
        return [
            path.name
            for path in served.project.data.rglob("*")
            if path.is_file() and b"xylophone" in path.read_bytes()
        ]

    assert traces()
    served.client.delete(job)
    assert traces() == []


def test_with_a_public_url_providers_get_webhooks_and_links_and_the_key_survives_a_restart(
    new_project, tmp_path
):
    project = new_project("sume", seconds=3600)
    with_more_config(project, ELSEWHERE)
    project.provider.fetch_input = lambda url: {}
    first, before = project.serve()
    first.terminate()
    assert "Stopped." in first.ends().text
    _, outputs = project.serve("--public-url https://tunnel.invalid/")
    assert outputs["api_key"] == before["api_key"]

    job = project.run(f"submit --preset near --file {PHOTO} --json").json
    (charge,) = eventually(lambda: project.provider.ledger)
    link, hook = (
        charge.body[name].replace("https://tunnel.invalid", outputs["api_url"], 1)
        for name in ("image_url", "webhook_url")
    )
    assert all(
        charge.body[name].startswith("https://tunnel.invalid/v1/") for name in ("image_url", "webhook_url")
    )
    assert requests.get(link, timeout=60).content == PHOTO.read_bytes()
    assert (f"/v1/hooks/{job['id']}/" in hook, requests.post(hook, json={}, timeout=60).ok) == (True, True)
