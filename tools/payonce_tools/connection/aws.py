"""Reaches a deployment with the user's AWS credentials, for what no payonce key can do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import boto3
import msgspec
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from payonce.core.errors import TransientError
from payonce.homes.aws.bucket import S3Bucket
from payonce.homes.aws.clients import Aws
from payonce.homes.aws.secrets import CACHE_SECONDS as CACHE_SECONDS
from payonce.homes.aws.secrets import parse_credentials, provider_secret_name
from payonce.homes.aws.table import DynamoTable
from payonce.store import keys
from payonce_client import ApiKey
from payonce_tools.host.migration import Destination
from payonce_tools.terminal.exits import Failure


class Stack:
    """One construct in a deployed stack, found by its outputs. `where` is STACK or STACK/CONSTRUCT."""

    def __init__(self, where: str) -> None:
        with explaining_aws_errors():
            # The CDK goes by AWS_REGION first, and boto3 by itself would look in another Region.
            self._aws = Aws(boto3.Session(region_name=os.environ.get("AWS_REGION") or None))
            self._outputs = _outputs_of_construct(self._aws, where)
        self.api_url = self._outputs["ApiUrl"]
        self.providers = self._outputs["Providers"].split(",")
        self.table = DynamoTable(self._aws, self._outputs["TableName"])

    @property
    def inbox(self) -> S3Bucket:
        return S3Bucket(self._aws, self._outputs["InboxBucket"])

    @property
    def results(self) -> S3Bucket:
        return S3Bucket(self._aws, self._outputs["ResultsBucket"])

    def alarm_subscriptions(self) -> tuple[int, int]:
        """Counts the subscriptions that are confirmed, and those that still wait for confirmation."""
        paginator = self._aws.client("sns").get_paginator("list_subscriptions_by_topic")
        pages = paginator.paginate(TopicArn=self._outputs["AlarmTopicArn"])
        arns = list(pages.search("Subscriptions[].SubscriptionArn"))
        return sum(arn.startswith("arn:") for arn in arns), arns.count("PendingConfirmation")

    def store_secret(self, provider: str, field: str, value: str) -> str:
        """Sets one field of a provider's secret, and returns the secret's name."""
        name = provider_secret_name(self._outputs["SecretPrefix"], provider)
        with explaining_aws_errors():
            manager = self._aws.client("secretsmanager")
            try:
                text = manager.get_secret_value(SecretId=name).get("SecretString", "")
            except manager.exceptions.ResourceNotFoundException:
                manager.create_secret(Name=name)
                text = ""
            except manager.exceptions.InvalidRequestException:  # The secret is marked for deletion.
                manager.restore_secret(SecretId=name)
                text = manager.get_secret_value(SecretId=name).get("SecretString", "")
            changed = msgspec.structs.replace(parse_credentials(text), **{field: value})
            manager.put_secret_value(SecretId=name, SecretString=msgspec.json.encode(changed).decode())
        return name


def create_key(stack: Stack, owner: str, label: str | None) -> ApiKey:
    """Writes a new API key straight to the table, which is how a deployment gets its first one."""
    with explaining_aws_errors():
        key, secret = keys.create_key(stack.table, owner, label)
    created_at = datetime.fromtimestamp(key.created_at, UTC)
    return ApiKey(key.id, key.owner, key.label, created_at, key.revoked, key.tokens_ended, secret)


def migration_destination(where: str) -> tuple[Destination, list[str]]:
    """Returns where to migrate to, and the providers that are deployed there."""
    stack = Stack(where)
    return Destination(stack.api_url, stack.table, stack.inbox, stack.results), stack.providers


@contextmanager
def explaining_aws_errors() -> Iterator[None]:
    try:
        yield
    except NoRegionError:
        raise Failure(
            "No AWS Region is set. Set AWS_REGION, or AWS_PROFILE to a profile that has one."
        ) from None
    except NoCredentialsError:
        raise Failure(
            "No AWS credentials were found. Use those that you deploy with, for example by AWS_PROFILE."
        ) from None
    except (BotoCoreError, ClientError, TransientError) as error:
        raise Failure(str(error)) from None


def _outputs_of_construct(aws: Aws, where: str) -> dict[str, str]:
    stack, _, wanted = where.partition("/")
    outputs = _outputs(aws, stack)
    # A construct's outputs all start with its name.
    names = sorted(
        key.removesuffix("SecretPrefix")
        for key, value in outputs.items()
        if key.endswith("SecretPrefix") and value.startswith("payonce/")
    )
    if not names:
        raise Failure(f"The stack {stack} holds no PayOnce, or its first deploy has not finished.")
    name = wanted or (names[0] if len(names) == 1 else "")
    if name not in names:
        raise Failure(f"Say which PayOnce you mean: {' or '.join(f'--stack {stack}/{it}' for it in names)}.")
    return {key.removeprefix(name): value for key, value in outputs.items() if key.startswith(name)}


def _outputs(aws: Aws, stack: str) -> dict[str, str]:
    client = aws.client("cloudformation")
    try:
        (described,) = client.describe_stacks(StackName=stack)["Stacks"]
    except client.exceptions.ClientError as error:
        if "does not exist" not in str(error):
            raise
        raise Failure(
            f"There is no stack {stack} in {client.meta.region_name}. Deploy it, or name it with --stack."
        ) from None
    return {output["OutputKey"]: output["OutputValue"] for output in described.get("Outputs", [])}
