"""A catalogue's prices come before the shipped list, and the preview, the cap and the job agree on them."""

import tomllib
from dataclasses import replace
from datetime import date

import pytest

from payonce.config import catalog_prices
from payonce.config.load import parse_config
from tests.models.shelf import FAL, IMAGE, UPSCALER, VIDEO, at_fal, plan, price, refusal, throttle
from tests.stack.driver import on_both_homes

COPY = '[[prices.fal]]\nendpoint = "simulated/image"\nusd = "0.07"\n'


@on_both_homes
def test_the_cap_and_the_job_use_the_price_that_was_shown(deploy):
    stack = deploy(FAL + "[caps.deployment]\nusd_per_day = 1\n")
    bill = plan(stack, at_fal(duration=8))["to_pay"]
    assert (bill["price"]["estimate_usd"], bill["reserves"]["usd"]) == ("0.80", "0.80")
    stack.simulators["fal"].models[VIDEO].unit_usd = 0.01
    assert stack.submit(at_fal(duration=8))["estimate_usd"] == "0.80"
    assert stack.post_job(at_fal(prompt="another")).status_code == 429  # The default is 4 seconds, or $0.40.


def test_a_live_price_replaces_the_shipped_one_and_is_read_again_after_an_hour(deploy):
    stack, flux = deploy(FAL), at_fal("fal-ai/flux/dev", num_images=2)
    listed = stack.simulators["fal"].models
    assert price(stack, flux) == ("0.05", "table")
    listed["fal-ai/flux/dev"] = replace(listed[IMAGE], unit_usd=0.01)
    stack.skip_ahead(hours=2)
    assert price(stack, flux) == ("0.02", "provider")
    throttle(stack.simulators["fal"], "account")
    stack.skip_ahead(hours=2)
    assert price(stack, flux) == ("0.02", "provider")


def test_a_base_rate_does_not_hide_a_setting_that_is_known_to_cost_more(deploy):
    stack, name = deploy(FAL), "fal-ai/nano-banana-2"
    listed = stack.simulators["fal"].models
    listed[name] = replace(listed[IMAGE], unit_usd=0.09, fields={"prompt": {}, "resolution": {}})
    assert price(stack, at_fal(name, resolution="1K")) == ("0.09", "provider")
    assert price(stack, at_fal(name, resolution="4K")) == ("0.16", "table")


@pytest.mark.parametrize(
    ("unit", "count", "usd"),
    [
        ("images", "series_amount", "0.30"),
        ("videos", "num_samples", "0.30"),
        ("seconds", "num_samples", "1.20"),
    ],
)
def test_each_result_that_fal_is_asked_for_is_priced(deploy, unit, count, usd):
    stack = deploy(FAL)
    model = stack.simulators["fal"].models[VIDEO]
    model.unit, model.fields[count] = unit, {"type": "integer", "default": 3}
    assert price(stack, at_fal()) == (usd, "provider")


def test_gpu_time_stays_unknown_and_a_cap_in_dollars_refuses_it(deploy):
    request = at_fal(UPSCALER) | {"input": {"image_url": "https://example.com/a.png"}}
    assert price(deploy(FAL), request) == (None, None)
    assert "has no estimate" in refusal(deploy(FAL + "[caps.deployment]\nusd_per_day = 1\n"), request)


def test_your_own_price_comes_first_and_a_copy_serves_only_until_the_catalogue_answers(deploy):
    assert price(deploy(FAL + COPY), at_fal(IMAGE)) == ("0.07", "config")
    stack = deploy(FAL + COPY + "from_catalog = true\n")
    throttle(stack.simulators["fal"])
    assert price(stack, at_fal(IMAGE)) == ("0.07", "provider")
    stack.simulators["fal"].clear_faults()
    stack.skip_ahead(hours=1)
    assert price(stack, at_fal(IMAGE)) == ("0.04", "provider")


SOUND = {"duration_seconds_with_audio": "0.4", "duration_seconds_without_audio": "0.2"}
CENTS = {"cents_per_video_output_second_720p": "7", "cents_per_image_input": "1"}


@pytest.mark.parametrize(
    ("rates", "input", "usd"),
    [
        (SOUND, {}, "2.0"),
        (SOUND, {"generate_audio": False}, "1.0"),
        (SOUND | {"duration_seconds_with_audio_4k": "0.6"}, {"resolution": "4K"}, "3.0"),
        (SOUND | {"duration_seconds_with_audio_4k": "0.6"}, {"size": "3840x2160"}, "None"),
        (SOUND, {"size": "3840x2160"}, "2.0"),
        (CENTS, {"resolution": "720p"}, "0.35"),
        (CENTS, {}, "None"),
        (CENTS, {"resolution": "720p", "frame_images": [{}, 1]}, "None"),
        ({"video_tokens": "0.000007"}, {}, "None"),
        ({"duration_seconds": "0.1", "minimum_cents_per_generation": "90"}, {}, "None"),
    ],
)
def test_openrouters_rates(rates, input, usd):
    catalog = (
        parse_config(tomllib.loads("[providers.openrouter]")).providers["openrouter"].description.catalog
    )
    prices = catalog_prices.from_rates(catalog, rates, date(2026, 1, 1))
    costs = (price.of("videos", {"duration": 5, **input}) for price in prices)
    assert str(next(filter(None, costs), None)) == usd


def test_the_list_of_presets_shows_the_price_that_a_job_would_reserve(deploy):
    preset = '[presets.fox]\nprovider = "fal"\nendpoint = "simulated/image"\ninput = { prompt = "a fox" }\n'
    stack = deploy(preset + COPY + "from_catalog = true\n")
    assert stack.submit({"preset": "fox"})["estimate_usd"] == "0.04"
    assert stack.call("GET", "/v1/presets").json()["presets"][0]["estimate_usd"] == "0.04"
