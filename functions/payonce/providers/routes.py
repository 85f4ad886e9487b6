"""Builds every URL that carries our key, so that no endpoint, id or link can send it elsewhere."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit

from msgspec.structs import asdict, replace

from payonce.core import redact
from payonce.core.errors import Rejected
from payonce.net.origins import origin
from payonce.providers.schema import Description, Endpoint

PLACEHOLDER = re.compile(r"\{(\w+)\}")

_NAME_CHARACTERS = 255
_KEPT_CHARACTERS = 1000
_ENDPOINT = re.compile(r"[\w.:@~-]+(/[\w.:@~-]+)*", re.ASCII)
_VISIBLE_ASCII = re.compile(r"[!-~]+")


class SubmitRoute(NamedTuple):
    """How to submit to one endpoint, and the placeholders that it fills in every call."""

    path: str
    body: str | None
    values: dict[str, str]
    multipart: bool


class Unfilled(Exception):
    """A path has a placeholder for which there is no value."""


def route_for(description: Description, endpoint: str | None) -> SubmitRoute:
    submit, settings = description.submit, description.settings
    if endpoint is None and not description.endpoints:
        return SubmitRoute(submit.path, submit.body, dict(settings), submit.multipart)
    if not description.endpoints:
        raise Rejected("invalid_endpoint", "This provider takes no endpoint.")
    if endpoint and _is_safe(endpoint, _ENDPOINT):
        for option in description.endpoints:
            if isinstance(option, str):
                if option == endpoint:
                    return SubmitRoute(
                        submit.path, submit.body, {**settings, "endpoint": endpoint}, submit.multipart
                    )
            elif match := re.fullmatch(option.pattern, endpoint, re.ASCII):
                values = {**match.groupdict(""), "endpoint": endpoint}
                if not any(map(has_dot_segment, values.values())):
                    path, body = option.path or submit.path, option.body or submit.body
                    multipart = submit.multipart if option.multipart is None else option.multipart
                    return SubmitRoute(path, body, settings | values, multipart)
    examples = ", ".join(one if isinstance(one, str) else one.example for one in description.endpoints)
    problem = "An endpoint is required" if endpoint is None else f"Unknown endpoint {endpoint[:80]!r}"
    raise Rejected("invalid_endpoint", redact.message(f"{problem}. This provider takes: {examples}"))


def for_endpoint(description: Description, endpoint: str | None) -> Description:
    """Returns the description with the endpoint's own `answer` keys, if it has any, in the submit's place."""
    for option in description.endpoints:
        if option == endpoint:
            break
        if isinstance(option, Endpoint) and re.fullmatch(option.pattern, endpoint or "", re.ASCII):
            if (own := option.answer) is None:
                break
            poll = replace(description.poll, output=own.output, files=own.files, failed_when=own.failed_when)
            return replace(description, submit=replace(description.submit, **asdict(own)), poll=poll)
    return description


def path_values(description: Description, input: Mapping[str, object]) -> dict[str, str]:
    """Returns the fields of the input that go in the submit's path, each as one safe segment."""
    values = {}
    for name, default in description.submit.path_fields.items():
        value = default if input.get(name) is None else input[name]
        if not isinstance(value, str) or "/" in value or not _is_safe(value, _ENDPOINT):
            raise Rejected("invalid_input", f"The input needs `{name}`, made of letters, digits and _.:@~-")
        values[name] = value
    return values


def job_id(description: Description, value: object) -> str | None:
    """Returns a provider's id as text, or None if it is not safe to put in a URL."""
    text = str(value) if type(value) is int else value
    if isinstance(text, str) and _is_safe(text, re.compile(description.id_pattern, re.ASCII)):
        return text
    return None


def kept_value(value: object) -> str | None:
    """Returns a value from a reply as text, or None unless it is short and safe to quote in a URL."""
    text = str(value) if type(value) is int else value
    if not (isinstance(text, str) and 0 < len(text) <= _KEPT_CHARACTERS and text.isprintable()):
        return None
    return None if has_dot_segment(text.replace("?", "/")) else text


def poll_url(description: Description, given: str) -> str | None:
    """Returns a URL from a reply, or None unless our key may be sent there."""
    base = origin(description.base_url)
    assert base
    url = f"{base.scheme}://{base.netloc}{given}" if re.match("/[^/]", given) else given
    return url if origin(url) == base or is_on(description.hosts, url) else None


def is_on(hosts: Iterable[str], url: str) -> bool:
    """Whether the URL is on one of `hosts`.

    Each is an origin, or a name for https on its usual port, in which * is any one label.
    """
    if (found := origin(url)) is None:
        return False
    return any(
        found == origin(host)
        if "://" in host
        else (found.scheme, found.port) == ("https", 443)
        and re.fullmatch(re.escape(host).replace(r"\*", "[a-z0-9-]+"), found.host)
        for host in hosts
    )


def url_for(description: Description, template: str, values: Mapping[str, str]) -> str:
    if missing := [name for name in PLACEHOLDER.findall(template) if name not in values]:
        raise Unfilled(f"The next call needs {{{missing[0]}}}, and none of the provider's responses gave it.")
    path, mark, query = template.partition("?")
    path = PLACEHOLDER.sub(lambda name: quote(values[name[1]], safe="/"), path)
    query = PLACEHOLDER.sub(lambda name: quote(values[name[1]], safe=""), query)
    return description.base_url + path + mark + query


def with_query(url: str, name: str, value: str) -> str:
    return url + ("&" if "?" in url else "?") + urlencode({name: value})


def is_under(base_url: str, url: str) -> bool:
    return url.startswith(base_url + "/") and origin(url) == origin(base_url) and not has_dot_segment(url)


def download_needs_key(description: Description, url: str) -> bool:
    rule = description.download_auth
    is_ours = origin(url) == origin(description.base_url) or is_on(description.hosts, url)
    if not is_ours or has_dot_segment(url):
        return False
    base, path = urlsplit(description.base_url).path, unquote(urlsplit(url).path)
    # An endpoint may hold slashes, and so may an id if `id_pattern` says so.
    file_paths = [result.path.partition("?")[0] for result in description.result if result.is_file]
    if any(_fits(base + template, ".*", path) for template in file_paths):
        return True
    return _fits(base + rule, "[^/]+", path) if rule and isinstance(rule, str) else bool(rule)


def _fits(template: str, placeholder: str, path: str) -> bool:
    literals = PLACEHOLDER.split(template)[::2]
    return bool(re.fullmatch(placeholder.join(re.escape(unquote(one)) for one in literals), path))


def has_dot_segment(path: str) -> bool:
    return any(segment in (".", "..") for segment in unquote(path.partition("?")[0]).split("/"))


def _is_safe(name: str, pattern: re.Pattern[str]) -> bool:
    return bool(
        len(name) <= _NAME_CHARACTERS
        and _VISIBLE_ASCII.fullmatch(name)
        and pattern.fullmatch(name)
        and all(segment.strip(".") for segment in name.split("/"))
    )
