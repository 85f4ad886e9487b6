"""Edits to the three-step config, for the tests of what an edit makes outdated."""

from tests.samples.chain_presets import config_text

IMAGE = {"preset": "image", "params": {"prompt": "a fox"}}
NEW_PAINTER = ('"painter"', '"painter-2"')


def edited(*swaps, **options):
    text = config_text(**options)
    for old, new in swaps:
        assert old in text
        text = text.replace(old, new)
    return text


def settle(studio):
    studio.clock.run_for(3600)
    assert not studio.functions.bugs
    return studio.paid_for
