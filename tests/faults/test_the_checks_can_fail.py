"""Takes a safeguard away, and shows that both the scenarios and the state machine notice."""

import pytest
from hypothesis import Phase
from msgspec.structs import replace

from payonce.core.outcomes import CancelReply
from payonce.core.rules import ids, people, status, submitting
from payonce.homes.aws.table import DynamoTable
from payonce.jobs import actions, erase, submit, watch
from payonce.store import uploads
from payonce.store.blobs import results_prefix
from tests.faults.auditor import BrokenPromise
from tests.faults.breaking import breakages, play
from tests.faults.machine import OPENINGS, search
from tests.faults.scenarios import SCENARIOS
from tests.sizes import size


def claim_without_its_condition(monkeypatch):
    write = DynamoTable.write

    def careless(table, *writes):
        item = getattr(writes[0], "item", {})
        is_claim = item.get("status") == "submitting" and '"claim"' in item["job"]
        first = replace(writes[0], when=()) if is_claim else writes[0]
        write(table, first, *writes[1:])

    monkeypatch.setattr(DynamoTable, "write", careless)


def claim_that_is_forgotten_when_it_lapses(monkeypatch):
    """Queues a job again once its claim has lapsed, as an ordinary idempotency lock would allow."""

    def queue_again(job, now, **_):
        return (
            replace(job, status="queued").with_attempt(claim=None, sent=None)
            if job.status == "submitting"
            else job
        )

    monkeypatch.setattr(submitting, "mark_unconfirmed", queue_again)


def cancel_whatever_the_look_found(monkeypatch):
    def ask(svc, job, handle):
        if not (job := watch.look(svc, job)).at_provider:
            return job, CancelReply("refused")
        reply = svc.provider(job.provider).cancel(handle, svc.credentials(job.provider))
        return watch.look(svc, job), reply

    monkeypatch.setattr(actions, "_ask_provider", ask)


def erasure_of_the_whole_prefix(monkeypatch):
    monkeypatch.setattr(erase, "own_folder", lambda svc, job: results_prefix(job.id))


def callers_key_for_one_attempt(monkeypatch):
    monkeypatch.setattr(
        submitting, "callers_key", lambda job, order: order.provider_key if job.attempt.number == 1 else None
    )


def retry_that_ignores_its_key(monkeypatch):
    monkeypatch.setattr(people, "has_answered", lambda *_: False)


def resends_with_no_margin(monkeypatch):
    def at_the_windows_end(self, job, sent, prepared):
        return sent.at + self.svc.config.provider(job.provider).description.resend_window_seconds

    monkeypatch.setattr(submit._Submit, "_last_resend_at", at_the_windows_end)


def id_dropped_if_it_is_not_confirmed(monkeypatch):
    monkeypatch.setattr(ids, "keep_reported", lambda job, now, **_: job)


def retry_that_does_not_take_its_files_again(monkeypatch):
    monkeypatch.setattr(uploads, "_hold", lambda job: str(job.request.inputs_restored_at))


def execution_named_by_its_job_alone(monkeypatch):
    monkeypatch.setattr(status, "execution_name", lambda job, watch: f"{job.id}-{watch}")


# Each weakness has a scenario that should notice it, the opening to search from first, and what the auditor
# then says.
WEAKNESSES = {
    # Such a claim also overwrites a job that has ended meanwhile, which may be seen first.
    claim_without_its_condition: (
        "API, no keys",
        "none",
        "charged twice|a charge was forgotten|a final outcome changed",
    ),
    # The charge is seen to be lost a moment before it is made again.
    claim_that_is_forgotten_when_it_lapses: (
        "API, no keys",
        "forgetful provider",
        "charged twice|a charge was forgotten",
    ),
    cancel_whatever_the_look_found: ("forced cancel, finished", "blind cancel", "sent blind"),
    erasure_of_the_whole_prefix: ("erase, reused key", "none", "an earlier job's files were deleted"),
    callers_key_for_one_attempt: ("take over by key", "refused take-over", "charged twice"),
    retry_that_ignores_its_key: ("repeated retry", "retry under a key", "nobody asked for"),
    resends_with_no_margin: ("forgetful provider", "forgetful provider", "charged twice"),
    id_dropped_if_it_is_not_confirmed: ("webhook, then 404", "webhook, then 404", "an id was thrown away"),
    retry_that_does_not_take_its_files_again: (
        "clean-up and retry",
        "failed photo",
        "a file was deleted under a job",
    ),
    execution_named_by_its_job_alone: ("erase, reused key", "none", "name was used again"),
}


@pytest.mark.parametrize("weaken", size(WEAKNESSES, sample=[*WEAKNESSES][1::2]))
def test_breaking_every_call_catches_it(weaken, monkeypatch):
    name, _, caught = WEAKNESSES[weaken]
    weaken(monkeypatch)

    def play_all():
        scenario = SCENARIOS[name]
        for place, fault in breakages(scenario, play(scenario)[1]):
            play(scenario, place, fault)

    with pytest.raises(BrokenPromise, match=caught):
        play_all()


@pytest.mark.parametrize("weaken", size(WEAKNESSES, sample=[*WEAKNESSES][::2]))
def test_the_state_machine_catches_it(weaken, monkeypatch):
    _, likeliest, caught = WEAKNESSES[weaken]
    weaken(monkeypatch)

    def search_all():
        for opening in dict.fromkeys([likeliest, *OPENINGS]):
            search(opening, phases=[Phase.generate], report_multiple_bugs=False)

    with pytest.raises(BrokenPromise, match=caught):
        search_all()
