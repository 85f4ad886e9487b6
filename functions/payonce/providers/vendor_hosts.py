"""Keeps a vendor's key from another company's server that speaks the vendor's API.

For these vendors, <PROVIDER>_API_KEY is also the variable of their own SDKs, so it is in many shells for
other programs' sake. Their keys go to another host only if `hosts` names it.
"""

from payonce.net.guard import is_loopback
from payonce.net.origins import origin
from payonce.providers import routes
from payonce.providers.schema import Builtin, Description

_HOSTS = {
    "anthropic": ("api.anthropic.com",),
    "elevenlabs": ("api.elevenlabs.io", "api.*.elevenlabs.io", "api.*.residency.elevenlabs.io"),
    "openai": ("api.openai.com", "*.api.openai.com"),
}
# A `base_url` for OpenAI's images is taken for the user's own proxy, as any other built-in's is.
_AT_ANY_HOST = ("images/generations", "images/edits")


def problem(name: str, description: Description, endpoint: str | None) -> str | None:
    """Says why this endpoint may not be called at the description's `base_url`, and what to write instead."""
    is_shipped = isinstance(description, Builtin) or description.extends is not None
    if name not in _HOSTS or not is_shipped or endpoint in _AT_ANY_HOST:
        return None
    url = description.base_url
    if is_loopback(url) or routes.is_on((*_HOSTS[name], *description.hosts), url):
        return None
    found = origin(url)
    assert found
    return (
        f"{found.netloc} is not {name}'s own host, and would be sent {name.upper()}_API_KEY. If it is "
        f'another company\'s, give its table another name, with extends = "{name}". If it is your proxy, add '
        f'hosts = ["https://{found.netloc}"] under [providers.{name}].'
    )
