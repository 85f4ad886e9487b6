import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from payonce.net.dialer import NetworkSettings
from payonce.net.web import Web
from tests.net.servers import PUBLIC, RawServer


@pytest.fixture
def serve():
    servers = []

    def start(*replies, tls=None):
        servers.append(RawServer(replies, tls))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=files.test")
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("files.test")]), critical=False)
    pem = serialization.Encoding.PEM
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


@pytest.fixture
def public_site(serve, certificate):
    """Gives a function that starts our own TLS server, and a deployed Web for it.

    Every connection of that Web goes to the server, whatever address it asks for.
    """

    def start(*replies, resolver=lambda host: [PUBLIC], trusted=True):
        server_side = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server_side.load_cert_chain(certificate)
        server = serve(*replies, tls=server_side)
        server.dialled, server.names = [], []
        server_side.sni_callback = lambda _, name, __: server.names.append(name)
        settings = NetworkSettings(ca_bundle=str(certificate) if trusted else None)

        def connector(address, port, timeout):
            server.dialled.append((address, port))
            return socket.create_connection(("127.0.0.1", server.port))

        return server, Web(allow_loopback=False, settings=settings, resolver=resolver, connector=connector)

    return start
