"""The table and the two buckets. They outlive the stack."""

from collections.abc import Sequence

import jsii
from aws_cdk import Aspects, Duration, IAspect, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_s3 as s3
from constructs import Construct, IConstruct

from payonce.homes import schema
from payonce_cdk import findings

# The table and buckets are kept on delete or replacement, but not when a first deploy rolls back. Their names
# are generated, so what is left behind never blocks a later deploy.
_KEPT = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
_OLD_VERSION_DAYS = 30


@jsii.implements(IAspect)
class _KeepEventBridge:
    """Keeps the inbox's events on when an app adds a notification, which replaces the whole configuration."""

    def visit(self, node: IConstruct) -> None:
        if isinstance(node, s3.Bucket) and node.node.try_find_child("Notifications"):
            node.enable_event_bridge_notification()


class Storage(Construct):
    def __init__(self, scope: Construct, id: str, *, origins: Sequence[str], report_days: int | None) -> None:
        super().__init__(scope, id)
        self.table = self._table()

        # Old versions stay: each may be the input of a job, which deletes it when it has ended.
        self.inbox = self._bucket("Inbox")
        self.inbox.add_cors_rule(
            allowed_methods=[s3.HttpMethods.POST],
            allowed_origins=list(origins),
            allowed_headers=["*"],
            max_age=7200,
        )
        # This is set directly, since `event_bridge_enabled` would add a custom resource and its function.
        bucket = self.inbox.node.default_child
        assert isinstance(bucket, s3.CfnBucket)
        bucket.add_property_override(
            "NotificationConfiguration.EventBridgeConfiguration.EventBridgeEnabled", True
        )

        Aspects.of(self.inbox).add(_KeepEventBridge())

        self.results = self._bucket("Results")
        # The page draws a video's tile from a few ranges of its bytes. It still needs a signed link.
        self.results.add_cors_rule(
            allowed_methods=[s3.HttpMethods.GET],
            allowed_origins=list(origins),
            allowed_headers=["Range"],
            max_age=7200,
        )
        self.results.add_lifecycle_rule(
            id="old-versions", noncurrent_version_expiration=Duration.days(_OLD_VERSION_DAYS)
        )
        if report_days is not None:
            self.results.add_lifecycle_rule(
                id="reports", prefix="reports/", expiration=Duration.days(report_days)
            )

    def _table(self) -> dynamodb.Table:
        table = dynamodb.Table(
            self,
            "Table",
            partition_key=_text("pk"),
            sort_key=_text("sk"),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute=schema.TTL_ATTRIBUTE,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            removal_policy=_KEPT,
        )
        for index in schema.INDEXES:
            table.add_global_secondary_index(
                index_name=index.name,
                partition_key=_text(index.partition),
                sort_key=dynamodb.Attribute(name=index.sort, type=dynamodb.AttributeType.NUMBER),
                projection_type=dynamodb.ProjectionType.KEYS_ONLY,
            )
        return table

    def _bucket(self, id: str) -> s3.Bucket:
        bucket = s3.Bucket(
            self,
            id,
            versioned=True,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            object_ownership=s3.ObjectOwnership.BUCKET_OWNER_ENFORCED,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            removal_policy=_KEPT,
        )
        bucket.add_lifecycle_rule(
            id="leftovers",
            abort_incomplete_multipart_upload_after=Duration.days(1),
            expired_object_delete_marker=True,
        )
        findings.accept(
            bucket, "S1", "Access logs would keep the names of users' files after their jobs are erased."
        )
        return bucket


def _text(name: str) -> dynamodb.Attribute:
    return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)
