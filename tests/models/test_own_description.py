"""A user's own description can have a catalogue, as the manual's example does."""

import re
import tomllib
from datetime import date
from pathlib import Path

import pytest

from payonce.config import catalog_prices
from payonce.config.load import parse_config
from payonce.core.errors import Rejected
from payonce.core.outcomes import Credentials
from payonce.jobs import models
from payonce.providers import catalog
from payonce.providers.engine import Provider
from payonce_tools.simulator.dialect import json_reply

MANUAL = (Path(__file__).parents[2] / "docs/reference/descriptions.md").read_text()
ACME = """
[providers.acme]
base_url = "https://acme.invalid"
endpoints = ["film"]
submit = { path = "/{endpoint}", answers_at_once = true, output = "@" }
"""
RESPONSES = {
    "https://acme.invalid/models?search=a%20%26%20b": {"data": [{"slug": "film"}, {"slug": None}]},
    "https://acme.invalid/models/film": {
        "input_schema": {"properties": {"duration": {"type": "integer", "maximum": 10}}},
        "prices": {"second": "0.05"},
    },
}


def test_the_manuals_example_searches_checks_and_prices():
    example = re.search(r"```toml\n(\[\[providers\.acme\.catalog.*?)```", MANUAL, re.S)[1]
    description = parse_config(tomllib.loads(ACME + example)).provider("acme").description
    provider = Provider("acme", description, lambda request: json_reply(200, RESPONSES[request.url]))
    credentials = Credentials("acme-key")

    assert [model.name for model in catalog.search(provider, "a & b", credentials, 1).models] == ["film"]
    model = catalog.read_model(provider, "film", credentials, 1)
    assert "`duration` must be at most 10" in models.refusal("acme", model, [{"duration": 11}]).message
    (price,) = catalog_prices.from_rates(description.catalog, model.rates, date(2026, 1, 1))
    assert str(price.of("film", {"duration": 10})) == "0.50"


@pytest.mark.parametrize(("theirs", "ours"), [(408, 503), (429, 503), (502, 503), (400, 409), (401, 409)])
def test_a_catalogue_that_fails_says_whether_to_try_again(theirs, ours):
    description = parse_config({"providers": {"fal": {}}}).provider("fal").description
    provider = Provider("fal", description, lambda request: json_reply(theirs, {}))
    with pytest.raises(Rejected) as raised:
        catalog.search(provider, "fox", Credentials(""), 1)
    assert (raised.value.code, raised.value.status) == ("catalog_unavailable", ours)
