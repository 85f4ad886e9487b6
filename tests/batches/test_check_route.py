from tests.samples.sheets import STUDIO

CHECK = "/v1/presets/clip/check"


def test_checking_names_each_refusal_and_creates_nothing(deploy):
    stack = deploy(STUDIO.replace('"{{prompt}}"', '"{{prompt}} {{prompt}}"'))
    params = [{"prompt": "rain", "image": "upl_to_come"}, {"seconds": 3}, {"prompt": "x" * 150_000}]

    refusals = stack.call("POST", CHECK, {"params": params}).json()["refusals"]

    assert [(it["index"], it["code"]) for it in refusals] == [(1, "invalid_params"), (2, "request_too_large")]
    assert stack.jobs() == []
    assert stack.call("POST", "/v1/presets/nope/check", {"params": []}).json()["code"] == "unknown_preset"
    visitor = stack.call("POST", "/v1/tokens").json()["token"]
    assert stack.call("POST", CHECK, {"params": []}, token=visitor).status_code == 403
