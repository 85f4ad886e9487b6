"""Lets a simulator charge what the config estimates, so that a rehearsal shows one price for a job."""

import re
from typing import Any
from urllib.parse import urlsplit

from payonce.config.model import Config
from payonce.core import money
from payonce.jobs import pricing, purchases
from payonce.providers import routes
from payonce.providers.schema import Description, Endpoint


def list_price(config: Config, provider: str, path: str, body: Any) -> str | None:
    """Returns the price in dollars of the submit that has this path and body, if the config has one."""
    description = config.provider(provider).description
    is_wrapped = "{input: input}" in (description.submit.body or "")
    input = body.get("input") if is_wrapped else body
    if not isinstance(input, dict):
        return None
    estimate = pricing.estimate(
        config, purchases.Purchase(provider, _endpoint(description, path), None, input)
    )
    return money.to_usd(estimate.micros) if estimate else None


def _endpoint(description: Description, path: str) -> str | None:
    own_paths = [
        option.path for option in description.endpoints if isinstance(option, Endpoint) and option.path
    ]
    base_path = urlsplit(description.base_url).path
    for template in (description.submit.path, *own_paths):
        pattern = "".join(
            re.escape(part) if index % 2 == 0 else "(?P<endpoint>.+)" if part == "endpoint" else "[^/]+"
            for index, part in enumerate(routes.PLACEHOLDER.split(base_path + template.partition("?")[0]))
        )
        if match := re.fullmatch(pattern, path):
            return match.groupdict().get("endpoint")
    return None
