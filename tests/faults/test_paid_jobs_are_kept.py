"""Nothing that identifies a paid job is thrown away, and no result is lost to a cancel or an erasure."""

import pytest

from payonce.store import usage
from payonce_tools.simulator import Canned, Drop, Unreachable
from tests.faults.stage import Stage, id_of
from tests.sizes import SAMPLED

DAY = 86_400


def read(stage, mark):
    return stage.request("GET", f"/v1/jobs/{id_of(mark)}").json


def reported(stage, mark):
    return [(it["provider_job_id"], it["source"]) for it in read(stage, mark)["reported_ids"]]


FAILED_LOOKS = [Canned(503), Canned(429), Canned(404), Canned(200, {"status": "NEW"}), Drop(), Unreachable()]


@pytest.mark.parametrize("fault", FAILED_LOOKS)
@pytest.mark.parametrize(("finished", "ending"), [(True, "succeeded"), (False, "canceled")])
def test_a_forced_cancel_waits_for_a_look_that_works(fault, finished, ending):
    stage = Stage("erasing cancel", "min_interval_seconds = 900")
    stage.provider.duration_seconds = 10**6
    stage.create("mark1")
    stage.reaches("mark1", "running")
    if finished:
        stage.provider.finish()
    stage.provider.inject("poll", fault, times=2)

    reply = stage.act("mark1", "cancel", force=True).json
    assert (reply["cancel"], stage.provider.received("cancel")) == ("requested", [])
    assert "not sent" in reply["cancel_reason"]
    stage.settle()
    assert (stage.job_of("mark1").status, len(stage.provider.received("cancel"))) == (
        ending,
        int(not finished),
    )


@pytest.mark.parametrize(("words", "ending"), [("", "succeeded"), ("[fail]", "failed")])
def test_erasing_a_job_under_a_reused_key_deletes_only_its_own_files(words, ending):
    stage = Stage("keys")
    for _ in range(2):
        stage.create("mark1")
        stage.settle()
        assert stage.expire("mark1")
    earlier = list(stage.s3.keys("results"))
    stage.create("mark1", words)
    assert stage.reaches("mark1", ending)

    assert stage.request("DELETE", f"/v1/jobs/{id_of('mark1')}").status == 200
    stage.settle()
    assert list(stage.s3.keys("results")) == earlier != []


def in_doubt(kind, *marks, seconds=20):
    stage = Stage(kind)
    stage.provider.duration_seconds = seconds
    for mark in marks:
        stage.provider.inject("submit", Drop())
        stage.create(mark)
        assert stage.reaches(mark, "unconfirmed")
    return stage


@pytest.mark.parametrize("status", [404, 400, 401, 503])
def test_a_webhooks_id_that_the_provider_does_not_confirm_is_kept_shown_and_tried_again(status):
    stage = in_doubt("webhook", "mark1")
    stage.provider.inject("poll", Canned(status), times=None)
    stage.clock.run_for(3600)
    (found,) = stage.charges_of("mark1")
    assert (read(stage, "mark1")["status"], reported(stage, "mark1")) == ("unconfirmed", [(found, "webhook")])

    stage.provider.clear_faults()
    stage.clock.run_for(600)
    job = read(stage, "mark1")
    assert (job["status"], job["provider_job_id"], job["reported_ids"]) == ("succeeded", found, [])


def test_an_id_that_is_never_confirmed_stays_after_the_tries_end():
    stage = in_doubt("webhook", "mark1")
    stage.skips_idle_sweeps = SAMPLED
    stage.provider.inject("poll", Canned(404), times=None)
    stage.clock.run_for(8 * DAY)
    tries = len(stage.provider.received("poll"))
    stage.clock.run_for(2 * DAY)
    assert len(stage.provider.received("poll")) == tries
    assert reported(stage, "mark1") == [(stage.charges_of("mark1")[0], "webhook")]


def test_a_webhook_is_believed_after_seven_days_too():
    stage = in_doubt("webhook", "mark1", seconds=8 * DAY)
    stage.skips_idle_sweeps = SAMPLED
    stage.clock.run_for(8 * DAY + 600)
    assert stage.job_of("mark1").status == "succeeded"


def test_an_earlier_attempts_id_is_kept_when_the_present_one_has_used_up_its_webhooks():
    stage = in_doubt("webhook", "mark1", seconds=1500)
    stage.act("mark1", "resolve", resubmit=True)
    stage.reaches("mark1", "running")
    first, second = stage.charges_of("mark1")
    for _ in range(12):
        stage.provider.send_webhook(second)
        stage.clock.run_for(5)
    stage.provider.send_webhook(first)
    stage.clock.run_for(180)
    assert [it.provider_job_id for it in stage.job_of("mark1").second_charges] == [first]


def test_two_matches_in_the_providers_list_are_both_shown_and_neither_is_taken():
    stage = Stage("list")
    stage.provider.inject("submit", Drop())
    stage.create("mark1")
    assert stage.clock.run_until(lambda: stage.provider.ledger, 60)
    url = next(iter(stage.provider.books.jobs.values())).webhook_url
    rows = [{"id": name, "webhook": url} for name in ("one", "two")]
    stage.provider.inject("list", Canned(200, {"results": rows}), times=None)
    stage.clock.run_for(900)
    assert stage.job_of("mark1").status == "unconfirmed"
    assert reported(stage, "mark1") == [("one", "list"), ("two", "list")]


def unaudited(stage):
    """Stops auditing writes, and returns a function that resolves a job.

    This lets a test make a person's mistake, which the auditor would report.
    """
    stage.dynamodb.on_write = lambda item: None
    return lambda mark, **body: stage.request("POST", f"/v1/jobs/{id_of(mark)}/resolve", body)


def test_a_dry_run_shows_what_an_id_is_and_changes_nothing():
    stage = in_doubt("nothing", "mark1")
    stage.create("mark2")
    stage.settle()
    (theirs,), before = stage.charges_of("mark2"), stage.jobs()

    preview = stage.act("mark1", "resolve", provider_job_id=theirs, dry_run=True).json["preview"]
    assert (preview["state"], len(preview["links"])) == ("succeeded", 1)
    assert preview["held_by"] == {"id": id_of("mark2"), "owner": "admin", "key": "mark2"}
    assert theirs in preview["reply"]
    assert stage.jobs() == before
    refusal = stage.act("mark1", "resolve", provider_job_id=theirs).json
    assert (refusal["code"], refusal["job_id"]) == ("provider_job_taken", id_of("mark2"))
    assert id_of("mark2") in refusal["detail"]
    assert stage.act("mark1", "resolve", resubmit=True, dry_run=True).status == 400


def test_a_preview_shows_none_of_our_secrets():
    stage = in_doubt("nothing", "mark1")
    echo = {
        "state": "dreaming",
        "hook": "https://x/pohook_abc",
        "auth": stage.provider.api_key,
        "text": "a fox",
    }
    stage.provider.inject("poll", Canned(200, echo))
    reply = stage.act("mark1", "resolve", provider_job_id=stage.charges_of("mark1")[0], dry_run=True)
    shown = reply.json["preview"]["reply"]
    assert ("a fox" in shown, shown.count("[redacted]")) == (True, 2)


@pytest.mark.parametrize("unlinked_after", [0, 600])
def test_a_wrong_link_is_undone_and_both_jobs_get_their_own_results(unlinked_after):
    stage = in_doubt("nothing", "mark1", "mark2")
    (first,), (second,) = stage.charges_of("mark1"), stage.charges_of("mark2")
    resolve = unaudited(stage)
    resolve("mark1", provider_job_id=second)
    stage.clock.run_for(unlinked_after)
    given_away = [it["key"] for it in read(stage, "mark1")["files"]]
    assert len(given_away) == bool(unlinked_after)

    job = resolve("mark1", unlink=second).json
    assert (job["status"], job["provider_job_id"], job["unlinked_ids"]) == ("unconfirmed", None, [second])
    assert (job["files"], job["output"], job["cost_usd"]) == ([], None, None)
    assert (
        resolve("mark1", provider_job_id=first).status
        == resolve("mark2", provider_job_id=second).status
        == 200
    )
    assert resolve("mark1", unlink=second).json["provider_job_id"] == first
    stage.clock.run_for(1800)

    jobs, stored = [read(stage, mark) for mark in ("mark1", "mark2")], set(stage.s3.keys("results"))
    assert [(it["status"], it["provider_job_id"]) for it in jobs] == [
        ("succeeded", first),
        ("succeeded", second),
    ]
    assert {it["files"][0]["key"] for it in jobs} <= stored
    assert stored.isdisjoint(given_away)
    assert sum(key.startswith("results/unlinked/") and key.endswith(".jpg") for key in stored) == len(
        given_away
    )
    assert (len(stage.provider.ledger), stage.functions.bugs) == (2, [])


def test_a_save_that_outlives_its_link_cannot_become_the_next_links_result():
    stage = in_doubt("nothing", "mark1", "mark2")
    (first,), (second,) = stage.charges_of("mark1"), stage.charges_of("mark2")
    resolve = unaudited(stage)

    def relink_during_the_download(call):
        if call.operation == "download":
            stage.outside.hook = None
            stage.provider.inject("download", Canned(503), times=2)
            resolve("mark1", unlink=second)
            resolve("mark1", provider_job_id=first)
            assert stage.clock.run_until(lambda: stage.job(id_of("mark1")).result.links, 60)
            stage.provider.clear_faults()

    stage.outside.hook = relink_during_the_download
    resolve("mark1", provider_job_id=second)
    stage.clock.run_for(1800)
    (file,) = read(stage, "mark1")["files"]
    assert "/link-2/" in file["key"]
    assert all("/link-2/" in key for key in stage.s3.keys("results", f"results/{id_of('mark1')}/"))


def test_webhooks_that_came_during_a_wrong_link_settle_both_jobs_once_it_is_undone():
    stage = in_doubt("webhook", "mark1", "mark2", seconds=900)
    (first,), (second,) = stage.charges_of("mark1"), stage.charges_of("mark2")
    resolve = unaudited(stage)
    resolve("mark1", provider_job_id=second)
    stage.clock.run_for(1200)
    assert [reported(stage, mark) for mark in ("mark1", "mark2")] == [
        [(first, "webhook")],
        [(second, "webhook")],
    ]

    resolve("mark1", unlink=second)
    stage.clock.run_for(600)
    assert [(it.status, it.provider_job_id) for it in stage.jobs()] == [
        ("succeeded", first),
        ("succeeded", second),
    ]


def test_unlinking_puts_the_estimate_back_in_place_of_the_other_jobs_cost():
    stage = Stage("everything", "resend_window_seconds = 0")
    stage.provider.webhooks = "off"
    stage.provider.inject("list", Canned(503), times=None)
    stage.provider.inject("submit", Drop())
    stage.create("mark1")
    assert stage.reaches("mark1", "unconfirmed")
    (found,), resolve = stage.charges_of("mark1"), unaudited(stage)

    def spent():
        return [it.micros for it in usage.read(stage.services.shards, [stage.clock.today()], None)]

    resolve("mark1", provider_job_id=found)
    stage.clock.run_for(600)
    assert spent() == [400_000]
    resolve("mark1", unlink=found)
    assert spent() == [500_000]


@pytest.mark.parametrize("then", ["retry", "erase"])
def test_an_id_can_be_freed_from_a_job_that_has_moved_on(then):
    stage = Stage("nothing")
    stage.provider.fail_jobs = True
    stage.provider.inject("submit", Drop(), times=2)
    for mark in ("mark1", "mark2"):
        stage.create(mark)
        stage.reaches(mark, "unconfirmed")
    (second,), resolve = stage.charges_of("mark2"), unaudited(stage)
    resolve("mark1", provider_job_id=second)
    stage.clock.run_for(300)
    path = f"/v1/jobs/{id_of('mark1')}"
    assert (
        stage.request("POST", f"{path}/retry") if then == "retry" else stage.request("DELETE", path)
    ).status < 300
    stage.clock.run_for(300)

    assert resolve("mark1", unlink=second).json["status"] == "failed"
    assert resolve("mark2", provider_job_id=second).status == 200
    stage.clock.run_for(1800)
    assert stage.functions.bugs == []


def test_an_id_that_the_provider_gave_for_the_request_cannot_be_unlinked():
    stage = Stage("nothing")
    stage.create("mark1")
    stage.settle()
    assert not read(stage, "mark1")["can_unlink"]
    for found in (stage.charges_of("mark1")[0], "another"):
        assert stage.act("mark1", "resolve", unlink=found).json["code"] == "not_linked"
