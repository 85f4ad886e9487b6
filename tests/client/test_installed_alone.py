"""The client as an app installs it without the service, in a clean environment."""

import shutil
import sys
import tomllib

import pytest
from uv import find_uv_bin

from tests.programs import ROOT, commit_all, run
from tests.samples import media
from tests.stack.command_line import environment
from tests.stack.driver import SELFIE

UV = find_uv_bin()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Installs from a git URL, which builds the same wheel as `pip wheel` does."""
    folder = tmp_path_factory.mktemp("alone")
    source, python = folder / "source", folder / "venv/bin/python"
    shutil.copytree(ROOT / "clients", source / "clients", ignore=shutil.ignore_patterns("__pycache__"))
    commit_all(source)
    run(UV, "venv", "--python", sys.executable, folder / "venv", cwd=folder)
    wanted = f"payonce-client @ git+{source.as_uri()}#subdirectory=clients"
    run(
        UV, "pip", "install", "--python", python, "--constraint", ROOT / "constraints.txt", wanted, cwd=folder
    )
    return python


def test_it_has_payonces_version_and_lower_bounds():
    whole, alone = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "clients")
    )
    assert (alone["version"], alone["requires-python"]) == (whole["version"], whole["requires-python"])
    assert set(alone["dependencies"]) <= {wanted.partition(",")[0] for wanted in whole["dependencies"]}


def test_it_brings_only_a_few_packages(python, tmp_path):
    listed = run(UV, "pip", "list", "--python", python, "--format", "freeze", cwd=tmp_path).stdout
    of_requests = {"requests", "certifi", "charset-normalizer", "idna", "urllib3"}
    names = {line.partition("==")[0] for line in listed.splitlines()}
    assert names == {"payonce-client", "filetype", "msgspec", "tenacity", *of_requests}


def test_it_uploads_runs_and_reads_a_job_at_a_deployment(python, deploy, tmp_path):
    stack = deploy(SELFIE)
    (tmp_path / "photo").write_bytes(media.IMAGE.data)
    program = (
        "from payonce_client import AsyncClient, Client; client = Client();"
        "print(len(client.read(client.run(key='order-1', preset='colors', file='photo'))))"
    )
    printed = run(python, "-I", "-c", program, cwd=tmp_path, env=environment(stack)).stdout
    assert (int(printed), len(stack.provider.ledger)) == (len(stack.provider.result_of().data), 1)


def test_beside_a_data_folder_it_says_what_to_install(python, tmp_path):
    (tmp_path / ".payonce").mkdir()
    program = (
        "from payonce_client import Client, PayonceError\n"
        "try: Client().me()\n"
        "except PayonceError as error: print(error.code, error)"
    )
    printed = run(python, "-I", "-c", program, cwd=tmp_path, env=environment(None)).stdout
    assert printed.startswith("not_configured")
    assert "needs the `payonce` package" in printed
