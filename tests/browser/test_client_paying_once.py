import hashlib
import json

from msgspec.structs import replace

from payonce_tools.simulator import Drop
from tests.browser import phone
from tests.browser.deployment import VIDEO
from tests.browser.phone import answer, drop, hang, hold_reply, lose_reply
from tests.stack.driver import ANALYSIS

START = "client.start(it)"
START_WITH_PHOTO = "client.start({ preset: 'animate', file: photo() })"
AGAIN = f"client.start({json.dumps(VIDEO)}, {{ again: it }})"
BLOCK_STORAGE = "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException('no'); } })"


def test_a_lost_reply_a_5xx_and_a_hung_request_lead_to_one_job(app, stack):
    posts = app.script("/v1/jobs", lose_reply, hang, answer(503))
    start = app.begin(START, VIDEO)
    app.step(1)
    app.until(lambda: len(posts) == 2)
    app.step(30, 2)
    assert start.error()["status"] == 503

    app.do(START, VIDEO)
    assert len({post.headers["idempotency-key"] for post in posts}) == 1
    assert len(stack.charges()) == 1


def test_a_400_is_not_retried(app, stack):
    posts = app.script("/v1/jobs")
    error = app.begin(START, {"preset": "video", "params": {"seconds": 99}}).error()

    assert (error["status"], error["code"]) == (400, "invalid_params")
    assert "seconds must be at most 15" in error["message"]
    assert len(posts) == 1
    assert app.reload().do("client.recover()") is None


def test_a_double_tap_and_a_second_tab_are_one_charge(app, stack):
    tab = app.second_tab()
    for page in (app, tab):
        page.choose_photo()
    taps = [it.begin(START_WITH_PHOTO) for it in (app, app, tab)]

    assert len({tap.value()["id"] for tap in taps}) == 1
    assert len(stack.charges()) == 1


def test_the_order_of_fields_makes_no_new_job_and_other_values_do(app, stack):
    ids = [
        app.do(START, {"preset": "video", "params": params})["id"]
        for params in ({"prompt": "a", "seconds": 5}, {"seconds": 5, "prompt": "a"}, {"prompt": "b"})
    ]

    assert ids[0] == ids[1] != ids[2]
    assert len(stack.charges()) == 2


def test_a_key_is_the_hash_of_the_sorted_request_as_it_always_was(app):
    app.choose_photo(b"a face")
    job = app.do("client.start({ preset: 'animate', params: {}, file: photo(), tags: { a: 'b' } })")

    photo = hashlib.sha256(b"a face").hexdigest()
    sent = f'{{"params":{{}},"preset":"animate","upload_id":"upl_{photo}"}}'
    assert job["key"] == f"web-{hashlib.sha256(sent.encode()).hexdigest()[:32]}-1"


def test_another_photo_under_the_same_name_is_another_job(app, stack):
    for data in (b"one face", b"two face"):
        app.choose_photo(data)
        app.do(START_WITH_PHOTO)

    assert len(stack.charges()) == 2


def test_the_key_and_upload_are_stored_before_the_request_so_a_reload_can_send_it(app, stack):
    posts = app.script("/v1/jobs", hang)
    app.choose_photo()
    app.begin(START_WITH_PHOTO)
    app.until(lambda: posts)
    job = app.reload().do("client.recover()")

    assert job["key"] == posts[0].headers["idempotency-key"]
    assert posts[1].post_data_json == posts[0].post_data_json
    assert len(stack.charges()) == 1


def test_a_job_whose_reply_was_discarded_finishes_unattended_and_is_found_ten_minutes_later(app, stack):
    posts = app.script("/v1/jobs", hold_reply)
    app.begin(START, VIDEO)
    app.until(lambda: posts)
    with phone.frozen(app.page, minutes=10):
        (job,) = stack.jobs(token=app.token)
        stack.finish(job)
    found = app.reload().do("client.recover()")

    assert (found["id"], found["status"]) == (job["id"], "succeeded")
    assert len(posts) == 2
    assert len(stack.charges()) == 1


def test_a_start_that_was_reported_as_failed_is_never_sent_behind_the_users_back(app, stack):
    app.script("/v1/jobs", drop, drop, drop)
    start = app.begin(START, VIDEO)
    app.step(1, 2)
    assert start.error()["code"] == "network"

    assert app.reload().do("client.recover()") is None
    assert stack.charges() == []


def test_a_start_that_was_cut_off_long_ago_is_not_sent(app, stack):
    posts = app.script("/v1/jobs", hang)
    app.begin(START, VIDEO)
    app.until(lambda: posts)
    app.reload().page.clock.fast_forward("01:01:00")

    assert app.do("client.recover()") is None
    assert stack.charges() == []


def test_only_again_pays_again_and_once_however_often_it_is_tapped(app, stack):
    first = stack.finish(app.do(START, VIDEO))
    assert app.do(START, VIDEO)["id"] == first["id"]

    second, double = (tap.value() for tap in [app.begin(AGAIN, first), app.begin(AGAIN, first)])
    assert first["id"] != second["id"] == double["id"]
    # The job is still going, so this counts as a late tap.
    assert app.do(AGAIN, second)["id"] == second["id"]
    assert app.reload().do(START, VIDEO)["id"] == second["id"]
    assert len(stack.charges()) == 2


def test_an_again_that_never_arrived_is_not_paid_for_by_the_next_plain_start(app, stack):
    first = stack.finish(app.do(START, VIDEO))
    app.script("/v1/jobs", drop, drop, drop)
    again = app.begin(AGAIN, first)
    app.step(1, 2)
    assert again.error()["code"] == "network"

    assert app.reload().do(START, VIDEO)["id"] == first["id"]
    assert len(stack.charges()) == 1


def test_find_gives_a_requests_latest_job_on_any_device_and_tags_make_no_other(app, stack):
    assert app.do("client.find(it)", VIDEO) is None
    key = app.open(stack.api_key).do(START, VIDEO | {"tags": {"take": "1"}})["key"]
    rounds = [stack.submit(VIDEO, key=f"{key[:-1]}{number}") for number in range(2, 12)]

    assert app.do("client.find(it)", VIDEO | {"tags": {"take": "2"}})["id"] == rounds[-1]["id"]


def test_the_photo_of_an_erased_job_is_not_stored_anew_by_the_same_request(app, stack):
    app.choose_photo(b"a private face")
    before = stack.stored("inbox")
    app.do("client.erase(it)", stack.finish(app.do(START_WITH_PHOTO)))

    assert app.do(START_WITH_PHOTO)["erased"]
    assert set(stack.stored("inbox")) <= set(before)


def test_with_storage_blocked_a_reload_still_pays_nothing(app, context, stack):
    context.add_init_script(BLOCK_STORAGE)
    job = app.reload().do(START, VIDEO)
    assert app.do("client.recover()")["id"] == job["id"]

    assert app.reload().do(START, VIDEO)["id"] == job["id"]
    assert len(stack.charges()) == 1


def test_the_next_user_of_the_browser_neither_sends_nor_sees_the_last_ones_job(app, stack):
    posts = app.script("/v1/jobs", hang)
    app.begin(START, VIDEO)
    app.until(lambda: posts)

    assert app.open(stack.token("the-next-user")).do("client.recover()") is None
    assert stack.charges() == []


def test_neither_the_prompt_nor_the_token_stays_in_storage(app):
    job = app.do(START, VIDEO)
    stored = app.page.evaluate("JSON.stringify(localStorage)")

    assert job["key"] in stored
    assert "a cat" not in stored
    assert app.token not in stored


def test_a_retry_whose_reply_was_lost_is_one_new_attempt_even_if_that_failed_too(app, stack):
    failed = stack.finish(app.do(START, {"preset": "video", "params": {"prompt": "[fail]"}}))
    app.script("/v1/jobs/*/retry", lose_reply)
    retry = app.begin("client.retry(it)", failed)
    app.expect_timer(1)
    assert stack.finish(failed)["status"] == "failed"
    app.step(1)

    assert retry.value()["attempt"] == 2
    assert len(stack.charges()) == 2


def test_a_retry_whose_repeat_is_throttled_gives_the_attempt_that_it_paid_for(app, stack):
    failed = stack.finish(app.do(START, {"preset": "video", "params": {"prompt": "[fail]"}}))
    app.script("/v1/jobs/*/retry", answer(429), lose_reply, answer(429))
    assert app.begin("client.retry(it)", failed).error()["status"] == 429
    assert len(stack.charges()) == 1

    retry = app.begin("client.retry(it)", failed)
    app.step(1)
    assert (retry.value()["attempt"], len(stack.charges())) == (2, 2)


def test_a_retry_under_a_key_is_one_attempt_even_from_a_fresh_read(app, stack):
    job = stack.finish(app.do(START, {"preset": "video", "params": {"prompt": "[fail]"}}))
    retry = "client.retry(it, { key: 'second' })"
    job = app.do(retry, stack.finish(app.do(retry, job)))
    assert (job["status"], job["attempt"], len(stack.charges())) == ("failed", 2, 2)


def after_a_lost_reply(app, action, call, job, meanwhile=lambda: None):
    app.script(f"/v1/jobs/*/{action}", lose_reply)
    change = app.begin(call, job)
    app.expect_timer(1)
    meanwhile()
    app.step(1)
    return change.value()


def test_adopting_and_abandoning_survive_a_lost_reply(app, stack):
    kept, dropped = stack.unconfirmed(), stack.unconfirmed()
    found = stack.charges("selfie")[0].provider_job_id
    app.open(stack.api_key)

    adopt = f"client.resolve(it, {{ provider_job_id: '{found}' }})"
    assert after_a_lost_reply(app, "resolve", adopt, kept)["provider_job_id"] == found
    abandon = "client.resolve(it, { abandon: true })"
    assert after_a_lost_reply(app, "resolve", abandon, dropped)["error"]["code"] == "abandoned"


def test_adopting_and_abandoning_a_chains_step_survive_a_lost_reply(app, stack):
    def stopped_chain():
        stack.selfie.inject("submit", Drop())
        chain = stack.submit({"preset": "shot", "params": {"prompt": "pan"}})
        return stack.until(chain, "unconfirmed")

    app.open(stack.api_key)
    abandon = "client.resolve(it, { abandon: true })"
    assert after_a_lost_reply(app, "resolve", abandon, stopped_chain())["status"] == "failed"
    kept = stopped_chain()
    adopt = f"client.resolve(it, {{ provider_job_id: '{stack.charges('selfie')[-1].provider_job_id}' }})"
    assert after_a_lost_reply(app, "resolve", adopt, kept)["status"] == "running"


def test_accepting_a_job_that_had_no_file_in_doubt_is_an_error(app, stack):
    job = stack.finish(stack.submit(VIDEO))
    app.open(stack.api_key)
    assert app.begin("client.resolve(it, { accept: true })", job).error()["code"] == "wrong_status"


def test_a_resume_whose_reply_was_lost_gives_the_job_that_has_succeeded_since(app, stack):
    job = stack.until(stack.submit(ANALYSIS | {"max_polls": 1}), "gave_up")
    stack.selfie.finish()
    app.open(stack.api_key)
    resumed = after_a_lost_reply(
        app, "resume", "client.resume(it.id)", job, lambda: stack.until(job, "succeeded")
    )

    assert resumed["status"] == "succeeded"


def test_a_real_conflict_is_still_an_error(app, stack):
    failed = stack.finish(app.do(START, {"preset": "video", "params": {"prompt": "[fail]"}}))
    app.open(stack.api_key)

    choices = ("{ abandon: true }", "{ resubmit: true }", "{ provider_job_id: 'another' }")
    for call in ("client.resume(it)", *(f"client.resolve(it, {choice})" for choice in choices)):
        assert app.begin(call, failed).error()["code"] == "wrong_status"


def test_an_outdated_job_is_refused_until_it_is_redone_and_the_redo_can_be_run_again(app, stack, monkeypatch):
    app.open(stack.new_key("editor")).choose_photo()
    start = "client.start({ preset: 'animate', file: photo() }, it)"
    first = stack.finish(app.do(start, {}))
    presets = stack.services.config.presets
    edited = replace(presets["animate"], input=presets["animate"].input | {"model": "newer"})
    monkeypatch.setitem(presets, "animate", edited)

    assert app.begin(start, {}).error()["code"] == "outdated"
    assert app.do("client.plan({ preset: 'animate', file: photo() })")["must_choose"]
    assert app.do(start, {"key": first["key"]})["outdated"]
    redo = stack.finish(app.do(start, {"ifOutdated": "redo"}))
    assert app.do("client.recover()")["id"] == app.do(start, {})["id"] == redo["id"]
    app.do(start, {"again": redo})
    assert [it.body["model"] for it in stack.charges()] == ["test-model", "newer", "newer"]


def test_a_cap_is_handed_back_with_its_reset_time(app, stack):
    starts = [{"preset": "video", "params": {"prompt": str(number)}} for number in range(4)]
    for request in starts[:3]:
        app.do(START, request)
    error = app.begin(START, starts[3]).error()

    assert (error["status"], error["code"]) == (429, "cap_reached")
    assert error["resetAt"].endswith("T00:00:00Z")
    assert "It resets at" in error["message"]
    assert error["resetAt"] not in error["message"]
    assert len(stack.charges()) == 3
