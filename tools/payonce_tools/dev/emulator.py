"""One moto server for the process, on loopback."""

import io
import logging
import os
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import boto3
from botocore.config import Config
from werkzeug.serving import ThreadedWSGIServer

from payonce.homes.aws.clients import Aws

REGION = "us-east-1"
ACCOUNT = "123456789012"

# moto's conditional writes race under threads, so it serves one request at a time.
one_at_a_time = threading.RLock()


class _MotoServer(ThreadedWSGIServer):
    request_queue_size = 256


class LocalAws(Aws):
    def __init__(self) -> None:
        super().__init__(session(), endpoint())

    def config(self, service: str) -> Config:
        """Lengthens the timeouts, since a request that waits its turn at moto would look like an outage."""
        return (
            super()
            .config(service)
            .merge(Config(connect_timeout=60, read_timeout=60, max_pool_connections=64))
        )


@cache
def session() -> boto3.Session:
    return boto3.Session(aws_access_key_id="local", aws_secret_access_key="local", region_name=REGION)


def forget_real_credentials() -> None:
    """Replaces the AWS variables, so that nothing in this process can reach a real account."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="local",
        AWS_SECRET_ACCESS_KEY="local",
        AWS_DEFAULT_REGION=REGION,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


@cache
def endpoint() -> str:
    # These take seconds to import, and tests import this module without starting the emulator.
    from moto.core.config import default_user_config
    from moto.moto_server import werkzeug_app

    from payonce_tools.dev import patches

    class MotoHandler(werkzeug_app.MotoRequestHandler):
        disable_nagle_algorithm = True

    forget_real_credentials()
    default_user_config["stepfunctions"] = {"execute_state_machine": True}
    patches.apply()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    logging.getLogger("moto").setLevel(logging.CRITICAL)
    moto = werkzeug_app.DomainDispatcherApplication(werkzeug_app.create_backend_app)

    def serve(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # The body is read outside the lock, or one slow upload would hold up everything else.
        if length := int(environ.get("CONTENT_LENGTH") or 0):
            environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(length))
        with one_at_a_time:
            return list(moto(environ, start_response))

    server = _MotoServer("127.0.0.1", 0, serve, MotoHandler)
    os.environ["MOTO_PORT"] = str(server.port)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.port}"
