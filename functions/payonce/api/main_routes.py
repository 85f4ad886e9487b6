"""Every route of the main API function. Those that need a provider's secret are in provider_routes.py."""

from typing import Any

from payonce.api import access_routes, account_routes, batch_routes, file_routes, job_routes, spend_routes
from payonce.api.page import routes as web_routes
from payonce.api.routing import Call, Routes

ROUTES = Routes(
    [
        *job_routes.ROUTES,
        *batch_routes.ROUTES,
        *file_routes.ROUTES,
        *access_routes.ROUTES,
        *account_routes.ROUTES,
        *spend_routes.ROUTES,
        *web_routes.ROUTES,
    ]
)


@ROUTES.add("GET /v1/openapi.json", {200: dict[str, Any]})
def openapi_document(call: Call) -> dict[str, Any]:
    """Get the OpenAPI document."""
    # These are imported late, since no other request to this function needs them.
    from payonce.api import openapi, provider_routes

    return openapi.document([*ROUTES, *provider_routes.ROUTES], call.svc.home.api_url)
