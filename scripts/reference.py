"""Writes the manual's pages of commands, routes and settings from the code. `make format` runs this."""

import ast
import inspect
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec.inspect as types
import typer

from payonce.api import main_routes, provider_routes
from payonce.config.model import Access, Account, Cap, Caps, Oidc, Retention, Uploads
from payonce.config.prices import Price
from payonce.core import permissions
from payonce.core.pacing.policy import Polling
from payonce.core.presets import OnUnconfirmed, Param, Preset, Step
from payonce.net.dialer import NetworkSettings
from payonce_tools.cli.app import app
from payonce_tools.commands.filters import filter_options

FOLDER = Path(__file__).parents[1] / "docs/reference"

_CALLERS = {
    permissions.ADMINS: "admins",
    permissions.KEYS: "any API key",
    permissions.OWNERS: "API keys and end users",
    permissions.READERS: "API keys, end users and job tokens",
    permissions.OPEN: "anyone",
}
# Each heading of the settings has one or more tables, each with the sentence that introduces it.
_SETTINGS: dict[str, dict[type, str]] = {
    "Polling": {Polling: "These go under `[polling]`, or under `[providers.NAME]` for one provider."},
    "Providers": {
        Account: "These go under `[providers.NAME]`, beside its [description](descriptions.md), if any."
    },
    "Presets": {Preset: "These go under `[presets.NAME]`.", OnUnconfirmed: "`on_unconfirmed` takes these."},
    "Params": {Param: "Each of a preset's `params` takes these. Values are checked before anything is paid."},
    "Steps": {Step: "Each of a [chain's](chains.md) `steps` takes these."},
    "Prices": {Price: "These go under `[[prices.PROVIDER]]`, as [Prices](prices.md) explains."},
    "Caps": {Caps: "These go under `[caps]`.", Cap: "Each cap takes these."},
    "Uploads": {Uploads: "These go under `[uploads]`."},
    "Access": {Access: "These go under `[access]`.", Oidc: "`[access.oidc]` takes these."},
    "Retention": {Retention: "This goes under `[retention]`."},
    "Network": {NetworkSettings: "These go under `[network]`, and apply only on one machine."},
}
_TYPE_NAMES = {
    types.BoolType: "boolean",
    types.DateType: "date",
    types.DecimalType: "dollars",
    types.DictType: "table",
    types.FloatType: "number",
    types.IntType: "integer",
    types.StrType: "string",
    types.StructType: "table",
    types.VarTupleType: "list",
    types.AnyType: "any",
}


def pages() -> dict[str, str]:
    parts = {"commands": _commands(), "routes": _routes(), "settings": _settings()}
    note = "`make format` generates this page from the code."
    return {
        f"{name}.md": "\n\n".join([f"# {name.title()}", note, *part]) + "\n" for name, part in parts.items()
    }


def _commands() -> Iterator[str]:
    commands = dict(_walk("payonce", typer.main.get_command(app)))
    filters = inspect.signature(filter_options).parameters
    filter_rows = [_row(param) for param in commands["payonce list"].params if param.name in filters]
    uses = Counter(_row(param) for command in commands.values() for param in command.params)
    shared = [row for row, count in uses.items() if count > 2 and row not in filter_rows]
    yield "[Using the command line](command-line.md) has the exit codes, and the rules that commands share."
    yield "## Shared arguments and options"
    yield _table(("Name", "Meaning"), shared)
    for name, command in commands.items():
        rows = [_row(param) for param in command.params]
        also = [_code([label.split()[0].strip("`,")]) for label, text in rows if (label, text) in shared]
        if name != "payonce list" and filter_rows[0] in rows:
            also.append("[the filters of `list`](#payonce-list)")
            rows = [row for row in rows if row not in filter_rows]
        yield f"## {name}"
        yield _prose(command.help, name) + (f" It takes {_listed(also)}." if also else "")
        if own := [row for row in rows if row not in shared]:
            yield _table(("Name", "Meaning"), own)


def _walk(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from _walk(f"{name} {child_name}", child)


def _row(param: Any) -> tuple[str, str]:
    text = _prose(param.help, param.name)
    if param.param_type_name == "argument":
        label = _code([param.metavar or param.name.upper()])
    else:
        first, *others = param.opts + param.secondary_opts
        value = "" if param.is_flag else param.metavar or param.name.upper()
        label = _code([f"{first} {value}".strip(), *others])
    if param.required and param.param_type_name == "option":
        text += " It is required."
    elif param.default is not None and not isinstance(param.default, bool):
        text += f" The default is `{param.default}`."
    return label, text


def _routes() -> Iterator[str]:
    yield "[Owners, users and permissions](users.md) explains the roles, and whose jobs each one reaches."
    routes = {
        f"{route.method} {route.path}": route for route in (*main_routes.ROUTES, *provider_routes.ROUTES)
    }
    for roles, names in _by_roles(permissions.ROUTES).items():
        yield f"## Routes for {_CALLERS[roles]}"
        rows = [(_code([name]), _prose(routes[name].function.__doc__, name)) for name in names]
        yield _table(("Route", "What it does"), rows)

    yield "## Fields of a request"
    fields = _by_roles(permissions.REQUEST_FIELDS).items()
    yield _table(("Who may set them", "Fields"), [(_CALLERS[roles], _code(names)) for roles, names in fields])

    yield "## Rights"
    comments = {
        name: text for text, name in re.findall(r'# (.*)\n +"(\w+)": ', inspect.getsource(permissions))
    }
    rights = [
        (_CALLERS[roles], _prose(comments.get(name), name)) for name, roles in permissions.RIGHTS.items()
    ]
    yield _table(("Who", "What they may do"), rights)

    yield "## Fields of a response"
    yield (
        "An API key sees every field. For a token these are null or empty, except that an error's `message`, "
        "which may quote a preset, becomes one fixed sentence."
    )
    hidden: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for kind, seen_by in permissions.REPLY_FIELDS.items():
        for roles, names in _by_roles(seen_by).items():
            if roles != permissions.READERS:
                hidden["every token" if roles == permissions.KEYS else "a job token", *names].append(kind)
    private = [(_code(kinds), _code(names), who) for (who, *names), kinds in hidden.items()]
    yield _table(("Schema", "Fields", "Hidden from"), private)
    yield (
        "Of `metadata`, `tags` and `file_names`, a token sees only those that the end user set. It does "
        "see the provider's name, a preset's `params`, and the job's `files` and `output`."
    )


def _by_roles(table: dict[str, Any]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for name, roles in table.items():
        groups[roles].append(name)
    return groups


def _settings() -> Iterator[str]:
    yield "These are the settings of `payonce.toml`. [Configuration](configuration.md) shows them in use."
    for heading, structs in _SETTINGS.items():
        yield f"## {heading}"
        for struct, introduction in structs.items():
            shape, meanings = types.type_info(struct), _field_docstrings(struct)
            assert isinstance(shape, types.StructType)
            rows = [
                (
                    _code([field.name]),
                    _type(field.type),
                    _default(field),
                    _prose(meanings.get(field.name), field.name),
                )
                for field in shape.fields
            ]
            yield introduction
            yield _table(("Setting", "Type", "Default", "Meaning"), rows)


def _field_docstrings(struct: type) -> dict[str, str]:
    """Reads the string under each of a struct's fields from the source, since Python does not keep it."""
    found = {}
    for base in (base for base in struct.__mro__ if base.__module__.startswith("payonce")):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = text
    return found


def _type(kind: types.Type) -> str:
    if isinstance(kind, types.UnionType):
        return " or ".join(_type(member) for member in kind.types if not isinstance(member, types.NoneType))
    if isinstance(kind, types.LiteralType):
        return _code(map(str, kind.values))
    limits = {"ge": "from {:,}", "gt": "above {:,}", "le": "up to {:,}", "max_length": "of length up to {:,}"}
    bounds = [
        text.format(limit)
        for name, text in limits.items()
        if (limit := getattr(kind, name, None)) is not None
    ]
    return " ".join([_TYPE_NAMES[type(kind)], *bounds])


def _default(field: types.Field) -> str:
    if field.required:
        return "required"
    if isinstance(field.default, tuple):
        return _code(field.default)
    if isinstance(field.default, Decimal):
        return _code([str(field.default)])
    return _code([json.dumps(field.default)]) if isinstance(field.default, int | float) else ""


def _prose(text: str | None, name: str) -> str:
    """Joins a description into one line, with the options and TOML names that it mentions set as code."""
    if not text:
        raise ValueError(f"{name} has no description.")
    code = r"`[^`]*`|(?<![\w-])--[a-z-]+|\{\{\w+\}\}|\[[\w.\[\]]+\]|\w+\[\d\]"
    return re.sub(code, lambda found: _code([found[0].strip("`")]), " ".join(text.split()))


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
