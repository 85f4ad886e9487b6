"""What waiting for a large batch costs."""

from types import SimpleNamespace

from payonce_tools.connection.waiting import Poller


class CountingClient:
    def __init__(self, count):
        self.ended, self.reads = set(), 0
        self.jobs = self.lookup(range(count))
        self.reads = 0

    def lookup(self, keys, with_output=False):
        self.reads += len(keys)
        return {
            key: SimpleNamespace(key=key, active=key not in self.ended, needs_attention=False, blocked=False)
            for key in keys
        }

    def seen_to_end(self):
        return {key for key, job in self.jobs.items() if not job.active}


def test_a_round_reads_a_few_hundred_of_ten_thousand_jobs_unless_more_have_ended():
    deployment = CountingClient(10_000)
    poller = Poller(deployment, deployment.jobs)
    deployment.ended = {0, 2}
    poller.round()
    assert (deployment.seen_to_end(), deployment.reads) == ({0, 2}, 300)

    deployment.ended = set(range(10_000))
    poller.round()
    assert deployment.seen_to_end() == deployment.ended


def test_a_job_that_ends_far_back_in_the_line_is_seen_in_its_turn():
    deployment = CountingClient(1_000)
    poller = Poller(deployment, deployment.jobs)
    deployment.ended = {999}

    for _ in range(9):
        poller.round()

    assert (deployment.seen_to_end(), deployment.reads) == ({999}, 9 * 200)
