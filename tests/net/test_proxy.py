"""A real CONNECT proxy on loopback. Whatever it is asked for, it leads only to the test's own server."""

import base64
import select
import socket
import ssl
import traceback

import pytest

from payonce.config.load import load_config, parse_config
from payonce.core.errors import ConfigError, TransientError
from payonce.net.dialer import NetworkSettings
from payonce.net.guard import AddressRefused
from payonce.net.origins import Origin
from payonce.net.proxy import chosen
from payonce.net.transport import HttpRequest, HttpTransport, NeverConnected
from payonce.net.web import Web

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
PUBLIC = "93.184.216.34"
LOGIN = base64.b64encode(b"me:SECRET@1").decode()


def settings_for(proxy, certificate=None):
    return NetworkSettings(f"http://me:SECRET%401@127.0.0.1:{proxy.port}", certificate and str(certificate))


def web_with(settings, address=PUBLIC):
    def only_loopback(host, port, timeout):
        assert host == "127.0.0.1"
        return socket.create_connection((host, port), timeout)

    return Web(allow_loopback=True, settings=settings, resolver=lambda _: [address], connector=only_loopback)


@pytest.fixture
def site(serve, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return serve(OK, tls=context)


@pytest.fixture
def proxy(serve, site):
    def tunnel(client):
        with socket.create_connection(("127.0.0.1", site.port)) as far:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            while data := (ready := select.select([client, far], [], [])[0][0]).recv(65536):
                (far if ready is client else client).sendall(data)

    return serve(tunnel)


@pytest.mark.parametrize(("address", "asked"), [(PUBLIC, PUBLIC), ("2606:2800::1", "[2606:2800::1]")])
def test_downloads_and_callbacks_ask_the_proxy_for_the_checked_address(
    proxy, site, certificate, address, asked
):
    web = web_with(settings_for(proxy, certificate), address)
    with web.open("https://files.test/a", lambda url: {}) as download:
        assert b"".join(download.chunks) == b"ok"
    assert web.post("https://files.test/hook", b"{}", {}) == 200
    for at_proxy, at_site in zip(proxy.requests, site.requests, strict=True):
        assert at_proxy.startswith(f"CONNECT {asked}:443 ")
        assert f"Proxy-Authorization: Basic {LOGIN}" in at_proxy
        assert "Host: files.test\r\n" in at_site
        assert LOGIN not in at_site


def test_the_guard_and_the_certificates_name_hold_behind_a_proxy(proxy, site, certificate):
    settings = settings_for(proxy, certificate)
    with pytest.raises(AddressRefused):
        web_with(settings, "10.0.0.1").post("https://files.test/", b"{}", {})
    assert proxy.requests == []
    with pytest.raises(TransientError, match="certificate"):
        web_with(settings).post("https://other.test/", b"{}", {})
    assert site.requests == []


def test_a_provider_is_asked_for_by_name(proxy, site, certificate):
    reply = HttpTransport(settings_for(proxy, certificate))(
        HttpRequest("POST", "https://files.test/v1", body=b"{}")
    )
    assert (reply.body, len(site.requests)) == (b"ok", 1)
    assert proxy.requests[0].startswith("CONNECT files.test:443 ")


def test_loopback_is_never_proxied(serve, proxy):
    url, settings = serve(OK).url, settings_for(proxy)
    assert HttpTransport(settings)(HttpRequest("GET", url)).body == b"ok"
    assert web_with(settings).post(url, b"{}", {}) == 200
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("answer", "why"), [(b"HTTP/1.1 407 not me:SECRET@1\r\n\r\n", "answered 407"), (b"SECRET\r\n", "failed")]
)
def test_a_proxys_refusal_sent_nothing_and_shows_no_password(serve, caplog, answer, why):
    caplog.set_level("DEBUG")
    settings = settings_for(serve(answer))
    outcome = HttpTransport(settings)(HttpRequest("POST", "https://files.test/", body=b"{}"))
    assert isinstance(outcome, NeverConnected)
    assert f"the proxy 127.0.0.1 {why}" in outcome.reason
    with pytest.raises(TransientError, match=why) as raised:
        web_with(settings).post("https://files.test/", b"{}", {})
    assert "SECRET" not in str([outcome, settings, traceback.format_exception(raised.value), caplog.text])


def test_a_dripping_proxy_cannot_outlast_the_deadline(serve):
    def drip(client):
        while not proxy.stopping.wait(0.01):
            client.sendall(b"H")

    proxy = serve(drip)
    outcome = HttpTransport(settings_for(proxy))(HttpRequest("POST", "https://files.test/", seconds=0.2))
    assert outcome == NeverConnected("ProxyFailed: the proxy 127.0.0.1 failed (TimeoutError)")


@pytest.mark.parametrize("proxy", ["socks5://me:SECRET@a.test:1", "me:SECRET@a.test", "http://me:SECRET", ""])
def test_a_mistaken_proxy_is_explained_without_its_password(proxy):
    with pytest.raises(ConfigError, match="network: proxy must be") as raised:
        parse_config({"network": {"proxy": proxy}})
    assert "SECRET" not in str(raised.value)


def test_a_bundle_is_looked_for_beside_the_config_and_only_when_used(tmp_path):
    (tmp_path / "payonce.toml").write_text('[network]\nca_bundle = "roots.pem"')
    network = load_config(tmp_path / "payonce.toml").network
    with pytest.raises(ConfigError) as raised:
        HttpTransport(network)
    assert f"network.ca_bundle: {tmp_path / 'roots.pem'}: No such file" in str(raised.value)


def web_in(environment, connected, address=PUBLIC):
    """Returns a Web that reaches only the proxy. It notes every connection, and refuses any other."""

    def only_loopback(host, port, timeout):
        connected.append(host)
        if host != "127.0.0.1":
            raise ConnectionRefusedError
        return socket.create_connection((host, port), timeout)

    return Web(
        allow_loopback=False, environment=environment, resolver=lambda _: [address], connector=only_loopback
    )


@pytest.mark.parametrize(
    ("name", "scheme", "bundle"),
    [("HTTPS_PROXY", "http://", "REQUESTS_CA_BUNDLE"), ("https_proxy", "", "CURL_CA_BUNDLE")],
)
def test_the_usual_variables_give_the_proxy_and_the_certificates(proxy, certificate, name, scheme, bundle):
    environment = {name: f"{scheme}me:SECRET%401@127.0.0.1:{proxy.port}", bundle: str(certificate)}
    assert web_in(environment, []).post("https://files.test/hook", b"{}", {}) == 200
    with pytest.raises(AddressRefused):
        web_in(environment, [], "10.0.0.5").post("https://files.test/hook", b"{}", {})
    (asked,) = proxy.requests
    assert asked.startswith(f"CONNECT {PUBLIC}:443 ")
    assert LOGIN in asked


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("*", True),
        ("other.org, .TEST", True),
        ("files.test:443", True),
        ("files.test:8443", False),
        ("iles.test,,.", False),
    ],
)
def test_no_proxy_goes_by_the_name_that_was_asked_for(proxy, no_proxy, is_direct):
    connected, environment = [], {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}", "NO_PROXY": no_proxy}
    with pytest.raises(TransientError):  # The site's certificate is not trusted here.
        web_in(environment, connected).post("https://files.test/hook", b"{}", {})
    assert connected == [PUBLIC if is_direct else "127.0.0.1"]


def test_no_proxy_takes_ranges_and_the_configs_proxy_comes_first():
    environment = {"HTTPS_PROXY": "http://shell.test:1", "no_proxy": "10.0.0.0/8"}
    assert chosen(None, environment).skips(Origin("https", "10.1.2.3", 443))
    assert chosen("http://config.test:1", environment).origin.host == "config.test"


@pytest.mark.parametrize(
    "url", ["socks5://me:SECRET@127.0.0.1:1", "https://me:SECRET@127.0.0.1:1", "me:SECRET"]
)
def test_a_proxy_variable_that_cannot_be_used_is_named_and_is_not_gone_around(url):
    connected = []
    with pytest.raises(TransientError, match="HTTPS_PROXY must be") as raised:
        web_in({"HTTPS_PROXY": url}, connected).post("https://files.test/hook", b"{}", {})
    assert (connected, "SECRET" in str(raised.value)) == ([], False)


def test_a_bundle_that_cannot_be_read_is_named(proxy, tmp_path):
    environment = {"HTTPS_PROXY": f"127.0.0.1:{proxy.port}", "REQUESTS_CA_BUNDLE": str(tmp_path / "none")}
    outcome = HttpTransport(environment=environment)(HttpRequest("POST", "https://files.test/jobs"))
    assert isinstance(outcome, NeverConnected)
    assert "REQUESTS_CA_BUNDLE" in outcome.reason
