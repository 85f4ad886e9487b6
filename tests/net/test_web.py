import gzip
import random
import select
import threading
import time
from contextlib import suppress

import pytest

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.net.checked_file import TooLarge
from payonce.net.guard import AddressRefused
from payonce.net.transport import HttpRequest, HttpTransport, NeverConnected
from payonce.net.web import MAX_REDIRECTS, LinkDead, Web
from tests.net.downloads import SIGNED, assert_fails_without_secrets, fetch, redirect, reply
from tests.net.servers import PUBLIC, read_request

ZIPPED = gzip.compress(b"video" * 1000)


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ('filename="a; b.mp4"', "a; b.mp4"),
        ("FILENAME=a.mp4", "a.mp4"),
        ("filename*=UTF-8''caf%C3%A9.mp4", "café.mp4"),
        ("filename*=%00''a; filename*0=b", None),
        ("size=2", None),
    ],
)
def test_a_download_has_the_name_that_its_header_gives(serve, parameters, name):
    server = serve(reply(200, b"ok", f"Content-Disposition: attachment; {parameters}"))
    with Web(allow_loopback=True).open(server.url, lambda url: {}) as download:
        assert (download.name, b"".join(download.chunks)) == (name, b"ok")


def test_a_file_arrives_whole_with_its_type(serve):
    body = bytes(range(256)) * 5000
    server = serve(reply(200, body, "Content-Type: video/mp4"))
    with Web(allow_loopback=True).open(
        server.url + "/a b/\xe9.mp4?s=a%2Fb+c#end", lambda url: {}
    ) as download:
        assert (download.content_type, b"".join(download.chunks)) == ("video/mp4", body)
    assert server.requests[0].startswith("GET /a%20b/%C3%A9.mp4?s=a%2Fb+c HTTP/1.1")
    assert "User-Agent: payonce\r\n" in server.requests[0]


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1388\r\n" + b"video" * 1000 + b"\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n" + b"video" * 1000,
        reply(200, ZIPPED, "Content-Encoding: gzip"),
    ],
    ids=["chunked", "until closed", "gzip"],
)
def test_every_framing_gives_the_file_itself(serve, raw):
    assert fetch(serve(raw).url) == b"video" * 1000


@pytest.mark.parametrize(
    "raw",
    [
        reply(200, b"video")[:-1],
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nvideo\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nvid",
        b"HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\nvid",
        reply(200, b"vid", "Content-Length: 5"),
        reply(200, ZIPPED[:-9], "Content-Encoding: gzip"),
        reply(200, b"video", "Content-Encoding: br"),
        b"GET /SECRET is not HTTP\r\n",
        b"",
        *(reply(status, b"later") for status in (202, 206, 302, 408, 429, 500, 503)),
    ],
)
def test_anything_but_the_whole_file_is_transient_and_not_retried_here(serve, raw):
    server = serve(raw)
    assert_fails_without_secrets(TransientError, server.url, match="127.0.0.1")
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410])
def test_a_lasting_refusal_is_a_dead_link(serve, status):
    assert_fails_without_secrets(LinkDead, serve(reply(status)).url, match=str(status))


def test_a_declared_length_over_the_limit_is_refused_before_the_body(serve):
    server = serve(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (limits.RESULT_FILE_BYTES + 1))
    assert_fails_without_secrets(TooLarge, server.url)


def test_gzip_may_expand_only_so_far(serve, monkeypatch):
    monkeypatch.setattr(limits, "GZIP_BYTES", limits.MB)
    text = random.Random(0).randbytes(limits.MB).hex().encode()
    assert fetch(serve(reply(200, gzip.compress(text, 1), "Content-Encoding: gzip")).url) == text
    bomb = gzip.compress(bytes(limits.MB)) * 1000
    server, size = serve(reply(200, bomb, "Content-Encoding: gzip")), 0
    with Web(allow_loopback=True).open(server.url, lambda url: {}) as download, suppress(TooLarge):
        for chunk in download.chunks:
            size += len(chunk)
    assert size < 20 * limits.MB
    assert_fails_without_secrets(TooLarge, server.url, match="expands past the limit")


def test_a_key_that_cannot_be_a_header_is_not_quoted(serve):
    headers = {"Authorization": "SECRET\n"}
    assert_fails_without_secrets(TransientError, serve(reply()).url, headers_for=lambda url: headers)


def test_the_callers_own_error_passes_through(serve):
    with (
        pytest.raises(OSError, match="mine"),
        Web(allow_loopback=True).open(serve(reply()).url, lambda url: {}),
    ):
        raise OSError("mine")


def test_a_key_does_not_follow_a_redirect_to_another_origin(serve):
    storage = serve(reply(200, b"video"))
    provider = serve(redirect("../moved/\xe9"), redirect(storage.url + "/file"))

    def headers_for(url):
        return {"Authorization": "KEY"} if url.startswith(provider.url + "/") else {}

    assert fetch(provider.url + "/v1/file", headers_for=headers_for) == b"video"
    assert provider.requests[1].startswith("GET /moved/%C3%A9 ")
    assert ["KEY" in request for request in provider.requests + storage.requests] == [True, True, False]


def test_a_redirect_loop_ends(serve):
    server = serve(redirect(SIGNED))
    assert_fails_without_secrets(LinkDead, server.url, match="redirects")
    assert len(server.requests) == MAX_REDIRECTS + 1


def test_proxies_and_netrc_in_the_environment_are_ignored(serve, monkeypatch, tmp_path):
    proxy, server = serve(reply(200, b"proxy")), serve(reply(200, b"video"))
    (tmp_path / "netrc").write_text("default login me password mine")
    for name, value in {"http_proxy": proxy.url, "no_proxy": "", "NETRC": str(tmp_path / "netrc")}.items():
        monkeypatch.setenv(name, value)
    assert fetch(server.url) == b"video"
    assert "Authorization" not in server.requests[0]


def test_the_vetted_address_is_dialled_and_tls_speaks_of_the_name(public_site):
    answers = iter([[PUBLIC], ["10.0.0.1"]])
    server, web = public_site(reply(200, b"video"), resolver=lambda host: next(answers))
    assert fetch("https://files.test/", web) == b"video"
    assert (server.dialled, server.names) == ([(PUBLIC, 443)], ["files.test"])
    assert "Host: files.test\r\n" in server.requests[0]


@pytest.mark.parametrize(("host", "trusted"), [("other.test", True), ("files.test", False)])
def test_nothing_is_sent_under_a_wrong_certificate(public_site, host, trusted):
    server, web = public_site(reply(200, b"video"), trusted=trusted)
    assert_fails_without_secrets(TransientError, f"https://{host}", web, match="certificate")
    assert server.requests == []


@pytest.mark.parametrize(
    "location", ["https://10.0.0.1/", "https://localhost/", "http://files.test/", "/again", "https://[oops/"]
)
def test_every_redirect_is_vetted_afresh(public_site, location):
    answers = iter([[PUBLIC], ["10.0.0.1"]])
    server, web = public_site(redirect(location), resolver=lambda host: next(answers))
    assert_fails_without_secrets(AddressRefused, "https://files.test", web)
    assert server.dialled == [(PUBLIC, 443)]


def test_a_body_of_no_stated_length_is_whole_only_if_tls_ended_properly(public_site):
    raw = b"HTTP/1.0 200 OK\r\n\r\nvideo"
    _, web = public_site(raw, lambda client: (client.sendall(raw), client.unwrap()))
    assert_fails_without_secrets(TransientError, "https://files.test", web)
    assert fetch("https://files.test", web) == b"video"


def test_a_stalled_download_times_out(serve, monkeypatch):
    monkeypatch.setattr(limits, "DOWNLOAD_STALL_SECONDS", 0.2)
    server = serve(lambda client: (client.sendall(reply(200, b"video")[:-1]), server.stopping.wait()))
    assert_fails_without_secrets(TransientError, server.url, match="timed out")


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["head", "body"]
)
def test_a_dripping_server_cannot_outlast_the_deadline(serve, monkeypatch, start):
    def drip(client):
        client.sendall(start)
        while not server.stopping.wait(0.01):
            client.sendall(b"x")

    monkeypatch.setattr(limits, "DOWNLOAD_HTTP_SECONDS", 0.3)
    server = serve(drip)
    assert_fails_without_secrets(TransientError, server.url, match="timed out")


def test_a_hung_lookup_counts_against_a_callbacks_deadline(monkeypatch):
    monkeypatch.setattr(limits, "CALLBACK_HTTP_SECONDS", 0.1)
    released = threading.Event()
    web = Web(allow_loopback=False, resolver=lambda host: released.wait() and [], connector=None)
    with pytest.raises(TransientError, match="timed out"):
        web.post("https://app.test/", b"{}", {})
    released.set()


@pytest.mark.parametrize("status", [200, 307, 410, 500])
def test_a_callback_is_sent_once_and_gives_the_status_without_waiting_for_a_body(serve, status):
    head = reply(status, b"x", "Location: /elsewhere")[:-1]
    server = serve(lambda client: (client.sendall(head), server.stopping.wait()))
    assert Web(allow_loopback=True).post(server.url + "/hook", b'{"a":1}', {"user-agent": "mine"}) == status
    [request] = server.requests
    assert request.startswith("POST /hook ")
    assert request.endswith('user-agent: mine\r\n\r\n{"a":1}')
    assert "payonce" not in request


def test_only_the_trusted_origin_may_be_on_loopback(serve):
    other = serve(reply(200, b"secret"))
    provider = serve(reply(200, b"video"), redirect(other.url))
    web = Web(allow_loopback=False)
    assert fetch(provider.url + "/file", web, trusted_origin=provider.url + "/v1") == b"video"
    assert_fails_without_secrets(AddressRefused, provider.url, web, trusted_origin=provider.url)
    assert other.requests == []


def test_the_trusted_origin_may_be_private_but_then_needs_https(public_site):
    _, web = public_site(reply(200, b"video"), resolver=lambda host: ["10.0.0.1"])
    assert fetch("https://files.test/", web, trusted_origin="https://files.test") == b"video"
    assert_fails_without_secrets(AddressRefused, "http://files.test", web, trusted_origin="http://files.test")


def test_one_callback_may_be_let_through_to_loopback(serve):
    server, web = serve(reply(204)), Web(allow_loopback=False)
    assert web.post(server.url, b"{}", {}, allow_loopback=True) == 204
    with pytest.raises(AddressRefused):
        web.post(server.url, b"{}", {})


def test_a_malformed_reply_puts_no_link_in_the_log(serve, caplog):
    caplog.set_level("DEBUG")
    assert fetch(serve(reply(200, b"video", "not a header")).url + SIGNED) == b"video"
    assert "SECRET" not in caplog.text


def test_a_signed_link_is_sent_exactly_as_it_was_given(serve):
    server, link = serve(reply(200, b"video")), "/a%2fb%7e?range=[1]|2&sig=c%3d"
    assert fetch(server.url + link) == b"video"
    assert server.requests[0].startswith(f"GET {link} ")


def staying_open(first):
    """Returns a server script that sends `first`, then answers "kept" to the connection's later requests."""

    def talk(client):
        client.sendall(first)
        client.settimeout(0.5)
        while read_request(client).strip():
            client.sendall(reply(200, b"kept"))

    return talk


@pytest.mark.parametrize(("then", "body"), [(PUBLIC, b"kept"), ("93.184.216.35", b"new")])
def test_a_connection_is_used_again_only_while_its_address_is_the_checked_one(public_site, then, body):
    answers = iter([[PUBLIC], [then], ["10.0.0.1"]])
    _, web = public_site(
        staying_open(reply(200, b"first")), reply(200, b"new"), resolver=lambda _: next(answers)
    )
    assert [fetch("https://files.test/", web) for _ in range(2)] == [b"first", body]
    assert_fails_without_secrets(AddressRefused, "https://files.test", web)


def test_a_callback_and_a_download_that_follows_an_unread_one_get_new_connections(serve):
    server = serve(
        staying_open(reply(200, b"first")),
        reply(204),
        staying_open(reply(200, b"unread")[:-6]),
        reply(200, b"new"),
    )
    web = Web(allow_loopback=True)
    assert fetch(server.url, web) == b"first"
    assert web.post(server.url, b"{}", {}) == 204
    with web.open(server.url, lambda url: {}):
        pass
    assert fetch(server.url, web) == b"new"


def test_a_kept_connection_that_breaks_is_replaced(serve):
    server = serve(lambda client: (client.sendall(reply(200, b"first")), client.recv(1)), reply(200, b"new"))
    web = Web(allow_loopback=True)
    assert [fetch(server.url, web) for _ in range(2)] == [b"first", b"new"]


@pytest.mark.parametrize(("idle_seconds", "body"), [(40, b"kept"), (60, b"new")])
def test_a_connection_that_a_gateway_may_have_dropped_is_not_tried(serve, monkeypatch, idle_seconds, body):
    server, web = serve(staying_open(reply(200, b"first")), reply(200, b"new")), Web(allow_loopback=True)
    assert fetch(server.url, web) == b"first"
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + idle_seconds)
    assert fetch(server.url, web) == body


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("status", [413, 429, 503])
def test_a_reply_that_invites_a_retry_is_handed_back_and_leaves_no_cookie(serve, caplog, method, status):
    caplog.set_level("DEBUG")
    server, transport = serve(reply(status, b"", "Retry-After: 0", "Set-Cookie: a=b")), HttpTransport()
    for _ in range(2):
        assert transport(HttpRequest(method, server.url + SIGNED)).status == status
    assert len(server.requests) == 2
    assert "a=b" not in server.requests[1]
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize("value", ["SECRET\r\nX: 1", "SECRET\u20ac"])
def test_a_submit_with_a_header_that_cannot_be_sent_is_known_not_to_have_left(serve, value):
    server = serve(reply(200))
    outcome = HttpTransport()(HttpRequest("POST", server.url, {"Authorization": value}, b"{}"))
    assert isinstance(outcome, NeverConnected)
    assert "SECRET" not in outcome.reason
    assert not "".join(server.requests).strip()


def hinting(client):
    """Answers each request with its path, a moment after an interim 103 reply."""
    request = "GET /first"
    while request.strip():
        client.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
        select.select([client], [], [], 0.2)
        client.sendall(reply(200, request.split()[1].encode()))
        request = read_request(client) if select.select([client], [], [], 0.5)[0] else ""


def test_an_interim_reply_does_not_give_one_download_the_file_of_another(serve):
    server, web, files = serve(hinting, reply(200, b"/second")), Web(allow_loopback=True), {}
    for path in ("/first", "/second"):
        with suppress(TransientError):
            files[path] = fetch(server.url + path, web)
    assert files == {"/first": b"/first", "/second": b"/second"}


def test_an_interim_reply_does_not_give_one_poll_the_answer_of_another(serve):
    server, transport = serve(hinting, reply(200, b"/second")), HttpTransport()
    replies = [
        transport(HttpRequest("GET", server.url + it, repeatable=True)) for it in ("/first", "/second")
    ]
    assert [(it.status, it.body) for it in replies] == [(200, b"/first"), (200, b"/second")]
