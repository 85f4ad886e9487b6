"""Short stories that between them go through every handler and every way in.

Each must keep the promises whichever one call in it breaks, so none may assume how far a job got.
"""

from collections.abc import Callable
from typing import NamedTuple

from payonce.core.owners import ADMIN
from payonce.jobs import inputs
from payonce_tools.simulator import Canned, Drop
from tests.faults.stage import id_of


class Scenario(NamedTuple):
    kind: str
    play: Callable
    ends: tuple[str, ...]  # These are the jobs' statuses when nothing breaks.
    # One fault may also leave a job in these statuses. Where this is empty, no fault may need a person.
    or_else: tuple[str, ...] = ()
    settings: str = ""
    # This is what a person does, and it is tried in the middle of each call.
    meanwhile: Callable | None = None


def plain(stage):
    stage.create("mark1")


def large_request(stage):
    stage.create("mark1", "long " * 500)


def lost_reply(stage):
    stage.provider.inject("submit", Drop())
    stage.create("mark1")


def early_webhook(stage):
    stage.provider.webhooks = "early"
    lost_reply(stage)


def busy_provider(stage):
    stage.create("mark1", "[busy]")


def photo_in_s3(stage):
    stage.put_file("inbox/photo/mark1.jpg", b"a photo", "image/jpeg")


def sheet_in_s3(stage):
    stage.put_file("batches/text/rows.csv", b"prompt\nmark1\nmark2\n")


def upload(stage):
    form = stage.insist("POST", "/v1/uploads", {"content_type": "image/jpeg"}).json
    stage.put_file(inputs.upload_key(ADMIN, form["upload_id"]), b"a photo")
    body = {"preset": "captioned", "upload_id": form["upload_id"], "params": {"prompt": "mark1"}}
    stage.insist("POST", "/v1/jobs", body, {"Idempotency-Key": "mark1"})


def two_executions(stage):
    request = {"idempotency_key": "mark1", **stage.body("mark1")}
    executions = [stage.start_execution(name, request) for name in ("first", "second")]
    assert stage.clock.run_until(lambda: all(it.status != "RUNNING" for it in executions), 3600)
    assert [it.output["status"] for it in executions] == [stage.job_of("mark1").status] * 2


def stopped_execution(stage):
    stage.create("mark1")
    if stage.reaches("mark1", "running"):
        for execution in list(stage.states.running.values()):
            stage.states.end(execution)


def cancel_running(stage):
    stage.provider.queued_share = 1  # Sume cancels only a job that has not started.
    stage.provider.duration_seconds = 400
    stage.create("mark1")
    stage.reaches("mark1", "running")
    stage.act("mark1", "cancel", force=True)


def cancel_in_doubt(stage):
    stage.provider.queued_share = 1
    stage.provider.duration_seconds = 400
    lost_reply(stage)
    stage.reaches("mark1", "submitting", "running")
    stage.act("mark1", "cancel")


def resume(stage):
    stage.create("mark1", max_polls=1)
    if stage.reaches("mark1", "gave_up"):
        stage.act("mark1", "resume")


def failing_downloads(stage):
    stage.provider.inject("download", Canned(503), times=7)
    stage.create("mark1")


def retry(stage):
    stage.provider.fail_jobs = True
    stage.create("mark1")
    if stage.reaches("mark1", "failed"):
        stage.provider.fail_jobs = False
        stage.act("mark1", "retry")


def resolve(**choice):
    def play(stage):
        lost_reply(stage)
        if not stage.reaches("mark1", "unconfirmed"):
            return
        found = stage.charges_of("mark1")
        body = choice or ({"provider_job_id": found[0]} if found else {"resubmit": True})
        while stage.act("mark1", "resolve", **body).json.get("code") == "claim_in_progress":
            stage.clock.run_for(30)

    return play


def one_slot(stage):
    for mark in ("mark1", "mark2", "mark3"):
        stage.create(mark)
    stage.act("mark3", "cancel")


def no_funds(stage):
    stage.provider.inject("submit", Canned(402), times=2)
    stage.create("mark1")
    stage.create("mark2")
    stage.clock.run_for(90)  # In this time, one trial job is refused too.
    stage.insist("POST", f"/v1/providers/{stage.name}/continue")


def callback_and_late_cost(stage):
    stage.provider.cost_delay_seconds = 45
    stage.create("mark1", callback_url="https://shop.example.com/done")


def erase(stage):
    large_request(stage)
    stage.reaches("mark1", "succeeded")
    assert stage.insist("DELETE", f"/v1/jobs/{id_of('mark1')}").status == 200


def cancel_as_it_finishes(stage):
    stage.create("mark1")
    if stage.reaches("mark1", "running"):
        stage.provider.finish()
        stage.act("mark1", "cancel", force=True)


def repeated_retry(stage):
    stage.create("mark1", "[reject]")
    for _ in range(2):
        if stage.reaches("mark1", "failed"):
            stage.pay_under_key("mark1", "once")


def take_over_by_id(stage):
    stage.insist("POST", "/v1/jobs", stage.begin_elsewhere("mark1", by="id"), {"Idempotency-Key": "mark1"})


def take_over_refused_at_first(stage):
    request = stage.begin_elsewhere("mark1", by="key")
    stage.provider.inject("submit", Canned(402))
    stage.insist("POST", "/v1/jobs", request, {"Idempotency-Key": "mark1"})
    if stage.reaches("mark1", "failed"):
        stage.act("mark1", "retry")


def forgetful_provider(stage):
    stage.forget_keys_early()
    stage.provider.inject("submit", Drop(), times=None)
    stage.create("mark1")


def webhook_before_the_provider_knows(stage):
    stage.provider.inject("poll", Canned(404), times=2)
    lost_reply(stage)
    stage.clock.run_for(600)


def failed_photo(stage):
    request = stage.with_photo("mark1", "[reject]")
    stage.insist("POST", "/v1/jobs", request, {"Idempotency-Key": "mark1"})
    stage.clock.run_for(5)


def retry_if_failed(stage):
    if (job := stage.job_of("mark1")) and job.status == "failed":
        stage.provider.inject("submit", Canned(429, headers={"Retry-After": "90"}))
        stage.act("mark1", "retry")


def erase_under_a_reused_key(stage):
    hook, stage.outside.hook = stage.outside.hook, None
    stage.create("mark1")
    stage.settle()
    assert stage.expire("mark1")
    stage.outside.hook = hook
    erase(stage)


SUCCEEDS, UNCONFIRMED = ("succeeded",), ("unconfirmed",)
ONE_SLOT = "max_in_flight = 1"

SCENARIOS = {
    "API, keys": Scenario("keys", plain, SUCCEEDS),
    "API, no keys": Scenario("nothing", large_request, SUCCEEDS, UNCONFIRMED),
    "lost reply, keys": Scenario("keys", lost_reply, SUCCEEDS),
    "lost reply, list": Scenario("list", lost_reply, SUCCEEDS, UNCONFIRMED),
    "lost reply, webhook": Scenario("webhook", lost_reply, SUCCEEDS, UNCONFIRMED),
    "lost reply, early webhook": Scenario("webhook", early_webhook, SUCCEEDS, UNCONFIRMED),
    "busy provider": Scenario("nothing", busy_provider, SUCCEEDS, UNCONFIRMED),
    "photo in S3": Scenario("everything", photo_in_s3, SUCCEEDS),
    "sheet in S3": Scenario("keys", sheet_in_s3, SUCCEEDS * 2),
    "upload": Scenario("keys", upload, SUCCEEDS),
    "StartExecution twice": Scenario("nothing", two_executions, SUCCEEDS, UNCONFIRMED),
    "stopped execution": Scenario("keys", stopped_execution, SUCCEEDS),
    "cancel": Scenario("everything", cancel_running, ("canceled",)),
    "forced cancel": Scenario("erasing cancel", cancel_running, ("canceled",), UNCONFIRMED),
    "cancel in doubt": Scenario("everything", cancel_in_doubt, ("canceled",), UNCONFIRMED),
    "resume": Scenario("keys", resume, SUCCEEDS),
    "failing downloads": Scenario("keys", failing_downloads, SUCCEEDS),
    "retry": Scenario("keys", retry, SUCCEEDS),
    "resolve with the id": Scenario("nothing", resolve(), SUCCEEDS, UNCONFIRMED),
    "resubmit": Scenario("webhook", resolve(resubmit=True), SUCCEEDS, UNCONFIRMED),
    "abandon": Scenario("nothing", resolve(abandon=True), ("failed",)),
    "slots": Scenario("keys", one_slot, ("succeeded", "succeeded", "canceled"), SUCCEEDS, ONE_SLOT),
    "no funds": Scenario("keys", no_funds, ("succeeded", "succeeded"), UNCONFIRMED, ONE_SLOT),
    "callback": Scenario("everything", callback_and_late_cost, SUCCEEDS),
    "erase": Scenario("keys", erase, SUCCEEDS),
    "erase, reused key": Scenario("keys", erase_under_a_reused_key, SUCCEEDS),
    "forced cancel, finished": Scenario("erasing cancel", cancel_as_it_finishes, SUCCEEDS, UNCONFIRMED),
    "repeated retry": Scenario("keys", repeated_retry, ("failed",), UNCONFIRMED),
    "take over by id": Scenario("nothing", take_over_by_id, SUCCEEDS),
    "take over by key": Scenario("keys", take_over_refused_at_first, SUCCEEDS, UNCONFIRMED),
    "forgetful provider": Scenario(
        "keys", forgetful_provider, UNCONFIRMED, settings="resend_window_seconds = 90"
    ),
    "webhook, then 404": Scenario("webhook", webhook_before_the_provider_knows, SUCCEEDS, UNCONFIRMED),
    "clean-up and retry": Scenario("keys", failed_photo, ("failed",), UNCONFIRMED, meanwhile=retry_if_failed),
}
