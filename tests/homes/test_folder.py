"""Making the data folder, finding it, and leaving it for AWS."""

import hashlib
import json
import stat
import subprocess
from pathlib import Path

import pytest

from payonce.core.errors import TransientError
from payonce.homes.aws.bucket import S3Bucket
from payonce.homes.embedded.folder import FORMAT
from payonce_client import Client
from payonce_tools.demo.story import PHOTO
from payonce_tools.dev import emulator
from payonce_tools.host.migration import Destination
from tests.stack.command_line import run, run_json


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {it: (it.stat().st_mtime_ns, it.is_file() and it.read_bytes()) for it in Path(folder).rglob("*")}


def test_init_makes_a_private_folder_that_git_ignores_and_that_keeps_its_identity():
    subprocess.run(["git", "init", "-q"], check=True)
    run("init --local")
    identity = Path(".payonce/folder.json").read_text()
    run("init --local")
    run("list")

    assert stat.S_IMODE(Path(".payonce").stat().st_mode) == 0o700
    assert subprocess.check_output(["git", "status", "--porcelain"], text=True) == "?? payonce.toml\n"
    assert Path(".payonce/folder.json").read_text() == identity
    run("init --local other --yes")
    assert json.loads(Path("other/.payonce/folder.json").read_text())["deployment"] not in identity
    assert "MODEL" not in Path("payonce.toml").read_text()


def test_commands_find_the_folder_above_and_with_none_they_refuse(monkeypatch):
    assert "payonce init --local" in run("list", exits=1).stderr
    assert list(Path().iterdir()) == []
    run("init --local")
    Path("deep/down").mkdir(parents=True)
    monkeypatch.chdir("deep/down")

    assert "image" in run("presets").stdout
    assert "paid for again here" in run("init --local", exits=1).stderr


def test_init_asks_first_in_a_cdk_project():
    run("init")
    assert "CDK project" in run("init --local", exits=1).stderr
    assert not Path(".payonce").exists()


@pytest.mark.parametrize(
    "line", ["list", "submit --preset image -p prompt=fox", "init --local", "serve --port 0"]
)
@pytest.mark.parametrize(
    ("identity", "complaint"), [(json.dumps({"format": FORMAT + 1}), "Upgrade payonce"), ("{", "is damaged")]
)
def test_a_newer_or_damaged_folder_is_refused_untouched(line, identity, complaint):
    run("init --local")
    run("list")
    Path(".payonce/folder.json").write_text(identity)
    before = contents(".payonce")

    assert complaint in run(line, exits=1).stderr
    assert contents(".payonce") == before


@pytest.mark.emulator
def test_migrating_carries_everything_once_reports_clashes_and_seals_the_folder(
    new_project, deploy, monkeypatch
):
    project = new_project("luma", seconds=0)
    config = project.path / "payonce.toml"
    photo = 'provider = "luma"\ninput = { image = "{{file_url}}", prompt = "[fail]" }'
    config.write_text(f"{config.read_text()}[presets.photo]\n{photo}")
    monkeypatch.setenv("LUMA_API_KEY", project.provider.api_key)
    stack = deploy(config.read_text(), environment=project.environment)
    home = stack.services.home
    destination = Destination(stack.api_url, home.table, home.inbox, home.results)
    monkeypatch.setattr(
        "payonce_tools.connection.aws.migration_destination", lambda name: (destination, ["luma"])
    )

    submit = "submit --preset luma -p prompt={0} --key {0} --wait".format
    done = run_json(submit("long" * 5) + f" --metadata '{json.dumps({'note': 'x' * 3000})}'")
    failed = run_json(f"submit --preset photo --file {PHOTO} --key photo", exits=3)
    run(submit("both"))
    theirs = run_json(submit("both"), stack)
    app_key = run("keys create --owner app").stdout.strip()
    project.provider.duration_seconds = 3600
    run_json(submit("active") + " --timeout 2", exits=5)
    assert "active jobs: 1" in run("migrate --stack Mine", exits=1).stderr
    project.provider.duration_seconds = 0
    project.provider.finish()
    run(submit("active"))

    first, again = run_json("migrate --stack Mine"), run_json("migrate --stack Mine")
    assert [(it["carried"], it["there_already"]) for it in (first, again)] == [(3, 0), (0, 3)]
    assert [it["key"] for it in first["held_by_both"]] == ["both"]

    client = Client(stack.api_url, stack.api_key)
    assert client.get(theirs["id"]).provider_job_id == theirs["provider_job_id"]
    assert client.get(done["id"]).metadata == done["metadata"]
    saved = client.download(done["id"], "out")[0]
    assert hashlib.sha256(saved.read_bytes()).hexdigest() == done["files"][0]["sha256"]
    assert run_json(submit("active"), stack)["created"] is False
    assert Client(stack.api_url, app_key).me().owner == "app"
    assert sum(spend.jobs for spend in client.usage().usage) == len(project.provider.ledger) == 5
    assert [(row.group, row.attempts) for row in client.spend(by=["preset"]).rows] == [
        ({"preset": "luma"}, 4),
        ({"preset": "photo"}, 1),
    ]

    assert stack.api_url in run(submit("new"), exits=1).stderr
    assert stack.api_url in run(f"retry {failed['id']}", exits=1).stderr
    # The job can be sent again, so its upload has moved with it.
    assert run_json(f"retry {failed['id']} --wait", stack, exits=3)["provider_job_id"]
    assert len(project.provider.ledger) == 6


@pytest.mark.emulator
@pytest.mark.parametrize(("blow", "code"), [(TransientError("S3 is down."), 1), (KeyboardInterrupt(), 130)])
def test_a_migration_to_a_stack_that_is_cut_short_says_so_and_goes_on(
    new_project, deploy, monkeypatch, blow, code
):
    project = new_project("luma", seconds=0)
    monkeypatch.setenv("LUMA_API_KEY", project.provider.api_key)
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator.endpoint())
    stack = deploy((project.path / "payonce.toml").read_text(), environment=project.environment)
    home, name = stack.services.home, f"Stack{code}"
    outputs = {
        "ApiUrl": stack.api_url,
        "TableName": stack.settings.table,
        "InboxBucket": home.inbox.name,
        "ResultsBucket": home.results.name,
        "SecretPrefix": "payonce/any/",
        "Providers": "luma",
    }
    template = {
        "Resources": {"Topic": {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": name}}},
        "Outputs": {f"Jobs{key}": {"Value": value} for key, value in outputs.items()},
    }
    cloudformation = emulator.session().client("cloudformation", endpoint_url=emulator.endpoint())
    cloudformation.create_stack(StackName=name, TemplateBody=json.dumps(template))
    Path("rows.csv").write_text("prompt\na\nb\nc")
    batch = "batch rows.csv --preset luma --yes --wait --download {}".format
    run(batch("here"))

    def write(bucket, key, *more, usual=S3Bucket.write):
        if run_of_luck and run_of_luck.pop():
            return usual(bucket, key, *more)
        raise blow

    run_of_luck = [True] * 3
    with monkeypatch.context() as failing:
        failing.setattr(S3Bucket, "write", write)
        said = run(f"migrate --stack {name}", exits=code).stderr
    assert "Run this again" in said
    assert "payonce migrate" in run(batch("early"), stack, exits=1).output
    run("submit --preset luma -p prompt=other --key not-the-folders --wait", stack)
    counts = run_json(f"migrate --stack {name}")
    assert counts["carried"] + counts["there_already"] == 3

    run(batch("there"), stack)
    assert sorted(charge.body["prompt"] for charge in project.provider.ledger) == ["a", "b", "c", "other"]
    here, there = (
        {it.name: it.read_bytes() for it in Path(name).glob("[!.]*")} for name in ("here", "there")
    )
    assert (here, len(here)) == (there, 3)


@pytest.mark.emulator
def test_dev_warns_only_where_it_would_spend_real_money_from_memory(new_project, deploy):
    project = new_project("luma")
    config = (project.path / "payonce.toml").read_text() + "[providers.sume]"
    stack = deploy(config, environment=project.environment)
    Path("rows.csv").write_text("prompt\na fox")

    for line in (
        "submit --preset luma -p prompt=fox",
        "submit --provider luma --input {}",
        "batch rows.csv --preset luma --yes",
    ):
        assert "keeps its jobs in memory" in run(line, stack).stderr
    assert "memory" not in run("submit --provider sume --input {}", stack).stderr
