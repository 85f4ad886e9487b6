"""Secrets Manager, cached for a minute so that a rotated key is in use within one."""

from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from botocore.exceptions import ClientError

from payonce.core.errors import TransientError
from payonce.core.outcomes import Credentials
from payonce.homes.aws.clients import Aws, error_code
from payonce.homes.telemetry import logger

# SecretsProvider is imported at the first read, since it is slow to import and most API requests read no
# secret.
if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.parameters import SecretsProvider

CACHE_SECONDS = 60
_LASTING = (
    "ResourceNotFoundException",
    "InvalidRequestException",
    "AccessDeniedException",
    "DecryptionFailure",
)


def provider_secret_name(prefix: str, provider: str) -> str:
    return f"{prefix}providers/{provider}"


def callbacks_secret_name(prefix: str) -> str:
    return f"{prefix}callbacks"


def parse_credentials(text: str) -> Credentials:
    """Reads a bare key, which may be a Google key file, or JSON with `api_key` and `webhook_secret`."""
    if not text.lstrip().startswith("{") or ('"private_key"' in text and '"api_key"' not in text):
        return Credentials(text.strip())
    try:
        stored = msgspec.json.decode(text, type=Credentials)
    except ValueError:
        return Credentials("")
    return Credentials(stored.api_key.strip(), stored.webhook_secret or None)


class AwsSecrets:
    def __init__(self, aws: Aws, prefix: str) -> None:
        self._aws = aws
        self._prefix = prefix

    def credentials(self, provider: str, *, fresh: bool = False) -> Credentials:
        return parse_credentials(self._read(provider_secret_name(self._prefix, provider), fresh))

    def callbacks_root(self) -> str:
        if not (root := self._read(name := callbacks_secret_name(self._prefix), fresh=False)):
            raise TransientError(f"Could not read the secret {name}.")
        return root

    @cached_property
    def _manager(self) -> "SecretsProvider":
        from aws_lambda_powertools.utilities.parameters import SecretsProvider

        return SecretsProvider(boto3_client=self._aws.client("secretsmanager"))

    def _read(self, name: str, fresh: bool) -> str:
        """Returns the secret, or empty text if it cannot be read for a reason that no retry would cure."""
        from aws_lambda_powertools.utilities.parameters import GetParameterError

        try:
            return str(self._manager.get(name, max_age=CACHE_SECONDS, force_fetch=fresh))
        except GetParameterError as error:
            if isinstance(cause := error.__context__, ClientError) and error_code(cause) in _LASTING:
                logger.error("A secret cannot be read", secret=name, code=error_code(cause))
                return ""
            raise TransientError(f"Could not read the secret {name}: {error}") from None
