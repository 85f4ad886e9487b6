"""`payonce init --provider`."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from payonce.config.load import load_config
from payonce.core import presets, shell
from payonce.providers import usual_keys
from payonce.providers.description import builtin_names
from payonce_tools.commands import starter
from payonce_tools.doctor.prices import unpriced_presets
from tests.stack.command_line import environment, run


def test_every_built_in_provider_has_starter_presets():
    assert starter.providers() == builtin_names()


@pytest.mark.parametrize("provider", starter.providers())
def test_each_starter_preset_has_a_price_and_runs(provider, deploy):
    said = run(f"init --local --provider {provider}").stdout
    config = load_config(Path("payonce.toml"))
    assert f"export {usual_keys.VARIABLES.get(provider, f'{provider.upper()}_API_KEY')}=" in said
    assert f"--preset {next(iter(config.presets))} " in said
    # These presets bill by time, which no request states.
    unpriced = [name for name in config.presets if provider == "runpod" or name == "transcribe"]
    assert (list(config.providers), unpriced_presets(config)) == ([provider], unpriced)
    assert ("about $" in said) == (next(iter(config.presets)) not in unpriced)

    stack, jobs = deploy(Path("payonce.toml").read_text(), speed=1000), []
    for name, preset in config.presets.items():
        params = {param: "A fox" for param, it in preset.params.items() if it.required}
        file = {"upload_id": stack.upload()} if presets.takes_file(preset) else {}
        jobs.append(stack.submit({"preset": name, "params": params, **file}))
    for name, job in zip(config.presets, jobs, strict=True):
        done = stack.until(job, "succeeded")
        assert done["output"]["text"] if provider == "assemblyai" else done["files"], name
    assert len(stack.provider.books.ledger) == len(jobs)


def test_a_cdk_project_gets_them_too():
    assert "payonce secrets set fal" in run("init --provider fal").stdout
    assert list(load_config(Path("payonce.toml")).providers) == ["fal"]


def test_a_config_that_is_there_is_kept_and_the_presets_are_shown():
    Path("payonce.toml").write_text("[providers.sume]")
    assert 'provider = "luma"' in run("init --local --provider luma").stdout
    assert Path("payonce.toml").read_text() == "[providers.sume]"
    assert "--preset" not in run("init --local").stdout


def test_an_unknown_provider_writes_nothing():
    assert "replicate" in run("init --local --provider ../app", exits=2).stderr
    assert list(Path().iterdir()) == []


def test_a_sibling_of_a_project_is_not_inside_it(monkeypatch):
    run("init --local first")
    monkeypatch.chdir("first")
    run("init --local ../second")
    assert "a data folder already" in run("init --local ../second/inner", exits=1).stderr


def test_on_windows_the_key_is_set_as_powershell_does_it(monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    assert "$env:FAL_KEY = '...'" in run("init --local --provider fal").stdout


def test_on_windows_no_variable_is_expanded_in_an_argument(tmp_path):
    program = """
import os, typer.core
from payonce_tools.cli import main
class Windows:
    name = "nt"
    def __getattr__(self, name):
        return getattr(os, name)
typer.core.os = Windows()
main()
"""
    command = [sys.executable, "-c", program, "init", "--local", "$SECRET"]
    subprocess.run(command, cwd=tmp_path, env=environment(SECRET="leaked"), check=True, capture_output=True)
    assert [path.name for path in tmp_path.iterdir()] == ["$SECRET"]


def test_serve_starts_no_data_folder_beside_a_deployment():
    run("init")
    assert "payonce init --local" in run("serve --port 0", exits=1).stderr
    assert not Path(".payonce").exists()
