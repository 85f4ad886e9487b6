"""--dry-run and --max-usd."""

import pytest

from tests.stack.command_line import run, run_json

CONFIG = """
[presets.clip]
provider = "runway"
endpoint = "image_to_video"
input = { model = "{{model}}", promptText = "{{prompt}}", promptImage = "{{photo}}", duration = "{{s}}" }
params.model = { type = "string", default = "gen4.5" }
params.prompt = { type = "string" }
params.photo = { type = "file", optional = true }
params.s = { type = "integer", default = 5 }

[presets.photo]
provider = "runway"
endpoint = "image_to_video"
input = { model = "gen4_turbo", promptImage = "{{file_url}}", duration = 5 }
"""
CLIP = "submit --preset clip -p prompt=fox"


@pytest.fixture
def stack(deploy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return deploy(CONFIG)


def refusal(line, stack):
    return run_json(line, stack, exits=1)["error"]["code"]


def test_a_dry_run_says_the_price_or_that_it_is_unknown_and_sends_nothing(stack, tmp_path):
    (tmp_path / "fox.jpg").write_bytes(b"a fox")
    shown = run(f"{CLIP} -p photo=fox.jpg -p s=10 --dry-run", stack)
    assert shown.stdout == "Estimated cost: $1.20.\n"
    assert "payonce's price list of 2026-12-25" in shown.stderr
    assert "unknown" in run(f"{CLIP} -p model=next --dry-run", stack).stdout
    assert run_json(f"{CLIP} -p model=next --dry-run", stack)["estimate_usd"] is None
    assert refusal("submit --preset clip --dry-run", stack) == "invalid_params"
    assert refusal(f"{CLIP} --file fox.jpg --dry-run", stack) == "unused_upload"
    for command in ("submit --preset photo --dry-run", "submit --preset photo"):
        assert refusal(command, stack) == "missing_upload"
        assert "needs a file.\n  Give it with --file." in run(command, stack, exits=1).stderr
    assert refusal(f"{CLIP} -p photo=none.jpg --dry-run", stack) == "file_error"
    assert refusal(f"{CLIP} -p photo=fox.jpg --max-usd 0.1", stack) == "over_max_usd"
    assert (stack.jobs(), stack.stored("inbox"), stack.provider.books.ledger) == ([], [], [])


def test_presets_are_listed_with_their_price(stack):
    listed = run("presets", stack).stdout
    assert ("$0.60 by default" in listed, "$0.25  " in listed) == (True, True)


def test_max_usd_holds_a_submit_and_a_job_that_exists_costs_nothing(stack):
    assert refusal(f"{CLIP} --key k --max-usd 0.59", stack) == "over_max_usd"
    assert refusal(f"{CLIP} --key k -p model=next --max-usd 100", stack) == "unknown_cost"
    for wrong in ("nan", "-1", "1,50"):
        assert "amount of dollars" in run(f"{CLIP} --max-usd={wrong}", stack, exits=2).stderr
    assert stack.jobs() == []
    job = run_json(f"{CLIP} --key k --max-usd 0.60 --wait", stack)
    assert run_json(f"{CLIP} --key k --max-usd 0", stack)["id"] == job["id"]
    again = run_json(f"{CLIP} --key k --dry-run", stack)
    assert (again["estimate_usd"], again["job_id"]) == ("0.00", job["id"])
    assert len(stack.provider.books.ledger) == 1


def test_max_usd_holds_a_retry_but_not_its_repeat(stack):
    job = stack.until(stack.submit({"preset": "clip", "params": {"prompt": "[fail]"}}), "failed")
    assert refusal(f"retry {job['id']} --max-usd 0.5", stack) == "over_max_usd"
    assert stack.get(job)["attempt"] == 1
    run(f"retry {job['id']} --max-usd 0.6 --wait", stack, exits=3)
    run(f"retry {job['id']} --attempt 1 --max-usd 0 --wait", stack, exits=3)
    assert len(stack.provider.books.jobs) == 2


def test_a_batch_adds_up_each_row_that_it_would_pay_for(stack, tmp_path):
    sheet, batch = tmp_path / "s.csv", "batch s.csv --preset clip"
    sheet.write_text("prompt,s,model\nfox,2,\n[fail],10,\nowl,5,next\n")
    shown = run(f"{batch} --dry-run", stack).stdout
    assert [line.split()[2] for line in shown.splitlines()[1:4]] == ["$0.24", "$1.20", "unknown"]
    assert "unknown for 1, and $1.44 for the rest" in shown
    assert refusal(f"{batch} --yes --max-usd 100", stack) == "unknown_cost"
    sheet.write_text("prompt,s\nfox,2\n[fail],10\n")
    assert refusal(f"{batch} --yes --max-usd 1.43", stack) == "over_max_usd"
    assert stack.jobs() == []

    assert run_json(f"{batch} --yes --wait --max-usd 1.44", stack, exits=3)["estimate_usd"] == "1.44"
    assert run_json(f"{batch} --max-usd 0", stack)["started"] == 0
    retried = run_json(f"{batch} --retry-failed --dry-run", stack)
    assert [row["estimate_usd"] for row in retried["rows"]] == ["0.00", "1.20"]
    assert len(stack.provider.books.jobs) == 2
