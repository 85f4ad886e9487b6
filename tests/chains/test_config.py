import tomllib

import pytest

from payonce.config.load import parse_config
from payonce.core import chains
from payonce.core.errors import ConfigError
from tests.samples.chain_presets import config_text

ONE_MORE = '[[presets.shot.steps]]\nname = "s{}"\npreset = "image"\nparams = {{ prompt = "x" }}\n'


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("{{still.file}}", "{{final.file}}", "steps[1].params.image: {{final.file}} names no earlier step"),
        ("{{still.file}}", "{{still.fiel}}", "steps[1].params.image: {{still.fiel}} is not a param"),
        ("{{still.file}}", "{{still.output.url}}", "steps[1].params.image: is a file"),
        ("{{still.file}}", "see {{still.file}}", "steps[1].params.image: is a file"),
        ('"{{motion}}"', '"{{motion}} {{still.file}}"', "steps[1].params.prompt: is given a file"),
        (', image = "{{still.file}}"', "", "steps[1].params: animate needs image"),
        ('seconds = "{{seconds}}"', 'length = "{{seconds}}"', "steps[1].params.length: animate has no such"),
        (
            'seconds = "{{seconds}}"',
            'seconds = "{{motion}}"',
            "steps[1].params.seconds: has the type integer",
        ),
        ('seconds = "{{seconds}}"', "seconds = 11", "steps[1].params.seconds: must be at most 10"),
        ('seconds = "{{seconds}}"', "seconds = 4", "params.seconds: no step has {{seconds}}"),
        (
            'motion = { type = "string"',
            'motion = { optional = true, type = "string"',
            "steps[1].params.prompt",
        ),
        ('preset = "upscale"', 'preset = "upscal"', "steps[2].preset: there is no preset 'upscal'"),
        ('preset = "upscale"', 'preset = "shot"', "steps[2].preset: shot is a chain"),
        ('name = "final"', 'name = "clip"', "steps[2].name"),
        ("[presets.shot]", '[presets.shot]\nestimate_usd = "1"', "estimate_usd: a chain has none of its own"),
        ("[presets.shot]", "[presets.shot]\nrevision = 0", "revision: expected `int` >= 1"),
        (
            '"{{clip.file}}" }\n',
            '"{{clip.file}}" }\n' + "".join(map(ONE_MORE.format, range(8))),
            "steps: there are 11",
        ),
    ],
)
def test_a_mistake_in_a_chain_is_named_under_its_key(old, new, problem):
    assert old in config_text()
    with pytest.raises(ConfigError) as raised:
        parse_config(tomllib.loads(config_text().replace(old, new)))

    assert any(it.startswith(f"presets.shot.{problem}") for it in raised.value.problems), raised.value


def test_a_step_depends_on_the_params_of_the_steps_that_it_refers_to():
    steps = parse_config(tomllib.loads(config_text())).presets["shot"].steps

    all_three = ["motion", "prompt", "seconds"]
    assert chains.params_used(steps) == {"still": ["prompt"], "clip": all_three, "final": all_three}


def test_a_steps_identity_never_changes():
    values = {"prompt": "a fox", "seconds": 5.0}

    assert chains.step_identity("image", (1, 1), values, "row").startswith("686cb2347a23d726")
