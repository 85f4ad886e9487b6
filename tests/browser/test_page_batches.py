"""The Batches view, and takes wherever the page shows a chain."""

import re

import pytest
from playwright.sync_api import expect

from payonce_tools.simulator import Drop
from tests.browser.deployment import PHOTO
from tests.browser.phone import lose_reply
from tests.harness import eventually
from tests.samples.chain_presets import TAKES, config_text, picked, scene, take_ids
from tests.stack.command_line import batch, connected
from tests.stack.driver import SELFIE, on_both_homes

MARKUP = "<img src=x onerror=alert(1)> & 猫"
SHOTS = f"key,prompt,motion\n01,a fox,pan\n02,{MARKUP},tilt\n03,an owl,zoom\n"
DESKTOP = {"width": 1280, "height": 800}
DOUBTFUL = """
[presets.doubtful]
steps = [{ name = "look", preset = "plain" }, { name = "title", preset = "image", params = { prompt = "a" } }]
[presets.two]
steps = [{ name = "look", preset = "plain", takes = 2 }]
[presets.plain]
provider = "selfie"
input = { type = "color_analysis" }
"""
WORDS = """
[providers.openai]
[presets.ask]
provider = "openai"
endpoint = "chat/completions"
input = { model = "gpt-4o-mini", messages = [{ role = "user", content = "{{prompt}}" }] }
params.prompt = { type = "string" }
[presets.say]
provider = "openai"
endpoint = "audio/speech"
input = { model = "tts-1", voice = "alloy", input = "{{prompt}}" }
params.prompt = { type = "string" }
"""


@pytest.fixture
def studio(deploy, monkeypatch, tmp_path):
    def start(settings="", more=""):
        text = config_text(settings=settings, more=TAKES + more)
        images = text.replace(
            'input = { model = "painter"', 'endpoint = "image-router/generate"\ninput = { model = "painter"'
        )
        return connected(deploy(images), monkeypatch, tmp_path)

    return start


def open_batch(screen, stack, name="shots.csv"):
    screen.sign_in(stack.api_url, stack.api_key, "#/batches")
    screen.page.get_by_role("link", name=name).click()
    expect(screen.page.get_by_role("heading", level=1)).to_have_text(name)


def charges(stack):
    eventually(lambda: all(it["terminal"] or it["needs_attention"] for it in stack.jobs()))
    return len(stack.simulators["sume"].ledger)


def chains(stack):
    return sorted(stack.jobs("preset=scene"), key=lambda job: job["metadata"]["row_key"])


def saved_name(screen, button):
    with screen.page.expect_download() as download:
        button.click()
    return download.value.suggested_filename


@pytest.mark.timeout(600)
@on_both_homes
def test_a_director_swipes_through_each_shot_and_picks_on_a_phone(screen, studio):
    stack, page = studio(), screen.page
    batch(SHOTS, "--preset scene -y --wait --download out --name {key}-{step}-é猫", exits=4)
    open_batch(screen, stack)
    screen.shows(MARKUP)
    expect(screen.button("Needs a pick 3")).to_be_visible()
    assert screen.accessibility_problems() == []
    viewer = page.locator("dialog.viewer")

    screen.press("Start picking")
    for row, take in (("01", 2), ("02", 3), ("03", 1)):
        expect(viewer.get_by_role("heading")).to_have_text(row)
        for shown in range(2, take + 1):
            viewer.locator(".strip").evaluate("strip => strip.scrollBy(strip.clientWidth, 0)")
            expect(viewer.locator(".foot")).to_contain_text(f"{shown} of 3")
        viewer.locator(".current").get_by_role("button", name=f"Pick Still {take}").click()
        expect(page.locator("dialog:not(.viewer)")).to_contain_text("Estimated cost: $0.51")
        if row == "01":
            assert (charges(stack), screen.accessibility_problems()) == (9, [])
        screen.confirm("Pay and pick")

    expect(viewer).to_have_count(0)
    assert (charges(stack), list(map(picked, chains(stack)))) == (15, [[2], [3], [1]])
    screen.wake()
    screen.shows("3 of 3")
    total = stack.call("GET", "/v1/spend").json()["total"]
    screen.shows(f"Cost so far${float(total['stated_usd']):.2f}")
    assert saved_name(screen, screen.button("Download Title").first) == "01-title-é猫.jpg"
    assert saved_name(screen, screen.button("Download Still 3").last) == "03-still-3-é猫.jpg"
    page.get_by_role("link", name="02", exact=True).click()
    step = page.locator(".steps > li").nth(1).get_by_role("button", name="Download")
    assert saved_name(screen, step) == "02-clip-é猫.mp4"


def test_the_key_picks_the_take_that_was_clicked_and_canceling_clears_attention(screen, studio):
    stack, page = studio(), screen.page
    batch("key,prompt,motion\n01,a fox,pan\n", "--preset scene -y --wait", exits=4)
    page.set_viewport_size(DESKTOP)
    page.clock.install()
    open_batch(screen, stack)
    screen.press("Start picking")

    page.locator(".viewer .stage").nth(2).click()
    page.keyboard.press("Shift+P")
    expect(page.locator("dialog:not(.viewer)")).to_contain_text("Pick Still 3?")
    screen.confirm("Go back")
    screen.press("Close")

    expect(page.locator("#attention-count")).to_be_visible()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)  # No timer may refresh the count.
    screen.press("Cancel the rest")
    screen.confirm("Cancel unsent")
    expect(page.locator("#attention-count")).to_be_hidden()


def test_two_files_with_one_name_are_told_apart_by_their_folders(screen, studio, tmp_path):
    stack = studio()
    for day in ("mon", "tue"):
        (folder := tmp_path / "photos" / day).mkdir(parents=True)
        (folder / "a.jpg").write_bytes(PHOTO.read_bytes())
    batch(None, "--preset upscale -y --wait", "photos")

    open_batch(screen, stack, "photos")

    expect(screen.page.locator(".grid h2")).to_have_text(["photos/mon/a.jpg", "photos/tue/a.jpg"])


def test_a_pick_never_overrules_one_that_the_person_has_not_seen(screen, studio):
    stack, page = studio(), screen.page
    chain = stack.submit(scene())
    assert charges(stack) == 3
    screen.sign_in(stack.api_url, stack.api_key, "#/attention")
    screen.shows("Needs a pick")
    expect(screen.button("Abandon")).to_have_count(0)

    screen.press("Pick Still 1")
    screen.button("Pay and pick").wait_for()
    stack.act({"id": take_ids(stack.get(chain))[2]}, "pick")
    screen.confirm("Pay and pick")
    screen.shows("Somebody else has just picked another take")
    assert (charges(stack), picked(stack.get(chain))) == (5, [3])

    screen.open_job(chain)
    screen.press("Pick Still 1")
    expect(page.get_by_role("dialog")).to_contain_text("This replaces Still 3")
    sent = screen.script("/v1/jobs/*/pick", lose_reply)
    screen.confirm("Pay and pick instead")
    expect(page.locator(".tiles .picked")).to_contain_text("Still 1")
    assert (len(sent), charges(stack), picked(stack.get(chain))) == (2, 6, [1])
    assert screen.accessibility_problems() == []


def test_an_edit_buys_no_step_that_a_pick_adds_after_its_price_was_shown(screen, studio):
    stack = studio()
    chain = stack.submit(scene())
    assert charges(stack) == 3
    screen.sign_in(stack.api_url, stack.api_key, f"#/new?like={chain['id']}")
    screen.page.get_by_label("Motion").fill("tilt")

    def pick_first(route):
        stack.act({"id": take_ids(stack.get(chain))[0]}, "pick")
        route.continue_()

    screen.script("/v1/jobs", pick_first)
    screen.press("Start job")
    screen.shows("was picked after this was priced")
    assert charges(stack) == 5


def test_a_pick_buys_no_step_that_an_edit_adds_after_its_price_was_shown(screen, studio):
    stack = studio()
    chain = stack.submit(scene())
    assert charges(stack) == 3
    screen.sign_in(stack.api_url, stack.api_key, "#/attention")
    screen.press("Pick Still 1")
    screen.button("Pay and pick").wait_for()

    stack.submit({"like": chain["id"], "params": {"motion": "tilt"}})
    screen.confirm("Pay and pick")

    screen.shows("changed after it was priced")
    assert (charges(stack), picked(stack.get(chain))) == (3, [])


def test_cancel_all_also_asks_the_provider_to_stop_what_it_has(screen, studio):
    stack = studio("max_in_flight = 1")
    stack.simulators["sume"].duration_seconds = 10**7
    batch("rain\nsun\n", "--preset image -y", "a.txt")
    eventually(lambda: stack.jobs("status=running"))
    open_batch(screen, stack, "a.txt")
    screen.press("Cancel the rest")
    screen.confirm("Cancel all")
    screen.shows("Canceled 1 of 1 unsent job. Asked to stop")
    provider = stack.simulators["sume"]
    assert (len(screen.until(lambda: provider.received("cancel"))), len(provider.received("submit"))) == (
        1,
        1,
    )


def test_presets_stand_side_by_side_and_the_failed_are_retried_at_the_price_shown(screen, studio):
    stack, page = studio(), screen.page
    batch("[fail] rain\nsun\nsnow\n", "--preset image --preset seeded --takes 2 -y --wait", "a.txt", exits=3)
    page.set_viewport_size(DESKTOP)
    page.emulate_media(color_scheme="dark")
    open_batch(screen, stack, "a.txt")
    expect(page.locator(".grid > li").last.locator(".label a")).to_have_text(
        [f"{preset} · Take {take}" for preset in ("image", "seeded") for take in (1, 2)]
    )
    expect(page.get_by_role("row", name="seeded")).to_contain_text("4 of 6")
    assert screen.accessibility_problems() == []

    screen.button("View image · Take 1").first.click()
    viewer = page.locator("dialog.viewer")
    expect(viewer.locator("img:visible")).to_have_count(4)
    assert screen.accessibility_problems() == []
    page.keyboard.press("ArrowRight")
    expect(viewer.locator(".current")).to_contain_text("image · Take 2")
    page.keyboard.press("ArrowDown")
    expect(viewer.get_by_role("heading")).to_have_text("snow")
    page.keyboard.press("Escape")

    screen.press("Failed 4")
    expect(page.locator(".grid h2")).to_have_text(["[fail] rain"])
    screen.press("Retry the failed")
    expect(page.get_by_role("dialog")).to_contain_text("Estimated cost: $0.04")
    # Somebody else retries one while the question is open, and it fails again.
    stack.act(stack.jobs("status=failed")[0], "retry")
    assert charges(stack) == 13
    screen.confirm("Pay and retry")
    screen.shows("Retried 4 of 4 jobs")
    assert charges(stack) == 16


def test_only_a_page_of_rows_is_read_and_the_rest_is_canceled_unpaid(screen, studio):
    stack, page = studio("max_in_flight = 1"), screen.page
    provider = stack.simulators["sume"]
    provider.duration_seconds = 10**7
    batch("".join(f"prompt {number}\n" for number in range(1, 26)), "--preset image -y", "a.txt")
    eventually(lambda: stack.jobs("status=running"))
    open_batch(screen, stack, "a.txt")
    screen.shows("slots are in use, which holds up 24 jobs")
    screen.shows("Cost so farAbout $0.01")
    expect(page.locator(".grid > li")).to_have_count(20)
    screen.press("Next rows")
    expect(page.locator(".grid h2")).to_have_text([f"prompt {number}" for number in range(21, 26)])
    page.reload()
    screen.shows("to 25 of 25")

    screen.press("Cancel the rest")
    screen.confirm("Cancel unsent")
    screen.shows("Canceled 24 of 24 unsent jobs")
    provider.finish()
    assert charges(stack) == 1


def test_a_chain_is_one_line_one_tile_and_one_call_for_attention(screen, studio):
    stack, page = studio(more=SELFIE + DOUBTFUL), screen.page
    batch("key,prompt,motion\n01,a fox,pan\n", "--preset shot -y --wait")
    batch(None, "--preset scene -y --wait", exits=4)
    stack.simulators["selfie"].inject("submit", Drop())
    stack.until(stack.submit({"preset": "doubtful"}), "unconfirmed")

    screen.sign_in(stack.api_url, stack.api_key, "#/jobs")
    expect(page.locator(".jobs .badge")).to_have_text(["Unconfirmed", "Needs a pick", "Succeeded"])
    expect(page.locator("#attention-count")).to_have_text(re.compile(r"^2 "))
    screen.go("#/attention", "Attention")
    expect(page.locator(".case")).to_have_count(2)
    screen.go("#/jobs?view=gallery", "Jobs")
    expect(page.locator(".gallery > li")).to_have_count(1)

    page.locator(".gallery a").click()
    first = screen.job
    screen.press("Run again")
    screen.confirm("Pay and run")
    screen.until(lambda: screen.job != first)
    again = stack.get(screen.job)
    assert (again["metadata"], again["tags"]) == ({"row_key": "01"}, {"batch": "shots.csv"})


@on_both_homes
def test_an_uploaded_photo_is_shown_and_found_by_its_name(screen, studio):
    stack, page = studio(), screen.page
    screen.sign_in(stack.api_url, stack.api_key, "#/new?preset=upscale")
    photo = {"name": "Tante Zoë.jpg", "mimeType": "image/jpeg", "buffer": PHOTO.read_bytes()}
    page.get_by_label("Photo or file").set_input_files(photo)
    screen.press("Start job")

    job = screen.job
    expect(page.locator(".values")).to_contain_text("Tante Zoë.jpg")
    expect(page.get_by_role("img", name="Input: File")).not_to_have_js_property("naturalWidth", 0)
    assert [it["id"] for it in stack.jobs("q=tante")] == [job["id"]]


def test_a_take_in_doubt_is_not_hidden_behind_a_chain_that_only_needs_a_pick(screen, studio):
    stack = studio(more=SELFIE + DOUBTFUL)
    stack.simulators["selfie"].inject("submit", Drop())
    chain = stack.submit({"preset": "two"})
    eventually(lambda: stack.get(chain)["waiting_for"] == "pick")

    screen.sign_in(stack.api_url, stack.api_key, "#/attention")

    expect(screen.page.locator(".case > header .badge")).to_have_text(["Unconfirmed", "Needs a pick"])
    expect(screen.page.locator("#attention-count")).to_have_text(re.compile(r"^2 "))


def test_a_cell_shows_a_text_answer_or_plays_a_sound(screen, studio):
    stack = studio(more=WORDS)
    batch("Why salt?\n", "--preset ask --preset say -y --wait", "a.txt")

    open_batch(screen, stack, "a.txt")

    answer, sound = screen.page.locator(".tiles > li").first, screen.page.locator(".tiles audio")
    expect(answer).to_contain_text(stack.get(stack.jobs("preset=ask")[0])["output"]["text"])
    assert sound.evaluate("audio => (audio.muted = true, audio.play().then(() => audio.duration))") > 0
    assert screen.accessibility_problems() == []
