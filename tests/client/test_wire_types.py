"""The types that the service and the clients share, and what is generated from them."""

from typing import get_args

import msgspec
import pytest

import payonce_client
import payonce_wire as wire
from payonce.api import main_routes, openapi, provider_routes
from payonce.core.request import JobRequest
from payonce_client.job_request import auto_key
from scripts import typescript_replies


def test_the_typescript_declarations_are_current():
    written = typescript_replies.TARGET.read_text(encoding="utf-8")
    assert written == typescript_replies.declarations(), "Run `make format`."


def test_no_reply_type_refuses_a_value_or_a_field_that_a_newer_deployment_adds():
    models = [kind for kind in vars(wire).values() if isinstance(kind, type) and issubclass(kind, wire.Model)]
    described = repr(msgspec.inspect.multi_type_info(models))

    assert "StrType" in described
    assert "LiteralType" not in described
    assert "forbid_unknown_fields=True" not in described


def test_the_openapi_document_names_todays_values_and_the_fields_that_may_be_absent():
    document = openapi.document([*main_routes.ROUTES, *provider_routes.ROUTES], "https://api.example")
    job = document["components"]["schemas"]["Job"]

    assert job["properties"]["status"]["enum"] == list(get_args(wire.Status))
    assert job["properties"].keys() - job["required"] == {
        "request",
        "output",
        "columns",
        "file_names",
        "download_name",
    }


def test_the_client_takes_every_field_of_a_request():
    assert payonce_client.JobRequest.__optional_keys__ == {*JobRequest.__struct_fields__, "file"}


@pytest.mark.parametrize("field", JobRequest.__struct_fields__)
def test_a_field_changes_an_automatic_key_only_if_it_makes_another_request(field):
    """If the two disagreed, a new tag would pay for a second job, or two requests would share one key."""
    is_another_request = JobRequest(**{field: "x"}).fingerprint() != JobRequest().fingerprint()
    is_another_key = auto_key({field: "x"}) != auto_key({})
    # A lineage is how a caller asks for a chain with steps of its own.
    assert is_another_key == (is_another_request or field == "lineage")
