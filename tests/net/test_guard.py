"""Nothing here opens a socket: the resolver and the connector are both fakes."""

from functools import partial

import pytest

from payonce.core.errors import TransientError
from payonce.net.dialer import Dialer
from payonce.net.guard import AddressRefused, check_url, is_loopback
from payonce.net.transport import HttpRequest, HttpTransport, NeverConnected
from payonce.net.web import Web

PUBLIC = ["93.184.216.34", "100.128.0.1", "172.32.0.1", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]
INTERNAL = [
    *("0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1", "192.0.0.192"),
    *("198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255", "::", "fe80::1", "fd00:ec2::254"),
    *("fec0::1", "ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a9fe:a9fe", "64:ff9b::7f00:1"),
    *("64:ff9b:1::1", "2002:a00:1::", "2001:0:a00:1::1", "2001:db8::1", "2606:2800::1%eth0"),
]


def url_of(address):
    return f"https://[{address}]/file" if ":" in address else f"https://{address}/file"


def addresses_dialled(url, answers, error, *, allow_loopback=False):
    dialled = []

    def connector(address, port, timeout):
        dialled.append(address)
        raise ConnectionRefusedError

    web = Web(allow_loopback=allow_loopback, resolver=lambda host: answers, connector=connector)
    with pytest.raises(error):
        web.post(url, b"", {})
    with pytest.raises(error), web.open(url, lambda url: {}):
        pass
    assert dialled[: len(dialled) // 2] == dialled[len(dialled) // 2 :]
    return dialled[: len(dialled) // 2]


@pytest.mark.parametrize("allow_loopback", [False, True])
@pytest.mark.parametrize("address", INTERNAL)
def test_an_internal_address_is_refused_in_a_url_and_behind_a_name(address, allow_loopback):
    with pytest.raises(AddressRefused):
        check_url(url_of(address), allow_loopback=allow_loopback)
    url = "https://files.test/"
    assert addresses_dialled(url, [address], AddressRefused, allow_loopback=allow_loopback) == []


@pytest.mark.parametrize("address", PUBLIC)
def test_a_public_address_is_the_one_dialled(address):
    assert addresses_dialled(url_of(address), [], TransientError) == [address]
    assert addresses_dialled("https://files.test/", [address], TransientError) == [address]


def test_only_the_public_answers_of_a_name_are_tried():
    answers = ["10.0.0.1", PUBLIC[0], "127.0.0.1", "::ffff:127.0.0.1", PUBLIC[1]]
    assert addresses_dialled("https://files.test/", answers, TransientError) == PUBLIC[:2]


def test_a_name_with_no_answer_may_have_one_later():
    assert addresses_dialled("https://files.test/", [], TransientError) == []


def test_plain_http_to_localhost_cannot_be_led_off_the_machine():
    assert addresses_dialled("http://a.localhost/", PUBLIC, AddressRefused, allow_loopback=True) == []


@pytest.mark.parametrize("host", ["localhost", "a.localhost"])
def test_a_call_to_an_api_on_localhost_cannot_be_led_off_the_machine(host, monkeypatch):
    dialled = []

    def connector(address, port, timeout):
        dialled.append(address)
        raise ConnectionRefusedError

    dialer = partial(Dialer, resolver=lambda host: [PUBLIC[0], "127.0.0.1"], connector=connector)
    monkeypatch.setattr("payonce.net.transport.Dialer", dialer)
    assert isinstance(HttpTransport()(HttpRequest("POST", f"http://{host}/")), NeverConnected)
    assert dialled == ["127.0.0.1"]


@pytest.mark.parametrize(
    "url",
    [
        *("http://files.test/SECRET", "ftp://files.test/SECRET", "file:///SECRET", "//files.test/SECRET", ""),
        *("https://u:SECRET@files.test/", "https://files.test\\@other.test/", "https://files.test\\SECRET"),
        *("https://2130706433/", "https://0x7f.1/", "https://0177.0.0.1/", "https://127.1/", "https://0x/"),
        *(
            "https://10.0.0.1./",
            "https://\uff11\uff10\u30020.0.1/",
            "https://%31%30.0.0.1/",
            "https:///SECRET",
        ),
        *(
            "https://[::1/",
            "https://files.test:SECRET/",
            "https://files.test:0/",
            "https://files.test:70000/",
        ),
        *(
            "https://files.test/\r\nSECRET: 1",
            "https://fil\tes.test/",
            "https://a..test/",
            "https://a.test/\ud800",
        ),
    ],
    ids=ascii,
)
def test_an_odd_url_is_refused_without_being_quoted(url):
    with pytest.raises(AddressRefused) as refused:
        check_url(url, allow_loopback=True)
    assert "secret" not in str(refused.value).lower()
    assert not is_loopback(url)


@pytest.mark.parametrize("host", ["127.0.0.1:9001", "127.8.9.1", "[::1]:1", "LOCALHOST.", "app.localhost"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_loopback_is_reached_only_when_allowed(scheme, host):
    url = f"{scheme}://{host}/"
    assert is_loopback(url)
    check_url(url, allow_loopback=True)
    with pytest.raises(AddressRefused, match="not a public address"):
        check_url(url, allow_loopback=False)


@pytest.mark.parametrize(
    "host", ["localhost.files.test", "127.0.0.1.files.test", "b\xfccher.test", "a_b.test:8443"]
)
def test_an_ordinary_name_passes(host):
    check_url(f"https://{host}/a b?c=d", allow_loopback=False)
    assert not is_loopback(f"https://{host}/")
