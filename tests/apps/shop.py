"""An app with users, on the model of AWS."""

from tests.samples.chain_presets import config_text
from tests.world import World

CAPS = """
[presets.open]
provider = "PROVIDER"
input = { model = "painter", prompt = "{{prompt}}" }
params.prompt = { type = "string", default = "a fox" }
public = true
callback_url = "https://app.example.com/done"
estimate_usd = "0.10"
[caps.deployment]
jobs_per_day = 1000
[caps.end_user]
jobs_per_day = 1
[caps.tiers.pro]
jobs_per_day = 3
jobs_per_month = 50
[caps.tiers.unlimited]
"""
OPEN = {"preset": "open"}
IMAGE = {"preset": "image", "params": {"prompt": "a fox"}}


class Shop(World):
    def __init__(self, provider="sume", settings="", more=""):
        super().__init__(config_text(provider, settings, CAPS + more))
        self.app, self.other = self.new_key("app"), self.new_key("other")

    def post(self, key, body, token=None):
        return super().post(key, body, token or self.app)

    def mint(self, token=None, **body):
        return self.new_token(token or self.app, **body)

    def erase_user(self, visitor):
        """Erases the user, and returns the last response, once another call would not help."""
        for _ in range(50):
            reply = self.call("POST /v1/users/erase", {"visitor": visitor}, self.app)
            assert reply.status == 200, reply
            if not reply.json["more"]:
                return reply.json
        raise AssertionError("it never ran out of work")

    def books(self):
        """Returns the spend and usage figures, which an erasure must not change."""
        spend = [self.call("GET /v1/spend?by=day,preset", token=it).json for it in (self.app, None)]
        usage = self.call("GET /v1/usage?days=92").json["usage"]
        return spend, sum(it["jobs"] for it in usage), sum(round(float(it["usd"]) * 1e6) for it in usage)

    def mentions(self, word):
        return [key for key, item in self.dynamodb.items.items() if word in str(item)]
