"""The real `cdk bootstrap` and `cdk deploy` against ministack, then jobs on the deployed zip.

The stack starts with one deployment of the last release, "Old", which is given work. One `cdk deploy` then
upgrades it, and adds two new ones.
"""

import hashlib
import json
import os
import re
import shlex
import sys
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import pytest
import requests

from payonce.core import limits
from payonce_tools.simulator import Simulator
from tests.infra.commands import CDK, PAYONCE, run
from tests.infra.ministack import PYTHON, ministack
from tests.infra.templates import ROOT, Template
from tests.stack.driver import VIDEO, eventually

pytestmark = [pytest.mark.emulator, pytest.mark.timeout(900)]

# git archive 45b6cfc functions infra clients/payonce_browser | xz -9
RELEASE = ROOT / "tests/upgrades/release-45b6cfc.tar.xz"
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
        self.keys = {}
        (folder / "release").mkdir()
        run("tar", "-xf", RELEASE, cwd=folder / "release")
        packages = os.pathsep.join(str(it) for it in (folder / "release").iterdir())
        self.released_template = self._deploy(["Old"], "released.out", PYTHONPATH=packages)
        self.released_outputs = self.outputs
        self._set_up("Old")
        self._give_work_to_the_release()
        self.template = self._deploy(["Old", "Jobs", "Other"], "cdk.out")
        self._set_up("Jobs")

    def _deploy(self, names, output, **environment):
        app = shlex.join([sys.executable, str(Path(__file__).with_name("ministack_app.py")), *names])
        options = ("--app", app, "--require-approval", "never", "--outputs-file", "outputs.json")
        run(*CDK, "deploy", *options, "--output", output, cwd=self.folder, env=self.environment | environment)
        self.outputs = json.loads((self.folder / "outputs.json").read_text())["PayOnce"]
        return Template(json.loads((self.folder / output / "PayOnce.template.json").read_text()))

    def _set_up(self, name):
        self.payonce(
            "secrets", "set", "sume", "--stack", f"PayOnce/{name}", input=f"{self.provider.api_key}\n"
        )
        self.keys[name] = self.first_key(name)

    def _give_work_to_the_release(self):
        """Two jobs hold the slots and one waits, with a caller's execution asleep on it.

        No step may run during the deploy: ministack answers no call meanwhile, and cannot retry by name.
        """
        provider, states = self.provider, self.client("stepfunctions")
        usual = provider.duration_seconds, provider.hint
        provider.duration_seconds, provider.hint = 10**6, 1800
        for key in ("first", "second"):
            self.create_old(key)
            eventually(lambda key=key: self.old_jobs()[key]["status"] == "running", 240)
        provider.duration_seconds, provider.hint = usual
        self.create_old("third")
        self.caller = states.start_execution(
            stateMachineArn=self.outputs["OldStateMachineArn"],
            input=json.dumps({"idempotency_key": "third", **request_for("third")}),
        )["executionArn"]
        eventually(
            lambda: "follower#" in str(self.client("dynamodb").scan(TableName=self.outputs["OldTableName"]))
        )
        self.released_jobs = self.old_jobs()
        self.released_usage = self.call("GET", "/v1/usage", name="Old").json()["usage"]

    def create_old(self, key):
        return self.call("POST", "/v1/jobs", request_for(key), name="Old", headers={"Idempotency-Key": key})

    def old_jobs(self):
        """On a busy machine, ministack may answer 5xx for a function that is slow to start."""
        for _ in range(5):
            if (reply := self.call("GET", "/v1/jobs", name="Old")).status_code < 500:
                break
        assert reply.status_code == 200, reply.text
        return {it["key"]: it for it in reply.json()["jobs"]}

    def payonce(self, *arguments, **options):
        return run(PAYONCE, *arguments, cwd=self.folder, env=self.environment, **options)

    def first_key(self, name):
        return re.search(
            r"pok_[\w-]+", self.payonce("keys", "create", "--admin", "--stack", f"PayOnce/{name}").stdout
        )[0]

    def client(self, service):
        session = boto3.Session("test", "test", region_name="us-east-1")
        return session.client(service, endpoint_url=self.environment["AWS_ENDPOINT_URL"])

    def call(self, method, path, body=None, *, name="Jobs", key=None, headers=None):
        """By the API's own host name, which ministack routes by and no resolver needs to know."""
        own = {
            "Host": urlsplit(self.outputs[f"{name}ApiUrl"]).netloc,
            "Authorization": f"Bearer {key or self.keys.get(name) or self.keys['Jobs']}",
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


def test_two_deployments_in_one_stack_share_no_keys(deployed):
    assert deployed.call("GET", "/v1/me", name="Other").status_code == 401
    assert deployed.call("GET", "/v1/me", name="Other", key=deployed.first_key("Other")).status_code == 200
    untouched = f"{deployed.outputs['OtherSecretPrefix']}providers/sume"
    stored = deployed.client("secretsmanager").get_secret_value(SecretId=untouched)["SecretString"]
    assert json.loads(stored) == {"api_key": ""}


def test_an_upgrade_replaces_nothing_that_holds_data_and_fits_one_update_of_the_indexes(deployed):
    """ministack would allow more than CloudFormation does, so this reads the templates."""
    before, after = deployed.released_template.resources, deployed.template.resources
    kinds = ("AWS::DynamoDB::Table", "AWS::S3::Bucket")
    kept = {name: it for name, it in before.items() if it["Type"] in kinds}
    assert len(kept) == 3
    for name, resource in kept.items():
        for replacing in ("TableName", "BucketName", "KeySchema", "LocalSecondaryIndexes"):
            assert after[name]["Properties"].get(replacing) == resource["Properties"].get(replacing)
    assert deployed.outputs.items() >= deployed.released_outputs.items()

    def indexes(resources):
        table = resources[next(it for it in kept if "Table" in it)]["Properties"]
        types = {it["AttributeName"]: it["AttributeType"] for it in table["AttributeDefinitions"]}
        return {
            it["IndexName"]: (it, [types[key["AttributeName"]] for key in it["KeySchema"]])
            for it in table["GlobalSecondaryIndexes"]
        }

    old, new = indexes(before), indexes(after)
    assert len(old.keys() ^ new.keys()) <= 1
    assert all(old[name] == new[name] for name in old.keys() & new.keys())


def test_an_upgrade_keeps_the_jobs_in_flight_their_slots_and_todays_usage(deployed):
    """The two watchers sleep through this test. tests/upgrades has executions that wake in each state."""

    def read(path):
        return deployed.call("GET", f"/v1/{path}", name="Old").json()[path]

    def spent(usage):
        return sum(it["jobs"] for it in usage), sum(Decimal(it["usd"]) for it in usage)

    # Only today's functions show tags.
    assert ["tags" in it["first"] for it in (deployed.released_jobs, deployed.old_jobs())] == [False, True]
    assert spent(read("usage")) == spent(deployed.released_usage) == (3, Decimal("1.50"))
    assert [deployed.create_old(key).status_code for key in ("first", "fourth")] == [200, 202]
    assert {key: (it["status"], it["waiting_for"]) for key, it in deployed.old_jobs().items()} == {
        **dict.fromkeys(("first", "second"), ("running", None)),
        **dict.fromkeys(("third", "fourth"), ("queued", "slot")),
    }
    assert read("providers")[0]["in_flight"] == 2
    # The release's three count toward the cap, unless midnight has come between.
    assert deployed.create_old("fifth").status_code == 429 or len(read("usage")) > 1

    for key in ("first", "second"):
        job = deployed.released_jobs[key]
        deployed.provider.finish(job["provider_job_id"])
        # A cancel that comes too late makes payonce look, long before the watcher would.
        deployed.call("POST", f"/v1/jobs/{job['id']}/cancel", {}, name="Old")
    eventually(lambda: all(it["terminal"] for it in deployed.old_jobs().values()), 240)

    jobs = deployed.old_jobs()
    for key, job in jobs.items():
        assert (job["status"], len(job["files"])) == ("succeeded", 1), job
        assert [it.provider_job_id for it in deployed.charges(key)] == [job["provider_job_id"]]
    charged = sum(Decimal(deployed.charges(key)[0].usd) for key in jobs)
    assert (spent(read("usage")), read("providers")[0]["in_flight"]) == ((len(jobs), charged), 0)
    assert deployed.output_of(deployed.caller)["id"] == jobs["third"]["id"]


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
