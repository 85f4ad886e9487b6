"""The workflow's Submit state."""

from dataclasses import replace
from typing import Any

from payonce.handlers.entry import Event, lambda_entry
from payonce.jobs.services import Services
from payonce.workflow.steps import Task, WorkflowState, submit_step


@lambda_entry
def handler(svc: Services, event: Event, context: Any) -> WorkflowState:
    if svc.home.in_cloud:
        svc = replace(svc, seconds_left=lambda: context.get_remaining_time_in_millis() / 1000)
    return submit_step(svc, Task.of(event))
