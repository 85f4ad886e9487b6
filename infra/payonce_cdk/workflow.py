"""The state machine, from the same file that the local stack runs."""

from collections.abc import Mapping
from pathlib import Path

from aws_cdk import Aws
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from payonce_cdk import findings
from payonce_cdk.permissions import allow

DEFINITION = Path(__file__).with_name("workflow.asl.json")


class Workflow(Construct):
    def __init__(
        self, scope: Construct, id: str, *, name: str, functions: Mapping[str, lambda_.IFunction]
    ) -> None:
        super().__init__(scope, id)
        definition = DEFINITION.read_text(encoding="utf-8")
        tasks = {
            task: function.function_arn
            for task, function in functions.items()
            if f"${{{task}}}" in definition
        }
        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("states.amazonaws.com"))
        role.add_to_policy(allow(["lambda:InvokeFunction"], list(tasks.values())))
        self.state_machine = sfn.StateMachine(
            self,
            "StateMachine",
            state_machine_name=name,
            definition_body=sfn.DefinitionBody.from_string(definition),
            definition_substitutions=tasks | {"partition": Aws.PARTITION},
            role=role,
        )
        findings.accept(
            self.state_machine, "SF1", "A Standard workflow keeps every execution's history for 90 days."
        )
        findings.accept(self.state_machine, "SF2", "The history times each step, and logs are keyed by job.")
