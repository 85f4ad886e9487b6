"""payonce.toml: what it means, and how its mistakes are explained."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from payonce.config.load import load_config, parse_config
from payonce.core import money, presets
from payonce.core.errors import ConfigError
from tests.stack.driver import SELFIE

PRESET = '[presets.p]\nprovider = "sume"\ninput = { prompt = "{{a}}" }\n'
WITH_A = PRESET + 'params.a = { type = "string" }\n'


def problems(text):
    with pytest.raises(ConfigError) as caught:
        parse_config(tomllib.loads(text))
    return caught.value.problems


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("[poling]", "poling: unknown setting; did you mean polling?"),
        ("[polling]\nmax_poll = 3", "polling.max_poll: unknown setting; did you mean max_polls?"),
        ("[polling]\nmax_polls = 5000", "polling.max_polls: expected `int` <= 1200"),
        ('[polling]\nfirst_wait_seconds = "15"', "polling.first_wait_seconds: expected `int`, got `str`"),
        ("polling = 3", "polling: must be a table"),
        ("[providers.sume]\nmax_in_flight = 0", "providers.sume.max_in_flight:"),
        (
            "[providers.sume]\nmax_inflight = 2",
            "providers.sume.max_inflight: unknown setting; did you mean max_in_flight?",
        ),
        (
            "[providers.sume]\nintervall_seconds = 3",
            "providers.sume.intervall_seconds: unknown setting; did you mean interval_seconds?",
        ),
        ("[retention]\nforever = true", "retention.forever: unknown setting; the settings here are job_days"),
        ("[uploads]\ncontent_types = 'image/png'", "uploads.content_types: must be a list"),
        ("[caps]\ndeployment = 5", "caps.deployment: expected a table, got `int`"),
        ("[providers.sume]\nestimate_usd = -1", "providers.sume: `estimate_usd` must be"),
        ('[providers.sume.poll]\nstate = "a.["', "providers.sume.poll.state:"),
        ('[providers."a#b"]', "providers.a#b: a name is"),
        (
            WITH_A.replace("sume", "summe"),
            "presets.p.provider: there is no provider 'summe'; did you mean sume?",
        ),
        (PRESET, "presets.p.input: {{a}} is not one of the preset's params"),
        (WITH_A + 'params.b = { type = "string" }', "presets.p.params.b: the input has no {{b}}"),
        (PRESET + 'params.a = { type = "text" }', "presets.p.params.a.type:"),
        (
            PRESET + 'params.a = { type = "integer", default = "5" }',
            "presets.p.params.a.default: must be a whole",
        ),
        (WITH_A + 'endpoint = "keys"', "presets.p.endpoint:"),
        (
            WITH_A.replace('"{{a}}"', '"{{a}}", on = 2026-01-01'),
            "presets.p.input: 2026-01-01 has no JSON form",
        ),
        (
            WITH_A + "public = true\n[caps.end_user]\njobs_per_day = 5",
            "presets.p.public: each new or anonymous",
        ),
        (
            WITH_A + "public = true\n[caps.deployment]\njobs_per_day = 5",
            "presets.p.public: a public preset needs a cap",
        ),
        ("[caps.owners.acme]\njobs = 1", "caps.owners.acme.jobs: unknown setting"),
        ("[caps.deployment]\nusd_per_day = nan", "caps.deployment: `usd_per_day` must be"),
        ('[access]\ncors_origins = ["*"]', "access.cors_origins:"),
        (
            '[access.oidc]\nissuer = "http://id.invalid"\naudience = "a"',
            "access.oidc.issuer: must be an https URL",
        ),
        (
            '[access.oidc]\nissuer = "https://[id.invalid"\naudience = "a"',
            "access.oidc.issuer: must be an https URL",
        ),
        (
            '[access.oidc]\nissuer = "https://id.invalid"\naudience = "a"\njwks_url = "https:/keys"',
            "access.oidc.jwks_url: must be an https URL",
        ),
    ],
)
def test_a_mistake_is_reported_under_its_key(text, start):
    assert any(problem.startswith(start) for problem in problems(text)), problems(text)


def test_all_mistakes_are_reported_at_once():
    assert len(problems("[polling]\nx = 1\n[uploads]\ny = 1\n[providers.sume]\nz = 1")) == 3
    assert len(problems("[polling]\nmax_polls = 0\nlearn = 'no'")) == 2


def test_a_mistaken_cap_is_not_also_reported_as_missing():
    caps = "public = true\n[caps.end_user]\njobs_per_day = -1\n[caps.deployment]\njobs_per_day = 5"
    assert [problem.partition(":")[0] for problem in problems(WITH_A + caps)] == [
        "caps.end_user.jobs_per_day"
    ]


def test_a_provider_overrides_the_defaults_only_where_it_says():
    selfie = SELFIE.replace("interval_seconds", 'base_url = "https://api.example.com"\ninterval_seconds')
    config = parse_config(tomllib.loads("[polling]\nmax_polls = 50\n" + selfie + WITH_A))
    found = {
        name: (it.polling.interval_seconds, it.polling.max_polls) for name, it in config.providers.items()
    }
    assert found == {"selfie": (3, 50), "sume": (None, 50)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "payonce.toml"
    path.write_bytes((WITH_A + 'title = "Vidéo"\n').replace("\n", "\r\n").encode(encoding))
    assert load_config(path).presets["p"].title == "Vidéo"


@given(st.text(), st.text())
def test_a_value_is_never_read_as_a_blank(first, second):
    template = {"whole": "{{a}}", "mixed": ["{{a}}|{{ b }}"]}
    first += "{{b}}"
    assert presets.fill(template, {"a": first, "b": second}) == {
        "whole": first,
        "mixed": [f"{first}|{second}"],
    }


@given(st.integers(0, 10**15))
def test_dollars_survive_the_trip_through_millionths(micros):
    assert money.to_micros(money.to_usd(micros)) == micros
