"""What starts a function, other than the API and the workflow: queues, events and the clock."""

from collections.abc import Mapping

from aws_cdk import Duration
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_s3 as s3
from constructs import Construct

from payonce.core import limits
from payonce.inbox.intake import BATCHES_PREFIX, INBOX_PREFIX
from payonce_cdk.queues import Queues

# The inbox gets this share of the others' concurrency, since one message can start thousands of jobs.
_INBOX_SHARE = 0.4


class Triggers(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        functions: Mapping[str, lambda_.IFunction],
        queues: Queues,
        concurrency: int,
        inbox: s3.IBucket,
        state_machine_arn: str,
    ) -> None:
        super().__init__(scope, id)
        for name, queue in limits.QUEUES.items():
            lambda_.EventSourceMapping(
                self,
                name.title(),
                target=functions[queue.function],
                event_source_arn=queues.live[name].queue_arn,
                # Messages come one at a time, since one may take the function's whole time.
                batch_size=1,
                # Without a limit, a backlog would take the account's concurrency from the API and workflow.
                max_concurrency=max(2, int(concurrency * _INBOX_SHARE)) if name == "inbox" else concurrency,
                report_batch_item_failures=True,
            )

        events.Rule(
            self,
            "FileArrived",
            event_pattern=events.EventPattern(
                source=["aws.s3"],
                detail_type=["Object Created"],
                detail={
                    "bucket": {"name": [inbox.bucket_name]},
                    "object": {"key": [{"prefix": INBOX_PREFIX}, {"prefix": BATCHES_PREFIX}]},
                },
            ),
            targets=[targets.SqsQueue(queues.live["inbox"], dead_letter_queue=queues.dead["inbox"])],
        )

        # This rule is only a shortcut, so it needs no dead-letter queue: the sweeper notices the same thing.
        events.Rule(
            self,
            "ExecutionCutShort",
            event_pattern=events.EventPattern(
                source=["aws.states"],
                detail_type=["Step Functions Execution Status Change"],
                detail={"stateMachineArn": [state_machine_arn], "status": ["ABORTED", "TIMED_OUT", "FAILED"]},
            ),
            targets=[targets.LambdaFunction(functions["give_up"])],
        )

        # A missed sweep is made up by the next, so none is tried again.
        every = Duration.seconds(limits.SWEEP_SECONDS)
        functions["sweep"].configure_async_invoke(retry_attempts=0, max_event_age=every)
        events.Rule(
            self,
            "Sweep",
            schedule=events.Schedule.rate(every),
            targets=[targets.LambdaFunction(functions["sweep"], retry_attempts=0)],
        )
