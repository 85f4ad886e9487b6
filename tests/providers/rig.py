"""A provider's engine joined to its simulator, on a clock that the test moves."""

import tomllib

from payonce.core.outcomes import Accepted, Credentials
from payonce.core.pacing.policy import Polling
from payonce.providers import oauth
from payonce.providers.description import parse_description, with_builtin
from payonce.providers.engine import Provider
from payonce_tools.simulator import Canned, Simulator
from payonce_tools.simulator.selfie import SELFIE

HOOK = "http://127.0.0.1/hooks/job-1/pohook_s3cr3t"
ENDPOINTS = {
    "replicate": "acme/painter",
    "fal": "fal-ai/flux/dev",
    "runway": "text_to_video",
    "vertex": "veo-3.1-generate-001",
    "bfl": "flux-2-pro",
    "kling": "text-to-video/kling-3.0",
    "runpod": "black-forest-labs-flux-1-schnell",
}
# Gemini answers at once unless it is asked not to, and the rig is for following a job.
INPUTS = {"gemini": {"background": True}, "elevenlabs": {"voice_id": "voice1"}}


def describe(kind, **overrides):
    table = tomllib.loads(SELFIE) if kind == "selfie" else {}
    table = with_builtin(kind, {**table, **overrides})
    if "settings" not in overrides:
        table["settings"] = {name: value or "acme" for name, value in table.get("settings", {}).items()}
    return parse(kind, table)


def parse(name, table):
    """Leaves out the polling keys, as the config loader does."""
    return parse_description(name, {key: table[key] for key in table if key not in Polling.__struct_fields__})


def own(toml, **options):
    """Returns a rig for a user's own description, which is given without its base_url."""
    table = {"base_url": "https://api.simulator.invalid", **tomllib.loads(toml)}
    return Rig("own", description=parse("own", table), **options)


class Rig:
    def __init__(self, kind, *, sockets=False, description=None, **overrides):
        # Every rig's simulator has the same address, so a cached token would be reused.
        oauth._tokens.clear()
        self.time = 1_800_000_000.0
        self.sim = Simulator(kind, now=lambda: self.time, description=description)
        self.sim.webhooks = "off"
        if sockets:
            self.sim.start()
        description = description or describe(kind, base_url=self.sim.base_url, **overrides)
        self.provider = Provider(kind, description, *([] if sockets else [self.sim.transport]))
        self.credentials = Credentials(self.sim.api_key)
        self.endpoint = ENDPOINTS.get(kind)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sim.stop()

    def prepare(self, prompt="a fox", key="key-1", webhook_url=None, **more):
        return self.provider.prepare(
            self.endpoint,
            {"prompt": prompt, **INPUTS.get(self.sim.kind, {}), **more},
            key=key,
            webhook_url=webhook_url,
        )

    def send(self, prepared=None):
        return self.provider.send(prepared or self.prepare(), self.endpoint, self.credentials)

    def running(self, *args, **more):
        accepted = self.send(self.prepare(*args, **more))
        assert isinstance(accepted, Accepted), accepted
        return accepted.handle

    def ended(self, *args, **more):
        handle = self.running(*args, **more)
        self.sim.finish(handle.id)
        return handle

    def read(self, handle):
        return self.provider.read(handle, self.credentials)

    def cancel(self, handle):
        return self.provider.cancel(handle, self.credentials)

    def look_up(self, prepared):
        return self.provider.look_up(prepared, self.endpoint, self.credentials, sent_at=self.time)


def answered(kind, route, *reply):
    rig = Rig(kind)
    rig.sim.inject(route, Canned(*reply))
    return rig.send() if route == "submit" else rig.read(rig.ended())
