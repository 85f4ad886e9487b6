"""Tab completion, through the script that bash is given."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.command_line import run

# The `true` keeps bash from replacing itself with payonce, which looks for the shell among its parents.
PRESS_TAB = """
eval "$(payonce --show-completion; true)"
COMP_WORDS=(payonce "$@")
COMP_CWORD=$#
_payonce_completion payonce
echo "${COMPREPLY[@]}"
"""


def offered(line, folder="."):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    command = ["bash", "-c", PRESS_TAB, "bash", *line.split(" ")]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("re", ["resume", "retry", "resolve"]),
        ("submit --preset ", ["image", "video"]),
        ("list --provider ", ["fal"]),
        ("init --provider ru", ["runpod", "runway"]),
        ("submit --key a --key b --preset v", ["video"]),
    ],
)
def test_commands_and_the_projects_names_are_offered_anywhere_in_the_project(line, names):
    presets = (
        f'[presets.{name}]\nprovider = "fal"\nendpoint = "a/b"\ninput = {{}}\n' for name in ("video", "image")
    )
    Path("payonce.toml").write_text("".join(presets))
    run("init --local")
    Path("shots").mkdir()
    assert offered(line, "shots") == names


def test_a_config_with_a_mistake_offers_nothing_and_prints_no_error():
    Path("payonce.toml").write_text("[presets.video")
    assert offered("submit --preset ") == []
