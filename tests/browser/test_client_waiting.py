import pytest

from tests.browser import phone
from tests.browser.deployment import VIDEO
from tests.browser.phone import altered, answer, deliver, drop, hang

POLLS = "/v1/jobs/job_*"
WAIT = "client.wait(it, { deadlineSeconds: 300 })"


@pytest.fixture
def job(app, stack):
    """Returns a running job that advises a wait of 3 s.

    Every real reply advises 1 s, since the stack runs fast.
    """
    return stack.until(app.do("client.start(it)", VIDEO), "running") | {"next_poll_after_seconds": 3}


def test_the_first_poll_comes_within_3_seconds_and_the_rest_as_advised(app, stack, job):
    polls = app.script(POLLS, altered(next_poll_after_seconds=20), altered(next_poll_after_seconds=7))
    wait = app.begin(WAIT, job | {"next_poll_after_seconds": 30})
    app.step(3, 20)
    app.expect_timer(7)
    stack.finish(job)
    app.step(7)

    assert wait.value()["status"] == "succeeded"
    assert len(polls) == 3


@pytest.mark.parametrize("event", ["pageshow", "online"])
def test_coming_back_polls_at_once(app, stack, job, event):
    wait = app.begin(WAIT, job)
    stack.finish(job)
    app.page.evaluate("name => dispatchEvent(new Event(name))", event)

    assert wait.value()["status"] == "succeeded"


def test_a_job_that_finished_while_the_page_was_frozen_past_its_deadline_is_a_success(app, stack, job):
    # The freeze cuts off one poll, and the next is sent before the phone's radio is up.
    polls = app.script(POLLS, hang, drop)
    wait = app.begin(WAIT, job)
    app.step(3)
    app.until(lambda: polls)
    with phone.frozen(app.page, minutes=10):
        stack.finish(job)
    app.step(1)

    assert wait.value()["status"] == "succeeded"


def test_a_deadline_that_passes_while_hidden_waits_for_one_more_poll_in_view(app, stack, job):
    wait = app.begin("client.wait(it, { deadlineSeconds: 2 })", job)
    phone.set_hidden(app.page, True)
    app.step(2, 1)
    app.expect_timer(1)
    stack.finish(job)
    phone.set_hidden(app.page, False)

    assert wait.value()["status"] == "succeeded"


def test_a_deadline_stops_the_wait_after_one_last_poll_and_not_the_job(app, stack, job):
    polls = app.script(POLLS)
    wait = app.begin("client.wait(it, { deadlineSeconds: 2 })", job)
    app.step(2)

    error = wait.error()
    assert (error["name"], error["code"], error["job"]["status"]) == ("WaitStopped", "deadline", "running")
    assert len(polls) == 1
    assert stack.finish(job)["status"] == "succeeded"


def test_four_errors_are_survived_and_one_success_resets_the_count(app, stack, job):
    four = (answer(502, "<html>Bad Gateway</html>"), drop, answer(200, "<html>Wi-Fi login"), answer(429))
    polls = app.script(POLLS, *four, deliver, *four)
    wait = app.begin(WAIT, job)
    app.step(3, 1, 2, 4, 8, 1, 1, 2, 4)
    stack.finish(job)
    app.step(8)

    assert wait.value()["status"] == "succeeded"
    assert len(polls) == 10


def test_five_errors_stop_the_wait_and_a_hung_poll_is_one(app, stack, job):
    polls = app.script(POLLS, hang, *[answer(500)] * 4)
    wait = app.begin(WAIT, job)
    app.step(3)
    app.until(lambda: polls)
    app.step(15, 1, 2, 4, 8)

    error = wait.error()
    assert (error["name"], error["code"], error["job"]["status"]) == ("WaitStopped", "unreachable", "running")
    assert len(polls) == 5
    stack.finish(job)
    assert app.do("client.wait(it)", job["id"])["status"] == "succeeded"


def test_time_offline_is_not_counted_as_errors(app, context, stack, job):
    context.set_offline(True)
    app.until(lambda: not app.page.evaluate("navigator.onLine"))
    wait = app.begin(WAIT, job)
    app.step(3, *[10] * 7)
    stack.finish(job)
    context.set_offline(False)

    assert wait.value()["status"] == "succeeded"


def test_a_404_ends_the_wait_at_once(app):
    error = app.begin("client.wait(it)", "job_" + "0" * 32).error()

    assert (error["name"], error["status"]) == ("PayonceError", 404)


def test_the_wait_ends_when_the_job_needs_attention(app, stack):
    job = stack.submit(VIDEO | {"max_polls": 1, "deadline_seconds": 1})
    stack.until(job, "gave_up")
    wait = app.open(stack.api_key).begin("client.wait(it)", job | {"next_poll_after_seconds": 3})
    app.step(3)

    assert wait.value()["status"] == "gave_up"


def test_an_abort_stops_the_waiting_and_cancels_nothing(app, stack, job):
    wait = app.begin("client.wait(it, (window.stop = new AbortController()))", job)
    app.page.evaluate("stop.abort()")

    assert wait.error()["name"] == "AbortError"
    assert app.page.evaluate("timers.size") == 0
    assert stack.finish(job)["status"] == "succeeded"
