"""A secret for each provider's key, and the one that signs callbacks.

They go with the stack. Retained, their fixed names would block the next deploy, and live keys would linger.
"""

from collections.abc import Iterable

from aws_cdk import SecretValue
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from payonce.homes.aws.secrets import callbacks_secret_name, provider_secret_name
from payonce_cdk import findings

# Never change this text: CloudFormation writes it again when it changes, over every stored key.
_PLACEHOLDER = '{"api_key":""}'


class Secrets(Construct):
    def __init__(self, scope: Construct, id: str, *, prefix: str, providers: Iterable[str]) -> None:
        super().__init__(scope, id)
        group = Construct(self, "Provider")
        self.providers = {
            provider: secretsmanager.Secret(
                group,
                provider,
                secret_name=provider_secret_name(prefix, provider),
                description=f"Set with `payonce secrets set {provider}`.",
                secret_string_value=SecretValue.unsafe_plain_text(_PLACEHOLDER),
            )
            for provider in providers
        }
        findings.accept(
            group, "SMG4", "Only the provider can issue a provider key. `payonce secrets set` rotates it."
        )

        # Never change these options: that generates a new secret, which no receiver of callbacks knows.
        self.callbacks = secretsmanager.Secret(
            self,
            "Callbacks",
            secret_name=callbacks_secret_name(prefix),
            description="Each owner's secret for verifying callbacks is derived from this one.",
            generate_secret_string=secretsmanager.SecretStringGenerator(
                password_length=64, exclude_punctuation=True
            ),
        )
        findings.accept(self.callbacks, "SMG4", "Rotating it unannounced would break every receiver's check.")
