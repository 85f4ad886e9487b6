"""What each built-in can answer that is final, empty, an error inside a success, or sent elsewhere."""

import base64
import json

import pytest

from payonce.core.errors import Rejected
from payonce.core.outcomes import Reading, Unknown
from payonce.net.transport import HttpReply
from payonce.providers.description import builtin_names
from tests.providers.rig import Rig, own
from tests.samples.media import IMAGE

LINK = "https://files.invalid/a.mp4"
DATA = base64.b64encode(IMAGE.data).decode()
SAVED, OUTPUT_ONLY, NO_RESULT = "a file is saved", "the output is the result", "no_result"


def sume(result):
    record = {"data": {"job": {"result": result}}}
    return [{"data": {"sume_status": "completed"}}, record, {"data": {"result": result}}]


def fal(result):
    return [{"status": "COMPLETED"}, result]


def replicate(output, **more):
    return [{"status": "succeeded", "output": output, **more}]


def runpod(output):
    return [{"status": "COMPLETED", "output": output}]


def gemini(*content, status="completed"):
    return [{"id": "a", "status": status, "steps": [{"type": "model_output", "content": content}]}]


def kling(outputs):
    return [{"code": 0, "data": [{"status": "succeeded", "outputs": outputs}]}]


def vertex(**response):
    return [{"name": "a", "done": True, "response": response}]


# Each row has the replies of one read in order, the verdict, and words that a person must be shown.
ANSWERS = {
    "anthropic": [
        ([{"content": [{"type": "text", "text": "A fox."}], "stop_reason": "end_turn"}], SAVED, ""),
        ([{"content": [], "stop_reason": "end_turn"}], "failed", "empty"),
        ([{"content": [{"type": "text", "text": "A"}], "stop_reason": "new_one"}], "failed", "new_one"),
        ([{"content": [{"type": "tool_use", "input": {}}], "stop_reason": "tool_use"}], OUTPUT_ONLY, ""),
        ([{"id": "msg_1"}], "unconfirmed", "no result"),
    ],
    "elevenlabs": [(["the sound"], SAVED, ""), ([(202, {})], "unconfirmed", "not a result")],
    "assemblyai": [
        ([{"status": "completed", "text": "Hello."}], OUTPUT_ONLY, ""),
        ([{"status": "completed", "text": "", "words": []}], OUTPUT_ONLY, ""),
        ([{"status": "error", "error": "No audio stream."}], "failed", "No audio stream."),
        (
            [{"status": "completed", "text": "Deleted by user.", "audio_url": "http://deleted_by_user"}],
            "expired",
            "",
        ),
        (
            [{"status": "completed", "text": "", "redact_pii_audio": True}, {"redacted_audio_url": LINK}],
            SAVED,
            "",
        ),
        (
            [{"status": "completed", "text": "", "redact_pii_audio": True}, (202, {})],
            "transient",
            "could not be read",
        ),
    ],
    "bfl": [
        ([{"status": "Ready", "result": {"sample": LINK}}], SAVED, ""),
        ([{"status": "Ready", "result": {"sample": None, "seed": 1}}], NO_RESULT, "seed"),
        ([{"status": "Content Moderated"}], "failed", "Moderated"),
    ],
    "fal": [
        (fal({"images": [{"url": LINK}], "has_nsfw_concepts": [False]}), SAVED, ""),
        (
            fal({"images": [{"url": LINK}, {"url": LINK + "?2"}], "has_nsfw_concepts": [True, False]}),
            SAVED,
            "",
        ),
        (fal({"images": [{"url": LINK}], "has_nsfw_concepts": [True]}), "failed", "black image"),
        (fal({"images": [], "seed": 1, "prompt": "a fox", "timings": {"inference": 1}}), NO_RESULT, "images"),
        (fal({"video": None}), NO_RESULT, "video"),
        (fal({}), NO_RESULT, ""),
        (fal({"output": None, "error": "The model is overloaded."}), "failed", "overloaded"),
        (fal({"text": "Error: not found", "images": []}), OUTPUT_ONLY, ""),
    ],
    "gemini": [
        (gemini({"type": "video", "data": DATA}), SAVED, ""),
        (gemini(), NO_RESULT, ""),
        (gemini({"type": "text", "text": "I cannot make that."}), "failed", "I cannot"),
        (gemini(status="incomplete"), "failed", ""),
    ],
    "kling": [
        (kling([{"url": LINK}]), SAVED, ""),
        (kling([]), NO_RESULT, ""),
        (kling([{"url": ""}]), NO_RESULT, ""),
        ([{"code": 5000, "message": "Internal error"}], "transient", "Internal error"),
    ],
    "luma": [
        ([{"state": "completed", "output": [{"url": LINK}]}], SAVED, ""),
        ([{"state": "completed", "output": []}], NO_RESULT, ""),
    ],
    "minimax": [
        ([{"task": {"status": "succeeded", "content": {"url": LINK}}}], SAVED, ""),
        ([{"task": {"status": "succeeded", "content": {"url": ""}}}], NO_RESULT, ""),
    ],
    "openai": [
        ([{"data": [{"b64_json": DATA}]}], SAVED, ""),
        ([{"data": []}], "unconfirmed", "no result"),
        ([{"error": {"message": "The server had an error."}}], "unconfirmed", "had an error"),
    ],
    "openrouter": [
        ([{"status": "completed", "unsigned_urls": [LINK]}], SAVED, ""),
        ([{"status": "completed", "unsigned_urls": []}], NO_RESULT, ""),
        ([{"status": "completed", "error": "The content was filtered."}], "failed", "filtered"),
    ],
    "replicate": [
        (replicate([LINK]), SAVED, ""),
        (replicate(json.dumps({"mesh": "https://files.invalid/7"})), SAVED, ""),
        (replicate({"detections": []}), OUTPUT_ONLY, ""),
        (replicate({"error": 0.02, "fit": "good"}), OUTPUT_ONLY, ""),
        (replicate(False), OUTPUT_ONLY, ""),
        *((replicate(nothing), NO_RESULT, "") for nothing in (None, "", [], {}, [None])),
        (replicate({"error": "CUDA out of memory"}), "failed", "CUDA"),
        (replicate(None, data_removed=True), "expired", ""),
    ],
    "runpod": [
        (runpod({"images": [{"type": "base64", "data": DATA}]}), SAVED, ""),
        (runpod({"image_url": LINK, "errors": ["One node was skipped."]}), SAVED, ""),
        (runpod({"text": "A caption."}), OUTPUT_ONLY, ""),
        ([{"status": "COMPLETED"}], NO_RESULT, "no result"),
        (runpod({"status": "success_no_images", "images": []}), NO_RESULT, "success_no_images"),
        (runpod({"status": "error", "message": "No such checkpoint."}), "failed", "checkpoint"),
        ([{"status": "COMPLETED", "error": "The handler raised."}], "failed", "raised"),
    ],
    "runway": [
        ([{"status": "SUCCEEDED", "output": [LINK]}], SAVED, ""),
        ([{"status": "SUCCEEDED", "output": []}], NO_RESULT, ""),
    ],
    "seedance": [
        ([{"status": "succeeded", "content": {"video_url": LINK}}], SAVED, ""),
        ([{"status": "succeeded", "content": {}}], NO_RESULT, ""),
        ([{"status": "succeeded", "content": {"last_frame_url": LINK}}], NO_RESULT, ""),
    ],
    "sume": [
        (sume({"artifacts": [{"type": "video", "url": LINK}]}), SAVED, ""),
        (sume({"artifacts": []}), NO_RESULT, ""),
    ],
    "vertex": [
        (vertex(videos=[{"bytesBase64Encoded": DATA}]), SAVED, ""),
        (vertex(), NO_RESULT, ""),
        (vertex(raiMediaFilteredCount=1, raiMediaFilteredReasons=["Blocked."]), "failed", "Blocked."),
    ],
    "wan": [
        ([{"output": {"task_status": "SUCCEEDED", "video_url": LINK}}], SAVED, ""),
        ([{"output": {"task_status": "SUCCEEDED"}}], NO_RESULT, ""),
    ],
    "xai": [
        ([{"status": "done", "video": {"url": LINK}}], SAVED, ""),
        ([{"status": "done", "video": {"url": ""}}], NO_RESULT, ""),
        ([{"status": "done", "video": {"respect_moderation": False}}], "failed", "withheld"),
        ([(400, {"code": "imagine:content-moderated", "error": "Not allowed."})], "failed", "Not allowed."),
        (
            [(400, {"code": "Invalid", "error": "Generated video rejected by content moderation."})],
            "failed",
            "moderation",
        ),
        ([(400, {"code": "invalid-argument", "error": "Malformed request ID"})], "other", "Malformed"),
    ],
}


def read(rig, replies):
    """Returns what comes of a paid job to which the provider gives these replies."""
    at_once = rig.provider.description.submit.answers_at_once
    handle = None if at_once else rig.ended()
    pairs = (reply if isinstance(reply, tuple) else (200, reply) for reply in replies)
    left = [HttpReply(status, {}, json.dumps(body).encode()) for status, body in pairs]
    first = left[0]
    rig.provider.transport = lambda request: left.pop(0)
    if handle:
        return rig.read(handle)
    return sent if isinstance(sent := rig.send(), Unknown) else rig.provider.read_answer(first)


def verdict(seen):
    if not isinstance(seen, Reading):
        return "unconfirmed" if isinstance(seen, Unknown) else seen.kind, seen.message
    if seen.state == "succeeded":
        return SAVED if seen.files else OUTPUT_ONLY, ""
    return seen.state, seen.error_message or ""


def test_every_built_in_is_in_the_table_with_a_result_and_with_none():
    assert sorted(ANSWERS) == builtin_names()
    for rows in ANSWERS.values():
        assert {SAVED} < {expected for _, expected, _ in rows}


@pytest.mark.parametrize(
    ("kind", "replies", "expected", "words"),
    [
        pytest.param(kind, *row, id=f"{kind}-{at}")
        for kind, rows in ANSWERS.items()
        for at, row in enumerate(rows)
    ],
)
def test_only_a_real_result_is_a_success(kind, replies, expected, words):
    found, said = verdict(read(Rig(kind), replies))
    assert found == expected
    assert words in said


OWN = """
submit = {{ path = "/jobs", id = "id" }}
poll = {{ path = "/jobs/{{id}}", state = "status", running = [], succeeded = ["done"], output = "out"{} }}
"""
FILES = ', files = "links(out)"'


@pytest.mark.parametrize(
    ("more", "output", "expected"),
    [
        ("", [], OUTPUT_ONLY),
        ("", "", OUTPUT_ONLY),
        ("", {"status": "failed", "reason": "The faces differ."}, OUTPUT_ONLY),
        ("", {"errors": ["their"]}, OUTPUT_ONLY),
        ("", {}, NO_RESULT),
        ("", {"error": {"message": "Out of memory"}}, "failed"),
        (FILES, [], NO_RESULT),
        (FILES, {"success": False, "message": "Try again."}, "failed"),
        (FILES, {"message": "/volume/a.png"}, OUTPUT_ONLY),
        (FILES + ", needs_files = true", {"message": "/volume/a.png"}, NO_RESULT),
        (FILES + ", needs_files = false", [], OUTPUT_ONLY),
        (FILES + ", needs_files = false", {"error": "A word."}, OUTPUT_ONLY),
    ],
)
def test_a_users_own_description_is_judged_alike(more, output, expected):
    assert verdict(read(own(OWN.format(more)), [{"status": "done", "out": output}]))[0] == expected


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("xai", (400, {"code": "imagine:content-moderated", "usage": {"cost_in_usd_ticks": 2_500_000_000}})),
        ("xai", (400, {"code": "another", "usage": {"cost_in_usd_ticks": 2_500_000_000}})),
        ("runway", {"status": "SUCCEEDED", "output": [], "cost": {"credits": 25}}),
        ("openrouter", {"status": "unheard_of", "usage": {"cost": 0.25}}),
    ],
)
def test_a_stated_cost_is_kept_though_no_result_came_with_it(kind, reply):
    assert read(Rig(kind), [reply]).cost_usd == "0.25"


@pytest.mark.parametrize(
    ("kind", "refused", "sent"),
    [
        ("vertex", {"parameters": {"storageUri": "gs://bucket/"}}, {"parameters": {"sampleCount": 1}}),
        ("openai", {"stream": True}, {"stream": False}),
        ("gemini", {"stream": True}, {"stream": False}),
        (
            "gemini",
            {"response_format": {"gcs_uri": "gs://bucket/"}},
            {"response_format": {"delivery": "uri"}},
        ),
        (
            "gemini",
            {"response_format": [{"gcs_uri": "gs://bucket/"}]},
            {"response_format": [{"type": "video"}]},
        ),
        ("xai", {"output": {"upload_url": "https://bucket.invalid/a"}}, {"output": None}),
    ],
)
def test_a_request_whose_result_would_go_elsewhere_is_refused_unsent(kind, refused, sent):
    rig = Rig(kind)
    with pytest.raises(Rejected, match="Leave out") as caught:
        rig.prepare(**refused)
    assert (caught.value.code, rig.sim.requests) == ("undeliverable", [])
    assert rig.running(**sent)


def test_the_transcript_of_a_ten_hour_recording_is_a_result():
    word = {"text": "word", "start": 36_000_000, "end": 36_000_400, "confidence": 0.99876, "speaker": "A"}
    words = [word] * 95_000
    reply = {
        "status": "completed",
        "text": "word " * len(words),
        "words": words,
        "utterances": [{"words": words}],
    }
    assert len(read(Rig("assemblyai"), [reply]).output["words"]) == len(words)
