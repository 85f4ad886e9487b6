"""A cheap provider that honours no keys, and a dearer one to fall back on."""

from tests.world import World

_PRESET = """
[presets.{}]
provider = "{}"
input = {{ model = "m", {} = "{{{{prompt}}}}" }}
params.prompt = {{ type = "string" }}
estimate_usd = "{}"
"""
FALLBACK = 'fallback = "other"\nfallback_after_seconds = 60'
RESUBMIT = "on_unconfirmed = { resubmit_after_seconds = 120, max_resubmits = 2 }"
THUMB = {"preset": "thumb", "params": {"prompt": "a fox"}}


def config_text(policy="", *, first="luma", settings="", other="", more=""):
    return f"""
        [providers.{first}]
        {settings}
        [providers.runway]
        {other}
        {_PRESET.format("other", "runway", "promptText", "0.05")}endpoint = "text_to_image"
        {_PRESET.format("thumb", first, "prompt", "0.01")}{policy}
        {more}
    """


class Night(World):
    def __init__(self, policy="", *, first="luma", **options):
        super().__init__(config_text(policy, first=first, **options))
        self.first, self.other = self.simulators[first], self.simulators["runway"]

    @property
    def charges(self):
        return len(self.first.ledger), len(self.other.ledger)

    def line(self, name="luma"):
        return next(it for it in self.request("GET", "/v1/providers").json["providers"] if it["name"] == name)
