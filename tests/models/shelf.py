"""What the tests of providers' catalogues share."""

from payonce_tools.simulator import Canned

FAL = "[providers.fal]\n"
IMAGE, VIDEO, UPSCALER = "simulated/image", "simulated/video", "simulated/upscaler"
CLIP = """
[presets.clip]
provider = "fal"
endpoint = "simulated/video"
input = { prompt = "{{prompt}}", duraton = "{{seconds}}" }
params.prompt = { type = "string" }
params.seconds = { type = "integer", default = 8 }
"""


def at_fal(endpoint=VIDEO, **input):
    return {"provider": "fal", "endpoint": endpoint, "input": {"prompt": "a fox", **input}}


def plan(stack, request, key=None):
    reply = stack.call("POST", "/v1/plans", {"jobs": [{"key": key, "request": request}]})
    assert reply.status_code == 200, reply.text
    return reply.json()["plans"][0]


def refusal(stack, request, key=None):
    return plan(stack, request, key).get("refusal", {}).get("message")


def price(stack, request):
    found = plan(stack, request)["to_pay"]["price"]
    return found["estimate_usd"], found["source"]


def throttle(simulator, route="catalog"):
    simulator.inject(route, Canned(429), times=None)
