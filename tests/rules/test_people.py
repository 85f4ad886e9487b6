import pytest
from msgspec.structs import fields, replace

from payonce.core.errors import Rejected
from payonce.core.job import Attempt, Job, Request, Reservation, Result, Watch
from payonce.core.rules import people
from payonce.core.rules.submitting import provider_key
from payonce.store import records
from tests.rules.jobs import EVERY_STATUS, NOW, accept, failed, gave_up, running, sent, succeeded, unconfirmed

RESERVATION = Reservation(2, "2026-01-06", 500_000)


def pay_again(job, *, resubmit=False, attempt=1, key=None):
    return people.pay_again(
        job, NOW + 1, attempt=attempt, resubmit=resubmit, key=key, reservation=RESERVATION, needs_slot=False
    )


def refusal(rule, *arguments, **options):
    try:
        rule(*arguments, **options)
    except Rejected as error:
        return error.code


@pytest.mark.parametrize(("resubmit", "allowed"), [(False, "failed"), (True, "unconfirmed")])
def test_a_second_charge_can_be_asked_for_in_one_status_only(resubmit, allowed):
    assert [name for name, job in EVERY_STATUS.items() if not refusal(pay_again, job, resubmit=resubmit)] == [
        allowed
    ]


def test_a_new_attempt_keeps_the_request_and_the_past_and_nothing_else():
    job = pay_again(failed())
    assert job.attempt == Attempt(number=2, provider="acme", queued_at=NOW + 1, reservation=RESERVATION)
    assert (job.status, job.request, job.result) == ("queued", failed().request, Result())
    assert [(it.number, it.provider_job_id, it.cost_usd) for it in job.attempts] == [(1, "theirs-1", "0.10")]


def test_a_repeated_retry_is_known_by_its_attempt_or_its_key():
    failed_again = replace(pay_again(failed(), key="once"), status="failed")
    assert refusal(pay_again, failed_again) == "wrong_attempt"
    assert [people.has_answered(failed_again, it) for it in ("once", "other", None)] == [True, False, False]


def test_each_attempt_has_the_key_at_its_provider_that_the_first_release_gave_it():
    assert [provider_key("deployment", it) for it in (failed(), pay_again(failed()))] == [
        "payonce-2587bf177aafef10bd03420508816b93512997ccaa534f70",
        "payonce-9639b4026fc0ad9834907f03792e189c13669c6b3494ff34",
    ]


def test_nobody_resolves_a_job_whose_request_may_be_on_its_way():
    held = replace(sent(), status="unconfirmed")
    assert (
        refusal(pay_again, held, resubmit=True)
        == refusal(people.abandon, held, NOW, attempt=1)
        == "claim_in_progress"
    )


def test_resuming_pays_nothing_and_starts_the_limits_afresh():
    job = people.resume(gave_up(), NOW + 5000)
    assert (job.status, job.attempt.number, job.attempt.deadline_at, job.watch.polls) == (
        "running",
        1,
        NOW + 5600,
        0,
    )


@pytest.mark.parametrize("status", EVERY_STATUS)
def test_asking_to_cancel_ends_only_a_job_that_is_surely_unsent(status):
    job = people.ask_cancel(EVERY_STATUS[status], NOW, may_ask_provider=True)
    assert job.status == ("canceled" if status == "queued" else status)


def test_only_an_id_that_a_person_could_have_mistaken_is_unlinked():
    assert refusal(people.unlink, running(), NOW, provider_job_id="theirs-1") == "not_linked"
    job = people.unlink(accept(unconfirmed()), NOW, provider_job_id="theirs-1")
    assert (job.status, job.provider_job_id, job.attempt.hook_token) == ("unconfirmed", None, "hook")


def test_an_unlinked_job_still_knows_the_key_that_it_was_sent_under():
    job = unconfirmed().with_attempt(refusals=1)
    unlinked = people.unlink(accept(job), NOW, provider_job_id="theirs-1")
    assert provider_key("deployment", unlinked) == provider_key("deployment", job)


def test_erasure_takes_the_content_of_an_ended_job_and_leaves_its_key_spent():
    assert refusal(people.begin_erasure, running(), NOW, folder="f/") == "job_not_ended"
    job = people.begin_erasure(succeeded(), NOW, folder="f/")
    assert (job.blobs, job.key, job.request.fingerprint, job.provider_job_id) == ((), "key", "f", "theirs-1")


def test_erasure_takes_the_providers_reason_why_a_file_was_lost():
    job = succeeded().with_result(lost="The provider answered HTTP 410: 'a zebra' has expired.")
    assert "zebra" not in records.encode(people.begin_erasure(job, NOW, folder="f/"))


@pytest.mark.parametrize("status", EVERY_STATUS)
def test_a_job_is_stored_flat_and_read_back_whole(status):
    assert records.decode(records.encode(EVERY_STATUS[status])) == EVERY_STATUS[status]


def test_no_two_parts_of_a_job_share_a_stored_name():
    own = [it.encode_name for it in fields(Job) if it.name not in ("request", "attempt", "watch", "result")]
    names = own + [it.encode_name for part in (Request, Attempt, Watch, Result) for it in fields(part)]
    assert len(names) == len(set(names))
