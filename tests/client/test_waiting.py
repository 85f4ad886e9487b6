"""The rules of a wait, on a clock that the test moves."""

import pytest

from payonce_client import Refused, Unavailable, WaitStopped, waiting
from tests.samples.jobs import sample_job as job

ERROR = Unavailable("unreachable", "No answer.")


class Timeline:
    def __init__(self, *replies, oversleep=0, poll_seconds=0, stop_at=None):
        self.replies, self.polled_at, self.now = list(replies), [], 0
        self.oversleep, self.poll_seconds, self.stop_at = oversleep, poll_seconds, stop_at

    def wait(self, seconds):
        self.now += seconds + self.oversleep
        return self.stop_at is not None and self.now >= self.stop_at

    def read(self, _):
        self.polled_at.append(self.now)
        self.now += self.poll_seconds
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return reply

    def run(self, start, timeout=None):
        return waiting.Wait(start, self.read, timeout, now=lambda: self.now).block(None, self)


def test_the_first_poll_comes_within_three_seconds_and_the_rest_as_advised():
    timeline = Timeline(job(advice=20), job(advice=0), job("succeeded"))
    assert timeline.run(job(advice=30)).status == "succeeded"
    assert timeline.polled_at == [3, 23, 26]


@pytest.mark.parametrize("status", ["gave_up", "unconfirmed", "failed"])
def test_a_job_that_will_not_move_by_itself_is_returned(status):
    assert Timeline(job(status)).run("job_1").status == status


def test_an_old_copy_of_a_job_is_not_taken_for_its_outcome():
    assert Timeline(job(), job("succeeded")).run(job("failed")).status == "succeeded"


def test_four_errors_are_survived_and_one_success_resets_the_count():
    throttled = Refused("http_429", "Slow down.", status=429)
    timeline = Timeline(*[ERROR] * 4, job(), *[throttled] * 4, job("succeeded"))
    assert timeline.run("job_1").status == "succeeded"


def test_five_errors_stop_the_wait_and_do_not_fail_the_job():
    with pytest.raises(WaitStopped) as stopped:
        Timeline(job(), *[ERROR] * 5).run("job_1")
    assert (stopped.value.code, stopped.value.job.status) == ("errors", "running")


def test_a_refusal_is_not_polled_again():
    with pytest.raises(Refused):
        Timeline(Refused("unauthorized", "Revoked.", status=401)).run("job_1")


def test_the_last_poll_is_at_the_deadline():
    timeline = Timeline(job(), job(), job())
    with pytest.raises(WaitStopped) as stopped:
        timeline.run(job(), timeout=15)
    assert (stopped.value.code, timeline.polled_at) == ("deadline", [3, 13, 15])


def test_a_job_that_ended_while_the_computer_slept_past_the_deadline_is_returned():
    assert Timeline(job("succeeded"), oversleep=3600).run(job(), timeout=60).status == "succeeded"


def test_a_poll_that_began_before_the_deadline_is_not_the_last():
    assert Timeline(job(), job("succeeded"), poll_seconds=3600).run(job(), timeout=60).status == "succeeded"


def test_another_thread_can_stop_a_wait():
    with pytest.raises(WaitStopped) as stopped:
        Timeline(job(), stop_at=5).run(job())
    assert stopped.value.code == "stopped"
