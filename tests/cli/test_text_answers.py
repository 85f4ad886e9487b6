"""Text answers at the command line, from a server on loopback that is given only by its address."""

import pytest

from payonce_tools.simulator import Canned, Simulator
from tests.homes.project import Project

CONFIG = """
[providers.local]
extends = "openai"
base_url = "{base_url}"
[presets.ask]
provider = "local"
endpoint = "chat/completions"
input = {{ model = "m", messages = [{{ role = "user", content = "{{{{prompt}}}}" }}] }}
params.prompt = {{ type = "string" }}
"""


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project", forked=True)
    made.simulators["local"] = server = Simulator("openai").start()
    server.dialect.objection = lambda request: None  # This server asks for no key.
    made.write("payonce.toml", CONFIG.format(base_url=server.base_url))
    yield made
    made.close()


def test_an_answer_is_shown_line_by_line_and_downloaded_as_it_came(project):
    text = "Première\n\x1b[2Jsecond\n"
    reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
    project.provider.inject("submit", Canned(200, reply))
    shown = project.run("submit --preset ask -p prompt=hi --key a --wait").text
    assert shown[shown.index("Text  ") :].split()[:3] == ["Text", "Première", r"\x1b[2Jsecond"]
    (job,) = project.jobs().values()
    project.run(f"download {job['id']} out")
    assert list(project.files("out").values()) == [text.encode()]
    assert "authorization" not in project.provider.received("submit")[0].headers


def test_running_a_sheet_again_does_not_pay_again_for_an_answer_that_was_cut_off(project):
    project.write("rows.csv", "prompt\nwhole\n[cut-off]\n")
    for _ in range(2):
        project.run("batch rows.csv --preset ask --yes --download out", 3)
    assert sorted(project.statuses().values()) == ["failed", "succeeded"]
    assert len(project.ledger) == 2
    (failed,) = (job for job in project.jobs().values() if job["status"] == "failed")
    project.run(f"download {failed['id']} partial", 0, 3)
    assert [text[:11] for text in project.files("partial").values()] == [b"A simulated"]
