"""The shipped prices, a user's own, and which comes first."""

import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from payonce.config import prices
from payonce.config.load import parse_config
from payonce.core import money
from payonce.core.errors import ConfigError
from payonce.jobs import pricing, purchases
from payonce.providers.description import builtin_names
from payonce.providers.engine import Provider
from tests.providers.rig import describe
from tests.sizes import size
from tests.stack.driver import SELFIE

FIVE = {"duration": 5}
TEXT = [{"type": "text", "text": "a fox"}]
# As JSON, with a model's name, this is about 100 bytes, and so 34 tokens.
CHAT = {"max_tokens": 1000, "messages": [{"role": "user", "content": "A fox?"}]}
# Each of these prices was worked out from its source.
EXAMPLES = [
    ("anthropic", None, {"model": "claude-haiku-4-5", **CHAT}, "0.005034"),
    ("anthropic", None, {"model": "claude-haiku-4-5", **CHAT, "max_tokens": None}, None),
    ("anthropic", None, {"model": "claude-haiku-4-5", **CHAT, "tools": [{"type": "web_search_1"}]}, None),
    ("elevenlabs", None, {"model_id": "eleven_v4", "text": "é" * 1000}, "0.08"),
    ("openai", "audio/speech", {"model": "tts-1", "input": "a" * 1000}, "0.015"),
    ("openai", "audio/transcriptions", {"model": "gpt-transcribe", "file": "x"}, None),
    ("openai", "chat/completions", {"model": "gpt-6-luna", **CHAT, "n": 2}, "0.001004"),
    ("openai", "chat/completions", {"model": "gpt-6-luna", **CHAT, "service_tier": "priority"}, None),
    ("bfl", "flux-2-pro", {"width": 1024, "height": 768}, "0.03"),
    ("bfl", "flux-2-pro", {"width": 2048}, None),
    ("bfl", "flux-2-pro", {"input_image": "x"}, None),
    ("fal", "fal-ai/flux/dev", {"num_images": 4}, "0.10"),
    ("fal", "fal-ai/flux/dev", {"image_size": {"width": 4096, "height": 4096}}, None),
    ("fal", "fal-ai/veo3.1/fast", {"duration": "8s", "resolution": "4K"}, "2.80"),
    ("fal", "fal-ai/kling-video/v3/pro/text-to-video", {"duration": "5", "generate_audio": False}, "0.56"),
    ("fal", "bytedance/seedance-2.5/text-to-video", {"duration": "auto"}, None),
    ("gemini", None, {"model": "gemini-omni-1.2-flash", "response_format": {"duration": "4s"}}, "0.278016"),
    ("kling", "text-to-video/kling-3.0", {"settings": {"audio": "native", "resolution": "1080p"}}, "0.84"),
    ("luma", None, {"image_ref": [{}, {}]}, "0.0464"),
    ("luma", None, {"model": "ray-3.2", "type": "video", "video": {"duration": "10s"}}, "0.90"),
    ("luma", None, {"model": "ray-3.2", "type": "video", "video": {"hdr": True}}, None),
    ("minimax", None, {"model": "MiniMax-H3", "content": TEXT, "resolution": "768P", **FIVE}, "0.40"),
    (
        "openai",
        "images/generations",
        {"model": "gpt-image-2", "quality": "high", "size": "1024x1024", "n": 2},
        "0.422",
    ),
    ("openai", "images/generations", {"model": "gpt-image-2", "quality": "auto", "size": "1024x1024"}, None),
    ("openai", "images/edits", {"model": "gpt-image-2", "quality": "low", "size": "1024x1024"}, None),
    (
        "openai",
        "images/generations",
        {"model": "gpt-image-2.6-flare", "quality": "low", "size": "1024x1024"},
        "0.025",
    ),
    ("replicate", "alibaba/wan-3", {"duration": 5}, "1.00"),
    ("openrouter", None, {"model": "google/veo-3.1-lite", "duration": 4, "resolution": "720p"}, "0.20"),
    ("replicate", "black-forest-labs/flux-schnell", {}, "0.003"),
    ("runway", "text_to_video", {"model": "veo3.1", "duration": 8, "audio": False}, "1.60"),
    ("runway", "text_to_video", {"model": "gen4.5", "duration": 0}, None),
    ("runway", "text_to_video", {"model": "gen4.5", "duration": True}, None),
    ("runway", "text_to_video", {"model": "gen4.5", "duration": 1e300}, None),
    ("seedance", None, {"model": "dreamina-seedance-2-0-260128", "resolution": "720p", **FIVE}, "0.756"),
    ("seedance", None, {"model": "dreamina-seedance-2-0-260128", "resolution": "720p", "duration": -1}, None),
    ("sume", None, {"model": "seedance-2.5", "resolution": "480p", **FIVE}, "0.514"),
    ("vertex", "veo-3.1-generate-001", {"parameters": {"durationSeconds": 8, "sampleCount": 2}}, "6.40"),
    ("wan", None, {"model": "wan2.7-t2v", "parameters": FIVE}, "0.75"),
    ("xai", None, {"model": "grok-imagine-video", "duration": 1}, "0.05"),
    ("xai", None, {"model": "grok-imagine-video-1.5", "image": {"url": "x"}, **FIVE}, "0.41"),
]


def shipped_price(provider, endpoint, input):
    found = (price.of(endpoint, input) for price in prices.shipped(provider))
    return next((money.to_usd(money.to_micros(usd)) for usd in found if usd is not None), None)


def estimate(toml, provider="runway", preset=None, **input):
    purchase = purchases.Purchase(provider, "text_to_video", preset, {"model": "gen4.5", **FIVE, **input})
    found = pricing.estimate(parse_config(tomllib.loads(toml)), purchase)
    return found and (money.to_usd(found.micros), found.source)


@pytest.mark.parametrize(("provider", "endpoint", "input", "usd"), EXAMPLES)
def test_a_shipped_price_follows_the_request_or_is_unknown(provider, endpoint, input, usd):
    assert shipped_price(provider, endpoint, input) == usd


@pytest.mark.parametrize("provider", prices.shipped_names())
def test_each_shipped_price_is_sound_and_says_where_and_when_it_is_from(provider):
    assert provider in {example[0] for example in EXAMPLES}
    for price in prices.shipped(provider):
        assert (list(price.problems()), bool(price.source), bool(price.as_of)) == ([], True, True)


@pytest.mark.parametrize("provider", sorted({*prices.shipped_names()} & {*builtin_names()}))
def test_a_shipped_price_names_only_endpoints_that_its_provider_takes(provider):
    engine = Provider(provider, describe(provider))
    for price in prices.shipped(provider):
        for endpoint in [price.endpoint] if isinstance(price.endpoint, str) else price.endpoint:
            assert engine.prepare(endpoint, {}, key="", webhook_url=None).url


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "s", "NaN", "1e999999"])
)
FIELDS = st.sampled_from(
    ["duration", "resolution", "content", "type", "width", "settings", "parameters", "n"]
)
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner))


@settings(max_examples=size(60, sample=12))
@given(st.dictionaries(FIELDS, JSON, max_size=3))
def test_no_input_makes_a_shipped_price_fail_and_so_refuse_a_job(odd):
    for provider, endpoint, input, _ in EXAMPLES:
        usd = shipped_price(provider, endpoint, input | odd)
        assert usd is None or 0 < float(usd) <= 10**9


def test_the_users_word_comes_first_and_the_more_specific_sooner():
    account = "[providers.runway]\nestimate_usd = 3\n"
    own = '[[prices.runway]]\nmodel = "gen4*"\nper = "duration"\nusd = 0.1\n'
    preset = '[presets.p]\nprovider = "runway"\nendpoint = "text_to_video"\ninput = {}\nestimate_usd = 0\n'
    assert estimate("[providers.runway]") == ("0.60", "table")
    assert estimate(account) == ("3.00", "config")
    assert estimate(account + own) == ("0.50", "config")
    assert estimate(account + own, model="veo3.1") == ("3.00", "config")
    assert estimate("[providers.runway]\n" + own, model="veo3.1") == ("2.00", "table")
    assert estimate(account + preset.replace("= 0", "= 2"), preset="p") == ("2.00", "config")


def test_a_fixed_estimate_does_not_hide_a_higher_price_that_is_known():
    cent = "estimate_usd = 0.01\n"
    preset = '[presets.p]\nprovider = "runway"\nendpoint = "text_to_video"\ninput = {}\n' + cent
    own = '[[prices.runway]]\nmodel = "gen4*"\nper = "duration"\nusd = 0.1\n'
    assert estimate("[providers.runway]\n" + preset, preset="p") == ("0.60", "table")
    assert estimate("[providers.runway]\n" + cent) == ("0.60", "table")
    assert estimate("[providers.runway]\n" + own + preset, preset="p") == ("0.50", "config")
    assert estimate("[providers.runway]\n" + preset, preset="p", model="unlisted") == ("0.01", "config")


def test_a_users_own_description_has_none_of_the_prices_shipped_under_its_name():
    own = SELFIE.replace("selfie", "xai").replace("interval_seconds = 3", 'base_url = "https://x.example"')
    assert estimate(own, "xai", model="grok-imagine-video") is None


@pytest.mark.parametrize(
    ("toml", "problem"),
    [
        ("[[prices.runwy]]\nusd = 1", "prices.runwy: there is no provider 'runwy'; did you mean runway?"),
        ("[prices.fal]\nusd = 1", "prices.fal: start each price with [[prices.fal]]"),
        ("[[prices.fal]]\nusd = -1", "prices.fal[0].usd: must be an amount"),
        ("[[prices.fal]]\nusd = { a = 1 }", "prices.fal[0].usd: is a table, so `by` must"),
        ("[[prices.fal]]\nby = 'size'\nusd = 1", "a price for each value of size"),
        ("[[prices.fal]]\nby = 'model'\nusd = { gen4.5 = 1 }", "prices.fal[0].usd.gen4: is a table"),
        ("[[prices.fal]]\nper = 'n || 1'\nusd = 1", "prices.fal[0].per: "),
        ("[[prices.fal]]\nmodle = 'a'\nusd = 1", "did you mean model?"),
        ("[[prices.fal]]\nmodel = 'a'", "prices.fal[0].usd: is required"),
    ],
)
def test_a_mistake_in_a_price_is_named(toml, problem):
    with pytest.raises(ConfigError) as raised:
        parse_config(tomllib.loads(toml))
    assert problem in str(raised.value)
