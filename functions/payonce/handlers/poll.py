"""The workflow's Poll state."""

from payonce.handlers.entry import Event, lambda_entry
from payonce.jobs.services import Services
from payonce.workflow.steps import Task, WorkflowState, poll_step


@lambda_entry
def handler(svc: Services, event: Event, context: object) -> WorkflowState:
    return poll_step(svc, Task.of(event))
