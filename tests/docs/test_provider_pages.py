"""The provider pages say what the code does."""

import re

from payonce.providers import schema
from payonce.providers.description import builtin_names
from tests.docs.pages import ROOT
from tests.providers.rig import Rig

REFERENCE, BUILT_IN, GUARANTEES = (
    (ROOT / "docs" / name).read_text(encoding="utf-8")
    for name in ("reference/descriptions.md", "reference/providers.md", "guarantees.md")
)


def table(page, first_heading):
    lines = (first_heading + page.partition(first_heading)[2]).partition("\n\n")[0].splitlines()
    head, _, *rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def test_every_setting_is_in_the_reference():
    tables = [
        one
        for one in vars(schema).values()
        if isinstance(one, type) and issubclass(one, schema.DescriptionTable)
    ]
    keys = {key for table in tables for key in table.__struct_fields__}
    assert {key for key in keys if not re.search(rf"`(\[|auth\.)?{key}[\].`]", REFERENCE)} == set()


def test_the_table_of_abilities_matches_the_descriptions():
    rows = table(BUILT_IN, "| Provider | Webhook signature")
    assert sorted(rows) == builtin_names()
    for name, said in rows.items():
        provider = Rig(name).provider
        description = provider.description
        assert (said["Progress"] != "no") == bool(description.poll.progress)
        assert (said["Cost"] == "yes") == any(read.cost for read in (description.poll, *description.result))
        assert (said["Cancel"] == "no") == (provider.cancel_mode == "none")


def test_the_guarantee_says_how_each_provider_settles_a_lost_response():
    rows = table(GUARANTEES, "| The provider has |").values()
    by_key, by_list, by_id, by_webhook, *_ = (row["Built-in providers"].lower() for row in rows)
    for name in builtin_names():
        provider = Rig(name).provider
        assert (name in by_key) == provider.description.submit.honours_key
        assert (name in by_key + by_list + by_id) == provider.can_look_up
        assert (name in by_webhook) == provider.takes_webhooks
