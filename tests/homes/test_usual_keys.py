"""The vendors' own variables for keys, and servers that need no key."""

from contextlib import closing

import pytest

from payonce.config.load import parse_config
from payonce.core.errors import ConfigError, Rejected
from payonce.homes.embedded.folder import Folder
from payonce.net.transport import HttpRequest
from payonce.providers import usual_keys
from payonce.providers.engine import Provider
from payonce_tools.dev.stack import usable_keys
from payonce_tools.host.host import Host, open_home, read_config

LOOPBACK, ELSEWHERE = "http://127.0.0.1:1", "https://gateway.example"


def home_for(path, name, table, environment):
    return closing(
        open_home(Folder(path, create=True), parse_config({"providers": {name: table}}), environment)
    )


@pytest.mark.parametrize("name", usual_keys.VARIABLES)
def test_each_variable_is_for_its_vendor_as_shipped(name):
    description = parse_config({"providers": {name: {}}}).provider(name).description
    assert usual_keys.variable_for(name, description) == usual_keys.VARIABLES[name]


def test_the_vendors_variable_comes_last(tmp_path):
    environment = {"FAL_KEY": " usual "}
    with home_for(tmp_path, "fal", {"base_url": LOOPBACK}, environment) as home:
        assert (home.secrets.credentials("fal").api_key, home.may_call("fal")) == ("usual", True)
        home.secrets.store("fal", "api_key", "stored")
        assert home.secrets.credentials("fal").api_key == "stored"
        environment["FAL_API_KEY"] = "ours"
        assert home.secrets.credentials("fal", fresh=True).api_key == "ours"


@pytest.mark.parametrize(
    "table",
    [
        {"base_url": ELSEWHERE},
        {"base_url": "https://queue.fal.run.example"},
        {"base_url": LOOPBACK, "hosts": ["gateway.example"]},
        {"base_url": LOOPBACK, "hosts": ["*.localhost.example"]},
        {"base_url": LOOPBACK, "upload": {"base_url": ELSEWHERE}},
        {"base_url": LOOPBACK, "key_check": {"base_url": ELSEWHERE}},
        {"base_url": LOOPBACK, "extends": "luma"},
    ],
)
def test_the_vendors_variable_is_not_used_where_its_key_could_go_to_someone_else(table):
    description = parse_config({"providers": {"fal": table}}).provider("fal").description
    assert usual_keys.variable_for("fal", description) is None


def test_the_vendors_variable_stands_for_a_table_and_dev_uses_it_only_when_told_to(tmp_path):
    (path := tmp_path / "payonce.toml").write_text("")
    assert list(read_config(path, {"FAL_KEY": "k", "ARK_API_KEY": " "}).providers) == ["fal"]
    document = {"providers": {"fal": {"base_url": LOOPBACK}}}
    assert usable_keys(document, {"FAL_KEY": "k"}, []) == {}
    assert usable_keys(document, {"FAL_KEY": "k"}, ["fal"]) == {"FAL_API_KEY": "k"}


@pytest.mark.parametrize(
    ("name", "table", "may_call"),
    [
        ("openai", {"base_url": LOOPBACK}, True),
        ("local", {"base_url": LOOPBACK, "extends": "openai"}, True),
        ("openai", {"base_url": ELSEWHERE}, False),
        ("openai", {}, False),
    ],
)
def test_a_server_with_openais_api_needs_no_key_on_loopback(tmp_path, name, table, may_call):
    with home_for(tmp_path, name, table, {}) as home:
        assert home.may_call(name) == may_call


def with_preset(name, table, endpoint):
    preset = {"provider": name, "endpoint": endpoint, "input": {"model": "any"}}
    return parse_config({"providers": {name: table}, "presets": {"one": preset}})


def test_text_at_another_companys_server_is_refused_under_the_vendors_name():
    for more in ({}, {"extends": "openai"}):
        with pytest.raises(ConfigError, match="would be sent OPENAI_API_KEY"):
            with_preset("openai", {"base_url": ELSEWHERE, **more}, "chat/completions")
    proxy = with_preset("openai", {"base_url": ELSEWHERE}, "images/generations").provider("openai")
    with pytest.raises(Rejected, match='extends = "openai"'):
        Provider("openai", proxy.description).check("audio/speech", {"model": "any"})
    for name in ("anthropic", "elevenlabs"):
        with pytest.raises(ConfigError, match=f"would be sent {name.upper()}_API_KEY"):
            parse_config({"providers": {name: {"base_url": ELSEWHERE}}})


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("openai", {"base_url": LOOPBACK}),
        ("openai", {"base_url": "https://eu.api.openai.com/v1"}),
        ("openai", {"base_url": ELSEWHERE, "hosts": [ELSEWHERE]}),
        ("other", {"base_url": ELSEWHERE, "extends": "openai"}),
    ],
)
def test_text_may_go_to_the_vendor_a_named_proxy_or_a_server_with_its_own_name(name, table):
    assert with_preset(name, table, "chat/completions").preset("one").provider == name


def test_a_hosts_requests_follow_its_environments_proxy(tmp_path):
    folder, environment = Folder(tmp_path, create=True), {"HTTPS_PROXY": "socks5://127.0.0.1:1"}
    with Host.open(folder, parse_config({}), print, environment) as host:
        assert "HTTPS_PROXY" in host.services.transport(HttpRequest("GET", "https://api.invalid")).reason
