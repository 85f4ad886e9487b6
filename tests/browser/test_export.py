"""An export's page, opened from a disk after its folder has been zipped and moved."""

import shutil

from playwright.sync_api import expect
from typer.testing import CliRunner

from payonce_tools.cli.app import app
from tests.stack.command_line import batch, connected

MODELS = "[providers.sume]\n" + "".join(
    f"""
[presets.{name}]
provider = "sume"
endpoint = "image-router/generate"
input = {{ model = "{name}", prompt = "{{{{prompt}}}}" }}
params.prompt = {{ type = "string" }}
"""
    for name in ("one", "two", "three")
)
MARKUP = "</h3><img src=x onerror=\"document.title='run'\"> #50% " + "w" * 200


def test_the_page_shows_each_result_and_keeps_text_as_text(context, deploy, monkeypatch, tmp_path):
    connected(deploy(MODELS), monkeypatch, tmp_path)
    line = "--preset one --preset two --preset three --takes 2 -y --wait"
    batch(f"{MARKUP}\n[fail] rain\n", line, "a.txt", exits=3)
    CliRunner().invoke(app, ["export", "sent"], catch_exceptions=False)
    shutil.unpack_archive(shutil.make_archive("sent", "zip", "sent"), tmp_path / "their disk")
    page, asked = context.new_page(), []
    page.on("request", lambda request: asked.append(request.url))

    page.goto((tmp_path / "their disk/index.html").as_uri())

    expect(page.get_by_role("heading", level=3).first).to_contain_text(MARKUP)
    expect(page.get_by_role("row").filter(has_text="three").get_by_role("cell")).to_contain_text(
        ["4", "2", "2", "$", "s"]
    )
    expect(page.locator(".failed")).to_have_count(6)
    expect(page.locator("img")).to_have_count(6)
    for image in page.locator("img").all():
        image.scroll_into_view_if_needed()
        expect(image).not_to_have_js_property("naturalWidth", 0)
    for width in (320, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (page.title(), [url for url in asked if not url.startswith("file:")]) == ("a.txt", [])
