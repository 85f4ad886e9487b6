"""The pages that are generated from the code are current, and leave nothing out."""

import msgspec.inspect as types
import pytest

from payonce.api import main_routes
from payonce.config.model import Config
from payonce.providers.schema import Description
from scripts import reference


def test_the_generated_pages_are_current():
    pages = reference.pages()
    written = {name: (reference.FOLDER / name).read_text(encoding="utf-8") for name in pages}
    assert written == pages, "Run `make format`."


def test_no_page_is_made_while_something_lacks_a_description(monkeypatch):
    monkeypatch.setattr(main_routes.openapi_document, "__doc__", None)
    with pytest.raises(ValueError, match=r"openapi\.json has no description"):
        reference.pages()


def settings_in(kind):
    """Yields every field at any depth, apart from a description's, which have a page of their own."""
    if isinstance(kind, types.StructType) and kind.cls is not Description:
        for field in kind.fields:
            yield kind.cls.__name__, field.name
            yield from settings_in(field.type)
    inside = [getattr(kind, name, None) for name in ("item_type", "value_type")]
    for inner in filter(None, [*inside, *getattr(kind, "types", ())]):
        yield from settings_in(inner)


def test_every_table_of_the_config_is_on_the_settings_page():
    page = reference.pages()["settings.md"]
    found = list(settings_in(types.type_info(Config)))
    assert ("Oidc", "issuer") in found
    # These two only gather the tables.
    settings = [name for table, name in found if table not in ("Config", "ProviderConfig")]
    assert [name for name in settings if f"| `{name}` |" not in page] == []
