"""Turns a `[providers.<name>]` table into a Description, or says everything that is wrong with it."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import json_merge_patch
import msgspec

from payonce.core import money
from payonce.core.errors import ConfigError, Rejected
from payonce.core.validation import Validator, suggestion
from payonce.net import origins
from payonce.net.transport import fits_header
from payonce.providers import expressions, routes, vendor_hosts
from payonce.providers.schema import (
    ALWAYS_ANSWERED,
    STATES,
    AnswerKeys,
    ApiCall,
    Builtin,
    Description,
    Endpoint,
    Expression,
    ResultCall,
    Submit,
    normal_status,
)

_BUILTIN = Path(__file__).with_name("builtin")
_TAKEN_NAMES = {"id", "endpoint", "input", "since"}
_OF_AN_ANSWER = ("output", "files", "failed_when")
_PLACEHOLDER_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SETTING = re.compile(r"(\w[\w.:@-]*)?", re.ASCII)
_HOST = re.compile(r"(([a-z0-9-]+|\*)\.)*[a-z0-9-]+\.[a-z0-9-]+")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_PATH = re.compile(r"/[\w\-.~!$&'()*+,;=:@/?%\[\]]*", re.ASCII)
_OUR_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}
Problems = Iterator[tuple[str, str]]


def builtin_names() -> list[str]:
    return sorted(file.stem for file in _BUILTIN.glob("*.toml"))


def is_builtin(name: str, table: dict[str, Any]) -> bool:
    """Whether the table changes a built-in. A whole description is the user's own, whatever its name."""

    def has(call: str, *keys: str) -> bool:
        return isinstance(found := table.get(call), dict) and all(key in found for key in keys)

    polled = has("submit", "path", "id") and has("poll", "path", "state", "running", "succeeded")
    is_whole = polled or has("submit", "path", "answers_at_once")
    return name in builtin_names() and not is_whole and "extends" not in table


def with_builtin(name: str, table: dict[str, Any]) -> dict[str, Any]:
    """Lays the user's table over the built-in of that name, or the one that it `extends`.

    Tables merge, and any other value replaces.
    """
    base = name if is_builtin(name, table) else table.get("extends")
    if base not in builtin_names():
        return dict(table)
    builtin = tomllib.loads((_BUILTIN / f"{base}.toml").read_text(encoding="utf-8"))
    base_url = str(table.get("base_url", builtin["base_url"])).rstrip("/")
    if base_url != builtin["base_url"] and not routes.is_on(builtin.get("hosts", ()), base_url):
        # A proxy or a mock stands in for all of the vendor's hosts, so its key never goes to one of them.
        builtin.pop("hosts", None)
        for call in builtin.values():
            if isinstance(call, dict):
                call.pop("base_url", None)
    return dict(json_merge_patch.merge(builtin, table))


def parse_description(
    name: str, table: dict[str, Any], *, builtin: bool = False, neighbours: Iterable[str] = ()
) -> Description:
    """Raises ConfigError with every mistake. `neighbours` are keys that the caller took out of the table."""
    if isinstance(table.get("result"), dict):
        table = {**table, "result": [table["result"]]}  # [result] is short for one [[result]]
    where = f"providers.{name}"
    if problems := list(_shape_problems(table, where, neighbours)):
        raise ConfigError(*problems)
    if "poll" not in table:
        table = {**table, "poll": _answer_as_poll(table["submit"])}
    description = msgspec.convert(table, Builtin if builtin else Description)
    given = {name: value for name, value in description.settings.items() if _SETTING.fullmatch(value)}
    base_url = routes.PLACEHOLDER.sub(lambda it: given.get(it[1]) or it[0], description.base_url)
    description = msgspec.structs.replace(description, base_url=base_url)
    if problems := [f"{where}.{key}: {problem}" for key, problem in _problems(description)]:
        raise ConfigError(*problems)
    if problem := vendor_hosts.problem(name, description, description.default_endpoint):
        raise ConfigError(f"{where}.base_url: {problem}")
    return msgspec.structs.replace(description, base_url=description.base_url.rstrip("/"))


def _answer_as_poll(submit: dict[str, Any]) -> dict[str, Any]:
    shared = ("path", "root", "cost", "error_code", "error_message", *_OF_AN_ANSWER)
    ended = {"state": ALWAYS_ANSWERED, "running": [], "succeeded": ["answered"]}
    return {key: submit[key] for key in shared if key in submit} | ended


def _shape_problems(table: dict[str, Any], where: str, neighbours: Iterable[str]) -> Iterator[str]:
    if "extends" in table and table["extends"] not in builtin_names():
        hint = suggestion(str(table["extends"]), builtin_names())
        yield f"{where}.extends: must be the name of a built-in provider{hint}"
        return
    submit = table.get("submit")
    at_once = isinstance(submit, dict) and submit.get("answers_at_once") is True
    validator = Validator({Expression: expressions.problem})
    validator.section(where, table, Description, neighbours)
    for problem in validator.problems:
        if not (at_once and problem == f"{where}.poll: is required"):
            yield problem
    if at_once:
        for key in ("result", "lookup", "webhook"):
            if key in table:
                yield f"{where}.{key}: cannot go with submit.answers_at_once"
        if "cancel" in table and "poll" not in table:
            yield f"{where}.cancel: cannot go with submit.answers_at_once, unless there is a [poll]"
    if isinstance(submit, dict) and "id" not in submit and ("poll" in table or not at_once):
        yield f"{where}.submit.id: is required"


def _problems(description: Description) -> Problems:
    """Yields the mistakes in a well-typed description: in addresses, templates, and keys that conflict."""
    yield from _base_url("base_url", description.base_url)
    yield from _headers(description)
    yield from _oauth(description)
    yield from _named_values(description)
    yield from _hosts(description)
    yield from _answer(description)
    yield from _statuses(description)
    yield from _recovery(description)
    yield from _input_files(description)
    yield from _result_files(description)
    yield from _free_calls(description)
    yield from _cost_unit(description.cost_unit_usd)
    if bad_patterns := list(_patterns(description)):
        yield from bad_patterns
        return
    yield from _catalog(description)
    yield from _endpoints(description)
    yield from _paths(description)


def may_set_header(name: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and name.lower() not in _OUR_HEADERS


def _base_url(key: str, url: str | None) -> Problems:
    if url is None:
        return
    origin = origins.origin(url)
    if found := routes.PLACEHOLDER.search(url):
        yield key, f"has {found[0]}, for which `settings` has no value"
    elif origin is None or "?" in url or "#" in url or not _PATH.fullmatch(urlsplit(url).path or "/"):
        yield key, "must look like https://api.example.com, with no user name, query or fragment"
    elif not origin.is_secure:
        yield key, "must be https, since the provider key is sent to it (http is for loopback only)"


def _headers(description: Description) -> Problems:
    fixed = {f"headers.{name}": (name, value) for name, value in description.headers.items()}
    fixed |= {f"submit.headers.{name}": (name, value) for name, value in description.submit.headers.items()}
    names = {key: name for key, (name, _) in fixed.items()}
    names["auth.header"] = description.auth.header
    if description.submit.idempotency_header:
        names["submit.idempotency_header"] = description.submit.idempotency_header
    for key, name in names.items():
        if not may_set_header(name):
            yield key, f"{name!r} is not a header that a description can set"
    for key, (name, value) in fixed.items():
        if name.lower() == description.auth.header.lower():
            yield key, "is filled from the provider's secret; keep provider keys out of this file"
        elif not fits_header(value):
            yield key, "must be printable ASCII with no space at either end"
    if not fits_header(f"{description.auth.prefix or ''}key"):
        yield "auth.prefix", "must be printable ASCII"


def _oauth(description: Description) -> Problems:
    if (oauth := description.oauth) is None:
        return
    if oauth.grant == "google_service_account":
        if not oauth.scope:
            yield "oauth.scope", "is required for a service account"
        for key in ("base_url", "path", "audience"):
            if getattr(oauth, key) is not None:
                yield (
                    f"oauth.{key}",
                    "cannot go with a service account, whose key file says where tokens come from",
                )
        return
    yield from _base_url("oauth.base_url", oauth.base_url)
    if oauth.path is None:
        yield "oauth.path", "is required: where tokens come from, such as /oauth/token"
    else:
        yield from _path("oauth.path", oauth.path, set())


def _named_values(description: Description) -> Problems:
    tables = {
        "settings": description.settings,
        "submit.keep": description.submit.keep,
        "submit.path_fields": description.submit.path_fields,
        "poll.keep": description.poll.keep,
    }
    for key, table in tables.items():
        for name in table:
            if name in {*_TAKEN_NAMES, "key"}:
                yield f"{key}.{name}", "this name is taken"
            elif not _PLACEHOLDER_NAME.fullmatch(name):
                yield f"{key}.{name}", "a name is made of letters, digits and _"
    for name, value in description.settings.items():
        if not _SETTING.fullmatch(value):
            yield f"settings.{name}", "goes in a URL, so it may hold only letters, digits and _.:@-"


def _hosts(description: Description) -> Problems:
    for index, host in enumerate(description.hosts):
        if "://" in host:
            yield from _base_url(f"hosts[{index}]", host)
        elif not _HOST.fullmatch(host):
            yield f"hosts[{index}]", "must be a host in lower case, such as api.*.example.com"


def _answer(description: Description) -> Problems:
    submit = description.submit
    own = {
        f"endpoints[{index}].answer": endpoint.answer
        for index, endpoint in enumerate(description.endpoints)
        if isinstance(endpoint, Endpoint) and endpoint.answer
    }
    if description.is_polled:
        yield from ((key, "needs submit.answers_at_once = true and no [poll]") for key in own)
        for key in AnswerKeys.__struct_fields__:
            if getattr(submit, key):
                yield (
                    f"submit.{key}",
                    "needs answers_at_once = true and no [poll]; otherwise it belongs to a later call",
                )
        return
    answers: dict[str, Submit | AnswerKeys] = {"submit.answers_at_once": submit, **own}
    for key, answer in answers.items():
        if bool(answer.output or answer.files) == answer.is_file:
            yield key, "needs `output` or `files`, or else `is_file`, to say what the result is"
    for key in ("keep", "poll_url", "reference_field"):
        if getattr(submit, key):
            yield f"submit.{key}", "cannot go with answers_at_once, which has no later call"


def _statuses(description: Description) -> Problems:
    seen: dict[str, str] = {}
    for state in STATES:
        for status in getattr(description.poll, state):
            if (first := seen.setdefault(normal_status(status), state)) != state:
                yield f"poll.{state}", f"{status!r} is also listed under {first}"
    for index, result in enumerate(description.result):
        if not result.on:
            yield f"result[{index}].on", "must list at least one ending"
    if not description.poll.succeeded:
        yield "poll.succeeded", "must list at least one status"
    if description.poll.needs_files and not description.gives_files:
        yield "poll.needs_files", "is set, but no call has `files`"


def _recovery(description: Description) -> Problems:
    submit, webhook, lookup = description.submit, description.webhook, description.lookup
    places = [
        key for key in ("idempotency_header", "idempotency_field", "reference_field") if getattr(submit, key)
    ]
    if len(places) > 1:
        yield f"submit.{places[1]}", f"cannot go with {places[0]}: the idempotency key goes in one place"
    if submit.key_field and not all(submit.key_field.split(".")):
        yield f"submit.{places[-1]}", "must be a field name, or names joined by dots"
    if webhook:
        if bool(webhook.field) == bool(webhook.query):
            yield "webhook", "needs exactly one of `field` and `query`, to say where our URL goes"
        yield from _base_url("webhook.base_url", webhook.base_url)
        if webhook.field and not all(webhook.field.split(".")):
            yield "webhook.field", "must be a field name, or names joined by dots"
        try:
            json.dumps(webhook.extra, allow_nan=False)
        except (TypeError, ValueError):
            yield "webhook.extra", "must hold only what JSON can: no dates, nan or inf"
    if lookup:
        if not (lookup.key or lookup.webhook_url):
            yield "lookup", "needs `key` or `webhook_url`: nothing else proves that a job is ours"
        if lookup.key and not lookup.webhook_url and submit.idempotency_header is None and not places:
            yield (
                "lookup.key",
                "can never match, since no submit.idempotency_header or reference_field sends an "
                "idempotency key",
            )
        if lookup.webhook_url and not webhook:
            yield "lookup.webhook_url", "can never match, since there is no [webhook] table"


def _input_files(description: Description) -> Problems:
    upload, multipart = description.upload, description.submit.multipart
    needs = {
        "upload": (upload, "an [upload] table"),
        "inline": (description.max_inline_bytes, "max_inline_bytes"),
        "multipart": (multipart, "submit.multipart"),
    }
    for route, (described, what) in needs.items():
        if route in description.send_files_by and not described:
            yield "send_files_by", f"lists {route}, which needs {what}"
    if multipart and description.max_inline_bytes:
        yield "max_inline_bytes", "cannot go with submit.multipart, where a file is a part of the form"
    if upload is None:
        return
    yield from _base_url("upload.base_url", upload.base_url)
    yield from _path("upload.path", upload.path, set())
    if upload.is_file and (upload.url or upload.field or upload.body):
        yield "upload.is_file", "cannot go with `url`, `field` or `body`: the file is the whole request"
    if not (upload.url or upload.field or upload.is_file):
        yield "upload", "needs `field` (the form field for the file), `url` (where to send it), or both"
    if upload.url_fields and not (upload.url and upload.field):
        yield "upload.url_fields", "needs `url` and `field`"
    if upload.url_headers and not upload.url:
        yield "upload.url_headers", "needs `url`"


def _result_files(description: Description) -> Problems:
    for index, result in enumerate(description.result):
        plain = ResultCall(path=result.path, is_file=True, when=result.when, on=result.on)
        for key in result.__struct_fields__ if result.is_file else ():
            if getattr(result, key) != getattr(plain, key):
                yield f"result[{index}].{key}", "cannot go with is_file, which is a plain GET"


def _free_calls(description: Description) -> Problems:
    for key, call in {"key_check": description.key_check, "quote": description.quote}.items():
        if call:
            yield from _path(f"{key}.path", call.path, set(description.settings))
            yield from _base_url(f"{key}.base_url", call.base_url)


def _catalog(description: Description) -> Problems:
    if (catalog := description.catalog) is None:
        return
    settings = set(description.settings)
    yield from _base_url("catalog.base_url", catalog.base_url)
    for key, calls, given in (("search", catalog.search, "query"), ("model", catalog.model, "model")):
        for index, call in enumerate(calls):
            groups = set(re.compile(call.pattern).groupindex)
            yield from _path(f"catalog.{key}[{index}].path", call.path, {given} | groups | settings)
            if key == "search" and not call.name:
                yield f"catalog.search[{index}].name", "is required"
    if catalog.price:
        yield from _path("catalog.price.path", catalog.price.path, {"model"} | settings)
    for index, unit in enumerate(catalog.units):
        yield from _cost_unit(str(unit.scale), f"catalog.units[{index}].scale")
        if unit.by and not re.compile(unit.pattern).groups:
            yield f"catalog.units[{index}].by", "needs a group in `pattern`, which captures the value"


def _cost_unit(unit: str | float, key: str = "cost_unit_usd") -> Problems:
    if not money.amount(unit, most=999_999):
        yield key, 'must be a positive number, such as "0.01" for cents'


def _patterns(description: Description) -> Problems:
    patterns = {"id_pattern": description.id_pattern}
    for index, endpoint in enumerate(description.endpoints):
        if isinstance(endpoint, Endpoint):
            patterns[f"endpoints[{index}].pattern"] = endpoint.pattern
    if catalog := description.catalog:
        patterns["catalog.file_fields"] = catalog.file_fields or ""
        for key in ("search", "model", "units"):
            entries = enumerate(getattr(catalog, key))
            patterns |= {f"catalog.{key}[{index}].pattern": entry.pattern for index, entry in entries}
    for key, pattern in patterns.items():
        try:
            if taken := _TAKEN_NAMES & set(re.compile(pattern, re.ASCII).groupindex):
                yield key, f"the group name {min(taken)} is taken"
        except (re.error, RecursionError, OverflowError, ValueError) as error:
            yield key, f"is not a regular expression: {error}"


def _endpoints(description: Description) -> Problems:
    samples = {
        f"endpoints[{index}]": endpoint if isinstance(endpoint, str) else endpoint.example
        for index, endpoint in enumerate(description.endpoints)
    }
    if description.default_endpoint is not None:
        samples["default_endpoint"] = description.default_endpoint
    for key, sample in samples.items():
        try:
            routes.route_for(description, sample)
        except Rejected as error:
            yield key, error.message


def _paths(description: Description) -> Problems:
    settings = set(description.settings)
    groups = [
        {"endpoint", *settings, *(re.compile(one.pattern).groupindex if isinstance(one, Endpoint) else ())}
        for one in description.endpoints
    ]
    shared = set.intersection(*groups) if groups else settings
    plain, fields = [], set(description.submit.path_fields)
    for index, endpoint in enumerate(description.endpoints):
        if isinstance(endpoint, Endpoint) and endpoint.path:
            yield from _path(f"endpoints[{index}].path", endpoint.path, groups[index] | fields)
        else:
            plain.append(groups[index])
    in_submit = set.intersection(*plain) if plain else shared
    yield from _path("submit.path", description.submit.path, in_submit | fields)

    kept = {*description.submit.keep, *description.poll.keep}
    calls: dict[str, ApiCall] = {"poll": description.poll} if description.is_polled else {}
    calls |= {f"result[{index}]": result for index, result in enumerate(description.result)}
    calls |= {"cancel": description.cancel} if description.cancel else {}
    for key, call in calls.items():
        # The first poll cannot use `poll.keep`, since nothing has been kept from a poll by then.
        named = {"id", *(description.submit.keep if key == "poll" else kept)}
        yield from _path(f"{key}.path", call.path, shared | named)
        if not (named | kept) & set(routes.PLACEHOLDER.findall(call.path)) and not call.body:
            yield f"{key}.path", "must name the job with {id}, unless `body` does"
        if call.body and call.method == "GET":
            yield f"{key}.body", "cannot go with GET; set `method`"
    if description.lookup:
        yield from _path("lookup.path", description.lookup.path, shared | {"since", "key"})
    if isinstance(description.download_auth, str):
        yield from _path("download_auth", description.download_auth, {"id"})


def _path(key: str, template: str, allowed: set[str]) -> Problems:
    bare = routes.PLACEHOLDER.sub("x", template)
    if not _PATH.fullmatch(bare) or bare.startswith("//") or routes.has_dot_segment(bare):
        yield key, "must be a path under base_url, such as /tasks/{id}, with no spaces or stray braces"
    for name in routes.PLACEHOLDER.findall(template):
        if name == "endpoint" and name not in allowed:
            yield key, "uses {endpoint}, so `endpoints` must list what callers may choose"
        elif name not in allowed:
            known = ", ".join(f"{{{one}}}" for one in sorted(allowed)) or "none"
            yield key, f"unknown placeholder {{{name}}}; available here: {known}"
