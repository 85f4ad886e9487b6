import re
from decimal import Decimal
from pathlib import Path

import pytest

from payonce_tools.commands import bulk
from payonce_tools.simulator import Canned, Drop
from tests.harness import eventually
from tests.samples import chain_presets
from tests.stack.command_line import run, run_json
from tests.world.night import RESUBMIT, THUMB, config_text


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stopped(stack, fault, status, count, **more):
    stack.simulators["luma"].inject("submit", fault, times=count)
    return [stack.until(stack.submit(THUMB | more), status) for _ in range(count)]


def test_retry_shows_the_count_and_the_price_and_pays_only_for_those_that_match(deploy):
    stack = deploy(config_text())
    stopped(stack, Canned(400), "failed", 3, tags={"night": "mon"})
    (other,) = stopped(stack, Canned(400), "failed", 1)
    stack.until(stack.submit(THUMB | {"tags": {"night": "mon"}}), "succeeded")

    assert "Estimated cost: $0.03. Retry 3 jobs?" in run("retry --tag night=mon", stack, exits=1).stderr
    assert "--max-usd is 0.02" in run("retry --tag night=mon --max-usd 0.02 -y", stack, exits=1).stderr
    assert "3 jobs: 3 succeeded" in run("retry --tag night=mon --yes --wait", stack).stdout

    assert (len(stack.simulators["luma"].ledger), stack.get(other)["status"]) == (4, "failed")
    assert "nothing to retry" in run("retry --tag night=mon", stack).stderr


def test_the_printed_key_makes_a_repeat_pay_nothing(deploy):
    stack = deploy(config_text())
    stopped(stack, Drop(), "unconfirmed", 2)
    stack.simulators["luma"].inject("submit", Drop(), times=None)
    line = "resolve --needs-attention --resubmit --yes --wait"

    said = run(line, stack, exits=4).stderr
    run(f"{line} {re.search('--key .*', said)[0]}", stack, exits=4)

    assert "Each may have been charged once already." in said
    assert len(stack.simulators["luma"].ledger) == 4
    assert [it["status"] for it in run_json("resolve --provider luma --abandon -y", stack)["jobs"]] == [
        "failed"
    ] * 2


def test_resume_takes_another_owners_jobs_too(deploy):
    stack = deploy(config_text())
    stack.simulators["luma"].duration_seconds = 10**6
    for token in (None, stack.new_key("app")):
        stack.until(stack.submit(THUMB | {"max_polls": 1}, token=token), "gave_up")

    assert "Nothing is paid. Resume 2 jobs?" in run("resume --preset thumb", stack, exits=1).stderr
    jobs = run_json("resume --preset thumb --yes --wait", stack, exits=4)["jobs"]

    assert [[it["status"] for it in job["timeline"]].count("running") for job in jobs] == [2, 2]


@pytest.mark.usefixtures("short_pauses")
def test_another_owners_blocked_jobs_do_not_hide_that_a_later_one_has_ended(deploy, monkeypatch):
    stack = deploy(config_text() + "\n[providers.sume]")
    app, sume, wait = stack.new_key("app"), stack.simulators["sume"], bulk._wait
    stack.simulators["luma"].inject("submit", Canned(402), times=None)
    sume.duration_seconds = 10**6
    blocked = stack.submit(THUMB, token=app)
    eventually(lambda: (stack.get(blocked)["blocker"] or {}).get("needs_person"))
    stack.until(stack.submit(token=app), "running")
    monkeypatch.setattr(bulk, "_READ_ONE_BY_ONE", 1)
    monkeypatch.setattr(bulk, "_wait", lambda *arguments: sume.finish() or wait(*arguments))

    assert "1 queued, 1 succeeded" in run("watch --owner app --timeout 20", stack, exits=4).stdout


def test_chains_that_stopped_at_one_step_pay_for_it_once(deploy):
    stack = deploy(chain_presets.config_text())
    stack.provider.inject("submit", Canned(400))
    first = stack.until(stack.submit(chain_presets.shot()), "failed")
    lineage = {step["name"]: step["lineage"] for step in first["steps"]}
    stack.until(stack.submit(chain_presets.shot(motion="zoom", lineage=lineage)), "failed")

    result = run("retry --status failed --yes --wait", stack)

    assert "Retry 1 job. Estimated cost: $1.41." in result.stderr
    for chain in stack.jobs("preset=shot"):
        eventually(lambda chain=chain: stack.get(chain)["status"] == "succeeded")
    assert len(stack.provider.ledger) == 5
    billed = sum(Decimal(it.usd) for it in stack.provider.ledger)
    assert f"Cost: ${billed}." in run("watch --preset shot", stack).stdout


def test_a_batch_canceled_twice_still_spares_the_step_that_another_chain_uses(deploy):
    stack = deploy(chain_presets.config_text())
    stack.provider.duration_seconds = 10**6
    first = stack.submit(chain_presets.shot(tags={"batch": "a.csv"}))
    eventually(lambda: stack.provider.ledger)
    other = stack.submit({"like": first["id"], "params": {"motion": "zoom"}})
    eventually(lambda: stack.get(other)["steps"][0]["job_id"])

    run("cancel --batch a.csv --yes", stack)

    assert "1 had already ended" in run("cancel --batch a.csv --yes", stack).stdout
    assert stack.provider.received("cancel") == []


def test_no_filter_or_an_empty_one_chooses_nothing(deploy):
    stack = deploy(config_text())
    (job,) = stopped(stack, Canned(400), "failed", 1)

    for line in ("retry -y", "retry --search '' --status failed -y", f"retry {job['id']} --status failed"):
        run(line, stack, exits=2)
    run("resolve --status failed --provider-job-id x", stack, exits=2)
    assert "--key is empty" in run("retry --status failed --key '' -y", stack, exits=2).stderr

    assert stack.simulators["luma"].ledger == []


def test_max_usd_goes_by_the_most_that_the_policies_allow(deploy):
    stack = deploy(config_text(RESUBMIT))
    line = "submit --preset thumb -p prompt=fox"

    assert "$0.01, or up to $0.03 with" in run(f"{line} --dry-run", stack).stdout
    assert "could cost" in run(f"{line} --max-usd 0.02", stack, exits=1).stderr


def test_a_stalled_batch_says_what_holds_it_and_until_when(deploy):
    stack = deploy(config_text(settings="max_in_flight = 1\nattention_slot_seconds = 1000000"))
    stopped(stack, Drop(), "unconfirmed", 1)
    Path("night.csv").write_text("prompt\na\nb")

    result = run("batch night.csv --preset thumb --yes", stack)

    said = " ".join((result.stdout + result.stderr).split())
    assert re.search(r"1 by a job that needs a person\. One is freed at [-\d]+ [:\d]+ UTC", said)


def test_a_pause_for_unknown_outcomes_is_not_called_a_refusal_and_says_if_no_trial_has_a_slot(deploy):
    stack = deploy(
        config_text(settings="max_in_flight = 1\npause_after_unknown = 1\nattention_slot_seconds = 1000000")
    )
    stopped(stack, Drop(), "unconfirmed", 1)

    result = run("providers", stack)

    said = " ".join((result.stdout + result.stderr).split())
    assert re.search("no clear response.* One is freed at .*payonce continue luma", said)
    assert not re.search("refusal|funds", said)


def test_a_batch_of_chains_that_has_just_begun_does_not_call_its_cost_final(deploy):
    stack = deploy(chain_presets.config_text())
    stack.provider.duration_seconds = 10**6
    Path("shots.csv").write_text("prompt,motion\nfox,pan")

    assert "Cost of these jobs so far:" in run("batch shots.csv --preset shot --yes", stack).stdout


def test_a_batch_says_when_its_cost_includes_rows_that_are_still_queued(deploy):
    stack = deploy(chain_presets.config_text(settings="max_in_flight = 1"))
    stack.provider.duration_seconds = 10**6
    Path("stills.csv").write_text("prompt\nfox\nowl")

    said = " ".join(run("batch stills.csv --preset image --yes", stack).stdout.split())

    assert "That includes what is queued, and not paid yet." in said
