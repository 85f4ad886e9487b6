import os
import pty
import signal
from pathlib import Path

import pytest
from msgspec.structs import replace

from payonce_client import Client, PayonceError, Unavailable
from payonce_tools.simulator import Canned
from payonce_tools.terminal.job_text import print_job
from payonce_tools.terminal.progress import estimate
from payonce_wire import JobError
from tests.samples.jobs import sample_job
from tests.stack.command_line import environment, run, run_json
from tests.stack.driver import SELFIE, SUME, VIDEO

FOREVER = 10**9


def submit(stack, prompt, flags="--wait", provider="sume", exits=0):
    line = f"""submit --provider {provider} --input '{{"prompt": "{prompt}"}}' {flags}"""
    return run_json(line, stack, exits=exits)["id"]


def test_a_failed_job_exits_3_and_a_retry_of_one_attempt_pays_once(deploy):
    stack = deploy(SUME)
    job = submit(stack, "[fail]", exits=3)
    assert f"payonce retry {job}" in run(f"get {job}", stack).stderr

    for _ in range(2):
        assert run_json(f"retry {job} --attempt 1 --wait", stack, exits=3)["attempt"] == 2
    assert len(stack.provider.ledger) == 2


def test_a_job_that_gave_up_exits_4_and_resumes_without_paying(deploy):
    stack = deploy(SUME + "webhooks = false")
    stack.provider.duration_seconds = FOREVER
    job = submit(stack, "x", "--wait --max-polls 1", exits=4)
    assert f"payonce resume {job}" in run(f"watch {job}", stack, exits=4).stderr

    stack.provider.finish()
    assert run_json(f"resume {job} --wait", stack)["status"] == "succeeded"
    assert len(stack.provider.ledger) == 1


def test_a_resubmit_warns_and_is_sent_only_after_a_yes(deploy, spawn):
    stack = deploy(SELFIE)
    job = submit(stack, "[drop]", provider="selfie", exits=4)

    assert "may be charged again" in run(f"resolve {job} --resubmit", stack, exits=1).stderr
    for answer, exits, charges in [(b"\n", 1, 1), (b"y\n", 0, 2)]:
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        assert spawn(f"resolve {job} --resubmit --wait", environment(stack), stdin=terminal).wait() == exits
        assert len(stack.provider.ledger) == charges
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize(("provider", "can_link"), [("luma", True), ("openai", False)])
def test_linking_is_suggested_only_where_it_would_be_taken(deploy, provider, can_link):
    stack = deploy(f"[providers.{provider}]")
    job = submit(stack, "[drop]", provider=provider, exits=4)
    said = run(f"get {job}", stack).stderr
    assert ("--provider-job-id" in said, "--resubmit" in said) == (can_link, True)
    assert run_json(f"get {job}", stack)["can_link"] is can_link
    assert run_json(f"resolve {job} --abandon", stack)["can_link"] is False


def test_a_download_of_a_job_with_no_files_says_where_its_output_is(deploy):
    stack = deploy("[providers.assemblyai]")
    assert "has no files" in run("submit --provider assemblyai --input {} --download out", stack).stderr


def test_an_unconfirmed_job_is_adopted_or_abandoned(deploy):
    stack = deploy(SELFIE)
    kept, dropped = (submit(stack, f"[drop] {n}", provider="selfie", exits=4) for n in "12")
    run(f"resolve {kept}", stack, exits=2)

    found = stack.provider.ledger[0].provider_job_id
    assert run_json(f"resolve {kept} --provider-job-id {found} --wait", stack)["status"] == "succeeded"
    assert run_json(f"resolve {dropped} --abandon", stack)["error"]["code"] == "abandoned"
    assert len(stack.provider.ledger) == 2


def test_a_cancel_that_could_erase_a_result_needs_force(deploy):
    stack = deploy("[providers.runway]")
    stack.provider.duration_seconds = FOREVER
    job = submit(stack, "x", "--endpoint text_to_video", provider="runway")
    stack.until({"id": job}, "running")

    assert "--force" in run(f"cancel {job}", stack, exits=1).stdout
    assert stack.provider.received("cancel") == []
    assert run_json(f"cancel {job} --force", stack)["cancel"] == "confirmed"


def test_a_stopped_wait_says_so_and_leaves_the_job_running(deploy, spawn):
    stack = deploy(SUME, speed=1)
    stack.provider.duration_seconds = FOREVER
    job = stack.until(stack.submit(), "running")
    assert run_json(f"watch {job['id']} --timeout 0", stack, exits=5)["error"]["code"] == "wait_stopped"

    watch = spawn(f"watch {job['id']}", environment(stack))
    watch.until(lambda: "running" in watch.text)
    watch.send_signal(signal.SIGINT)
    assert watch.wait() == 130
    assert f"payonce watch {job['id']}" in watch.text
    assert stack.get(job)["status"] == "running"


def test_download_keeps_other_files_and_delete_asks_first(deploy):
    stack = deploy(SUME)
    job = submit(stack, "x")
    path = Path(run(f"download {job}", stack).stdout.strip())
    assert (path.parent.name, path.read_bytes()) == (job, stack.provider.result_of().data)

    path.write_bytes(b"my edit")
    assert "--overwrite" in run(f"download {job}", stack, exits=1).stderr
    run(f"download {job} --overwrite", stack)
    assert path.read_bytes() == stack.provider.result_of().data

    assert "--yes" in run(f"delete {job}", stack, exits=1).stderr
    assert stack.stored("results", f"results/{job}")
    run(f"delete {job} --yes", stack)
    assert not stack.stored("results", f"results/{job}")
    assert "erased" in run(f"download {job}", stack, exits=1).stderr


def test_a_file_in_doubt_is_flagged_where_it_is_shown_and_saved(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("download", Canned(200, bytes(range(256))), times=None)
    job = stack.until(stack.submit({"provider": "selfie", "input": {}}), "gave_up")["id"]
    assert f"payonce resolve {job} --accept" in run(f"watch {job}", stack, exits=4).stderr
    warning = "image-1.jpg may not be the result"
    assert warning in run(f"get {job}", stack).stdout
    assert warning in run(f"download {job}", stack, exits=4).stderr
    with pytest.raises(PayonceError, match="is gave_up, so it has no result"):
        Client(stack.api_url, stack.api_key).read(job)
    assert "cannot limit --accept" in run(f"resolve {job} --accept --max-usd 0", stack, exits=2).stderr
    assert run_json(f"resolve {job} --accept --wait", stack)["status"] == "succeeded"

    stack.until(stack.submit({"provider": "selfie", "input": {}}, key="another"), "gave_up")
    assert "1 succeeded" in run("resolve --status gave_up --accept --yes --wait", stack).stdout


def test_list_filters_and_pages_and_keeps_keys_whole_in_a_pipe(deploy):
    stack = deploy(SUME)
    keys = [letter * 200 for letter in "abc"]
    for key in keys:
        stack.until(stack.submit(key=key), "succeeded")

    assert [line.split()[-1] for line in run("list", stack).stdout.splitlines()] == ["KEY", *keys[::-1]]
    first = run_json("list --limit 2", stack)
    rest = run_json(f"list --all --cursor {first['next_cursor']}", stack)
    assert [job["key"] for job in first["jobs"] + rest["jobs"]] == keys[::-1]
    assert run_json("list --status failed", stack)["jobs"] == []


def test_text_from_users_and_providers_is_printed_as_text(deploy):
    stack = deploy(SUME)
    markup = "[/bold][red]:smile:"
    stack.provider.inject("submit", Canned(400, {"error": {"message": f"{markup}\x1b[2J\x9b\u202e\rfine"}}))
    job = stack.until(stack.submit(VIDEO | {"metadata": {"note": "\x9b\u202e"}}, key=markup), "failed")

    for line in (f"get {job['id']}", f"get {job['id']} --json", "list"):
        printed = run(line, stack).stdout
        assert markup in printed
        assert not set(printed) & set("\x1b\x9b\u202e\r")
    assert "\\x1b[2J" in run(f"get {job['id']}", stack).stdout


@pytest.mark.parametrize(
    ("progress", "eta", "expected"),
    [(0.4, None, (0.4, None)), (None, 35, (0.25, 30)), (1.0, 1, (0.99, 1)), (None, None, (None, None))],
)
def test_the_bar_follows_progress_or_else_the_estimate(progress, eta, expected):
    running = replace(sample_job(), progress=progress, eta_seconds=eta)
    assert estimate(running, running_seconds=10, since_read=5) == expected


def test_a_retry_under_a_key_pays_once_and_the_advice_names_the_attempt(deploy):
    stack = deploy(SUME)
    job = submit(stack, "[fail]", exits=3)
    for _ in range(2):
        assert run_json(f"retry {job} --key second --wait", stack, exits=3)["attempt"] == 2
    assert len(stack.provider.ledger) == 2
    assert f"payonce retry {job} --attempt 2" in run(f"get {job}", stack).stderr


def test_a_retry_with_no_answer_says_how_to_repeat_it_safely(deploy, monkeypatch):
    stack = deploy(SUME)
    job = submit(stack, "[fail]", exits=3)

    def no_answer(*_, **__):
        raise Unavailable("unreachable", "No answer.")

    monkeypatch.setattr(Client, "retry", no_answer)
    assert "add: --attempt 1" in run(f"retry {job}", stack, exits=5).stderr


def test_a_reused_key_points_to_its_job(deploy):
    stack = deploy(SUME)
    job = submit(stack, "a fox", "--key k")
    said = run("""submit --provider sume --input '{"prompt": "a cat"}' --key k""", stack, exits=1).stderr
    assert ("`input.prompt`" in said, f"payonce get {job}" in said) == (True, True)


def test_an_id_is_shown_before_it_is_linked_and_can_be_unlinked(deploy, spawn):
    stack = deploy(SELFIE)
    job = submit(stack, "[drop]", provider="selfie", exits=4)
    found = stack.provider.ledger[0].provider_job_id
    link = f"resolve {job} --provider-job-id {found}"
    assert run_json(f"{link} --dry-run", stack)["held_by"] is None

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    asked = spawn(link, environment(stack), stdin=terminal)
    assert (asked.wait(), stack.get({"id": job})["status"]) == (1, "unconfirmed")
    assert asked.text.index("Provider says") < asked.text.index("Link it to")
    os.close(keyboard)
    os.close(terminal)

    run(f"{link} --wait", stack)
    assert job in run(f"{link} --dry-run", stack).stdout
    assert "--yes" in run(f"resolve {job} --unlink {found}", stack, exits=1).stderr
    assert run_json(f"resolve {job} --unlink {found} --yes", stack)["unlinked_ids"] == [found]


@pytest.mark.parametrize(
    ("code", "may_finish", "command"),
    [
        ("deadline", True, "resume job_1"),
        ("download_refused", False, "resume job_1"),
        ("step_gave_up", False, "resume job_1"),
        ("result_expired", False, "resolve job_1 --abandon"),
    ],
)
def test_the_advice_on_a_job_that_gave_up_fits_its_cause(capsys, code, may_finish, command):
    print_job(replace(sample_job("gave_up"), error=JobError(code, "Why.")), as_json=False)
    advice = capsys.readouterr().err
    assert ("may still finish" in advice) == may_finish
    assert f"payonce {command}" in advice
