"""The few names that CloudFormation does not generate, because something must know them beforehand."""

import hashlib
import re

from aws_cdk import ArnFormat, Fn, ScopedAws, Stack
from constructs import Construct


class Names:
    def __init__(self, construct: Construct) -> None:
        stack, aws = Stack.of(construct), ScopedAws(construct)
        self._stack = stack
        self.construct = _plain_name(construct.node.path.removeprefix(f"{stack.node.path}/"))
        # This is part of every key sent to a provider, and survives deleting the stack and making it again.
        self.deployment = f"{aws.stack_name}/{self.construct}/{aws.account_id}/{aws.region}"
        self.secret_prefix = f"payonce/{aws.stack_name}/{self.construct}/"
        # A stack's name may be too long for a state machine's. Its id is not, and is new each time that
        # the stack is made, so nothing collides with a state machine that is still being deleted.
        stack_id = Fn.select(2, Fn.split("/", aws.stack_id))
        self.state_machine = f"payonce-{self.construct}-{stack_id}"
        self.state_machine_arn = self.arn("states", "stateMachine", self.state_machine)
        self.executions_arn = self.arn("states", "execution", f"{self.state_machine}:*")

    def arn(self, service: str, resource: str, name: str) -> str:
        return self._stack.format_arn(
            service=service, resource=resource, resource_name=name, arn_format=ArnFormat.COLON_RESOURCE_NAME
        )


def _plain_name(path: str) -> str:
    """Returns up to 32 letters and digits that differ for each construct's path."""
    plain = re.sub(r"[^A-Za-z0-9]", "", path)
    if plain == path and len(path) <= 32:
        return path
    return plain[-24:] + hashlib.sha256(path.encode()).hexdigest()[:8].upper()
