"""Synthesizes the construct, without its bundle, and reads the template as CloudFormation would."""

import os
import tempfile
from functools import cache
from pathlib import Path

os.environ.setdefault("JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION", "20")
# The CDK's own validator takes ten seconds to start in each process, and only ever warns. cfn-lint does fail.
os.environ["CDK_VALIDATION"] = "false"

CONFIG = """
[providers.sume]
[providers.replicate]
[access]
cors_origins = ["https://app.example.com"]
"""
PSEUDO = {
    "AWS::Partition": "aws",
    "AWS::Region": "eu-west-1",
    "AWS::AccountId": "111122223333",
    "AWS::StackName": "PayOnce",
    "AWS::StackId": "arn:aws:cloudformation:eu-west-1:111122223333:stack/PayOnce/"
    "0a1b2c3d-0000-4000-8000-0123456789ab",
}


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def config_file(text=CONFIG):
    path = Path(tempfile.mkdtemp(dir=_scratch().name)) / "payonce.toml"
    path.write_text(text, encoding="utf-8")
    return path


def new_stack(**options):
    from aws_cdk import App, Stack  # This takes seconds, which most tests should not pay.

    app = App(outdir=tempfile.mkdtemp(dir=_scratch().name), context={"aws:cdk:bundling-stacks": []})
    return Stack(app, "PayOnce", **options)


def add_payonce(scope, id="Jobs", toml=CONFIG, **options):
    from payonce_cdk import PayOnce

    return PayOnce(scope, id, config=config_file(toml), **options)


@cache
def usual():
    """Returns the stack of one PayOnce with the default options, and its template."""
    stack = new_stack()
    add_payonce(stack)
    return stack, Template.of(stack)


class Template:
    def __init__(self, document, pseudo=PSEUDO):
        self.document = document
        self.resources = document["Resources"]
        self._pseudo = pseudo

    @classmethod
    def of(cls, stack):
        return cls(stack.node.root.synth().get_stack_artifact(stack.artifact_id).template)

    def all(self, kind):
        """Returns the resolved properties of each resource of a type, by logical id."""
        return {
            name: self.resolve(resource.get("Properties", {}))
            for name, resource in self.resources.items()
            if resource["Type"] == f"AWS::{kind}"
        }

    def one(self, kind):
        (properties,) = self.all(kind).values()
        return properties

    @property
    def functions(self):
        """Returns each Lambda function's properties, by its name in limits.py."""
        return {
            function["Handler"].split(".")[2]: function | {"id": name}
            for name, function in self.all("Lambda::Function").items()
        }

    def settings(self, function="api"):
        variables = self.functions[function]["Environment"]["Variables"]
        return {name.removeprefix("PAYONCE_").lower(): value for name, value in variables.items()}

    def statements(self, role):
        policies = [it for it in self.all("IAM::Policy").values() if role in it["Roles"]]
        return [statement for it in policies for statement in it["PolicyDocument"]["Statement"]]

    def resolve(self, value):
        """Resolves intrinsic functions. A generated name or ARN becomes the resource's logical id."""
        match value:
            case {"Ref": name} | {"Fn::GetAtt": [name, "Arn"]}:
                return self._pseudo.get(name) or self._arn(name)
            case {"Fn::GetAtt": [name, attribute]}:
                return f"{name}.{attribute}"
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self.resolve(parts))
            case {"Fn::Split": [separator, text]}:
                return self.resolve(text).split(separator)
            case {"Fn::Select": [index, items]}:
                return self.resolve(items)[index]
            case dict():
                return {key: self.resolve(it) for key, it in value.items()}
            case list():
                return [self.resolve(it) for it in value]
        return value

    def secret_arn(self, name):
        return self._named("secretsmanager", f"secret:{name}-AbCdEf")

    def _arn(self, name):
        resource = self.resources.get(name, {})
        if resource.get("Type") == "AWS::SecretsManager::Secret":
            return self.secret_arn(self.resolve(resource["Properties"]["Name"]))
        if resource.get("Type") == "AWS::StepFunctions::StateMachine":
            return self._named(
                "states", f"stateMachine:{self.resolve(resource['Properties']['StateMachineName'])}"
            )
        return name

    def _named(self, service, rest):
        return f"arn:aws:{service}:{self._pseudo['AWS::Region']}:{self._pseudo['AWS::AccountId']}:{rest}"
