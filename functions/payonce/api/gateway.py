"""From an API Gateway event to a route's function and back: routing, auth, parsing and CORS.

Powertools' router is not used: importing it would be the largest part of what we add to a cold start.
"""

import base64
from codecs import BOM_UTF8
from typing import Any
from urllib.parse import parse_qs

import msgspec

from payonce.api import callers, problems
from payonce.api.routing import Call, Reply, Route, Routes
from payonce.core import permissions, strict_json
from payonce.core.errors import Rejected
from payonce.jobs.services import Services

_ALWAYS = {
    "Content-Type": "application/json",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Vary": "Origin",
}
# Apps pick out one user's jobs by these parameters, so an empty one must not match everyone's.
_WHOSE = ("owner", "visitor", "key", "tag")
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key",
    "Access-Control-Max-Age": "7200",
}


def answer(svc: Services, routes: Routes, event: dict[str, Any]) -> dict[str, Any]:
    method, origin = event["requestContext"]["http"]["method"], (event.get("headers") or {}).get("origin")
    allowed = origin in svc.config.access.cors_origins
    if method == "OPTIONS":
        reply = Reply(b"", 204, _PREFLIGHT if allowed else {})
    else:
        reply = _serve(svc, routes, method, event)
    headers = {**_ALWAYS, **reply.headers}
    if origin and allowed:
        headers["Access-Control-Allow-Origin"] = origin
        headers["Access-Control-Expose-Headers"] = "Location, Retry-After"
    body = reply.body if isinstance(reply.body, bytes) else msgspec.json.encode(reply.body)
    return {"statusCode": reply.status, "headers": headers, "body": body.decode(), "isBase64Encoded": False}


def _serve(svc: Services, routes: Routes, method: str, event: dict[str, Any]) -> Reply:
    call = None
    try:
        if (found := routes.find(method, _path(event))) is None:
            raise Rejected("no_such_route", "There is no such route. See /v1/openapi.json.", status=404)
        route, path_values = found
        result = route.function(call := _call(svc, route, path_values, event))
    except Exception as error:
        return problems.reply_for(error, call.identified.role if call and call.identified else None)
    reply = result if isinstance(result, Reply) else Reply(result)
    return reply._replace(body=permissions.visible(reply.body, call.caller.role)) if route.roles else reply


def _path(event: dict[str, Any]) -> str:
    """Returns the request's path without the stage's name, which leads it if an app adds a named stage."""
    path: str = event["rawPath"]
    stage = event["requestContext"]["stage"]
    if stage != "$default" and f"{path}/".startswith(f"/{stage}/"):
        return path.removeprefix(f"/{stage}") or "/"
    return path


def _call(svc: Services, route: Route, path_values: dict[str, str], event: dict[str, Any]) -> Call:
    headers, text = event.get("headers") or {}, event.get("body") or ""
    data = base64.b64decode(text) if event.get("isBase64Encoded") else text.encode(errors="surrogatepass")
    caller = None
    if route.roles is not None:
        caller = callers.identify(svc, headers.get("authorization"))
        caller.require(route.roles, "This")
        _check_parameters(event, route.query)
    body: Any = None
    if route.body:
        body = strict_json.decode(data.removeprefix(BOM_UTF8) or b"{}", route.body, route.body_bytes)
    return Call(svc, path_values, headers, data, caller, body, route.query and _query(event, route.query))


def _check_parameters(event: dict[str, Any], shape: type[msgspec.Struct] | None) -> None:
    """Refuses a query parameter that is unknown, or empty where it names an owner.

    If such a filter were ignored, an app could show one user the jobs of another.
    """
    known = shape.__struct_fields__ if shape else ()
    for name, value in (event.get("queryStringParameters") or {}).items():
        if name not in known:
            takes = f"This route takes: {', '.join(known)}." if known else "This route takes none."
            raise Rejected("invalid_query", f"There is no parameter {name[:80]!r}. {takes}")
        if not value and name in _WHOSE:
            raise Rejected("invalid_query", f"`{name}` is empty. Give it a value, or leave it out.")


def _query(event: dict[str, Any], shape: type[msgspec.Struct]) -> Any:
    given = {name: value for name, value in (event.get("queryStringParameters") or {}).items() if value}
    # API Gateway joins a repeated parameter with commas, which a value may hold too.
    repeated = parse_qs(event.get("rawQueryString") or "")
    for name, default in zip(shape.__struct_fields__[::-1], shape.__struct_defaults__[::-1], strict=False):
        if default == () and name in given:
            given[name] = repeated.get(name, [])
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Rejected("invalid_query", strict_json.explain(error)) from None
