"""The construct: it wires the parts together, and is all that an app sees of them."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from aws_cdk import CfnOutput
from aws_cdk import aws_apigatewayv2 as apigw
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from payonce.homes.aws.home import EVENT_SOURCE, Settings
from payonce.inbox.intake import BATCHES_PREFIX, INBOX_PREFIX
from payonce_cdk import checks, permissions
from payonce_cdk.api import Gateway
from payonce_cdk.functions import Functions, public_name
from payonce_cdk.monitoring import Alarms, Signals, dashboard
from payonce_cdk.names import Names
from payonce_cdk.queues import Queues
from payonce_cdk.secrets import Secrets
from payonce_cdk.storage import Storage
from payonce_cdk.triggers import Triggers
from payonce_cdk.workflow import Workflow


class PayOnce(Construct):
    """A whole payonce deployment. Keep its id and place in the stack, or it gets a new, empty table.

    :param config: The path of payonce.toml, which is checked now and bundled with the functions.
    :param alarm_email: An address to subscribe to `alarm_topic`. Default: none.
    :param event_bus: Where job events go. Default: the account's default bus.
    :param log_retention: How long logs are kept. Default: three months.
    :param requests_per_second: The API's throttle, with bursts of twice as many. Default: 500.
    :param queue_concurrency: How many chores, and how many callbacks, may run at once. Default: 50.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        config: str | os.PathLike[str] = "payonce.toml",
        alarm_email: str | None = None,
        event_bus: events.IEventBus | None = None,
        log_retention: logs.RetentionDays = logs.RetentionDays.THREE_MONTHS,
        requests_per_second: int = 500,
        queue_concurrency: int = 50,
    ) -> None:
        super().__init__(scope, id)
        checks.check_options(
            alarm_email=alarm_email,
            requests_per_second=requests_per_second,
            queue_concurrency=queue_concurrency,
        )
        loaded = checks.deployable_config(self, Path(config))
        self._names = names = Names(self)
        self._bus = event_bus or events.EventBus.from_event_bus_name(self, "Bus", "default")
        self._api = Gateway(
            self, "Api", names=names, requests_per_second=requests_per_second, log_retention=log_retention
        )
        self._storage = Storage(
            self,
            "Storage",
            # The page that the API serves uploads straight to S3 too.
            origins=[self.api_url, *loaded.access.cors_origins],
            report_days=loaded.retention.job_days,
        )
        self._queues = Queues(self, "Queues")
        self._secrets = Secrets(self, "Secrets", prefix=names.secret_prefix, providers=loaded.providers)
        self._functions = functions = Functions(
            self,
            "Functions",
            config=Path(config),
            loaded=loaded,
            settings=self._settings(),
            permissions=permissions.Permissions(names, self._storage, self._queues, self._secrets, self._bus),
            log_retention=log_retention,
        ).by_name
        self._api.route(api=functions["api"], provider_api=functions["provider_api"])
        self._workflow = Workflow(self, "Workflow", name=names.state_machine, functions=functions)
        Triggers(
            self,
            "Triggers",
            functions=functions,
            queues=self._queues,
            concurrency=queue_concurrency,
            inbox=self.inbox_bucket,
            state_machine_arn=self.state_machine.state_machine_arn,
        )
        signals = Signals(
            names.deployment, self._api.http, self.state_machine, self.table, functions, self._queues
        )
        self._alarms = Alarms(self, "Alarms", signals=signals, email=alarm_email)
        self._add_outputs(dashboard(self, "Dashboard", signals=signals, alarms=self.alarms.values()))

    @property
    def deployment(self) -> str:
        """Returns this deployment's name in job events and metrics."""
        return self._names.deployment

    @property
    def api(self) -> apigw.HttpApi:
        return self._api.http

    @property
    def api_url(self) -> str:
        return self._api.http.api_endpoint

    @property
    def table(self) -> dynamodb.ITable:
        return self._storage.table

    @property
    def inbox_bucket(self) -> s3.IBucket:
        return self._storage.inbox

    @property
    def results_bucket(self) -> s3.IBucket:
        return self._storage.results

    @property
    def state_machine(self) -> sfn.IStateMachine:
        return self._workflow.state_machine

    @property
    def functions(self) -> Mapping[str, lambda_.Function]:
        return MappingProxyType({public_name(name): it for name, it in self._functions.items()})

    @property
    def provider_secrets(self) -> Mapping[str, secretsmanager.ISecret]:
        return MappingProxyType(self._secrets.providers)

    @property
    def alarm_topic(self) -> sns.ITopic:
        return self._alarms.topic

    @property
    def alarms(self) -> Mapping[str, cloudwatch.Alarm]:
        return MappingProxyType(self._alarms.by_name)

    @property
    def event_bus(self) -> events.IEventBus:
        return self._bus

    @property
    def job_events(self) -> events.EventPattern:
        """Matches the events of this deployment's jobs, and no other's, on `event_bus`."""
        return events.EventPattern(source=[EVENT_SOURCE], detail={"deployment": [self.deployment]})

    def grant_start_jobs(self, grantee: iam.IGrantable) -> None:
        """Lets the grantee start jobs by StartExecution, which spends money, and read their outcomes."""
        _grant(
            grantee,
            permissions.allow(["states:StartExecution"], [self.state_machine.state_machine_arn]),
            permissions.allow(["states:DescribeExecution"], [self._names.executions_arn]),
        )

    def grant_put_files(self, grantee: iam.IGrantable) -> None:
        """Lets the grantee start jobs by putting files under `inbox/` and `batches/`, which spends money."""
        prefixes = [INBOX_PREFIX, BATCHES_PREFIX]
        _grant(grantee, permissions.objects(self.inbox_bucket, prefixes, "PutObject", "AbortMultipartUpload"))

    def grant_read_results(self, grantee: iam.IGrantable) -> None:
        """Lets the grantee read and list every owner's files under `results/`, and the inbox's `reports/`."""
        prefixes = ["results/", "reports/"]
        _grant(
            grantee,
            permissions.objects(self.results_bucket, prefixes, "GetObject"),
            permissions.listing(self.results_bucket, prefixes, "ListBucket"),
        )

    def _settings(self) -> Settings:
        return Settings(
            deployment=self.deployment,
            table=self.table.table_name,
            inbox_bucket=self.inbox_bucket.bucket_name,
            results_bucket=self.results_bucket.bucket_name,
            # The ARN is computed, since the state machine itself depends on the functions.
            state_machine_arn=self._names.state_machine_arn,
            inbox_queue_url=self._queues.live["inbox"].queue_url,
            chores_queue_url=self._queues.live["chores"].queue_url,
            callbacks_queue_url=self._queues.live["callbacks"].queue_url,
            event_bus=self._bus.event_bus_arn,
            api_url=self.api_url,
            secret_prefix=self._names.secret_prefix,
        )

    def _add_outputs(self, board: cloudwatch.Dashboard) -> None:
        """Adds the outputs, whose names must stay, since the command line finds a deployment by them."""
        outputs = {
            "ApiUrl": self.api_url,
            "InboxBucket": self.inbox_bucket.bucket_name,
            "ResultsBucket": self.results_bucket.bucket_name,
            "StateMachineArn": self.state_machine.state_machine_arn,
            "TableName": self.table.table_name,
            "SecretPrefix": self._names.secret_prefix,
            "Providers": ",".join(self.provider_secrets),
            "AlarmTopicArn": self.alarm_topic.topic_arn,
            "DashboardName": board.dashboard_name,
        }
        group = Construct(self, "Outputs")
        for name, value in outputs.items():
            CfnOutput(group, name, value=value).override_logical_id(self._names.construct + name)


def _grant(grantee: iam.IGrantable, *statements: iam.PolicyStatement) -> None:
    for statement in statements:
        grantee.grant_principal.add_to_principal_policy(statement)
