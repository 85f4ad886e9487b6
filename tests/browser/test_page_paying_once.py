"""The page asks before it pays for a request that has a job, and hides no job that it has paid for."""

import hashlib

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from payonce.jobs import search
from payonce_tools.simulator import Drop
from tests.browser.deployment import PHOTO, RUNWAY, VIDEO
from tests.browser.phone import drop, hold_reply, stop_clock

REPEATED = "You ran exactly this before"
OTHER_PHOTO = {"name": "coffee.jpg", "mimeType": "image/jpeg", "buffer": b"coffee"}


@pytest.fixture
def edit_preset(stack, monkeypatch):
    def edit(name, model="test-model", **fields):
        presets = stack.services.config.presets
        edited = replace(presets[name], input=presets[name].input | {"model": model}, **fields)
        monkeypatch.setitem(presets, name, edited)

    return edit


def edit_and_run(screen, job, **values):
    screen.go(f"#/new?like={job['id']}", "Edit and run")
    for label, value in values.items():
        screen.page.get_by_label(label).fill(value)
    screen.press("Start job")
    return screen.job


def start_new(screen, prompt="a cat"):
    screen.go("#/new?preset=video", "New job")
    screen.start_video(prompt)


def asks(screen, *texts):
    for text in texts:
        expect(screen.page.get_by_role("dialog")).to_contain_text(text)


def test_no_way_of_writing_a_scripts_request_pays_for_it_again(screen, stack, key, monkeypatch):
    prompt = "a cat\r\nat dawn"
    first = stack.finish(stack.submit({"preset": "video", "params": {"prompt": prompt}}, token=key))
    assert edit_and_run(screen, first)["id"] == first["id"]
    screen.shows(REPEATED)
    assert edit_and_run(screen, first, Seconds="")["id"] == first["id"]

    dog = edit_and_run(screen, first, Prompt="a dog")
    screen.page.go_back()
    screen.start_video("a dog")
    assert screen.job == dog
    screen.go("#/new?preset=video", "New job")
    screen.press("Add a tag")
    screen.page.keyboard.insert_text("client")
    screen.page.get_by_label("Tag value").fill("ann")
    screen.start_video("a dog")
    screen.shows("these were not set: client")
    assert screen.job == dog

    owl = stack.submit({"preset": "video", "params": {"prompt": "an owl"}}, token=key)
    start_new(screen, "an owl")
    assert screen.job["id"] == owl["id"]
    fox = edit_and_run(screen, owl, Prompt="a fox")
    monkeypatch.setattr(search, "EXAMINED_JOBS", 1)  # Search now acts as if many jobs had been started since.
    assert edit_and_run(screen, fox, Prompt="an owl")["id"] == owl["id"]
    assert sorted(it.body["prompt"] for it in stack.charges()) == [prompt, "a dog", "a fox", "an owl"]


def test_a_job_of_the_released_page_is_found_at_any_age(screen, stack, key, monkeypatch):
    sent = b'{"params":{"prompt":"a cat","seconds":5},"preset":"video"}'
    request = {"preset": "video", "params": {"prompt": "a cat", "seconds": 5}}
    old = stack.submit(request, key=f"web-{hashlib.sha256(sent).hexdigest()[:32]}-1", token=key)
    stack.submit({"preset": "video", "params": {"prompt": "newer"}}, token=key)
    monkeypatch.setattr(search, "EXAMINED_JOBS", 1)
    screen.start_video()

    assert (screen.job["id"], len(stack.charges())) == (old["id"], 2)


@pytest.mark.parametrize("started_by", ["the page", "a script"])
def test_an_outdated_job_is_kept_or_redone_once(screen, stack, key, edit_preset, started_by):
    if started_by == "the page":
        screen.start_video()
    first = screen.job if started_by == "the page" else stack.submit(VIDEO, token=key)
    stack.until(first, "running")
    edit_preset("video", "second-model", estimate_usd="0.70")
    start_new(screen)
    asks(screen, "can be redone once it has ended")
    screen.confirm("Go back")

    stack.finish(first)
    screen.press("Start job")
    asks(screen, 'model was "test-model", and is now "second-model"', "Estimated cost: $0.70")
    assert screen.accessibility_problems() == []
    screen.confirm("Keep")
    screen.shows(REPEATED)
    start_new(screen)
    assert (screen.job["id"], len(stack.charges())) == (first["id"], 1)

    edit_preset("video", "third-model")
    start_new(screen)
    screen.confirm("Pay and redo")
    redo = screen.job
    start_new(screen)
    screen.shows(REPEATED)
    assert screen.job == redo
    assert [it.body["model"] for it in stack.charges()] == ["test-model", "third-model"]


def test_a_price_that_has_risen_since_it_was_shown_is_asked_about(screen, stack, key, edit_preset):
    screen.page.get_by_label("Prompt").fill("a cat")
    screen.shows("Estimated cost: $0.50")
    edit_preset("video", estimate_usd="5.00")
    screen.press("Start job")

    asks(screen, "Estimated cost: $5.00")
    assert stack.charges() == []


def test_a_retry_says_that_it_sends_the_old_request_and_that_an_abandoned_one_may_be_charged(
    screen, stack, key, edit_preset
):
    stack.selfie.inject("submit", Drop())
    job = stack.until(stack.submit({"preset": "selfie"}, token=key), "unconfirmed")
    stack.act(job, "resolve", {"abandon": True})
    edit_preset("selfie", "newer", estimate_usd="0.30")
    screen.open_job(job)
    screen.press("Retry")

    asks(screen, "may have charged for the abandoned attempt", "This sends the old request", "$0.30")
    screen.confirm("Pay and retry")
    screen.has_status("Running")
    assert [it.body.get("model") for it in stack.charges("selfie")] == [None, None]


def test_a_reload_neither_pays_for_the_old_photo_nor_hides_a_job_that_has_started(screen, stack, key):
    page, photo = screen.page, stack.upload(PHOTO.read_bytes(), token=key)
    first = stack.finish(stack.submit({"preset": "animate", "upload_id": photo}, token=key))
    screen.go(f"#/new?like={first['id']}", "Edit and run")
    chooser = page.get_by_label("Photo or file")
    chooser.set_input_files(OTHER_PHOTO)
    page.reload()
    screen.shows("Choose coffee.jpg again")
    assert not page.evaluate("document.querySelector('main form').checkValidity()")
    screen.press("Use that job's file")
    screen.press("Start job")
    assert screen.job["id"] == first["id"]

    def reload_during(action):
        posts = screen.script("/v1/jobs", hold_reply)
        action()
        screen.until(lambda: posts)
        page.reload()
        screen.has_status("Running")

    screen.go(f"#/new?like={first['id']}", "Edit and run")
    chooser.set_input_files(OTHER_PHOTO)
    reload_during(lambda: screen.press("Start job"))
    screen.open_job(first)
    screen.press("Run again")
    reload_during(lambda: screen.confirm("Pay and run"))
    sent = [page.request.get(it.body["image_url"]).body() for it in stack.charges()]
    assert sent == [PHOTO.read_bytes(), b"coffee", PHOTO.read_bytes()]


def test_a_failed_upload_has_not_started_and_a_submit_that_arrives_late_is_found(screen, stack, key):
    page = screen.page
    screen.go("#/new?preset=animate", "New job")
    page.get_by_label("Photo or file").set_input_files(OTHER_PHOTO)
    page.route(f"{stack.files_url}/uploads/**", drop)
    screen.press("Start job")
    screen.shows("The job was not started")
    page.unroute_all()

    posts = screen.script("/v1/jobs", drop, drop, drop)
    screen.press("Start job")
    screen.shows("may have started")
    page.evaluate("dispatchEvent(new Event('online'))")
    screen.shows("That job was not started")
    stack.submit(posts[0].post_data_json, key=posts[0].headers["idempotency-key"], token=key)
    screen.wake()
    screen.has_status("Running")
    assert len(stack.charges()) == 1


def test_queued_work_is_no_spend_and_cancel_asks_again_once_it_has_been_sent(screen, stack, key):
    # These take all of Runway's slots.
    running = [stack.until(stack.submit(RUNWAY), "running") for _ in range(2)]
    queued, unwanted = (stack.submit(RUNWAY, token=key) for _ in range(2))
    stack.call("POST", "/v1/jobs/withdraw", {"jobs": [unwanted["id"]]}, token=key)
    screen.go("#/jobs", "Jobs")
    expect(screen.page.locator(".jobs .badge")).to_have_text(["Withdrawn", "Queued"])
    expect(screen.page.locator(".jobs .cost")).to_have_text(["$0.00", "Not sent"])
    screen.go("#/spend", "Spend")
    expect(screen.page.locator(".totals dt + dd")).to_have_text(["$0.00", "None", "None", "1"])

    stop_clock(screen.page)
    screen.open_job(queued)
    screen.press("Cancel job")
    asks(screen, "costs nothing")
    stack.finish(running[0])
    stack.until(queued, "running")
    screen.confirm("Cancel job")
    asks(screen, "may still charge")
    assert not stack.get(queued)["cancel_requested"]


def test_a_photo_is_started_from_a_plain_http_address_and_its_result_outlasts_a_dropped_network(
    screen, stack
):
    page = screen.page
    # A browser leaves this out on any address that is not secure.
    page.add_init_script("delete Crypto.prototype.subtle")
    screen.sign_in(stack.api_url, stack.token("plain"), "#/new?preset=animate")
    page.get_by_label("Photo or file").set_input_files(PHOTO)
    screen.lacks("$")
    screen.press("Start job")
    page.route(f"{stack.files_url}/results/**", drop)
    stack.finish(screen.job)
    screen.wake()
    screen.until(lambda: page.locator("video").evaluate("it => Boolean(it.error)"))
    page.unroute_all()
    page.evaluate("dispatchEvent(new Event('online'))")

    screen.until(lambda: page.locator("video").evaluate("it => it.videoWidth"))
    assert page.request.get(stack.charges()[0].body["image_url"]).body() == PHOTO.read_bytes()
