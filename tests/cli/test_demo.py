import hashlib
import json
import re
from pathlib import Path

import pytest

from payonce_tools.demo import story
from payonce_tools.simulator import encoders
from payonce_tools.terminal.exits import Failure
from tests.stack.command_line import environment

pytestmark = pytest.mark.emulator


def test_the_demo_saves_both_results_and_shows_one_charge_each(spawn):
    Path("payonce-demo").mkdir()
    Path("payonce-demo/sume-video-1.mp4").write_text("from an earlier run")
    # The simulator would refuse this key.
    demo = spawn("demo", environment(SELFIE_API_KEY="must-not-be-used"))

    assert demo.wait() == 0, demo.text
    assert "kill -9" in demo.text
    assert re.findall(r"(sume|selfie) +(\d) +(\d) ", demo.text) == [("sume", "2", "1"), ("selfie", "1", "1")]
    video = Path("payonce-demo/sume-video-1.mp4").read_bytes()
    # The video holds the id of its job, from which the simulator drew it.
    assert video == encoders.mp4(re.search(rb"job_[0-9a-f-]{36}", video)[0].decode())
    report = json.loads(Path("payonce-demo/selfie-report.json").read_text())
    assert report["input_sha256"] == hashlib.sha256(story.PHOTO.read_bytes()).hexdigest()


def test_the_demo_fails_if_a_provider_charges_twice():
    simulators = story.simulate()
    simulators["sume"].honours_keys = False
    with pytest.raises(Failure) as failure:
        story.run(Path("out"), simulators)
    assert "sume made 2 charges" in failure.value.hints[0]
