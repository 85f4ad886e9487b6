"""The real `cdk bootstrap` and `cdk deploy` against ministack, then jobs on the deployed zip.

Each release is deployed in a stack of its own, and given work. One `cdk deploy` then upgrades both, and adds
a new deployment, "Jobs", beside the first.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import pytest
import requests

from payonce.core import limits
from payonce_tools.simulator import Simulator
from tests.harness import eventually
from tests.infra.commands import CDK, PAYONCE
from tests.infra.ministack import PYTHON, ministack
from tests.infra.templates import Template
from tests.programs import ROOT, run
from tests.stack.driver import VIDEO

pytestmark = [pytest.mark.emulator, pytest.mark.timeout(900)]

# Each of these deployments starts as an earlier release, whose archive is made with:
# git archive COMMIT functions infra clients/payonce_browser | xz -9
RELEASES = {"First": "45b6cfc", "Second": "01d4e96"}
STACKS = {"First": "PayOnce", "Second": "Another", "Jobs": "PayOnce"}
on_each_release = pytest.mark.parametrize("name", RELEASES)
CONFIG = """
[providers.sume]
base_url = "{base_url}"
webhooks = false
first_wait_seconds = 1
max_in_flight = 2
estimate_usd = "0.50"

[caps.deployment]
jobs_per_day = 4

[presets.animate]
provider = "sume"
input = {{ model = "test-model", prompt = "move", image_url = "{{{{file_url}}}}" }}
"""


def request_for(prompt):
    return {"provider": "sume", "input": {"model": "test-model", "prompt": prompt}}


class Deployed:
    def __init__(self, folder, environment, provider):
        self.folder, self.environment, self.provider = folder, environment, provider
        (folder / "payonce.toml").write_text(CONFIG.format(base_url=provider.base_url))
        run(*CDK, "bootstrap", "aws://000000000000/us-east-1", cwd=folder, env=environment)
        self.keys, self.outputs, self.callers, self.released_jobs, self.released_usage = {}, {}, {}, {}, {}
        with ThreadPoolExecutor() as pool:
            self.released_templates = dict(
                zip(RELEASES, pool.map(self._deploy_release, RELEASES), strict=True)
            )
        self.released_outputs = dict(self.outputs)
        for name in RELEASES:
            self._give_work_to_the_release(name)
        self._deploy(STACKS, "cdk.out")
        self.secret_when_new = self.stored_secret("Jobs")
        self._set_up("Jobs")

    def _deploy_release(self, name):
        (source := self.folder / name).mkdir()
        run("tar", "-xf", ROOT / f"tests/upgrades/release-{RELEASES[name]}.tar.xz", cwd=source)
        self._deploy([name], f"{name}.out", PYTHONPATH=os.pathsep.join(map(str, source.iterdir())))
        self._set_up(name)
        return self.template(name, f"{name}.out")

    def _deploy(self, names, output, **environment):
        paths = (f"{STACKS[name]}/{name}" for name in names)
        app = shlex.join([sys.executable, str(Path(__file__).with_name("ministack_app.py")), *paths])
        outputs = self.folder / f"{output}.json"
        options = ("--app", app, "--all", "--concurrency", "2", "--require-approval", "never")
        files = ("--outputs-file", outputs, "--output", output)
        run(*CDK, "deploy", *options, *files, cwd=self.folder, env=self.environment | environment)
        for of_one_stack in json.loads(outputs.read_text()).values():
            self.outputs.update(of_one_stack)

    def template(self, name, output="cdk.out"):
        return Template(json.loads((self.folder / output / f"{STACKS[name]}.template.json").read_text()))

    def _set_up(self, name):
        stack = ("--stack", f"{STACKS[name]}/{name}")
        self.payonce("secrets", "set", "sume", *stack, input=f"{self.provider.api_key}\n")
        self.keys[name] = re.search(r"pok_[\w-]+", self.payonce("keys", "create", "--admin", *stack).stdout)[
            0
        ]

    def _give_work_to_the_release(self, name):
        """Starts two jobs that hold the slots, and a third that waits with a caller's execution asleep on it.

        No step may run during the deploy: ministack answers no call meanwhile, and cannot retry by name.
        """
        provider, states = self.provider, self.client("stepfunctions")
        usual = provider.duration_seconds, provider.hint
        provider.duration_seconds, provider.hint = 10**6, 1800
        for key in ("first", "second"):
            self.create(name, key)
            eventually(lambda key=key: self.jobs(name)[key]["status"] == "running", 240)
        provider.duration_seconds, provider.hint = usual
        self.create(name, "third")
        self.callers[name] = states.start_execution(
            stateMachineArn=self.outputs[f"{name}StateMachineArn"],
            input=json.dumps({"idempotency_key": "third", **request_for(f"{name} third")}),
        )["executionArn"]
        table = self.outputs[f"{name}TableName"]
        eventually(lambda: "follower#" in str(self.client("dynamodb").scan(TableName=table)))
        self.released_jobs[name] = self.jobs(name)
        self.released_usage[name] = self.call("GET", "/v1/usage", name=name).json()["usage"]

    def create(self, name, key):
        body = request_for(f"{name} {key}")
        return self.call("POST", "/v1/jobs", body, name=name, headers={"Idempotency-Key": key})

    def jobs(self, name):
        """Returns a deployment's jobs by key.

        It tries again after a 5xx, which on a busy machine ministack may answer for a function that is slow
        to start.
        """
        for _ in range(5):
            if (reply := self.call("GET", "/v1/jobs", name=name)).status_code < 500:
                break
        assert reply.status_code == 200, reply.text
        return {it["key"]: it for it in reply.json()["jobs"]}

    def stored_secret(self, name):
        secret = f"{self.outputs[f'{name}SecretPrefix']}providers/sume"
        return json.loads(self.client("secretsmanager").get_secret_value(SecretId=secret)["SecretString"])

    def payonce(self, *arguments, **options):
        return run(PAYONCE, *arguments, cwd=self.folder, env=self.environment, **options)

    def client(self, service):
        session = boto3.Session("test", "test", region_name="us-east-1")
        return session.client(service, endpoint_url=self.environment["AWS_ENDPOINT_URL"])

    def call(self, method, path, body=None, *, name="Jobs", key=None, headers=None):
        """Calls the API with its host name in a header, which ministack routes by and no resolver needs."""
        own = {
            "Host": urlsplit(self.outputs[f"{name}ApiUrl"]).netloc,
            "Authorization": f"Bearer {key or self.keys[name]}",
        }
        url = self.environment["AWS_ENDPOINT_URL"] + path
        return requests.request(method, url, json=body, headers=own | (headers or {}), timeout=120)

    def ended(self, job_id):
        def job_if_ended():
            job = self.call("GET", f"/v1/jobs/{job_id}").json()
            return job if job.get("terminal") or job.get("needs_attention") else None

        return eventually(job_if_ended, 240)

    def output_of(self, execution):
        states = self.client("stepfunctions")
        eventually(lambda: states.describe_execution(executionArn=execution)["status"] != "RUNNING", 240)
        return json.loads(states.describe_execution(executionArn=execution)["output"])

    def charges(self, prompt):
        return [it for it in self.provider.ledger if it.body["prompt"] == prompt]


@pytest.fixture(scope="module")
def deployed(installs):
    provider = Simulator("sume", duration_seconds=2).start()
    try:
        with ministack(installs) as environment:
            yield Deployed(installs, environment, provider)
    finally:
        provider.stop()


def test_a_job_from_the_api_is_charged_once_and_its_file_is_saved(deployed):
    replies = [deployed.call("POST", "/v1/jobs", VIDEO, headers={"Idempotency-Key": "k1"}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [202, 200], replies[0].text

    job = deployed.ended(replies[0].json()["id"])

    assert job["status"] == "succeeded", job
    assert [it.provider_job_id for it in deployed.charges("a cat")] == [job["provider_job_id"]]
    (file,) = job["files"]
    assert file["bucket"] == deployed.outputs["JobsResultsBucket"]
    assert hashlib.sha256(requests.get(file["url"], timeout=60).content).hexdigest() == file["sha256"]
    # This route belongs to the other function behind the API.
    assert deployed.call("POST", f"/v1/jobs/{job['id']}/cancel", {}).json()["cancel"] == "refused"


def test_a_file_in_the_inbox_is_charged_once_and_reaches_the_provider(deployed):
    photo = b"a photo"
    deployed.client("s3").put_object(
        Bucket=deployed.outputs["JobsInboxBucket"], Key="inbox/animate/me.jpg", Body=photo
    )

    def from_the_inbox():
        return [job for job in deployed.call("GET", "/v1/jobs").json()["jobs"] if job["preset"] == "animate"]

    (found,) = eventually(from_the_inbox, 240)
    job = deployed.ended(found["id"])

    assert job["status"] == "succeeded", job
    (charge,) = deployed.charges("move")
    assert charge.provider_job_id == job["provider_job_id"]
    assert requests.get(charge.body["image_url"], timeout=60).content == photo


def test_the_doctor_proves_the_deployment_and_names_a_trigger_that_is_switched_off(deployed):
    def doctor(patience):
        # ministack's API has a name under localhost, which not every machine's resolver knows.
        script = f"""
import socket
from payonce_tools import cli
from payonce_tools.doctor import end_to_end, on_aws
resolve, drop = socket.getaddrinfo, on_aws._drop_a_file
socket.getaddrinfo = lambda host, *more, **named: resolve("127.0.0.1", *more, **named)
on_aws._drop_a_file = lambda *it: setattr(end_to_end, "PATIENCE_SECONDS", {patience}) or drop(*it)
cli.main()
"""
        command = (
            sys.executable,
            "-c",
            script,
            "doctor",
            "--end-to-end",
            "--stack",
            "PayOnce/Jobs",
            "--json",
        )
        done = subprocess.run(
            command, cwd=deployed.folder, env=deployed.environment, capture_output=True, check=False
        )
        assert done.stdout, done.stderr
        return {it["check"]: it for it in json.loads(done.stdout)["findings"]}

    def problems(findings):
        return {check: it["message"] for check, it in findings.items() if it["status"] == "problem"}

    before = len(deployed.provider.ledger), deployed.call("GET", "/v1/usage").json()["usage"]
    findings = doctor(240)
    assert (problems(findings), findings.keys() >= {"erase", "inbox", "alarms"}) == ({}, True)

    events = deployed.client("events")
    (rule,) = (
        listed["Name"]
        for listed in events.list_rules()["Rules"]
        if deployed.outputs["JobsInboxBucket"] in listed.get("EventPattern", "")
    )
    events.disable_rule(Name=rule)
    try:
        assert list(problems(doctor(10))) == ["inbox"]
    finally:
        events.enable_rule(Name=rule)
    assert (len(deployed.provider.ledger), deployed.call("GET", "/v1/usage").json()["usage"]) == before


def test_two_deployments_in_one_stack_share_no_keys(deployed):
    assert deployed.call("GET", "/v1/me", name="First", key=deployed.keys["Jobs"]).status_code == 401
    assert deployed.call("GET", "/v1/me", name="First").status_code == 200
    assert deployed.secret_when_new == {"api_key": ""} != deployed.stored_secret("First")


@on_each_release
def test_an_upgrade_replaces_nothing_that_holds_data_and_fits_one_update_of_the_indexes(deployed, name):
    """ministack would allow more than CloudFormation does, so this reads the templates."""
    before, after = deployed.released_templates[name].resources, deployed.template(name).resources
    kinds = ("AWS::DynamoDB::Table", "AWS::S3::Bucket")
    kept = {logical_id: it for logical_id, it in before.items() if it["Type"] in kinds}
    assert len(kept) == 3
    for logical_id, resource in kept.items():
        for replacing in ("TableName", "BucketName", "KeySchema", "LocalSecondaryIndexes"):
            assert after[logical_id]["Properties"].get(replacing) == resource["Properties"].get(replacing)
    assert deployed.outputs.items() >= deployed.released_outputs.items()

    def indexes(resources):
        table = resources[next(it for it in kept if "Table" in it)]["Properties"]
        types = {it["AttributeName"]: it["AttributeType"] for it in table["AttributeDefinitions"]}
        return {
            index["IndexName"]: (index, [types[key["AttributeName"]] for key in index["KeySchema"]])
            for index in table["GlobalSecondaryIndexes"]
        }

    old, new = indexes(before), indexes(after)
    assert len(old.keys() ^ new.keys()) <= 1
    assert all(old[name] == new[name] for name in old.keys() & new.keys())


@on_each_release
def test_an_upgrade_keeps_the_jobs_in_flight_their_slots_and_todays_usage(deployed, name):
    """The two watchers sleep through this test. tests/upgrades has executions that wake in each state."""

    def read(path):
        return deployed.call("GET", f"/v1/{path}", name=name).json()[path]

    def spent(usage):
        return sum(it["jobs"] for it in usage), sum(Decimal(it["usd"]) for it in usage)

    # Only today's functions refuse a parameter that they do not know.
    assert deployed.call("GET", "/v1/jobs?unknown=1", name=name).status_code == 400
    assert spent(read("usage")) == spent(deployed.released_usage[name]) == (3, Decimal("1.50"))
    assert [deployed.create(name, key).status_code for key in ("first", "fourth")] == [200, 202]
    assert {key: (it["status"], it["waiting_for"]) for key, it in deployed.jobs(name).items()} == {
        **dict.fromkeys(("first", "second"), ("running", None)),
        **dict.fromkeys(("third", "fourth"), ("queued", "slot")),
    }
    assert read("providers")[0]["in_flight"] == 2
    # The release's three jobs count toward the cap, unless midnight has come between.
    assert deployed.create(name, "fifth").status_code == 429 or len(read("usage")) > 1

    for key in ("first", "second"):
        job = deployed.released_jobs[name][key]
        deployed.provider.finish(job["provider_job_id"])
        # A cancel that comes too late makes payonce look, long before the watcher would.
        deployed.call("POST", f"/v1/jobs/{job['id']}/cancel", {}, name=name)
    eventually(lambda: all(it["terminal"] for it in deployed.jobs(name).values()), 240)

    jobs = deployed.jobs(name)
    for key, job in jobs.items():
        assert (job["status"], len(job["files"])) == ("succeeded", 1), job
        assert [it.provider_job_id for it in deployed.charges(f"{name} {key}")] == [job["provider_job_id"]]
    charged = sum(Decimal(deployed.charges(f"{name} {key}")[0].usd) for key in jobs)
    assert (spent(read("usage")), read("providers")[0]["in_flight"]) == ((len(jobs), charged), 0)
    assert deployed.output_of(deployed.callers[name])["id"] == jobs["third"]["id"]


def test_a_callers_execution_ends_with_the_outcome(deployed):
    started = deployed.client("stepfunctions").start_execution(
        stateMachineArn=deployed.outputs["JobsStateMachineArn"],
        input=json.dumps({"idempotency_key": "own", **request_for("own")}),
    )
    outcome = deployed.output_of(started["executionArn"])
    assert (outcome["status"], len(outcome["files"]), len(deployed.charges("own"))) == ("succeeded", 1, 1)


def test_the_functions_cannot_see_the_checkout(deployed):
    done = run(PYTHON, "-c", "import payonce", cwd=deployed.folder, env=deployed.environment, succeeds=False)
    assert "No module named 'payonce'" in done.stderr


def test_the_bundle_needs_nothing_but_the_standard_library_and_is_precompiled(deployed):
    """ministack's own boto could stand in for a piece that the bundle lacks, and Lambda's could too."""
    (bundle,) = (deployed.folder / "cdk.out").glob("asset.*")
    sources = "".join(it.read_text("utf-8") for it in (ROOT / "functions").rglob("*.py"))
    services = sorted(set(re.findall(r'\.(?:client|call)\(\s*"([\w-]+)"', sources)))
    script = f"""
import importlib, pkgutil, sys
sys.path.insert(0, {str(bundle)!r})
import jwt.algorithms, payonce, payonce_browser
from payonce.homes.aws.clients import Aws
names = [it.name for it in pkgutil.walk_packages(payonce.__path__, "payonce.")]
modules = [importlib.import_module(name) for name in names]
assert jwt.algorithms.has_crypto
print(len([Aws().client(it) for it in {services}]), sum(hasattr(it, "handler") for it in modules))
"""
    environment = deployed.environment | {"AWS_DEFAULT_REGION": "us-east-1"}

    done = run(sys.executable, "-I", "-S", "-B", "-c", script, cwd=deployed.folder, env=environment)

    assert done.stdout.split() == [str(len(services)), str(len(limits.FUNCTION_SECONDS))]
    assert len(list(bundle.rglob("*.pyc"))) == len(list(bundle.rglob("*.py")))
    assert not any(str(ROOT).encode() in it.read_bytes() for it in bundle.rglob("*") if it.is_file())
