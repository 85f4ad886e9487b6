"""Drives a deployment from outside, as its users do. `Driver` runs it on the embedded home."""

import tempfile
import tomllib
import uuid
from collections import Counter
from dataclasses import replace
from functools import cached_property
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path

import pytest
import requests

from payonce.core.clock import Clock
from payonce.homes.embedded.bucket import ROUTE
from payonce.homes.embedded.folder import Folder
from payonce.homes.embedded.secrets import variable
from payonce.net.web import Web
from payonce_tools.dev import providers
from payonce_tools.host.host import Host, open_home
from payonce_tools.host.server import Server
from tests.harness import Harness, eventually

on_both_homes = pytest.mark.parametrize(
    "deploy", ["embedded", pytest.param("aws", marks=pytest.mark.emulator)], indirect=True
)

# This describes a user's own provider. With no base_url, the stack simulates it.
SELFIE = """
[providers.selfie]
interval_seconds = 3
[providers.selfie.submit]
path = "/tasks"
id = "data.task_id"
rejected = "code == `400`"
[providers.selfie.poll]
path = "/tasks/{id}"
state = "data.status"
running = ["pending"]
succeeded = ["done"]
failed = ["failed"]
transient = "code == `500`"
output = "data.report"
files = "data.image_url"

[presets.colors]
provider = "selfie"
input = { imageUrl = "{{file_url}}", type = "color_analysis", lang = "{{lang}}" }
params = { lang = { type = "string", default = "en" } }
"""
SUME = "[providers.sume]\n"
# With no webhooks, only the workflow's own polls move a job.
POLLED_SUME = "[providers.sume]\nwebhooks = false\n"
VIDEO = {"provider": "sume", "input": {"model": "test-model", "prompt": "a cat"}}
ANALYSIS = {"provider": "selfie", "input": {"type": "color_analysis"}}
# These polls are so far apart that only a webhook can end a job within a test.
RARE_POLLS = "[polling]\nmin_interval_seconds = 3600\ndeadline_seconds = 600000\n"


class User(Harness):
    """What a caller can do on either home."""

    @cached_property
    def http(self):
        session = requests.Session()
        session.trust_env = False
        session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=()))  # No call may rely on another.
        return session

    def call(self, method, path, body=None, *, token=None, headers=None, **options):
        sent = {"Authorization": f"Bearer {token or self.api_key}", **(headers or {})}
        return self.http.request(method, self.api_url + path, json=body, headers=sent, timeout=60, **options)

    def post_job(self, body=VIDEO, key=None, **options):
        return self.call(
            "POST", "/v1/jobs", body, headers={"Idempotency-Key": key or str(uuid.uuid4())}, **options
        )

    def submit(self, body=VIDEO, key=None, **options):
        reply = self.post_job(body, key, **options)
        assert reply.status_code == 202, reply.text
        return reply.json()

    def get(self, job):
        reply = self.call("GET", f"/v1/jobs/{job['id']}")
        assert reply.status_code == 200, reply.text
        return reply.json()

    def act(self, job, action, body=None, **options):
        return self.call("POST", f"/v1/jobs/{job['id']}/{action}", body, **options)

    def jobs(self, query="", **options):
        return self.call("GET", f"/v1/jobs?limit=100&{query}", **options).json()["jobs"]

    def until(self, job, *statuses):
        """Returns the job once it has one of these statuses, and fails at once at any other final one."""

        def arrived():
            now = self.get(job)
            assert now["status"] in statuses or not now["terminal"], now
            return now if now["status"] in statuses else None

        return eventually(arrived)

    def all_have_ended(self):
        listed = self.call("GET", "/v1/jobs?limit=100").json()
        assert listed["next_cursor"] is None
        return all(job["terminal"] for job in listed["jobs"])

    def skip_ahead(self, *, hours):
        now = self.clock.now
        self.clock.now = lambda: now() + hours * 3600

    def new_key(self, owner):
        return self.call("POST", "/v1/keys", {"owner": owner}).json()["key"]

    def upload(self, data=b"a photo", content_type="image/jpeg", **options):
        form = self.call("POST", "/v1/uploads", {"content_type": content_type}, **options).json()
        requests.post(form["url"], data=form["fields"], files={"file": data}, timeout=60).raise_for_status()
        return form["upload_id"]


class Driver(User):
    """What `payonce serve` runs, in this process, on a fast clock and with simulated providers."""

    def __init__(self, toml, *, speed=100, environment=None):
        self.clock, self.metrics, self.stalls = Clock(speed), Counter(), []
        known = providers.set_up(tomllib.loads(toml), environment or {}, self.clock, all_builtins=False)
        self.simulators = known.simulators
        keys = {}
        for name, given in known.credentials.items():
            keys |= {
                variable(name): given.api_key,
                variable(name, "WEBHOOK_SECRET"): given.webhook_secret or "",
            }

        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.home = open_home(Folder(Path(self._folder.name), create=True), known.config, keys, self.clock)
        self.home.count = lambda metric: self.metrics.update([metric])
        self._executions, start = {}, self.home.timers.start

        def start_and_note(name, job_id):  # An execution that has ended leaves no trace in the folder.
            self._executions[name] = {"name": name}
            start(name, job_id)

        self.home.timers.start = start_and_note
        self.host = Host(self.home, known.config, self.stalls.append)
        self.services, self.functions = self.host.services, self.host.functions
        # A simulator serves its results from a second origin, as vendors do, and that one is on loopback.
        for name, services in self.functions.services.items():
            self.functions.services[name] = replace(services, web=Web(allow_loopback=True))

        self.api_key = self.host.admin_key()
        server = Server("127.0.0.1", 0)
        self.api_url, self.files_url = server.url, server.url + ROUTE
        self.host.serve(server, None)

    def stop(self):
        self.http.close()
        for simulator in self.simulators.values():
            simulator.stop()
        self.host.stop()
        self.home.close()
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stored(self, bucket, prefix=""):
        """Returns the keys of every version in the `inbox` or the `results` bucket."""
        folders = {"inbox": ["uploads/"], "results": ["records/", "results/"]}[bucket]
        files = (file for it in folders for file in getattr(self.home, bucket).versions(it))
        return [file.key for file in files if file.key.startswith(prefix)]

    def read_result(self, key):
        return b"".join(self.home.results.read(key))

    def table_text(self):
        return str(list(self.home.table.scan("")))

    def executions(self):
        return list(self._executions.values())

    def until_workflows_end(self):
        eventually(lambda: self._executions and not any(map(self.home.timers.status, [*self._executions])))
