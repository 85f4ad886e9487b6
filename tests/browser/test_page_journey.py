"""The main journey, against the real `payonce serve` and `payonce dev`."""

import json
import os
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from payonce_tools.simulator import Simulator
from tests.browser.deployment import PHOTO
from tests.browser.phone import until
from tests.harness import eventually
from tests.stack.command_line import PAYONCE

CONFIG = """
[providers.sume]
base_url = "%s"

[presets.animate]
title = "Animate a photo"
provider = "sume"
estimate_usd = "0.50"
input = { model = "test-model", prompt = "{{prompt}}", image_url = "{{file_url}}" }
params.prompt = { type = "string" }
"""


@pytest.fixture
def provider():
    with Simulator("sume", duration_seconds=10**6, one_origin=True) as simulator:
        yield simulator


@pytest.fixture(params=["serve", pytest.param("dev --speed 5", marks=pytest.mark.emulator)])
def dev(request, provider, tmp_path):
    (tmp_path / "payonce.toml").write_text(CONFIG % provider.base_url)
    outputs = tmp_path / "outputs.json"
    command = [*PAYONCE, *request.param.split(), "--port", "0", "--outputs-file", outputs]
    environment = os.environ | {"SUME_API_KEY": provider.api_key}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as process:
        try:
            eventually(lambda: outputs.exists() or process.poll() is not None, seconds=120)
            yield json.loads(outputs.read_text())
        finally:
            process.terminate()


def test_a_photo_becomes_a_video_for_one_charge_despite_a_double_tap_and_a_reload(dev, provider, screen):
    page = screen.page
    origins = set()
    page.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
    screen.sign_in(dev["api_url"], dev["api_key"])

    def fill_in():
        page.get_by_label("Photo or file").set_input_files(PHOTO)
        page.get_by_label("Prompt").fill("Make it move")

    fill_in()
    expect(page.get_by_role("img", name="Preview of result.jpg")).to_be_visible()
    screen.shows("Estimated cost: $0.50")
    screen.button("Start job").evaluate("button => { button.click(); button.click(); }")
    screen.has_status("Running")
    page.reload()
    expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
    provider.finish()

    screen.has_status("Succeeded")
    expect(page.locator("#announcer")).to_have_text("Animate a photo: Succeeded")
    video = page.locator("video")
    video.evaluate("video => { video.muted = true; return video.play(); }")
    until(page, lambda: video.evaluate("video => video.currentTime > 0"))

    with page.expect_download() as download:
        screen.press("Download")
    assert download.value.suggested_filename == f"result-{screen.job['id'][4:16]}.mp4"
    screen.go("#/jobs?view=gallery&q=move", "Jobs")
    expect(page.locator(".gallery canvas")).to_be_visible()

    screen.go("#/new", "New job")
    fill_in()
    screen.press("Start job")
    screen.shows("You ran exactly this before")
    assert [charge.body["prompt"] for charge in provider.ledger] == ["Make it move"]

    screen.press("Run again")
    screen.confirm("Pay and run")
    screen.has_status("Running")
    assert len(provider.ledger) == 2
    assert origins - {""} == {urlsplit(dev[name]).netloc for name in {"api_url", "aws_endpoint"} & dev.keys()}
