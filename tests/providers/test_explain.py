import json

import pytest

from payonce_tools.doctor.saved_replies import explain_reply
from tests.providers.rig import Rig


def explain(kind, call, body, status=200):
    rig = Rig(kind)
    explained = explain_reply(rig.provider, call, status, json.dumps(body))
    assert rig.sim.requests == []
    return json.loads(json.dumps(explained))


def test_each_field_is_shown_with_its_expression():
    explained = explain(
        "selfie", "poll", {"data": {"status": "done", "image_url": "https://x.example/a.png"}}
    )
    assert {field["key"]: (field["expression"], field["value"]) for field in explained["fields"]} == {
        "poll.state": ("data.status", "done"),
        "poll.transient": ("code == `500`", False),
        "poll.output": ("data.report", None),
        "poll.files": ("data.image_url", "https://x.example/a.png"),
    }
    assert explained["outcome"]["files"] == [{"url": "https://x.example/a.png", "family": "image"}]


@pytest.mark.parametrize(
    ("kind", "call", "status", "body", "understood", "meaning"),
    [
        ("selfie", "submit", 200, {"data": {"task_id": "t1"}}, True, "has the job, as t1"),
        ("selfie", "submit", 200, {"id": "t1"}, False, "become unconfirmed"),
        ("selfie", "submit", 200, {"code": 400, "msg": "No face"}, True, "would fail: No face"),
        ("sume", "submit", 500, {}, True, "under the same idempotency key"),
        ("selfie", "poll", 200, {"code": 500}, True, "failed poll"),
        ("selfie", "poll", 200, {"data": {"status": "new"}}, False, "'new' is not listed"),
        ("selfie", "poll", 200, {"data": {"status": "done"}}, False, "find no result"),
        ("fal", "poll", 200, {"status": "COMPLETED"}, True, "result call would come next"),
        ("fal", "result", 422, {"detail": "Too dark"}, True, "failed: Too dark"),
        ("fal", "result", 200, {"image": {"url": "https://x.example/a"}}, True, "1 file"),
        ("sume", "result[1]", 200, {"data": {}}, False, "find no result"),
    ],
)
def test_the_meaning_says_what_would_happen(kind, call, status, body, understood, meaning):
    explained = explain(kind, call, body, status)
    assert meaning in explained["meaning"]
    assert explained["understood"] is understood


def test_a_call_that_the_provider_lacks_is_an_error():
    with pytest.raises(ValueError, match="It has: submit, poll"):
        explain("selfie", "result", {})
