"""Configs for running sheets, and one small sheet."""

STUDIO = """
[providers.sume]
estimate_usd = "0.50"

[caps]
usd_per_inbox_sheet = 5000

[presets.clip]
provider = "sume"
endpoint = "video-router/generate"
input = { model = "test-model", prompt = "{{prompt}}", duration = "{{seconds}}", image_url = "{{image}}" }
params.prompt = { type = "string" }
params.seconds = { type = "integer", default = 5, min = 1, max = 15 }
params.image = { type = "file", optional = true }
"""
ONE_SLOT = STUDIO.replace("[providers.sume]", "[providers.sume]\nmax_in_flight = 1")
SHEET = "key,prompt,seconds\nintro,A harbour,10\noutro,Rain on glass,\n"


# `slow` alone takes `seconds`, and `wordy` has another name for the prompt.
RIVALS = """
[providers.sume]

[presets.fast]
provider = "sume"
estimate_usd = "1.00"
input = { model = "fast", prompt = "{{prompt}}" }
params.prompt = { type = "string" }

[presets.slow]
provider = "sume"
estimate_usd = "5.00"
input = { model = "slow", prompt = "{{prompt}}", duration = "{{seconds}}" }
params.prompt = { type = "string" }
params.seconds = { type = "integer", default = 5, max = 15 }

[presets.wordy]
provider = "sume"
estimate_usd = "2.00"
input = { model = "wordy", prompt = "{{text}}" }
params.text = { type = "string" }

[presets.describe]
provider = "sume"
estimate_usd = "0.40"
input = { model = "seer", prompt = "What is this?", image_url = "{{file_url}}" }
"""
