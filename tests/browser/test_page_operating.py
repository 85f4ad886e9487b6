"""Settling jobs that need a person, and watching providers."""

from playwright.sync_api import expect

from payonce.core import pauses
from payonce_tools.simulator import Canned, Drop
from tests.browser.deployment import RUNWAY
from tests.stack.driver import ANALYSIS


def visit(screen, stack, job):
    screen.sign_in(stack.api_url, stack.api_key, f"#/jobs/{job['id']}")


def test_a_job_that_gave_up_is_resumed_for_nothing_and_then_erased(screen, stack):
    job = stack.until(stack.submit(ANALYSIS | {"max_polls": 1}), "gave_up")
    visit(screen, stack, job)
    screen.shows("poll_cap")
    stack.selfie.finish()
    screen.press("Resume")
    image = screen.page.get_by_role("img", name="The result")
    screen.until(lambda: image.evaluate("it => it.naturalWidth"))
    assert len(stack.charges("selfie")) == 1

    screen.press("Erase")
    screen.confirm("Erase")
    screen.shows("were erased")
    expect(image).to_have_count(0)
    assert stack.stored("results", f"results/{job['id']}") == []


def test_a_retry_pays_only_once_confirmed_and_keeps_the_earlier_attempt(screen, stack):
    visit(screen, stack, stack.finish(stack.submit({"preset": "video", "params": {"prompt": "[fail]"}})))
    screen.shows("generation_failed")
    screen.press("Retry")
    screen.confirm("Go back")
    assert len(stack.charges()) == 1

    screen.press("Retry")
    screen.confirm("Pay and retry")
    screen.has_status("Running")
    screen.shows("Attempt 1")
    expect(screen.page.locator(".timeline li")).to_have_count(7)
    assert len(stack.charges()) == 2


def test_a_server_finds_a_visitor_by_their_spend_and_erases_them(screen, stack):
    key = stack.new_key("selfies")
    job = stack.until(stack.submit({"preset": "selfie", "visitor": "ann"}, token=key), "running")
    screen.sign_in(stack.api_url, key, "#/spend?by=owner")
    screen.page.get_by_role("link", name="ann (visitor of selfies)").click()
    screen.page.locator(f'a[href="#/jobs/{job["id"]}"]').click()

    screen.press("Erase user")
    screen.confirm("Erase this user")
    screen.shows("1 job must end first")
    stack.finish(job)
    screen.press("Erase the rest")

    screen.shows("Nothing of that user is left")
    screen.shows("Erased users of selfies")
    assert stack.stored("results", f"results/{job['id']}") == []


def look_up(screen, provider_job_id):
    screen.press("Link provider's job")
    screen.page.get_by_label("Provider's job id").fill(provider_job_id)
    screen.page.get_by_role("button", name="Look it up").click()


def test_an_unconfirmed_job_is_linked_to_the_providers_own_after_a_look_and_can_be_unlinked(screen, stack):
    job = stack.unconfirmed()
    visit(screen, stack, job)
    (charge,) = stack.charges("selfie")
    look_up(screen, "no-such-task")
    screen.shows("knows no job with that id")
    look_up(screen, charge.provider_job_id)
    expect(screen.page.get_by_role("dialog")).to_contain_text("Provider says")
    assert stack.get(job)["status"] == "unconfirmed"
    screen.confirm("Link")
    screen.has_status("Running")

    screen.press("Unlink provider's job")
    screen.confirm("Unlink")
    screen.has_status("Unconfirmed")
    assert stack.get(job)["unlinked_ids"] == [charge.provider_job_id]
    assert len(stack.charges("selfie")) == 1


def test_an_id_that_another_job_holds_is_named_and_shown_as_possible(screen, stack):
    holder = stack.until(stack.submit(ANALYSIS), "running")
    stack.selfie.inject("submit", Canned(200, {"data": {"task_id": holder["provider_job_id"]}}))
    visit(screen, stack, stack.until(stack.submit(ANALYSIS), "unconfirmed"))
    screen.shows(f"may have attempt 1 as {holder['provider_job_id']}")
    look_up(screen, holder["provider_job_id"])
    screen.shows(f"held by {holder['id']}")


def test_a_resubmit_warns_of_a_second_charge_and_an_abandon_fails_the_job(screen, stack):
    screen.sign_in(stack.api_url, stack.api_key, "#/new?preset=unattended")
    screen.shows("Up to $0.60 if it has to be sent again")
    stack.selfie.inject("submit", Drop(), times=2)
    screen.press("Start job")
    screen.shows("Unless it is found there, it is sent again after")
    screen.press("Do not send again")
    screen.press("Resubmit")
    expect(screen.page.get_by_role("dialog")).to_contain_text("may be charged again")
    screen.confirm("Resubmit")
    screen.shows("Attempt 1")
    screen.has_status("Unconfirmed")
    assert len(stack.charges("selfie")) == 2

    screen.press("Abandon")
    screen.confirm("Abandon")
    screen.has_status("Failed")


def test_a_cancel_is_offered_only_where_there_is_one_and_force_only_while_it_is_needed(screen, stack):
    visit(screen, stack, stack.until(stack.submit(ANALYSIS), "running"))
    screen.has_status("Running")
    expect(screen.button("Cancel job")).to_have_count(0)

    screen.open_job(job := stack.until(stack.submit(RUNWAY), "running"))
    screen.press("Cancel job")
    screen.confirm("Cancel job")
    expect(screen.button("Cancel anyway")).to_be_visible()
    stack.finish(job)
    screen.wake()
    screen.has_status("Succeeded")
    screen.lacks("Cancel anyway")

    screen.open_job(stack.until(stack.submit(RUNWAY), "running"))
    screen.press("Cancel job")
    screen.confirm("Cancel job")
    screen.press("Cancel anyway")
    assert stack.runway.received("cancel") == []
    screen.confirm("Cancel anyway")
    screen.has_status("Canceled")


def test_a_paused_provider_is_explained_with_its_queue_and_continued(screen, stack, monkeypatch):
    # On this fast clock, the pause's own trials would move the jobs, and could end it before the person does.
    monkeypatch.setitem(pauses._FIRST_AND_LONGEST_WAITS, "funds", (86_400, 86_400))
    stack.runway.inject("submit", Canned(400, {"error": "You do not have enough credits."}), times=None)
    unwanted, other, waiting = (stack.submit(RUNWAY) for _ in range(3))
    screen.until(lambda: sum(bool(job["blocker"]) for job in stack.jobs("status=queued")) == 3)
    screen.sign_in(stack.api_url, stack.new_key("onlooker"), "#/providers")
    screen.shows("runway is paused because the account there is out of funds")
    expect(screen.page.get_by_role("link", name="3", exact=True)).to_be_visible()
    expect(screen.button("Continue runway")).to_have_count(0)
    screen.press("Sign out")

    visit(screen, stack, unwanted)
    screen.shows("runway is paused because the account there is out of funds. Add funds there.")
    screen.shows("last response: You do not have enough credits.")
    expect(screen.page.get_by_label("Paused providers")).to_contain_text("Jobs wait, since runway is paused.")
    expect(screen.page.get_by_role("progressbar")).to_have_count(0)
    screen.press("Cancel job")
    expect(screen.page.get_by_role("dialog")).to_contain_text("canceling now costs nothing")
    screen.confirm("Cancel job")
    screen.has_status("Canceled")
    stack.act(other, "cancel")

    screen.go("#/providers", "Providers")
    screen.shows("enough credits")
    sent = len(stack.runway.received("submit"))
    screen.press("Continue runway")  # The next job pauses the provider again.
    screen.until(lambda: len(stack.runway.received("submit")) > sent and stack.get(waiting)["blocker"])
    screen.wake()
    expect(screen.page.get_by_text("Paused", exact=True)).to_be_visible()
    screen.lacks("no longer paused")

    stack.runway.clear_faults()
    screen.press("Continue runway")
    screen.shows("runway is no longer paused")
    stack.until(waiting, "running")
    screen.wake()
    screen.shows("1 of 2")
    expect(screen.page.get_by_text("Paused", exact=True)).to_have_count(0)


def test_jobs_that_need_a_person_are_counted_on_every_screen_and_settled_in_one_view(screen, stack):
    page, key = screen.page, stack.new_key("troubled")
    stack.selfie.inject("submit", Drop())
    lost = stack.submit({"provider": "selfie", "input": {"prompt": "a lighthouse", "seed": 7}}, token=key)
    lost = stack.until(lost, "unconfirmed")
    late = stack.until(stack.submit(ANALYSIS | {"max_polls": 1}, token=key), "gave_up")
    count = stack.call("GET", "/v1/attention").json()["count"]
    screen.sign_in(stack.api_url, stack.api_key, "#/spend")
    page.get_by_role("link", name=f"Attention {count} jobs need a person").click()

    lost_card, late_card = (page.locator(f"li:has([href$='{job['id']}'])") for job in (lost, late))
    expect(lost_card).to_contain_text("Look for it at selfie")
    expect(lost_card).to_contain_text(lost["submission"]["sent_at"][:19].replace("T", " ") + " UTC")
    lost_card.get_by_text("The whole request").click()
    expect(lost_card.locator(".values dd")).to_have_text(["a lighthouse", "7"])
    lost_card.get_by_role("button", name="Abandon").click()
    screen.confirm("Abandon")
    expect(lost_card.locator(".badge")).to_have_text("Failed")

    stack.selfie.finish()
    late_card.get_by_role("button", name="Resume").click()
    stack.until(late, "succeeded")
    screen.wake()
    expect(late_card.locator(".badge")).to_have_text("Succeeded")
    mark = page.locator("#attention-count")
    screen.until(lambda: (mark.text_content().split()[0] if mark.is_visible() else "0") == str(count - 2))
    assert len(stack.charges("selfie")) == 2
