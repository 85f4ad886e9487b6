"""The HTTP API, but for the routes that need a provider's secret."""

from payonce.api import gateway, main_routes
from payonce.handlers.entry import Event, lambda_entry
from payonce.jobs.services import Services


@lambda_entry
def handler(svc: Services, event: Event, context: object) -> Event:
    return gateway.answer(svc, main_routes.ROUTES, event)
