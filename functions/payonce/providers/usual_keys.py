"""The environment variables from which vendors' own SDKs read a provider's API key.

This is code and not a key of a description, so that no payonce.toml can have some other variable sent to it.
"""

from typing import Any

from payonce.net.guard import is_loopback
from payonce.net.origins import origin
from payonce.providers import routes
from payonce.providers.description import with_builtin
from payonce.providers.schema import Builtin, Description

# Any vendor that is not listed uses <PROVIDER>_API_KEY, which is read anyway, or has no variable.
VARIABLES = {
    "fal": "FAL_KEY",
    "gemini": "GOOGLE_API_KEY",
    "luma": "LUMA_AGENTS_API_KEY",
    "replicate": "REPLICATE_API_TOKEN",
    "runway": "RUNWAYML_API_SECRET",
    "seedance": "ARK_API_KEY",
    "wan": "DASHSCOPE_API_KEY",
}


def variable_for(name: str, description: Description) -> str | None:
    """Returns the vendor's variable, unless the description could send its key to someone else."""
    if name not in VARIABLES or not isinstance(description, Builtin):
        return None
    shipped = with_builtin(name, {})
    tables: list[Any] = [shipped, *(table for table in shipped.values() if isinstance(table, dict))]
    vendors = {origin(table["base_url"]) for table in tables if "base_url" in table}
    parts = [description, *(getattr(description, field) for field in description.__struct_fields__)]
    urls = [url for part in parts if (url := getattr(part, "base_url", None))]
    hosts = shipped.get("hosts", ())
    urls += [host if "://" in host else f"https://{host}" for host in description.hosts if host not in hosts]
    is_safe = all(is_loopback(url) or origin(url) in vendors or routes.is_on(hosts, url) for url in urls)
    return VARIABLES[name] if is_safe else None
