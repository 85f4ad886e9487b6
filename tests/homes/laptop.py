"""The embedded home in this process, on a clock that the test moves."""

import json
import tomllib

from payonce.config.load import parse_config
from payonce.core.clock import Clock
from payonce.core.job import job_id
from payonce.homes.embedded.folder import Folder
from payonce_tools.host import host as hosting
from payonce_tools.host.gateway import event_for
from payonce_tools.simulator import Unreachable


class Laptop:
    def __init__(self, path, provider, monkeypatch, more_config=""):
        self.provider, self.clock, self.stalls = provider, Clock(), []
        self.now = self.clock.now()
        self.clock.now = provider.now = lambda: self.now
        table = f"providers.{provider.kind}"
        settings = f"{table}.base_url = '{provider.base_url}'\n{table}.deadline_seconds = 1800"
        config = parse_config(tomllib.loads(f"{settings}\n{more_config}"))
        environment = {f"{provider.kind.upper()}_API_KEY": provider.api_key}
        monkeypatch.setattr(hosting, "HttpTransport", lambda *settings: provider.transport)
        self.home = hosting.open_home(Folder(path, create=True), config, environment, self.clock)
        self.host = hosting.Host(self.home, config, self.stalls.append)
        self.home.serve("http://127.0.0.1:1", is_public=False)
        self._key = self.host.admin_key()

    def post(self, key="a"):
        body = json.dumps({"provider": self.provider.kind, "input": {"prompt": key}}).encode()
        headers = [("Authorization", f"Bearer {self._key}"), ("Idempotency-Key", key)]
        return self.host.invoke("api", event_for("POST", "/v1/jobs", headers, body))

    def run(self, seconds, step=1):
        for _ in range(seconds // step):
            for _ in range(3):
                self.host.engine.run_due(lambda work: work())
            self.now += step

    def job(self, key="a"):
        return self.host.services.jobs.get(job_id("admin", key))

    def go_offline(self):
        self.provider.choose_fault = lambda route: Unreachable()

    def go_online(self):
        self.provider.choose_fault = lambda route: None
