"""A reply that we cannot read is never a success, and never a failure."""

import json
from urllib.parse import quote, unquote

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from payonce.core import redact
from payonce.core.outcomes import Credentials, Handle, Reading, Unreadable
from payonce.net.transport import HttpReply
from payonce.providers.description import builtin_names
from payonce_tools.simulator import Canned, Drop, Unreachable
from tests.providers.rig import HOOK, Rig
from tests.sizes import size

A, B = "https://files.example/a.png", "https://files.example/b.png"


def polled(kind, body, status=200, **overrides):
    rig = Rig(kind, **overrides)
    rig.sim.inject("poll", Canned(status, body))
    return rig.read(rig.running())


def urls(reading):
    return [file.url for file in reading.files]


def test_status_is_read_whatever_its_case_and_spaces():
    assert polled("runway", {"status": " succeeded ", "output": [A]}).state == "succeeded"
    assert polled("openrouter", {"status": "In  Progress"}).state == "running"


@pytest.mark.parametrize("status", ["aborted", "NOT_START"])
def test_an_unlisted_status_is_shown_as_it_came(status):
    outcome = polled("selfie", {"data": {"status": status, "report": {}}})
    assert (outcome.kind, outcome.provider_status) == ("unknown_status", status)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (Drop(), "transient"),
        (Unreachable(), "transient"),
        (Canned(408), "transient"),
        (Canned(200, {"code": 500}), "transient"),
        (Canned(401), "auth"),
        (Canned(400), "other"),
        (Canned(302), "other"),
        (Canned(200, {}), "other"),
        (Canned(200, {"data": {"status": "done"}}), "no_result"),
        (Canned(200, {"data": {"status": "done", "report": 1, "image_url": "soon"}}), "other"),
    ],
)
def test_a_read_that_tells_nothing_says_whether_to_repeat_it(fault, kind):
    rig = Rig("selfie")
    rig.sim.inject("poll", fault)
    outcome = rig.read(rig.running())
    assert isinstance(outcome, Unreadable)
    assert outcome.kind == kind


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("0.5", 0.5),
        ('"5"', "5"),
        ("-1", -1),
        ("1e12", 1e12),
        *((odd, None) for odd in ("NaN", "1e999", "[1]")),
    ],
)
def test_an_odd_hint_does_not_spoil_the_reply(text, hint):
    body = f'{{"sume_status": "processing", "next_poll_after_seconds": {text}}}'
    assert polled("sume", body) == Reading("running", "processing", hint=hint)


def test_a_long_transcript_comes_back_whole_and_without_our_secrets():
    report = {"text": "語" * 170_000, "echo": ["simulated-provider-key", HOOK], "odd": "\ud800"}
    output = polled("selfie", {"data": {"status": "done", "report": report}}).output
    assert output["text"] == report["text"]
    assert output["echo"] == ["[redacted]", "http://127.0.0.1/hooks/job-1/[redacted]"]
    assert msgspec.json.decode(msgspec.json.encode(output)) == output


def test_a_deeply_nested_output_can_still_be_stored():
    body = '{"status": "succeeded", "output": ' + "[" * 600 + "]" * 600 + "}"
    assert msgspec.json.encode(polled("replicate", body).output).count(b"[") == 600


def test_a_signed_link_keeps_its_signature_for_the_download():
    link = f"{A}?X-Amz-Signature=abc"
    assert urls(polled("luma", {"state": "completed", "output": [{"url": link}]})) == [link]


def test_a_relative_link_is_on_the_providers_origin():
    reading = polled("selfie", {"data": {"status": "done", "image_url": "/files/a.png"}})
    assert urls(reading) == ["https://api.simulator.invalid/files/a.png"]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (A, [A]),
        ([A, B, A], [A, B]),
        ({"video": A, "frames": [B], "seed": 3}, [A, B]),
        ([{"url": A}, None, B], [A, B]),
        ([A, "seed: 42"], [A]),
        ("Plain text", []),
        (f"{A} is the address", []),
        (["See ", A, " for more"], []),
        (0, []),
    ],
)
def test_replicates_output_may_be_any_shape(output, expected):
    reading = polled("replicate", {"status": "succeeded", "output": output})
    assert (reading.state, reading.output, urls(reading)) == ("succeeded", output, expected)


def test_replicates_aborted_ends_the_job():
    reading = polled("replicate", {"status": "aborted"})
    assert (reading.state, reading.error_code) == ("failed", "aborted")
    assert polled("replicate", {"status": "failed", "error": "Out of memory"}).error_code is None


def test_replicates_wait_is_read_from_its_words():
    rig = Rig("replicate")
    assert rig.send(rig.prepare("[busy]")).hint == "2"


@pytest.mark.parametrize("kind", ["replicate", "fal"])
def test_an_erased_result_is_expired(kind):
    rig = Rig(kind)
    rig.sim.result_lifetime_seconds = 360
    handle = rig.ended()
    rig.time += 360
    assert rig.read(handle).state == "expired"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("replicate", {"status": "succeeded", "output": None}),
        ("runway", {"status": "SUCCEEDED", "output": []}),
        ("luma", {"state": "completed", "output": []}),
        ("openrouter", {"status": "completed"}),
    ],
)
def test_success_without_a_result_is_not_success(kind, body):
    assert polled(kind, body).kind == "no_result"


def test_fals_result_call_can_be_the_jobs_failure():
    rig = Rig("fal")
    detail = [{"loc": ["body", "image_url"], "msg": "Cannot be read", "type": "file_download_error"}]
    rig.sim.inject("result", Canned(422, {"detail": detail}))
    reading = rig.read(rig.ended())
    assert (reading.state, reading.error_code) == ("failed", "file_download_error")
    assert reading.error_message == "image_url: Cannot be read"


@pytest.mark.parametrize(
    "fault",
    [Canned(500, {"detail": "x", "error_type": "y"}), Canned(404, "<html>"), Canned(422, "<html>"), Drop()],
)
def test_trouble_on_fals_result_call_does_not_end_a_paid_job(fault):
    rig = Rig("fal")
    handle = rig.ended()
    rig.sim.inject("result", fault)
    assert isinstance(rig.read(handle), Unreadable)
    assert rig.read(handle).state == "succeeded"


def test_a_loose_failed_when_does_not_turn_an_outage_into_a_failure():
    rig = Rig("fal", result={"path": "/{app}/requests/{id}", "failed_when": "error"})
    rig.sim.inject("result", Canned(503, {"error": "Down for a minute"}))
    assert rig.read(rig.ended()).kind == "transient"


def test_an_output_without_the_files_that_a_failed_call_held_is_not_success():
    rig = Rig("fal", poll={"output": "@"}, result={"path": "/{app}/requests/{id}", "files": "images"})
    handle = rig.ended()
    rig.sim.inject("result", Canned(503))
    assert rig.read(handle).kind == "transient"
    assert len(rig.read(handle).files) == 1


def test_a_call_made_only_for_failures_does_not_hold_up_a_success():
    rig = Rig("fal", result={"path": "/{app}/requests/{id}", "on": ["failed"]})
    assert rig.read(rig.ended()).output["status"] == "COMPLETED"


@pytest.mark.parametrize(
    ("raw", "progress"), [(0.4, 0.4), (7, 1), (-1, 0), ("0.5", 0.5), ("nan", None), (True, None)]
)
def test_progress_is_from_0_to_1_or_unknown(raw, progress):
    assert polled("runway", {"status": "RUNNING", "progress": raw}).progress == progress


@pytest.mark.parametrize(
    ("raw", "usd"),
    [
        (0.1, "0.10"),
        (3, "3.00"),
        (1.5e-05, "0.000015"),
        ("0.125", "0.125"),
        (-1, None),
        ("NaN", None),
        ("1e99", None),
    ],
)
def test_cost_is_a_plain_decimal_or_unknown(raw, usd):
    assert polled("openrouter", {"status": "completed", "urls": [A], "usage": {"cost": raw}}).cost_usd == usd


def test_runways_credits_are_cents():
    rig = Rig("runway")
    assert rig.read(rig.ended()).cost_usd == "0.40"


NAMES = ["data", "job", "result", "artifacts", "status", "id", "error", "detail", "message", "code"]
NAMES += ["output", "url", "urls", "usage", "cost", "next"]
WORDS = [
    "completed",
    "succeeded",
    "failed",
    "processing",
    "\ud800",
    "/x",
    "http://[",
    A,
    "simulated-provider-key",
]
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=5),
    max_leaves=12,
)


@pytest.fixture(scope="module")
def odd_replies():
    """Draws random replies once for all providers, since drawing them takes longer than reading them."""
    replies, count = [], size(120, sample=25)

    @settings(derandomize=True, max_examples=count, deadline=None, database=None)
    @given(st.sampled_from([200, 200, 200, 400, 409, 422, 500]), DOCUMENTS, st.sampled_from(WORDS[:3]))
    def draw(status, document, state):
        if isinstance(document, dict):
            document = {"status": state, "state": state, **document}
        replies.append(HttpReply(status, {}, json.dumps(document).encode()))

    draw()
    assert len(replies) == count
    return replies


@pytest.mark.parametrize("kind", builtin_names())
def test_no_reply_makes_the_engine_raise_or_leak(kind, odd_replies):
    rig = Rig(kind)
    prepared, handle = rig.prepare(webhook_url=HOOK), Handle("job", rig.endpoint)
    for reply in odd_replies:
        print(reply)  # A failure's output then ends with the reply at fault.
        rig.provider.transport = lambda request, reply=reply: reply
        rig.provider.webhook_job_id(reply.body, rig.credentials)
        outcomes = [rig.send(prepared), rig.read(handle), rig.cancel(handle), rig.look_up(prepared)]
        assert rig.sim.api_key.encode() not in msgspec.json.encode(outcomes)


def each_text_replaced(value, text):
    """Yields the document once for each text in it, with that one replaced."""
    if isinstance(value, str):
        yield text.replace("{}", value)
    for place in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        for changed in each_text_replaced(value[place], text):
            copy = value.copy()
            copy[place] = changed
            yield copy


# The reply of ElevenLabs is a sound, which has no fields.
@pytest.mark.parametrize("kind", [name for name in builtin_names() if name != "elevenlabs"])
def test_our_key_in_any_field_of_a_real_reply_reaches_nothing_that_is_stored(kind):
    rig, replies = Rig(kind), {}
    if not rig.provider.description.oauth:
        rig.sim.api_key = "simulated:provider-key"
        rig.credentials = Credentials(rig.sim.api_key)
    prepared = rig.prepare(webhook_url=HOOK)

    def record(request):
        replies[request.url] = rig.sim.transport(request)
        return replies[request.url]

    rig.provider.transport = record
    handle = rig.send(prepared).handle
    rig.sim.finish()
    rig.read(handle)
    rig.look_up(prepared)
    key = next(iter(rig.sim.tokens), rig.sim.api_key)
    for url, real in replies.items():
        for text in (key, f"{{}}?key={key}", f"{{}}?key={quote(key, safe='')}"):
            for document in each_text_replaced(json.loads(real.body), text):
                odd, stored = HttpReply(real.status, real.headers, json.dumps(document).encode()), []
                rig.provider.transport = lambda request, odd=odd, url=url: (
                    odd if request.url == url else replies.get(request.url, HttpReply(404))
                )
                sent = rig.provider.send(
                    prepared,
                    rig.endpoint,
                    rig.credentials,
                    store=lambda reply, stored=stored: not stored.append(reply),
                )
                seen = rig.read(handle)
                # A file's own bytes are saved as they came, so only a reading is checked.
                if isinstance(seen, Reading):
                    seen = [
                        seen.output,
                        seen.kept,
                        seen.error_message,
                        [replace(file, data=None) for file in seen.files],
                    ]
                kept = [
                    sent,
                    seen,
                    rig.look_up(prepared),
                    rig.provider.webhook_job_id(odd.body, rig.credentials),
                ]
                everything = msgspec.json.encode(kept) + b"".join(reply.body for reply in stored)
                assert key not in unquote(everything.decode()), document


def test_a_masked_key_goes_back_only_into_a_link_to_the_same_host():
    link = "https://files.example/a.png?key=our%3Asecret-key"
    masked = redact.mask_link(link, "our:secret-key")
    assert ("secret-key" in masked, redact.unmask_link(masked, "our:secret-key")) == (False, link)
    for host in ("other.example", "files.example@other.example", "files.example\\@other.example"):
        assert "secret-key" not in redact.unmask_link(masked.replace("files.example", host), "our:secret-key")
