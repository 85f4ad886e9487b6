"""The local stack that the browser tests share. Its jobs run until a test finishes them."""

from payonce_tools.simulator import Drop
from tests.harness import eventually
from tests.programs import ROOT
from tests.stack.driver import ANALYSIS, SELFIE, Driver

PHOTO = ROOT / "tests/samples/result.jpg"
VIDEO = {"preset": "video", "params": {"prompt": "a cat"}}
RUNWAY = {"provider": "runway", "endpoint": "text_to_video", "input": {"promptText": "a cat"}}

CONFIG = """
[polling]
deadline_seconds = 86400

[caps.deployment]
jobs_per_day = 1000
[caps.end_user]
jobs_per_day = 3

[caps.owners.frugal]
jobs_per_day = 1

[caps.owners.studio]
jobs_per_month = 5

[providers.sume]
estimate_usd = "0.50"

[providers.runway]
max_in_flight = 2

[presets.video]
title = "Make a video"
public = true
provider = "sume"
input = { model = "test-model", prompt = "{{prompt}}", duration = "{{seconds}}" }
params.prompt = { type = "string", max_length = 200 }
params.seconds = { type = "integer", default = 5, min = 1, max = 15 }

[presets.animate]
title = "Animate a photo"
public = true
provider = "sume"
input = { model = "test-model", image_url = "{{file_url}}" }

[presets.selfie]
title = "Find my colours"
public = true
provider = "selfie"
estimate_usd = "0.30"
input = { type = "color_analysis" }

[presets.unattended]
provider = "selfie"
input = { type = "color_analysis" }
estimate_usd = "0.30"
on_unconfirmed = { resubmit_after_seconds = 86400, max_resubmits = 1 }

[presets.unpriced]
title = "Draw a picture"
provider = "selfie"
input = { prompt = "{{prompt}}" }
params.prompt = { type = "string" }

[presets.shot]
title = "Picture, then video"
params.prompt = { type = "string" }
steps = [
  { name = "still", preset = "unpriced", params = { prompt = "a picture" } },
  { name = "clip", preset = "video", params = { prompt = "{{prompt}}" } },
]

[presets.typed]
title = "Every type"
provider = "sume"
input.model = "test-model"
input.given = ["{{size}}", "{{strength}}", "{{loop}}", "{{mute}}", "{{style}}", "{{mask}}"]
params.size = { type = "integer", choices = [480, 720] }
params.strength = { type = "number", min = 0, max = 1 }
params.loop = { type = "boolean", default = true }
params.mute = { type = "boolean", optional = true }
params.style = { type = "string", optional = true }
params.mask = { type = "file" }
"""


class Deployment(Driver):
    def __init__(self, allowed_origin):
        super().__init__(f'[access]\ncors_origins = ["{allowed_origin}"]\n{CONFIG}{SELFIE}', speed=30)
        self.sume, self.runway, self.selfie = (self.simulators[it] for it in ("sume", "runway", "selfie"))
        for simulator in self.simulators.values():
            simulator.duration_seconds = 10**6
        self.sume.hint = 300  # Sume's webhooks end its jobs, so polls would only load the machine.

    def begin_test(self):
        self._wait_until_sent()
        self._charged_before = {name: len(it.ledger) for name, it in self.simulators.items()}

    def end_test(self):
        for simulator in self.simulators.values():
            simulator.clear_faults()
            simulator.finish()

    def charges(self, provider="sume"):
        """Returns this test's charges from the provider's ledger, once every accepted job has been sent."""
        self._wait_until_sent()
        return self.simulators[provider].ledger[self._charged_before[provider] :]

    def _wait_until_sent(self):
        eventually(lambda: not self.jobs("status=queued") and not self.jobs("status=submitting"))

    def token(self, visitor):
        return self.call("POST", "/v1/tokens", {"visitor": visitor}).json()["token"]

    def unconfirmed(self):
        self.selfie.inject("submit", Drop())
        return self.until(self.submit(ANALYSIS), "unconfirmed")

    def finish(self, job):
        job = self.until(job, "running")
        self.simulators[job["provider"]].finish(job["provider_job_id"])
        return self.until(job, "succeeded", "failed", "gave_up")
