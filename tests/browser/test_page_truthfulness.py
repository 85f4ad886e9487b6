"""Each sentence is true when it is read, nothing is paid unasked, and nothing that was typed is lost."""

from playwright.sync_api import expect

from payonce_tools.simulator import Drop
from tests.browser.deployment import PHOTO, VIDEO
from tests.browser.phone import drop, lose_reply

FAILING = {"preset": "video", "params": {"prompt": "[fail]"}}


def finish_shown(screen, stack):
    job = stack.finish(screen.job)
    screen.wake()
    screen.has_status("Succeeded")
    return job


def start_photo(screen):
    screen.go("#/new?preset=animate", "New job")
    screen.page.get_by_label("Photo or file").set_input_files(PHOTO)
    screen.press("Start job")


def come_back_online(screen):
    screen.page.unroute_all()
    screen.page.evaluate("dispatchEvent(new Event('online'))")


def hold_upload(screen, stack):
    held = []
    screen.page.route(f"{stack.files_url}/uploads/**", lambda route: held.append(route))
    start_photo(screen)
    return screen.until(lambda: held)[0]


def test_each_pay_and_run_starts_a_job_even_from_a_job_that_was_run_again_before(screen, stack, key):
    first = stack.finish(stack.submit(VIDEO, token=key))
    seen = {first["id"]}
    for says in ("This starts a new job", "You already ran it again", "You already ran it again"):
        screen.open_job(first)
        screen.press("Run again")
        expect(screen.page.get_by_role("dialog")).to_contain_text(says)
        expect(screen.page.get_by_role("dialog")).to_contain_text("Estimated cost: $0.50")
        screen.confirm("Pay and run")
        screen.has_status("Running")
        seen.add(screen.job["id"])
        if len(seen) == 2:
            stack.finish(screen.job)

    assert len(seen) == len(stack.charges()) == 4


def test_a_run_again_that_failed_offline_leaves_nothing_for_the_form_to_pay_for(screen, stack, key):
    screen.start_video()
    first = finish_shown(screen, stack)
    screen.press("Run again")
    screen.page.get_by_role("dialog").wait_for()
    screen.page.context.set_offline(True)
    screen.confirm("Pay and run")
    screen.shows("it may have started")
    screen.page.context.set_offline(False)
    screen.shows("It did not start, and cost nothing")

    screen.go("#/new", "New job")
    screen.start_video()
    screen.shows("You ran exactly this before")
    assert (screen.job["id"], len(stack.charges())) == (first["id"], 1)


def test_after_a_retry_with_no_answer_the_page_says_what_became_of_it(screen, stack, key):
    job = stack.finish(stack.submit(FAILING, token=key))
    screen.open_job(job)
    screen.press("Retry")
    screen.page.get_by_role("dialog").wait_for()
    screen.script("/v1/**", *[drop] * 99)
    screen.script("/v1/jobs/*/retry", lose_reply, drop, drop)
    screen.confirm("Pay and retry")
    screen.shows("it may have started")
    screen.lacks("twice")
    stack.finish(job)
    come_back_online(screen)

    screen.shows("attempt 2 did start")
    screen.press("Retry")
    expect(screen.page.get_by_role("dialog")).to_contain_text("Attempt 2 failed. This starts attempt 3")
    assert len(stack.charges()) == 2


def test_a_repeat_is_noted_only_until_it_is_paid_for_again(screen, stack, key):
    screen.start_video("[fail]")
    stack.finish(screen.job)
    screen.go("#/new", "New job")
    screen.start_video("[fail]")
    screen.shows("You ran exactly this before")
    screen.press("Retry")
    screen.confirm("Pay and retry")
    screen.has_status("Running")
    screen.lacks("You ran exactly this before")


def test_a_start_with_no_answer_leads_to_its_job_once_the_network_is_back(screen, stack, key):
    def lose_reply_and_all_after(route):
        # Any answer at all would tell the page that the network is back.
        screen.script("/v1/**", *[drop] * 99)
        lose_reply(route)

    screen.script("/v1/jobs", lose_reply_and_all_after)
    screen.start_video()
    screen.shows("the job may have started")
    stack.finish(*stack.jobs(token=key))
    come_back_online(screen)

    screen.has_status("Succeeded")
    for stale in ("may have started", "not answering", "You ran exactly this before"):
        screen.lacks(stale)
    assert len(stack.charges()) == 1


def test_offline_is_said_and_nothing_claims_to_be_live_until_the_network_is_back(screen, stack, key):
    page, job = screen.page, stack.until(stack.submit(VIDEO, token=key), "running")
    screen.go("#/providers", "Providers")
    page.context.set_offline(True)
    screen.shows("Not known")
    screen.lacks("Taking jobs")
    screen.go(f"#/jobs/{job['id']}", "That could not be loaded")
    page.context.set_offline(False)
    expect(page.get_by_role("progressbar")).to_be_visible()

    page.context.set_offline(True)
    expect(page.get_by_role("complementary")).to_contain_text("You are offline")
    expect(page.get_by_role("progressbar")).to_be_hidden()
    screen.press("Cancel job")
    screen.confirm("Cancel job")
    screen.shows("could not be reached")
    page.context.set_offline(False)
    expect(page.get_by_role("progressbar")).to_be_visible()
    screen.lacks("could not be reached")
    screen.lacks("offline")


def test_an_erased_photo_is_stored_again_only_for_a_new_job_that_was_agreed_to(screen, stack, key):
    start_photo(screen)
    stack.call("DELETE", f"/v1/jobs/{stack.finish(screen.job)['id']}")
    stored = set(stack.stored("inbox"))
    start_photo(screen)
    screen.confirm("Go back")
    assert set(stack.stored("inbox")) <= stored

    screen.press("Start job")
    screen.confirm("Pay and run")
    screen.has_status("Running")
    assert len(stack.charges()) == 2


def test_a_refusal_that_comes_after_the_form_was_left_is_told_and_the_form_is_as_it_was(screen, stack):
    page, token = screen.page, stack.token("hasty")
    for _ in range(3):
        stack.submit(VIDEO, token=token)
    screen.sign_in(stack.api_url, token)
    upload = hold_upload(screen, stack)
    screen.go("#/jobs", "Jobs")
    upload.continue_()

    expect(page.get_by_role("complementary")).to_contain_text(
        "The job was not started. This would exceed your cap"
    )
    page.get_by_role("link", name="Back to the form").click()
    screen.shows("This would exceed your cap")
    expect(page.get_by_role("img", name="Preview of result.jpg")).to_be_visible()


def test_signing_out_stops_a_start_and_forgets_the_form(screen, stack, key):
    screen.page.get_by_label("Prompt").fill("private words")
    upload = hold_upload(screen, stack)
    screen.press("Sign out")
    screen.until(lambda: upload.request.failure)

    screen.sign_in(stack.api_url, key, "#/new?preset=video")
    expect(screen.page.get_by_label("Prompt")).to_have_value("")
    assert stack.charges() == []


def test_a_form_outlasts_a_change_of_preset_a_reload_and_an_ended_key_for_its_user_alone(screen, stack):
    page, first = screen.page, stack.call("POST", "/v1/keys", {"owner": "writer"}).json()
    prompt = page.get_by_label("Prompt")
    screen.sign_in(stack.api_url, first["key"])
    prompt.fill("a long thought")
    page.get_by_label("Seconds").fill("9")
    page.get_by_label("Animate a photo").check()
    page.get_by_label("Photo or file").set_input_files(PHOTO)
    page.reload()
    screen.shows("Choose result.jpg again")
    page.get_by_label("Draw a picture").check()
    expect(prompt).to_have_value("a long thought")
    screen.shows("Price unknown")
    page.get_by_label("Make a video").check()
    screen.shows("Estimated cost: $0.50")

    other = stack.call("POST", "/v1/keys", {"owner": "stranger"}).json()
    for ended, key, typed in ((first, other["key"], ""), (other, stack.new_key("writer"), "a long thought")):
        stack.call("DELETE", f"/v1/keys/{ended['id']}")
        screen.wake()
        page.get_by_label("API key or token").fill(key)
        screen.press("Sign in")
        expect(prompt).to_have_value(typed)
    expect(page.get_by_label("Seconds")).to_have_value("9")


def test_the_second_tap_of_a_double_tap_presses_nothing_in_the_dialog(screen, stack, key):
    screen.page.set_viewport_size({"width": 320, "height": 568})
    screen.open_job(job := stack.finish(stack.submit(VIDEO, token=key)))
    # Time stands still for the styles, so this is a second tap however slow the machine is.
    screen.set_animation_speed(0)
    screen.press("Erase")
    box = screen.page.get_by_role("dialog").get_by_role("button", name="Erase").bounding_box()
    screen.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(screen.page.get_by_role("dialog")).to_be_visible()
    assert not stack.get(job)["erased"]

    screen.set_animation_speed(20)
    screen.confirm("Erase")
    screen.shows("were erased")


def test_spaces_are_not_a_prompt_and_make_no_second_job_even_of_one_sent_untrimmed(screen, stack, key):
    screen.start_video("   ")
    expect(screen.page.get_by_label("Prompt")).to_have_js_property(
        "validationMessage", "This has only spaces."
    )
    screen.start_video("a cat ")
    screen.has_status("Running")
    screen.page.evaluate(
        """async (token) => {
          const { Payonce } = await import("/v1/payonce.js");
          const request = { preset: "video", params: { prompt: "a dog ", seconds: 5 } };
          await new Payonce({ url: location.origin, token }).start(request);
        }""",
        key,
    )
    for prompt in ("a cat", " a cat\n", "a dog "):
        screen.go("#/new", "New job")
        screen.start_video(prompt)
        screen.shows("You ran exactly this before")

    assert [charge.body["prompt"] for charge in stack.charges()] == ["a cat", "a dog "]


def test_a_question_is_withdrawn_when_its_job_has_ended(screen, stack, key):
    screen.open_job(stack.until(stack.submit(VIDEO, token=key), "running"))
    screen.press("Cancel job")
    expect(screen.page.get_by_role("dialog")).to_contain_text("may still charge")
    finish_shown(screen, stack)

    expect(screen.page.get_by_role("dialog")).to_have_count(0)
    screen.shows("That question was withdrawn")


def test_another_owners_cap_is_called_theirs(screen, stack):
    job = stack.finish(stack.submit(FAILING, token=stack.new_key("frugal")))
    screen.sign_in(stack.api_url, stack.api_key, f"#/jobs/{job['id']}")
    screen.press("Retry")
    screen.confirm("Pay and retry")
    screen.shows("frugal's cap")


def test_an_end_user_is_shown_no_code_exception_or_owner_and_an_admin_every_attempts_cost(screen, stack):
    token = stack.token("alice")
    stack.selfie.inject("submit", Drop())
    job = stack.until(stack.submit({"preset": "selfie", "params": {}}, token=token), "unconfirmed")
    assert "RemoteDisconnected" in job["error"]["message"]
    screen.sign_in(stack.api_url, token, f"#/jobs/{job['id']}")

    def is_plain():
        text = screen.page.locator("body").text_content()
        assert [it for it in ("RemoteDisconnected", "submit_unconfirmed", "visitor") if it in text] == []

    screen.has_status("Unconfirmed")
    is_plain()
    stack.act(job, "resolve", {"resubmit": True})
    stack.finish(job)
    screen.wake()
    screen.shows("Earlier attempts")
    is_plain()
    screen.press("Sign out")

    screen.sign_in(stack.api_url, stack.api_key, f"#/jobs/{job['id']}")
    screen.shows("alice (visitor of admin)")
    screen.shows("About $0.60 for 2 attempts")
