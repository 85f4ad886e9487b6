"""The real transport, on loopback sockets."""

import datetime
import errno
import ipaddress
import socket
import ssl
import threading
import time

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from payonce.core import limits
from payonce.core.outcomes import Unknown
from payonce.net.transport import HttpReply, HttpRequest, HttpTransport, NeverConnected, NoReply
from payonce_tools.simulator import Canned, Delay, Drip, Drop, Truncate
from tests.providers.rig import Rig


@pytest.fixture
def rig():
    with Rig("selfie", sockets=True) as rig:
        yield rig


@pytest.fixture
def raw_server():
    """Starts a server that runs `talk` on its one connection, and gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def start(talk):
            def serve():
                try:
                    with listener.accept()[0] as connection:
                        talk(connection)
                except OSError:
                    pass  # The client hung up, as some of these tests want it to.

            threading.Thread(target=serve, daemon=True).start()
            return listener.getsockname()[1]

        yield start


@pytest.fixture
def tls(tmp_path):
    """Returns a server context with a self-signed certificate, and that certificate's file."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "server.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context, str(file)


def post(url, seconds=10):
    return HttpTransport()(HttpRequest("POST", url, body=b"{}", seconds=seconds))


def test_a_refused_connection_was_never_made():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        assert isinstance(post(f"http://127.0.0.1:{unlistening.getsockname()[1]}/", 2), NeverConnected)


@pytest.mark.parametrize("hangs", [False, True])
def test_a_name_that_fails_or_hangs_in_dns_was_never_connected(monkeypatch, hangs):
    over = threading.Event()

    def resolve(*_):
        if hangs:
            over.wait()
        raise socket.gaierror("no such name")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert isinstance(post("http://api.invalid/", 0.2), NeverConnected)
    over.set()


def test_an_untrusted_certificate_was_never_connected(raw_server, tls):
    port = raw_server(lambda connection: tls[0].wrap_socket(connection, server_side=True).close())
    outcome = post(f"https://127.0.0.1:{port}/")
    assert isinstance(outcome, NeverConnected)
    assert "CERTIFICATE_VERIFY_FAILED" in outcome.reason


@pytest.mark.parametrize("drips", [False, True])
def test_https_works_and_its_deadline_holds(raw_server, tls, monkeypatch, drips):
    monkeypatch.setenv("SSL_CERT_FILE", tls[1])

    def talk(connection):
        with tls[0].wrap_socket(connection, server_side=True) as secure:
            secure.recv(4096)
            secure.sendall(b"HTTP/1.1 200 OK\r\n" + (b"" if drips else b"content-length: 2\r\n") + b"\r\nok")
            while drips and not threading.Event().wait(0.05):
                secure.sendall(b".")
            while secure.recv(4096):
                pass

    outcome = post(f"https://127.0.0.1:{raw_server(talk)}/", 2 if drips else 10)
    assert outcome == (
        NoReply("no complete response within 2 s")
        if drips
        else HttpReply(200, {"content-length": "2"}, b"ok")
    )


def test_an_endless_chunked_reply_stops_at_the_size_limit(raw_server):
    def talk(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
        while True:
            connection.sendall(b"10000\r\n" + b"x" * 0x10000 + b"\r\n")

    assert post(f"http://127.0.0.1:{raw_server(talk)}/").too_large


@pytest.mark.parametrize(
    "fault", [Drop(), Truncate(), Canned(200, b" " * (limits.PROVIDER_REPLY_BYTES + 1), after_work=True)]
)
def test_a_broken_or_oversized_reply_is_unknown(rig, fault):
    rig.sim.inject("submit", fault)
    assert isinstance(rig.send(), Unknown)
    assert len(rig.sim.requests) == 1


@pytest.mark.parametrize("fault", [Delay(30), Drip(0.2)])
def test_a_slow_reply_ends_at_the_deadline(rig, fault, monkeypatch):
    handle = rig.running()
    monkeypatch.setattr(limits, "SUBMIT_HTTP_SECONDS", 1)
    monkeypatch.setattr(limits, "READ_HTTP_SECONDS", 0.5)
    rig.sim.inject("submit", fault)
    rig.sim.inject("poll", fault)
    assert rig.send() == Unknown("No usable response from the provider: no complete response within 1 s")
    assert rig.read(handle).kind == "transient"


def test_a_redirect_is_never_followed(rig):
    rig.sim.inject("submit", Canned(307, headers={"Location": f"{rig.sim.url}/tasks"}))
    assert isinstance(rig.send(), Unknown)
    assert len(rig.sim.requests) == 1


def test_reads_share_a_connection_and_each_submit_has_a_new_one(rig):
    handle = rig.running()
    for _ in range(3):
        assert rig.read(handle).state == "running"
    assert rig.sim.servers[0].connections == 1
    rig.running()
    assert rig.sim.servers[0].connections == 2


def test_a_connection_that_the_provider_closed_while_idle_harms_nothing(rig):
    rig.running()
    rig.sim.servers[0].hang_up()
    handle = rig.running()
    rig.sim.servers[0].hang_up()
    assert rig.read(handle).state == "running"
    assert len(rig.sim.ledger) == 2


def test_nothing_leaves_once_the_time_for_sending_has_passed(raw_server):
    received, over = [], threading.Event()
    port = raw_server(lambda connection: (received.append(connection.recv(4096)), over.set()))
    outcome = HttpTransport()(HttpRequest("POST", f"http://127.0.0.1:{port}/", not_after=time.time() - 1))
    assert isinstance(outcome, NeverConnected)
    assert over.wait(10)
    assert received == [b""]


def test_a_whole_reply_is_kept_though_the_process_slept_past_the_deadline(raw_server, monkeypatch):
    def talk(connection):
        while not connection.recv(4096).endswith(b"{}"):
            pass
        monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 3600)
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 20000\r\n\r\n" + b"x" * 20000)
        while connection.recv(4096):
            pass

    assert post(f"http://127.0.0.1:{raw_server(talk)}/").body == b"x" * 20000


@pytest.mark.parametrize(("extra_seconds", "outcome"), [(0, NoReply), (30, HttpReply)])
def test_a_large_reply_earns_time_as_it_arrives(raw_server, monkeypatch, extra_seconds, outcome):
    """Each MB takes a second, on a clock that the reads move."""
    now, read = [0.0], urllib3.HTTPResponse.read

    def slow_read(response, size):
        now[0] += 1
        return read(response, size)

    def talk(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(15 * limits.MB))

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(urllib3.HTTPResponse, "read", slow_read)
    request = HttpRequest(
        "GET", f"http://127.0.0.1:{raw_server(talk)}/", seconds=10, extra_seconds=extra_seconds
    )
    assert isinstance(HttpTransport()(request), outcome)


@pytest.mark.parametrize("code", [errno.EPIPE, errno.ECONNRESET, errno.ECONNABORTED, errno.EPROTOTYPE])
def test_an_early_refusal_is_read_however_the_system_reports_the_hang_up(raw_server, monkeypatch, code):
    def refuse(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    def send_all_but_the_body(sock, data, send=socket.socket.send):
        if bytes(data) == b"{}":
            raise OSError(code, "The peer has hung up")
        return send(sock, data)

    monkeypatch.setattr(socket.socket, "send", send_all_but_the_body)
    assert post(f"http://127.0.0.1:{raw_server(refuse)}/").status == 413
