"""The OpenAPI document, generated from the routes and from the types that they read and write."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec

import payonce_wire as wire
from payonce.api import problems
from payonce.api.routing import JOB_ID_PATTERN, Route
from payonce.core import limits

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_PATH_SEGMENT = "^[A-Za-z0-9_-][A-Za-z0-9_.-]*$"
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "required": True,
    "description": "The idempotency key is your name for this job. Store it before you send, and send it "
    "again on every retry.",
    "schema": {"type": "string", "minLength": 1, "maxLength": limits.KEY_CHARACTERS},
}
_REPEAT_KEY = _IDEMPOTENCY_KEY | {
    "required": False,
    "description": "This names one new attempt at the job, so that a repeated request starts no other.",
}


def document(routes: Sequence[Route], api_url: str) -> Json:
    routes = [route for route in routes if route.replies]
    shapes = [
        wire.Problem,
        *(it for route in routes for it in (route.body, *route.replies.values()) if it),
    ]
    schemas, components = msgspec.json.schema_components(shapes, ref_template=_REFERENCE)
    schema_of = dict(zip(shapes, schemas, strict=True))
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "payonce",
            "version": "1",
            "description": "Run paid, slow AI jobs. The same idempotency key always gives the same job.",
        },
        "servers": [{"url": api_url}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schema_of: dict[Any, Json]) -> Json:
    operation: Json = {
        "operationId": route.function.__name__,
        "summary": route.function.__doc__,
        "security": [] if route.roles is None else [{"bearer": []}],
        "parameters": _parameters(route),
        "responses": {
            str(status): _response(status, "application/json", shape and schema_of[shape])
            for status, shape in route.replies.items()
        }
        | {str(it): _response(it, problems.MEDIA_TYPE, schema_of[wire.Problem]) for it in _errors(route)},
    }
    if route.roles:
        operation["description"] = f"Open to: {', '.join(route.roles)}."
    if route.body:
        required = any(field.required for field in msgspec.structs.fields(route.body)) or _needs_key(route)
        content = {"application/json": {"schema": schema_of[route.body]}}
        operation["requestBody"] = {"required": required, "content": content}
    return operation


def _errors(route: Route) -> list[int]:
    errors = {*route.errors, 503}
    errors |= {401, 403} if route.roles else set()
    errors |= {404} if "{" in route.path else set()
    errors |= {400, 413} if route.body else set()
    errors |= {400} if route.query else set()
    return sorted(errors)


def _response(status: int, media_type: str, schema: Json | None) -> Json:
    return {"description": HTTPStatus(status).phrase} | (
        {"content": {media_type: {"schema": schema}}} if schema else {}
    )


def _parameters(route: Route) -> list[Json]:
    parameters: list[Json] = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "string", "pattern": _pattern_of(route, name)},
        }
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if route.query:
        _, components = msgspec.json.schema_components([route.query])
        query = components[route.query.__name__]
        for name, schema in query["properties"].items():
            # An optional parameter is left out, and is never given as null.
            options = [it for it in schema.get("anyOf", [schema]) if it.get("type") != "null"]
            required = name in query["required"]
            parameters.append({"name": name, "in": "query", "required": required, "schema": options[0]})
    if route.path.endswith(("/retry", "/resolve")):
        parameters.append(_REPEAT_KEY)
    return [*parameters, _IDEMPOTENCY_KEY] if _needs_key(route) else parameters


def _pattern_of(route: Route, name: str) -> str:
    return JOB_ID_PATTERN if name == "id" and route.path.startswith("/v1/jobs/") else _PATH_SEGMENT


def _needs_key(route: Route) -> bool:
    return (route.method, route.path) == ("POST", "/v1/jobs")
