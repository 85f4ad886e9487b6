"""What the tests of both ways in share."""

import json

from tests.harness import eventually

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


def upload(stack, name, data, status="taken", preset="clip"):
    """Puts a sheet in the bucket, and gives the report on that version once it has this status."""
    key = f"batches/{preset}/{name}"
    return report_on(
        stack, key, stack.put_file(key, data.encode() if isinstance(data, str) else data), status
    )


def report_on(stack, key, version, status):
    def arrived():
        report = stack.report(key)
        if report["version"] != version:
            return None
        assert report["status"] in (status, "taking", "waiting_for_files"), json.dumps(report)
        return report if report["status"] == status else None

    return eventually(arrived)


def job_ids(report):
    return [row["job_id"] for row in report["rows"]]


def charges(stack):
    """Counted by the provider, once every job has ended."""
    eventually(stack.all_have_ended)
    return len(stack.provider.ledger)


class Watcher:
    """Counts the inbox function's calls and the length of its chain of messages, and may cut it off."""

    def __init__(self, world, cut_every=None):
        self.calls = self.copies = self.hops = self.cuts = 0
        self._cut_every = cut_every
        world.outside.hook = self

    def __call__(self, call):
        if call.function != "inbox":
            return None
        self.calls += 1
        self.copies += call.operation == "copy_object"
        if call.operation == "send_message":
            self.hops = max(self.hops, json.loads(call.arguments["MessageBody"])["payonce"]["hops"])
        if self._cut_every and self.calls % self._cut_every == 0:
            self.cuts += 1
            return "crash_after"
        return None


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
