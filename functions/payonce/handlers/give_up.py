"""The workflow's GiveUp state, and EventBridge's word that an execution was cut short."""

from payonce.handlers.entry import Event, lambda_entry
from payonce.jobs.services import Services
from payonce.workflow import give_up
from payonce.workflow.steps import Task, WorkflowState


@lambda_entry
def handler(svc: Services, event: Event, context: object) -> WorkflowState | None:
    if "detail" in event:
        give_up.after_execution(svc, event["detail"])
        return None
    return give_up.after_error(svc, Task.of(event))
