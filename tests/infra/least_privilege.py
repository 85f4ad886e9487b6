"""Checks the calls that aws_calls.py recorded against each function's policy, in both directions."""

import re
import sys
from typing import NamedTuple

from tests.infra import aws_calls, templates

# These condition keys have several values, which only a set operator compares.
_LISTS = {"events:source"}


class Grant(NamedTuple):
    action: str
    resource: str
    condition: tuple[str, str] | None = None

    def allows(self, action, resource, context):
        if action != self.action or not _matches(self.resource, resource):
            return False
        if self.condition is None:
            return True
        return (
            context is not None
            and context[0] == self.condition[0]
            and _matches(self.condition[1], context[1])
        )

    def __str__(self):
        return f"{self.action} on {self.resource}" + (
            " if {}={}".format(*self.condition) if self.condition else ""
        )


def grants(template, function):
    """Gives a grant for each action, resource and condition value, so that each is checked alone."""
    found = set()
    for statement in template.statements(template.functions[function]["Role"]):
        assert statement.keys() <= {"Effect", "Action", "Resource", "Condition"}
        assert statement["Effect"] == "Allow"
        tests = [it for by_key in statement.get("Condition", {}).values() for it in by_key.items()]
        for operator, by_key in statement.get("Condition", {}).items():
            assert all((key in _LISTS) == operator.startswith("ForAllValues:") for key in by_key), operator
        assert len(tests) <= 1, "this check understands one condition in a statement"
        conditions = [(key, value) for key, values in tests for value in _listed(values)] or [None]
        found |= {
            Grant(action, resource, condition)
            for action in _listed(statement["Action"])
            for resource in _listed(statement["Resource"])
            for condition in conditions
        }
    return found


def used_by_lambda(template, function):
    """Returns the grants that no recorded call needs: for the function's log, and to read its queue."""
    properties = template.functions[function]
    sources = template.all("Lambda::EventSourceMapping").values()
    queues = [it["EventSourceArn"] for it in sources if it["FunctionName"] == properties["id"]]
    log_group = properties["LoggingConfig"]["LogGroup"]
    return {Grant(f"logs:{it}", log_group) for it in ("CreateLogStream", "PutLogEvents")} | {
        Grant(f"sqs:{action}", queue)
        for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes", "ChangeMessageVisibility")
        for queue in queues
    }


def problems(template, calls):
    calls, found = list(calls), []
    for function in template.functions:
        granted, implicit = grants(template, function), used_by_lambda(template, function)
        found += [f"{function} lacks {grant}, which Lambda needs" for grant in implicit - granted]
        used, settings, lacking = set(implicit), template.settings(function), {}
        for need, test in ((need, test) for name, need, test in calls if name == function):
            resource = _resource(template, settings, need)
            allowing = {it for it in granted if it.allows(need.action, resource, need.context)}
            used |= allowing
            if not allowing:
                example = f"{function} lacks {Grant(need.action, resource, need.context)} (in {test})"
                lacking.setdefault((need.action, *resource.split("/")[:2]), example)
        found += [*lacking.values(), *(f"{function} never uses {grant}" for grant in granted - used)]
    return sorted(found)


def _resource(template, settings, need):
    name = settings.get(need.setting, need.setting) + need.rest
    if need.setting == "secret_prefix":
        return template.secret_arn(name)
    return name.replace(":stateMachine:", ":execution:") if need.rest.startswith(":") else name


def _matches(pattern, text):
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL) is not None


def _listed(value):
    return value if isinstance(value, list) else [value]


def main(folder):
    template = templates.usual()[1]
    if found := problems(template, aws_calls.recorded(folder)):
        sys.exit("\n".join(["infra/payonce_cdk/permissions.py does not match what the tests did:", *found]))
    count = sum(len(grants(template, it) - used_by_lambda(template, it)) for it in template.functions)
    print(f"Least privilege: every call is allowed, and all {count} grants are used.")


if __name__ == "__main__":
    main(sys.argv[1])
