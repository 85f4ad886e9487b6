"""What each function may do. `make test` fails if a handler needs more than this, or less."""

from collections.abc import Mapping
from dataclasses import dataclass

from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

from payonce.core import limits
from payonce.homes import schema
from payonce.homes.aws.home import EVENT_SOURCE
from payonce.homes.aws.secrets import provider_secret_name
from payonce.store import batches
from payonce_cdk.names import Names
from payonce_cdk.queues import Queues
from payonce_cdk.secrets import Secrets
from payonce_cdk.storage import Storage

Statements = list[iam.PolicyStatement]


@dataclass(frozen=True)
class Permissions:
    names: Names
    storage: Storage
    queues: Queues
    secrets: Secrets
    event_bus: events.IEventBus

    def of(self, function: str) -> Statements:
        """Returns a function's statements, which come from the method below that is named after it."""
        own: Statements = getattr(self, f"_{function}")()
        # Lambda reads a function's queue in the function's name, and the function postpones what fails.
        feeds = [name for name, queue in limits.QUEUES.items() if queue.function == function]
        reading = ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes", "ChangeMessageVisibility")
        return own + [self._queue(it, *reading) for it in feeds]

    def _submit(self) -> Statements:
        return [
            *self._change_jobs(),
            self._table("BatchGetItem"),
            self._provider_keys(),
            self._records("GetObject", "PutObject"),
            objects(self.storage.inbox, ["uploads/"], "GetObject", "PutObject"),
            objects(self.storage.inbox, ["uploads/", "inbox/"], "GetObjectVersion"),
            objects(self.storage.results, ["results/"], "GetObject"),
        ]

    def _poll(self) -> Statements:
        return [*self._change_jobs(), self._provider_keys(), self._records("GetObject", "PutObject")]

    def _save(self) -> Statements:
        return [
            *self._change_jobs(),
            self._provider_keys(),
            self._records("GetObject", "PutObject"),
            self._write_results(),
            listing(self.storage.results, ["results/"], "ListBucketVersions"),
            self._publish(),
        ]

    def _give_up(self) -> Statements:
        return [*self._change_jobs(), self._records("GetObject")]

    def _follow(self) -> Statements:
        return [self._table("GetItem", "PutItem"), self._workflow("SendTaskSuccess")]

    def _api(self) -> Statements:
        return [
            *self._change_jobs(),
            self._table("BatchGetItem"),
            self._indexes(*schema.INDEXES),
            self._workflow("StartExecution"),
            self._callbacks_secret(),
            self._records("GetObject", "PutObject"),
            objects(self.storage.results, ["results/"], "GetObject"),
            objects(self.storage.inbox, ["uploads/"], "GetObject", "PutObject"),
            *self._erase(),
        ]

    def _provider_api(self) -> Statements:
        return [
            *self._change_jobs(),
            self._table("BatchGetItem"),
            self._workflow("StartExecution"),
            self._provider_keys(),
            self._records("GetObject", "PutObject"),
            objects(self.storage.results, ["results/"], "GetObject"),
            objects(self.storage.inbox, ["uploads/"], "GetObject"),
        ]

    def _inbox(self) -> Statements:
        return [
            *self._change_jobs(),
            self._workflow("StartExecution"),
            self._table("BatchGetItem", "Query"),
            self._queue("inbox", "SendMessage"),
            objects(self.storage.inbox, ["inbox/", "batches/"], "GetObjectVersion"),
            objects(self.storage.inbox, ["batches/", "uploads/"], "GetObject"),
            objects(self.storage.inbox, ["uploads/"], "PutObject"),
            objects(self.storage.results, ["records/", "reports/"], "PutObject"),
            self._records("GetObject"),  # This reads the files or output of a job that a row names or reuses.
            *_delete_versions(self.storage.results, [batches.OBJECTS]),
        ]

    def _sweep(self) -> Statements:
        return [self._table("GetItem"), self._indexes(schema.WORK), self._queue("chores", "SendMessage")]

    def _reconcile(self) -> Statements:
        return [
            self._table("GetItem", "BatchGetItem", "PutItem", "UpdateItem"),
            self._indexes(schema.WORK, schema.BY_TIME),
            self._workflow("StartExecution", "SendTaskSuccess"),
            allow(["states:DescribeExecution"], [self.names.executions_arn]),
            self._publish(),
            self._queue("callbacks", "SendMessage"),
            self._provider_keys(),
            self._records("GetObject", "PutObject"),
            self._write_results(),
            objects(self.storage.results, ["results/"], "GetObject", "GetObjectVersion"),
            *self._erase(),
        ]

    def _callback(self) -> Statements:
        return [
            self._table("GetItem"),
            self._callbacks_secret(),
            objects(self.storage.results, ["records/", "results/"], "GetObject"),
        ]

    def _change_jobs(self) -> Statements:
        """Allows a job's transaction, which needs the actions of its parts and has none of its own."""
        return [self._table("GetItem", "PutItem", "UpdateItem"), self._queue("chores", "SendMessage")]

    def _erase(self) -> Statements:
        return [
            self._table("Query", "DeleteItem"),
            objects(self.storage.inbox, ["inbox/"], "GetObjectVersion"),
            *_delete_versions(self.storage.inbox, ["uploads/", "inbox/"]),
            *_delete_versions(self.storage.results, ["records/", "results/", "reports/"]),
        ]

    def _records(self, *actions: str) -> iam.PolicyStatement:
        return objects(self.storage.results, ["records/"], *actions)

    def _write_results(self) -> iam.PolicyStatement:
        return objects(self.storage.results, ["results/"], "PutObject", "AbortMultipartUpload")

    def _table(self, *actions: str) -> iam.PolicyStatement:
        return allow([f"dynamodb:{it}" for it in actions], [self.storage.table.table_arn])

    def _indexes(self, *indexes: schema.Index) -> iam.PolicyStatement:
        return allow(
            ["dynamodb:Query"], [f"{self.storage.table.table_arn}/index/{it.name}" for it in indexes]
        )

    def _queue(self, name: str, *actions: str) -> iam.PolicyStatement:
        return allow([f"sqs:{it}" for it in actions], [self.queues.live[name].queue_arn])

    def _workflow(self, *actions: str) -> iam.PolicyStatement:
        return allow([f"states:{it}" for it in actions], [self.names.state_machine_arn])

    def _publish(self) -> iam.PolicyStatement:
        # The key is a list, with a value for each event in the call, so it needs a set operator.
        only_ours = {"ForAllValues:StringEquals": {"events:source": EVENT_SOURCE}}
        return allow(["events:PutEvents"], [self.event_bus.event_bus_arn], only_ours)

    def _provider_keys(self) -> iam.PolicyStatement:
        every = provider_secret_name(self.names.secret_prefix, "*")
        return allow(["secretsmanager:GetSecretValue"], [self.names.arn("secretsmanager", "secret", every)])

    def _callbacks_secret(self) -> iam.PolicyStatement:
        return allow(["secretsmanager:GetSecretValue"], [self.secrets.callbacks.secret_arn])


def allow(
    actions: list[str], resources: list[str], conditions: Mapping[str, object] | None = None
) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=actions, resources=resources, conditions=conditions)


def objects(bucket: s3.IBucket, prefixes: list[str], *actions: str) -> iam.PolicyStatement:
    return allow([f"s3:{it}" for it in actions], [bucket.arn_for_objects(f"{it}*") for it in prefixes])


def listing(bucket: s3.IBucket, prefixes: list[str], action: str) -> iam.PolicyStatement:
    under = {"s3:prefix": [f"{it}*" for it in prefixes]}
    return allow([f"s3:{action}"], [bucket.bucket_arn], {"StringLike": under})


def _delete_versions(bucket: s3.IBucket, prefixes: list[str]) -> Statements:
    return [
        listing(bucket, prefixes, "ListBucketVersions"),
        objects(bucket, prefixes, "DeleteObject", "DeleteObjectVersion"),
    ]
