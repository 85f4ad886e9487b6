"""The workflow's Save state."""

from payonce.handlers.entry import Event, lambda_entry
from payonce.jobs.services import Services
from payonce.workflow.steps import Task, WorkflowState, save_step


@lambda_entry
def handler(svc: Services, event: Event, context: object) -> WorkflowState:
    return save_step(svc, Task.of(event))
