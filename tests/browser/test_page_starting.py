"""Signing in, starting a job and watching it."""

import pytest
from playwright.sync_api import expect

from payonce_tools.simulator import Canned
from tests.browser import phone
from tests.browser.deployment import PHOTO, VIDEO
from tests.browser.phone import altered, answer, hold_reply

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_a_wrong_key_is_explained_and_a_right_one_lasts_only_until_sign_out(screen, stack):
    page = screen.page
    page.goto(stack.api_url)
    page.get_by_label("API key or token").fill("wrong")
    screen.press("Sign in")
    expect(page.get_by_role("alert")).to_contain_text("wrong, expired or revoked")

    screen.sign_in(stack.api_url, stack.api_key)
    assert stack.api_key not in page.evaluate("JSON.stringify(localStorage) + document.cookie + location")
    screen.press("Sign out")
    assert page.evaluate("sessionStorage.length") == 0


def test_a_revoked_key_leads_back_to_sign_in(screen, stack):
    key = stack.call("POST", "/v1/keys", {"owner": "leaver"}).json()
    screen.sign_in(stack.api_url, key["key"])
    screen.shows("New job")
    stack.call("DELETE", f"/v1/keys/{key['id']}")
    screen.go("#/jobs", "Sign in")
    screen.shows("expired or was revoked")


def test_an_end_user_gets_public_presets_and_a_job_token_only_its_job(screen, stack):
    page = screen.page
    screen.sign_in(stack.api_url, stack.token("ada"))
    expect(page.locator(".preset strong")).to_have_text(
        ["Make a video", "Animate a photo", "Find my colours"]
    )
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["New", "Jobs"])
    screen.press("Sign out")

    job = stack.submit(VIDEO)
    screen.sign_in(stack.api_url, stack.call("POST", "/v1/tokens", {"job_id": job["id"]}).json()["token"])
    page.get_by_label("Job id").fill(job["id"])
    screen.press("Open")
    screen.has_status("Running")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)


def test_a_jsonl_file_is_uploaded_under_its_own_type(screen, stack, tmp_path):
    (path := tmp_path / "requests.jsonl").write_text('{"custom_id": "a"}\n')
    screen.sign_in(stack.api_url, stack.api_key, "#/new?preset=typed")
    screen.page.get_by_label("Size").select_option("720")
    screen.page.get_by_label("Strength").fill("0.25")
    screen.page.get_by_label("Mask").set_input_files(path)
    screen.press("Start job")
    screen.has_status("Running")
    (charge,) = stack.charges()
    assert screen.page.request.get(charge.body["given"][-1]).headers["content-type"] == "application/jsonl"


def test_each_parameter_reaches_the_provider_with_its_type(screen, stack):
    page = screen.page
    screen.sign_in(stack.api_url, stack.api_key, "#/new?preset=typed")
    page.get_by_label("Size").select_option("720")
    page.get_by_label("Strength").fill("0.25")
    page.get_by_label("Loop").uncheck()
    page.get_by_label("Mask").set_input_files({"name": "a.html", "mimeType": "text/html", "buffer": b"<p>"})
    screen.shows("This kind of file cannot be uploaded")
    page.get_by_label("Mask").set_input_files(PHOTO)
    screen.press("Start job")
    screen.has_status("Running")

    (charge,) = stack.charges()
    *values, mask = charge.body["given"]
    assert values == [720, 0.25, False]
    assert page.request.get(mask).body() == PHOTO.read_bytes()


def test_a_job_can_be_started_and_canceled_by_keyboard_alone(screen, stack):
    page, keyboard = screen.page, screen.page.keyboard

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(8):
            keyboard.press("Tab")
            if target.evaluate("it => it === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {target}")

    page.goto(stack.api_url)
    tab_to(page.get_by_label("API key or token"))
    keyboard.insert_text(stack.token("typist"))
    keyboard.press("Enter")
    tab_to(page.get_by_label("Prompt"))
    keyboard.type("a cat")
    tab_to(screen.button("Start job"))
    keyboard.press("Enter")
    screen.has_status("Running")
    tab_to(screen.button("Cancel job"))
    keyboard.press("Enter")
    expect(screen.button("Go back")).to_be_focused()
    keyboard.press("Tab")
    keyboard.press("Enter")

    screen.has_status("Canceled")
    screen.shows("The cancel is confirmed")
    expect(page.get_by_role("heading", level=1)).to_be_focused()


def test_a_reload_before_the_reply_lands_on_the_same_job(screen, stack):
    screen.sign_in(stack.api_url, stack.token("reloader"))
    posts = phone.script(screen.page, "**/v1/jobs", hold_reply)
    screen.start_video()
    phone.until(screen.page, lambda: posts)
    screen.page.reload()

    screen.has_status("Running")
    assert len(stack.charges()) == 1


def test_a_frozen_page_shows_the_result_on_returning_without_waiting_for_any_timer(screen, stack):
    job = stack.until(stack.submit(VIDEO), "running")
    phone.stop_clock(screen.page)
    screen.sign_in(stack.api_url, stack.api_key, f"#/jobs/{job['id']}")
    screen.has_status("Running")
    with phone.frozen(screen.page, minutes=40):
        stack.finish(job)

    expect(screen.page.locator("video")).to_be_visible()


def test_a_stopped_wait_is_not_shown_as_a_failed_job(screen, stack):
    page = screen.page
    job = stack.until(stack.submit(VIDEO), "running")
    phone.stop_clock(page)
    screen.sign_in(stack.api_url, stack.api_key, f"#/jobs/{job['id']}")
    screen.has_status("Running")
    phone.script(page, "**/v1/jobs/*", *[answer(502)] * 100)
    phone.until(page, lambda: page.clock.run_for(2000) or screen.button("Check again").is_visible())
    screen.has_status("Running")

    check_again = screen.button("Check again").element_handle()
    stack.finish(job)
    page.unroute_all()
    check_again.dispatch_event("click")  # A call that was under way may already have brought the page back.
    screen.has_status("Succeeded")


def test_the_estimate_moves_the_bar_between_polls(screen, stack):
    page = screen.page
    job = stack.until(stack.submit(VIDEO), "running")
    phone.stop_clock(page)
    page.clock.set_system_time(job["timeline"][-1]["at"])
    phone.script(page, "**/v1/jobs/*", altered(eta_seconds=10, progress=None, next_poll_after_seconds=30))
    screen.sign_in(stack.api_url, stack.api_key, f"#/jobs/{job['id']}")
    screen.shows("About 10 s left")
    page.clock.run_for(2000)

    screen.shows("About 8 s left")
    assert page.get_by_role("progressbar").evaluate("bar => bar.value") == pytest.approx(0.2, abs=0.01)


def test_markup_in_a_prompt_an_error_an_output_or_a_key_is_shown_as_text(screen, stack):
    def shown_as_text(times):
        expect(screen.page.get_by_text(MARKUP)).to_have_count(times)
        expect(screen.page.locator("main b, main img")).to_have_count(0)

    screen.sign_in(stack.api_url, stack.api_key)
    stack.sume.inject("submit", Canned(400, {"error": {"code": "invalid_request", "message": MARKUP}}))
    screen.start_video(MARKUP)
    screen.has_status("Failed")
    assert stack.sume.received("submit")[-1].json["prompt"] == MARKUP
    shown_as_text(3)  # The markup is in the error, the prompt and the provider's input.

    stack.selfie.inject("poll", Canned(200, {"data": {"status": "done", "report": {"prompt": MARKUP}}}))
    job = stack.submit({"provider": "selfie", "input": {}, "metadata": {"prompt": MARKUP}}, key=MARKUP)
    screen.open_job(stack.until(job, "succeeded"))
    shown_as_text(3)


def test_a_text_answer_is_shown_as_text_without_opening_the_output(screen, stack):
    screen.sign_in(stack.api_url, stack.api_key)
    stack.selfie.inject("poll", Canned(200, {"data": {"status": "done", "report": {"text": MARKUP}}}))
    screen.open_job(stack.finish(stack.submit({"provider": "selfie", "input": {}})))
    expect(screen.page.locator("p.answer")).to_have_text(MARKUP)
    expect(screen.page.locator("main b, main img, main details[open] pre")).to_have_count(0)


def test_a_file_in_doubt_is_flagged(screen, stack):
    screen.sign_in(stack.api_url, stack.api_key)
    stack.selfie.inject("download", Canned(200, bytes(range(256))), times=3)
    screen.open_job(stack.finish(stack.submit({"provider": "selfie", "input": {}})))
    screen.shows("This may not be the result: it does not start as image/jpeg does.")
    screen.press("Accept result")
    screen.confirm("Accept")
    screen.has_status("Succeeded")
