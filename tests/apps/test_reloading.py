"""`serve` and `dev` take up an edited payonce.toml."""

import tomllib
from contextlib import closing

import pytest

from payonce.core.clock import Clock
from payonce_client import Client, Refused
from payonce_tools.dev import providers
from payonce_tools.terminal.config_file import ConfigFile
from tests.harness import eventually
from tests.homes.project import Project
from tests.stack.driver import SELFIE, SUME, VIDEO


def test_serve_takes_an_edit_and_keeps_it_through_a_wrong_one(tmp_path):
    with closing(Project(tmp_path, "sume", "fal", seconds=0, forked=True)) as project:
        config = tmp_path / "payonce.toml"
        whole = config.read_text()
        config.write_text(whole.partition("[providers.fal]")[0])
        del project.environment["FAL_API_KEY"]
        server, outputs = project.serve()
        client = Client(outputs["api_url"], outputs["api_key"])
        with pytest.raises(Refused, match="no preset 'fal'"):
            client.submit(key="early", preset="fal", params={"prompt": "a fox"})

        config.write_text(whole + "[caps.deployment]\njobs_per_day = 1\n")
        eventually(lambda: "Reloaded" in server.text)
        assert "no provider key for fal" in server.text
        project.run("secrets set fal", given=project.simulators["fal"].api_key)
        client.run(key="one", preset="fal", params={"prompt": "a fox"})

        config.write_text(whole + "[caps.deployment]\njobs_per_dya = 5\n")
        eventually(lambda: "stays in use" in server.text)
        assert "\n  caps.deployment.jobs_per_dya: unknown setting; did you mean jobs_per_day?" in server.text
        with pytest.raises(Refused, match="cap of 1 jobs"):
            client.submit(key="two", preset="fal", params={"prompt": "a fox"})
        assert len(project.simulators["fal"].ledger) == 1


def test_a_file_is_taken_once_and_never_while_it_is_half_written_empty_or_gone(tmp_path, capsys):
    path, taken = tmp_path / "payonce.toml", []
    path.write_text("first")
    watched = ConfigFile(path, lambda it: it.read_text())

    def look(text, times):
        path.unlink() if text is None else path.write_text(text)
        for _ in range(times):
            watched.reload_if_edited(taken.append)

    for text, times in [("first", 3), ("sec", 1), ("second", 4), ("", 4), (None, 4), ("third", 2)]:
        look(text, times)

    assert taken == ["second", "third"]
    assert capsys.readouterr().out.count("stays in use") == 2


@pytest.mark.emulator
def test_dev_takes_a_new_provider_and_its_running_jobs_go_on(deploy):
    stack = deploy(SUME)
    sume = stack.simulators["sume"]
    running = stack.until(stack.submit(VIDEO), "running", "succeeded")

    stack.reconfigure(tomllib.loads(SUME + SELFIE))

    stack.until(stack.submit({"preset": "colors", "upload_id": stack.upload()}), "succeeded")
    stack.until(running, "succeeded")
    assert stack.simulators["sume"] is sume
    assert len(sume.ledger) == len(stack.simulators["selfie"].ledger) == 1


def test_a_simulator_is_replaced_only_when_its_description_changes():
    def set_up(toml, earlier=None):
        return providers.set_up(tomllib.loads(toml), {}, Clock(), all_builtins=False, earlier=earlier)

    first = set_up(SUME + SELFIE)
    second = set_up(SUME + SELFIE.replace("/tasks", "/v2/tasks"), first)
    same = {name: it is first.simulators[name] for name, it in second.simulators.items()}
    for simulator in {*first.simulators.values(), *second.simulators.values()}:
        simulator.stop()
    assert same == {"sume": True, "selfie": False}
