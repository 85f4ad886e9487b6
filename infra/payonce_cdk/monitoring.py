"""The alarms and the dashboard, and the metrics that they share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from aws_cdk import Aws, Duration
from aws_cdk import aws_apigatewayv2 as apigw
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sns_subscriptions as subscriptions
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from payonce.homes import telemetry
from payonce.homes.telemetry import Metric
from payonce_cdk.queues import Queues

_COUNTS: dict[Metric, str] = {
    "Unconfirmed": "A provider may or may not have a job. Find out, then resolve it.",
    "GaveUp": "A paid job is no longer polled, and may still finish. Resume it.",
    "SecondCharge": "A provider took a job twice. Its `second_charges` has the ids.",
    "CapReached": "A cap refused a job.",
    "CapNear": "A monthly cap is 80% used.",
    "ProviderPaused": "A provider or one of its models is paused, and its jobs wait.",
    "WorkflowError": "A step of the workflow ran out of retries.",
    "FileRejected": "A file in the inbox could not become a job. Its report says why.",
}
_FLOW: tuple[Metric, ...] = ("Created", "Succeeded", "Failed", "Canceled")
_LATE_SECONDS = 1800


@dataclass(frozen=True)
class Signals:
    deployment: str
    api: apigw.HttpApi
    state_machine: sfn.IStateMachine
    table: dynamodb.ITable
    functions: Mapping[str, lambda_.IFunction]
    queues: Queues

    def count(self, metric: telemetry.Metric) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=telemetry.NAMESPACE,
            metric_name=metric,
            dimensions_map={"service": self.deployment},
            statistic="Sum",
            period=Duration.minutes(5),
        )


class Alarms(Construct):
    """The alarms, which all notify one topic. docs/operations.md has each one's next step, by its name."""

    def __init__(self, scope: Construct, id: str, *, signals: Signals, email: str | None) -> None:
        super().__init__(scope, id)
        self.topic = self._topic(email)
        self.by_name: dict[str, cloudwatch.Alarm] = {}
        for metric, meaning in _COUNTS.items():
            self._add(metric, signals.count(metric), meaning)

        machine = signals.state_machine
        self._add("ExecutionFailed", machine.metric_failed(), "An execution failed.")
        self._add("ExecutionTimedOut", machine.metric_timed_out(), "An execution reached its time limit.")
        self._add("ApiErrors", signals.api.metric_server_error(statistic="Sum"), "The API answered with 5xx.")
        for name, queue in signals.queues.dead.items():
            waiting = queue.metric_approximate_number_of_messages_visible()
            self._add(f"{name.title()}DeadLetters", waiting, f"The {name} queue has given up on a message.")
        self._add(
            "ChoresLate",
            signals.queues.live["chores"].metric_approximate_age_of_oldest_message(),
            "Notices, saves and waiting jobs are over half an hour behind.",
            threshold=_LATE_SECONDS,
        )
        # The functions share the account's concurrency, and Poll asks for it most often.
        self._add(
            "Throttled",
            signals.functions["poll"].metric_throttles(),
            "Lambda is at the account's concurrency limit, so jobs are late and the API may answer 5xx.",
        )
        self._add(
            "SweepFailing",
            signals.functions["sweep"].metric_errors(period=Duration.minutes(10)),
            "Half or more of the sweeps fail, so stalled jobs are not being picked up.",
            threshold=5,
        )

    def _topic(self, email: str | None) -> sns.Topic:
        # The topic is not encrypted: alarms hold no job data, and cannot publish under the AWS-managed key.
        topic = sns.Topic(self, "Topic", enforce_ssl=True)
        # A policy of its own replaces the topic's default one, which is what lets alarms publish.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )
        if email is not None:
            topic.add_subscription(subscriptions.EmailSubscription(email))
        return topic

    def _add(
        self,
        name: str,
        metric: cloudwatch.Metric | cloudwatch.MathExpression,
        meaning: str,
        threshold: int = 1,
    ) -> None:
        self.by_name[name] = alarm = metric.create_alarm(
            self,
            name,
            alarm_description=f"{meaning} See {name} in payonce's docs/operations.md.",
            threshold=threshold,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        alarm.add_alarm_action(actions.SnsAction(self.topic))


def dashboard(
    scope: Construct, id: str, *, signals: Signals, alarms: Iterable[cloudwatch.IAlarm]
) -> cloudwatch.Dashboard:
    """Builds a dashboard of at most 50 metrics, which is what CloudWatch's free tier allows."""
    api, machine, queues = signals.api, signals.state_machine, signals.queues
    jobs = [
        _graph("Jobs", [signals.count(it) for it in _FLOW]),
        _graph("Needs a person", [signals.count(it) for it in get_args(Metric) if it not in _FLOW]),
        _graph("Executions", [machine.metric_started(), machine.metric_failed(), machine.metric_throttled()]),
    ]
    requests = [
        api.metric_count(statistic="Sum"),
        api.metric_client_error(statistic="Sum"),
        api.metric_server_error(statistic="Sum"),
    ]
    ages = [it.metric_approximate_age_of_oldest_message(label=name) for name, it in queues.live.items()]
    traffic = [
        _graph("API requests", requests),
        _graph("API latency", [api.metric_latency(statistic=it, label=it) for it in ("p50", "p99")]),
        _graph("Oldest message", ages),
    ]
    throttles = [
        signals.table.metric("WriteThrottleEvents", statistic="Sum", label="table writes"),
        *(it.metric_throttles(label=name) for name, it in signals.functions.items()),
    ]
    faults = [
        _graph("Function errors", [it.metric_errors(label=name) for name, it in signals.functions.items()]),
        _graph("Throttles", throttles),
    ]
    states = [cloudwatch.AlarmStatusWidget(title="Alarms", alarms=list(alarms), width=24, height=4)]
    return cloudwatch.Dashboard(scope, id, widgets=[states, jobs, traffic, faults])


def _graph(title: str, metrics: Sequence[cloudwatch.IMetric]) -> cloudwatch.GraphWidget:
    return cloudwatch.GraphWidget(title=title, left=metrics, width=8)
