"""Reaches a deployment with the user's AWS credentials, for what no payonce key can do."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import boto3
import msgspec
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from payonce.core.errors import TransientError
from payonce.homes.aws.bucket import S3Bucket
from payonce.homes.aws.clients import Aws
from payonce.homes.aws.secrets import CACHE_SECONDS as CACHE_SECONDS
from payonce.homes.aws.secrets import parse_credentials, provider_secret_name
from payonce.homes.aws.table import DynamoTable
from payonce.homes.interfaces import Table
from payonce.store import keys
from payonce_client import ApiKey
from payonce_tools.host.migration import Destination
from payonce_tools.terminal.exits import Failure


class Deployment(NamedTuple):
    """One construct's stack outputs."""

    api_url: str
    table: str
    secret_prefix: str
    providers: list[str]
    inbox_bucket: str
    results_bucket: str
    alarm_topic: str


class Stack:
    """The parts of a deployment that `payonce doctor` reaches past its API."""

    def __init__(self, name: str) -> None:
        with _aws() as self._aws:
            found = _find_deployment(self._aws, name)
        self.api_url, self._alarm_topic = found.api_url, found.alarm_topic
        self.table = DynamoTable(self._aws, found.table)
        self.inbox = S3Bucket(self._aws, found.inbox_bucket)
        self.results = S3Bucket(self._aws, found.results_bucket)

    def alarm_subscriptions(self) -> tuple[int, int]:
        """Counts those that are confirmed, and those that still wait for that."""
        pages = self._aws.client("sns").get_paginator("list_subscriptions_by_topic")
        arns = list(pages.paginate(TopicArn=self._alarm_topic).search("Subscriptions[].SubscriptionArn"))
        return sum(arn.startswith("arn:") for arn in arns), arns.count("PendingConfirmation")


def store_secret(stack: str, provider: str, field: str, ask: Callable[[], str]) -> str:
    """Returns the secret's name. It asks for the value only once it knows that the provider is deployed."""
    with _aws() as aws:
        deployment = _find_deployment(aws, stack)
        if provider not in deployment.providers:
            raise Failure(
                f"The deployed payonce.toml has no provider {provider[:64]!r}. "
                f"It has: {', '.join(deployment.providers)}. Add it and deploy first."
            )
        value = ask()
        manager = aws.client("secretsmanager")
        name = provider_secret_name(deployment.secret_prefix, provider)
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


def create_key(stack: str, owner: str, label: str | None) -> tuple[ApiKey, str]:
    """Returns the new key and the API's URL."""
    table, api_url = deployment_table(stack)
    with explaining_aws_errors():
        key, secret = keys.create_key(table, owner, label)
    created_at = datetime.fromtimestamp(key.created_at, UTC)
    return ApiKey(key.id, key.owner, key.label, created_at, key.revoked, key.tokens_ended, secret), api_url


def migration_destination(stack: str) -> tuple[Destination, list[str]]:
    """Returns where to migrate to, and the providers that are deployed there."""
    with _aws() as aws:
        found = _find_deployment(aws, stack)
    buckets = S3Bucket(aws, found.inbox_bucket), S3Bucket(aws, found.results_bucket)
    return Destination(found.api_url, DynamoTable(aws, found.table), *buckets), found.providers


def deployment_table(stack: str) -> tuple[Table, str]:
    """Returns the deployment's table and its API's URL."""
    with _aws() as aws:
        deployment = _find_deployment(aws, stack)
    return DynamoTable(aws, deployment.table), deployment.api_url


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


@contextmanager
def _aws() -> Iterator[Aws]:
    with explaining_aws_errors():
        # The CDK goes by AWS_REGION first, and boto3 by itself would look in another Region.
        yield Aws(boto3.Session(region_name=os.environ.get("AWS_REGION") or None))


def _find_deployment(aws: Aws, where: str) -> Deployment:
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
    return Deployment(
        api_url=outputs[f"{name}ApiUrl"],
        table=outputs[f"{name}TableName"],
        secret_prefix=outputs[f"{name}SecretPrefix"],
        providers=outputs[f"{name}Providers"].split(","),
        inbox_bucket=outputs.get(f"{name}InboxBucket", ""),
        results_bucket=outputs.get(f"{name}ResultsBucket", ""),
        alarm_topic=outputs.get(f"{name}AlarmTopicArn", ""),
    )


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
