"""The Lambda functions: one bundle, and for each a role and a log group of its own."""

from dataclasses import asdict
from pathlib import Path

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from payonce.config.model import Config
from payonce.core import limits
from payonce.homes.aws.home import Settings
from payonce_cdk import bundle, findings
from payonce_cdk.permissions import Permissions, allow

# Lambda gives processor and network in proportion to memory. So a function gets more if a person waits for
# it, or a large file passes through it.
_MEMORY_MB = 512
_MORE_MEMORY_MB = 1024
_WITH_MORE = ("api", "save", "reconcile", "inbox")


def public_name(function: str) -> str:
    """Returns the function's name in `PayOnce.functions` and in logical ids, which must stay as released."""
    return "tend" if function == "reconcile" else function


class Functions(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        config: Path,
        loaded: Config,
        settings: Settings,
        permissions: Permissions,
        log_retention: logs.RetentionDays,
    ) -> None:
        super().__init__(scope, id)
        self._code = bundle.code(self, config)
        self._environment = {f"PAYONCE_{name.upper()}": value for name, value in asdict(settings).items()}
        # A function starts in its bundle's folder.
        self._environment["PAYONCE_CONFIG"] = bundle.CONFIG_FILE
        self._loaded = loaded
        self._permissions = permissions
        self._log_retention = log_retention
        self.by_name = {name: self._function(name) for name in limits.FUNCTION_SECONDS}
        findings.accept(self, "L1", "The bundle's wheels and bytecode are built for exactly this runtime.")

    def _function(self, name: str) -> lambda_.Function:
        scope = Construct(self, public_name(name).title().replace("_", ""))
        log_group = logs.LogGroup(
            scope, "Logs", retention=self._log_retention, removal_policy=RemovalPolicy.DESTROY
        )
        role = iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        role.add_to_policy(allow(["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn]))
        statements = self._permissions.of(name)
        for statement in statements:
            role.add_to_policy(statement)
        findings.accept_prefixes(
            role,
            (resource for statement in statements for resource in statement.resources),
            "Objects, executions and providers' secrets are named at run time, so each is granted by prefix.",
        )
        needs_more = name in _WITH_MORE or (name == "submit" and self._loaded.answers_at_once)
        return lambda_.Function(
            scope,
            "Function",
            description=f"payonce: {public_name(name)}",
            code=self._code,
            handler=f"payonce.handlers.{name}.handler",
            runtime=lambda_.Runtime.PYTHON_3_13,
            architecture=lambda_.Architecture.ARM_64,
            memory_size=_MORE_MEMORY_MB if needs_more else _MEMORY_MB,
            timeout=Duration.seconds(self._loaded.function_seconds(name)),
            environment=self._environment,
            role=role,
            log_group=log_group,
        )
