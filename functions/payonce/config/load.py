"""Reads payonce.toml, and reports all of its mistakes at once, each under its key."""

import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from payonce.config.model import Access, Account, Cap, Caps, Config, ProviderConfig, Retention, Uploads
from payonce.config.prices import Price
from payonce.core import chains, limits, presets
from payonce.core.errors import ConfigError, Rejected
from payonce.core.pacing.policy import Polling
from payonce.core.presets import Preset
from payonce.core.validation import Validator, suggestion
from payonce.net import origins
from payonce.net.dialer import NetworkSettings
from payonce.net.guard import AddressRefused, check_url
from payonce.providers import answer_fields, expressions
from payonce.providers.description import builtin_names, is_builtin, parse_description, with_builtin
from payonce.providers.engine import Provider
from payonce.providers.submits import UNDELIVERABLE
from payonce_wire import media_types

_SECTIONS = ["polling", "providers", "presets", "prices", "caps", "access", "uploads", "retention", "network"]
# A provider's table holds these keys beside those of its description.
_BESIDE_A_DESCRIPTION = (*Polling.__struct_fields__, *Account.__struct_fields__)
_NOT_FOR_A_CHAIN = (
    "provider",
    "endpoint",
    "input",
    "estimate_usd",
    "needs_files",
    "fallback",
    "on_unconfirmed",
)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_TOO_DEEP = f"nested more than {limits.CONFIG_DEPTH} levels deep"
_ENDLESS_KEY = re.compile(
    r"""(?:^|[{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]{0,200}+"|'[^'\n]{0,200}+')[ \t]*+\.[ \t]*+){1000}""", re.M
)
_ORIGIN = re.compile(r"https?://[a-z0-9.\[\]:-]+")


def load_config(path: Path) -> Config:
    config = parse_config(read_toml(path))
    if bundle := config.network.ca_bundle:
        beside = str(path.absolute().parent / Path(bundle).expanduser())
        return replace(config, network=replace(config.network, ca_bundle=beside))
    return config


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
        if len(data) > limits.CONFIG_BYTES:
            raise ConfigError(f"{path}: this is over the limit of {limits.CONFIG_BYTES // limits.MB} MB")
        text = data.decode(media_types.unicode_encoding(data))
        # tomllib's time grows with the square of a dotted key's length.
        if _ENDLESS_KEY.search(text):
            raise ConfigError(f"{path}: a setting is {_TOO_DEEP}")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: this is not valid TOML: {_shortened(str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{path}: a value is {_TOO_DEEP}") from None
    except ValueError:  # Python limits the digits of an integer.
        raise ConfigError(f"{path}: a number has thousands of digits") from None


def parse_config(document: dict[str, Any]) -> Config:
    if absurd := list(_absurdities(document, ())):
        raise ConfigError(*dict.fromkeys(map(_shortened, absurd)))
    reader = _ConfigReader()
    config = reader.config(document)
    if reader.problems:
        raise ConfigError(*dict.fromkeys(map(_shortened, reader.problems)))
    return config


def _absurdities(value: object, keys: tuple[str, ...], depth: int = 0) -> Iterator[str]:
    """Finds values that would crash the validator: those nested too deeply, or too large for a float."""
    if depth > limits.CONFIG_DEPTH:
        yield f"{'.'.join(keys[:4])}: is {_TOO_DEEP}"
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _absurdities(child, (*keys, key), depth + 1)
    elif isinstance(value, list):
        for child in value:
            yield from _absurdities(child, keys, depth + 1)
    elif isinstance(value, int) and abs(value) > sys.float_info.max:
        yield f"{'.'.join(keys)}: the number is too large"


def _shortened(problem: str) -> str:
    """Cuts the middle of a long message, since its start names the key and its end says what is wrong."""
    return problem if len(problem) <= 800 else f"{problem[:400]}…{problem[-400:]}"


class _ConfigReader(Validator):
    """A reader of payonce.toml that notes each problem and goes on, so that one run finds them all."""

    def config(self, document: dict[str, Any]) -> Config:
        document = self.known("", document, _SECTIONS)
        polling = self.section("polling", document.get("polling", {}), Polling) or Polling()
        all_presets = self.presets(self.named("presets", document.get("presets", {})))
        tables = self.named("providers", document.get("providers", {}))
        for name, preset in all_presets.items():
            if preset.provider in builtin_names():
                tables.setdefault(preset.provider, {})
            elif preset.provider not in tables and not preset.steps:
                hint = suggestion(preset.provider, [*tables, *builtin_names()])
                self.problems.append(
                    f"presets.{name}.provider: there is no provider {preset.provider!r}{hint}"
                )
        caps = self.caps(self.table("caps", document.get("caps", {})))
        config = Config(
            providers={n: p for n, table in tables.items() if (p := self.provider(n, table, polling))},
            presets=all_presets,
            caps=caps or Caps(),
            access=self.access(self.table("access", document.get("access", {}))),
            uploads=self.section("uploads", document.get("uploads", {}), Uploads) or Uploads(),
            retention=self.section("retention", document.get("retention", {}), Retention) or Retention(),
            network=self.section("network", document.get("network", {}), NetworkSettings)
            or NetworkSettings(),
            prices=self.prices(self.table("prices", document.get("prices", {})), tables),
        )
        for name, preset in all_presets.items():
            self.check_preset_fits(f"presets.{name}", preset, config)
            self.problems.extend(f"presets.{name}.{problem}" for problem in _field_problems(preset, config))
            if preset.public and caps:
                self.check_public_is_capped(f"presets.{name}", caps)
        return config

    def provider(self, name: str, own: dict[str, Any], defaults: Polling) -> ProviderConfig | None:
        path = f"providers.{name}"
        table = dict(with_builtin(name, own))
        overrides = {key: table.pop(key) for key in Polling.__struct_fields__ if key in table}
        settings = {key: table.pop(key) for key in Account.__struct_fields__ if key in table}
        polling = self.section(path, msgspec.structs.asdict(defaults) | overrides, Polling)
        account = self.section(path, settings, Account)
        try:
            description = parse_description(
                name, table, builtin=is_builtin(name, own), neighbours=_BESIDE_A_DESCRIPTION
            )
        except ConfigError as error:
            self.problems.extend(error.problems)
            return None
        return ProviderConfig(description, polling or defaults, account or Account())

    def presets(self, tables: dict[str, dict[str, Any]]) -> dict[str, Preset]:
        read = {name: self.preset(f"presets.{name}", table) for name, table in tables.items()}
        found = {}
        for name, preset in read.items():
            if preset and preset.steps:
                preset = chains.with_takes_passed_on(preset, read)
                self.problems.extend(f"presets.{name}.{it}" for it in chains.problems(preset, read))
                last = read.get(preset.steps[-1].preset)
                found[name] = replace(preset, provider=last.provider if last else "")
            elif preset:
                if problem := presets.fallback_problem(name, preset, read):
                    self.problems.append(f"presets.{name}.fallback: {problem}")
                found[name] = preset
        return found

    def preset(self, path: str, table: dict[str, Any]) -> Preset | None:
        if table.get("steps"):
            for key in (it for it in table if it in _NOT_FOR_A_CHAIN):
                self.problems.append(f"{path}.{key}: a chain has none of its own; set it in a step's preset")
            table = table | {"provider": "", "input": {}}
        preset = self.section(path, table, Preset)
        if preset:
            preset = presets.with_take_param(preset)
            self.problems.extend(f"{path}.{problem}" for problem in presets.problems(preset))
            wrong = {name: expressions.problem(expression) for name, expression in preset.columns.items()}
            self.problems.extend(f"{path}.columns.{name}: {it}" for name, it in wrong.items() if it)
        return preset

    def check_public_is_capped(self, path: str, caps: Caps) -> None:
        if (caps.end_user or caps.owner) == Cap():
            self.problems.append(
                f"{path}.public: a public preset needs a cap for each user; "
                "set jobs_per_day or usd_per_day under [caps.end_user]"
            )
        if caps.deployment == Cap():
            self.problems.append(
                f"{path}.public: each new or anonymous user has a fresh cap, so a public preset also needs "
                "one for all together; set jobs_per_day or usd_per_day under [caps.deployment]"
            )

    def check_preset_fits(self, path: str, preset: Preset, config: Config) -> None:
        if preset.callback_url is not None:
            try:
                # Loopback passes here, since only AWS refuses it.
                check_url(preset.callback_url, allow_loopback=True)
            except AddressRefused as error:
                self.problems.append(f"{path}.callback_url: {error}")
        if not preset.steps and (provider := config.providers.get(preset.provider)):
            # A blank in a field that goes in the path is checked once it is filled.
            in_path = provider.description.submit.path_fields
            filled = {name: "value" for name in in_path if presets.blanks(preset.input.get(name))}
            try:
                Provider(preset.provider, provider.description).check(preset.endpoint, preset.input | filled)
            except Rejected as error:
                # An undeliverable preset's new jobs are refused, but the config must load for jobs already
                # paid for.
                if error.code != UNDELIVERABLE:
                    self.problems.append(f"{path}.endpoint: {error.message}")

    def prices(self, table: dict[str, Any], providers: Iterable[str]) -> dict[str, tuple[Price, ...]]:
        found, known = {}, [*providers, *builtin_names()]
        for name, entries in table.items():
            if name not in known:
                self.problems.append(f"prices.{name}: there is no provider {name!r}{suggestion(name, known)}")
            elif not isinstance(entries, list):
                self.problems.append(f"prices.{name}: start each price with [[prices.{name}]]")
            else:
                read = (self.price(f"prices.{name}[{index}]", it) for index, it in enumerate(entries))
                found[name] = tuple(filter(None, read))
        return found

    def price(self, path: str, entry: object) -> Price | None:
        if price := self.section(path, entry, Price):
            self.problems.extend(f"{path}.{problem}" for problem in price.problems())
        return price

    def caps(self, table: dict[str, Any]) -> Caps | None:
        return self.section("caps", table | {"tiers": self.named("caps.tiers", table.get("tiers", {}))}, Caps)

    def access(self, table: dict[str, Any]) -> Access:
        access = self.section("access", table, Access) or Access()
        for origin in access.cors_origins:
            if not _ORIGIN.fullmatch(origin):
                self.problems.append(
                    f"access.cors_origins: {origin!r} is not an origin such as https://app.example.com "
                    "(lower case, no path, no wildcard)"
                )
        for key in ("issuer", "jwks_url"):
            url = getattr(access.oidc, key, None)
            if url is not None and not ((server := origins.origin(url)) and server.is_secure):
                self.problems.append(f"access.oidc.{key}: must be an https URL")
        return access

    def named(self, path: str, value: object) -> dict[str, dict[str, Any]]:
        tables = self.table(path, value)
        for name in tables:
            if not _NAME.fullmatch(name):
                self.problems.append(f"{path}.{name}: a name is up to 64 letters, digits, '-' and '_'")
        return {name: self.table(f"{path}.{name}", table) for name, table in tables.items()}


def _field_problems(chain: Preset, config: Config) -> Iterator[str]:
    """Finds the fields that a chain's steps ask of an earlier step's output, and that it cannot have."""
    by_step = {step.name: config.presets.get(step.preset) for step in chain.steps}
    for index, step in enumerate(chain.steps):
        takes = preset.params if (preset := by_step[step.name]) else {}
        for name in (name for name in step.params if name in takes):
            wanted_type = takes[name].type if presets.whole_blank(step.params[name]) else "string"
            for blank in sorted(presets.blanks(step.params[name])):
                found = chains.reference(blank)
                if found is None or found.path is None or (source := by_step.get(found.step)) is None:
                    continue
                for option in (source, *presets.fallbacks(source, config.presets).values()):
                    provider = config.providers.get(option.provider)
                    if provider and (
                        problem := answer_fields.problem(
                            provider.description, option, found.path, wanted_type
                        )
                    ):
                        yield f"steps[{index}].params.{name}: {{{{{blank}}}}} {problem}"
